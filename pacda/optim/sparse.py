"""Sparse matrices times many vectors at once.

The vectors are interleaved, so that entry j of all of them fills one cache line. Each non-zero of the
matrix then costs a few vector instructions, and no vector's result depends on its neighbours. A small batch
uses only part of a line, so that more of its entries stay in the cache.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pacda.optim.compiling import compiled, jitable
from pacda.optim.simd import SLICE, sum_slice, transpose_square, widths
from pacda.optim.vectors import CACHE_LINE, aligned_zeros


class Sliced(NamedTuple):
    """A matrix in the sliced ELLPACK format: its rows, longest first, are interleaved `SLICE` at a time.

    Zeros make a slice's rows equally long.
    """

    rows: np.ndarray
    starts: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.sparray, dtype: type) -> "Sliced":
        """Filled straight from a CSR or CSC matrix, since SciPy's conversions would each hold a copy."""
        by_column = matrix.format == "csc"
        matrix = matrix if by_column else matrix.tocsr()
        lengths = _counts(matrix.indices, matrix.shape[0]) if by_column else np.diff(matrix.indptr)
        lengths = np.r_[lengths, np.zeros(-len(lengths) % SLICE, np.intp)]  # empty rows fill the last slice
        rows = np.argsort(-lengths, kind="stable")
        starts = np.r_[0, np.cumsum(SLICE * lengths[rows[::SLICE]])]
        places = np.empty_like(rows)
        places[rows] = (starts[:-1, None] + np.arange(SLICE)).ravel()
        # A matrix and its transpose get one type of index, so that the solver is compiled for fewer types.
        indices = np.zeros(starts[-1], np.uint16 if max(matrix.shape) <= 2**16 else np.uint32)
        sliced = cls(rows, starts, indices, np.zeros(starts[-1], dtype))
        _fill(sliced, places, matrix.indptr, matrix.indices, matrix.data, by_column)
        return sliced


@compiled
def _fill(
    sliced: Sliced, places: np.ndarray, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, by_column: bool
) -> None:
    """Append each entry to its row, whose next free place is `places[row]`."""
    for line in range(len(indptr) - 1):
        for k in range(indptr[line], indptr[line + 1]):
            row, column = (indices[k], line) if by_column else (line, indices[k])
            sliced.indices[places[row]], sliced.data[places[row]] = column, data[k]
            places[row] += SLICE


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


class SparseProduct(NamedTuple):
    """Applies a sparse matrix to several vectors, and then the `second` if it is `chained`."""

    first: Sliced
    second: Sliced
    chained: bool
    blocks: tuple[np.ndarray, ...]
    """Room for the interleaved vectors before and after each matrix. Only the part that is used takes memory."""
    shape: tuple[int, int]
    widths: tuple[int, ...]

    @classmethod
    def of(cls, first: sparse.sparray, second: sparse.sparray = None, dtype: type = np.float64) -> "SparseProduct":
        matrices = [first] if second is None else [first, second]
        sliced, lanes = [Sliced.of(matrix, dtype) for matrix in matrices], widths(np.dtype(dtype).itemsize)
        heights = first.shape[1], len(sliced[0].rows), len(sliced[-1].rows)
        blocks = tuple(aligned_zeros((height * lanes[-1],), dtype) for height in heights)
        shape = int(matrices[-1].shape[0]), int(first.shape[1])
        return cls(sliced[0], sliced[-1], second is not None, blocks, shape, lanes)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """The results, as rows."""
        if vectors.shape[1] != self.shape[1]:
            raise ValueError(f"a matrix with {self.shape[1]} columns cannot multiply vectors of {vectors.shape[1]}")
        dtype, step = self.first.data.dtype, self.widths[-1]
        results = np.empty((len(vectors), self.shape[0]), dtype)
        for start in range(0, len(vectors), step):
            some = np.ascontiguousarray(vectors[start : start + step], dtype=dtype)
            _multiply(self, some, results[start : start + step])
        return results


@compiled
def _multiply(product: SparseProduct, vectors: np.ndarray, out: np.ndarray) -> None:
    multiply_sparse(product, vectors, out, len(vectors))


@jitable
def multiply_sparse(product: SparseProduct, vectors: np.ndarray, out: np.ndarray, n: int) -> None:
    blocks, (n_out, n_in) = product.blocks, product.shape
    for start in range(0, n, product.widths[-1]):
        for width in product.widths:
            if width >= n - start:
                break
        count = min(width, len(vectors) - start)  # spare vectors are taken along, since whole squares go faster
        _transpose(vectors[start:].reshape(-1), n_in, blocks[0], width, count, n_in)
        _apply(product.first, blocks[0], blocks[1], width)
        if product.chained:
            _apply(product.second, blocks[1], blocks[2], width)
        _transpose(blocks[2 if product.chained else 1], width, out[start:].reshape(-1), n_out, n_out, count)


@jitable
def _apply(matrix: Sliced, block: np.ndarray, out: np.ndarray, width: int) -> None:
    for k in range(len(matrix.starts) - 1):
        entries, rows = slice(matrix.starts[k], matrix.starts[k + 1]), matrix.rows[k * SLICE : (k + 1) * SLICE]
        sum_slice(matrix.indices[entries], matrix.data[entries], block, width, rows, out)


@jitable
def _transpose(source: np.ndarray, source_width: int, out: np.ndarray, out_width: int, height: int, width: int) -> None:
    """Transpose the top left height × width entries of a flattened matrix into another."""
    side = CACHE_LINE // source.itemsize
    rows, columns = height - height % side, width - width % side  # as far as whole squares go
    for i in range(0, rows, side):
        for j in range(0, columns, side):
            transpose_square(source[i * source_width + j :], source_width, out[j * out_width + i :], out_width)
    if height > width:
        for j in range(width):
            for i in range(rows if j < columns else 0, height):
                out[np.uintp(j * out_width + i)] = source[np.uintp(i * source_width + j)]
    else:
        for i in range(height):
            for j in range(columns if i < rows else 0, width):
                out[np.uintp(j * out_width + i)] = source[np.uintp(i * source_width + j)]
