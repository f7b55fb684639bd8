"""How much each of several sources should count, judged without target labels."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import nnls
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_consistent_length

from pacda.core.arguments import source_numbers
from pacda.core.types import Matrix, Rows

_EVEN_PART = 0.5  # of the weight goes to all source rows alike, since resemblance is a poor guide to usefulness
_TIE_BREAK = 0.01  # a ridge penalty on the sources' shares, so that equal sources get equal ones


def source_weights(X: Rows, sample_domain: ArrayLike) -> np.ndarray:
    """A `sample_weight` under which the sources that resemble the target count for more.

    Half of the weight goes to the mixture of sources whose mean row is nearest to the target's, and half to all
    source rows alike. The source rows' weights have a mean of 1, and target rows get 1.

    Parameters
    ----------
    X : array or sparse matrix
        All domains' rows, with features on comparable scales.
    sample_domain : array of shape (n_rows,)
        A different number ≥ 0 for each source, and a negative one on target rows.
    """
    X, domains = check_array(X, accept_sparse="csr"), column_or_1d(sample_domain).copy()
    check_consistent_length(X, domains)
    in_source, weights = domains >= 0, np.ones(len(domains))
    domains[in_source] = source_numbers(domains, int(in_source.sum()))
    weights[in_source] = weigh_sources(X, np.maximum(domains, -1).astype(int))[1]
    return weights


def weigh_sources(rows: Matrix, domains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each source's share, and each source row's weight. Sources are numbered from 0, and the target is −1."""
    sizes = np.bincount(domains + 1)
    shares = even = sizes[1:] / sizes[1:].sum()
    if len(even) > 1 and sizes[0]:
        averaging = sparse.csr_array((1 / sizes[domains + 1], (domains + 1, np.arange(len(domains)))))
        means = averaging @ rows
        means = means[:, np.unique(means.indices)].toarray() if sparse.issparse(means) else means
        # A small source's mean is noisy, and so far from the target's. That keeps its share small.
        gaps = (means[1:] - means[0]).T
        gaps = np.r_[gaps / (np.linalg.norm(gaps) or 1), _TIE_BREAK * np.eye(len(even))]
        nearest = on_simplex(gaps, np.zeros(len(gaps)))
        shares = _EVEN_PART * even + (1 - _EVEN_PART) * nearest
    return shares, (shares / even)[domains[domains >= 0]]


def on_simplex(columns: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The weights ≥ 0, with a sum of 1, whose mixture of `columns` is nearest to `wanted`."""
    gaps = np.r_[columns - wanted[:, None], np.ones((1, columns.shape[1]))]
    # With the sum free, the best weights are a multiple of those with a sum of 1.
    weights = nnls(gaps, np.r_[np.zeros(len(wanted)), 1], maxiter=100 * columns.shape[1])[0]
    return weights / weights.sum()
