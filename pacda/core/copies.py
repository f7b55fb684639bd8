"""Copies of a row stay in one fold, or a model that memorises would look perfect in cross-validation."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import StratifiedKFold

from pacda.core.frames import as_frame
from pacda.core.memory import row_hashes
from pacda.core.types import Rows, Seed


def copy_groups(X: Rows, other: Rows | None = None) -> np.ndarray:
    """For each row, the number of the first row that it is a copy of, or else its own.

    Equal rows are no copies if the `other` domain has their value too, or if over √n rows have it. It is then a common
    value, as in a table of categories, and new rows will have it as well.
    """
    values, first, inverse, counts = np.unique(_hashes(X), return_index=True, return_inverse=True, return_counts=True)
    common = counts > math.sqrt(len(inverse))
    if other is not None and counts.max() > 1:
        common |= np.isin(values, _hashes(other))
    return np.where(common[inverse], np.arange(len(inverse)), first[inverse])


def _hashes(X: Rows) -> np.ndarray:
    if sparse.issparse(X):
        return row_hashes(X)
    frame = as_frame(X)
    rows = (X if isinstance(X, np.ndarray) else np.array(X, object)) if frame is None else frame.to_numpy()
    rows = rows.reshape(len(rows), -1)
    if rows.dtype.kind in "biuf":
        return row_hashes(rows)
    return pd.util.hash_pandas_object(pd.DataFrame(rows).astype(str), index=False).to_numpy()


def first_of_group(groups: np.ndarray) -> np.ndarray:
    """For each row, the number of the first row in its group."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first[inverse]


def stratified_splits(
    y: np.ndarray, groups: np.ndarray, n_folds: int, seed: Seed
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Shuffled, stratified folds of the groups. A class with too few groups for that is split row by row."""
    rows, first, classes = np.arange(len(y)), first_of_group(groups), np.unique(y, return_inverse=True)[1]
    too_few = np.bincount(classes, first == rows) < n_folds
    first = np.where(too_few[classes], rows, first)
    leaders = np.flatnonzero(first == rows)
    for _, held_out in StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(leaders, classes[leaders]):
        is_held_out = np.isin(first, leaders[held_out])
        yield rows[~is_held_out], rows[is_held_out]
