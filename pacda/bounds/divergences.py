"""Divergences Δ between a sample's mean and the true one, and the two general theorems that hold for any of them.

Both theorems say Δ(r̂, r) ≤ (KL + ln(moment/δ))/n, and are inverted by bisection. The number of errors in the sample
is binomial in `general_theorem`, for i.i.d. examples, and hypergeometric in `transductive`, for a part of a fixed set.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.optimize import minimize_scalar
from scipy.special import exprel, gammaln, logsumexp, rel_entr, xlog1py, xlogy

from pacda.bounds import checks
from pacda.bounds.empirical import c_bound_of_limits
from pacda.core.errors import UserError

Values = TypeVar("Values", float, np.ndarray)
Divergence = Callable[[np.ndarray, np.ndarray], ArrayLike]
"""A jointly convex Δ(q, p) on [0, 1]². It is given NumPy arrays."""

# The largest sizes for which a moment is computed, since its time and memory grow with them.
_LARGEST_GENERAL_N = 10_000  # n, in `general_theorem`
_MOST_TERMS = 5 * 10**7  # n·(N − n), in `transductive` with a Δ of the caller's
LARGEST_N = 2 * 10**7  # N, in `transductive` with Δ_β


def binary_kl(q: Values | float, p: Values) -> Values:
    """kl(q, p) = q·ln(q/p) + (1 − q)·ln((1 − q)/(1 − p)), for numbers or arrays."""
    return rel_entr(q, p) + rel_entr(1 - q, 1 - p)


def _last_true(holds: Callable[[Any], Any], inside: Any, outside: Any) -> Any:
    """Bisect between a point where a condition holds and one where it may not.

    This returns the outer end of the last bracket, so that a bound errs on the safe side.
    """
    for _ in range(60):
        middle = (inside + outside) / 2
        if isinstance(kept := holds(middle), np.ndarray):
            inside, outside = np.where(kept, middle, inside), np.where(kept, outside, middle)
        else:  # a certificate makes thousands of these steps, and np.where would take most of its time
            inside, outside = (middle, outside) if kept else (inside, middle)
    return outside if np.ndim(outside) else float(outside)


def kl_upper(q: Values, epsilon: Values | float) -> Values:
    """kl⁺: the largest p with kl(q, p) ≤ ε. It takes numbers or arrays."""
    return _invert_kl(q, epsilon, 1.0)


def kl_lower(q: Values, epsilon: Values | float) -> Values:
    """kl⁻: the smallest p with kl(q, p) ≤ ε. It takes numbers or arrays."""
    return _invert_kl(q, epsilon, 0.0)


def _invert_kl(q: Values, epsilon: Values | float, end: float) -> Values:
    for extreme in (np.min, np.max):
        checks.within(0, 1, q=extreme(q))
    checks.within(0, math.inf, epsilon=np.min(epsilon))
    mean = np.asarray(q, dtype=float) if np.ndim(q) else float(q)
    return _last_true(lambda p: binary_kl(mean, p) <= epsilon, mean, end)


@lru_cache
def xi(n: int) -> float:
    """ξ(n) = Σ_k binom(n, k)·(k/n)^k·(1 − k/n)^(n − k), which lies between √n and 2√n.

    It equals 1 + Σ_{k≥1} n!/((n − k)!·n^k), whose terms fall like exp(−k²/2n).
    """
    checks.counts(n=n)
    return 1 + float(np.cumprod(1 - np.arange(min(n, 10 * math.isqrt(int(n)) + 10)) / n).sum())


def kl_radius(n: int, kl: Values, delta: float) -> Values:
    """ε = (KL + ln(ξ(n)/δ))/n: how far, in kl, a true mean may be from a sample's."""
    return (kl + math.log(xi(n)) - math.log(delta)) / n


def g(x: float) -> float:
    """x/(1 − e^−x), the factor ≥ 1 that Catoni's bounds put on an empirical term."""
    return float(1 / exprel(-x))


def general_theorem(divergence: Divergence, risk: float, n: int, kl: float, delta: float = 0.05) -> float:
    """The largest r with Δ(r̂, r) ≤ (KL + ln I_Δ(n) + ln(1/δ))/n, for a jointly convex Δ and n ≤ 10,000.

    Examples
    --------
    >>> round(general_theorem(lambda q, p: 2 * (q - p) ** 2, risk=0.2, n=100, kl=5), 3)
    0.418
    """
    checks.sample(risk, n, kl, delta)
    return _invert(divergence, risk, (kl + log_moment(divergence, n) - math.log(delta)) / n)


def log_moment(divergence: Divergence, n: int) -> float:
    """ln I_Δ(n): the supremum over p of ln E exp(n·Δ(k/n, p)), with k binomial(n, p)."""
    checks.counts(n=n)
    if n > _LARGEST_GENERAL_N:
        raise UserError(f"a Δ of your own takes n ≤ {_LARGEST_GENERAL_N:,}; the named bounds take any n")
    k, log_counts = np.arange(n + 1), _log_binomials(n)

    def at(angle: float) -> float:
        p = math.sin(angle) ** 2
        log_chances = log_counts + xlogy(k, p) + xlog1py(n - k, -p)
        possible = log_chances > -np.inf
        return float(logsumexp(log_chances[possible] + n * _evaluate(divergence, k[possible] / n, p)))

    # In the angle arcsin √p the binomial has one width everywhere, 1/(2√n), and these steps are under half of it.
    angles = np.linspace(0, math.pi / 2, 200 + 7 * math.isqrt(int(n)))
    values = np.array([at(angle) for angle in angles])
    if np.isinf(highest := values.max()):
        return float(highest)
    # Too low a supremum would void the bound, so each local maximum above rounding noise is refined.
    padded = np.pad(values, 1, constant_values=-np.inf)
    lower, higher = np.sort([padded[:-2], padded[2:]], axis=0)
    for peak in np.flatnonzero((values >= higher) & (values > lower + 1e-9)).tolist():
        bracket = angles[max(peak - 1, 0)], angles[min(peak + 1, len(angles) - 1)]
        highest = max(highest, -minimize_scalar(lambda a: -at(a), bounds=bracket, options={"xatol": 1e-10}).fun)
    return float(highest)


def _log_binomials(n: int) -> np.ndarray:
    k = np.arange(n + 1)
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def _evaluate(divergence: Divergence, q: ArrayLike, p: ArrayLike) -> np.ndarray:
    """Δ(q, p), or an error that says what is wrong with the caller's Δ."""
    with np.errstate(divide="ignore", invalid="ignore"):
        try:
            values = np.asarray(divergence(np.asarray(q, float), np.asarray(p, float)), dtype=float)
        except (TypeError, ValueError) as error:
            raise UserError(f"Δ must work on NumPy arrays ({error})") from error
    if np.isnan(values).any():
        raise UserError("Δ gave NaN; it must be defined on all of [0, 1]², where 0·ln 0 is 0 (see scipy's xlogy)")
    return values


def _invert(divergence: Divergence, risk: float, radius: float, highest: float = 1.0) -> float:
    """The largest p ≤ `highest` with Δ(risk, p) ≤ radius. It is `highest` if there is none."""
    # Δ is convex in p, so the points within the radius form an interval.
    candidates = np.r_[risk, np.linspace(0, highest, 1001)]
    within = candidates[_evaluate(divergence, risk, candidates) <= radius]
    if not len(within):
        return highest
    return _last_true(lambda p: _evaluate(divergence, risk, p) <= radius, within.max(), highest)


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
    labelled, unlabelled, whole = map(_log_binomials, (n, N - n, N))
    totals, k = np.zeros(N + 1), np.arange(n + 1)
    for K in range(N + 1):
        low, high = max(0, K + n - N), min(n, K) + 1
        terms = labelled[low:high] + unlabelled[K - k[low:high]] + n * _evaluate(divergence, k[low:high] / n, K / N)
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
    """A bound on the Gibbs risk over a fixed set of N examples, of which n were drawn without replacement.

    It uses Δ_β, or any jointly convex `divergence`. `shortcut` replaces the moment by 3·ln(n)·√(n(1 − n/N)), which is
    valid for Δ_β and 20 ≤ n ≤ N − 20.

    Examples
    --------
    >>> round(transductive(risk=0.2, n=1000, N=2000, kl=5), 3)
    0.25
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
    return _invert(divergence or (lambda q, p: delta_beta(q, p, beta)), risk, radius, surely)


def transductive_unlabelled(risk: float, n: int, N: int, kl: float, delta: float = 0.05) -> float:
    """A bound on the Gibbs risk over the N − n unlabelled examples alone."""
    return min(1.0, (N * transductive(risk, n, N, kl, delta) - n * risk) / (N - n))


def transductive_c_bound(risk: float, disagreement: float, n: int, N: int, kl: float, delta: float = 0.05) -> float:
    """A bound on the vote's risk over the whole set. Its `disagreement` is known exactly, so δ is not split."""
    checks.disagreements(disagreement=disagreement)
    return c_bound_of_limits(transductive(risk, n, N, kl, delta), disagreement)
