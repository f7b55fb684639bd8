"""A majority vote of a grid's best cells."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils.validation import check_is_fitted

from pacda.selection.fitting import Cell, configured, fit_one


class Committee(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Fits `estimator` with each of the `cells`. A tied vote goes to the earlier cell."""

    def __init__(self, estimator: BaseEstimator, cells: Sequence[Cell]) -> None:
        self.estimator = estimator
        self.cells = cells

    def fit(self, X: Any, y: np.ndarray, X_target: Any = None, **weights: np.ndarray) -> Self:
        self.estimators_ = [fit_one(configured(self.estimator, cell), X, y, X_target, **weights) for cell in self.cells]
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the votes."""
        check_is_fitted(self, "estimators_")
        votes = [np.asarray(member.predict(X))[:, None] == self.classes_ for member in self.estimators_]
        return np.average(votes, axis=0, weights=1 + 1e-3 * 0.5 ** np.arange(len(votes)))

    def decision_function(self, X: Any) -> np.ndarray:
        shares = self.predict_proba(X)
        return shares[:, 1] - shares[:, 0] if len(self.classes_) == 2 else shares

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    @property
    def n_features_in_(self) -> int:
        return self.estimators_[0].n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimators_[0].feature_names_in_
