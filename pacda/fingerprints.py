"""Hashes of rows, by which a model remembers what it must not be certified on."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from pacda.domains import canonical

_CHUNK_ENTRIES = 2**20


def _mix(x: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


def row_hashes(X: Any, positive: np.ndarray | None = None) -> np.ndarray:
    """64 bits for each row, and its class if given. Dense or sparse, single or double precision, they are the same."""
    hashes = np.zeros(X.shape[0], np.uint64)
    for chunk in gen_batches(X.shape[0], X.shape[0] if sparse.issparse(X) else _CHUNK_ENTRIES // X.shape[1] + 1):
        rows = canonical(X[chunk])
        with np.errstate(over="ignore"):
            values = rows.data.astype(np.float32)
        entries = _mix(rows.indices.astype(np.uint64) << 32 | values.view(np.uint32)) * (values != 0)
        hashes[chunk] = np.diff(np.r_[np.uint64(0), np.cumsum(entries)][rows.indptr])
    return hashes if positive is None else _mix(hashes + positive.astype(np.uint64))


def already_seen(hashes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Which rows are among the `seen`. A row seen once accounts for one copy, since a sample may repeat a row."""
    order, seen = np.argsort(hashes, kind="stable"), np.sort(seen)
    ordered = hashes[order]
    copy_number = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    found = np.empty(len(hashes), bool)
    found[order] = copy_number < np.searchsorted(seen, ordered, "right") - np.searchsorted(seen, ordered)
    return found
