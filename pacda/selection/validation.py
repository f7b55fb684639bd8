"""Folds, what is measured on one fold for a block of cells, and a whole grid's results."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold

from pacda.core.errors import UserError, describe
from pacda.core.groups import stratified_splits
from pacda.core.problem import Problem
from pacda.core.rows import take
from pacda.core.types import Cell, Matrix, Seed
from pacda.selection.fitting import Models, OneByOne, fit_block, fit_steps, preprocessing
from pacda.selection.scorers import score
from pacda.shift.density_ratio import importance_weights

_WORTH_IN_LABELS = 100  # a risk that is measured without target labels counts as much as this many of them


Splits = list[tuple[np.ndarray, np.ndarray]]
"""For each fold, the numbers of the source rows to learn from, and of those to hold out."""


class Fold(NamedTuple):
    """Row numbers of S∖S_i, S_i and T∖T_i. Any labelled target rows come after the source's, and are split too."""

    source: np.ndarray
    held_out: np.ndarray
    target: np.ndarray
    held_out_target: np.ndarray
    target_weight: float
    """The share of the risk that the labelled target rows decide."""
    target_rows_a_fold: float
    """The mean size of `held_out_target`."""


def make_folds(
    y: np.ndarray,
    n_target: int,
    cv: int | Splits,
    random_state: Seed,
    n_target_labels: int = 0,
    groups: np.ndarray | None = None,
) -> list[Fold]:
    """`cv` is the source's splits, or their number. Those are shuffled and stratified, as files may be sorted.

    Labelled rows with the same number in `groups` are held out together.
    """
    groups = np.arange(len(y)) if groups is None else groups
    y, labelled = y[: len(y) - n_target_labels], np.arange(len(y) - n_target_labels, len(y))
    if isinstance(cv, list):
        sources = cv
    elif (smallest := np.unique(y, return_counts=True)[1].min()) < cv:
        raise UserError(f"{cv} folds need {cv} source rows of each class, but one has {smallest}")
    else:
        sources = list(stratified_splits(y, groups[: len(y)], cv, random_state))
    n_folds = len(sources)
    if 0 < n_target < n_folds:
        raise UserError(f"{n_folds} folds need {n_folds} target rows, but there are {n_target}")

    targets = [rows := np.arange(n_target)] * n_folds
    if n_target and n_folds > 1:
        targets = [kept for kept, _ in KFold(n_folds, shuffle=True, random_state=random_state).split(rows)]
    weight = n_target_labels / (n_target_labels + _WORTH_IN_LABELS)
    turns = np.unique(groups[labelled], return_inverse=True)[1] % n_folds
    return [
        Fold(np.r_[kept, np.setdiff1d(labelled, own)], held_out, target, own, weight, n_target_labels / n_folds)
        for number, ((kept, held_out), target) in enumerate(zip(sources, targets, strict=True))
        for own in [labelled[turns == number]]
    ]


WORST_RISK = 1.0


class Validation(NamedTuple):
    """A block's results on one fold. Each array has a row per cell. The solver's figures are of the forward fits."""

    risk: np.ndarray
    collapsed: np.ndarray
    n_iter: np.ndarray
    stop_reason: np.ndarray
    failure: np.ndarray
    predictions: np.ndarray
    seconds: float


class ForwardFit:
    """A block of cells, fitted on a fold's training rows. A measure judges it, and may mark cells that went wrong."""

    def __init__(self, step: "Step", problem: Problem) -> None:
        self.estimator, self.cells, _, fold, self.scorer = step
        self.problem, self.fold, self.training = problem, fold, problem.take(fold.source, fold.target)
        self.X, self.y, self.weights = (take(each, fold.held_out) for each in (problem.X, problem.y, problem.weights))
        fit = OneByOne if self.scorer else fit_block  # a scorer needs each cell's own estimator
        self.models = fit(self.estimator, self.cells, self.training, np.tile(self.training.y, (len(self.cells), 1)))
        self.collapsed = np.zeros(len(self.cells), bool)
        self.failures: dict[int, str | None] = {}

    def errors(self, models: Models, factors: np.ndarray | float = 1.0) -> np.ndarray:
        """Each model's error on the held-out source rows X, with their weights multiplied by `factors`."""
        return np.average(models.predict(self.X) != self.y, axis=1, weights=self.weights * factors)


def _source_risk(forward: ForwardFit) -> np.ndarray:
    return forward.errors(forward.models)


def _importance_weighted_risk(forward: ForwardFit) -> np.ndarray:
    """A pipeline's rows may be texts or have missing values, so the density ratio is fitted after its own steps."""
    training, held_out, steps = forward.training, forward.X, preprocessing(forward.estimator)
    source, target = fit_steps(steps, training.X, training.y, training.parts[-1])
    for step in steps:
        held_out = step.transform(held_out)
    return forward.errors(forward.models, importance_weights(source, target, held_out))


def _reverse_risk(forward: ForwardFit) -> np.ndarray:
    """The errors of models that learn from the target as the forward models label it. One class alone is a collapse."""
    labels = forward.models.predict(forward.training.parts[-1])
    fitted = np.array([failure is None for failure in forward.models.failures])
    forward.collapsed, risks = fitted & (labels == labels[:, :1]).all(axis=1), np.full(len(labels), WORST_RISK)
    if usable := np.flatnonzero(fitted & ~forward.collapsed).tolist():
        cells, problem = [forward.cells[k] for k in usable], forward.training.reversed(labels[0])
        reverse = fit_block(forward.estimator, cells, problem, labels[usable])
        risks[usable] = forward.errors(reverse)
        forward.failures.update(zip(usable, reverse.failures, strict=True))
    return risks


def _scorers_risk(forward: ForwardFit) -> np.ndarray:
    """Minus the score that the step's scorer gives each model on the held-out rows of both domains."""
    problem, risks = forward.problem, np.full(len(forward.cells), np.nan)
    held_out = np.setdiff1d(np.arange(problem.n_unlabelled), forward.fold.target)
    target = take(problem.parts[-1], held_out if len(held_out) else forward.fold.target)  # one split holds none out
    y = np.searchsorted(problem.classes, forward.y)
    assert forward.scorer
    assert isinstance(forward.models, OneByOne)
    for k, model in forward.models.fitted.items():
        try:
            risks[k] = -score(forward.scorer, model, forward.X, y, target)
        except Exception as error:  # the user's own scorer may raise anything
            forward.failures[k] = describe(error)
    return risks


MEASURES = {
    "cv": _source_risk,
    "importance": _importance_weighted_risk,
    "reverse_cv": _reverse_risk,
    "nothing": lambda forward: np.zeros(len(forward.cells)),
}
"""What a `Rule` can measure on a fold. Each gives a risk for each cell."""


class Step(NamedTuple):
    """One block of cells on one fold."""

    estimator: BaseEstimator
    cells: Sequence[Cell]
    measure: str
    fold: Fold
    scorer: Callable[..., float] | None = None
    """What `measure` names, if that is an import path. It is sent, since a remote worker may lack its file."""

    def validate(self, problem: Problem, X_extra: Matrix | None = None) -> Validation:
        """Estimate each cell's risk. The forward models also predict `X_extra`, if it is given."""
        start, fold = time.perf_counter(), self.fold
        forward = ForwardFit(self, problem)
        models = forward.models
        predictions = np.empty((len(self.cells), 0), problem.y.dtype) if X_extra is None else models.predict(X_extra)
        risk = (1 - fold.target_weight) * MEASURES.get(self.measure, _scorers_risk)(forward)
        if len(known := fold.held_out_target):
            n_errors = (models.predict(take(problem.X, known)) != problem.y[known]).sum(axis=1)
            risk += fold.target_weight * n_errors / fold.target_rows_a_fold

        failure = np.array([own or forward.failures.get(k) or "" for k, own in enumerate(models.failures)])
        risk[failure != ""] = np.nan
        n_iter, stops = np.array(models.n_iter), np.array(models.stop_reason)
        return Validation(risk, forward.collapsed, n_iter, stops, failure, predictions, time.perf_counter() - start)


class Search(NamedTuple):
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
