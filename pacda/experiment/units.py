"""Work units. Each is a pure function of its fields, so it can be cached and sent to any worker."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from threadpoolctl import threadpool_limits

from pacda.datasets.task import Inputs, Labelled
from pacda.selection.fitting import Cell, checked_predictions, configured, diagnostics, fit_one
from pacda.selection.folds import Fold
from pacda.selection.validation import validate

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
    """The chosen cell, on all rows."""

    key: str
    inputs: Inputs
    estimator: BaseEstimator
    cell: Cell
    n_fits = 1

    def compute(self) -> Arrays:
        X, y = self.inputs.source
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = fit_one(configured(self.estimator, self.cell), X, y, self.inputs.target)
            predictions = checked_predictions(model, self.inputs.scored, np.unique(y)).astype(y.dtype)
        n_iter, stop_reason = diagnostics(model)
        return {
            "predictions": predictions,
            "n_iter": np.array(n_iter),
            "stop_reason": np.array(stop_reason),
            "warnings": np.array(sorted({str(warning.message) for warning in caught}), dtype=str),
        }


Unit = ValidationUnit | RefitUnit


def compute(unit: Unit) -> Arrays:
    """A unit's arrays and its time. One thread, so that neither load nor rounding depends on the workers."""
    with threadpool_limits(1):
        start = time.perf_counter()
        arrays = _densely_if_needed(unit)
        seconds = time.perf_counter() - start
    predictions = arrays["predictions"].astype(np.min_scalar_type(unit.inputs.source.y.max()))
    return {**arrays, "predictions": predictions, "seconds": np.array(seconds)}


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
    return replace(unit, inputs=Inputs(Labelled(X.toarray(), y), target.toarray(), scored.toarray())).compute()


def _blames_sparse(message: str) -> bool:
    return "sparse" in message.lower()
