"""When each solver stops, and why."""

from enum import StrEnum
from typing import Any

import numpy as np

from pacda.optim.compiling import jitable
from pacda.optim.vectors import dot

_PAPER_GRADIENT = 1e-5
_PAPER_DECREASE = 1e7 * float(np.finfo(float).eps)
_CONVERGED_GRADIENT = 1e-6
_CONVERGED_DECREASE = 1e-13


class Stop(StrEnum):
    GRADIENT = "gradient"
    DECREASE = "decrease"
    MAX_ITER = "max_iter"
    LINE_SEARCH = "line_search"
    NOT_FINITE = "not_finite"
    DRIFT = "drift"
    """Rounding errors built up in a `Span`'s margins, so the objective has to be solved in `Primal`."""


# Compiled code knows a reason by its number.
REASONS = dict(enumerate(Stop, 1))
RUNNING, GRADIENT, DECREASE, MAX_ITER, LINE_SEARCH, NOT_FINITE = range(6)


@jitable
def paper_rule(status: Any, gradient: np.ndarray) -> int:
    """SciPy's default tolerances."""
    for entry in gradient:
        if not abs(entry) <= _PAPER_GRADIENT:
            size = max(abs(status.previous), abs(status.value), 1.0)
            return DECREASE if status.previous - status.value <= _PAPER_DECREASE * size else RUNNING
    return GRADIENT


@jitable
def converged_rule(status: Any, gradient: np.ndarray, half: int) -> int:
    """Tolerances that do not depend on the objective's scale."""
    # On a convex objective ‖w − w*‖ ≤ ‖gradient‖, so this bounds the relative error of w.
    if dot(gradient, gradient[half:]) <= _CONVERGED_GRADIENT * _CONVERGED_GRADIENT * status.squared_norm:
        return GRADIENT
    return DECREASE if status.previous - status.value <= _CONVERGED_DECREASE * abs(status.value) else RUNNING
