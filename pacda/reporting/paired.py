"""Paired comparisons of columns: 95% intervals, McNemar's test, Wilcoxon's with Holm's correction, and Friedman's.

SciPy's exact Wilcoxon test does not allow for ties, which error rates are full of, and `scipy.stats` takes a second to
import. Mean ranks and Friedman's test follow Demšar (2006).
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, chdtrc, stdtrit

from pacda.experiment.records import Record
from pacda.reporting.metrics import Metric, measure, outputs, value
from pacda.reporting.results import is_redrawn

Interval = tuple[float, float]


class MeanDifference(NamedTuple):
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


class EntrySample(NamedTuple):
    """An entry's mean, and the independent draws whose spread gives its interval. Old records have none of rows."""

    mean: float
    draws: np.ndarray | None
    over: str
    wrong: np.ndarray | None

    @classmethod
    def of(cls, repeats: Sequence[Record], metric: Metric) -> "EntrySample":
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


def across_tasks(a: str, b: str, first: dict[str, float], second: dict[str, float]) -> MeanDifference:
    gaps = np.array([first[task] - second[task] for task in first if task in second])
    return MeanDifference(a, b, len(gaps), mean := float(gaps.mean()), interval(mean, gaps))


def on_task(task: str, a: str, b: str, first: EntrySample, second: EntrySample) -> TaskTest:
    gap, gaps = first.mean - second.mean, None
    if first.draws is not None and second.draws is not None and first.draws.shape == second.draws.shape:
        gaps = first.draws - second.draws
    found = (task, a, b, gap, interval(gap, gaps), first.over)
    if first.wrong is None or second.wrong is None or first.wrong.shape != second.wrong.shape:
        return TaskTest(*found, None, None, None)
    only_a, only_b = int((first.wrong & ~second.wrong).sum()), int((second.wrong & ~first.wrong).sum())
    return TaskTest(*found, only_a, only_b, min(1.0, 2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5))))


class Comparison(NamedTuple):
    """Column `a` against `b`, on the `n` tasks that both have. A win is a better figure for `a`."""

    a: str
    b: str
    n: int
    wins: int
    losses: int
    p_value: float
    p_holm: float


def _differences(a: Sequence[float], b: Sequence[float]) -> np.ndarray:
    # In floating point 0.825 − 0.775 is not 0.375 − 0.325, which would break a true tie.
    return np.subtract(a, b).round(10)


def signed_rank_p(a: Sequence[float], b: Sequence[float]) -> float:
    """The two-sided p-value over all flips of sign. Zero _differences are dropped, and ties get mid-ranks."""
    signed = _differences(a, b)
    signed = signed[signed != 0]
    _, group, counts = np.unique(np.abs(signed), return_inverse=True, return_counts=True)
    doubled_ranks = (2 * np.cumsum(counts) - counts + 1)[group]

    # chances[s] is the share of flips whose positive doubled ranks add up to s.
    chances = np.ones(1)
    for rank in doubled_ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    smaller = min(doubled_ranks[signed > 0].sum(), doubled_ranks[signed < 0].sum())
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def compare_columns(columns: Mapping[str, Mapping[str, float]], against: str | None = None) -> list[Comparison]:
    """A test for each pair of columns that share a task, or each with `against`. A column maps tasks to losses."""
    tests = []
    for a, b in [(against, b) for b in columns if b != against] if against else combinations(columns, 2):
        if shared := [task for task in columns[a] if task in columns[b]]:
            first, second = ([columns[name][task] for task in shared] for name in (a, b))
            signed = _differences(first, second)
            wins, losses = int((signed < 0).sum()), int((signed > 0).sum())
            tests.append((a, b, len(shared), wins, losses, signed_rank_p(first, second)))
    adjusted = holm([test[-1] for test in tests])
    return [Comparison(*test, p_holm) for test, p_holm in zip(tests, adjusted, strict=True)]


class Friedman(NamedTuple):
    n: int
    statistic: float
    p_value: float


class Ranks(NamedTuple):
    """The best has rank 1. The test takes three columns and two tasks."""

    means: dict[str, float]
    n: int
    friedman: Friedman | None


def rank_columns(losses: Mapping[str, Sequence[float]]) -> Ranks:
    """`losses` has each column's figures on the same tasks. Ties get mid-ranks, and the test allows for them."""
    figures = np.round(list(losses.values()), 10)
    k, n = figures.shape
    centred = np.sign(figures[:, None] - figures).sum(axis=1) / 2
    statistic = float((k - 1) * (centred.sum(axis=1) ** 2).sum() / ((centred**2).sum() or 1))
    friedman = Friedman(n, statistic, float(chdtrc(k - 1, statistic))) if k > 2 and n > 1 else None
    return Ranks(dict(zip(losses, (centred.mean(axis=1) + (k + 1) / 2).tolist(), strict=True)), n, friedman)
