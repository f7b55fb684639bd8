"""Checking, slicing and stacking rows, in whichever container they come. narwhals reads the tables of any library."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _num_samples, validate_data

from pacda.core.errors import UserError
from pacda.core.types import Matrix, Rows

_BLOCK_ENTRIES = 2**20

array_output = config_context(transform_output="default")
"""Decorates what uses transformers inside, which `sklearn.set_config` could otherwise make return DataFrames."""


def check_rows(estimator: BaseEstimator, X: Rows, *, reset: bool = False) -> Matrix:
    """Finite rows, dense or canonical CSR, with the columns that `estimator` was fitted on.

    They are float64, but an estimator that `keeps_float32` gets dense rows of that type as they are.
    """
    if problem := unusable_column(X):
        raise UserError(f"{problem}, and {type(estimator).__name__} needs numbers here. pacda.fit takes such tables.")
    dtypes = [np.float64] + [np.float32] * (getattr(estimator, "keeps_float32", False) and not sparse.issparse(X))
    X = validate_data(estimator, with_names(X), reset=reset, accept_sparse="csr", dtype=dtypes, order="C")
    return canonical_if_sparse(X)


def canonical_if_sparse(X: Rows) -> Matrix:
    return canonical(X) if sparse.issparse(X) else X


def canonical(X: Rows) -> sparse.csr_array:
    """A CSR array with sorted, unique, 32-bit indices.

    liblinear and libsvm refuse 64-bit indices, and SciPy sorts in place, which fails on read-only memory.
    """
    rows = sparse.csr_array(X)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    rows.indices, rows.indptr = sparse.safely_cast_index_arrays(rows, np.int32)
    return rows


def dense(X: Matrix) -> np.ndarray:
    return np.asarray(X) if isinstance(X, np.ndarray) else X.toarray()


def times(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """X @ weights, in double precision. NumPy would first make a float64 copy of a whole float32 X."""
    if X.dtype != np.float32:
        return X @ weights
    step = 1 + _BLOCK_ENTRIES // max(X.shape[1], 1)
    return np.concatenate([X[start : start + step] @ weights for start in range(0, max(X.shape[0], 1), step)])


def n_rows(X: object) -> int:
    return _num_samples(X)


def take(X: Rows, rows: np.ndarray | slice) -> Matrix:
    return _safe_indexing(canonical_if_sparse(X), rows)


def row_range(X: Rows, start: int, stop: int) -> Matrix:
    return X if stop - start == n_rows(X) else take(X, slice(start, stop))


def stack(parts: Sequence[Any]) -> Matrix:
    """One part's rows after another's. The result is sparse if any part is."""
    if any(sparse.issparse(part) for part in parts):
        return canonical(sparse.vstack([sparse.csr_array(part) for part in parts]))
    if all(hasattr(part, "iloc") for part in parts):
        return pd.concat(parts, ignore_index=True)
    frames = [frame for frame in map(as_frame, parts) if frame is not None]
    if len(frames) < len(parts):
        return np.concatenate(parts)
    # Unlike pandas, polars and Arrow refuse to join whole numbers to fractions, or one kind of text to another.
    kinds = {name: [frame.schema[name] for frame in frames] for name in frames[0].columns}
    casts = [
        nw.col(name).cast(nw.Float64 if any(kind.is_numeric() for kind in found) else nw.String)
        for name, found in kinds.items()
        if any(kind != found[0] for kind in found)
    ]
    return nw.concat([frame.with_columns(casts) for frame in frames]).to_native()


def as_frame(X: Any) -> nw.DataFrame[Any] | None:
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
    if reference is None or frame is None:
        return rows
    if not all(any(isinstance(name, str) for name in each.columns) for each in (reference, frame)):
        return rows  # pandas numbers the columns that have no names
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


def side_by_side(blocks: Sequence[Matrix]) -> Matrix:
    """One block's columns after another's. The result is sparse if any block is."""
    if any(map(sparse.issparse, blocks)):
        return canonical(sparse.hstack([sparse.csr_array(block) for block in blocks]))
    return np.hstack(blocks)
