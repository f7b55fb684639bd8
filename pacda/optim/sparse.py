"""Sparse matrices times many vectors at once.

The vectors are interleaved, so that entry j of all of them fills one cache line. Each non-zero of the
matrix then costs a few vector instructions, and no vector's result depends on its neighbours.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from scipy import sparse

from pacda.optim.batch import Vectors

_CACHE_LINE = 64  # bytes
_CHAINS = 4  # partial sums, so that an addition need not wait for the one before
_TILE = 128  # rows of a block that stay in the first-level cache


@intrinsic
def _weighted_sum(_: Any, out: Any, row: Any, block: Any, indices: Any, data: Any, start: Any, stop: Any) -> Any:
    """out[row] = Σ data[k]·block[indices[k]] for k in range(start, stop).

    Written in LLVM's vector types, which keeps the sum in registers on any processor.
    The same loop in plain numba keeps it in memory, and takes twice as long.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _CACHE_LINE * 8 // signature.args[0].dtype.bitwidth
        vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), lanes)
        out, row, block, indices, data, start, stop = (
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        out, block = (builder.bitcast(rows, vector.as_pointer()) for rows in (out, block))
        lane_zero = ir.VectorType(ir.IntType(32), lanes)(None)

        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(_CHAINS)]
        with cgutils.for_range_slice(builder, start, stop, start.type(_CHAINS)) as (first, _):
            for offset, total in enumerate(totals):
                k = builder.add(first, first.type(offset))
                index, weight = (builder.load(builder.gep(array, [k])) for array in (indices, data))
                weight = builder.insert_element(vector(None), weight, ir.IntType(32)(0))
                weight = builder.shuffle_vector(weight, weight, lane_zero)
                entries = builder.load(builder.gep(block, [index]), align=4)
                term = builder.fmul(weight, entries, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(reduce(builder.fadd, map(builder.load, totals)), builder.gep(out, [row]), align=4)

    return types.void(out, types.intp, block, indices, data, types.intp, types.intp), generate


@njit(cache=True)
def _multiply(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        _weighted_sum(out, row, block, indices, data, indptr[row], indptr[row + 1])


@njit(cache=True)
def _interleave(vectors: np.ndarray, block: np.ndarray) -> None:
    for start in range(0, len(block), _TILE):
        tile = block[start : start + _TILE]
        for lane in range(len(vectors)):
            piece = vectors[lane, start : start + _TILE]
            for j in range(len(tile)):
                tile[j, lane] = piece[j]


@njit(cache=True)
def _separate(block: np.ndarray, vectors: np.ndarray) -> None:
    for start in range(0, len(block), _TILE):
        tile = block[start : start + _TILE]
        for lane in range(len(vectors)):
            out = vectors[lane, start : start + _TILE]
            for j in range(len(tile)):
                out[j] = tile[j, lane]


def _aligned_block(n_rows: int, dtype: type) -> np.ndarray:
    memory = np.zeros((n_rows + 1) * _CACHE_LINE, dtype=np.uint8)
    offset = -memory.ctypes.data % _CACHE_LINE
    return memory[offset : offset + n_rows * _CACHE_LINE].view(dtype).reshape(n_rows, -1)


def _padded(matrix: sparse.csr_array, dtype: type) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The CSR arrays, with zeros added so that each row's length is a multiple of `_CHAINS`."""
    missing = -np.diff(matrix.indptr) % _CHAINS
    ends = np.repeat(matrix.indptr[1:], missing)
    return (
        (matrix.indptr + np.r_[0, np.cumsum(missing)]).astype(np.intp),
        np.insert(matrix.indices.astype(np.int32), ends, 0),
        np.insert(matrix.data.astype(dtype), ends, 0),
    )


class SparseProduct:
    """Applies sparse `matrices`, first to last, to several vectors, computing in `dtype`."""

    def __init__(self, matrices: Sequence[sparse.sparray], dtype: type) -> None:
        self.dtype = dtype
        self._matrices = [_padded(sparse.csr_array(matrix), dtype) for matrix in matrices]
        heights = [matrices[0].shape[1], *(matrix.shape[0] for matrix in matrices)]
        self._blocks = [_aligned_block(height, dtype) for height in heights]

    def __call__(self, vectors: Vectors) -> np.ndarray:
        blocks = self._blocks
        lanes = blocks[0].shape[1]
        results: np.ndarray = np.empty((len(vectors), len(blocks[-1])), self.dtype)
        for first in range(0, len(vectors), lanes):
            _interleave(np.asarray(vectors[first : first + lanes], dtype=self.dtype), blocks[0])
            for matrix, block, out in zip(self._matrices, blocks, blocks[1:], strict=False):
                _multiply(*matrix, block, out)
            _separate(blocks[-1], results[first : first + lanes])
        return results
