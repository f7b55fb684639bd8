"""The objectives of PBGD3, PBDA and DALC. Each is ½‖w‖² plus a function of a few sums of losses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pacda.optim.losses import Loss, sum_along

Term = tuple[Loss, slice]
"""A loss, and the rows over which it is summed."""


@dataclass(frozen=True)
class Objective(ABC):
    """An objective on the source rows, which have the ±1 `labels`, followed by `n_target` target rows.

    With a prior N(w₀, I), the variables stand for w − w₀, and `prior_margins` are w₀'s normalised margins.
    """

    labels: np.ndarray
    n_target: int
    prior_margins: np.ndarray | float = field(default=0.0, kw_only=True)
    weights: np.ndarray | None = field(default=None, kw_only=True)
    """How many times each row counts. None means once."""

    @property
    def source(self) -> slice:
        return slice(0, len(self.labels))

    @property
    def target(self) -> slice:
        return slice(len(self.labels), None)

    @abstractmethod
    def terms(self) -> list[Term]:
        """The sums that the objective is made of."""

    @abstractmethod
    def combine(self, sums: Sequence[float]) -> tuple[float, Sequence[float]]:
        """The objective without its regulariser, and its derivative in each of the sums."""

    @cached_property
    def sizes(self) -> tuple[float, float]:
        """The source's size m and the target's size n, with each row counted by its weight."""
        if self.weights is None:
            return len(self.labels), self.n_target
        return float(self.weights[self.source].sum()), float(self.weights[self.target].sum())

    def signs(self) -> np.ndarray:
        """The sign of t in each row's loss: y on the source, and 1 on the target (Φ_d is even)."""
        return np.concatenate([self.labels, np.ones(self.n_target)])

    def sums(self, margins: np.ndarray) -> list[float]:
        """Each term's sum, given the normalised margins t of all rows."""
        signed, scratch = self.signs() * (self.prior_margins + margins), np.empty(len(margins))
        sums = []
        for loss, rows in self.terms():
            weights = None if self.weights is None else self.weights[rows]
            sums.append(sum_along(int(loss), signed[rows], signed[rows], 0.0, scratch, weights)[0])
        return sums

    def value(self, margins: np.ndarray, squared_norm: float) -> float:
        return self.combine(self.sums(margins))[0] + squared_norm / 2


@dataclass(frozen=True)
class PBGD3Objective(Objective):
    """Ω·Σ_S Φ(yt) + ½‖w‖², with Φ̃ for Φ if `convex`."""

    omega: float
    convex: bool = True

    def terms(self) -> list[Term]:
        return [(Loss.CONVEX_RISK if self.convex else Loss.GIBBS_RISK, self.source)]

    def combine(self, sums: Sequence[float]) -> tuple[float, Sequence[float]]:
        return self.omega * sums[0], (self.omega,)


@dataclass(frozen=True)
class PBDAObjective(Objective):
    """Ω·Σ_S Φ̃(yt) + A·|gap| + ½‖w‖², where gap = Σ_S Φ_d(t) − (m/n)·Σ_T Φ_d(t).

    A·|gap| is the maximum of λ·gap over |λ| ≤ A. A finite `penalty` smooths its kink, by subtracting
    (λ − multiplier)²/(2·penalty) inside that maximum.
    """

    omega: float
    A: float
    multiplier: float = 0.0
    penalty: float = np.inf

    def terms(self) -> list[Term]:
        return [(Loss.CONVEX_RISK, self.source), (Loss.DISAGREEMENT, self.source), (Loss.DISAGREEMENT, self.target)]

    def gap(self, sums: Sequence[float]) -> float:
        return sums[1] - self.sizes[0] / self.sizes[1] * sums[2]

    def best_multiplier(self, gap: float) -> float:
        """The λ that reaches the maximum."""
        return min(max(self.multiplier + (self.penalty * gap if gap else 0.0), -self.A), self.A)

    def combine(self, sums: Sequence[float]) -> tuple[float, Sequence[float]]:
        gap = self.gap(sums)
        best = self.best_multiplier(gap)
        moved = best - self.multiplier
        value = self.omega * sums[0] + best * gap - moved / self.penalty * moved / 2
        return value, (self.omega, best, -best * self.sizes[0] / self.sizes[1])


@dataclass(frozen=True)
class DALCObjective(Objective):
    """B·Σ_S Φ_e(yt) + C·Σ_T Φ_d(t) + ½‖w‖², with Φ_e made convex if `convex`."""

    B: float
    C: float
    convex: bool = False

    def terms(self) -> list[Term]:
        joint_error = Loss.CONVEX_JOINT_ERROR if self.convex else Loss.JOINT_ERROR
        return [(joint_error, self.source), (Loss.DISAGREEMENT, self.target)]

    def combine(self, sums: Sequence[float]) -> tuple[float, Sequence[float]]:
        return self.B * sums[0] + self.C * sums[1], (self.B, self.C)
