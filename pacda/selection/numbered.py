"""Any labels for skada's estimators, which take only numbers and read −1 as "no label"."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin


def is_skada(estimator: BaseEstimator) -> bool:
    """Whether it, or a part of it, is one of skada's."""
    parts = [estimator, *estimator.get_params().values()]
    return any(cls.__module__.startswith("skada.") for part in parts for cls in type(part).__mro__)


class Numbered(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """An `estimator` that was fitted on each label's position in `classes`. Its other attributes show through."""

    def __init__(self, estimator: BaseEstimator, classes: np.ndarray) -> None:
        self.estimator = estimator
        self.classes = classes

    @property
    def classes_(self) -> np.ndarray:
        return self.classes

    def predict(self, X: Any, **params: Any) -> np.ndarray:
        return self.classes[np.asarray(self.estimator.predict(X, **params), dtype=int)]

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("estimator", "fit"):  # a new fit would not number its labels
            raise AttributeError(name)
        return getattr(self.estimator, name)
