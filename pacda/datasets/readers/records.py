"""Formats whose rows have named, typed fields: JSON Lines, Parquet and DataFrames."""

import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pacda.datasets.cells import name_key
from pacda.datasets.table import Table, checked_names, numbered, text_column
from pacda.errors import UserError


def as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None or (pd.api.types.is_scalar(value) and pd.isna(value)) else str(value)


def _flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Nested fields become `outer.inner`, and a list of numbers, such as an embedding, `name[0]`, `name[1]`, …"""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flat(f"{name}.{key}" if name else str(key), item)
    elif isinstance(value, list | tuple | np.ndarray) and not any(isinstance(item, str) for item in value):
        for index, item in enumerate(value):
            yield from _flat(f"{name}[{index}]", item)
    else:
        yield name, " ".join(map(as_text, value)) if isinstance(value, list | tuple | np.ndarray) else value


def _of_records(origin: str, records: list[Any], lines: list[int]) -> Table:
    names: dict[str, str] = {}
    rows = []
    for line, record in zip(lines, records, strict=True):
        if not isinstance(record, dict):
            raise UserError(f'{origin}, line {line}: expected an object, such as {{"text": "…", "label": 1}}')
        fields = list(_flat("", record))
        rows.append({names.setdefault(name_key(name), name): as_text(value) for name, value in fields})
        if len(rows[-1]) < len(fields):
            checked_names(f"{origin}, line {line}", [name for name, _ in fields])
    columns = [text_column(row.get(name, "") for row in rows) for name in names.values()]
    return Table(origin, checked_names(origin, list(names.values())), columns, np.array(lines))


def read_json(origin: str, lines: list[str]) -> Table:
    """An object on each line, or one list of objects."""
    text, decoder, position, records, numbers, line = "\n".join(lines), json.JSONDecoder(), 0, [], [], 1
    while position < len(text):
        if text[position] in " \t\n,\ufeff":
            line, position = line + (text[position] == "\n"), position + 1
            continue
        try:
            record, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise UserError(f"{origin}, line {error.lineno}: this is not valid JSON ({error.msg})") from None
        except (RecursionError, ValueError):
            raise UserError(f"{origin}, line {line}: the JSON is nested too deeply, or has too long a number") from None
        records.append(record)
        numbers.append(line)
        line, position = line + text.count("\n", position, end), end
    if len(records) == 1 and isinstance(records[0], list):
        records, numbers = records[0], list(range(1, len(records[0]) + 1))
    return _of_records(origin, records, numbers)


def read_parquet(origin: str, content: bytes) -> Table:
    from pyarrow import parquet

    return of_frame(origin, parquet.read_table(io.BytesIO(content)).to_pandas())


def of_frame(origin: str, frame: pd.DataFrame) -> Table:
    frame = frame.reset_index() if any(frame.index.names) and not set(frame.index.names) & set(frame) else frame
    lines = list(range(1, len(frame) + 1))
    has_header = not all(isinstance(name, int) for name in frame.columns)
    names = checked_names(origin, list(map(str, frame.columns))) if has_header else numbered(frame.shape[1])
    table = Table(origin, [], [], np.array(lines), has_header)
    for name, (_, series) in zip(names, frame.items(), strict=True):
        if pd.api.types.is_float_dtype(series):
            table.names.append(name)
            table.columns.append(series.to_numpy(dtype=float, na_value=np.nan))
        else:
            fields = _of_records(origin, [{name: value} for value in series], lines)
            table.names.extend(fields.names)
            table.columns.extend(fields.columns)
    return table
