"""Gradient boosting as a column that can also take text."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline, make_pipeline

from pacda.core.rows import dense
from pacda.core.types import Matrix


class CommonestColumns(TransformerMixin, BaseEstimator):
    """Of sparse rows, the `n_columns` that are most often non-zero, made dense. Dense rows pass whole."""

    def __init__(self, n_columns: int = 500) -> None:
        self.n_columns = n_columns

    def fit(self, X: Matrix, y: np.ndarray | None = None) -> Self:
        commonest = np.argsort(-np.asarray((X != 0).sum(axis=0)).ravel(), kind="stable")
        self.columns_ = np.sort(commonest[: self.n_columns if sparse.issparse(X) else None])
        return self

    def transform(self, X: Matrix) -> np.ndarray:
        return dense(X[:, self.columns_])


def boosting() -> Pipeline:
    """scikit-learn's boosted trees at their defaults. They need dense rows, and a whole vocabulary is too wide."""
    return make_pipeline(CommonestColumns(), HistGradientBoostingClassifier())
