"""Sparse matrices times many vectors at once.

The vectors are interleaved, so that entry j of all of them fills one cache line. Each non-zero of the
matrix then costs a few vector instructions, and no vector's result depends on its neighbours. A small batch
uses only part of a line, so that more of its entries stay in the cache.
"""

from collections.abc import Callable, Sequence, Sized
from functools import reduce

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import base, cgutils, typing
from numba.core.types import Type
from numba.extending import intrinsic
from scipy import sparse

from pacda.optim.batch import Vectors
from pacda.optim.caching import cached_jit
from pacda.optim.vectors import CACHE_LINE, aligned_zeros

_CHAINS = 4  # partial sums, so that an addition need not wait for the one before
_TILE = 128  # rows of a block that stay in the first-level cache


@intrinsic
def _weighted_sum(
    _: object, out: Type, row: Type, block: Type, indices: Type, data: Type, start: Type, stop: Type, shape: Sized
) -> tuple[typing.Signature, Callable]:
    """out[row] = Σ data[k]·block[indices[k]] for k in range(start, stop). The tuple `shape` is as long as a row.

    Written in LLVM's vector types, which keeps the sum in registers on any processor.
    The same loop in plain numba keeps it in memory, and takes twice as long.
    """

    def generate(
        context: base.BaseContext, builder: ir.IRBuilder, signature: typing.Signature, arguments: tuple
    ) -> None:
        lanes = len(shape)
        vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), lanes)
        out, row, block, indices, data, start, stop, _ = (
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
                entries = builder.load(builder.gep(block, [builder.zext(index, k.type)]), align=4)
                term = builder.fmul(weight, entries, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(reduce(builder.fadd, map(builder.load, totals)), builder.gep(out, [row]), align=4)

    return types.void(out, types.intp, block, indices, data, types.intp, types.intp, shape), generate


@cached_jit
def _multiply(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, block: np.ndarray, out: np.ndarray, shape: tuple
) -> None:
    for row in range(len(out)):
        _weighted_sum(out, row, block, indices, data, indptr[row], indptr[row + 1], shape)


@cached_jit
def _interleave(vectors: np.ndarray, block: np.ndarray) -> None:
    for start in range(0, len(block), _TILE):
        tile = block[start : start + _TILE]
        for lane in range(len(vectors)):
            piece = vectors[lane, start : start + _TILE]
            for j in range(len(tile)):
                tile[j, lane] = piece[j]


@cached_jit
def _separate(block: np.ndarray, vectors: np.ndarray) -> None:
    for start in range(0, len(block), _TILE):
        tile = block[start : start + _TILE]
        for lane in range(len(vectors)):
            out = vectors[lane, start : start + _TILE]
            for j in range(len(tile)):
                out[j] = tile[j, lane]


def _padded(matrix: sparse.sparray, dtype: type) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The CSR arrays, with zeros added so that each row's length is a multiple of `_CHAINS`.

    They are filled straight from a CSR or CSC matrix, since SciPy's conversions would each hold a copy.
    """
    by_column = matrix.format == "csc"
    matrix = matrix if by_column else matrix.tocsr()
    lengths = _counts(matrix.indices, matrix.shape[0]) if by_column else np.diff(matrix.indptr)
    indptr = np.r_[0, np.cumsum(lengths + -lengths % _CHAINS, dtype=np.intp)]
    indices = np.zeros(indptr[-1], np.uint16 if matrix.shape[1] <= 2**16 else np.uint32)
    data: np.ndarray = np.zeros(indptr[-1], dtype)
    _fill_rows(matrix.indptr, matrix.indices, matrix.data, by_column, indptr.copy(), indices, data)
    return indptr, indices, data


@cached_jit
def _fill_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    by_column: bool,
    ends: np.ndarray,
    new_indices: np.ndarray,
    new_data: np.ndarray,
) -> None:
    """Append each entry to its row, which so far stops at `ends[row]`."""
    for line in range(len(indptr) - 1):
        for k in range(indptr[line], indptr[line + 1]):
            row, column = (indices[k], line) if by_column else (line, indices[k])
            new_indices[ends[row]], new_data[ends[row]] = column, data[k]
            ends[row] += 1


def _counts(indices: np.ndarray, length: int) -> np.ndarray:
    counts = np.zeros(length, np.intp)
    np.add.at(counts, indices, 1)  # bincount would copy the indices
    return counts


def by_frequency(X: sparse.csr_array, dtype: type) -> sparse.csr_array:
    """X with its most frequent columns first, where they stay in the cache, and without the unused ones."""
    counts = _counts(X.indices, X.shape[1])
    ranks = np.argsort(np.argsort(-counts, kind="stable")).astype(X.indices.dtype)
    shape = X.shape[0], max(1, np.count_nonzero(counts))
    ordered = sparse.csr_array((X.data.astype(dtype), ranks[X.indices], X.indptr), shape)
    ordered.sort_indices()
    return ordered


class SparseProduct:
    """Applies sparse `matrices`, first to last, to several vectors, computing in `dtype`."""

    def __init__(self, matrices: Sequence[sparse.sparray], dtype: type) -> None:
        self.dtype = dtype
        self._matrices = [_padded(matrix, dtype) for matrix in matrices]
        heights = [matrices[0].shape[1], *(matrix.shape[0] for matrix in matrices)]
        lanes = CACHE_LINE // np.dtype(dtype).itemsize
        # A block takes no memory until it is first written to.
        self._blocks = {width: [aligned_zeros((n, width), dtype) for n in heights] for width in (1, lanes // 4, lanes)}

    def __call__(self, vectors: Vectors) -> np.ndarray:
        lanes = max(self._blocks)
        results: np.ndarray = np.empty((len(vectors), len(self._blocks[1][-1])), self.dtype)
        for first in range(0, len(vectors), lanes):
            some: np.ndarray = np.ascontiguousarray(vectors[first : first + lanes], dtype=self.dtype)
            width = min(width for width in self._blocks if width >= len(some))
            blocks, shape = self._blocks[width], (0,) * width  # the compiler knows a tuple's length from its type
            _interleave(some, blocks[0])
            for matrix, block, out in zip(self._matrices, blocks, blocks[1:], strict=False):
                _multiply(*matrix, block, out, shape)
            _separate(blocks[-1], results[first : first + lanes])
        return results
