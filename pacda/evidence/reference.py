"""What a model keeps of its domains, so that a batch can be checked without their files. It holds no row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.base import BaseEstimator

from pacda.auto.trees import TreeExportError, Trees, checked_trees, ensembles, tree_rows
from pacda.core.problem import Kind, Problem
from pacda.core.rows import canonical, dense, take
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.encoding.encoder import Encoder
from pacda.evidence.score import leads
from pacda.evidence.summaries import FEWEST_ROWS, Values, column_values, kinds_and_columns, summary
from pacda.io.table import Table
from pacda.shift import calibration
from pacda.shift.ridge import Ridge

_MOST_ROWS, _MOST_PROBED, _MOST_GROUPS = 10_000, 2000, 200
_PENALTY = 10.0
_FOREST_ROWS, _FOREST_FEATURES = 3000, 300


@stored("Witness", "numbers indicators terms coef centre spread slope offsets forest forest_slope")
@dataclass(frozen=True)
class CheckModel:
    """A second classifier, whose disagreement with a model estimates that model's error without labels.

    It is a calibrated ridge regression, learned on the source, that reads each row relative to the rest of its batch.
    A number is replaced by its rank in the batch, and the terms' score is given the mean and the spread that it has
    on the source. So a drift that moves all rows alike, and misleads a model, does not mislead this one.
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
        try:
            forest = checked_trees(
                [forest.fit(tree_rows(kept.rows, columns), kept.y, kept.weights)], columns, kept.rows
            )
        except TreeExportError:
            return self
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


@stored(
    "Reference", "source target reliance predicted probabilities calibration error latest_error", witness="check_model"
)
@dataclass(frozen=True)
class Reference:
    check_model: CheckModel | None
    """Without one, the estimate rests on the model's own probabilities, if it has a `calibration`."""
    source: list[Any]
    target: list[Any]
    """A `NumberSummary` or a `TokenSummary` for each of `column_names`."""
    reliance: np.ndarray | None
    """Each column's share of what moves the model's scores. For a wrapped classifier it is not known."""
    predicted: np.ndarray
    """How many of some source rows the model gives to each class."""
    probabilities: np.ndarray | None = None
    """Those of some source rows, from which a decision rule's class shares follow."""
    calibration: tuple[float, np.ndarray] | None = None
    """The slope and the offsets that correct the model's log-probabilities."""
    error: float | None = None
    """A wrapped classifier's, on its reference."""
    latest_error: float = 0.0
    """What an updated model expects of itself on the last batch that it learned from."""

    def __post_init__(self) -> None:
        shares = np.zeros(len(self.source)) if self.reliance is None else self.reliance
        if shares.shape != (len(self.source),) or not ((shares >= 0) & (shares <= 1)).all():
            raise ValueError("the summaries do not match the columns")
        shape = self.check_model.offsets.shape if self.check_model else self.predicted.shape
        if self.predicted.shape != shape or (self.predicted < 0).any() or not self.predicted.any():
            raise ValueError("the summaries do not match the classes")

    def opinions(self, X: Matrix, probabilities: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
        """The model's own probabilities and the check model's. Where one is lacking, the other stands for both."""
        if self.check_model:
            second = self.check_model.probabilities(X)
            return second if probabilities is None else probabilities, second
        if probabilities is None or not self.calibration:
            return None
        return (own := calibrated(probabilities, self.calibration)), own

    @classmethod
    def of(
        cls,
        labelled: Sequence[Table],
        target: list[Values],
        problem: Problem,
        encoder: Encoder,
        estimator: BaseEstimator,
        seed: int,
    ) -> "Reference":
        """From the labelled rows' tables, the target's `column_values`, and the encoded problem.

        Where the target's class shares were stated, the source is taken at those shares.
        """
        random = np.random.default_rng(seed)
        shares = getattr(estimator, "estimator", estimator).get_params().get("target_shares")
        stated = shares is not None and not isinstance(shares, str)
        weights = problem.source_weights_at(np.maximum(shares, 1e-3)) if stated else problem.weights[problem.source]
        order = random.permutation(problem.source.stop)
        order = order[weights[order] > 0]
        # Ranks and summaries count rows, so rows are kept in proportion to their weights.
        weights = weights / np.quantile(weights[order], 0.95)
        firsts = order[np.unique(problem.y[order], return_index=True)[1]]  # so that no class is lost
        order = order[random.random(len(order)) < weights[order]]
        rows = np.union1d(order[:_MOST_ROWS], firsts)
        weights = np.maximum(weights[rows], 1)
        source = Problem((take(problem.X, rows),), problem.y[rows], np.zeros(len(rows), int), weights)
        kinds, columns = kinds_and_columns(encoder, source.rows.shape[1])
        check_model = CheckModel.fit(source, kinds, seed)
        if problem.n_target_labels >= FEWEST_ROWS:
            check_model = check_model.on_labelled_target(problem)

        ends = np.cumsum([0, *map(len, labelled)])
        parts = (rows[(start <= rows) & (rows < stop)] - start for start, stop in pairwise(ends))
        tables = [table.take(own) for table, own in zip(labelled, parts, strict=True) if len(own)]
        ours, theirs = (list(map(summary, each)) for each in (column_values(encoder, tables), target))
        scores = leads(estimator.decision_function(probed := take(problem.X, order[:_MOST_PROBED])))
        predicted = np.bincount(scores.argmax(axis=1), minlength=len(problem.classes))
        kept = some_probabilities(estimator.predict_proba(probed)) if hasattr(estimator, "predict_proba") else None
        return cls(check_model, ours, theirs, _reliance(estimator, probed, scores, columns), predicted, kept)


def some_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Those of a thousand rows or fewer, evenly spaced in the order of the last class's."""
    return probabilities[np.argsort(probabilities[:, -1])][:: 1 + (len(probabilities) - 1) // 1000].astype(np.float32)


def calibrated(probabilities: np.ndarray, calibration: tuple[float, np.ndarray]) -> np.ndarray:
    slope, offsets = calibration
    return softmax(slope * log_probabilities(probabilities) + offsets, axis=1)


def log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Centred in each row. A probability of 0, as a forest or a rounded file gives, counts as a small one."""
    logits = np.log(probabilities + 1e-4)
    return logits - logits.mean(axis=1, keepdims=True)


def _reliance(estimator: BaseEstimator, X: Matrix, scores: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Permutation importance, in one call of the model: each of the shuffled rows takes one column from the next row.

    In a very wide table it takes several, which then share their importance.
    """
    n_columns = columns.max() + 1
    if n_columns == 1:
        return np.ones(1)
    n_groups = min(n_columns, _MOST_GROUPS, X.shape[0])
    groups, rows = np.arange(X.shape[0]) % n_groups, canonical(X)
    change = (rows[np.roll(np.arange(X.shape[0]), -1)] - rows).tocoo()
    change.data *= columns[change.col] % n_groups == groups[change.row]
    changed = canonical(rows + change)
    moves = leads(estimator.decision_function(changed if sparse.issparse(X) else dense(changed))) - scores
    found = (np.bincount(groups, np.abs(moves).mean(axis=1)) / np.bincount(groups))[np.arange(n_columns) % n_groups]
    return found / (found.sum() or 1)
