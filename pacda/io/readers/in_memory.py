"""Data that a Python caller already holds: any library's table, or a matrix."""

from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from pacda.core.errors import UserError
from pacda.io.readers.arrays import of_matrix, of_structured
from pacda.io.readers.records import of_frame
from pacda.io.table import Table


def as_table(data: object, decimal: str | None = None, origin: str | None = None) -> Table:
    """Columns keep any names that they have, and so are matched by name. `decimal` is the mark in text cells."""
    if isinstance(data, Table):
        return data
    frame = data if isinstance(data, pd.DataFrame) else _as_pandas(data)
    table = _of_array(origin, data) if frame is None else of_frame(origin or "the DataFrame", frame)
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
        from pacda.io.readers.parquet import arrow_frame  # pyarrow is optional

        return arrow_frame(frame.to_native())
    if frame.implementation.is_pandas_like():
        return frame.to_pandas()
    return pd.DataFrame({column.name: _from_polars(column) for column in frame.iter_columns()})


def _from_polars(column: nw.Series[Any]) -> np.ndarray | pd.Series:
    """Its own conversion needs pyarrow, and rounds whole numbers beside a missing one."""
    if column.dtype.is_float() or (column.dtype.is_integer() and not column.null_count()):
        return column.to_numpy()
    is_embedding = getattr(column.dtype, "inner", None) in (nw.Float32, nw.Float64) and not column.null_count()
    return pd.Series(list(column.to_numpy()) if is_embedding else column.to_list(), dtype=object)


def _of_array(origin: str | None, data: object) -> Table:
    rows: np.ndarray | sparse.sparray = data if sparse.issparse(data) else np.asarray(data)
    if rows.dtype.names:
        return of_structured(origin or "the array", rows)
    if rows.dtype.kind in "US":  # NumPy turns a list's numbers into text if there is a word among them
        rows = np.asarray(data, dtype=object)
    return of_matrix(origin or "the matrix", rows[:, None] if rows.ndim == 1 else rows)
