"""From the folders that a user names to experiments, tables, and rows for analysis elsewhere."""

import json
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pacda.core.errors import UserError, unknown
from pacda.experiment.records import Record
from pacda.reporting.guarantees import bound_to_show, guarantee, measured
from pacda.reporting.results import Experiment, join, load_experiments
from pacda.reporting.table import METRICS, ResultTable, View, published_figures, why_missing

if TYPE_CHECKING:
    from pandas import DataFrame


def gather(folders: Sequence[Path]) -> dict[str, Experiment]:
    """One folder's experiments, with those that a paper has published first, or several folders' joined."""
    runs, n_folders = load_experiments(*folders), len({folder.resolve() for folder in folders})
    if n_folders == 1:
        return dict(sorted(runs.items(), key=lambda item: item[1].plan.task not in published_figures()))
    if len(runs) > n_folders:
        raise UserError(f"to be joined, each folder must hold one experiment, but these hold {', '.join(runs)}")
    joined = join(runs)
    return {joined.plan.name: joined}


def make_tables(folders: Sequence[Path], view: View) -> list[ResultTable]:
    """A table for each experiment, except those that lack `view.against` or have none of the columns or tasks."""
    experiments = gather(folders)
    named = [*view.columns, *filter(None, [view.against])]
    rows = [row for each in experiments.values() for row in each.plan.rows]
    columns = [label for each in experiments.values() for label in each.plan.columns]
    for kind, asked, known in (("task", view.tasks, rows), ("column", named, columns)):
        if others := [name for name in asked if name not in known]:
            advice = ". A name with a comma goes in double quotes" * any("," in name for name in known)
            raise UserError(unknown(kind, others[0], known) + advice)
    tables = []
    for name, whole in experiments.items():
        part = whole.part(named if view.columns else (), view.tasks)
        if part.plan.rows and part.plan.columns and view.against in (None, *part.plan.columns):
            tables.append(ResultTable(name, part, view))
    if not tables:
        raise UserError("no experiment has both such a column and such a task")
    lacking = [(record, table.bound) for table in tables for record in table.lacking]
    if lacking and not any(column.errors for table in tables for column in table.ours.columns):
        # The column that came nearest to a bound has the most useful reason.
        record, bound = max(lacking, key=lambda each: (bool(each[0].certificate), bool(each[0].entry.get("assume"))))
        reason = why_missing(record, view.metric, bound)
        raise UserError(f"there is no {view.metric.noun} for {record.experiment}: {reason}")
    return tables


def one_table(folders: Sequence[Path], view: View) -> ResultTable:
    table, *others = make_tables(folders, view)
    if others:
        names = ", ".join(each.name for each in (table, *others))
        raise UserError(f"{folders[0]} holds several experiments ({names}); give the folder of one")
    return table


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
        `per_row`, the others are `select`, `row` (from 0), `label` and `prediction` (class numbers, from 0), and
        `score` for class 1 of two, or else `score_0`, `score_1` and so on.
    """
    import pandas as pd

    runs = load_experiments(*map(Path, (folder, *others)))
    if not per_row:
        rows = pd.DataFrame([row for name, run in runs.items() for row in result_rows(name, run, None)])
        return rows.astype({name: float for name in METRICS if name in rows})
    frames = [
        pd.DataFrame({**_identity(name, record), **_scored_rows(name, record)})
        for name, run in runs.items()
        for record in run.records
        if record.error is not None
    ]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def result_rows(name: str, experiment: Experiment, bound: str | None) -> Iterator[dict[str, object]]:
    """The rows of the tidy format: one for each record, with every metric and any swept keys."""
    bound = bound_to_show(experiment.records, bound)
    for record in experiment.records:
        run, _ = experiment.origins.get(record.algorithm, (name, 0))
        stored, risks = guarantee(record, bound), measured(record)
        row = {
            **_identity(run, record),
            **{key: metric.value(record, bound) for key, metric in METRICS.items()},
            "bound_name": stored and stored.name,
            "bound_conditions": stored and "; ".join(stored.conditions),
            "measured_source_error": risks["Source error"],
            "measured_source_gibbs_risk": risks["Source Gibbs risk"],
            **record.model_dump(include={"select", "scored_on", "n_scored", "failure"}),
            "selected": None if record.selected is None else json.dumps(record.selected),
            **{f"{part}_seconds": record.seconds.get(part) for part in ("search", "refit")},
        }
        if point := experiment.plan.swept_columns.get(record.algorithm):
            row[f"params.{point.key}"] = point.value
        swept = experiment.plan.sweep.get(record.task, {})
        yield row | {f"task.{key}" if key in row else key: level for key, level in swept.items()}


def _identity(name: str, record: Record) -> dict[str, object]:
    return {"experiment": name, "task": record.task, "algorithm": record.algorithm, "repeat": record.repeat}


def _scored_rows(name: str, record: Record) -> dict[str, object]:
    if (stored := record.scored_rows()) is None:
        raise UserError(f"{name} has no scored rows for {record.algorithm}: {why_missing(record)}")
    labels, predictions, scores = stored
    columns: dict[str, object] = {"select": record.select, "row": range(len(labels))}
    columns |= {"label": labels, "prediction": predictions}
    if scores is not None:
        columns |= {"score": scores} if scores.ndim == 1 else {f"score_{k}": each for k, each in enumerate(scores.T)}
    return columns
