"""Summaries of the stored grid searches: the error lost by selection, and the time taken."""

from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from pacda.core.errors import UserError, unknown
from pacda.experiment.records import Record, read
from pacda.reporting.results import Experiment, load_experiments


def searched(experiment: Experiment) -> list[Record]:
    return [record for record in experiment.records if record.cells and record.selected_cell is not None]


def n_axes(record: Record) -> int:
    """The number of parameters that took more than one value."""
    return sum(len(set(map(repr, values))) > 1 for values in record.cells.params.values()) if record.cells else 0


def find_search(path: Path, task: str | None, algorithm: str | None) -> Record:
    """The search in a record's file, or the first match in a folder, preferring grids with two axes."""
    if path.is_file():
        record = read(path, Record)
        records = [record] if record and record.cells and record.selected_cell is not None else []
    else:
        records = [record for experiment in load_experiments(path).values() for record in searched(experiment)]
    if not records:
        raise UserError(f"{path} holds no finished grid search")
    for field, wanted in (("task", task), ("algorithm", algorithm)):
        if wanted is not None:
            known = dict.fromkeys(getattr(record, field) for record in records)
            records = [record for record in records if getattr(record, field).lower() == wanted.lower()]
            if not records:
                raise UserError(f"{path}: {unknown(field, wanted, known)}")
    return max(records, key=lambda record: min(n_axes(record), 2))


class SelectionLoss(NamedTuple):
    """Mean target errors of forward models: the chosen cell's, and the oracle's best cell's."""

    label: str
    n_searches: int
    chosen: float
    oracle: float


def selection_losses(experiment: Experiment) -> list[SelectionLoss]:
    errors: dict[str, list[tuple[float, float]]] = {}
    for record in searched(experiment):
        assert record.cells is not None
        found = {k: error for k, error in enumerate(record.cells.oracle) if error is not None}
        errors.setdefault(record.algorithm, []).append((found[record.selected_cell or 0], min(found.values())))
    return [SelectionLoss(label, len(pairs), *map(fmean, zip(*pairs, strict=True))) for label, pairs in errors.items()]


class Times(NamedTuple):
    """Seconds on one core: the mean of a search, the median of a refit, and the whole column's total."""

    label: str
    n_cells: int
    search: float
    refit: float
    total: float


def times(experiment: Experiment) -> list[Times]:
    rows = []
    for label in experiment.plan.columns:
        if records := [record for record in experiment.records if record.algorithm == label and record.seconds]:
            search, refit = ([record.seconds[part] for record in records] for part in ("search", "refit"))
            n_cells = len(records[0].cells.risk) if records[0].cells else 1
            rows.append(Times(label, n_cells, fmean(search), median(refit), sum(search) + sum(refit)))
    return rows
