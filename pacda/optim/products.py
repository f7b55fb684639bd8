"""The linear algebra of the solver's inner loop: a matrix, dense or sparse, times many vectors at once.

Python and compiled code share one interface: `product`, `gram_product` and `multiply`.

For a sparse matrix the vectors are interleaved, so that entry j of all of them fills one cache line. Each non-zero
then costs a few vector instructions, and no vector's result depends on its neighbours. A small batch uses only part
of a line, so that more of its entries stay in the cache.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import base, cgutils, typing
from numba.extending import lower_builtin, overload, type_callable
from numpy.typing import DTypeLike
from scipy import sparse

from pacda.core.types import Matrix
from pacda.optim.compiling import OPTIONS, compiled, jitable

WIDTH = 16
"""Runs that advance together. More would push their L-BFGS histories out of the processor's cache."""
CACHE_LINE = 64  # bytes
SLICE = 4
"""Rows that are summed side by side, so that an addition need not wait for the one before."""
_RUN = 32  # steps that get partial sums of their own, so that a long row loses little to rounding
_AHEAD = 256  # steps. The matrix does not fit in the cache, and the processor alone fetches it too late.
_LANE = 16  # bytes of a vector register within which a shuffle is cheap
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector instruction has to read two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + CACHE_LINE, dtype=np.uint8)
    offset = -memory.ctypes.data % CACHE_LINE
    return memory[offset : offset + n_bytes].view(dtype).reshape(shape)


# These three avoid NumPy's temporary arrays and BLAS's threads.
@jitable
def dot(u: np.ndarray, v: np.ndarray) -> float:
    """Σ u[i]·v[i] over the length of v, in double precision."""
    total = 0.0
    for i in range(len(v)):
        total += np.float64(u[i]) * v[i]
    return total


@jitable
def add_scaled(out: np.ndarray, factor: float, v: np.ndarray) -> None:
    """out += factor·v."""
    for i in range(len(out)):
        out[i] += np.float64(factor) * v[i]


@jitable
def set_scaled(out: np.ndarray, factor: float, v: np.ndarray) -> None:
    """out[:len(v)] = factor·v."""
    for i in range(len(v)):
        out[i] = np.float64(factor) * v[i]


def _widths(itemsize: int) -> tuple[int, ...]:
    """The numbers of vectors that can be interleaved. The last fills a cache line."""
    lanes = CACHE_LINE // itemsize
    return 1, lanes // 4, lanes // 2, lanes


class SlicedMatrix(NamedTuple):
    """A matrix in the sliced ELLPACK format: its rows, longest first, are interleaved `SLICE` at a time.

    A step holds the next entry of each of a slice's rows. Zeros make those rows equally long.
    """

    rows: np.ndarray
    starts: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.sparray, dtype: type) -> "SlicedMatrix":
        """Filled straight from a CSR or CSC matrix, since SciPy's conversions would each hold a copy."""
        by_column = matrix.format == "csc"
        matrix = matrix if by_column else matrix.tocsr()
        lengths = _counts(matrix.indices, matrix.shape[0]) if by_column else np.diff(matrix.indptr)
        lengths = np.r_[lengths, np.zeros(-len(lengths) % SLICE, np.intp)]  # empty rows fill the last slice
        rows = np.argsort(-lengths, kind="stable")
        starts, places = np.r_[0, np.cumsum(lengths[rows[::SLICE]])], np.empty_like(rows)
        places[rows] = (SLICE * starts[:-1, None] + np.arange(SLICE)).ravel()
        # A matrix and its transpose get one type of index, so that the solver is compiled for fewer types.
        index = np.uint16 if max(matrix.shape) <= 2**16 else np.uint32
        steps = np.zeros(starts[-1], [("indices", index, SLICE), ("data", dtype, SLICE)])
        _fill(steps, places, matrix.indptr, matrix.indices, matrix.data, by_column)
        return cls(rows, starts, steps)


@compiled
def _fill(
    steps: np.ndarray, places: np.ndarray, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, by_column: bool
) -> None:
    """Append each entry to its row, whose next free place is `places[row]`."""
    for line in range(len(indptr) - 1):
        for k in range(indptr[line], indptr[line + 1]):
            row, column = (indices[k], line) if by_column else (line, indices[k])
            step, r = steps[places[row] // SLICE], places[row] % SLICE
            step["indices"][r], step["data"][r] = column, data[k]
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
    """Multiplies each vector by the `first` matrix and then, if `chained`, by the `second`."""

    first: SlicedMatrix
    second: SlicedMatrix
    chained: bool
    blocks: tuple[np.ndarray, ...]
    """Room for the interleaved vectors before and after each matrix. Only the part that is used takes memory."""
    shape: tuple[int, int]
    widths: tuple[int, ...]

    @classmethod
    def of(cls, first: sparse.sparray, second: sparse.sparray = None, dtype: type = np.float64) -> "SparseProduct":
        matrices = [first] if second is None else [first, second]
        sliced, lanes = [SlicedMatrix.of(matrix, dtype) for matrix in matrices], _widths(np.dtype(dtype).itemsize)
        heights = first.shape[1], len(sliced[0].rows), len(sliced[-1].rows)
        blocks = tuple(aligned_zeros((height * lanes[-1],), dtype) for height in heights)
        shape = int(matrices[-1].shape[0]), int(first.shape[1])
        return cls(sliced[0], sliced[-1], second is not None, blocks, shape, lanes)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """The results, as rows."""
        if vectors.shape[1] != self.shape[1]:
            raise ValueError(f"a matrix with {self.shape[1]} columns cannot multiply vectors of {vectors.shape[1]}")
        dtype, step = self.blocks[0].dtype, self.widths[-1]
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
        count = min(width, len(vectors) - start)  # with idle vectors too, since whole squares transpose faster
        _transpose(vectors[start:].reshape(-1), n_in, blocks[0], width, count, n_in)
        _apply(product.first, blocks[0], blocks[1], width)
        if product.chained:
            _apply(product.second, blocks[1], blocks[2], width)
        _transpose(blocks[2 if product.chained else 1], width, out[start:].reshape(-1), n_out, n_out, count)


@jitable
def _apply(matrix: SlicedMatrix, block: np.ndarray, out: np.ndarray, width: int) -> None:
    for k in range(len(matrix.starts) - 1):
        steps = matrix.steps[matrix.starts[k] : matrix.starts[k + 1]]
        sum_slice(steps, block, width, matrix.rows[k * SLICE :], out)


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


class DenseProduct(NamedTuple):
    """Multiplies each vector by Xᵀ, or by X, or by one and then the other."""

    X: np.ndarray
    by_transpose: bool
    by_matrix: bool
    between: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """The results, as rows."""
        vectors = vectors @ self.X if self.by_transpose else vectors
        return vectors @ self.X.T if self.by_matrix else vectors


Product = DenseProduct | SparseProduct


def product(X: Matrix, dtype: type = np.float64) -> Product:
    """v ↦ Xv. A sparse product is computed in `dtype`."""
    if not isinstance(X, np.ndarray):
        return SparseProduct.of(X, dtype=dtype)
    by_rows = X.flags.c_contiguous
    return DenseProduct(_read_only(X if by_rows else X.T), not by_rows, by_rows, np.empty((0, 0)))


def gram_product(X: Matrix, dtype: type = np.float64) -> Product:
    """v ↦ X(Xᵀv)."""
    if not isinstance(X, np.ndarray):
        return SparseProduct.of(X.T, X, dtype)
    return DenseProduct(_read_only(np.ascontiguousarray(X, dtype=float)), True, True, np.empty((WIDTH, X.shape[1])))


def _read_only(X: np.ndarray) -> np.ndarray:
    """A view. pandas and joblib give read-only arrays, for which numba would compile the solver a second time."""
    return np.lib.stride_tricks.as_strided(X, writeable=False)


def multiply(product: Any, vectors: np.ndarray, out: np.ndarray, n: int) -> None:
    """Put the products of the first n vectors in the rows of `out`. Its later rows may be overwritten."""
    (multiply_sparse if isinstance(product, SparseProduct) else _multiply_dense)(product, vectors, out, n)


# np.dot does not compile without reference counts.
@overload(multiply, jit_options=OPTIONS | {"_nrt": True, "no_cfunc_wrapper": True}, strict=False)
def _choose_by_type(product: Any, vectors: Any, out: Any, n: Any) -> Callable:
    return multiply_sparse if product.instance_class is SparseProduct else _multiply_dense


def _multiply_dense(product: DenseProduct, vectors: np.ndarray, out: np.ndarray, n: int) -> None:
    if product.by_transpose:
        np.dot(vectors[:n], product.X, product.between[:n] if product.by_matrix else out[:n])
    if product.by_matrix:
        np.dot(product.between[:n] if product.by_transpose else vectors[:n], product.X.T, out[:n])


# Two kernels in LLVM's vector types, which become the widest instructions that the processor has. The same loops in
# plain numba keep their sums in memory, and take twice as long. Their NumPy versions run when nothing is compiled.
def sum_slice(steps: np.ndarray, block: np.ndarray, width: int, rows: np.ndarray, out: np.ndarray) -> None:
    """out[rows[r]] = Σ data[r]·block[indices[r]] over the steps, where `block` and `out` are `width` wide."""
    terms = steps["data"][..., None] * block.reshape(-1, width)[steps["indices"]]
    out.reshape(-1, width)[rows[:SLICE]] = terms.sum(axis=0, dtype=float)


def transpose_square(source: np.ndarray, source_width: int, out: np.ndarray, out_width: int) -> None:
    """Transpose the top left corner of a flattened matrix into another's. Its side is one cache line."""
    side = CACHE_LINE // source.itemsize
    for row in range(side):
        out[row * out_width : row * out_width + side] = source[row::source_width][:side]


type_callable(sum_slice)(lambda _: lambda steps, block, width, rows, out: types.none)
type_callable(transpose_square)(lambda _: lambda source, source_width, out, out_width: types.none)


@lower_builtin(sum_slice, types.Array, types.Array, types.intp, types.Array, types.Array)
def _sum_slice(context: base.BaseContext, builder: ir.IRBuilder, signature: typing.Signature, values: tuple) -> Any:
    steps, block, width, rows, out = _pointers(context, builder, signature, values)
    length = context.make_array(signature.args[0])(context, builder, values[0]).nitems
    record, number = signature.args[0].dtype, signature.args[1].dtype
    index_bits, size = record.typeof("indices").dtype.bitwidth, number.bitwidth // 8

    def read(step: ir.Value, offset: int, kind: ir.Type) -> ir.Value:
        return builder.load(builder.bitcast(cgutils.gep(builder, steps, step, offset), kind.as_pointer()), align=4)

    def add_step(step: ir.Value, entries: ir.Value, vector: ir.VectorType, sums: list[ir.Value]) -> None:
        _prefetch(builder, builder.gep(steps, [builder.add(step, _INT64(_AHEAD))]))
        # Loads are what limits this loop, so one fetches several indices, and one several weights.
        group = _LANE // size
        for r, total in enumerate(sums):
            if not (shift := r * index_bits % 64):
                word = read(step, r * index_bits // 8, _INT64)
            if not r % group:
                weights = read(step, record.offset("data") + r * size, ir.VectorType(vector.element, group))
                weights = _repeated(builder, weights, max(1, vector.count // group))
            index = builder.and_(builder.lshr(word, _INT64(shift)), _INT64(2**index_bits - 1))
            weight = _shuffle(builder, weights, weights, [j - j % group + r % group for j in range(vector.count)])
            entry = builder.load(builder.gep(entries, [index]), align=4)
            _add_to(builder, total, builder.fmul(weight, entry, flags=["contract"]))

    for lanes in _widths(size):
        with builder.if_then(builder.icmp_signed("==", width, _INT64(lanes))):
            vector = ir.VectorType(context.get_value_type(number), lanes)
            entries, results = (builder.bitcast(pointer, vector.as_pointer()) for pointer in (block, out))
            totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(SLICE)]
            with cgutils.for_range_slice(builder, _INT64(0), length, _INT64(_RUN)) as (start, _):
                sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(SLICE)]
                stop = builder.add(start, _INT64(_RUN))
                stop = builder.select(builder.icmp_signed("<", stop, length), stop, length)
                with cgutils.for_range_slice(builder, start, stop, _INT64(1)) as (step, _):
                    add_step(step, entries, vector, sums)
                for total, partial_sum in zip(totals, sums, strict=True):
                    _add_to(builder, total, builder.load(partial_sum))
            for r, total in enumerate(totals):
                row = builder.load(builder.gep(rows, [_INT64(r)]))
                builder.store(builder.load(total), builder.gep(results, [row]), align=4)
    return context.get_dummy_value()


@lower_builtin(transpose_square, types.Array, types.intp, types.Array, types.intp)
def _transpose_square(
    context: base.BaseContext, builder: ir.IRBuilder, signature: typing.Signature, values: tuple
) -> Any:
    source, source_width, out, out_width = _pointers(context, builder, signature, values)
    number = signature.args[0].dtype
    side = _widths(number.bitwidth // 8)[-1]
    vector = ir.VectorType(context.get_value_type(number), side)

    def row(matrix: ir.Value, width: ir.Value, r: int) -> ir.Value:
        return builder.bitcast(builder.gep(matrix, [builder.mul(width, width.type(r))]), vector.as_pointer())

    # Each pass swaps one bit of the row's number with that of the column's. Few entries then cross a register's lanes.
    rows = [builder.load(row(source, source_width, r), align=4) for r in range(side)]
    for bit in (2**k for k in range(side.bit_length() - 1)):
        swapped = [[(j & ~bit | r & bit) + (side if j & bit else 0) for j in range(side)] for r in range(side)]
        rows = [_shuffle(builder, rows[r & ~bit], rows[r | bit], swapped[r]) for r in range(side)]
    for r in range(side):
        builder.store(rows[r], row(out, out_width, r), align=4)
    return context.get_dummy_value()


def _pointers(context: base.BaseContext, builder: ir.IRBuilder, signature: typing.Signature, values: tuple) -> list:
    """The arguments, with each array replaced by the address of its first entry."""
    return [
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """A hint that this address will be read. It is harmless past an array's end."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
    reading, keep, as_data = _INT32(0), _INT32(3), _INT32(1)
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch")
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), reading, keep, as_data])


def _repeated(builder: ir.IRBuilder, vector: ir.Value, times: int) -> ir.Value:
    """Copies of a vector, side by side. The fence keeps LLVM from loading each entry anew where it is used."""
    copies = _shuffle(builder, vector, vector, [*range(vector.type.count)] * times)
    name = f"llvm.arithmetic.fence.v{copies.type.count}{vector.type.element.intrinsic_name}"
    fence = cgutils.get_or_insert_function(builder.module, ir.FunctionType(copies.type, [copies.type]), name)
    return builder.call(fence, [copies])


def _add_to(builder: ir.IRBuilder, total: ir.Value, term: ir.Value) -> None:
    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)


def _shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(lanes))
