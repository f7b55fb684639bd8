"""What every learner has in common."""

import warnings
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from pacda.core.rows import typed_labels

_BY_CHANCE = 1e-3


class AdaptationWarning(UserWarning):
    """A learner has a reason to doubt its adapted model."""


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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that it gets right."""
        return super().score(X, typed_labels(y), sample_weight)

    def _warn_of_collapse(self, y: np.ndarray, target_scores: np.ndarray) -> None:
        """Pseudo-labels can draw the whole target into one class. With few rows, or a rare class, so can chance."""
        predicted = self.classes_[(target_scores > 0).astype(int)]
        if len(set(predicted)) == 1 and np.mean(y == predicted[0]) ** len(predicted) < _BY_CHANCE:
            warnings.warn(
                f"{type(self).__name__} puts the whole target in the class {predicted[0]}. Unless you expect that, "
                "try other hyperparameters, or compare with a learner that does not adapt.",
                AdaptationWarning,
                stacklevel=3,
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = self._many_classes
        return tags
