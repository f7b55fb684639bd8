"""Selection rules that are named by an import path. They have the interface of skada's scorers, so those are rules too.

A scorer is called as `scorer(model, X, y, sample_domain=...)` on a fold's held-out rows of both domains, and higher is
better. The target's rows have a negative domain, and the label −1.
"""

import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from pacda.core.errors import UserError, describe
from pacda.core.problem import Problem
from pacda.core.rows import dense, n_rows, stack
from pacda.core.types import Rows
from pacda.selection.fitting import Numbered, fit_one, is_skada


def imported_scorer(path: str) -> Callable[..., float]:
    """The function or the object at `path`, or an instance of the class there."""
    if path.endswith((".SupervisedScorer", ":SupervisedScorer")):
        raise UserError(f"{path} needs the target's labels, which no rule gets; in a config, use `select: oracle`")
    try:
        scorer = pkgutil.resolve_name(path)
        if inspect.isclass(scorer):  # it is seeded, since a cached result must be repeatable
            with config_context(enable_metadata_routing=True):  # as skada's need
                scorer = scorer(**dict.fromkeys({"random_state"} & inspect.signature(scorer).parameters.keys(), 0))
        inspect.signature(scorer).bind("model", "X", "y", sample_domain=None)
    except (Exception, SystemExit) as error:
        raise UserError(f"cannot use {path} as scorer(model, X, y, sample_domain): {describe(error)}") from None
    return scorer


def score(scorer: Callable[..., float], model: BaseEstimator, X: Rows, y: np.ndarray, X_target: Rows) -> float:
    """The model's score on these held-out rows. `y` holds class numbers."""
    rows, domains = stack([X, X_target]), np.repeat([1, -2], [len(y), n_rows(X_target)])
    rows = dense(rows) if type(scorer).__module__.startswith("skada.") else rows  # they refuse sparse rows
    model = model.estimator if isinstance(model, Numbered) else model  # the scorer works with class numbers
    model = model if is_skada(model) else ScoredModel([("model", model)])
    with config_context(enable_metadata_routing=True):
        value = float(scorer(model, rows, np.r_[y, np.full(n_rows(X_target), -1)], sample_domain=domains))
    if not np.isfinite(value):
        raise UserError(f"the scorer returned {value}")
    return value


class ScoredModel(Pipeline):
    """Any model as skada's scorers expect one: a pipeline that predicts class numbers, and takes their keywords."""

    def fit(self, X: Rows, y: np.ndarray, sample_domain: np.ndarray | None = None) -> Self:
        self.steps = [("model", fit_one(clone(self[-1]), Problem.of(X, y, sample_domain=sample_domain)))]
        return self

    def predict(self, X: Rows, **ignored: Any) -> np.ndarray:
        return np.searchsorted(self[-1].classes_, self[-1].predict(X))

    def predict_proba(self, X: Rows, **ignored: Any) -> np.ndarray:
        return self[-1].predict_proba(X)

    def predict_log_proba(self, X: Rows, **ignored: Any) -> np.ndarray:
        return np.log(np.maximum(self.predict_proba(X), 1e-300))

    def score(self, X: Rows, y: np.ndarray, sample_weight: np.ndarray | None = None, **ignored: Any) -> float:
        return float(np.average(self.predict(X) == y, weights=sample_weight))

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request
