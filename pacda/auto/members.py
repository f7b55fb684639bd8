"""The members of AutoAdapt's vote that are other learners."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.validation import has_fit_parameter

from pacda.auto.features import DomainFeatures, minus
from pacda.auto.trees import LEAST_PROBABILITY
from pacda.auto.vote import Candidate, Linear, Member
from pacda.core.errors import AdaptationWarning, UserError
from pacda.core.groups import stratified_splits
from pacda.core.problem import Problem
from pacda.core.rows import times
from pacda.core.types import Matrix
from pacda.estimators.dalc import DALC
from pacda.estimators.pbda import PBDA
from pacda.selection.folds import Splits
from pacda.selection.search import ReverseSearchCV
from pacda.shift import calibration

_N_FOLDS = 3
_COSTS = (0.01, 0.1, 1, 10, 100, 1000)
PAC_BAYES: dict[str, Any] = {
    "PBDA": (PBDA, {"omega": [0.3, 3, 30], "A": [1, 30]}),
    "DALC": (DALC, {"B": [1, 10, 100], "C": [0.1, 1]}),
}


def source_only(problem: Problem, features: DomainFeatures, seed: int) -> tuple[Candidate, float | None]:
    """A logistic regression for the rows as given, and its cross-validated error. It standardises their numbers."""
    X, y, weights = problem.rows[problem.source], problem.y[problem.source], problem.weights[problem.source]
    centres, scales = _standardisation(X, features)
    X = minus(X, centres)
    X = X @ sparse.diags_array(1 / scales) if sparse.issparse(X) else np.divide(X, scales, out=X)
    models = [
        (LogisticRegression(warm_start=True, tol=1e-3), kept, held_out)
        for kept, held_out in source_folds(problem, seed)
    ]
    best_cost, best_loss, out_of_fold = 1.0, np.inf, None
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
            best_cost, best_loss, out_of_fold = cost, loss, found
        model = LogisticRegression(C=best_cost, max_iter=300).fit(X, y, weights)
    coef = _by_class(model.coef_) / scales
    member = Linear(coef, _by_class(model.intercept_) - coef @ centres, reads_features=False)
    logits = member.logits(problem.rows)
    if out_of_fold is None:
        return Candidate(member, logits), None
    logits[problem.source] = np.log(out_of_fold + 1e-12)
    return Candidate(member, logits), problem.source_error(logits)


def source_folds(problem: Problem, seed: int) -> Splits:
    """Folds of the rows that have weight, with every class in each. There are none if a class has one row."""
    y, rows = problem.y[problem.source], np.flatnonzero(problem.weights[problem.source])
    if (n_folds := min(_N_FOLDS, int(np.bincount(y[rows]).min()))) < 2:
        return []
    splits = stratified_splits(y[rows], problem.first_in_group[rows], n_folds, seed)
    return [(rows[kept], np.setdiff1d(np.arange(len(y)), rows[kept])) for kept, _ in splits]


def cross_fitted(
    problem: Problem, estimator: BaseEstimator, X: Matrix, as_member: Callable[[list[BaseEstimator]], Member], seed: int
) -> Candidate:
    """The mean of a fit to X on each fold, which gives out-of-fold logits at no further cost."""
    fitted, y, weights = [], problem.y, problem.weights
    logits = np.zeros((len(problem.domains), len(problem.classes)))
    for kept, held_out in source_folds(problem, seed):
        weighted = {"sample_weight": weights[kept]} if np.ptp(weights[kept]) else {}
        if weighted and not has_fit_parameter(estimator, "sample_weight"):
            raise UserError(f"the member {type(estimator).__name__} takes no sample_weight, which these sources need")
        fitted.append(clone(estimator).fit(X[kept], y[kept], **weighted))
        logits[held_out] = as_member(fitted[-1:]).logits(problem.rows[held_out])
    member = as_member(fitted)
    if problem.n_target:
        logits[problem.target] = member.logits(problem.rows[problem.target])
    return Candidate(member, logits)


@dataclass(frozen=True)
class Own:
    """A `Member` made of a user's classifier, as fitted on each fold. Only a pickle could store it."""

    fitted: list[BaseEstimator]
    offsets: np.ndarray | float = 0.0
    reads_features = False

    def logits(self, X: Matrix) -> np.ndarray:
        probabilities = np.mean([each.predict_proba(X) for each in self.fitted], axis=0)
        return np.log(probabilities + LEAST_PROBABILITY) + self.offsets

    def shifted(self, offsets: np.ndarray) -> "Own":
        return replace(self, offsets=self.offsets + offsets)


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
        warnings.simplefilter("ignore", AdaptationWarning)  # its scores are aligned below
        search.fit(source, problem.y[problem.source], target, sample_weight=problem.weights[problem.source])
    coef = _by_class(search.best_estimator_.coef_)
    member = Linear.calibrated(coef, calibration.on_target(problem, times(problem.rows, coef.T), shares))
    return Candidate(member, member.logits(problem.rows))


def _by_class(values: np.ndarray) -> np.ndarray:
    """scikit-learn keeps one row for two classes."""
    return np.concatenate([-values, values]) / 2 if len(values) == 1 else values
