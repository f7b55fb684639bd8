"""Tables from values in memory: a caller's frame or matrix, and what a library has read from a file."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from itertools import groupby
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from pacda.core.errors import UserError
from pacda.core.rows import canonical
from pacda.core.types import Matrix
from pacda.io.cells import ListCell, TypedNumber, UnreadableCell
from pacda.io.files import MAX_DEPTH, MAX_INDEX, check_padding
from pacda.io.table import Table, column_keys, filled_names, numbered, text_column

_LISTS = (list, tuple, np.ndarray)
_NUMBERS = (int, float, np.integer, np.floating, Decimal)
_NOT_NUMBERS = (bool, np.timedelta64)  # though both are kinds of integer
_LONGEST_NAME = 1000  # since each nested field's name repeats its parent's


def as_table(data: object, decimal: str | None = None, origin: str | None = None) -> Table:
    """Columns keep any names that they have, and so are matched by name. `decimal` is the mark in text cells."""
    if isinstance(data, Table):
        return data
    frame = data if isinstance(data, pd.DataFrame) else _as_pandas(data)
    table = _of_array(origin or "the matrix", data) if frame is None else of_frame(origin or "the DataFrame", frame)
    if not len(table):
        raise UserError(f"{table.origin} has no rows")
    return replace(table, decimal=decimal)


def _as_pandas(data: object) -> pd.DataFrame | None:
    """The data as a DataFrame, or None if it is not a table."""
    if isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
        return pd.DataFrame(data, dtype=object)
    frame: object = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        # A RecordBatch, or a reader of them. A lone column has the stream too, but no schema.
        if not (hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema")):
            return None
        frame = nw.from_arrow(data, backend="pyarrow")
    if frame.implementation.is_pyarrow():
        return arrow_frame(frame.to_native())
    if frame.implementation.is_pandas_like():
        return frame.to_pandas()
    return pd.DataFrame({column.name: _from_polars(column) for column in frame.iter_columns()})


def _from_polars(column: nw.Series[Any]) -> np.ndarray | pd.Series:
    """Polars' own conversion to pandas needs pyarrow, and rounds whole numbers beside a missing one."""
    if column.dtype.is_float() or (column.dtype.is_integer() and not column.null_count()):
        return column.to_numpy()
    is_embedding = getattr(column.dtype, "inner", None) in (nw.Float32, nw.Float64) and not column.null_count()
    return pd.Series(list(column.to_numpy()) if is_embedding else column.to_list(), dtype=object)


def _of_array(origin: str, data: object) -> Table:
    rows: np.ndarray | sparse.sparray = data if sparse.issparse(data) else np.asarray(data)
    if rows.dtype.kind in "US":  # NumPy turns a list's numbers into text if there is a word among them
        rows = np.asarray(data, dtype=object)
    return of_matrix(origin, rows[:, None] if rows.ndim == 1 else rows)


def arrow_frame(rows: Any) -> pd.DataFrame:
    """An Arrow table or batch in pandas. Whole numbers stay whole beside a missing one, in lists and maps too."""
    from pyarrow import BaseExtensionType, types  # which is optional

    def dtype(kind: Any) -> pd.ArrowDtype | None:
        # Left to choose, pandas goes by the type's name in the file, and cannot parse its own names for these.
        # A date that Python cannot hold would also fail all the columns at once.
        is_plain = types.is_primitive(kind) and not (types.is_date(kind) or types.is_time(kind))
        return None if is_plain or isinstance(kind, BaseExtensionType) else pd.ArrowDtype(kind)

    return rows.to_pandas(integer_object_nulls=True, types_mapper=dtype, use_threads=False)


def of_matrix(origin: str, X: Matrix, y: np.ndarray | None = None) -> Table:
    """A table without a header, with any labels as its last column. A structured array's fields are named columns."""
    if X.dtype.names:
        fields = {name: X.ravel()[name] for name in X.dtype.names}
        return of_frame(origin, pd.DataFrame({name: list(x) if x.ndim > 1 else x for name, x in fields.items()}))
    if X.ndim != 2 or X.dtype.kind not in "biufUSO":
        raise UserError(f"{origin}: expected a matrix with a row per example, not {X.dtype} of shape {X.shape}")
    if not all(X.shape):
        raise UserError(f"{origin}: the matrix has no {'columns' if X.shape[0] else 'rows of data'}; export it again")
    if X.shape[1] > MAX_INDEX + 1:
        raise UserError(f"{origin}: {X.shape[1]:,} columns are above the limit of {MAX_INDEX + 1:,}")
    # MATLAB wraps each string of a cell array in an array of its own.
    labels = [] if y is None else [text_column(as_text(next(iter(np.ravel(label)), None)) for label in y)]
    if sparse.issparse(X):
        columns, matrix = list[np.ndarray](), canonical(X.astype(float))
        if not np.isfinite(matrix.data).all():
            raise UserError(f"{origin}: the sparse matrix holds NaN or infinity; give finite values")
    else:
        # Past 2**53 a float would round a whole number, which may be an identifier.
        fits_floats = X.dtype.kind in "bf" or (X.dtype.kind in "iu" and -(2**53) <= X.min() <= X.max() <= 2**53)
        columns, matrix = _float_columns(X) if fits_floats else [text_column(map(as_text, each)) for each in X.T], None
    names, lines = numbered(len(columns)) + ["label"] * len(labels), np.arange(1, X.shape[0] + 1)
    return Table(origin, names, columns + labels, lines, False, len(columns) if labels else None, matrix)


def as_text(value: object) -> str:
    """A value as a cell. A number stays marked as one, and keeps every digit."""
    if isinstance(value, TypedNumber):
        return value
    if isinstance(value, str):  # JSON can hold half of a surrogate pair, which no file can
        return str(value) if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, _NUMBERS) and not isinstance(value, _NOT_NUMBERS):
        return TypedNumber(value) if value == value else ""
    if isinstance(value, timedelta):  # in one spelling, whichever library gave it
        return str(pd.Timedelta(value))
    return "" if value is None or (pd.api.types.is_scalar(value) and pd.isna(value)) else str(value)


def flattened(place: str, name: str, value: object, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Nested fields become `outer.inner`, and a list of numbers, such as an embedding, `name[0]`, `name[1]`, …"""
    if not isinstance(value, (dict, *_LISTS)):
        yield name, as_text(value)
    elif depth >= MAX_DEPTH:
        raise UserError(f"{place}: fields are nested deeper than the limit of {MAX_DEPTH}")
    elif len(name) > _LONGEST_NAME:
        raise UserError(f"{place}: a nested field's name is longer than the limit of {_LONGEST_NAME:,} characters")
    elif isinstance(value, dict) or all(map(_is_entry, value)):
        for key, item in value.items() if isinstance(value, dict) else value:
            yield from flattened(place, f"{name}.{as_text(key)}" if name else as_text(key), item, depth + 1)
    elif any(isinstance(item, str) for item in value):
        yield name, (ListCell if len(value) > 1 else str)(" ".join(map(as_text, value)))
    else:
        for index, item in enumerate(value):
            yield from flattened(place, f"{name}[{index}]", item, depth + 1)


def _is_entry(item: object) -> bool:
    """pandas holds a Parquet map as a list of (key, value) tuples."""
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)


def of_fields(origin: str, rows: Sequence[list[tuple[str, str]]], lines: Iterable[int]) -> Table:
    """A table from rows of (name, cell) pairs. A row is empty in the columns that it does not name."""
    names, keyed = dict[str, str](), []
    for given, group in groupby(rows, lambda row: [name for name, _ in row]):
        keys = column_keys(given := filled_names(given))
        names.update({key: name for key, name in zip(keys, given, strict=True) if key not in names})
        keyed += [dict(zip(keys, row, strict=True)) for row in group]
    check_padding(origin, len(rows), len(names), sum(map(len, rows)))
    columns = [text_column(row[key][1] if key in row else "" for row in keyed) for key in names]
    return Table(origin, list(names.values()), columns, np.fromiter(lines, int))


def of_frame(origin: str, frame: pd.DataFrame, first_line: int = 1) -> Table:
    """A named index becomes a column. Columns that are only numbered count as no header."""
    frame = frame.reset_index() if any(frame.index.names) and not set(frame.index.names) & set(frame) else frame
    lines = range(first_line, first_line + len(frame))
    has_header = not all(isinstance(name, int) for name in frame.columns)
    given = filled_names(list(map(str, frame.columns))) if has_header else numbered(frame.shape[1])
    names, columns, coded = [], [], []
    for name, (_, series) in zip(given, pd.DataFrame(frame).items(), strict=True):  # without attrs to copy
        own_names, own_columns = _columns(origin, name, series, lines)
        names += own_names
        columns += own_columns
        if isinstance(series.dtype, pd.CategoricalDtype) and pd.api.types.is_numeric_dtype(series.cat.categories):
            coded.append(name)
    return Table(origin, names, columns, np.array(lines), has_header, category_names=tuple(coded))


def _columns(origin: str, name: str, series: pd.Series, lines: range) -> tuple[list[str], list[np.ndarray]]:
    """The names and the columns that one of a frame's becomes."""
    try:
        if (numbers := _numbers(series)) is not None:
            names = [name] if numbers.ndim == 1 else [f"{name}[{k}]" for k in range(numbers.shape[1])]
            return names, [numbers] if numbers.ndim == 1 else _float_columns(numbers)
        is_arrow = isinstance(series.dtype, pd.ArrowDtype)
        values = series.array.__arrow_array__().to_pylist(maps_as_pydicts="strict") if is_arrow else series.tolist()
        if set(map(type, values)) == {str} and "".join(values).isascii():  # the usual case needs no work on each cell
            return [name], [text_column(values)]
        if not any(isinstance(value, (dict, *_LISTS)) for value in values):
            return [name], [text_column(map(as_text, values))]
    except (ValueError, OverflowError, LookupError, NotImplementedError) as error:  # a year 0, or a map's key twice
        return [name], [text_column([UnreadableCell(f"a value here or below cannot be read ({error})")] * len(lines))]
    rows = [
        list(flattened(f"{origin}, line {line}", name, value, 1)) for line, value in zip(lines, values, strict=True)
    ]
    return (nested := of_fields(origin, rows, lines)).names, nested.columns


def _float_columns(X: np.ndarray) -> list[np.ndarray]:
    return list(np.ascontiguousarray(X.T, np.float32 if X.dtype == np.float32 else float))


def _numbers(series: pd.Series) -> np.ndarray | None:
    """A column of numbers that floats hold exactly, or a matrix if each cell is an embedding of one length."""
    if pd.api.types.is_float_dtype(series):
        return series.to_numpy() if series.dtype == np.float32 else series.to_numpy(dtype=float, na_value=np.nan)
    if pd.api.types.is_integer_dtype(series):
        numbers = series.to_numpy(dtype=float, na_value=np.nan)
        return None if (np.abs(numbers) >= 2**53).any() else numbers
    first = series.iloc[0] if len(series) else None
    if not isinstance(first, _LISTS) or not len(first) or not isinstance(first[0], float | np.floating):
        return None
    with suppress(ValueError):  # some have another length
        is_arrow = isinstance(series.dtype, pd.ArrowDtype)
        rows = np.stack(list(series.array.__arrow_array__().to_numpy() if is_arrow else series))
        return rows if rows.dtype.kind == "f" and rows.ndim == 2 else None
    return None
