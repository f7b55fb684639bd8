"""How a model remembers rows, so that it is not certified on those that its prior has seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from pacda.core.rows import canonical_if_sparse
from pacda.core.stored import stored
from pacda.core.types import Matrix

_CHUNK_ENTRIES = 2**17
_N_SKETCHES, _SKETCH_SIZE, _NEAR = 64, 8, 3e-3


def _mix(x: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


def _chunks(X: Matrix) -> Iterator[Matrix]:
    """The rows, a few at a time, since hashing them takes several times their own room."""
    X = canonical_if_sparse(X)
    n_rows = _CHUNK_ENTRIES * X.shape[0] // max(X.size, 1) + 1
    return (X[start : start + n_rows] for start in range(0, max(X.shape[0], 1), n_rows))


def _entry_hashes(columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = np.asarray(values, np.float32)
    return _mix(columns.astype(np.uint64) << 32 | values.view(np.uint32)) * (values != 0)


def row_hashes(X: Matrix) -> np.ndarray:
    """64 bits for each row. Dense or sparse, in single or double precision, they are the same."""
    parts = []
    for rows in _chunks(X):
        if not isinstance(rows, np.ndarray):
            parts.append(np.diff(np.r_[np.uint64(0), np.cumsum(_entry_hashes(rows.indices, rows.data))][rows.indptr]))
        else:
            parts.append(_entry_hashes(np.arange(rows.shape[1]), rows).sum(axis=1))
    return np.concatenate(parts)


def _with_labels(hashes: np.ndarray, y: np.ndarray | None) -> np.ndarray:
    return hashes if y is None else _mix(hashes + y.astype(np.uint64))


def _sketches(X: Matrix) -> np.ndarray:
    """A fixed random projection of each row. Unlike a hash, it barely moves when the row is rounded."""
    parts = []
    for rows in _chunks(X):
        if isinstance(rows, np.ndarray):
            columns, narrow = np.arange(rows.shape[1]), rows
        else:
            columns, positions = np.unique(rows.indices, return_inverse=True)
            narrow = sparse.csr_array((rows.data, positions, rows.indptr), (rows.shape[0], len(columns)))
        seeds = columns.astype(np.uint64)[:, None] * _SKETCH_SIZE + np.arange(1, _SKETCH_SIZE + 1, dtype=np.uint64)
        parts.append(narrow @ (_mix(seeds) / 2**63 - 1))
    return np.vstack(parts)


@stored("Memory", "hashes labelled sketches held_out weights")
@dataclass(frozen=True)
class Memory:
    """A whole sample: each row's hash, alone and with its class number, and sketches of the first few seen rows."""

    hashes: np.ndarray
    labelled: np.ndarray
    sketches: np.ndarray
    held_out: np.ndarray | None = None
    """Marks the rows that the fit did not see, which were picked by position."""
    weights: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        X: Matrix,
        y: np.ndarray | None = None,
        held_out: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> "Memory":
        hashes = row_hashes(X)
        first = np.arange(len(hashes)) if held_out is None else np.flatnonzero(~held_out)
        return cls(
            hashes, _with_labels(hashes, y), _sketches(canonical_if_sparse(X)[first[:_N_SKETCHES]]), held_out, weights
        )

    @classmethod
    def in_full(cls, X: Matrix, y: np.ndarray | None = None) -> "Memory":
        """With a sketch of every row, so that others can be looked for among them."""
        hashes = row_hashes(X)
        return cls(hashes, _with_labels(hashes, y), _sketches(X))

    @classmethod
    def joined(cls, parts: Sequence["Memory"]) -> "Memory":
        """Of consecutive parts of a sample, with no weights and none held out."""
        hashes, labelled, sketches = (
            np.concatenate(each) for each in zip(*((p.hashes, p.labelled, p.sketches) for p in parts), strict=True)
        )
        return cls(hashes, labelled, sketches)

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def seen(self) -> np.ndarray:
        return np.ones(len(self), bool) if self.held_out is None else ~self.held_out

    @property
    def has_labels(self) -> bool:
        return not np.array_equal(self.hashes, self.labelled)

    def all_seen(self) -> "Memory":
        """As a fit saw it that took the held-out rows too. The others' sketches stand in for theirs."""
        sketches = np.resize(self.sketches, (min(len(self), _N_SKETCHES), _SKETCH_SIZE))
        return replace(self, held_out=None, sketches=sketches)

    def positions(self, other: "Memory") -> np.ndarray | None:
        """If `other` is this very sample, in any order, the position here of each of its rows."""
        labels = self.has_labels and other.has_labels
        ours, theirs = (each.labelled if labels else each.hashes for each in (self, other))
        if labels and self.weights is not None and other.weights is not None:  # they tell equal rows apart
            ours, theirs = (
                _mix(keys + row_hashes(weights[:, None]))
                for keys, weights in ((ours, self.weights), (theirs, other.weights))
            )
        if not np.array_equal(np.sort(ours), np.sort(theirs)):
            return None
        return np.argsort(ours, kind="stable")[np.argsort(np.argsort(theirs, kind="stable"))]

    def is_copy_of(self, other: "Memory") -> bool:
        return other.positions(self) is not None

    def is_rounded_in(self, other: "Memory") -> bool:
        """Whether the seen rows that `other` lacks may be there with other rounding. It must be `in_full`."""
        lacking = ~np.isin(self.hashes[self.seen], other.hashes)
        if not len(sketches := self.sketches[:_N_SKETCHES][lacking[:_N_SKETCHES]]):
            return bool(lacking.any())  # nearly all are there, and nothing shows what became of the rest
        distances, _ = KDTree(np.unique(other.sketches, axis=0)).query(sketches)
        return bool(np.mean(distances <= _NEAR * np.linalg.norm(sketches, axis=1)) > 0.3)
