"""A second opinion on a batch's classes, which gives an estimate of any model's error without labels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import softmax
from scipy.stats import rankdata

from pacda.core.problem import Kind, Problem
from pacda.core.rows import dense
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.shift import calibration
from pacda.shift.ridge import Ridge

_PENALTY = 10.0


@stored("Witness", "numbers indicators terms coef centre spread slope offsets")
@dataclass(frozen=True)
class Witness:
    """A calibrated ridge regression, learned on the source, that reads each row relative to the rest of its batch.

    A number is replaced by its rank in the batch, and the terms' score is given the mean and the spread that it has
    on the source. So a drift that moves all rows alike, and misleads a model, does not mislead the witness.
    """

    numbers: np.ndarray
    indicators: np.ndarray
    terms: np.ndarray
    """The features of each kind that it reads. Whatever else a text is encoded as counts as terms."""
    coef: np.ndarray
    """A row for each of those features, and a column for each class."""
    centre: np.ndarray
    spread: float
    """Of the terms' out-of-fold scores on the source."""
    slope: float
    offsets: np.ndarray

    @classmethod
    def fit(cls, source: Problem, kinds: np.ndarray, seed: int) -> "Witness":
        """From labelled rows, whose labels are class numbers, and the kind of each feature."""
        X = source.rows
        used = np.arange(X.shape[1]) if isinstance(X, np.ndarray) else np.unique(np.r_[0, X.indices])
        numbers, indicators = (used[kinds[used] == kind] for kind in (Kind.NUMBER, Kind.INDICATOR))
        terms = np.setdiff1d(used, np.r_[numbers, indicators])
        ranks, others = _ranks(X[:, numbers]), X[:, np.r_[indicators, terms]]
        rows = sparse.hstack([ranks, others], format="csr") if sparse.issparse(X) else np.c_[ranks, others]
        coef, scores = Ridge(source.grouped().with_rows(rows), seed).on_source(_PENALTY)
        n_plain = len(numbers) + len(indicators)
        of_terms = calibration.moments(scores - rows[:, :n_plain] @ coef.T[:n_plain])
        return cls(numbers, indicators, terms, coef.T, *of_terms, *calibration.on_source(source, scores))

    def on_labelled_target(self, problem: Problem) -> "Witness":
        """Calibrated again, on the problem's labelled target rows."""
        scores = np.pad(
            self.scores(problem.between(problem.source.stop, len(problem.domains))), [(problem.source.stop, 0), (0, 0)]
        )
        slope, offsets = calibration.on_labelled_target(problem, scores)
        return replace(self, slope=slope, offsets=offsets)

    def scores(self, X: Matrix) -> np.ndarray:
        of_numbers, of_indicators, of_terms = np.split(self.coef, np.cumsum([len(self.numbers), len(self.indicators)]))
        mean, spread = calibration.moments(by_terms := X[:, self.terms] @ of_terms)
        aligned = self.centre + (by_terms - mean) * (self.spread / spread if spread > 1e-12 else 0)
        return _ranks(X[:, self.numbers]) @ of_numbers + X[:, self.indicators] @ of_indicators + aligned

    def probabilities(self, X: Matrix) -> np.ndarray:
        """For a whole batch, since each row's depend on the others."""
        return softmax(self.slope * self.scores(X) + self.offsets, axis=1)


def _ranks(X: Matrix) -> np.ndarray:
    """With mean 0, and variance 1 if there are no ties."""
    return np.sqrt(12) * ((rankdata(dense(X), axis=0) - 0.5) / X.shape[0] - 0.5)
