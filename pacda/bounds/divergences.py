"""The binary kl divergence, its inverses, and the constants that go with it."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from scipy.special import exprel, rel_entr

from pacda.bounds import checks

Values = TypeVar("Values", float, np.ndarray)


def binary_kl(q: Values | float, p: Values) -> Values:
    """kl(q, p) = q·ln(q/p) + (1 − q)·ln((1 − q)/(1 − p)), for numbers or arrays."""
    return rel_entr(q, p) + rel_entr(1 - q, 1 - p)


def last_true(holds: Callable[[Any], Any], inside: Any, outside: Any) -> Any:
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
    return _invert(q, epsilon, 1.0)


def kl_lower(q: Values, epsilon: Values | float) -> Values:
    """kl⁻: the smallest p with kl(q, p) ≤ ε. It takes numbers or arrays."""
    return _invert(q, epsilon, 0.0)


def _invert(q: Values, epsilon: Values | float, end: float) -> Values:
    for extreme in (np.min, np.max):
        checks.within(0, 1, q=extreme(q))
    checks.within(0, math.inf, epsilon=np.min(epsilon))
    mean = np.asarray(q, dtype=float) if np.ndim(q) else float(q)
    return last_true(lambda p: binary_kl(mean, p) <= epsilon, mean, end)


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
