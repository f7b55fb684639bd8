"""A column of your own: `pacda run examples/own_column.yaml`.

Any scikit-learn classifier will do. If its `fit` takes `X_target`, it gets the unlabelled target rows there,
and its grid is searched by reverse validation.
"""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

from pacda.core.rows import stack


class SelfTraining(ClassifierMixin, BaseEstimator):
    """Logistic regression, refitted with the `share` of the target that it is surest of."""

    def __init__(self, C: float = 1.0, share: float = 0.5) -> None:
        self.C = C
        self.share = share

    def fit(self, X, y, X_target=None):
        self.model_ = LogisticRegression(C=self.C).fit(X, y)
        if X_target is not None:
            confidence = self.model_.predict_proba(X_target).max(axis=1)
            surest = X_target[confidence >= np.quantile(confidence, 1 - self.share)]
            self.model_.fit(stack([X, surest]), np.concatenate([y, self.model_.predict(surest)]))
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        return self.model_.predict(X)
