"""Distances between two domains, all of which need the target's labels.

The discrepancy gives the paper's Theorems 1 and 2, for one voter of a finite set. The paper's own distance is
β_q = (E_S[(T/S)^q])^(1/q), which is computed here for domains whose densities are known.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from pacda.bounds import checks
from pacda.bounds.empirical import signs
from pacda.core.errors import UserError


class Domain(NamedTuple):
    """±1 votes with a row per point and a column per voter, ±1 labels, and the points' masses if unequal.

    Given samples, the theorems bound the voter's error on the target sample only.
    """

    votes: ArrayLike
    y: ArrayLike
    masses: ArrayLike | None = None

    def errors(self) -> np.ndarray:
        wrong = signs(self.votes, "votes") != signs(self.y, "labels")[:, None]
        return np.average(wrong, axis=0, weights=None if self.masses is None else np.asarray(self.masses))

    def differences(self) -> np.ndarray:
        """The disagreement rate of each pair of voters."""
        votes = signs(self.votes, "votes")
        masses = np.ones(len(votes)) if self.masses is None else np.asarray(self.masses, dtype=float)
        return np.clip((1 - (votes.T * masses) @ votes / masses.sum()) / 2, 0, 1)


def discrepancy(source: Domain, target: Domain) -> float:
    """Half the HΔH distance: the largest change in two voters' disagreement rate between the domains."""
    return float(np.abs(target.differences() - source.differences()).max())


def mu(source: Domain, target: Domain) -> float:
    """The least sum of one voter's errors on both domains."""
    return float((source.errors() + target.errors()).min())


def nu(source: Domain, target: Domain) -> float:
    """The disagreement rate, on the source, of the source's best voter and the target's."""
    return float(source.differences()[source.errors().argmin(), target.errors().argmin()])


def theorem1(source: Domain, target: Domain, voter: int) -> float:
    """R_T(h) ≤ R_S(h) + disc + μ."""
    return min(1.0, float(source.errors()[voter]) + discrepancy(source, target) + mu(source, target))


def theorem2(source: Domain, target: Domain, voter: int) -> float:
    """R_T(h) ≤ R_T(h_T) + P_S(h_S, h) + disc + ν, where h_S and h_T are the domains' best voters."""
    apart = source.differences()[source.errors().argmin(), voter]
    return min(1.0, float(target.errors().min() + apart) + discrepancy(source, target) + nu(source, target))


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
