"""The one value that all evidence is computed from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from pacda.core.ledger import HashedRows


@dataclass(frozen=True)
class Predictions:
    """What a classifier makes of some rows, in a few numbers for each. Classes are numbered from 0."""

    predicted: np.ndarray
    """The decisions, exactly as `predict` gives them."""
    hashes: np.ndarray
    """A hash of each row's features, made as in the classifier's ledger."""
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    scores: np.ndarray | None = None
    """A column for each class, which ranks the rows."""
    probabilities: np.ndarray | None = None
    source_only: np.ndarray | None = None
    """The decisions of a model that does not adapt."""
    votes: np.ndarray | None = None
    """The share of a posterior's voters for the class that a certificate is about."""
    kl: float = 0.0
    """That posterior's divergence from its prior."""
    chance_of_equal: float = 0.0
    """The chance that two rows are equal if the columns are independent. Far more equal rows than that are copies."""
    n_blank: int = 0
    """How many more rows the file has, which were left out for having no label."""

    def __len__(self) -> int:
        return len(self.predicted)

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """The parts' rows, one after another. A field that is None in any part is None in the whole."""
        columns = {each.name: [getattr(part, each.name) for part in parts] for each in fields(cls)}
        del columns["kl"], columns["chance_of_equal"], columns["n_blank"]
        whole = {name: None if any(a is None for a in each) else np.concatenate(each) for name, each in columns.items()}
        return replace(parts[0], n_blank=sum(part.n_blank for part in parts), **whole)  # type: ignore[arg-type]

    @property
    def confidence(self) -> np.ndarray:
        """The probability of each decision. Without probabilities, how far its score is above the other classes'."""
        by_class = np.asarray(self.scores if self.probabilities is None else self.probabilities)
        return by_class[np.arange(len(self)), self.predicted]

    @property
    def hashed(self) -> HashedRows:
        return HashedRows(self.hashes, self.labels, self.weights, self.groups)

    def wrong(self, positive: int | None = None) -> np.ndarray:
        """Marks the errors, or those in telling one class from the others. A missing label, −1, is an error."""
        assert self.labels is not None
        if positive is None:
            return self.predicted != self.labels
        return ((self.predicted == positive) != (self.labels == positive)) | (self.labels < 0)

    def gibbs_errors(self, positive: int) -> np.ndarray:
        """W, the chance that a voter errs on each row. Without labels, only its disagreement means anything."""
        assert self.votes is not None
        if self.labels is None:
            return self.votes
        return np.where(self.labels < 0, 1, np.where(self.labels == positive, 1 - self.votes, self.votes))
