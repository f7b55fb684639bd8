"""Pointwise losses, as functions of the normalised margin t, and the five built-in ones.

Φ(t) = ½·erfc(t/√2) is the chance that a voter drawn from the posterior errs, and φ = −Φ′.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float64, types
from scipy.special import ndtr

from pacda.optim.compiling import VECTOR, BoundMethod, CompiledMethod, compiled, reraising
from pacda.optim.special import PEAK, gaussian_risk, gaussian_tail

_INFLECTION = -0.50605447
_INFLECTION_VALUE = float(ndtr(-_INFLECTION) ** 2)
_INFLECTION_SLOPE = float(-2 * PEAK * math.exp(-(_INFLECTION**2) / 2) * ndtr(-_INFLECTION))


@dataclass(frozen=True)
class Loss(ABC):
    """A loss of one row's margin. A subclass with parameters is a frozen dataclass, and they are its fields."""

    @abstractmethod
    def at(self, t: float) -> tuple[float, float]:
        """The loss at the margin t, and its derivative. numba compiles this, and `self` has only its numbers."""


class GibbsRisk(Loss):
    """Φ(t)."""

    def at(self, t: float) -> tuple[float, float]:
        risk, density = gaussian_risk(t)
        return risk, -density


class ConvexRisk(Loss):
    """Φ̃(t): Φ, continued by its tangent left of 0."""

    def at(self, t: float) -> tuple[float, float]:
        tail, density = gaussian_tail(t)
        return (0.5 - PEAK * t, -PEAK) if t < 0 else (tail, -density)


class Disagreement(Loss):
    """Φ_d(t) = 2Φ(t)Φ(−t)."""

    def at(self, t: float) -> tuple[float, float]:
        tail, density = gaussian_tail(t)
        return 2 * tail * (1 - tail), (-2 if t >= 0 else 2) * density * (1 - 2 * tail)


class JointError(Loss):
    """Φ_e(t) = Φ(t)²."""

    def at(self, t: float) -> tuple[float, float]:
        risk, density = gaussian_risk(t)
        return risk * risk, -2 * density * risk


class ConvexJointError(Loss):
    """Φ_e, continued by its tangent left of its inflection point."""

    def at(self, t: float) -> tuple[float, float]:
        risk, density = gaussian_risk(t)
        if t < _INFLECTION:
            return _INFLECTION_VALUE + _INFLECTION_SLOPE * (t - _INFLECTION), _INFLECTION_SLOPE
        return risk * risk, -2 * density * risk


def _summed(at: Callable) -> Callable:
    def sum_along(
        loss: Any, margins: np.ndarray, change: np.ndarray, step: float, weights: np.ndarray, slopes: np.ndarray
    ) -> tuple[float, float]:
        """Σ weight·loss(margins + step·change) and its derivative in `step`. Each row's derivative goes in `slopes`."""
        total = derivative = 0.0
        for i in range(len(margins)):
            value, slope = at(loss, margins[i] + step * change[i])
            slopes[i] = slope = weights[i] * slope
            total += weights[i] * value
            derivative += slope * change[i]
        return total, derivative

    return sum_along


SUM_ALONG = CompiledMethod("at", _summed, types.UniTuple(float64, 2)(VECTOR, VECTOR, float64, VECTOR, VECTOR))
sum_along = SUM_ALONG.call


def loss_values(loss: Loss, margins: np.ndarray) -> np.ndarray:
    bound, flat = BoundMethod(SUM_ALONG, loss), np.array(margins, dtype=float).ravel()
    with reraising():
        _replace_by_losses(*bound.handle, flat, np.ones(1), np.empty(1))
    return flat.reshape(np.shape(margins))


@compiled
def _replace_by_losses(code: int, fields: int, margins: np.ndarray, one: np.ndarray, slope: np.ndarray) -> None:
    for i in range(len(margins)):
        margins[i] = sum_along(code, fields, (margins[i : i + 1], one, 0.0, one, slope))[0]
