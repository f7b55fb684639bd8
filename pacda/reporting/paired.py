"""95% intervals for a metric and for paired differences, and McNemar's test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, stdtrit

from pacda.experiment.records import Record
from pacda.reporting.measures import measure, outputs, value
from pacda.reporting.metrics import Metric
from pacda.reporting.results import is_redrawn

Interval = tuple[float, float]


class Difference(NamedTuple):
    """The mean of column `a` minus `b`, over the `n` tasks that both have."""

    a: str
    b: str
    n: int
    difference: float
    interval: Interval | None


class TaskTest(NamedTuple):
    """Column `a` minus `b` on one task. McNemar's test counts the first repeat's mistakes, whatever the metric."""

    task: str
    a: str
    b: str
    difference: float
    interval: Interval | None
    interval_over: str
    only_a_wrong: int | None
    only_b_wrong: int | None
    p_value: float | None


class Sample(NamedTuple):
    """An entry's mean, and the independent draws whose spread gives its interval. Old records have none of rows."""

    mean: float
    draws: np.ndarray | None
    over: str
    wrong: np.ndarray | None

    @classmethod
    def of(cls, repeats: Sequence[Record], metric: Metric) -> "Sample":
        values = np.array([value(record, metric) for record in repeats])
        wrong = first.labels != first.predictions if (first := outputs(repeats[0])) else None
        if is_redrawn(repeats):
            return cls(float(values.mean()), values, "repeats", wrong)
        # Repeats on the same rows are no new evidence about the domain, so each row counts once.
        influences = [found.influence for record in repeats if (found := measure(record, metric))]
        draws = np.mean(influences, axis=0) if len(influences) == len(repeats) else None
        return cls(float(values.mean()), draws, "rows", wrong)


def interval(mean: float, draws: np.ndarray | None) -> Interval | None:
    """Student's, for a mean of these draws."""
    if draws is None or len(draws) < 2:
        return None
    half = float(stdtrit(len(draws) - 1, 0.975) * draws.std(ddof=1) / np.sqrt(len(draws)))
    return mean - half, mean + half


def across_tasks(a: str, b: str, first: dict[str, float], second: dict[str, float]) -> Difference:
    gaps = np.array([first[task] - second[task] for task in first if task in second])
    return Difference(a, b, len(gaps), mean := float(gaps.mean()), interval(mean, gaps))


def on_task(task: str, a: str, b: str, first: Sample, second: Sample) -> TaskTest:
    gap, gaps = first.mean - second.mean, None
    if first.draws is not None and second.draws is not None and first.draws.shape == second.draws.shape:
        gaps = first.draws - second.draws
    found = (task, a, b, gap, interval(gap, gaps), first.over)
    if first.wrong is None or second.wrong is None or first.wrong.shape != second.wrong.shape:
        return TaskTest(*found, None, None, None)
    only_a, only_b = int((first.wrong & ~second.wrong).sum()), int((second.wrong & ~first.wrong).sum())
    return TaskTest(*found, only_a, only_b, min(1.0, 2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5))))
