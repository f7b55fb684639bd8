"""Tables with named columns, such as those of pandas, polars and Arrow. narwhals reads them all."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from pacda.core.errors import UserError
from pacda.core.types import Matrix, Rows

Frame: TypeAlias = nw.DataFrame[Any]


def as_frame(X: Any) -> Frame | None:
    if hasattr(X, "column_names"):  # also Arrow's RecordBatch, whose names scikit-learn would not check
        index = [name for name in X.column_names if name.startswith("__index_level_")]  # left there by pandas
        return nw.from_arrow(X, backend="pyarrow").drop(index)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def with_names(X: Rows) -> Rows:
    """X in a container whose column names, if it has any, scikit-learn can see."""
    return X if isinstance(X, pd.DataFrame) or (frame := as_frame(X)) is None else frame.to_native()


def matched_to(X: object, rows: Rows, role: str) -> Rows:
    """If both have named columns, `rows` with those of X, in its order and its library. `role` is for the message."""
    reference, frame = as_frame(X), as_frame(rows)
    if reference is None or frame is None or not (_has_names(reference) and _has_names(frame)):
        return rows
    if odd := set(frame.columns) ^ set(reference.columns):
        raise UserError(f"{role} needs the feature names of X, but only one of them has {sorted(odd, key=str)[:10]}")
    frame = frame.select(reference.columns)
    if frame.implementation != reference.implementation:
        frame = nw.from_arrow(frame, backend=reference.implementation)
    return frame.to_native()


def unusable_column(X: Rows) -> str | None:
    """If X is a table, its first column that is not all numbers, and what that holds."""
    if (frame := as_frame(X)) is None:
        return None
    for column in frame.iter_columns():
        if column.dtype.is_temporal():
            return f"the column {column.name!r} holds dates or durations"
        try:
            values = np.asarray(column.to_numpy() if column.dtype.is_numeric() else column.to_list(), dtype=float)
        except (TypeError, ValueError):
            return f"the column {column.name!r} holds {'missing values or ' * bool(column.null_count())}strings"
        if np.isnan(values).any():
            return f"the column {column.name!r} has missing values (NaN)"
    return None


def _has_names(frame: Frame) -> bool:
    return any(isinstance(column, str) for column in frame.columns)  # pandas numbers the columns that have none


def concatenated(frames: Sequence[Frame]) -> Matrix:
    """One table's rows after another's. All are from one library."""
    # Unlike pandas, polars and Arrow refuse to join whole numbers to fractions, or one kind of text to another.
    kinds = {name: [frame.schema[name] for frame in frames] for name in frames[0].columns}
    casts = [
        nw.col(name).cast(nw.Float64 if any(kind.is_numeric() for kind in found) else nw.String)
        for name, found in kinds.items()
        if any(kind != found[0] for kind in found)
    ]
    return nw.concat([frame.with_columns(casts) for frame in frames]).to_native()
