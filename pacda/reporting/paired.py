"""Paired comparisons of columns: 95% intervals, McNemar's test, Wilcoxon's with Holm's correction, and Friedman's.

SciPy's exact Wilcoxon test does not allow for ties, which error rates are full of, and `scipy.stats` takes a second to
import. Mean ranks and Friedman's test follow Demšar (2006).
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, chdtrc, stdtrit

Interval = tuple[float, float]
_DECIMALS = 10  # figures are compared at this many, because in floating point 0.825 − 0.775 is not 0.375 − 0.325


def interval(mean: float, draws: np.ndarray | None) -> Interval | None:
    """Student's 95% interval around `mean`, from the spread of these independent draws."""
    if draws is None or len(draws) < 2:
        return None
    half = float(stdtrit(len(draws) - 1, 0.975) * draws.std(ddof=1) / np.sqrt(len(draws)))
    return mean - half, mean + half


class EntryDraws(NamedTuple):
    """One column's result on one task: its mean, and the independent draws whose spread gives its interval."""

    mean: float
    draws: np.ndarray | None
    over: str
    """Whether the draws are the "repeats" or the scored "rows". A record without scores has no draws of rows."""
    wrong: np.ndarray | None
    """True for each row that the first repeat's model gets wrong."""


class TaskTest(NamedTuple):
    """Column `a` minus `b` on one task. McNemar's test counts the first repeat's mistakes, whatever the metric."""

    task: str
    a: str
    b: str
    difference: float
    interval: Interval | None
    interval_over: str
    only_a_wrong: int | None = None
    only_b_wrong: int | None = None
    p_value: float | None = None


def compare_on_task(task: str, a: str, b: str, first: EntryDraws, second: EntryDraws) -> TaskTest:
    gap, gaps = first.mean - second.mean, None
    if first.draws is not None and second.draws is not None and first.draws.shape == second.draws.shape:
        gaps = first.draws - second.draws
    found = (task, a, b, gap, interval(gap, gaps), first.over)
    if first.wrong is None or second.wrong is None or first.wrong.shape != second.wrong.shape:
        return TaskTest(*found)
    only_a, only_b = int((first.wrong & ~second.wrong).sum()), int((second.wrong & ~first.wrong).sum())
    return TaskTest(*found, only_a, only_b, min(1.0, 2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5))))


class ColumnTest(NamedTuple):
    """Column `a` against `b`, on the `n` tasks that both have. A win is a better figure for `a`."""

    a: str
    b: str
    n: int
    wins: int
    losses: int
    p_value: float
    p_holm: float
    difference: float
    """The mean of `a` minus `b`."""
    interval: Interval | None


def compare_columns(
    columns: Mapping[str, Mapping[str, float]], against: str | None = None, higher_is_better: bool = False
) -> list[ColumnTest]:
    """A test for each pair of columns that share a task, or of `against` with each. A column maps tasks to figures."""
    tests = []
    for a, b in [(against, b) for b in columns if b != against] if against else combinations(columns, 2):
        if len(gaps := np.array([columns[a][task] - columns[b][task] for task in columns[a] if task in columns[b]])):
            gains = gaps.round(_DECIMALS) * (1 if higher_is_better else -1)
            wins, losses, p, mean = int((gains > 0).sum()), int((gains < 0).sum()), signed_rank_p(gaps), gaps.mean()
            tests.append(ColumnTest(a, b, len(gaps), wins, losses, p, p, float(mean), interval(float(mean), gaps)))
    adjusted = holm([test.p_value for test in tests])
    return [test._replace(p_holm=p_holm) for test, p_holm in zip(tests, adjusted, strict=True)]


def signed_rank_p(differences: np.ndarray) -> float:
    """Wilcoxon's two-sided p-value, over all flips of sign. Zeros are dropped, and ties get mid-ranks."""
    signed = differences.round(_DECIMALS)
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


class Ranks(NamedTuple):
    """Each column's mean rank over `n` tasks, with 1 the best."""

    means: dict[str, float]
    n: int
    friedman: dict[str, float] | None
    """The test's `n`, `statistic` and `p_value`. It needs three columns."""


def rank_columns(columns: Mapping[str, Sequence[float]], higher_is_better: bool) -> Ranks:
    """From each column's figures on the same tasks. Ties get mid-ranks, and the test allows for them."""
    losses = np.round(list(columns.values()), _DECIMALS) * (-1 if higher_is_better else 1)
    k, n = losses.shape
    centred = np.sign(losses[:, None] - losses).sum(axis=1) / 2
    statistic = float((k - 1) * (centred.sum(axis=1) ** 2).sum() / ((centred**2).sum() or 1))
    friedman = {"n": n, "statistic": statistic, "p_value": float(chdtrc(k - 1, statistic))} if k > 2 else None
    return Ranks(dict(zip(columns, (centred.mean(axis=1) + (k + 1) / 2).tolist(), strict=True)), n, friedman)
