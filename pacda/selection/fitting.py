"""Fitting any estimator, for one grid cell or for a block of them.

An estimator that can fit many cells at once says so with `batch_params` and `fit_batch`.
"""

import math
import sys
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from numbers import Real

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from pacda.core.errors import UserError, describe, unknown
from pacda.core.problem import Problem
from pacda.core.rows import n_rows, stack, take
from pacda.core.types import Cell, Grid, Rows
from pacda.estimators.classifier import FittedBatch

MAX_CELLS = 100_000
_BATCHED_BLOCK, _PLAIN_BLOCK = 200, 5  # the most cells in a block, with `fit_batch` and without


def configured(estimator: BaseEstimator, cell: Cell) -> BaseEstimator:
    """An unfitted copy with the cell's parameters. A prior is not cloned, since it has to stay fitted."""
    copies = {
        name: value if name.split("__")[-1] == "prior" else clone(value, safe=False) for name, value in cell.items()
    }
    return clone(estimator).set_params(**copies)


def grid_cells(estimator: BaseEstimator, param_grid: Grid) -> list[Cell]:
    grid, known = ParameterGrid(param_grid), estimator.get_params()
    if (n_cells := sum(math.prod(map(len, axes.values())) for axes in grid.param_grid)) > MAX_CELLS:
        raise UserError(f"param_grid has {n_cells:,} cells, more than the limit of {MAX_CELLS:,}")
    cells = list(grid)
    if not cells:
        raise UserError("param_grid has no cell")
    for name in sorted(set().union(*cells) - known.keys()):
        # A nested parameter may belong to a step that the cell itself sets.
        if not any(name.startswith(f"{other}__") for cell in cells for other in cell):
            raise UserError(unknown("parameter", name, known))
    return cells


def takes_target(estimator: BaseEstimator) -> bool:
    return has_fit_parameter(estimator, "X_target") or _adapts_last(estimator) or bool(_domain_keywords(estimator))


def fit_one(estimator: BaseEstimator, problem: Problem) -> BaseEstimator:
    """Fit in place, handing over as much of the problem as `fit` takes. Use the model that this returns.

    If `fit` takes `labelled_target`, it is also told each row's source. Otherwise all labelled rows are one source.
    """
    y, takes = problem.y, partial(has_fit_parameter, estimator)
    if (y.dtype.kind not in "if" or y.min() < 0) and is_skada(estimator):
        return Numbered(fit_one(estimator, replace(problem, y=np.searchsorted(problem.classes, y))), problem.classes)

    given: dict[str, object] = {}
    if takes("labelled_target"):
        if problem.n_target_labels:
            given["labelled_target"] = problem.between(problem.source.stop, len(y)), y[problem.labelled_target]
            problem = problem.take(np.arange(problem.source.stop))
        if problem.n_sources > 1 and takes("sample_domain"):
            given["sample_domain"] = problem.domains[problem.source]
    if problem.feature_info and takes("feature_info"):
        given["feature_info"] = problem.feature_info
    if problem.groups is not None and problem.groups.any() and takes("groups"):
        given["groups"] = problem.groups if takes("X_target") else problem.groups[: len(problem.y)]
    if problem.sample_weight is not None:
        given["sample_weight"] = problem.weights

    X, y, X_target = problem.X, problem.y, problem.X_target
    if X_target is None or not takes_target(estimator):
        estimator.fit(X, y, **given)
    elif takes("X_target"):
        estimator.fit(X, y, X_target=X_target, **given)
    elif problem.sample_weight is not None:
        raise UserError("sample_weight can reach only an estimator whose fit takes X_target, or no target at all")
    elif _adapts_last(estimator):
        fit_one(estimator[-1], problem.with_rows(*fit_steps(_first_steps(estimator), X, y, X_target)))
    else:
        placeholders = np.full(problem.n_unlabelled, -1 if y.dtype.kind in "if" else y[0], dtype=y.dtype)
        domains = np.repeat([1, -2], [len(y), problem.n_unlabelled])  # skada's codes for a source and a target
        given |= dict.fromkeys(_domain_keywords(estimator), domains)
        estimator.fit(problem.rows, np.concatenate([y, placeholders]), **given)
    return estimator


def _adapts_last(estimator: BaseEstimator) -> bool:
    """Whether this is a pipeline in which only the last step knows of domains."""
    if not isinstance(estimator, Pipeline):
        return False
    *others, last = (has_fit_parameter(step, "X_target") or _domain_keywords(step) for _, step in estimator.steps)
    return bool(last) and not any(others)


def _first_steps(estimator: BaseEstimator) -> list[BaseEstimator]:
    steps = estimator.steps[:-1] if isinstance(estimator, Pipeline) else []
    return [step for _, step in steps if step not in (None, "passthrough")]


def preprocessing(estimator: BaseEstimator) -> list[BaseEstimator]:
    """Copies of a pipeline's first steps, up to its classifier or to a step that adapts."""
    return list(map(clone, takewhile(lambda step: not (takes_target(step) or is_skada(step)), _first_steps(estimator))))


def fit_steps(steps: Sequence[BaseEstimator], X: Rows, y: np.ndarray, X_target: Rows) -> tuple[Rows, Rows]:
    """Fit transformers in place, and return both domains' transformed rows.

    Steps that need labels learn from the source, and others from both domains. None gets an invented label.
    """
    for step in steps:
        try:
            rows = step.fit_transform(stack([X, X_target]))
        except (TypeError, ValueError):  # steps such as SelectKBest have no tag that says they need labels
            X, X_target = step.fit_transform(X, y), step.transform(X_target)
        else:
            X, X_target = take(rows, np.arange(len(y))), take(rows, np.arange(len(y), n_rows(rows)))
    return X, X_target


def _domain_keywords(estimator: BaseEstimator) -> list[str]:
    """The keywords under which `fit` takes `sample_domain`."""
    if not isinstance(estimator, Pipeline):
        return ["sample_domain"] if has_fit_parameter(estimator, "sample_domain") else []
    if get_config()["enable_metadata_routing"]:
        return list(estimator.get_metadata_routing().consumes("fit", ["sample_domain"]))
    return [f"{name}__{keyword}" for name, step in estimator.steps for keyword in _domain_keywords(step)]


def make_blocks(estimator: BaseEstimator, cells: Sequence[Cell]) -> list[list[int]]:
    """The cells' positions, in blocks that can be fitted together. They do not depend on the workers."""
    batched, groups = _batch_params(estimator), defaultdict(list)
    for position, cell in enumerate(cells):
        shared = _shared(cell, batched) if batched else {}
        # Arrays and estimators cannot be compared by value.
        key = frozenset((name, each if isinstance(each, str | Real) else (id(each),)) for name, each in shared.items())
        groups[key].append(position)
    size = _BATCHED_BLOCK if batched else _PLAIN_BLOCK
    return [
        block.tolist() for group in groups.values() for block in np.array_split(group, math.ceil(len(group) / size))
    ]


def fit_block(estimator: BaseEstimator, cells: Sequence[Cell], problem: Problem, labels: np.ndarray) -> "Models":
    """Fit each cell of a block with its own row of `labels`. A cell that fails does not stop the others."""
    if batched := _batch_params(estimator):
        settings = [{name: cell[name] for name in batched if name in cell} for cell in cells]
        weights = {} if problem.sample_weight is None else {"sample_weight": problem.weights}
        # If the batch fails, fitting one by one finds the cells at fault and records their errors.
        with suppress(ValueError):
            learner = configured(estimator, _shared(cells[0], batched))
            return learner.fit_batch(settings, problem.X, labels, problem.X_target, **weights)
    return OneByOne(estimator, cells, problem, labels)


def _batch_params(estimator: BaseEstimator) -> Sequence[str]:
    """The parameters that may differ within one call of `fit_batch`, if there is one."""
    for cls in type(estimator).__mro__:
        if "fit_batch" in vars(cls):
            return estimator.batch_params
        if vars(cls).keys() & {"fit", "predict", "decision_function"}:
            break  # an inherited fit_batch would skip what this class changed
    return ()


def _shared(cell: Cell, batched: Sequence[str]) -> Cell:
    return {name: value for name, value in cell.items() if name not in batched}


def diagnostics(model: BaseEstimator) -> tuple[int, str]:
    """A fitted model's iterations and stop reason, or 0 and "" where it reports none."""
    n_iter = getattr(model, "n_iter_", None)
    return 0 if n_iter is None else int(np.max(n_iter)), str(getattr(model, "stop_reason_", ""))


def checked_predictions(model: BaseEstimator, X: Rows, classes: np.ndarray) -> np.ndarray:
    predictions = np.asarray(model.predict(X))
    if predictions.shape != (n_rows(X),) or not np.isin(predictions, classes).all():
        raise UserError("predict must return one of the source's labels for each row")
    # argmax and `> 0` turn NaN scores into ordinary labels.
    scores = getattr(model, "decision_function", None)
    if scores and np.isnan(scores(X)).any():
        raise UserError("decision_function returned NaN")
    return predictions


class OneByOne:
    """As a `FittedBatch`, for an estimator that has no `fit_batch`."""

    def __init__(self, estimator: BaseEstimator, cells: Sequence[Cell], problem: Problem, labels: np.ndarray) -> None:
        self.n_iter, self.stop_reason = [0] * len(cells), ["failed"] * len(cells)
        self.failures: list[str | None] = [None] * len(cells)
        self._classes = np.unique(labels)
        self.fitted: dict[int, BaseEstimator] = {}
        for k, (cell, y) in enumerate(zip(cells, labels, strict=True)):
            try:
                with warnings.catch_warnings(record=True, action="always") as caught:
                    self.fitted[k] = fit_one(configured(estimator, cell), replace(problem, y=y))
            except Exception as error:
                self.failures[k] = describe(error)
                continue
            self.n_iter[k], stop = diagnostics(self.fitted[k])
            capped = any(issubclass(warning.category, ConvergenceWarning) for warning in caught or ())
            self.stop_reason[k] = stop or ("max_iter" if capped else "done")

    def predict(self, X: Rows) -> np.ndarray:
        predictions = np.full((len(self.failures), n_rows(X)), self._classes[0], dtype=self._classes.dtype)
        for k, model in self.fitted.items():
            try:
                predictions[k] = checked_predictions(model, X, self._classes)
            except Exception as error:
                self.failures[k] = describe(error)
        return predictions


Models = FittedBatch | OneByOne


def is_skada(estimator: BaseEstimator) -> bool:
    """Whether it, or a part of it, is one of skada's."""
    if (base := sys.modules.get("skada.base")) is None:  # it is optional, and importing it changes global settings
        return False
    kinds = base.BaseAdapter, base.BaseSelector, base.DAEstimator
    return any(isinstance(part, kinds) for part in [estimator, *estimator.get_params().values()])


@dataclass(eq=False, repr=False)
class Numbered(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """An `estimator` that was fitted on class numbers, as skada needs, but predicts `classes`. It forwards the rest."""

    estimator: BaseEstimator
    classes: np.ndarray

    @property
    def classes_(self) -> np.ndarray:
        return self.classes

    def predict(self, X: Rows, **params: object) -> np.ndarray:
        return self.classes[np.asarray(self.estimator.predict(X, **params), dtype=int)]

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name in ("estimator", "fit"):  # a new fit would not number its labels
            raise AttributeError(name)
        return getattr(self.estimator, name)
