"""The plan of a search, and the model that it ends with: one cell, or a vote of several."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils.validation import check_is_fitted

from pacda.core.problem import Problem
from pacda.core.stored import stored
from pacda.core.types import Cell, Rows, Seed
from pacda.selection.fitting import configured, fit_one, make_blocks
from pacda.selection.folds import Fold, Splits, make_folds
from pacda.selection.rules import RULES, Rule
from pacda.selection.validation import WORST_RISK, Search, Step, Validation


@dataclass(frozen=True, eq=False)
class SearchPlan:
    """What to validate, and which cells to refit. `ReverseSearchCV` and the runner both carry it out."""

    estimator: BaseEstimator
    cells: Sequence[Cell]
    rule: Rule
    folds: list[Fold]

    @classmethod
    def of(
        cls,
        estimator: BaseEstimator,
        cells: Sequence[Cell],
        select: str,
        problem: Problem,
        cv: int | Splits,
        seed: Seed,
    ) -> "SearchPlan":
        """With no target, every rule measures by cross-validation."""
        rule = RULES[select] if problem.n_unlabelled else RULES[select]._replace(measure="cv")
        folds = make_folds(problem.y, problem.n_unlabelled, cv, seed, problem.n_target_labels, problem.first_in_group)
        return cls(estimator, cells, rule, folds)

    @cached_property
    def blocks(self) -> list[list[int]]:
        return make_blocks(self.estimator, self.cells)

    @property
    def steps(self) -> list[Step]:
        """Every block on the first fold, then on the second, and so on."""
        blocks = [[self.cells[k] for k in block] for block in self.blocks]
        return [Step(self.estimator, cells, self.rule.measure, fold) for fold in self.folds for cells in blocks]

    def run(self, validate: Callable[[list[Step]], Sequence[Validation]]) -> Search:
        """The whole search, given a function that carries out steps."""
        return self._halving(validate) if self.rule.halves else Search.gather(self.blocks, validate(self.steps))

    def _halving(self, validate: Callable[[list[Step]], Sequence[Validation]]) -> Search:
        """Successive halving: only the better half of the cells meet the next fold. The others have a risk of NaN."""
        blanks = (np.nan, float), (False, bool), (0, int), ("skipped", object), ("", object)
        arrays = [np.full((len(self.cells), len(self.folds)), blank, kind) for blank, kind in blanks]
        alive = np.arange(len(self.cells))
        for number, fold in enumerate(self.folds):
            plan = replace(self, cells=[self.cells[k] for k in alive.tolist()], folds=[fold])
            found = Search.gather(plan.blocks, validate(plan.steps))
            for array, column in zip(arrays, found, strict=True):
                array[alive, number] = column[:, 0]
            risks = Search(*(array[alive, : number + 1] for array in arrays)).risks
            alive = np.sort(alive[np.argsort(risks, kind="stable")[: math.ceil(len(alive) / 2)]])
        return Search(*(array.astype(str) if array.dtype == object else array for array in arrays))

    def picks(self, search: Search) -> list[int]:
        """The cells to refit, best first. A tie goes to the first in the grid, and a risk of NaN never wins."""
        best, usable = search.best(), search.risks < WORST_RISK
        ranking = np.where(usable, smoothed(search.risks, self.cells) if self.rule.smooths else search.risks, np.inf)
        return np.argsort(ranking, kind="stable")[: min(self.rule.n_voters, usable.sum())].tolist() or [best]


def smoothed(risks: np.ndarray, cells: Sequence[Cell]) -> np.ndarray:
    """Each cell's mean risk with those one step away along a numeric axis. Risks are capped at ½ first."""
    names = sorted(set().union(*cells))
    columns = [[cell.get(name) for cell in cells] for name in names]
    numeric = [all(isinstance(value, Real) and not isinstance(value, bool) for value in column) for column in columns]
    ranks = [
        np.unique(np.array(column if ordered else list(map(repr, column))), return_inverse=True)[1]
        for column, ordered in zip(columns, numeric, strict=True)
    ]
    places = np.transpose(ranks).reshape(len(cells), len(names))
    at = dict(zip(map(tuple, places), np.fmin(risks, np.maximum(0.5, np.nanmin(risks))), strict=True))
    axes = np.eye(len(names), dtype=int)[numeric]
    steps = np.r_[np.zeros((1, len(names)), int), axes, -axes]
    return np.array(
        [np.mean([at[near] for near in map(tuple, place + steps) if near in at]) for place in places]
    ).round(12)


def refit(estimator: BaseEstimator, cells: Sequence[Cell], problem: Problem) -> BaseEstimator:
    """The picked cell on all rows, or a vote of several."""
    if len(cells) > 1:
        return Committee(estimator, cells).fit_problem(problem)
    return fit_one(configured(estimator, cells[0]), problem)


@stored("Committee", "estimators_ classes_ has_soft_scores_")
@dataclass(eq=False, repr=False)
class Committee(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """A majority vote of `estimator` with each of the `cells`. A tie goes to the earlier cell."""

    estimator: BaseEstimator
    cells: Sequence[Cell]

    def fit(self, X: Rows, y: ArrayLike, X_target: Rows | None = None, **arguments: Any) -> Self:
        return self.fit_problem(Problem.of(X, y, X_target, **arguments).pooled())

    def fit_problem(self, problem: Problem) -> Self:
        self.estimators_ = [fit_one(configured(self.estimator, cell), problem) for cell in self.cells]
        self.classes_, self.has_soft_scores_ = problem.classes, True
        return self

    def predict_proba(self, X: Rows) -> np.ndarray:
        """The mean of the members' probabilities. If the majority's class is not the likeliest, the two swap."""
        check_is_fitted(self, "estimators_")
        votes = [np.asarray(member.predict(X))[:, None] == self.classes_ for member in self.estimators_]
        shares = np.average(votes, axis=0, weights=1 + 1e-3 * 0.5 ** np.arange(len(votes)))
        if not self.has_soft_scores_:  # a model from an older file
            return shares
        found = np.mean([_probabilities(*each, X) for each in zip(self.estimators_, votes, strict=True)], axis=0)
        found += 1e-9 * (shares - found)  # the votes break a tie
        rows, likeliest, elected = np.arange(len(found)), found.argmax(axis=1), shares.argmax(axis=1)
        found[rows, likeliest], found[rows, elected] = found[rows, elected], found[rows, likeliest]
        return found

    def decision_function(self, X: Rows) -> np.ndarray:
        shares = self.predict_proba(X)
        return shares[:, 1] - shares[:, 0] if len(self.classes_) == 2 else shares

    def predict(self, X: Rows) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    @property
    def n_features_in_(self) -> int:
        return self.estimators_[0].n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimators_[0].feature_names_in_


def _probabilities(member: BaseEstimator, votes: np.ndarray, X: Rows) -> np.ndarray:
    """A member's probabilities. Failing those, its scores as log-odds, and failing those its one-hot votes."""
    if hasattr(member, "predict_proba"):
        return member.predict_proba(X)
    if not hasattr(member, "decision_function"):
        return votes
    scores = np.asarray(member.decision_function(X))
    return softmax(np.c_[-scores, scores] / 2 if scores.ndim == 1 else scores, axis=1)
