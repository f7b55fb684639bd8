"""L-BFGS's memory: the last steps s and changes of gradient y, in a ring buffer.

The inner product of two vectors is that of one with the other from `half` on, which is 0 except in a `Span`.
"""

from typing import Any

import numpy as np

from pacda.optim.compiling import jitable
from pacda.optim.vectors import dot, set_scaled

MEMORY = 10
FIELDS = [("n_remembered", "p"), ("inverse_hessian", "d"), ("curvatures", "d", MEMORY), ("shares", "d", MEMORY)]
"""The numbers that go with the vectors, in a cell's status."""


@jitable
def remember(
    status: Any, history: np.ndarray, direction: np.ndarray, before: np.ndarray, after: np.ndarray, half: int
) -> None:
    slot = status.n_remembered % MEMORY
    s, y = history[slot, 0], history[slot, 1]
    set_scaled(s, status.step, direction)
    for i in range(len(y)):
        y[i] = after[i] - before[i]
    squared_change = dot(y, y[half:])
    status.inverse_hessian = status.curvature / squared_change if squared_change else 1.0
    status.curvatures[slot] = status.curvature
    status.n_remembered += 1


@jitable
def two_loops(status: Any, history: np.ndarray, gradient: np.ndarray, direction: np.ndarray, half: int) -> None:
    """Nocedal's recursion: the direction is minus the gradient, times the inverse Hessian that the history implies."""
    count, curvatures, shares = status.n_remembered, status.curvatures, status.shares
    set_scaled(direction, -1.0, gradient)
    for age in range(count - 1, max(0, count - MEMORY) - 1, -1):
        k = age % MEMORY
        shares[k] = _rough_dot(direction, history[k, 0][half:]) / curvatures[k]
        _rough_add(direction, -shares[k], history[k, 1])
    if count:
        for i in range(len(direction)):
            direction[i] *= status.inverse_hessian
    for age in range(max(0, count - MEMORY), count):
        k = age % MEMORY
        _rough_add(direction, shares[k] - _rough_dot(direction, history[k, 1][half:]) / curvatures[k], history[k, 0])


# These two work in the vectors' own precision, which is enough to choose a direction.
@jitable
def _rough_dot(u: np.ndarray, v: np.ndarray) -> float:
    total = v.dtype.type(0)
    for i in range(len(v)):
        total += u[i] * v[i]
    return total


@jitable
def _rough_add(out: np.ndarray, factor: float, v: np.ndarray) -> None:
    rounded = v.dtype.type(factor)
    for i in range(len(v)):
        out[i] += rounded * v[i]
