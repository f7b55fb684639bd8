"""The domain classifier: how well it tells the domains apart, its density ratio, and from that an estimate of β_q."""

import math
import warnings
from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np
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
from sklearn.utils import check_array, check_random_state

from pacda.core.errors import UserError
from pacda.core.frames import matched_to
from pacda.core.groups import copy_groups
from pacda.core.rows import array_output, canonical_if_sparse, stack
from pacda.core.types import Matrix, Rows, Seed

_COSTS = (1e-3, 1e-2, 0.1, 1, 10, 100)
_FEWEST_ROWS, _MOST_ROWS = 10, 20_000  # of each domain, to fit a density ratio to
_MOST_ROWS_TO_COMPARE = 2000  # of each domain, to measure how well they can be told apart
_WIDEST_QUADRATIC, _WIDEST_CURVED = 20, 200  # the most columns on which quadratic and RBF features are tried
_TOP = 0.99  # this quantile of the ratio stands for its supremum, which would be one noisy row's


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
    source, target = _samples(X, matched_to(X, X_target, "X_target"), random)
    rows, m = stack([source, target]), source.shape[0]
    in_target, logs = np.arange(rows.shape[0]) >= m, np.empty(rows.shape[0])
    classifier = _best_classifier(rows, in_target, random)
    for kept, held_out in KFold(5, shuffle=True, random_state=random).split(rows):
        logs[held_out] = _log_ratios(classifier, rows[kept], in_target[kept], rows[held_out])

    # Every row, from either domain, carries some of the source's mass.
    log_masses = -np.logaddexp(math.log(m), math.log(target.shape[0]) + logs)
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
    source, target = _samples(X, X_target, random)
    rows = stack([source, target])
    in_target = np.arange(rows.shape[0]) >= source.shape[0]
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


def _samples(X: Rows, X_target: Rows, random: np.random.RandomState) -> Iterator[Matrix]:
    """Each domain's rows in random order, without copies, which would be held out beside their originals."""
    for rows, other in permutations(map(_checked, (X, X_target))):
        if len(distinct := np.unique(copy_groups(rows, other))) < _FEWEST_ROWS:
            raise UserError(
                f"a density ratio needs {_FEWEST_ROWS} rows of each domain to train on, but one has {len(distinct)}"
            )
        yield rows[random.permutation(distinct)[:_MOST_ROWS]]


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
