"""The members of AutoAdapt's vote that are other learners."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from pacda.auto.features import DomainFeatures, minus
from pacda.auto.vote import Candidate, Linear
from pacda.core.copies import stratified_splits
from pacda.core.problem import Problem
from pacda.core.types import Matrix
from pacda.estimators.dalc import DALC
from pacda.estimators.pbda import PBDA
from pacda.selection.search import ReverseSearchCV
from pacda.shift import calibration

_COSTS = (0.01, 0.1, 1, 10, 100, 1000)
PAC_BAYES: dict[str, Any] = {
    "PBDA": (PBDA, {"omega": [0.3, 3, 30], "A": [1, 30]}),
    "DALC": (DALC, {"B": [1, 10, 100], "C": [0.1, 1]}),
}


def source_only(problem: Problem, features: DomainFeatures, seed: int) -> tuple[Linear, float | None]:
    """A logistic regression for the rows as given, and its cross-validated error. It standardises their numbers."""
    X, y, weights = problem.rows[problem.source], problem.y[problem.source], problem.weights[problem.source]
    centres, scales = _standardisation(X, features)
    X = minus(X, centres) @ sparse.diags_array(1 / scales)
    n_folds = min(3, int(np.bincount(y[weights > 0]).min()))
    folds = stratified_splits(y, problem.first_copies[problem.source], n_folds, seed) if n_folds > 1 else []
    models = [(LogisticRegression(warm_start=True, tol=1e-3), kept, held_out) for kept, held_out in folds]
    best_cost, best_loss, error = 1.0, np.inf, None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for cost in _COSTS if models else ():
            found = np.zeros(problem.one_hot[problem.source].shape)
            for model, kept, held_out in models:
                found[held_out] = (
                    model.set_params(C=cost).fit(X[kept], y[kept], weights[kept]).predict_proba(X[held_out])
                )
            if (loss := log_loss(y, found, sample_weight=weights)) > best_loss:
                break
            best_cost, best_loss, error = cost, loss, problem.source_error(found)
        model = LogisticRegression(C=best_cost, max_iter=300).fit(X, y, weights)
    coef = _by_class(model.coef_) / scales
    return Linear(coef, _by_class(model.intercept_) - coef @ centres, reads_features=False), error


def _standardisation(X: Matrix, features: DomainFeatures) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and scale. Counts and indicators keep theirs, or a rare one would be magnified."""
    centres, scales, numbers = np.zeros(X.shape[1]), np.ones(X.shape[1]), features.numbers_
    is_measure = ((X[:, numbers] != 0) != (X[:, numbers] == 1)).sum(axis=0) > 0
    centres[numbers] = features.centre_ * is_measure
    scales[numbers] = np.where(is_measure, features.spread_ / np.sqrt(len(numbers)), 1)
    return centres, scales


def pac_bayes(name: str, problem: Problem, shares: np.ndarray, seed: int) -> Candidate:
    """PBDA or DALC on the learned features, tuned by reverse validation."""
    learner, grid = PAC_BAYES[name]
    source, target = problem.rows[problem.source], problem.rows[problem.target]
    search = ReverseSearchCV(
        learner(fit_intercept=True, solver="converged", max_iter=50), grid, cv=3, random_state=seed
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        search.fit(source, problem.y[problem.source], target, sample_weight=problem.weights[problem.source])
    coef = _by_class(search.best_estimator_.coef_)
    member = Linear.calibrated(coef, calibration.on_target(problem, problem.rows @ coef.T, shares))
    return Candidate(member, member.logits(problem.rows[problem.labelled_target]))


def _by_class(values: np.ndarray) -> np.ndarray:
    """scikit-learn keeps one row for two classes."""
    return np.concatenate([-values, values]) / 2 if len(values) == 1 else values
