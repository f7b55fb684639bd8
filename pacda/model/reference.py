"""What a model keeps of its domains, so that a batch can be checked without their files. It holds no row."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from pacda.core.problem import Problem
from pacda.core.rows import canonical, dense, take
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.encoding.encoder import Encoder
from pacda.evidence.score import leads
from pacda.evidence.summaries import FEWEST_ROWS, Values, summary
from pacda.io.table import Table
from pacda.model.columns import column_values, kinds_and_columns
from pacda.model.witness import CheckModel

_MOST_ROWS, _MOST_PROBED, _MOST_GROUPS = 10_000, 2000, 200


@stored("Reference", "witness source target reliance predicted")
@dataclass(frozen=True)
class Reference:
    witness: CheckModel
    source: list[Any]
    target: list[Any]
    """A `NumberSummary` or a `TokenSummary` for each of `column_names`."""
    reliance: np.ndarray
    """Each column's share of what moves the model's scores."""
    predicted: np.ndarray
    """How many of some source rows the model gives to each class."""

    def __post_init__(self) -> None:
        if self.reliance.shape != (len(self.source),) or not ((self.reliance >= 0) & (self.reliance <= 1)).all():
            raise ValueError("the summaries do not match the columns")
        if self.predicted.shape != self.witness.offsets.shape or (self.predicted < 0).any() or not self.predicted.any():
            raise ValueError("the summaries do not match the classes")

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
        random, shares = (
            np.random.default_rng(seed),
            getattr(estimator, "estimator", estimator).get_params().get("target_shares"),
        )
        stated = shares is not None and not isinstance(shares, str)
        weights = problem.source_weights_at(np.maximum(shares, 1e-3)) if stated else problem.weights[problem.source]
        order = random.permutation(problem.source.stop)
        order = order[weights[order] > 0]
        # Ranks and summaries count rows, so rows are kept in proportion to their weights.
        weights = weights / np.quantile(weights[order], 0.95)
        firsts, order = (
            order[np.unique(problem.y[order], return_index=True)[1]],
            order[random.random(len(order)) < weights[order]],
        )
        rows = np.union1d(order[:_MOST_ROWS], firsts)
        weights = np.maximum(weights[rows], 1)
        source = Problem((take(problem.X, rows),), problem.y[rows], np.zeros(len(rows), int), weights)
        kinds, columns = kinds_and_columns(encoder, source.rows.shape[1])
        witness = CheckModel.fit(source, kinds, seed)
        if problem.n_target_labels >= FEWEST_ROWS:
            witness = witness.on_labelled_target(problem)

        ends = np.cumsum([0, *map(len, labelled)])
        parts = (rows[(start <= rows) & (rows < stop)] - start for start, stop in pairwise(ends))
        tables = [table.take(own) for table, own in zip(labelled, parts, strict=True) if len(own)]
        ours, theirs = (list(map(summary, each)) for each in (column_values(encoder, tables), target))
        scores = leads(estimator.decision_function(probed := take(problem.X, order[:_MOST_PROBED])))
        predicted = np.bincount(scores.argmax(axis=1), minlength=len(problem.classes))
        return cls(witness, ours, theirs, _reliance(estimator, probed, scores, columns), predicted)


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
