"""Fitted linear models, and their weighted vote."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from pacda.estimators.classifier import Classifier
from pacda.shift.calibration import Calibration


@dataclass(frozen=True)
class Linear:
    """Log-probabilities, up to a constant. `coef` has a row per class."""

    coef: np.ndarray
    offsets: np.ndarray

    @classmethod
    def calibrated(cls, coef: np.ndarray, calibration: Calibration) -> "Linear":
        return cls(calibration.slope * coef, calibration.offsets)

    def logits(self, X: Any) -> np.ndarray:
        return X @ self.coef.T + self.offsets


@dataclass(frozen=True)
class Vote:
    """A weighted mean of the members' log-probabilities. "source_only" reads the rows as given."""

    members: dict[str, Linear]
    weights: dict[str, float]

    def logits(self, X: Any, features: Any) -> np.ndarray:
        return np.sum(
            [
                weight * self.members[name].logits(X if name == "source_only" else features)
                for name, weight in self.weights.items()
                if weight
            ],
            axis=0,
        )

    def __str__(self) -> str:
        return ", ".join(f"{name} {weight:.0%}" for name, weight in self.weights.items() if weight >= 0.005)


class LogitClassifier(Classifier):
    """A classifier whose scores are log-probabilities."""

    _many_classes = True

    @abstractmethod
    def _logits(self, X: Any) -> np.ndarray: ...

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of `classes_[1]`, or with more classes a log-probability for each, up to a constant."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated on the source, and so usually too sure on the target."""
        return softmax(self._logits(X), axis=1)
