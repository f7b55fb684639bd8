"""Work units. Each is a pure function of its fields, so it can be cached and sent to any worker."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from threadpoolctl import threadpool_limits

from pacda.datasets.task import Inputs
from pacda.selection.fitting import Cell, checked_predictions, configured, diagnostics, fit_one
from pacda.selection.folds import Fold
from pacda.selection.validation import validate

Arrays = dict[str, np.ndarray]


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
        arrays = unit.compute()
        seconds = time.perf_counter() - start
    predictions = arrays["predictions"].astype(np.min_scalar_type(unit.inputs.source.y.max()))
    return {**arrays, "predictions": predictions, "seconds": np.array(seconds)}
