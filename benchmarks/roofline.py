"""Time the sparse products of an Amazon fold against what one core can compute and read.

A non-zero costs one multiply-add in each of 16 single-precision lanes, which reads 64 bytes of the vectors
and 6 of the matrix. Each limit is the time that this work would take if nothing else held it up.
"""

import argparse
import time
import timeit
from collections.abc import Callable

import numpy as np
from common import amazon_pair, machine
from numba import njit
from scipy import sparse
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from pacda.core.rows import stack
from pacda.optim.products import by_frequency, gram_product

LANES, BYTES = 16, 64 + 6
WORKING_SETS = {"16 KiB": 2**14, "256 KiB": 2**18, "4 MiB": 2**22, "512 MiB": 2**29}


def fastest(work: Callable[[], object], repeat: int) -> float:
    work()
    return min(timeit.repeat(work, number=1, repeat=repeat, timer=time.process_time))


@njit(fastmath=True)
def read(numbers: np.ndarray, passes: int) -> float:
    total = np.float32(0)
    for _ in range(passes):
        for i in range(len(numbers)):
            total += numbers[i]
    return total


def bytes_a_second(size: int) -> float:
    room, passes = np.ones(size // 4 + 16, np.float32), max(1, 2**27 // size)
    numbers = room[-room.ctypes.data % 64 // 4 :][: size // 4]
    return size * passes / fastest(lambda: read(numbers, passes), 7)


def flops_a_second(side: int = 1500) -> float:
    square = np.ones((side, side), np.float32)
    other = square.copy()
    return 2 * side**3 / fastest(lambda: square @ other, 5)


def seconds_a_nonzero(X: sparse.csr_array) -> float:
    """For X(Xᵀv), as the solver calls it: with the interleaving of the vectors, and the padding of the rows."""
    gram, vectors = gram_product(X, np.float32), np.ones((LANES, X.shape[0]), np.float32)
    return fastest(lambda: gram(vectors), 200) / (2 * X.nnz)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pair", default="books->electronics")
    options = parser.parse_args()
    task = amazon_pair(options.pair)
    X = by_frequency(stack([rows[: rows.shape[0] * 4 // 5] for rows in (task.source.X, task.target)]), np.float32)

    ours, transposed, block = seconds_a_nonzero(X), X.T.tocsr(), np.ones((X.shape[0], LANES), np.float32)
    scipys, flops = fastest(lambda: X @ (transposed @ block), 50) / (2 * X.nnz), flops_a_second()
    found = [
        (name, f"{2 * LANES / seconds / 1e9:.0f} GFLOP/s, {BYTES / seconds / 1e9:.0f} GB/s", seconds)
        for name, seconds in (("pacda", ours), ("SciPy, 16 vectors at once", scipys))
    ]
    found.append(("Limit: arithmetic (dense BLAS)", f"{flops / 1e9:.0f} GFLOP/s", 2 * LANES / flops))
    for name, size in WORKING_SETS.items():
        rate = bytes_a_second(size)
        found.append((f"Limit: reading {name} in order", f"{rate / 1e9:.0f} GB/s", BYTES / rate))

    print(f"X(Xᵀv) on a fold of {options.pair}, on one core of {machine()}")
    print(f"{X.shape[0]:,} rows, {X.shape[1]:,} features and {X.nnz:,} non-zeros")
    sizes = (f"{size // 1024:,} KiB" for size in (64 * X.shape[0], 64 * X.shape[1], 12 * X.nnz))
    print("The vectors take {} and {}, and the two matrices {}\n".format(*sizes))
    rows = [(name, rate, f"{seconds * 1e9:.2f}", f"{seconds / ours:.2f}") for name, rate, seconds in found]
    print(tabulate(rows, ["", "Rate", "ns a non-zero", "Times pacda's"], disable_numparse=True))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
