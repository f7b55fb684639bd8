"""Bounds on the risk over a fixed set of N examples, of which n were drawn without replacement and labelled."""

import math
from functools import lru_cache

import numpy as np
from scipy import fft
from scipy.special import gammaln, xlogy

from pacda.bounds import checks
from pacda.bounds.divergences import Values, binary_kl
from pacda.bounds.induction import Divergence, c_bound_of_limits, evaluate, invert, log_binomials
from pacda.core.errors import UserError

_MOST_TERMS = 5 * 10**7
LARGEST_N = 2 * 10**7


def delta_beta(q: Values, p: Values, beta: float) -> np.ndarray | float:
    """Δ_β(q, p): kl on the labelled share β of the set, plus kl on the rest. It is infinite where p is impossible."""
    rest = (p - beta * q) / (1 - beta)
    value = binary_kl(q, p) + (1 - beta) / beta * binary_kl(np.clip(rest, 0, 1), p)
    return np.where((rest < -1e-12) | (rest > 1 + 1e-12), np.inf, value)[()]


def _check_sizes(n: int, N: int) -> None:
    checks.counts(n=n, N=N)
    if n >= N:
        raise UserError(f"the whole set (N = {N}) must be larger than its labelled part (n = {n})")


@lru_cache(maxsize=64)
def log_transductive_moment(n: int, N: int, divergence: Divergence | None = None) -> float:
    """ln T_Δ(n, N): the maximum over K of ln E exp(n·Δ(k/n, K/N)), with k hypergeometric. Δ defaults to Δ_β."""
    _check_sizes(n, N)
    n, N = int(n), int(N)
    if divergence is None:
        return _log_moment_of_delta_beta(n, N)
    if n * (N - n) > _MOST_TERMS:
        raise UserError(f"a Δ of your own takes n·(N − n) ≤ {_MOST_TERMS:,}; the default Δ_β has no such limit")
    # Of K errors in the set, k are labelled and K − k are not.
    labelled, unlabelled, whole = map(log_binomials, (n, N - n, N))
    totals, k = np.zeros(N + 1), np.arange(n + 1)
    for K in range(N + 1):
        low, high = max(0, K + n - N), min(n, K) + 1
        terms = labelled[low:high] + unlabelled[K - k[low:high]] + n * evaluate(divergence, k[low:high] / n, K / N)
        if math.isinf(top := terms.max()):
            return math.inf
        totals[K] = top + math.log(np.exp(np.maximum(terms - top, -100)).sum())
    return float((totals - whole).max())


def _log_moment_of_delta_beta(n: int, N: int) -> float:
    """For Δ_β the sum over k is a convolution, which takes O(N log N) in place of O(nN).

    With a_m(j) = binom(m, j)·(j/m)^j·(1 − j/m)^(m − j), each term is a_n(k)·a_{N−n}(K − k)/a_N(K).
    """
    if N > LARGEST_N:
        raise UserError(f"the exact transductive bound takes N ≤ {LARGEST_N:,}; use its shortcut")
    j = np.arange(N + 1.0)
    stirling = np.exp(gammaln(j + 1) - xlogy(j, j) + j)

    def peaks(m: int) -> np.ndarray:
        return stirling[m] / (stirling[: m + 1] * stirling[m::-1])

    size = fft.next_fast_len(N + 1, real=True)
    sums = fft.irfft(fft.rfft(peaks(n), size) * fft.rfft(peaks(N - n), size), size)[: N + 1]
    return math.log((sums / peaks(N)).max())


def transductive(
    risk: float,
    n: int,
    N: int,
    kl: float,
    delta: float = 0.05,
    *,
    divergence: Divergence | None = None,
    shortcut: bool = False,
) -> float:
    """A bound on the Gibbs risk over the whole set, with Δ_β or with a jointly convex `divergence`.

    `shortcut` replaces T by 3·ln(n)·√(n(1 − n/N)), which is valid for Δ_β and 20 ≤ n ≤ N − 20.
    """
    checks.within(0, 1, risk=risk)
    checks.confidence(kl, delta)
    _check_sizes(n, N)
    beta = n / N
    if not shortcut:
        log_moment = log_transductive_moment(n, N, divergence)
    elif divergence is None and 20 <= n <= N - 20:
        log_moment = math.log(3 * math.log(n) * math.sqrt(n * (1 - beta)))
    else:
        raise UserError("the shortcut needs the default Δ_β, and 20 ≤ n ≤ N − 20")
    radius, surely = (kl + log_moment - math.log(delta)) / n, min(1.0, beta * risk + 1 - beta)
    return invert(divergence or (lambda q, p: delta_beta(q, p, beta)), risk, radius, surely)


def transductive_unlabelled(risk: float, n: int, N: int, kl: float, delta: float = 0.05) -> float:
    """A bound on the Gibbs risk over the N − n unlabelled examples alone."""
    return min(1.0, (N * transductive(risk, n, N, kl, delta) - n * risk) / (N - n))


def transductive_c_bound(risk: float, disagreement: float, n: int, N: int, kl: float, delta: float = 0.05) -> float:
    """A bound on the vote's risk over the whole set. Its `disagreement` is known exactly, so δ is not split."""
    checks.disagreements(disagreement=disagreement)
    return c_bound_of_limits(transductive(risk, n, N, kl, delta), disagreement)
