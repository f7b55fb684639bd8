"""CODA's pseudo multi-view decomposition: two sparse logistic models for co-training.

    minimise    ln(exp ℓ(u) + exp ℓ(v)) + Σ_j cost_j·(|u_j| + |v_j|)
    subject to  Σ_j u_j²·v_j² = 0                                                    (disjoint views)
                exactly one view confident ≥ ε·min(both confident, neither confident)   (ε-expansion)

The constraints enter an augmented Lagrangian, which accelerated proximal gradient steps minimise.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pacda.core.types import Matrix
from pacda.optim.losses import decay
from pacda.optim.spaces import precision, product, squared_norms
from pacda.optim.vectors import compiled, paired_dot

_STEEPNESS = 5.0
_FAR = 200.0  # the end of `decay`'s range
_FACTORS = 1000  # a product of this many numbers up to 2 cannot overflow, so one logarithm replaces 1,000
_MULTIPLIER_STEPS = 3
_TOLERANCE = 1e-3


class Residuals(NamedTuple):
    """How far each constraint is from holding."""

    overlap: float
    """Σ u_j²·v_j², before each feature is assigned to the view where its weight is larger."""
    expansion: float
    """The share of unlabelled rows by which the smoothed ε-expansion falls short, after that assignment."""


@compiled
def expansion_shortfall(margins: np.ndarray, threshold: float, epsilon: float) -> tuple[float, np.ndarray]:
    """ε·min(both, neither) − exactly one, as shares of the rows, with its gradient in the two views' margins."""
    n_rows, odds = margins.shape[1], math.exp(_STEEPNESS * threshold)
    confident, slopes = np.empty(margins.shape), np.empty(margins.shape)
    if not n_rows:
        return 0.0, slopes
    for view in range(2):
        for i in range(n_rows):
            # A sigmoid at each of ±threshold. The near one is on the margin's own side.
            falloff = decay(min(_STEEPNESS * abs(margins[view, i]), _FAR))
            near, far = 1 / (1 + falloff * odds), falloff / (falloff + odds)
            confident[view, i] = near + far
            slopes[view, i] = math.copysign(_STEEPNESS, margins[view, i]) * (near * (1 - near) - far * (1 - far))
    both = paired_dot(confident[0], confident[1], 0) / n_rows
    neither = 1 - confident.sum() / n_rows + both
    for view in range(2):
        for i in range(n_rows):
            other = confident[1 - view, i]
            slopes[view, i] *= (epsilon * (other if both < neither else other - 1) - (1 - 2 * other)) / n_rows
    return epsilon * min(both, neither) - (1 - both - neither), slopes


@compiled
def _logistic_loss(margins: np.ndarray, labels: np.ndarray, slopes: np.ndarray) -> float:
    """The mean of ln(1 + exp(−y·margin)) over the labelled rows. Its gradient goes in `slopes`."""
    total, share = 0.0, 1 / paired_dot(labels, labels, 0)
    for start in range(0, len(labels), _FACTORS):
        rows = slice(start, start + _FACTORS)
        some_margins, some_labels, some_slopes, factors = margins[rows], labels[rows], slopes[rows], 1.0
        for i in range(len(some_labels)):
            signed = some_labels[i] * some_margins[i]
            falloff = decay(min(abs(signed), _FAR)) * abs(some_labels[i])
            total += max(-signed, 0.0)
            factors *= 1 + falloff
            some_slopes[i] = -share * some_labels[i] * (falloff if signed > 0 else 1.0) / (1 + falloff)
        total += math.log(factors)
    return share * total


@dataclass
class _Multiplier:
    value: float
    penalty: float

    def pull(self, residual: float) -> float:
        """The augmented Lagrangian's derivative in the residual."""
        return max(0.0, self.value + self.penalty * residual)


class Views:
    """The two views' `weights`, as rows. They and the multipliers carry over from one `solve` to the next."""

    def __init__(self, rows: Matrix, weights: np.ndarray, threshold: float, epsilon: float, scale: float) -> None:
        self.weights, self._threshold, self._epsilon = weights.astype(float), float(threshold), float(epsilon)
        self._dtype = dtype = precision(rows, squared_norms(rows)) if sparse.issparse(rows) else np.float64
        self._outputs, self._combination = product(rows, dtype=dtype), product(rows.T, dtype=dtype)
        # Rare features have little curvature, and would hardly move with the step that frequent ones allow.
        curvatures = squared_norms(rows.T) / rows.shape[0]
        self._unit_steps = 1 / np.maximum(curvatures, 1e-3 * curvatures.mean() + np.finfo(float).eps)
        self._step = 1.0
        self._disjoint, self._expanding = _Multiplier(scale, scale), _Multiplier(0.0, 1.0)

    def margins(self) -> np.ndarray:
        return self._outputs(self.weights).astype(float)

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
        return expansion_shortfall(self.margins().compress(labels == 0, axis=1), self._threshold, self._epsilon)[0]

    def smooth_part(self, margins: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
        """The soft maximum of the views' losses plus the expansion's term, and its gradient in the margins."""
        expanding = self._expanding
        return _smooth_part(margins, labels, self._threshold, self._epsilon, expanding.value, expanding.penalty)

    def _minimise(self, labels: np.ndarray, costs: np.ndarray, max_iter: int) -> None:
        """FISTA with backtracking. Margins are linear in the weights, so the momentum costs no product."""
        margins = self.margins()
        ahead, ahead_margins = self.weights.copy(), margins
        new = np.empty_like(ahead)
        move: np.ndarray = np.empty_like(ahead, self._dtype)
        self._step *= 2
        for k in range(max_iter):
            value, slopes = self.smooth_part(ahead_margins, labels)
            gradient = self._combination(slopes)
            pull = self._disjoint.pull(_overlap(self.weights, costs))
            while True:
                rise, distance = _proximal_step(ahead, gradient, self._unit_steps, self._step, costs, pull, new, move)
                # A product's rounding is then in proportion to the move, and cannot upset the test below.
                new_margins = ahead_margins + self._outputs(move)
                if not self.smooth_part(new_margins, labels)[0] > value + rise + distance / 2 + 1e-12:
                    break
                self._step /= 2

            momentum, change = k / (k + 3), new_margins - margins
            _advance(self.weights, ahead, new, momentum)
            margins, ahead_margins = new_margins, new_margins + momentum * change
            if k > 2 and np.vdot(change, change) <= _TOLERANCE**2 * np.vdot(margins, margins):
                break
        self._step = min(self._step, 1e3)  # a flat objective never shrinks it


@compiled
def _smooth_part(
    margins: np.ndarray, labels: np.ndarray, threshold: float, epsilon: float, multiplier: float, penalty: float
) -> tuple[float, np.ndarray]:
    slopes, free = np.empty(margins.shape), np.flatnonzero(labels == 0)
    losses = _logistic_loss(margins[0], labels, slopes[0]), _logistic_loss(margins[1], labels, slopes[1])
    value = np.logaddexp(*losses)
    shortfall, shortfall_slopes = expansion_shortfall(
        np.stack((margins[0][free], margins[1][free])), threshold, epsilon
    )
    pull = max(0.0, multiplier + penalty * shortfall)
    for view in range(2):
        slopes[view] *= math.exp(losses[view] - value)
        if pull:
            slopes[view][free] = pull * shortfall_slopes[view]
    return value + pull**2 / (2 * penalty), slopes


@compiled
def _advance(weights: np.ndarray, ahead: np.ndarray, new: np.ndarray, momentum: float) -> None:
    """FISTA's update: set the weights to `new`, and `ahead` to the extrapolated point."""
    for view in range(2):
        for j in range(weights.shape[1]):
            ahead[view, j] = new[view, j] + momentum * (new[view, j] - weights[view, j])
            weights[view, j] = new[view, j]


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
    new: np.ndarray,
    move: np.ndarray,
) -> tuple[float, float]:
    """A gradient step, shrunk by the costs and then by pull·u²v², which is too stiff for a gradient step.

    Fills `new` and `move`. Returns the gradient's product with the move, and its squared length in units of the step.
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
        new[0, j], new[1, j] = u, v
        u, v = u - weights[0, j], v - weights[1, j]
        move[0, j], move[1, j] = u, v
        rise += gradient[0, j] * u + gradient[1, j] * v
        distance += (u * u + v * v) / size
    return rise, distance
