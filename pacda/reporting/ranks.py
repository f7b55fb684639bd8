"""Mean ranks over tasks, and Friedman's test (Demšar, 2006). `scipy.stats` has both, but takes a second to import."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc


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
