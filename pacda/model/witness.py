"""A second opinion on a batch's classes, which gives an estimate of any model's error without labels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import softmax
from scipy.stats import rankdata

from pacda.auto.trees import Trees, ensembles, tree_rows
from pacda.core.problem import Kind, Problem
from pacda.core.rows import dense
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.shift import calibration
from pacda.shift.ridge import Ridge

_PENALTY = 10.0
_FOREST_ROWS, _FOREST_FEATURES = 3000, 300


@stored("Witness", "numbers indicators terms coef centre spread slope offsets forest forest_slope")
@dataclass(frozen=True)
class CheckModel:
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
    forest: Trees | None = None
    """On the ranks and the indicators, where no linear rule can follow the classes."""
    forest_slope: float = 0.0

    @classmethod
    def fit(cls, source: Problem, kinds: np.ndarray, seed: int) -> "CheckModel":
        """From labelled rows, whose labels are class numbers, and the kind of each feature."""
        X = source.rows
        used = np.arange(X.shape[1]) if isinstance(X, np.ndarray) else np.unique(np.r_[0, X.indices])
        numbers, indicators = (used[kinds[used] == kind] for kind in (Kind.NUMBER, Kind.INDICATOR))
        terms = np.setdiff1d(used, np.r_[numbers, indicators])
        source = source.grouped().with_rows(_ranked(X, numbers, np.r_[indicators, terms]))
        coef, scores = (ridge := Ridge(source, seed)).on_source(_PENALTY)
        n_plain = len(numbers) + len(indicators)
        of_terms = calibration.moments(scores - source.rows[:, :n_plain] @ coef.T[:n_plain])
        found = calibration.on_source(source, scores)
        linear = cls(numbers, indicators, terms, coef.T, *of_terms, *found)
        if not 0 < n_plain <= _FOREST_FEATURES:
            return linear
        return linear._with_forest(source.with_rows(source.rows[:, :n_plain]), found.logits(scores), ridge.folds, seed)

    def _with_forest(self, source: Problem, logits: np.ndarray, folds: np.ndarray, seed: int) -> "CheckModel":
        """The forest's weight is the share of the linear rule's errors that it avoids, beyond sampling noise."""
        rows = np.random.default_rng(seed).permutation(len(folds))[:_FOREST_ROWS]
        held_out, kept = (source.take(np.sort(rows[(folds[rows] % 4 == 0) == side])) for side in (True, False))
        if min(len(held_out.classes), len(kept.classes)) < len(source.classes):
            return self
        columns, forest = np.arange(source.rows.shape[1]), ensembles(len(kept.y), len(kept.classes), seed)["forest"]
        forest = Trees.of([forest.fit(tree_rows(kept.rows, columns), kept.y, kept.weights)], columns)
        found = calibration.on_source(held_out, scores := forest.logits(held_out.rows))
        error = source.source_error(logits)
        if (gain := error - held_out.source_error(found.logits(scores)) - 1 / np.sqrt(len(held_out.y))) <= 0:
            return self
        share = float(gain / error)
        offsets = (1 - share) * self.offsets + share * found.offsets
        return replace(
            self, slope=(1 - share) * self.slope, offsets=offsets, forest=forest, forest_slope=share * found.slope
        )

    def on_labelled_target(self, problem: Problem) -> "CheckModel":
        """Calibrated again, on the problem's labelled target rows."""
        scores = self._scores(problem.between(problem.source.stop, len(problem.domains)))
        factor, offsets = calibration.on_labelled_target(problem, np.pad(scores, [(problem.source.stop, 0), (0, 0)]))
        return replace(self, slope=factor * self.slope, offsets=offsets, forest_slope=factor * self.forest_slope)

    def probabilities(self, X: Matrix) -> np.ndarray:
        """For a whole batch, since each row's depend on the others."""
        return softmax(self._scores(X) + self.offsets, axis=1)

    def _scores(self, X: Matrix) -> np.ndarray:
        plain = _ranked(X, self.numbers, self.indicators)
        of_plain, of_terms = np.split(self.coef, [plain.shape[1]])
        mean, spread = calibration.moments(by_terms := X[:, self.terms] @ of_terms)
        aligned = self.centre + (by_terms - mean) * self.spread * (1 / spread if spread > 1e-12 else 0)
        linear = self.slope * (plain @ of_plain + aligned)
        return linear + self.forest_slope * self.forest.logits(plain) if self.forest else linear


def _ranked(X: Matrix, numbers: np.ndarray, others: np.ndarray) -> Matrix:
    """The numbers' ranks, with mean 0 and variance 1 if there are no ties, and then the other features."""
    ranks = np.empty((X.shape[0], len(numbers)))
    for column, values in enumerate(dense(X[:, numbers]).T):  # ranking all at once takes six times their room
        ranks[:, column] = np.sqrt(12) * ((rankdata(values) - 0.5) / X.shape[0] - 0.5)
    return sparse.hstack([ranks, X[:, others]], format="csr") if sparse.issparse(X) else np.c_[ranks, X[:, others]]
