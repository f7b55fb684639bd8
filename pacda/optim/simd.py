"""Two kernels in LLVM's vector types, which become the widest instructions that the processor has.

The same loops in plain numba keep their sums in memory, and take twice as long. Each kernel is given first in
NumPy, which is what runs when nothing is compiled.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import base, cgutils, typing
from numba.extending import lower_builtin, type_callable

from pacda.optim.vectors import CACHE_LINE

SLICE = 4
"""Rows that are summed side by side, so that an addition need not wait for the one before."""
_RUN = 32 * SLICE  # entries that get partial sums of their own, so that a long row loses little to rounding
_AHEAD = 1024  # entries. The matrix does not fit in the cache, and the processor alone fetches it too late.
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def widths(itemsize: int) -> tuple[int, ...]:
    """The numbers of vectors that can be interleaved. The last fills a cache line."""
    lanes = CACHE_LINE // itemsize
    return 1, lanes // 4, lanes // 2, lanes


def sum_slice(
    indices: np.ndarray, data: np.ndarray, block: np.ndarray, width: int, rows: np.ndarray, out: np.ndarray
) -> None:
    """out[rows[r]] = Σ data[k]·block[indices[k]] over k = r, r + SLICE, …, where `block` and `out` are `width` wide."""
    terms = data[:, None] * block.reshape(-1, width)[indices]
    out.reshape(-1, width)[rows] = terms.reshape(-1, SLICE, width).sum(axis=0, dtype=float)


def transpose_square(source: np.ndarray, source_width: int, out: np.ndarray, out_width: int) -> None:
    """Transpose the top left corner of a flattened matrix into another's. Its side is one cache line."""
    side = CACHE_LINE // source.itemsize
    for row in range(side):
        out[row * out_width : row * out_width + side] = source[row::source_width][:side]


type_callable(sum_slice)(lambda _: lambda indices, data, block, width, rows, out: types.none)
type_callable(transpose_square)(lambda _: lambda source, source_width, out, out_width: types.none)


@lower_builtin(sum_slice, types.Array, types.Array, types.Array, types.intp, types.Array, types.Array)
def _sum_slice(context: base.BaseContext, builder: ir.IRBuilder, signature: typing.Signature, values: tuple) -> Any:
    indices, data, block, width, rows, out = _pointers(context, builder, signature, values)
    length = context.make_array(signature.args[0])(context, builder, values[0]).nitems
    index_bits, number = signature.args[0].dtype.bitwidth, signature.args[1].dtype

    def add_entries(first: ir.Value, entries: ir.Value, vector: ir.VectorType, sums: list[ir.Value]) -> None:
        for array in (indices, data):
            _prefetch(builder, builder.gep(array, [builder.add(first, _INT64(_AHEAD))]))
        for r, total in enumerate(sums):
            k = builder.add(first, _INT64(r))
            # Loads are what limits this loop, so one fetches several indices.
            if not (shift := r * index_bits % 64):
                word = builder.load(builder.bitcast(builder.gep(indices, [k]), _INT64.as_pointer()), align=2)
            index = builder.and_(builder.lshr(word, _INT64(shift)), _INT64(2**index_bits - 1))
            weight = builder.insert_element(vector(None), builder.load(builder.gep(data, [k])), _INT32(0))
            weight = _shuffle(builder, weight, weight, [0] * vector.count)
            entry = builder.load(builder.gep(entries, [index]), align=4)
            _add_to(builder, total, builder.fmul(weight, entry, flags=["contract"]))

    for lanes in widths(number.bitwidth // 8):
        with builder.if_then(builder.icmp_signed("==", width, _INT64(lanes))):
            vector = ir.VectorType(context.get_value_type(number), lanes)
            entries, results = (builder.bitcast(pointer, vector.as_pointer()) for pointer in (block, out))
            totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(SLICE)]
            with cgutils.for_range_slice(builder, _INT64(0), length, _INT64(_RUN)) as (start, _):
                sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(SLICE)]
                stop = builder.add(start, _INT64(_RUN))
                stop = builder.select(builder.icmp_signed("<", stop, length), stop, length)
                with cgutils.for_range_slice(builder, start, stop, _INT64(SLICE)) as (first, _):
                    add_entries(first, entries, vector, sums)
                for total, partial_sum in zip(totals, sums, strict=True):
                    _add_to(builder, total, builder.load(partial_sum))
            for r, total in enumerate(totals):
                row = builder.load(builder.gep(rows, [_INT64(r)]))
                builder.store(builder.load(total), builder.gep(results, [row]), align=4)
    return context.get_dummy_value()


@lower_builtin(transpose_square, types.Array, types.intp, types.Array, types.intp)
def _transpose(context: base.BaseContext, builder: ir.IRBuilder, signature: typing.Signature, values: tuple) -> Any:
    source, source_width, out, out_width = _pointers(context, builder, signature, values)
    number = signature.args[0].dtype
    side = widths(number.bitwidth // 8)[-1]
    vector, half = ir.VectorType(context.get_value_type(number), side), side // 2

    def row(matrix: ir.Value, width: ir.Value, r: int) -> ir.Value:
        return builder.bitcast(builder.gep(matrix, [builder.mul(width, width.type(r))]), vector.as_pointer())

    # log₂(side) perfect shuffles of a square's entries transpose it.
    rows = [builder.load(row(source, source_width, r), align=4) for r in range(side)]
    zips = [[start + lane // 2 + lane % 2 * side for lane in range(side)] for start in (0, half)]
    for _ in range(half.bit_length()):
        rows = [_shuffle(builder, rows[r], rows[half + r], lanes) for r in range(half) for lanes in zips]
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


def _add_to(builder: ir.IRBuilder, total: ir.Value, term: ir.Value) -> None:
    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)


def _shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(lanes))
