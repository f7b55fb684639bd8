"""Smoothing class probabilities among neighbours, where the source shows that classes form clusters."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import cg
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import kneighbors_graph

_NEIGHBOURS = 10
_MOST_ROWS = 3000
_REACH = 1000.0
_TOLERATED_LEAK = 0.1
_CLEAR_LEAD = 0.15


def smooth(rows: Any, probabilities: np.ndarray, seed: int) -> np.ndarray:
    """Probabilities that are nearly constant on each cluster. Random groups of rows keep the cost linear."""
    smoothed, order = probabilities.copy(), np.random.default_rng(seed).permutation(len(probabilities))
    for group in np.array_split(order, -(-len(order) // _MOST_ROWS)):
        graph = kneighbors_graph(rows[group], min(_NEIGHBOURS, len(group) - 1), mode="distance")
        # One long edge must not join two clusters.
        graph.data = np.exp(-((graph.data / (2 * np.median(graph.data) or 1)) ** 4))
        system = sparse.eye_array(len(group)) + _REACH * laplacian(sparse.csr_array(graph.maximum(graph.T)))
        smoothed[group] = np.transpose([cg(system, column, rtol=1e-4)[0] for column in probabilities[group].T])
    return smoothed


def cluster_labels(rows: Any, probabilities: np.ndarray, seed: int) -> np.ndarray | None:
    """A class for each row, or None if some class has no cluster that leans towards it more than another does."""
    smoothed = smooth(rows, probabilities, seed)
    centres = smoothed[smoothed.argmax(axis=0)]
    lead = centres.diagonal() - centres + np.eye(len(centres))
    return pairwise_distances_argmin(smoothed, centres) if lead.min() > _CLEAR_LEAD else None


def classes_are_clusters(rows: Any, one_hot: np.ndarray, n_rows: int, seed: int) -> bool:
    """Whether smoothing leaves the labels of `n_rows` source rows almost untouched."""
    kept = np.random.default_rng(seed).permutation(len(one_hot))[: min(n_rows, _MOST_ROWS)]
    if len(kept) <= _NEIGHBOURS * one_hot.shape[1]:
        return False
    smoothed = smooth(rows[kept], one_hot[kept], seed)
    return bool(np.mean(1 - (smoothed * one_hot[kept]).sum(axis=1)) < _TOLERATED_LEAK)
