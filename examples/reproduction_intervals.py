"""The paired 95% intervals in docs/reproduction.md that `pacda table` does not print, over Table 1's twelve pairs."""

from pathlib import Path

import numpy as np
from tabulate import tabulate

from pacda.reporting.paired import interval
from pacda.reporting.request import one_table
from pacda.reporting.table import View


def described(gaps):
    return "{:+.3f} [{:+.3f}, {:+.3f}]".format(np.mean(gaps), *interval(np.mean(gaps), np.array(gaps)))


table = one_table([Path(__file__).parent.parent / "results/amazon"], View(published=True))
published = {column.label: column.errors for column in table.published.columns}
rows = []
for label in table.experiment.plan.columns:
    records = [record for record in table.experiment.records if record.algorithm == label]
    gaps = [record.error - published[label][record.task] for record in records]
    lost = [record.cells.oracle[record.selected_cell] - min(record.cells.oracle) for record in records]
    rows.append([label, described(gaps), described(lost)])
print(tabulate(rows, ["Column", "pacda − published", "Chosen − best cell"], tablefmt="github"))

corrected = {**published["PBGD3"], "kitchen->electronics": 0.135}
[ours] = (column.errors for column in table.ours.columns if column.label == "PBGD3")
print("\nPBGD3, with the likely misprint corrected:", described([ours[row] - corrected[row] for row in ours]))
