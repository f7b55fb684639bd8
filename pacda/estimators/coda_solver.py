"""CODA's solver, which finds the two views u and v.

Each round solves

    minimise    ln(exp ℓ(u) + exp ℓ(v)) + Σ_j cost_j·(|u_j| + |v_j|)
    subject to  Σ_j u_j²·v_j² = 0                                                    (disjoint views)
                exactly one view confident ≥ ε·min(both confident, neither confident)   (ε-expansion)

The constraints enter an augmented Lagrangian, which accelerated proximal gradient steps minimise.
Several models on the same rows take their steps in lockstep, so that one pass over the data serves them all.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pacda.core.types import Matrix
from pacda.optim.compiling import allocating, compiled
from pacda.optim.products import dot, product
from pacda.optim.spaces import precision, squared_norms
from pacda.optim.special import decay

_STEEPNESS = 5.0  # of the sigmoid that stands in for "the view is confident"
_MULTIPLIER_STEPS = 3  # updates of the multipliers in a round
_TOLERANCE = 1e-3  # the relative change of the margins at which the gradient steps stop
_FAR = 200.0  # the end of `decay`'s range
_FACTORS = 1000  # a product of this many numbers up to 2 cannot overflow, so one logarithm replaces 1,000


class DesignMatrix:
    """The rows, and their products with several pairs of views at once."""

    def __init__(self, rows: Matrix) -> None:
        self.dtype = precision(rows, squared_norms(rows)) if sparse.issparse(rows) else np.float64
        self._outputs, self._combination = product(rows, self.dtype), product(rows.T, self.dtype)
        # Rare features have little curvature, and would hardly move with the step that frequent ones allow.
        curvatures = squared_norms(rows.T) / rows.shape[0]
        self.unit_steps = 1 / np.maximum(curvatures, 1e-3 * curvatures.mean() + np.finfo(float).eps)

    def margins(self, weights: Sequence[np.ndarray]) -> np.ndarray:
        return self._outputs(np.concatenate(weights, dtype=self.dtype)).reshape(len(weights), 2, -1).astype(float)

    def gradients(self, slopes: Sequence[np.ndarray]) -> np.ndarray:
        return self._combination(np.concatenate(slopes, dtype=self.dtype)).reshape(len(slopes), 2, -1)


class ViewPair:
    """One model: its two views' `weights`, as rows, and their `margins`.

    The weights and the multipliers carry over from one `solve` to the next, and `labels` and `costs` may change.
    `labels` are ±1, and 0 on unlabelled rows. A feature with no cost may be in both views. `scale` is the
    overlap's quadratic penalty and its first multiplier. The expansion's are 1 and 0.
    """

    def __init__(
        self,
        design: DesignMatrix,
        weights: np.ndarray,
        labels: np.ndarray,
        threshold: float,
        epsilon: float,
        scale: float,
    ) -> None:
        self.weights, self.labels, self.costs = weights.astype(float), labels, np.zeros(weights.shape[1])
        self.margins = design.margins([self.weights])[0]
        self._unit_steps, self._threshold, self._epsilon = design.unit_steps, float(threshold), float(epsilon)
        self._step, self._penalty, self._disjoint, self._expanding = 1.0, scale, scale, 0.0
        self._new = np.empty_like(self.weights)
        self._move: np.ndarray = np.empty_like(self.weights, design.dtype)

    def smooth_part(self, margins: np.ndarray) -> tuple[float, np.ndarray]:
        """The soft maximum of the views' losses plus the expansion's term, and its gradient in the margins."""
        return _smooth_part(margins, self.labels, self._threshold, self._epsilon, self._expanding)

    def shortfall(self) -> float:
        return expansion_shortfall(self.margins.compress(self.labels == 0, axis=1), self._threshold, self._epsilon)[0]

    def restart(self) -> None:
        """Drop the momentum, and try a longer step."""
        self._ahead, self._ahead_margins = self.weights.copy(), self.margins
        self._step = 2 * min(self._step, 1e3)  # a flat objective never shrinks it

    def slopes(self) -> np.ndarray:
        """The gradient in the margins, at the point from which the next step is taken."""
        self._value, slopes = self.smooth_part(self._ahead_margins)
        self._pull = self._disjoint + self._penalty * _overlap(self.weights, self.costs)
        return slopes

    def propose(self, gradient: np.ndarray) -> np.ndarray:
        """The move of a proximal step."""
        rise, distance = _proximal_step(
            self._ahead, gradient, self._unit_steps, self._step, self.costs, self._pull, self._new, self._move
        )
        self._ceiling = self._value + rise + distance / 2 + 1e-12
        return self._move

    def accept(self, change: np.ndarray) -> bool:
        """Whether the move, which changes the margins by so much, is short enough. If not, the step is halved."""
        # A product of the move is rounded in proportion to it, and cannot upset this test.
        self._new_margins = self._ahead_margins + change
        if too_long := self.smooth_part(self._new_margins)[0] > self._ceiling:
            self._step /= 2
        return not too_long

    def advance(self, momentum: float) -> bool:
        """Make the move, and say if the margins have settled. They are linear, so the momentum costs no product."""
        change, self.margins = self._new_margins - self.margins, self._new_margins
        self._ahead_margins = self.margins + momentum * change
        _advance(self.weights, self._ahead, self._new, momentum)
        return bool(np.vdot(change, change) <= _TOLERANCE**2 * np.vdot(self.margins, self.margins))

    def update_multipliers(self) -> float:
        """Move each multiplier by its constraint's residual, and return that of the overlap."""
        overlap = _overlap(self.weights, self.costs)
        self._disjoint += self._penalty * overlap
        self._expanding = max(0.0, self._expanding + self.shortfall())
        return overlap

    def separate(self) -> None:
        """Leave each feature to the view where its weight is larger."""
        weaker = np.argmin(np.abs(self.weights), axis=0)
        self.weights[weaker, np.arange(len(self.costs))] *= self.costs == 0


def solve(design: DesignMatrix, models: Sequence[ViewPair], max_iter: int) -> list[tuple[float, float]]:
    """The method of multipliers, for each model with its own labels and costs. Returns both constraints' residuals."""
    for _ in range(_MULTIPLIER_STEPS):
        _minimise(design, models, max_iter)
        _recompute_margins(design, models)
        overlaps = [views.update_multipliers() for views in models]
    for views in models:
        views.separate()
    _recompute_margins(design, models)
    return [(overlap, max(0.0, views.shortfall())) for views, overlap in zip(models, overlaps, strict=True)]


def _minimise(design: DesignMatrix, models: Sequence[ViewPair], max_iter: int) -> None:
    """FISTA with backtracking."""
    for views in models:
        views.restart()
    for k in range(max_iter):
        trying = list(zip(models, design.gradients([views.slopes() for views in models]), strict=True))
        while trying:
            changes = design.margins([views.propose(gradient) for views, gradient in trying])
            trying = [pair for pair, change in zip(trying, changes, strict=True) if not pair[0].accept(change)]
        if not (models := [views for views in models if not (views.advance(k / (k + 3)) and k > 2)]):
            break


def _recompute_margins(design: DesignMatrix, models: Sequence[ViewPair]) -> None:
    for views, margins in zip(models, design.margins([views.weights for views in models]), strict=True):
        views.margins = margins


@allocating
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
    both = dot(confident[0], confident[1]) / n_rows
    neither = 1 - confident.sum() / n_rows + both
    for view in range(2):
        for i in range(n_rows):
            other = confident[1 - view, i]
            slopes[view, i] *= (epsilon * (other if both < neither else other - 1) - (1 - 2 * other)) / n_rows
    return epsilon * min(both, neither) - (1 - both - neither), slopes


@compiled
def _logistic_loss(margins: np.ndarray, labels: np.ndarray, slopes: np.ndarray) -> float:
    """The mean of ln(1 + exp(−y·margin)) over the labelled rows. Its gradient goes in `slopes`."""
    total, share = 0.0, 1 / dot(labels, labels)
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


@allocating
def _smooth_part(
    margins: np.ndarray, labels: np.ndarray, threshold: float, epsilon: float, multiplier: float
) -> tuple[float, np.ndarray]:
    slopes, free = np.empty(margins.shape), np.flatnonzero(labels == 0)
    losses = _logistic_loss(margins[0], labels, slopes[0]), _logistic_loss(margins[1], labels, slopes[1])
    value = np.logaddexp(*losses)
    unlabelled = np.stack((margins[0][free], margins[1][free]))
    shortfall, shortfall_slopes = expansion_shortfall(unlabelled, threshold, epsilon)
    pull = max(0.0, multiplier + shortfall)
    for view in range(2):
        slopes[view] *= math.exp(losses[view] - value)
        if pull:
            slopes[view][free] = pull * shortfall_slopes[view]
    return value + pull**2 / 2, slopes


@compiled
def _advance(weights: np.ndarray, ahead: np.ndarray, new: np.ndarray, momentum: float) -> None:
    """FISTA's update: set the weights to `new`, and `ahead` to the extrapolated point."""
    for view in range(2):
        for j in range(weights.shape[1]):
            ahead[view, j] = new[view, j] + momentum * (new[view, j] - weights[view, j])
            weights[view, j] = new[view, j]


@compiled
def _overlap(weights: np.ndarray, costs: np.ndarray) -> float:
    """Σ u_j²·v_j², over the features that have a cost."""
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
