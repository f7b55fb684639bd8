"""A majority vote of a grid's best cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils.validation import check_is_fitted

from pacda.core.problem import Problem
from pacda.core.stored import stored
from pacda.core.types import Rows
from pacda.selection.fitting import Cell, configured, fit_one


@stored("Committee", "estimators_ classes_ has_soft_scores_")
@dataclass(eq=False, repr=False)
class Committee(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Fits `estimator` with each of the `cells`. A tied vote goes to the earlier cell."""

    estimator: BaseEstimator
    cells: Sequence[Cell]

    def fit(self, X: Rows, y: ArrayLike, X_target: Rows | None = None, **arguments: Any) -> Self:
        return self.fit_problem(Problem.of(X, y, X_target, **arguments).pooled())

    def fit_problem(self, problem: Problem) -> Self:
        self.estimators_ = [fit_one(configured(self.estimator, cell), problem) for cell in self.cells]
        self.classes_, self.has_soft_scores_ = problem.classes, True
        return self

    def predict_proba(self, X: Rows) -> np.ndarray:
        """The mean of the members' probabilities. Where the majority is for another class, the two swap theirs."""
        check_is_fitted(self, "estimators_")
        votes = [np.asarray(member.predict(X))[:, None] == self.classes_ for member in self.estimators_]
        shares = np.average(votes, axis=0, weights=1 + 1e-3 * 0.5 ** np.arange(len(votes)))
        if not self.has_soft_scores_:
            return shares
        found = np.mean(
            [_probabilities(member, X, own) for member, own in zip(self.estimators_, votes, strict=True)], axis=0
        )
        found += 1e-9 * (shares - found)  # the votes break a tie
        rows, likeliest, elected = np.arange(len(found)), found.argmax(axis=1), shares.argmax(axis=1)
        found[rows, likeliest], found[rows, elected] = found[rows, elected], found[rows, likeliest]
        return found

    def decision_function(self, X: Rows) -> np.ndarray:
        shares = self.predict_proba(X)
        return shares[:, 1] - shares[:, 0] if len(self.classes_) == 2 else shares

    def predict(self, X: Rows) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    @property
    def n_features_in_(self) -> int:
        return self.estimators_[0].n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimators_[0].feature_names_in_


def _probabilities(member: BaseEstimator, X: Rows, votes: np.ndarray) -> np.ndarray:
    """A member without any has its scores taken for log-odds, or else only its votes."""
    if hasattr(member, "predict_proba"):
        return member.predict_proba(X)
    if not hasattr(member, "decision_function"):
        return votes
    scores = np.asarray(member.decision_function(X))
    return softmax(np.c_[-scores, scores] / 2 if scores.ndim == 1 else scores, axis=1)
