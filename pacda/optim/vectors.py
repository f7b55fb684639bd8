"""Vector operations of the solver's inner loop, without NumPy's temporary arrays or BLAS's threads."""

import math

import numpy as np
from numpy.typing import DTypeLike

from pacda.optim.compiling import jitable

CACHE_LINE = 64  # bytes


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector instruction has to read two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + CACHE_LINE, dtype=np.uint8)
    offset = -memory.ctypes.data % CACHE_LINE
    return memory[offset : offset + n_bytes].view(dtype).reshape(shape)


@jitable
def dot(u: np.ndarray, v: np.ndarray) -> float:
    """Σ u[i]·v[i] as far as v goes, in double precision."""
    total = 0.0
    for i in range(len(v)):
        total += np.float64(u[i]) * v[i]
    return total


@jitable
def add_scaled(out: np.ndarray, factor: float, v: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] += np.float64(factor) * v[i]


@jitable
def set_scaled(out: np.ndarray, factor: float, v: np.ndarray) -> None:
    """out = factor·v, as far as v goes."""
    for i in range(len(v)):
        out[i] = np.float64(factor) * v[i]
