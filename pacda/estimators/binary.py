"""What every two-class learner has in common."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags


class BinaryClassifier(ClassifierMixin, BaseEstimator, ABC):
    """Predicts by the sign of `decision_function`, on dense or sparse rows."""

    __metadata_request__fit: ClassVar = {"sample_domain": True}
    classes_: np.ndarray

    @abstractmethod
    def check_params(self) -> None:
        """Raise ValueError if a parameter has a value that `fit` would refuse."""

    @abstractmethod
    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each row, positive for `classes_[1]`."""

    def predict(self, X: Any) -> np.ndarray:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags
