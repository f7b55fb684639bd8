"""Cross-validation and reverse validation of a block of cells on one fold, and the choice of a winner."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.core.rows import take
from pacda.core.types import Cell, Matrix, Rows
from pacda.selection.fitting import Models, fit_block, fit_steps, preprocessing
from pacda.selection.folds import Fold
from pacda.shift.density_ratio import importance_weights

WORST_RISK = 1.0


class Validation(NamedTuple):
    """What one fold says of a block. Every array has a row per cell, and the solver's figures are of forward fits."""

    risk: np.ndarray
    collapsed: np.ndarray
    n_iter: np.ndarray
    stop_reason: np.ndarray
    failure: np.ndarray
    predictions: np.ndarray
    seconds: float


class Step(NamedTuple):
    """One block of cells on one fold."""

    estimator: BaseEstimator
    cells: Sequence[Cell]
    measure: str
    fold: Fold

    def validate(self, problem: Problem, X_extra: Matrix | None = None) -> Validation:
        """Estimate each cell's risk. The forward models also predict `X_extra`, if it is given."""
        (estimator, cells, measure, fold), X, y, start = self, problem.X, problem.y, time.perf_counter()
        kept, held_out = problem.take(fold.source, fold.target), take(X, fold.held_out)
        forward = fit_block(estimator, cells, kept, np.tile(kept.y, (len(cells), 1)))
        predictions = np.empty((len(cells), 0), y.dtype) if X_extra is None else forward.predict(X_extra)
        weights = problem.weights[fold.held_out]
        if measure == "importance":
            weights = weights * _importance(estimator, kept, held_out)

        def risks(models: Models) -> np.ndarray:
            return np.average(models.predict(held_out) != y[fold.held_out], axis=1, weights=weights)

        if measure != "reverse_cv":
            risk, failures, collapsed = risks(forward), list(forward.failures), np.zeros(len(cells), bool)
        else:
            labels, failures = forward.predict(kept.parts[-1]), list(forward.failures)
            fitted = np.array([failure is None for failure in failures])
            risk, collapsed = np.full(len(cells), WORST_RISK), fitted & (labels == labels[:, :1]).all(axis=1)
            if usable := np.flatnonzero(fitted & ~collapsed).tolist():
                reverse = fit_block(estimator, [cells[k] for k in usable], kept.reversed(labels[0]), labels[usable])
                risk[usable] = risks(reverse)
                for k, reverse_failure in zip(usable, reverse.failures, strict=True):
                    failures[k] = reverse_failure

        risk *= 1 - fold.target_weight
        if len(known := fold.held_out_target):
            n_errors = (forward.predict(take(X, known)) != y[known]).sum(axis=1)
            risk += fold.target_weight * n_errors / fold.target_rows_a_fold

        failure, solver = np.array([text or "" for text in failures]), (forward.n_iter, forward.stop_reason)
        risk[failure != ""] = np.nan
        n_iter, stop_reason = map(np.array, solver)
        return Validation(risk, collapsed, n_iter, stop_reason, failure, predictions, time.perf_counter() - start)


def _importance(estimator: BaseEstimator, kept: Problem, held_out: Rows) -> np.ndarray:
    """The held-out rows' density ratios. A pipeline's rows may be words or have gaps, so its own steps come first."""
    source, target = fit_steps(steps := preprocessing(estimator), kept.X, kept.y, kept.parts[-1])
    for step in steps:
        held_out = step.transform(held_out)
    return importance_weights(source, target, held_out)


@dataclass(frozen=True)
class Search:
    """A whole grid's validations. Every array has a row per cell and a column per fold."""

    fold_risks: np.ndarray
    collapsed: np.ndarray
    n_iter: np.ndarray
    stop_reason: np.ndarray
    failure: np.ndarray

    @classmethod
    def gather(cls, blocks: Sequence[Sequence[int]], validations: Sequence[Validation]) -> "Search":
        """From the validations of every block on the first fold, then on the second, and so on."""
        fields = ("risk", "collapsed", "n_iter", "stop_reason", "failure")
        return cls(*(by_cell(blocks, [getattr(part, field) for part in validations]) for field in fields))

    @property
    def risks(self) -> np.ndarray:
        """Each cell's mean risk: the worst if it collapsed on any fold, and NaN if it failed on any."""
        # Rounding keeps equal counts of errors equal, in whichever order they were added.
        means = self.fold_risks.mean(axis=1).round(12)
        return np.where(self.collapsed.any(axis=1) & ~np.isnan(means), WORST_RISK, means)

    @property
    def failures(self) -> list[str | None]:
        return [next((str(text) for text in folds if text), None) for folds in self.failure]

    def best(self) -> int:
        """The cell with the lowest risk. A tie goes to the first in the grid."""
        if np.isnan(self.risks).all():
            raise UserError(f"every cell of the grid failed, the first with {self.failures[0]}")
        return int(np.nanargmin(self.risks))

    def warnings(self) -> list[str]:
        found = []
        if failed := [text for text in self.failures if text]:
            found.append(f"{len(failed)} of {len(self.failures)} cells failed, the first with {failed[0]}")
        if self.collapsed[self.best()].any():
            found.append("no cell kept more than one class on the target, so the choice among them is arbitrary")
        return found


def by_cell(blocks: Sequence[Sequence[int]], parts: Sequence[np.ndarray]) -> np.ndarray:
    """Rearrange per-block values, listed fold by fold, into a row per cell and a column per fold."""
    order = np.argsort(np.concatenate(blocks))
    return np.concatenate(parts).reshape(-1, len(order)).T[order]
