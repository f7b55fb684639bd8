"""The paper's pointwise losses, as functions of the normalised margin t.

Φ(t) = ½·erfc(t/√2) is the chance that a voter drawn from the posterior errs, and φ = −Φ′.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from numba import njit
from numpy.polynomial import chebyshev
from scipy.special import erfcx, ndtr

from pacda.optim.vectors import compiled


class Loss(IntEnum):
    GIBBS_RISK = 0
    """Φ(t)."""
    CONVEX_RISK = 1
    """Φ̃(t): Φ, continued by its tangent left of 0."""
    DISAGREEMENT = 2
    """Φ_d(t) = 2Φ(t)Φ(−t)."""
    JOINT_ERROR = 3
    """Φ_e(t) = Φ(t)²."""
    CONVEX_JOINT_ERROR = 4
    """Φ_e, continued by its tangent left of its inflection point."""


# The C library's exp and erfc take one number at a time, and would cost more than the sparse products.
# So both are polynomials here, which compile to vector instructions. They are good to 12 digits.
_FAR = 20.0  # Φ(20) < 1e-88. Going further would only produce slow subnormal numbers.
_PIVOT = 4.0
_SQUARINGS = 8
_PEAK = 1 / math.sqrt(2 * math.pi)


def _mills_ratio(u: Any) -> Any:
    """Φ(t)/φ(t), where u = (t − 4)/(t + 4) folds t ≥ 0 into [−1, 1) and makes it nearly a polynomial."""
    t = _PIVOT * (1 + u) / (1 - u)
    return math.sqrt(math.pi / 2) * erfcx(t / math.sqrt(2))


_MILLS = chebyshev.cheb2poly(chebyshev.chebinterpolate(_mills_ratio, 19))
_EXP = np.array([1 / math.factorial(k) for k in range(16)])

_INFLECTION = -0.50605447
_INFLECTION_VALUE = float(ndtr(-_INFLECTION) ** 2)
_INFLECTION_SLOPE = float(-2 * _PEAK * math.exp(-(_INFLECTION**2) / 2) * ndtr(-_INFLECTION))


@njit(inline="always")
def _polynomial(c: np.ndarray, x: float) -> float:
    """Σ c[k]·x^k, four terms at a time, so that few operations have to wait for one another."""
    square = x * x
    total = 0.0
    for k in range(len(c) - 4, -1, -4):
        total = total * (square * square) + ((c[k] + c[k + 1] * x) + (c[k + 2] + c[k + 3] * x) * square)
    return total


@njit(inline="always")
def decay(x: float) -> float:
    """exp(−x), for 0 ≤ x ≤ 200."""
    power = _polynomial(_EXP, x * (-1 / 2**_SQUARINGS))
    for _ in range(_SQUARINGS):
        power *= power
    return power


@njit(inline="always")
def _pointwise(loss: int, t: float) -> tuple[float, float]:
    """One loss and its derivative."""
    distance = _FAR if abs(t) > _FAR else abs(t)
    density = decay(distance * distance * 0.5) * _PEAK
    # u is not written as one fraction, which the compiler would divide anew for each coefficient.
    tail = density * _polynomial(_MILLS, 1 - 2 * _PIVOT / (distance + _PIVOT))
    risk = tail if t >= 0 else 1 - tail

    if loss == Loss.DISAGREEMENT.value:
        return 2 * tail * (1 - tail), -2 * density * (1 - 2 * risk)
    if loss == Loss.CONVEX_RISK.value and t < 0:
        return 0.5 - _PEAK * t, -_PEAK
    if loss == Loss.CONVEX_JOINT_ERROR.value and t < _INFLECTION:
        return _INFLECTION_VALUE + _INFLECTION_SLOPE * (t - _INFLECTION), _INFLECTION_SLOPE
    if loss == Loss.JOINT_ERROR.value or loss == Loss.CONVEX_JOINT_ERROR.value:
        return risk * risk, -2 * density * risk
    return risk, -density


@compiled
def sum_along(
    loss: int,
    margins: np.ndarray,
    change: np.ndarray,
    step: float,
    slopes: np.ndarray,
    weights: np.ndarray | None = None,
) -> tuple[float, float]:
    """Σ weight·loss(margins + step·change) and its derivative in `step`. Each row's derivative goes in `slopes`."""
    total = derivative = 0.0
    for i in range(len(margins)):
        value, slope = _pointwise(loss, margins[i] + step * change[i])
        if weights is not None:
            value, slope = weights[i] * value, weights[i] * slope
        slopes[i] = slope
        total += value
        derivative += slope * change[i]
    return total, derivative


@compiled
def sum_terms_along(
    terms: np.ndarray, table: np.ndarray, step: float, weights: np.ndarray | None, sums: np.ndarray
) -> None:
    """`sum_along` for each (loss, first row, end) of `terms`, into a column of `sums`.

    The rows of `table` are the margins, their change, and then room for each term's slopes.
    """
    for k, (loss, start, stop) in enumerate(terms):
        margins, change, slopes = table[0, start:stop], table[1, start:stop], table[2 + k, start:stop]
        if weights is None:
            sums[0, k], sums[1, k] = sum_along(loss, margins, change, step, slopes, None)
        else:
            sums[0, k], sums[1, k] = sum_along(loss, margins, change, step, slopes, weights[start:stop])


def loss_values(loss: Loss, margins: np.ndarray) -> np.ndarray:
    return _each(int(loss), np.asarray(margins, dtype=float).ravel()).reshape(np.shape(margins))


@compiled
def _each(loss: int, margins: np.ndarray) -> np.ndarray:
    values = np.empty(len(margins))
    for i in range(len(margins)):
        values[i] = _pointwise(loss, margins[i])[0]
    return values
