"""Rows with named, typed fields, as JSON, Parquet and DataFrames have."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pandas as pd

from pacda.core.errors import UserError
from pacda.io.cells import TypedNumber, name_key
from pacda.io.limits import MAX_DEPTH, check_padding
from pacda.io.table import Table, checked_names, numbered, text_column

_LISTS = (list, tuple, np.ndarray)
_NUMBERS = (int, float, np.integer, np.floating, Decimal)
_NOT_NUMBERS = (bool, np.timedelta64)  # though both are kinds of integer
_LONGEST_NAME = 1000  # since each nested field's name repeats its parent's


def as_text(value: object) -> str:
    """A value as a cell. A number stays marked as one, and keeps every digit."""
    if isinstance(value, str):  # JSON can hold half of a surrogate pair, which no file can
        return str(value) if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, _NUMBERS) and not isinstance(value, _NOT_NUMBERS):
        return TypedNumber(value) if value == value else ""
    if isinstance(value, timedelta):  # in one spelling, whichever library gave it
        return str(pd.Timedelta(value))
    return "" if value is None or (pd.api.types.is_scalar(value) and pd.isna(value)) else str(value)


def _flat(place: str, name: str, value: object, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Nested fields become `outer.inner`, and a list of numbers, such as an embedding, `name[0]`, `name[1]`, …"""
    if not isinstance(value, (dict, *_LISTS)):
        yield name, as_text(value)
    elif depth >= MAX_DEPTH:
        raise UserError(f"{place}: fields are nested deeper than the limit of {MAX_DEPTH}")
    elif len(name) > _LONGEST_NAME:
        raise UserError(f"{place}: a nested field's name is longer than the limit of {_LONGEST_NAME:,} characters")
    elif isinstance(value, dict) or all(map(_is_entry, value)):
        for key, item in dict(value).items():
            yield from _flat(place, f"{name}.{as_text(key)}" if name else as_text(key), item, depth + 1)
    elif any(isinstance(item, str) for item in value):
        yield name, " ".join(map(as_text, value))
    else:
        for index, item in enumerate(value):
            yield from _flat(place, f"{name}[{index}]", item, depth + 1)


def _is_entry(item: object) -> bool:
    """pandas holds a Parquet map as a list of (key, value) tuples."""
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)


def fields_of(origin: str, line: int, record: object) -> dict[str, str]:
    if not isinstance(record, dict):
        raise UserError(f'{origin}, line {line}: expected an object, such as {{"text": "…", "label": 1}}')
    fields = list(_flat(f"{origin}, line {line}", "", record))
    keys = {name_key(name) for name, _ in fields}
    if len(keys) == len(fields) and "" not in keys:
        return dict(fields)
    names = checked_names(f"{origin}, line {line}", [name for name, _ in fields])  # which fills in a blank one
    return {name: text for name, (_, text) in zip(names, fields, strict=True)}


def of_fields(origin: str, rows: Sequence[dict[str, str]], lines: Iterable[int]) -> Table:
    names: dict[str, str] = {}
    rows = [{names.setdefault(name_key(name), name): text for name, text in row.items()} for row in rows]
    check_padding(origin, len(rows), len(names), sum(map(len, rows)))
    columns = [text_column(row.get(name, "") for row in rows) for name in names.values()]
    return Table(origin, checked_names(origin, list(names.values())), columns, np.fromiter(lines, int))


def of_frame(origin: str, frame: pd.DataFrame, first_line: int = 1) -> Table:
    frame = frame.reset_index() if any(frame.index.names) and not set(frame.index.names) & set(frame) else frame
    lines = range(first_line, first_line + len(frame))
    has_header = not all(isinstance(name, int) for name in frame.columns)
    given = checked_names(origin, list(map(str, frame.columns))) if has_header else numbered(frame.shape[1])
    names, columns = [], []
    for name, (_, series) in zip(given, frame.items(), strict=True):
        if (numbers := _numbers(series)) is not None:
            names += [name] if numbers.ndim == 1 else [f"{name}[{k}]" for k in range(numbers.shape[1])]
            columns += [numbers] if numbers.ndim == 1 else float_columns(numbers)
            continue
        values = _values(origin, series)
        if any(isinstance(value, (dict, *_LISTS)) for value in values):
            rows = [fields_of(origin, line, {name: value}) for line, value in zip(lines, values, strict=True)]
            nested = of_fields(origin, rows, lines)
            names += nested.names
            columns += nested.columns
        else:
            names.append(name)
            columns.append(text_column(map(as_text, values)))
    return Table(origin, checked_names(origin, names), columns, np.array(lines), has_header)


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


def _values(origin: str, series: pd.Series) -> list[object]:
    if not isinstance(series.dtype, pd.ArrowDtype):
        return list(series)
    try:
        return series.array.__arrow_array__().to_pylist(maps_as_pydicts="strict")
    except KeyError:
        raise UserError(f"{origin}, column {series.name!r}: a map has one key twice; keep one of them") from None
