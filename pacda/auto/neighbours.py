"""Label propagation on a graph of nearest neighbours, where the source shows that classes form clusters."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import cg
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import kneighbors_graph

from pacda.auto import evidence
from pacda.auto.basis import Basis
from pacda.core.types import Matrix

_NEIGHBOURS = 10
_MOST_ROWS = 3000
_REACH = 1000.0
_TOLERATED_LEAK = 0.1
_CLEAR_LEAD = 0.15


def smooth(rows: Matrix, probabilities: np.ndarray, seed: int) -> np.ndarray:
    """Probabilities that are nearly constant on each cluster. Random groups of rows keep the cost linear."""
    smoothed, order = probabilities.copy(), np.random.default_rng(seed).permutation(len(probabilities))
    for group in np.array_split(order, -(-len(order) // _MOST_ROWS)):
        graph = kneighbors_graph(rows[group], min(_NEIGHBOURS, len(group) - 1), mode="distance")
        # One long edge must not join two clusters.
        graph.data = np.exp(-((graph.data / (2 * np.median(graph.data) or 1)) ** 4))
        system = sparse.eye_array(len(group)) + _REACH * laplacian(sparse.csr_array(graph.maximum(graph.T)))
        smoothed[group] = np.transpose([cg(system, column, rtol=1e-4)[0] for column in probabilities[group].T])
    return smoothed


def cluster_labels(rows: Matrix, probabilities: np.ndarray, seed: int) -> np.ndarray | None:
    """A class for each row, or None if some class has no cluster that leans towards it more than another does."""
    smoothed = smooth(rows, probabilities, seed)
    centres = smoothed[smoothed.argmax(axis=0)]
    lead = centres.diagonal() - centres + np.eye(len(centres))
    return pairwise_distances_argmin(smoothed, centres) if lead.min() > _CLEAR_LEAD else None


def classes_are_clusters(basis: Basis, shares: np.ndarray) -> bool:
    """Whether smoothing keeps the source's labels. It is asked only where the RBF boundary misses the gap."""
    problem, model = basis.linear(), basis.start.model
    if basis.landmarks is None or evidence.gap(basis.aligned(model, shares).logits[problem.target]) == 1:
        return False
    rows, one_hot, seed = problem.rows, problem.one_hot, basis.seed
    kept = np.random.default_rng(seed).permutation(problem.distinct(problem.source))[
        : min(problem.n_target, _MOST_ROWS)
    ]
    if len(kept) <= _NEIGHBOURS * one_hot.shape[1]:
        return False
    smoothed = smooth(rows[kept], one_hot[kept], seed)
    return bool(np.mean(1 - (smoothed * one_hot[kept]).sum(axis=1)) < _TOLERATED_LEAK)
