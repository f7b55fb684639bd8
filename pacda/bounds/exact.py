"""Exact upper bounds for one fixed classifier, from its errors on rows that it does not depend on."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import gammaln
from scipy.stats import beta

from pacda.bounds import checks


def binomial(errors: int, n: int, delta: float = 0.05) -> float:
    """Clopper and Pearson's bound on the risk, from n i.i.d. rows: the p with P(Binomial(n, p) ≤ errors) = δ.

    Examples
    --------
    >>> round(binomial(errors=10, n=200), 3)
    0.083
    """
    checks.confidence(0, delta, n=n)
    checks.within(0, n, errors=errors)
    return 1.0 if errors == n else float(beta.isf(delta, errors + 1, n - errors))


def hypergeometric(errors: int, n: int, N: int, delta: float = 0.05) -> float:
    """A bound on the error over a fixed set of N rows, of which n were drawn without replacement.

    It is the largest K/N with P(Hypergeometric(N, K, n) ≤ errors) > δ.

    Examples
    --------
    >>> hypergeometric(errors=10, n=200, N=1000)
    0.079
    """
    checks.confidence(0, delta, N=N)
    checks.within(0, N, n=n)
    checks.within(0, n, errors=errors)
    return int(most_marked(errors, n, N, 1, (delta,))[0]) / N


@lru_cache(1024)
def most_marked(k: int, n: int, N: int, n_tests: int, levels: tuple[float, ...]) -> np.ndarray:
    """`hypergeometric` as a count, at many levels at once, each divided by `n_tests`."""
    low, high, counts = np.full(len(levels), k), np.full(len(levels), k + N - n), np.arange(k + 1)
    while (low < high).any():
        K = ((low + high + 1) // 2)[:, None]
        chance = hypergeometric_chances(counts, N, K, n).sum(axis=1)
        is_possible = chance * n_tests * (1 - 1e-12) > levels  # a tie, up to rounding, is no excess
        low, high = np.where(is_possible, K[:, 0], low), np.where(is_possible, high, np.maximum(K[:, 0] - 1, low))
    return low


def hypergeometric_chances(k: np.ndarray, N: int, K: np.ndarray | int, n: np.ndarray | int) -> np.ndarray:
    """P(n of N rows include k of K marked ones). It is less exact than SciPy's, but quick on large arrays."""

    def log_choose(n: np.ndarray | int, k: np.ndarray | int) -> np.ndarray:
        return gammaln(n + 1) - gammaln(np.maximum(k + 1, 0)) - gammaln(np.maximum(n - k + 1, 0))

    return np.exp(log_choose(K, k) + log_choose(N - K, n - k) - log_choose(N, n))


def spent(sizes: Sequence[int], n: int, delta: float = 0.05) -> float:
    """The δ for an exact bound on the n distinct rows of draws of these sizes, for someone who may stop after any draw.

    One draw gets δ/2, and k draws of one size ¾·δ/(k(k + 1)). Other sizes may have been chosen to suit the labels so
    far. They share the last δ/8, in a bound that holds for every n at once. docs/audit.md has the proof.
    """
    if len(set(sizes)) != 1:
        return delta / 8 / (n + 1)
    return delta / 2 if (k := len(sizes)) == 1 else 0.75 * delta / (k * (k + 1))
