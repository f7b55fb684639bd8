"""A model's ledger: exact hashes of the samples that it was fitted on, and what in the model saw each row."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from pacda.core.rows import as_frame, canonical_if_sparse
from pacda.core.stored import stored
from pacda.core.types import Rows

SOURCE, TARGET, LABELLED_TARGET, PRIOR, BATCH = "source", "target", "labelled target", "prior", "batch"
"""The roles of a sample. `PRIOR` has the rows behind a prior that the user gave, and `BATCH` those of updates."""
_CHUNK_ENTRIES = 2**17
_CORRELATED = 3
"""Equal rows pass as chance up to this many times the rate that independent columns would give."""


class SeenBy(IntEnum):
    """An exact bound needs rows that nothing saw. A PAC-Bayesian one may also use those that only the posterior saw."""

    NOTHING = 0
    POSTERIOR = 1
    PRIOR = 2
    """Kernels, voters and preprocessing count as prior."""


class HashedRows(NamedTuple):
    """A hash of each row's features, with its class number, its weight and its group's hash if it has those."""

    hashes: np.ndarray
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    def sorted(self) -> tuple[np.ndarray, str]:
        """An order of the rows, and a fingerprint of them all. Neither depends on the order that they came in."""
        keys = self.hashes if self.labels is None else mix(self.hashes + self.labels.astype(np.uint64))
        return sorted_keys(self.hashes, keys, self.weights, self.groups)


def sorted_keys(
    hashes: np.ndarray, keys: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None = None
) -> tuple[np.ndarray, str]:
    """`HashedRows.sorted`, from `keys` that hold the labels already."""
    keys = keys if weights is None else mix(keys + row_hashes(weights[:, None]))
    keys = keys if groups is None else mix(keys + groups)
    order = np.lexsort((keys, hashes))
    return order, hashlib.sha256(keys[order].astype("<u8").tobytes()).hexdigest()[:32]


@stored("TrainingSample", "role hashes seen_by fingerprint is_weighted groups is_vouched")
@dataclass(frozen=True)
class TrainingSample:
    """An entry of a ledger. It can tell whether a row was in the sample, but not the row's label or position."""

    role: str
    hashes: np.ndarray
    """A hash of each row's features, in ascending order."""
    seen_by: np.ndarray
    """A `SeenBy` for each."""
    fingerprint: str
    """A hash of the whole sample, with any labels, weights and groups."""
    is_weighted: bool = False
    groups: np.ndarray | None = None
    """The distinct hashes of its groups, if it has any."""
    is_vouched: bool = True
    """False if pacda cannot verify that the rows are a random sample, or that `seen_by` is complete."""

    def __post_init__(self) -> None:
        if self.hashes.ndim != 1 or self.hashes.shape != self.seen_by.shape:
            raise ValueError("the ledger does not match its rows")

    @classmethod
    def of(cls, role: str, rows: HashedRows, seen_by: ArrayLike, is_vouched: bool = True) -> "TrainingSample":
        """`seen_by` is one value, or one for each row."""
        order, fingerprint = rows.sorted()
        levels = np.broadcast_to(seen_by, order.shape).astype(np.int8)[order]
        groups = None if rows.groups is None else np.unique(rows.groups[rows.groups != 0])
        return cls(role, rows.hashes[order], levels, fingerprint, rows.weights is not None, groups, is_vouched)

    def __len__(self) -> int:
        return len(self.hashes)

    def recognised(self, rows: HashedRows) -> np.ndarray | None:
        """What saw each of these rows, if they are exactly this sample, in any order."""
        weights, groups = rows.weights if self.is_weighted else None, None if self.groups is None else rows.groups
        order, fingerprint = rows._replace(weights=weights, groups=groups).sorted()
        return self.seen_by[np.argsort(order)] if fingerprint == self.fingerprint else None

    def as_prior(self, role: str | None = None) -> "TrainingSample":
        """The same sample, for a model whose prior saw all of it."""
        return replace(self, role=role or self.role, seen_by=np.full(len(self), SeenBy.PRIOR, np.int8))


def row_hashes(X: Rows) -> np.ndarray:
    """64 bits for each row. Rows of numbers have the same ones dense or sparse, and in single or double precision."""
    if not sparse.issparse(X):
        frame = as_frame(X)
        X = (X if isinstance(X, np.ndarray) else np.array(X, object)) if frame is None else frame.to_numpy()
        X = X.reshape(len(X), int(np.prod(X.shape[1:])))
        if X.dtype.kind not in "biuf":
            return pd.util.hash_pandas_object(pd.DataFrame(X).astype(str), index=False).to_numpy()
    X, parts = canonical_if_sparse(X), []
    step = _CHUNK_ENTRIES * X.shape[0] // max(X.size, 1) + 1  # hashing rows takes several times their own room
    for start in range(0, max(X.shape[0], 1), step):
        if isinstance(rows := X[start : start + step], np.ndarray):
            parts.append(_entry_hashes(np.arange(rows.shape[1]), rows).sum(axis=1))
        else:
            parts.append(np.diff(np.r_[np.uint64(0), np.cumsum(_entry_hashes(rows.indices, rows.data))][rows.indptr]))
    return np.concatenate(parts)


def chance_of_equal_rows(columns: Iterable[np.ndarray]) -> float:
    """The chance that two rows are equal if the columns are independent. A lone column cannot tell, and gives 0."""
    chances: list[float] = []
    for column in columns:
        chances.append(share_of_equal_pairs(column))
        if np.prod(chances) < 1e-15:
            break
    return float(np.prod(chances)) if chances[1:] else 0.0


def repeat_by_chance(hashes: np.ndarray, chance_of_equal: float) -> bool:
    """Whether coarse columns explain how often these rows are equal, so that equal rows are no copies."""
    return share_of_equal_pairs(hashes) <= _CORRELATED * chance_of_equal


def share_of_equal_pairs(values: np.ndarray) -> float:
    counts = np.bincount(pd.factorize(values, use_na_sentinel=False)[0])
    return float(counts @ (counts - 1)) / max(len(values) * (len(values) - 1), 1)


def mix(x: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


def _entry_hashes(columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = np.asarray(values, np.float32)
    return mix(columns.astype(np.uint64) << 32 | values.view(np.uint32)) * (values != 0)
