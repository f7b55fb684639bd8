"""The paper's Theorems 1 and 2, for one voter of a finite set. Both need the target's labels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pacda.bounds.empirical import signs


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
