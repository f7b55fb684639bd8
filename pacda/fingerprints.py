"""How a model remembers rows, so that it is not certified on those that its prior has seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from pacda.domains import canonical, canonical_if_sparse

_CHUNK_ENTRIES = 2**20
_N_SKETCHES, _SKETCH_SIZE, _NEAR = 64, 8, 3e-3


def _mix(x: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


def _chunks(X: Any) -> Iterator[sparse.csr_array]:
    """The rows, a few at a time, since hashing them takes several times their own room."""
    X = canonical_if_sparse(X)
    n_rows = _CHUNK_ENTRIES * X.shape[0] // max(X.size, 1) + 1
    return (canonical(X[start : start + n_rows]) for start in range(0, max(X.shape[0], 1), n_rows))


def _hashes(X: Any) -> np.ndarray:
    """64 bits for each row. Dense or sparse, in single or double precision, they are the same."""
    parts = []
    for rows in _chunks(X):
        with np.errstate(over="ignore"):
            values = rows.data.astype(np.float32)
        entries = _mix(rows.indices.astype(np.uint64) << 32 | values.view(np.uint32)) * (values != 0)
        parts.append(np.diff(np.r_[np.uint64(0), np.cumsum(entries)][rows.indptr]))
    return np.concatenate(parts)


def _with_labels(hashes: np.ndarray, y: np.ndarray | None) -> np.ndarray:
    return hashes if y is None else _mix(hashes + y.astype(np.uint64))


def _sketches(X: Any) -> np.ndarray:
    """A fixed random projection of each row. Unlike a hash, it barely moves when the row is rounded."""
    parts = []
    for rows in _chunks(X):
        columns, positions = np.unique(rows.indices, return_inverse=True)
        seeds = columns.astype(np.uint64)[:, None] * _SKETCH_SIZE + np.arange(1, _SKETCH_SIZE + 1, dtype=np.uint64)
        narrow = sparse.csr_array((rows.data, positions, rows.indptr), (rows.shape[0], len(columns)))
        parts.append(narrow @ (_mix(seeds) / 2**63 - 1))
    return np.vstack(parts)


def _among(hashes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """A row seen once accounts for one copy, since a sample may repeat a row."""
    order, seen = np.argsort(hashes, kind="stable"), np.sort(seen)
    ordered = hashes[order]
    copy_number = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    found = np.empty(len(hashes), bool)
    found[order] = copy_number < np.searchsorted(seen, ordered, "right") - np.searchsorted(seen, ordered)
    return found


class Recall(NamedTuple):
    seen: np.ndarray
    whole: bool
    """Whether every remembered row was found, so that the rest are exactly the rows that were not seen."""
    doubt: str | None = None
    """Why leaving out `seen` may not leave an unseen i.i.d. sample."""


@dataclass(frozen=True)
class Memory:
    """Hashes of some rows, alone and with their class numbers, and sketches of the first few."""

    hashes: np.ndarray
    labelled: np.ndarray
    sketches: np.ndarray

    @classmethod
    def of(cls, X: Any, y: np.ndarray | None = None) -> "Memory":
        hashes = _hashes(X)
        return cls(hashes, _with_labels(hashes, y), _sketches(X[:_N_SKETCHES]))

    def recall(self, X: Any, y: np.ndarray | None = None) -> Recall:
        """Which of these rows were seen."""
        hashes = _hashes(X)
        # With their labels, equal rows of different classes are told apart.
        for seen in (_among(_with_labels(hashes, y), self.labelled), _among(hashes, self.hashes)):
            if seen.sum() == len(self.hashes):
                return Recall(seen, True)

        _, copies = np.unique(self.hashes[np.isin(self.hashes, hashes)], return_counts=True)
        if (copies > 1).sum() and copies[copies > 1].sum() > 0.01 * len(self.hashes):
            # Dropping a new row for its value would change the sample's distribution.
            return Recall(seen, False, "some equal those it saw, but in these data new rows would too")
        distances, _ = KDTree(_sketches(X)).query(self.sketches)
        near = distances <= _NEAR * np.linalg.norm(self.sketches, axis=1)
        if np.mean(near & ~np.isin(self.hashes[:_N_SKETCHES], hashes)) > 0.3:
            return Recall(seen, False, "they look like those it saw, rounded differently")
        return Recall(seen, False)
