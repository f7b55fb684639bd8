"""The plan of a search: what to validate, and what to refit. `ReverseSearchCV` and the runner both carry it out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real

import numpy as np
from sklearn.base import BaseEstimator

from pacda.core.problem import Problem
from pacda.core.types import Cell, Seed
from pacda.selection.committee import Committee
from pacda.selection.fitting import configured, fit_one, make_blocks
from pacda.selection.folds import Fold, Splits, make_folds
from pacda.selection.rules import RULES, Rule
from pacda.selection.validation import WORST_RISK, Search, Step, Validation


@dataclass(frozen=True, eq=False)
class SearchPlan:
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
            for array, field in zip(arrays, fields(Search), strict=True):
                array[alive, number] = getattr(found, field.name)[:, 0]
            risks = Search(*(array[alive, : number + 1] for array in arrays)).risks
            alive = np.sort(alive[np.argsort(risks, kind="stable")[: math.ceil(len(alive) / 2)]])
        return Search(*(array.astype(str) if array.dtype == object else array for array in arrays))

    def picks(self, search: Search) -> list[int]:
        """The cells to refit, best first. A tie goes to the first in the grid, and a risk of NaN never wins."""
        best, usable = search.best(), search.risks < WORST_RISK
        ranking = np.where(usable, smoothed(search.risks, self.cells) if self.rule.smooths else search.risks, np.inf)
        return np.argsort(ranking, kind="stable")[: min(self.rule.n_voters, usable.sum())].tolist() or [best]


def refit(estimator: BaseEstimator, cells: Sequence[Cell], problem: Problem) -> BaseEstimator:
    """The picked cell on all rows, or a vote of several."""
    return (
        Committee(estimator, cells).fit_problem(problem)
        if cells[1:]
        else fit_one(configured(estimator, cells[0]), problem)
    )


def smoothed(risks: np.ndarray, cells: Sequence[Cell]) -> np.ndarray:
    """Each cell's mean risk with those one step away along a numeric axis. None counts as worse than ½."""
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
