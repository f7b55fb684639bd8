"""Exact upper bounds for one fixed classifier, from its errors on rows that it does not depend on."""

from bisect import bisect_left
from collections.abc import Sequence

from scipy.stats import beta, hypergeom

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
    more = range(errors + 1, errors + N - n + 1)
    return (errors + bisect_left(more, True, key=lambda K: hypergeom.cdf(errors, N, K, n) <= delta)) / N


def spent(sizes: Sequence[int], n: int, delta: float = 0.05) -> float:
    """The δ for an exact bound on the n distinct rows of draws of these sizes, for someone who may stop after any draw.

    One draw gets δ/2, and k draws of one size ¾·δ/(k(k + 1)). Other sizes may have been chosen to suit the labels so
    far. They share the last δ/8, in a bound that holds for every n at once. docs/audit.md has the proof.
    """
    if len(set(sizes)) != 1:
        return delta / 8 / (n + 1)
    return delta / 2 if (k := len(sizes)) == 1 else 0.75 * delta / (k * (k + 1))
