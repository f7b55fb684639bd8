"""Rows that belong together, such as a customer's or the copies of one row.

They stay on one side of every split, or a model that memorises would look perfect. A group is known by a number, and
0 stands for none.
"""

import hashlib
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import check_random_state

from pacda.core.errors import UserError
from pacda.core.ledger import HashedRows, row_hashes
from pacda.core.types import Rows, Seed


def group_hashes(names: ArrayLike) -> np.ndarray:
    """A number for each row's group, from its name. A missing or empty name is no group."""
    if isinstance(names, np.ndarray) and names.dtype == np.uint64:
        return names
    codes, distinct = pd.factorize(np.asarray(names, dtype=object))
    texts = (str(name).encode(errors="replace") for name in distinct)
    hashes = [int.from_bytes(hashlib.sha256(text).digest()[:8]) if text else 0 for text in texts]
    return np.array([*hashes, 0], np.uint64)[codes]


def checked_groups(groups: ArrayLike, n_source: int, n_rows: int) -> np.ndarray:
    """The hashes of a user's `groups`, which are of the source's rows or of all rows."""
    if np.ndim(groups) != 1 or len(hashes := group_hashes(groups)) not in (n_source, n_rows):
        raise UserError("groups needs a value for each row of X, and may go on with one for each row of the target")
    return np.pad(hashes, (0, n_rows - len(hashes)))


def copy_groups(X: Rows, other: Rows | None = None) -> np.ndarray:
    """For each row, the number of the first row that it is a copy of, or else its own.

    Equal rows are no copies if the `other` domain has their value too, or if over √n rows have it. It is then a common
    value, as in a table of categories, and new rows will have it as well.
    """
    values, first, inverse, counts = np.unique(
        row_hashes(X), return_index=True, return_inverse=True, return_counts=True
    )
    common = counts > math.sqrt(len(inverse))
    if other is not None and counts.max() > 1:
        common |= np.isin(values, row_hashes(other))
    return np.where(common[inverse], np.arange(len(inverse)), first[inverse])


def first_of_group(groups: np.ndarray) -> np.ndarray:
    """For each row, the number of the first row in its group, or its own if it has none."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return np.where(groups == 0, np.arange(len(groups)), first[inverse])


def split_groups(groups: np.ndarray, share: float, seed: Seed) -> list[np.ndarray]:
    """The rows of a random share of the groups, and the rest. A split that looked at labels would leave a bias."""
    leaders, numbers = np.unique(first_of_group(groups), return_inverse=True)
    turns = np.argsort(check_random_state(seed).permutation(len(leaders)))[numbers]
    return np.split(np.argsort(turns, kind="stable"), [np.count_nonzero(turns < int(share * len(leaders)))])


def independent_rows(rows: HashedRows) -> np.ndarray:
    """Marks at most one row of each group, drawn so that the marked rows are i.i.d. and count equally.

    This is rejection sampling. A row is drawn with a probability of its weight over the heaviest group's, so the error
    on the marked rows estimates the weighted error on all rows, and not the mean of the groups' errors.
    """
    order, fingerprint = rows.sorted()
    first = np.arange(len(order)) if rows.groups is None else first_of_group(rows.groups[order])
    order, first = order[np.argsort(first, kind="stable")], np.sort(first)
    weights = np.ones(len(order)) if rows.weights is None else rows.weights[order]
    totals = np.bincount(first, weights)
    # A group's rows lie end to end on a line, and the one under a random point is drawn.
    ends = np.cumsum(weights) - (np.cumsum(totals) - totals)[first]
    points = totals.max() * np.random.default_rng(int(fingerprint, 16)).random(len(totals))[first]
    return ((ends - weights <= points) & (points < ends))[np.argsort(order)]


def stratified_splits(
    y: np.ndarray, first: np.ndarray, n_folds: int, seed: Seed
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Shuffled, stratified folds of the groups, which are given by their `first` rows.

    A group counts as its rarest class. A class that is in too few groups for the folds is split row by row.
    """
    rows, classes = np.arange(len(y)), np.unique(y, return_inverse=True)[1]
    n_groups = np.bincount(np.unique(first * (classes.max() + 1) + classes) % (classes.max() + 1))
    first = first_of_group(np.where(n_groups[classes] < n_folds, 0, first + 1))
    leaders, strata = np.flatnonzero(first == rows), np.full(len(y), len(n_groups))
    np.minimum.at(strata, first, np.argsort(np.argsort(n_groups))[classes])
    sizes = np.bincount(strata := strata[leaders])
    strata = np.where(sizes[strata] < n_folds, sizes.argmax(), strata)
    for _, held_out in StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(leaders, strata):
        is_held_out = np.isin(first, leaders[held_out])
        yield rows[~is_held_out], rows[is_held_out]
