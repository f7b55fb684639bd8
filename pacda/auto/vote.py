"""The members of a weighted vote, the vote, and what each of AutoAdapt's stages hands to the next."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from pacda.core.rows import times
from pacda.core.stored import stored
from pacda.core.types import Matrix, Rows
from pacda.estimators.classifier import Classifier
from pacda.shift.calibration import Calibration


class Member(Protocol):
    """A fitted model that can vote."""

    @property
    def reads_features(self) -> bool:
        """Whether it takes the learned features, and not the rows as they were given."""

    def logits(self, X: Matrix) -> np.ndarray:
        """Log-probabilities, up to a constant, with a column per class."""

    def shifted(self, offsets: np.ndarray) -> "Member":
        """A copy with these added to its logits."""


class Candidate(NamedTuple):
    member: Member
    logits: np.ndarray
    """On each of the problem's rows, from a fit that did not see that row's label."""

    def shifted(self, offsets: np.ndarray) -> "Candidate":
        return Candidate(self.member.shifted(offsets), self.logits + offsets)


@stored("Linear", "coef offsets reads_features")
@dataclass(frozen=True)
class Linear:
    """A linear `Member`. `coef` has a row per class."""

    coef: np.ndarray
    offsets: np.ndarray
    reads_features: bool = True

    @classmethod
    def calibrated(cls, coef: np.ndarray, calibration: Calibration) -> "Linear":
        return cls(calibration.slope * coef, calibration.offsets)

    def logits(self, X: Matrix) -> np.ndarray:
        return times(X, self.coef.T) + self.offsets

    def shifted(self, offsets: np.ndarray) -> "Linear":
        return replace(self, offsets=self.offsets + offsets)


@stored("Vote", "members weights")
@dataclass(frozen=True)
class Vote:
    """A weighted mean of the members' log-probabilities."""

    members: dict[str, Member]
    weights: dict[str, float]

    def logits(self, X: Matrix, features: Matrix) -> np.ndarray:
        voters = [(weight, self.members[name]) for name, weight in self.weights.items() if weight]
        return np.sum([weight * each.logits(features if each.reads_features else X) for weight, each in voters], axis=0)

    def shifted(self, offsets: np.ndarray) -> "Vote":
        return replace(self, members={name: each.shifted(offsets) for name, each in self.members.items()})

    def __str__(self) -> str:
        return ", ".join(f"{name} {weight:.0%}" for name, weight in self.weights.items() if weight >= 0.005)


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


class Outcome(NamedTuple):
    candidates: dict[str, Candidate]
    weights: dict[str, float]
    """Relative, of the candidates that vote. Target labels may give the others a weight too."""
    shares: np.ndarray
    """The target's class shares."""
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    adapted: bool = False

    @property
    def vote(self) -> Vote:
        weights = {name: self.weights.get(name, 0.0) / sum(self.weights.values()) for name in self.candidates}
        return Vote({name: each.member for name, each in self.candidates.items()}, weights)

    @property
    def logits(self) -> np.ndarray:
        """The vote's, on each of the problem's rows."""
        return np.sum([weight * self.candidates[name].logits for name, weight in self.vote.weights.items()], axis=0)

    def shifted(self, offsets: np.ndarray) -> "Outcome":
        candidates = {name: each.shifted(offsets) for name, each in self.candidates.items()}
        return self._replace(candidates=candidates, adapted=True)

    def joined(self, candidates: dict[str, Candidate], share: float) -> "Outcome":
        """With these candidates, which divide this share of the vote evenly."""
        weights = {name: (1 - share) * weight for name, weight in self.vote.weights.items()}
        weights |= dict.fromkeys(candidates, share / len(candidates))
        return self._replace(
            candidates=self.candidates | candidates, weights=weights, adapted=self.adapted or share > 0
        )

    def noting(self, *notes: str) -> "Outcome":
        return self._replace(notes=(*self.notes, *notes))

    def doubting(self, doubt: str) -> "Outcome":
        return self._replace(doubts=(*self.doubts, doubt))
