"""Rows with named, typed fields, as JSON, Parquet and DataFrames have."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from itertools import groupby

import numpy as np
import pandas as pd

from pacda.core.errors import UserError
from pacda.io.cells import Listed, TypedNumber, Unreadable
from pacda.io.limits import MAX_DEPTH, check_padding
from pacda.io.table import Table, column_keys, filled_names, numbered, text_column

_LISTS = (list, tuple, np.ndarray)
_NUMBERS = (int, float, np.integer, np.floating, Decimal)
_NOT_NUMBERS = (bool, np.timedelta64)  # though both are kinds of integer
_LONGEST_NAME = 1000  # since each nested field's name repeats its parent's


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
        yield name, (Listed if len(value) > 1 else str)(" ".join(map(as_text, value)))
    else:
        for index, item in enumerate(value):
            yield from flattened(place, f"{name}[{index}]", item, depth + 1)


def _is_entry(item: object) -> bool:
    """pandas holds a Parquet map as a list of (key, value) tuples."""
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)


def of_fields(origin: str, rows: Sequence[list[tuple[str, str]]], lines: Iterable[int]) -> Table:
    names, keyed = dict[str, str](), []
    for given, group in groupby(rows, lambda row: [name for name, _ in row]):
        keys = column_keys(given := filled_names(given))
        names.update({key: name for key, name in zip(keys, given, strict=True) if key not in names})
        keyed += [dict(zip(keys, row, strict=True)) for row in group]
    check_padding(origin, len(rows), len(names), sum(map(len, rows)))
    columns = [text_column(row[key][1] if key in row else "" for row in keyed) for key in names]
    return Table(origin, list(names.values()), columns, np.fromiter(lines, int))


def of_frame(origin: str, frame: pd.DataFrame, first_line: int = 1) -> Table:
    frame = frame.reset_index() if any(frame.index.names) and not set(frame.index.names) & set(frame) else frame
    lines = range(first_line, first_line + len(frame))
    has_header = not all(isinstance(name, int) for name in frame.columns)
    given = filled_names(list(map(str, frame.columns))) if has_header else numbered(frame.shape[1])
    names, columns = [], []
    for name, (_, series) in zip(given, frame.items(), strict=True):
        own_names, own_columns = _columns(origin, name, series, lines)
        names += own_names
        columns += own_columns
    return Table(origin, names, columns, np.array(lines), has_header)


def _columns(origin: str, name: str, series: pd.Series, lines: range) -> tuple[list[str], list[np.ndarray]]:
    """The names and the columns that one of a frame's becomes."""
    try:
        if (numbers := _numbers(series)) is not None:
            names = [name] if numbers.ndim == 1 else [f"{name}[{k}]" for k in range(numbers.shape[1])]
            return names, [numbers] if numbers.ndim == 1 else float_columns(numbers)
        is_arrow = isinstance(series.dtype, pd.ArrowDtype)
        values = series.array.__arrow_array__().to_pylist(maps_as_pydicts="strict") if is_arrow else list(series)
        if not any(isinstance(value, (dict, *_LISTS)) for value in values):
            return [name], [text_column(map(as_text, values))]
    except (ValueError, OverflowError, LookupError, NotImplementedError) as error:  # a year 0, or a map's key twice
        return [name], [text_column([Unreadable(f"a value here or below cannot be read ({error})")] * len(lines))]
    rows = [
        list(flattened(f"{origin}, line {line}", name, value, 1)) for line, value in zip(lines, values, strict=True)
    ]
    return (nested := of_fields(origin, rows, lines)).names, nested.columns


def float_columns(X: np.ndarray) -> list[np.ndarray]:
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
