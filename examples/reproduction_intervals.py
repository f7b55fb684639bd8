"""The paired 95% intervals in docs/reproduction.md that `pacda table` does not print, over Table 1's twelve pairs.

With --refit it also refits DALC's chosen cells without parts of the method, which needs the data, and fits the
moons from the paper's start.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from tabulate import tabulate

import pacda
from pacda.reporting.paired import interval
from pacda.reporting.request import one_table
from pacda.reporting.table import View


def described(gaps):
    return "{:+.3f} [{:+.3f}, {:+.3f}]".format(np.mean(gaps), *interval(np.mean(gaps), np.array(gaps)))


ROOT = Path(__file__).parent.parent
table = one_table([ROOT / "results/amazon"], View(published=True))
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

if (ROOT / "studies/seeds").is_dir():
    results = pacda.load_results(ROOT / "results/amazon", ROOT / "studies/seeds")
    rows = []
    for label in ("PBDA", "DALC"):
        own = results[results.algorithm == label]
        errors = own.pivot_table("error", index="task", columns=["experiment", "repeat"]).dropna()
        spans, averages = errors.max(axis=1) - errors.min(axis=1), ", ".join(f"{each:.4f}" for each in errors.mean())
        rows.append([label, len(errors), averages, errors.var(axis=1).mean() ** 0.5, spans.max(), spans.idxmax()])
    header = ["Over seeds", "Pairs", "Each seed's average", "A pair's deviation", "Widest range", "On"]
    print("\n" + tabulate(rows, header, tablefmt="github", floatfmt=".4f"))

if "--refit" in sys.argv:
    errors = []
    for record in (record for record in table.experiment.records if record.algorithm == "DALC"):
        task, cell = pacda.load_task("amazon", record.task, scored_on="target"), record.selected
        models = (
            pacda.DALC(**cell).fit(*task.source, task.target),
            pacda.DALC(B=cell["B"], C=0).fit(*task.source, task.target),
            pacda.DALC(**cell).fit(*task.source),
        )
        errors.append([task.error(model.predict(task.evaluation.X)) for model in models])
    names, errors = ("As chosen", "With C = 0", "With no target rows"), np.transpose(errors)
    rows = [[name, each.mean(), described(each - errors[0])] for name, each in zip(names, errors, strict=True)]
    print("\n" + tabulate(rows, ["DALC's cells, refitted", "Error", "− as chosen"], tablefmt="github", floatfmt=".4f"))

    def papers_start(objective):
        """Section 6.3.3 starts the target's α at 1/M, where the authors' code has 0."""
        return np.r_[objective.labels, np.ones(objective.n_target)] / sum(objective.sizes)

    tasks = [pacda.load_task("moons", "50°", repeat=repeat) for repeat in range(10)]
    with patch("pacda.optim.solvers._label_start", papers_start):
        for learner in (pacda.PBDA, pacda.DALC):
            models = [learner(kernel="rbf").fit(*task.source, task.target) for task in tasks]
            errors = [task.error(model.predict(task.evaluation.X)) for task, model in zip(tasks, models, strict=True)]
            print(f"{learner.__name__} on the moons at 50°, from the paper's start: {np.mean(errors):.3f}")
