"""From folders of results to experiments, tables, and rows for analysis elsewhere."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pacda.core.errors import UserError, unknown
from pacda.experiment.records import Record
from pacda.reporting.metrics import METRICS, outputs, value, why_missing
from pacda.reporting.results import Experiment, join, load_experiments
from pacda.reporting.table import ResultTable, View, make_table, published_figures

if TYPE_CHECKING:
    from pandas import DataFrame


def load_runs(folders: Sequence[Path]) -> dict[str, Experiment]:
    """The experiments in all the folders, by name, or by folder and name where two have one name."""
    distinct = {folder.resolve(): folder for folder in folders}.values()
    found = [(folder, *item) for folder in distinct for item in load_experiments(folder).items()]
    names = [name for _, name, _ in found]
    return {
        name if names.count(name) == 1 else (folder if folder.name == name else folder / name).as_posix(): run
        for folder, name, run in found
    }


def gather(folders: Sequence[Path]) -> dict[str, Experiment]:
    """One folder's experiments, with those that a paper has published first, or several folders' joined."""
    runs, n_folders = load_runs(folders), len({folder.resolve() for folder in folders})
    if n_folders == 1:
        return dict(sorted(runs.items(), key=lambda item: item[1].plan.task not in published_figures()))
    if len(runs) > n_folders:
        raise UserError(f"to be joined, each folder must hold one experiment, but these hold {', '.join(runs)}")
    joined = join(runs)
    return {joined.plan.name: joined}


def make_tables(folders: Sequence[Path], view: View) -> list[ResultTable]:
    """Of several experiments, those without `view.against` or any of `view.columns` are left out."""
    experiments = gather(folders)
    known = [label for each in experiments.values() for label in each.plan.columns]
    named = [*view.columns, *filter(None, [view.against])]
    for label in named:
        if label not in known:
            raise UserError(unknown("column", label, known))
    if view.columns:
        experiments = {name: _narrowed(each, named) for name, each in experiments.items()}
    tables = [
        make_table(name, each, view)
        for name, each in experiments.items()
        if (view.against in each.plan.columns if view.against else each.plan.columns or not view.columns)
    ]
    lacking = [record for table in tables for record in table.lacking]
    if lacking and not any(column.errors for table in tables for column in table.ours.columns):
        raise UserError(f"there is no {view.metric.noun} for {lacking[0].experiment}: {why_missing(lacking[0])}")
    return tables


def one_table(folders: Sequence[Path], view: View) -> ResultTable:
    table, *others = make_tables(folders, view)
    if others:
        names = ", ".join(each.name for each in (table, *others))
        raise UserError(f"{folders[0]} holds several experiments ({names}); give the folder of one")
    return table


def _narrowed(experiment: Experiment, labels: Sequence[str]) -> Experiment:
    columns = {label: experiment.plan.columns[label] for label in labels if label in experiment.plan.columns}
    records = [record for record in experiment.records if record.algorithm in columns]
    return replace(experiment, plan=experiment.plan.model_copy(update={"columns": columns}), records=records)


def load_results(folder: str | PathLike[str], *others: str | PathLike[str], per_row: bool = False) -> "DataFrame":
    """The results of the experiments at or under some folders, with a row for each task, algorithm and repeat.

    Parameters
    ----------
    folder, *others : str or path
        What `pacda run` wrote. Experiments are listed one after another, and need not share their data.
    per_row : bool, default=False
        Give a row for each scored row of each result instead.

    Returns
    -------
    results : pandas.DataFrame
        `experiment`, `task`, `algorithm` and `repeat`, then the columns of `pacda table --format tidy`. With
        `per_row`, the others are `row` (from 0), `label` and `prediction` (class numbers, from 0), and `score` for
        class 1 of two, or else `score_0`, `score_1` and so on.
    """
    import pandas as pd

    runs = load_runs([Path(each) for each in (folder, *others)])
    if not per_row:
        rows = pd.DataFrame([row for name, run in runs.items() for row in result_rows(name, run)])
        return rows.astype({name: float for name in METRICS if name in rows})
    frames = [
        pd.DataFrame({**_identity(name, record), **_scored_rows(name, record)})
        for name, run in runs.items()
        for record in run.records
        if record.error is not None
    ]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def result_rows(name: str, experiment: Experiment) -> Iterator[dict[str, object]]:
    for record in experiment.records:
        run, _ = experiment.origins.get(record.algorithm, (name, 0))
        row = {
            **_identity(run, record),
            **{key: value(record, metric) for key, metric in METRICS.items()},
            **record.model_dump(include={"select", "scored_on", "n_scored", "failure"}),
            "selected": None if record.selected is None else json.dumps(record.selected),
            **{f"{part}_seconds": record.seconds.get(part) for part in ("search", "refit")},
        }
        swept = experiment.plan.sweep.get(record.task, {})
        yield row | {f"task.{key}" if key in row else key: level for key, level in swept.items()}


def _identity(name: str, record: Record) -> dict[str, object]:
    return {"experiment": name, "task": record.task, "algorithm": record.algorithm, "repeat": record.repeat}


def _scored_rows(name: str, record: Record) -> dict[str, object]:
    if (stored := outputs(record)) is None:
        raise UserError(f"{name} has no scored rows for {record.algorithm}: {why_missing(record)}")
    labels, predictions, scores = stored
    columns: dict[str, object] = {"row": range(len(labels)), "label": labels, "prediction": predictions}
    if scores is not None:
        columns |= {"score": scores} if scores.ndim == 1 else {f"score_{k}": each for k, each in enumerate(scores.T)}
    return columns
