"""exp and the Gaussian's tail, for use in compiled loops."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from pacda.optim.compiling import inlined

# The C library's exp and erfc take one number at a time, and would cost more than the sparse products.
# So both are polynomials here, which compile to vector instructions. They are good to 12 digits.
_FAR = 20.0  # Φ(20) < 1e-88. Going further would only produce slow subnormal numbers.
_PIVOT = 4.0
_SQUARINGS = 8
PEAK = 1 / math.sqrt(2 * math.pi)


def _mills_ratio(u: Any) -> Any:
    """Φ(t)/φ(t), where u = (t − 4)/(t + 4) folds t ≥ 0 into [−1, 1) and makes it nearly a polynomial."""
    t = _PIVOT * (1 + u) / (1 - u)
    return math.sqrt(math.pi / 2) * erfcx(t / math.sqrt(2))


_MILLS = chebyshev.cheb2poly(chebyshev.chebinterpolate(_mills_ratio, 19))
_EXP = np.array([1 / math.factorial(k) for k in range(16)])


@inlined
def _polynomial(c: np.ndarray, x: float) -> float:
    """Σ c[k]·x^k, four terms at a time, so that few operations have to wait for one another."""
    square = x * x
    total = 0.0
    for k in range(len(c) - 4, -1, -4):
        total = total * (square * square) + ((c[k] + c[k + 1] * x) + (c[k + 2] + c[k + 3] * x) * square)
    return total


@inlined
def decay(x: float) -> float:
    """exp(−x), where an x beyond ±200 counts as ±200."""
    return _decay(min(max(x, -200.0), 200.0))


@inlined
def _decay(x: float) -> float:
    power = _polynomial(_EXP, x * (-1 / 2**_SQUARINGS))
    for _ in range(_SQUARINGS):
        power *= power
    return power


@inlined
def gaussian_tail(t: float) -> tuple[float, float]:
    """Φ(|t|) and the density φ(t)."""
    distance = _FAR if abs(t) > _FAR else abs(t)
    density = _decay(distance * distance * 0.5) * PEAK
    # u is not written as one fraction, which the compiler would divide anew for each coefficient.
    return density * _polynomial(_MILLS, 1 - 2 * _PIVOT / (distance + _PIVOT)), density


@inlined
def gaussian_risk(t: float) -> tuple[float, float]:
    """Φ(t) = ½·erfc(t/√2), and the density φ(t) = −Φ′(t)."""
    tail, density = gaussian_tail(t)
    return (tail if t >= 0 else 1 - tail), density
