"""CODA's pseudo multi-view decomposition: two sparse logistic models that can teach each other.

    minimise    ln(exp ℓ(u) + exp ℓ(v)) + Σ_j cost_j·(|u_j| + |v_j|)
    subject to  Σ_j u_j²·v_j² = 0                                                    (disjoint views)
                exactly one view confident ≥ ε·min(both confident, neither confident)   (ε-expansion)

The constraints enter an augmented Lagrangian, which accelerated proximal gradient steps minimise.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from pacda.optim.spaces import product, squared_norms
from pacda.optim.vectors import compiled

_STEEPNESS = 5.0
_MULTIPLIER_STEPS = 3
_TOLERANCE = 1e-3


class Residuals(NamedTuple):
    """How far each constraint is from holding."""

    overlap: float
    """Σ u_j²·v_j², before each feature was given to its heavier view."""
    expansion: float
    """The share of unlabelled rows by which the smoothed ε-expansion falls short, after that."""


def expansion_shortfall(margins: np.ndarray, threshold: float, epsilon: float) -> tuple[float, np.ndarray]:
    """ε·min(both, neither) − exactly one, as shares of the rows, with its gradient in the two views' margins."""
    if not margins.size:
        return 0.0, margins
    above, below = expit(_STEEPNESS * (margins - threshold)), expit(-_STEEPNESS * (margins + threshold))
    confident = above + below
    both, neither = confident.prod(axis=0).mean(), (1 - confident).prod(axis=0).mean()
    other = confident[::-1]
    slopes = epsilon * (other if both < neither else other - 1) - (1 - 2 * other)
    slopes *= _STEEPNESS * (above * (1 - above) - below * (1 - below)) / margins.shape[1]
    return float(epsilon * min(both, neither) - (1 - both - neither)), slopes


@dataclass
class _Multiplier:
    value: float
    penalty: float

    def pull(self, residual: float) -> float:
        """The augmented Lagrangian's derivative in the residual."""
        return max(0.0, self.value + self.penalty * residual)


class Views:
    """The two views' `weights`, as rows. They and the multipliers carry over from one `solve` to the next."""

    def __init__(self, rows: Any, weights: np.ndarray, threshold: float, epsilon: float, scale: float) -> None:
        self.weights, self._threshold, self._epsilon = weights, threshold, epsilon
        self._outputs, self._combination = product(rows), product(rows.T)
        # Rare features have little curvature, and would hardly move with the step that frequent ones allow.
        curvatures = squared_norms(rows.T) / rows.shape[0]
        self._unit_steps = 1 / np.maximum(curvatures, 1e-3 * curvatures.mean() + np.finfo(float).eps)
        self._step = 1.0
        self._disjoint, self._expanding = _Multiplier(scale, scale), _Multiplier(0.0, 1.0)

    def margins(self) -> np.ndarray:
        return self._outputs(self.weights)

    def solve(self, labels: np.ndarray, costs: np.ndarray, max_iter: int) -> Residuals:
        """`labels` are ±1, and 0 on unlabelled rows. A feature with no cost may be in both views."""
        for _ in range(_MULTIPLIER_STEPS):
            self._minimise(labels, costs, max_iter)
            overlap = _overlap(self.weights, costs)
            self._disjoint.value = self._disjoint.pull(overlap)
            self._expanding.value = self._expanding.pull(self._shortfall(labels))
        weaker = np.argmin(np.abs(self.weights), axis=0)
        self.weights[weaker, np.arange(len(costs))] *= costs == 0
        return Residuals(overlap, max(0.0, self._shortfall(labels)))

    def _shortfall(self, labels: np.ndarray) -> float:
        return expansion_shortfall(self.margins()[:, labels == 0], self._threshold, self._epsilon)[0]

    def smooth_part(self, margins: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
        """The soft maximum of the views' losses plus the expansion's term, and its gradient in the margins."""
        known, free = np.flatnonzero(labels), np.flatnonzero(labels == 0)
        signed = margins[:, known] * labels[known]
        losses = -log_expit(signed).mean(axis=1)
        value = np.logaddexp(*losses)
        slopes = np.empty_like(margins)
        slopes[:, known] = np.exp(losses - value)[:, None] * expit(-signed) * (-labels[known] / len(known))

        shortfall, shortfall_slopes = expansion_shortfall(margins[:, free], self._threshold, self._epsilon)
        pull = self._expanding.pull(shortfall)
        slopes[:, free] = pull * shortfall_slopes
        return float(value + pull**2 / (2 * self._expanding.penalty)), slopes

    def _minimise(self, labels: np.ndarray, costs: np.ndarray, max_iter: int) -> None:
        """FISTA with backtracking. Margins are linear in the weights, so the momentum costs no product."""
        margins = self.margins()
        ahead, ahead_margins = self.weights, margins
        self._step *= 2
        for k in range(max_iter):
            value, slopes = self.smooth_part(ahead_margins, labels)
            gradient = self._combination(slopes)
            pull = self._disjoint.pull(_overlap(self.weights, costs))
            while True:
                new = np.empty_like(ahead)
                rise, distance = _proximal_step(ahead, gradient, self._unit_steps, self._step, costs, pull, new)
                new_margins = self._outputs(new)
                if not self.smooth_part(new_margins, labels)[0] > value + rise + distance / 2 + 1e-12:
                    break
                self._step /= 2

            change, margin_change = new - self.weights, new_margins - margins
            self.weights, margins = new, new_margins
            if k > 2 and np.linalg.norm(margin_change) <= _TOLERANCE * np.linalg.norm(margins):
                break
            momentum = k / (k + 3)
            ahead, ahead_margins = new + momentum * change, margins + momentum * margin_change
        self._step = min(self._step, 1e3)  # a flat objective never shrinks it


@compiled
def _overlap(weights: np.ndarray, costs: np.ndarray) -> float:
    total = 0.0
    for j in range(len(costs)):
        total += (weights[0, j] * weights[1, j]) ** 2 * (costs[j] > 0)
    return total


@compiled
def _proximal_step(
    weights: np.ndarray,
    gradient: np.ndarray,
    unit_steps: np.ndarray,
    step: float,
    costs: np.ndarray,
    pull: float,
    out: np.ndarray,
) -> tuple[float, float]:
    """A gradient step, shrunk by the costs and then by pull·u²v², which is too stiff for a gradient step.

    Returns the gradient's product with the move, and the move's squared length in units of the step.
    """
    rise = distance = 0.0
    for j in range(len(costs)):
        size = step * unit_steps[j]
        u, v = weights[0, j] - size * gradient[0, j], weights[1, j] - size * gradient[1, j]
        limit = size * costs[j]
        u, v = u - min(max(u, -limit), limit), v - min(max(v, -limit), limit)
        stiffness = 2 * size * pull * (costs[j] > 0)
        if abs(u) < abs(v):
            u /= 1 + stiffness * v * v
            v /= 1 + stiffness * u * u
        else:
            v /= 1 + stiffness * u * u
            u /= 1 + stiffness * v * v
        out[0, j], out[1, j] = u, v
        rise += gradient[0, j] * (u - weights[0, j]) + gradient[1, j] * (v - weights[1, j])
        distance += ((u - weights[0, j]) ** 2 + (v - weights[1, j]) ** 2) / size
    return rise, distance
