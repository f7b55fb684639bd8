"""Cross-validation and reverse validation of a block of cells on one fold, and the choice of a winner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from pacda.core.rows import take
from pacda.selection.fitting import Cell, fit_block, fit_steps, preprocessing
from pacda.selection.folds import Fold
from pacda.selection.rules import WORST_RISK, pick
from pacda.shift.density_ratio import importance_weights


class Validation(NamedTuple):
    """What one fold says of a block. Every array has a row per cell, and the solver's figures are forward."""

    risk: np.ndarray
    collapsed: np.ndarray
    n_iter: np.ndarray
    stop_reason: np.ndarray
    failure: np.ndarray
    predictions: np.ndarray


def validate(
    estimator: BaseEstimator,
    cells: Sequence[Cell],
    rule: str,
    fold: Fold,
    X: Any,
    y: np.ndarray,
    X_target: Any,
    X_extra: Any = None,
    sample_weight: np.ndarray | None = None,
) -> Validation:
    """Estimate each cell's risk on one fold. The forward models also predict `X_extra`, if it is given."""
    source, held_out = take(X, fold.source), take(X, fold.held_out)
    target = None if X_target is None else take(X_target, fold.target)
    kept = {} if sample_weight is None else {"sample_weight": sample_weight[fold.source]}
    counts = None if sample_weight is None else sample_weight[fold.held_out]
    forward = fit_block(estimator, cells, source, np.tile(y[fold.source], (len(cells), 1)), target, **kept)
    predictions = np.empty((len(cells), 0), y.dtype) if X_extra is None else forward.predict(X_extra)

    if rule == "importance":
        counts = _importance(estimator, source, y[fold.source], target, held_out) * (1 if counts is None else counts)
    if rule != "reverse_cv":
        risk = np.average(forward.predict(held_out) != y[fold.held_out], axis=1, weights=counts)
        failures, collapsed = list(forward.failures), np.zeros(len(cells), bool)
    else:
        self_labels = forward.predict(target)
        failures = list(forward.failures)
        fitted = np.array([failure is None for failure in failures])
        collapsed = fitted & (self_labels == self_labels[:, :1]).all(axis=1)
        risk = np.full(len(cells), WORST_RISK)
        if usable := np.flatnonzero(fitted & ~collapsed).tolist():
            reverse = fit_block(estimator, [cells[k] for k in usable], target, self_labels[usable], source)
            risk[usable] = np.average(reverse.predict(held_out) != y[fold.held_out], axis=1, weights=counts)
            for k, reverse_failure in zip(usable, reverse.failures, strict=True):
                failures[k] = reverse_failure

    if fold.target_say:
        risk *= 1 - fold.target_say
    if len(known := fold.held_out_target):
        risk += fold.target_say * (forward.predict(take(X, known)) != y[known]).sum(axis=1) / fold.target_rows_a_fold

    failure = np.array([text or "" for text in failures])
    risk[failure != ""] = np.nan
    return Validation(risk, collapsed, np.array(forward.n_iter), np.array(forward.stop_reason), failure, predictions)


def _importance(estimator: BaseEstimator, source: Any, y: np.ndarray, target: Any, held_out: Any) -> np.ndarray:
    """The held-out rows' density ratios. A pipeline's rows may be words or have gaps, so its own steps come first."""
    source, target = fit_steps(steps := preprocessing(estimator), source, y, target)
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

    def picks(self, rule: str, cells: Sequence[Cell]) -> list[int]:
        """The cells that the rule would refit, best first."""
        self.best()
        return pick(rule, self.risks, cells)

    def best(self) -> int:
        """The cell with the lowest risk. A tie goes to the first in the grid."""
        if np.isnan(self.risks).all():
            raise ValueError(f"every cell of the grid failed, the first with {self.failures[0]}")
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
