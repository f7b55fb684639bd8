"""Results with a row for each, for analysis elsewhere."""

import json
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pacda.core.errors import UserError
from pacda.experiment.records import Record
from pacda.reporting.measures import lack, outputs, value
from pacda.reporting.metrics import METRICS
from pacda.reporting.request import load_runs
from pacda.reporting.results import Experiment

if TYPE_CHECKING:
    from pandas import DataFrame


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
        raise UserError(f"{name} has no scored rows for {record.algorithm}: {lack(record)}")
    labels, predictions, scores = stored
    columns: dict[str, object] = {"row": range(len(labels)), "label": labels, "prediction": predictions}
    if scores is not None:
        columns |= {"score": scores} if scores.ndim == 1 else {f"score_{k}": each for k, each in enumerate(scores.T)}
    return columns
