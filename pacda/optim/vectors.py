"""Vector operations of the solver's inner loop, without NumPy's temporary arrays or BLAS's threads."""

import math
from functools import partial

import numpy as np

from pacda.optim.caching import cached_jit

# Reordering sums lets them use vector instructions. NaN and infinity keep their meaning.
compiled = partial(cached_jit, error_model="numpy", fastmath={"contract", "reassoc"})

CACHE_LINE = 64  # bytes


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector instruction has to read two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + CACHE_LINE, dtype=np.uint8)
    offset = -memory.ctypes.data % CACHE_LINE
    return memory[offset : offset + n_bytes].view(dtype).reshape(shape)


@compiled
def paired_dot(u: np.ndarray, v: np.ndarray, half: int) -> float:
    """Σ u[i]·v[half + i], in double precision. With `half` = 0 it is the plain dot product."""
    total, v = 0.0, v[half:]
    for i in range(len(v)):
        total += np.float64(u[i]) * v[i]
    return total


@compiled
def add_scaled(out: np.ndarray, factor: float, v: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] += factor * v[i]


@compiled
def scaled_sum(u: np.ndarray, v: np.ndarray, factor: float, out: np.ndarray) -> np.ndarray:
    """`out`, filled with factor·(u + v) as far as v goes."""
    for i in range(len(v)):
        out[i] = factor * (u[i] + v[i])
    return out


@compiled
def is_within(v: np.ndarray, bound: float) -> bool:
    """Whether ‖v‖∞ ≤ bound. It stops at the first larger entry."""
    for entry in v:  # noqa: SIM110, since numba has no generator expressions
        if not abs(entry) <= bound:
            return False
    return True
