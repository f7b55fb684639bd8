"""A grid search that needs no target label: its plan, the refit or vote that it ends with, and `ReverseSearchCV`."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from pacda.core.arguments import typed_labels
from pacda.core.errors import UserError, unknown
from pacda.core.problem import FeatureInfo, Problem
from pacda.core.protocols import Ability, learner_of
from pacda.core.rows import canonical_if_sparse, matched_to, row_range, with_names
from pacda.core.stored import stored
from pacda.core.types import Cell, Grid, Rows, Seed
from pacda.core.words import describe_params
from pacda.selection import ORACLE, RULES, Rule, rule_named
from pacda.selection.fitting import configured, fit_one, grid_cells, make_blocks
from pacda.selection.scorers import imported_scorer
from pacda.selection.validation import MEASURES, WORST_RISK, Fold, Search, Splits, Step, Validation, make_folds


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
        rule = _rule(select) if problem.n_unlabelled else _rule(select)._replace(measure="cv")
        folds = make_folds(problem.y, problem.n_unlabelled, cv, seed, problem.n_target_labels, problem.first_in_group)
        return cls(estimator, cells, rule, folds)

    @classmethod
    def on_all_rows(cls, estimator: BaseEstimator, cells: Sequence[Cell], problem: Problem) -> "SearchPlan":
        """Fits each cell once and measures nothing, for an oracle to judge the predictions."""
        none = np.arange(0)
        fold = Fold(np.arange(len(problem.y)), none, np.arange(problem.n_unlabelled), none, 0, 0)
        return cls(estimator, cells, Rule("an oracle", "nothing"), [fold])

    @cached_property
    def blocks(self) -> list[list[int]]:
        return make_blocks(self.estimator, self.cells)

    @property
    def steps(self) -> list[Step]:
        """Every block on the first fold, then on the second, and so on."""
        blocks = [[self.cells[k] for k in block] for block in self.blocks]
        measure = self.rule.measure
        scorer = None if measure in MEASURES else imported_scorer(measure)
        return [Step(self.estimator, cells, measure, fold, scorer) for fold in self.folds for cells in blocks]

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


def _rule(select: str) -> Rule:
    if select == ORACLE:
        raise UserError("an oracle needs the labels that are scored on, so `select: oracle` is only for a config")
    if (rule := rule_named(str(select))) is None:
        raise UserError(unknown("select", select, RULES))
    return rule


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


def _delegates(method: str) -> Callable:
    return available_if(lambda search: hasattr(learner_of(search), method))


@stored("ReverseSearchCV", "best_estimator_ best_params_ best_index_ best_risk_ cv_results_ classes_")
@dataclass(eq=False, repr=False)
class ReverseSearchCV(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Tunes a classifier by reverse validation, then refits the best cell on all rows.

    On each fold, a forward model learns from the source and labels the target. A reverse model with the
    same parameters learns from those labels, and its errors on the held-out source are the reverse risk.

    Parameters
    ----------
    estimator : classifier
        It gets the unlabelled rows if its `fit` takes `X_target` or `sample_domain`.
    param_grid : dict or list of dicts
        As for scikit-learn's GridSearchCV. A tie goes to the first cell in `ParameterGrid`'s order.
    cv : int, splitter or list of splits, default=5
        The number of folds, or how to split the source, as for GridSearchCV. The target gets as many random folds.
    n_jobs : int or None, default=1
        Worker processes. The result does not depend on them.
    random_state : int, RandomState or None, default=0
        Seeds the folds.
    select : {"reverse_cv", "cv", "importance", "smoothed", "vote", "halving"} or import path, default="reverse_cv"
        "cv" counts the forward model's errors on the held-out source, as does a fit with no target, and "importance"
        weights those by a density ratio. The rest use reverse risks: "smoothed" averages each with its neighbours',
        "vote" refits the best five cells to vote, and "halving" drops the worse half of the cells after each fold.
        An import path names a scorer, such as "skada.metrics.CircularValidation", and the risk is minus its score.

    Attributes
    ----------
    best_estimator_, best_params_, best_index_, best_risk_
    cv_results_ : dict
        With an entry per cell: `params`, `param_<name>`, `reverse_risk` (`cv_risk` under cross-validation)
        and `failure`. With an entry per cell and fold: `fold_risks`, `collapsed`, `n_iter` and `stop_reason`.
        A cell that failed or was dropped has a risk of NaN. One that put the whole target in one class has a risk of 1.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from pacda import DALC
    >>> X, y = make_blobs(200, centers=[[-1, -1], [1, 1]], cluster_std=0.5, random_state=0)
    >>> X_target = X + [0.7, -0.3]
    >>> search = ReverseSearchCV(DALC(), {"B": [1, 10], "C": [0.1, 1]}, cv=3).fit(X, y, X_target)
    >>> search.cv_results_["reverse_risk"].shape
    (4,)
    >>> search.score(X_target, y) > 0.95
    True
    """

    __metadata_request__fit: ClassVar = {"sample_domain": True}

    estimator: BaseEstimator
    param_grid: Grid
    _: KW_ONLY
    cv: Any = 5
    n_jobs: int | None = 1
    random_state: Seed = 0
    select: str = "reverse_cv"

    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        X_target: Rows | None = None,
        sample_domain: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        labelled_target: tuple[Rows, ArrayLike] | None = None,
        groups: ArrayLike | None = None,
        feature_info: FeatureInfo | None = None,
    ) -> Self:
        """Search the grid. The arguments are those of the learners' `fit`.

        The source's `sample_weight` counts in the forward fits, in the held-out errors and in the refit.
        `labelled_target` is a pair of a few target rows and their labels. They are learned from, and the errors
        on them, held out in turn, make up the share n/(n + 100) of each cell's risk. Rows with one value in `groups`
        stay in one fold, unless `cv` is a splitter that ignores them. Tables with named columns are matched to X by
        name.
        """
        _rule(self.select)  # refuses an unknown one before any work
        cells = grid_cells(self.estimator, self.param_grid)
        problem = Problem.of(X, y, X_target, sample_domain, sample_weight, labelled_target, feature_info, groups)
        problem = _matched(problem)
        cv = self._splits(problem, groups, sample_domain)
        plan = SearchPlan.of(self.estimator, cells, self.select, problem, cv, self.random_state)
        search = plan.run(lambda steps: Parallel(self.n_jobs)(delayed(_on_one_thread)(each, problem) for each in steps))
        picks = plan.picks(search)
        for message in search.warnings():
            warnings.warn(message, stacklevel=2)

        self.best_index_, self.best_params_, self.best_risk_ = picks[0], cells[picks[0]], float(search.risks[picks[0]])
        self.best_estimator_ = refit(self.estimator, [cells[k] for k in picks], problem)
        self.classes_ = problem.classes
        self.cv_results_: dict[str, Any] = {
            "params": cells,
            **{f"param_{name}": [cell.get(name) for cell in cells] for name in sorted(set().union(*cells))},
            "reverse_risk" if plan.rule.measure == "reverse_cv" else "cv_risk": search.risks,
            "failure": search.failures,
            **{name: list(getattr(search, name)) for name in ("fold_risks", "collapsed", "n_iter", "stop_reason")},
        }
        return self

    def supports(self, ability: Ability) -> bool:
        """As for its learner, except that any learner can be given labelled target rows among the source's."""
        return ability == "labelled_target" or self.estimator.supports(ability)

    def summary(self) -> str:
        """What the search chose, in one line."""
        results = self.cv_results_
        return (
            f"{type(self.estimator).__name__} with {describe_params(self.best_params_)}, the best of "
            f"{len(results['params'])} by {len(results['fold_risks'][0])}-fold {_rule(self.select).description} "
            f"(risk {self.best_risk_:.3f}, which is not the target's error)"
        )

    def _splits(self, problem: Problem, groups: ArrayLike | None, sample_domain: ArrayLike | None) -> int | Splits:
        """`cv` as a number of folds, or as splits of the source's rows."""
        if isinstance(self.cv, Integral) and int(self.cv) >= 2:
            return int(self.cv)
        if groups is not None and sample_domain is not None:
            groups = np.asarray(groups)[np.ravel(sample_domain) >= 0]
        X, y = problem.between(0, problem.source.stop), problem.y[problem.source]
        groups = None if groups is None else np.asarray(groups)[: len(y)]
        if self.cv is None or np.isscalar(self.cv) or not (splits := list(check_cv(self.cv).split(X, y, groups))):
            raise UserError(f"cv must be a whole number of folds ≥ 2, a splitter or a list of splits, not {self.cv!r}")
        rows = np.arange(len(y))
        try:
            return [(rows[kept], rows[held_out]) for kept, held_out in splits]
        except IndexError:
            raise UserError(f"the splits of cv must number the source's {len(y)} rows alone") from None

    def predict(self, X: Rows) -> np.ndarray:
        return self._best().predict(with_names(X))

    def score(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows that it gets right."""
        return super().score(X, typed_labels(y), sample_weight)

    @_delegates("decision_function")
    def decision_function(self, X: Rows) -> np.ndarray:
        return self._best().decision_function(with_names(X))

    @_delegates("predict_proba")
    def predict_proba(self, X: Rows) -> np.ndarray:
        return self._best().predict_proba(with_names(X))

    @property
    def n_features_in_(self) -> int:
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._best().feature_names_in_

    def _best(self) -> BaseEstimator:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags, tags.classifier_tags = inner.input_tags, inner.classifier_tags
        return tags


def _matched(problem: Problem) -> Problem:
    """With every part's columns in the order of X's, and the labelled rows pooled."""
    X = problem.parts[0]
    problem = problem.mapped(lambda rows: matched_to(X, canonical_if_sparse(rows), "X_target or labelled_target"))
    if len(shapes := {np.shape(row_range(rows, 0, 1)) for rows in problem.parts}) > 1:
        raise UserError(f"X_target needs rows like those of X, but their rows have the shapes {sorted(shapes)}")
    return problem.pooled()


def _on_one_thread(step: Step, problem: Problem) -> Validation:
    # BLAS rounds differently with different numbers of threads, and early stopping magnifies that.
    with threadpool_limits(1):
        return step.validate(problem)
