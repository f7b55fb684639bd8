"""Any labels for skada's estimators, which take only numbers and read −1 as "no label"."""

import sys

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin

from pacda.core.types import Rows


def is_skada(estimator: BaseEstimator) -> bool:
    """Whether it, or a part of it, is one of skada's."""
    if (base := sys.modules.get("skada.base")) is None:  # it is optional, and importing it changes global settings
        return False
    kinds = base.BaseAdapter, base.BaseSelector, base.DAEstimator
    return any(isinstance(part, kinds) for part in [estimator, *estimator.get_params().values()])


class Numbered(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """An `estimator` that was fitted on each label's position in `classes`. Its other attributes show through."""

    def __init__(self, estimator: BaseEstimator, classes: np.ndarray) -> None:
        self.estimator = estimator
        self.classes = classes

    @property
    def classes_(self) -> np.ndarray:
        return self.classes

    def predict(self, X: Rows, **params: object) -> np.ndarray:
        return self.classes[np.asarray(self.estimator.predict(X, **params), dtype=int)]

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name in ("estimator", "fit"):  # a new fit would not number its labels
            raise AttributeError(name)
        return getattr(self.estimator, name)
