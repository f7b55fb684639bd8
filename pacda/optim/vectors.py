"""Vector operations of the solver's inner loop, without NumPy's temporary arrays or BLAS's threads."""

import numpy as np
from numba import njit

# Reordering sums lets them use vector instructions. NaN and infinity keep their meaning.
compiled = njit(cache=True, error_model="numpy", fastmath={"contract", "reassoc"})


@compiled
def dot(u: np.ndarray, v: np.ndarray) -> float:
    total = 0.0
    for i in range(len(u)):
        total += u[i] * v[i]
    return total


@compiled
def add_scaled(out: np.ndarray, factor: float, v: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] += factor * v[i]


@compiled
def multiply(u: np.ndarray, v: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = u[i] * v[i]


@compiled
def is_within(v: np.ndarray, bound: float) -> bool:
    """Whether ‖v‖∞ ≤ bound. It stops at the first entry that says no."""
    for entry in v:  # noqa: SIM110, since numba has no generator expressions
        if not abs(entry) <= bound:
            return False
    return True
