"""Exact Wilcoxon signed-rank tests between columns, with Holm's correction.

SciPy's exact test does not allow for ties, which error rates are full of, and importing it takes a second.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np


class Comparison(NamedTuple):
    """Column `a` against `b`, on the `n` tasks that both have. A win is a better figure for `a`."""

    a: str
    b: str
    n: int
    wins: int
    losses: int
    p_value: float
    p_holm: float


def differences(a: Sequence[float], b: Sequence[float]) -> np.ndarray:
    # In floating point 0.825 − 0.775 is not 0.375 − 0.325, which would break a true tie.
    return np.subtract(a, b).round(10)


def signed_rank_p(a: Sequence[float], b: Sequence[float]) -> float:
    """The two-sided p-value over all flips of sign. Zero differences are dropped, and ties get mid-ranks."""
    signed = differences(a, b)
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
            signed = differences(first, second)
            wins, losses = int((signed < 0).sum()), int((signed > 0).sum())
            tests.append((a, b, len(shared), wins, losses, signed_rank_p(first, second)))
    adjusted = holm([test[-1] for test in tests])
    return [Comparison(*test, p_holm) for test, p_holm in zip(tests, adjusted, strict=True)]
