"""A weighted vote of log-probabilities: its members, and how it is put together."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator

from pacda.auto import thresholds
from pacda.core.rows import times
from pacda.core.stored import stored
from pacda.core.types import Matrix, Rows
from pacda.estimators.classifier import Classifier
from pacda.shift.calibration import Calibration
from pacda.shift.ridge import Scored


class Member(ABC):
    """A fitted model that can vote. Each kind is a frozen dataclass, and adds its field `offsets` to its logits."""

    reads_features = False
    """Whether it takes the learned features, and not the rows as they were given."""

    @abstractmethod
    def logits(self, X: Matrix) -> np.ndarray:
        """Log-probabilities, up to a constant, with a column per class."""

    def shifted(self: Any, offsets: np.ndarray) -> "Member":
        return replace(self, offsets=self.offsets + offsets)


@stored("Linear", "coef offsets reads_features")
@dataclass(frozen=True)
class Linear(Member):
    """A linear model. `coef` has a row per class."""

    coef: np.ndarray
    offsets: np.ndarray
    reads_features: bool = True

    @classmethod
    def calibrated(cls, coef: np.ndarray, calibration: Calibration) -> "Linear":
        return cls(calibration.slope * coef, calibration.offsets)

    def logits(self, X: Matrix) -> np.ndarray:
        return times(X, self.coef.T) + self.offsets


@dataclass(frozen=True)
class UserMember(Member):
    """The mean of a user's classifier, as fitted on each fold. Only a pickle could store it."""

    fitted: list[BaseEstimator]
    offsets: np.ndarray | float = 0.0

    def logits(self, X: Matrix) -> np.ndarray:
        probabilities = np.mean([each.predict_proba(X) for each in self.fitted], axis=0)
        return np.log(probabilities + thresholds.LEAST_PROBABILITY) + self.offsets


@stored("Vote", "members weights")
@dataclass(frozen=True)
class Vote:
    """A weighted mean of the members' log-probabilities."""

    members: dict[str, Member]
    weights: dict[str, float]

    def logits(self, X: Matrix, features: Matrix) -> np.ndarray:
        voters = [(weight, self.members[name]) for name, weight in self.weights.items() if weight]
        return np.sum([weight * each.logits(features if each.reads_features else X) for weight, each in voters], axis=0)

    def __str__(self) -> str:
        return ", ".join(f"{name} {weight:.0%}" for name, weight in self.weights.items() if weight >= 0.005)


class CrossFitted(NamedTuple):
    """A member, and its logits on each of the problem's rows, from a fit that did not see that row's label."""

    member: Member
    logits: np.ndarray

    @classmethod
    def linear(cls, model: Scored, calibration: Calibration) -> "CrossFitted":
        return cls(Linear.calibrated(model.coef, calibration), calibration.logits(model.scores))


class VoteBuilder:
    """A vote while AutoAdapt's steps add to it, and what they have to tell the user."""

    def __init__(self, members: dict[str, CrossFitted], weights: dict[str, float], notes: list[str]) -> None:
        self.members, self.notes = members, notes
        self.weights = weights  # relative, and 0 for a member that has none here
        self.warnings: list[str] = []
        self.adapted = False
        self.is_closed = False  # to any further member that is learned from the unlabelled target

    def build(self) -> Vote:
        weights = {name: self.weights.get(name, 0.0) / sum(self.weights.values()) for name in self.members}
        return Vote({name: each.member for name, each in self.members.items()}, weights)

    def logits(self) -> np.ndarray:
        """The vote's, on each of the problem's rows."""
        return np.sum([weight * self.members[name].logits for name, weight in self.build().weights.items()], axis=0)

    def mean_probabilities(self, rows: slice) -> np.ndarray:
        return softmax(self.logits()[rows], axis=1).mean(axis=0)

    def shift(self, offsets: np.ndarray) -> None:
        """Add these to the logits of every member so far."""
        for name, (member, logits) in self.members.items():
            self.members[name] = CrossFitted(member.shifted(offsets), logits + offsets)
        self.adapted = True

    def add(self, members: dict[str, CrossFitted], share: float) -> None:
        """Add members, which divide this share of the vote evenly."""
        self.weights = {name: (1 - share) * weight for name, weight in self.build().weights.items()}
        self.weights |= dict.fromkeys(members, share / len(members))
        self.members |= members
        self.adapted |= bool(share > 0)

    def warn_of_no_transfer(self, reason: str) -> None:
        self.warnings.append(f"Nothing seems to transfer: {reason}. Fell back on the labelled rows alone.")


class LogitClassifier(Classifier):
    """A classifier whose scores are log-probabilities."""

    many_classes = True

    @abstractmethod
    def _logits(self, X: Rows) -> np.ndarray: ...

    def decision_function(self, X: Rows) -> np.ndarray:
        """The log-odds of `classes_[1]`, or with more classes a log-probability for each, up to a constant."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict_proba(self, X: Rows) -> np.ndarray:
        """Calibrated on the source, and so usually too sure on the target."""
        return softmax(self._logits(X), axis=1)


def by_class(values: np.ndarray) -> np.ndarray:
    """Weights or intercepts with a row for each class. For two classes, scikit-learn keeps only their difference."""
    return np.concatenate([-values, values]) / 2 if len(values) == 1 else values
