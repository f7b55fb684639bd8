"""Work units. Each is a pure function of its fields, so it can be cached and sent to any worker."""

import json
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from pacda.estimators import nystroem
from pacda.estimators.base import PACBayesClassifier
from pacda.guarantees.bound_search import BoundSearch
from pacda.guarantees.certificate import certify
from pacda.selection.fitting import Cell, checked_predictions, configured, diagnostics, fit_one
from pacda.selection.folds import Fold
from pacda.selection.search import ReverseSearchCV
from pacda.selection.validation import validate
from pacda.tasks.task import Inputs, Labelled

Arrays = dict[str, np.ndarray]
_MOST_DENSE_BYTES = 2**30


@dataclass(frozen=True)
class ValidationUnit:
    """One block of cells on one fold."""

    key: str
    inputs: Inputs
    estimator: BaseEstimator
    cells: Sequence[Cell]
    rule: str
    fold: Fold

    @property
    def n_fits(self) -> int:
        return len(self.cells) * (2 if self.rule == "reverse_cv" else 1)

    def compute(self) -> Arrays:
        (X, y), target, scored = self.inputs.source, self.inputs.target, self.inputs.scored
        return validate(self.estimator, self.cells, self.rule, self.fold, X, y, target, scored)._asdict()


@dataclass(frozen=True)
class RefitUnit:
    """The chosen cell, on all rows. It was chosen among `n_priors` priors, which its certificate pays for."""

    key: str
    inputs: Inputs
    estimator: BaseEstimator
    cell: Cell
    n_priors: int
    n_fits: int = 1

    def compute(self) -> Arrays:
        start = time.perf_counter()
        with warnings.catch_warnings(record=True) as caught, nystroem.notices_as_warnings():
            warnings.simplefilter("always")
            model = _fit(configured(self.estimator, self.cell), self.inputs)
        return {
            "seconds": np.array(time.perf_counter() - start),
            **_final_arrays(model, self.inputs, n_priors=self.n_priors),
            "warnings": np.array(sorted({str(warning.message) for warning in caught}), dtype=str),
            **({"best": np.array(model.best_index_)} if isinstance(model, ReverseSearchCV) else {}),
        }


@dataclass(frozen=True)
class BoundUnit:
    """A whole search for the lowest bound, which has no folds and needs no refit."""

    key: str
    inputs: Inputs
    search: BoundSearch
    n_fits: int

    def compute(self) -> Arrays:
        search, scored = clone(self.search), self.inputs.scored
        candidates = search.search(*self.inputs.source, self.inputs.target)
        positive = [
            each.posterior.margins(scored) > 0 if each.posterior else np.zeros(scored.shape[0], bool)
            for each in candidates
        ]
        return {
            **_final_arrays(search, self.inputs, delta=search.delta, beta=search.beta),
            "warnings": np.array([], dtype=str),
            "best": np.array(search.best_index_),
            "bounds": search.results_["bound"],
            "cell_predictions": np.array(positive),
            "cell_n_iter": np.array([each.n_iter for each in candidates]),
            "cell_stop_reason": np.array([each.stop_reason for each in candidates]),
            "failure": np.array([each.failure or "" for each in candidates]),
        }


def _fit(estimator: BaseEstimator, inputs: Inputs) -> BaseEstimator:
    """An estimator that cannot tell sources or labelled target rows apart gets them all as one source."""
    if not has_fit_parameter(estimator, "labelled_target"):
        return fit_one(estimator, *inputs.source, inputs.target)
    source, known = map(
        inputs.source.take, np.split(np.arange(len(inputs.source.y)), [len(inputs.source.y) - inputs.n_target_labels])
    )
    return estimator.fit(
        *source, X_target=inputs.target, sample_domain=inputs.sources, labelled_target=known if len(known.y) else None
    )


def _final_arrays(model: BaseEstimator, inputs: Inputs, **options: Any) -> Arrays:
    (X, y), (n_iter, stop_reason) = inputs.source, diagnostics(model)
    certificate = None
    learner = model.best_estimator_ if isinstance(model, ReverseSearchCV) else model
    if isinstance(learner, PACBayesClassifier | BoundSearch) and len(model.classes_) == 2:
        certificate = certify(model, X, y, inputs.target, **options)
        if inputs.n_target_labels or inputs.sources is not None:
            certificate = certificate.voided("the labelled rows are fixed numbers from several domains, not one sample")
        if inputs.fitted_features:
            certificate = certificate.voided(f"this task's {inputs.fitted_features} came from these very rows")
    return {
        "predictions": checked_predictions(model, inputs.scored, np.unique(y)).astype(y.dtype),
        "n_iter": np.array(n_iter),
        "stop_reason": np.array(stop_reason),
        "notes": np.array(getattr(model, "notes_", []), dtype=str),
        "certificate": np.array(json.dumps(certificate and certificate.as_dict())),
    }


Unit = ValidationUnit | RefitUnit | BoundUnit


def compute(unit: Unit) -> Arrays:
    """A unit's arrays and its time. One thread, so that neither load nor rounding depends on the workers."""
    with threadpool_limits(1):
        start = time.perf_counter()
        arrays = _densely_if_needed(unit)
        seconds = time.perf_counter() - start
    predictions = arrays["predictions"].astype(np.min_scalar_type(unit.inputs.source.y.max()))
    return {"seconds": np.array(seconds), **arrays, "predictions": predictions}


def _densely_if_needed(unit: Unit) -> Arrays:
    """Other libraries' estimators, such as skada's, may refuse sparse rows. Those get dense ones, if they fit."""
    (X, y), target, scored = unit.inputs.source, unit.inputs.target, unit.inputs.scored
    if not sparse.issparse(X):
        return unit.compute()
    try:
        arrays = unit.compute()
        if not any(map(_blames_sparse, arrays.get("failure", []))):
            return arrays
    except Exception as error:
        if not _blames_sparse(str(error)):
            raise
    n_bytes = 8 * X.shape[1] * sum(rows.shape[0] for rows in (X, target, scored))
    if n_bytes > _MOST_DENSE_BYTES:
        raise ValueError(f"this estimator refuses sparse rows, and dense ones would take {n_bytes / 2**30:.1f} GiB")
    dense = replace(unit.inputs, source=Labelled(X.toarray(), y), target=target.toarray(), scored=scored.toarray())
    return replace(unit, inputs=dense).compute()


def _blames_sparse(message: str) -> bool:
    return "sparse" in message.partition(" (at ")[0].lower()
