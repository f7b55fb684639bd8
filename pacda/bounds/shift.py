"""β_q = (E_S[(T/S)^q])^(1/q), the paper's distance between domains, where their densities are known."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from pacda.bounds import checks
from pacda.core.errors import UserError


def _masses(source: ArrayLike, target: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    S, T = np.asarray(source, dtype=float), np.asarray(target, dtype=float)
    if S.shape != T.shape or not all((P >= 0).all() and abs(P.sum() - 1) <= 1e-6 for P in (S, T)):
        raise UserError("the domains must be masses on the same points, each ≥ 0 and summing to 1")
    return S, T


def beta_q(source: ArrayLike, target: ArrayLike, q: float = math.inf) -> float:
    """β_q for masses on the same finite set of labelled points. β_∞ is the largest ratio on the source's support."""
    checks.within(1, math.inf, q=q)
    S, T = _masses(source, target)
    shared = (S > 0) & (T > 0)
    ratios = T[shared] / S[shared]
    if q == math.inf or not shared.any():
        return float(ratios.max(initial=0))
    return math.exp(logsumexp(q * np.log(ratios), b=S[shared]) / q)


def mass_outside(source: ArrayLike, target: ArrayLike) -> float:
    """The target's mass where the source has none, which is a safe value for η."""
    S, T = _masses(source, target)
    return min(1.0, float(T[S == 0].sum()))


def gaussian_beta_q(mean: ArrayLike, variance: float, q: float = math.inf) -> float:
    """β_q from the source N(0, I) to the target N(mean, variance·I), when one rule labels both."""
    checks.within(1, math.inf, q=q)
    checks.positive(variance=variance)
    distance, dimensions = float(np.square(mean).sum()), np.size(mean)
    if distance == 0 and variance == 1:
        return 1.0
    spread = variance / q + 1 - variance
    if spread <= 0:
        return math.inf
    log_scale = (1 / q - 1) * math.log(variance) - (0 if q == math.inf else math.log(q * spread) / q)
    with np.errstate(over="ignore"):
        return float(np.exp(dimensions * log_scale / 2 + (1 - 1 / q) * distance / (2 * spread)))
