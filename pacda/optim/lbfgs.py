"""L-BFGS, taking the steps that SciPy's L-BFGS-B takes on a problem without bounds."""

import math
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numba import njit

from pacda.optim.batch import Solver
from pacda.optim.iterate import Iterate
from pacda.optim.linesearch import Trial, line_search
from pacda.optim.spaces import Space
from pacda.optim.vectors import aligned_zeros, compiled, paired_dot

_MEMORY = 10
_EPSILON = float(np.finfo(float).eps)


class Stop(StrEnum):
    GRADIENT = "gradient"
    DECREASE = "decrease"
    MAX_ITER = "max_iter"
    LINE_SEARCH = "line_search"
    NOT_FINITE = "not_finite"
    DRIFT = "drift"
    """Rounding errors built up in a `Span`'s margins, so the objective has to be solved in `Primal`."""


class Solution(NamedTuple):
    x: np.ndarray
    value: float
    n_iter: int
    stop: Stop


StoppingRule = Callable[[Iterate, np.ndarray, float, float], Stop | None]
"""Decides from the point, the gradient, the value and the previous value, which is NaN at the start."""


def lbfgs(point: Iterate, start: np.ndarray, should_stop: StoppingRule, max_iter: int) -> Solver[Solution]:
    """Minimise from `start`."""
    value, previous = (yield from point.start_at(start)), math.nan
    gradient = yield from point.gradient()
    history = _History(point.space)
    n_iter = 0

    while not (stop := should_stop(point, gradient, value, previous)) and n_iter < max_iter:
        direction = history.direction(gradient)
        origin = Trial(0.0, value, paired_dot(gradient, direction, point.space.half))
        if not math.isfinite(value + origin.slope):
            return Solution(point.x, value, n_iter, Stop.NOT_FINITE)
        yield from point.aim(direction)
        first_step = 1 / math.sqrt(-origin.slope) if n_iter == 0 and origin.slope < 0 else 1.0
        trial = line_search(point.probe, origin, first_step)
        if trial is None:
            if not history.length:
                return Solution(point.x, value, n_iter, Stop.LINE_SEARCH)
            history.length = 0  # try once more, along the plain gradient
            continue

        point.move(trial.step)
        new_gradient = yield from point.gradient()
        curvature = trial.step * (trial.slope - origin.slope)
        if curvature > -_EPSILON * trial.step * origin.slope:
            history.remember(trial.step, direction, gradient, new_gradient, curvature)
        gradient, previous, value = new_gradient, value, trial.value
        n_iter += 1

    return Solution(point.x, value, n_iter, stop or Stop.MAX_ITER)


class _History:
    """The last steps s and changes of gradient y, in a ring buffer."""

    def __init__(self, space: Space) -> None:
        self.steps, self.changes = aligned_zeros((2, _MEMORY, space.size), space.dtype)
        self.half = space.half or None  # numba compiles the two cases separately
        self.curvatures = np.empty(_MEMORY)
        self.length = 0
        self.scale = 1.0

    def remember(
        self, step: float, direction: np.ndarray, before: np.ndarray, after: np.ndarray, curvature: float
    ) -> None:
        slot = self.length % _MEMORY
        self.curvatures[slot] = curvature
        squared_change = _store(step, direction, before, after, self.steps[slot], self.changes[slot], self.half)
        self.scale = curvature / squared_change if squared_change else 1.0
        self.length += 1

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        if not self.length:
            return -gradient
        return _two_loops(gradient, self.steps, self.changes, self.curvatures, self.length, self.scale, self.half)


@compiled
def _store(
    step: float,
    direction: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    s: np.ndarray,
    y: np.ndarray,
    half: int | None,
) -> float:
    """Fill s and y, and return ‖y‖²."""
    if half is not None:
        for i in range(len(s)):
            s[i], y[i] = s.dtype.type(step) * direction[i], after[i] - before[i]
        return paired_dot(y, y, half)
    squared_change = 0.0
    for i in range(len(s)):
        change = after[i] - before[i]
        s[i], y[i] = step * direction[i], change
        squared_change += change * change
    return squared_change


@compiled
def _two_loops(
    gradient: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    curvatures: np.ndarray,
    length: int,
    scale: float,
    half: int | None,
) -> np.ndarray:
    """Nocedal's two-loop recursion: minus the gradient, times the inverse Hessian that the history implies."""
    direction = -gradient
    shares = np.empty(_MEMORY)
    oldest, newest = max(0, length - _MEMORY), (length - 1) % _MEMORY
    overlap = _add_then_dot(direction, 0.0, steps[newest], steps[newest], half)
    for age in range(length - 1, oldest - 1, -1):
        k = age % _MEMORY
        shares[k] = overlap / curvatures[k]
        following = steps[(age - 1) % _MEMORY] if age > oldest else changes[k]
        overlap = _add_then_dot(direction, -shares[k], changes[k], following, half)
    direction *= direction.dtype.type(scale)
    overlap *= scale
    for age in range(oldest, length):
        k = age % _MEMORY
        following = changes[min(age + 1, length - 1) % _MEMORY]
        overlap = _add_then_dot(direction, shares[k] - overlap / curvatures[k], steps[k], following, half)
    return direction


@njit(inline="always")
def _add_then_dot(
    direction: np.ndarray, factor: float, added: np.ndarray, following: np.ndarray, half: int | None
) -> float:
    """One step of the recursion, and the next one's dot product, in a single pass."""
    if half is not None:
        return _add_then_paired_dot(direction, factor, added, following)
    overlap = 0.0
    for i in range(len(direction)):
        direction[i] += factor * added[i]
        overlap += direction[i] * following[i]
    return overlap


@njit(inline="always")
def _add_then_paired_dot(direction: np.ndarray, factor: float, added: np.ndarray, following: np.ndarray) -> float:
    """The same for a `Span`'s vectors, in their own precision, which is enough to choose a direction."""
    half, overlap, rounded = len(direction) // 2, direction.dtype.type(0), direction.dtype.type(factor)
    second, added_second, following_second = direction[half:], added[half:], following[half:]
    for i in range(half):
        direction[i] += rounded * added[i]
        second[i] += rounded * added_second[i]
        overlap += direction[i] * following_second[i]
    return overlap
