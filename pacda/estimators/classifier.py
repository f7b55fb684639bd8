"""What every learner has in common."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags


class Classifier(ClassifierMixin, BaseEstimator, ABC):
    """Predicts from `decision_function`, on dense or sparse rows."""

    __metadata_request__fit: ClassVar = {"sample_domain": True}
    _many_classes: ClassVar[bool] = False
    classes_: np.ndarray

    @abstractmethod
    def check_params(self) -> None:
        """Raise ValueError if a parameter has a value that `fit` would refuse."""

    @abstractmethod
    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each row that is positive for `classes_[1]`, or with more classes a score for each."""

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = self._many_classes
        return tags
