"""How the source compares with the target: the domain classifier, its density ratio and β_q, and sources' weights."""

import math
import warnings
from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import nnls
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_consistent_length

from pacda.core.arguments import source_numbers
from pacda.core.errors import UserError
from pacda.core.groups import copy_groups
from pacda.core.rows import array_output, canonical_if_sparse, matched_to, stack
from pacda.core.types import Matrix, Rows, Seed

_COSTS = (1e-3, 1e-2, 0.1, 1, 10, 100)
_FEWEST_ROWS, _MOST_ROWS = 10, 20_000  # of each domain, to fit a density ratio to
_MOST_ROWS_TO_COMPARE = 2000  # of each domain, to measure how well they can be told apart
_WIDEST_QUADRATIC, _WIDEST_CURVED = 20, 200  # the most columns on which quadratic and RBF features are tried
_TOP = 0.99  # this quantile of the ratio stands for its supremum, which would be one noisy row's
_EVEN_PART = 0.5  # of the weight goes to all source rows alike, since resemblance is a poor guide to usefulness
_TIE_BREAK = 0.01  # a ridge penalty on the sources' shares, so that equal sources get equal ones


@array_output
def estimate_beta(X: Rows, X_target: Rows, q: float = math.inf, *, random_state: Seed = 0) -> float:
    """An estimate of β_q = (E_S[(T/S)^q])^(1/q), from unlabelled rows. It is no bound.

    It assumes covariate shift: one rule labels both domains, and the source covers the target. The density ratio
    comes from a logistic model that tells the domains apart, and is cross-fitted. For β_∞ it gives the ratio's 99th
    percentile on the target. The model is smooth, so with many features the estimate tends to be too low.
    With few rows it is noisy.

    Parameters
    ----------
    X, X_target : array or sparse matrix
    q : float, default=inf
        At least 1.
    random_state : int, RandomState or None, default=0
    """
    if not q >= 1:
        raise UserError(f"q must be at least 1, not {q!r}")
    random = check_random_state(random_state)
    rows, in_target = _pooled(X, matched_to(X, X_target, "X_target"), random)
    classifier, logs = _best_classifier(rows, in_target, random), np.empty(len(in_target))
    for kept, held_out in KFold(5, shuffle=True, random_state=random).split(rows):
        logs[held_out] = _log_ratios(classifier, rows[kept], in_target[kept], rows[held_out])

    # Every row, from either domain, carries some of the source's mass.
    log_masses = -np.logaddexp(math.log(np.sum(~in_target)), math.log(np.sum(in_target)) + logs)
    log_masses -= logsumexp(log_masses)
    logs -= logsumexp(logs + log_masses)
    log_beta = np.quantile(logs[in_target], _TOP) if q == math.inf else logsumexp(q * logs + log_masses) / q
    return math.exp(min(max(log_beta, 0), 700))


@array_output
def importance_weights(X: Rows, X_target: Rows, X_new: Rows) -> np.ndarray:
    """The density ratio at new source rows, with a mean of 1. None counts for more than √n rows, as Ionides advises."""
    random, parts = check_random_state(0), [_checked(rows, "allow-nan") for rows in (X, X_target, X_new)]
    if any(np.isnan(rows.sum()) for rows in parts):  # for a classifier that takes missing values as they are
        imputer = SimpleImputer(add_indicator=True, keep_empty_features=True).fit(stack(parts))
        parts = list(map(imputer.transform, parts))
    X, X_target, X_new = parts
    rows, in_target = _pooled(X, X_target, random)
    logs = _log_ratios(_best_classifier(rows, in_target, random), rows, in_target, _checked(X_new))
    weights = np.minimum(np.exp(logs - logsumexp(logs)) * len(logs), math.sqrt(len(logs)))
    return weights / weights.mean()


def domain_separability(X: Matrix, X_target: Matrix, seed: int) -> float | None:
    """The cross-validated balanced accuracy of a linear model that guesses each row's domain."""
    random = np.random.default_rng(seed)
    samples = [
        rows[random.permutation(np.unique(copy_groups(rows, other)))[:_MOST_ROWS_TO_COMPARE]]
        for rows, other in ((X, X_target), (X_target, X))
    ]
    sizes = [rows.shape[0] for rows in samples]
    if min(sizes) < 5:
        return None
    classifier = LogisticRegression(class_weight="balanced", solver="liblinear", random_state=seed)
    scores = cross_val_score(
        classifier, stack(samples), np.repeat([0, 1], sizes), scoring="balanced_accuracy", cv=StratifiedKFold(5)
    )
    return float(scores.mean())


def _checked(X: Rows, finite: bool | str = True) -> Matrix:
    return canonical_if_sparse(check_array(X, accept_sparse="csr", dtype=float, ensure_all_finite=finite))


def _pooled(X: Rows, X_target: Rows, random: np.random.RandomState) -> tuple[Matrix, np.ndarray]:
    """Random rows of both domains, and which are the target's. A copy would be held out beside its original."""
    samples = []
    for rows, other in permutations(map(_checked, (X, X_target))):
        if len(distinct := np.unique(copy_groups(rows, other))) < _FEWEST_ROWS:
            raise UserError(
                f"a density ratio needs {_FEWEST_ROWS} rows of each domain to train on, but one has {len(distinct)}"
            )
        samples.append(rows[random.permutation(distinct)[:_MOST_ROWS]])
    return stack(samples), np.repeat([False, True], [each.shape[0] for each in samples])


def _feature_maps(rows: Matrix, random: np.random.RandomState) -> Iterator[BaseEstimator]:
    if not isinstance(rows, np.ndarray):
        length = np.linalg.norm(rows.data) / math.sqrt(rows.shape[0]) or 1
        yield FunctionTransformer(_columns, kw_args={"used": np.unique(rows.indices), "length": length})
        return
    yield StandardScaler()
    if rows.shape[1] <= _WIDEST_QUADRATIC:
        yield make_pipeline(StandardScaler(), PolynomialFeatures(include_bias=False))
    if rows.shape[1] <= _WIDEST_CURVED:
        curved = Nystroem(n_components=min(100, len(rows) // 2), random_state=random.randint(2**31))
        yield make_pipeline(StandardScaler(), make_union("passthrough", curved))


def _columns(X: Matrix, used: np.ndarray, length: float) -> Matrix:
    return (X[:, used] if len(used) else X[:, :1]) / length


def _best_classifier(rows: Matrix, in_target: np.ndarray, random: np.random.RandomState) -> BaseEstimator:
    """The unfitted features and logistic model with the least log-loss on a third of the rows."""
    kept, held_out = train_test_split(
        np.arange(len(in_target)), test_size=1 / 3, stratify=in_target, random_state=random
    )
    found: list[tuple[float, Any]] = []
    for features in _feature_maps(rows, random):
        training, testing = features.fit_transform(rows[kept]), features.transform(rows[held_out])
        model, previous = LogisticRegression(warm_start=True), math.inf
        for cost in _COSTS:
            _fit_quietly(model.set_params(C=cost), training, in_target[kept])
            if (loss := log_loss(in_target[held_out], model.predict_proba(testing))) > previous:
                break
            found.append((previous := loss, make_pipeline(features, LogisticRegression(C=cost))))
    # A gain of one nat over all the rows could be chance, so the simplest model that comes so close is taken.
    least = min(loss for loss, _ in found)
    return next(classifier for loss, classifier in found if loss <= least + 1 / len(held_out))


def _log_ratios(classifier: BaseEstimator, rows: Matrix, in_target: np.ndarray, new: Matrix) -> np.ndarray:
    prior_odds = in_target.sum() / (~in_target).sum()
    return _fit_quietly(clone(classifier), rows, in_target).decision_function(new) - math.log(prior_odds)


def _fit_quietly(model: BaseEstimator, X: Matrix, y: np.ndarray) -> BaseEstimator:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # stopping early only smooths more
        return model.fit(X, y)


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
