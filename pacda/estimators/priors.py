"""An informative prior N(w₀, I), from weights or from a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from pacda.core.errors import UserError
from pacda.core.ledger import PRIOR, TrainingSample
from pacda.core.rows import stack
from pacda.estimators.kernels import Classifiers, Kernel


def prior_classifiers(prior: Any, kernel: Kernel, classes: np.ndarray, n_features: int, names: Any) -> Classifiers:
    """w₀, with one classifier for two classes and otherwise one for each."""
    prior = getattr(prior, "best_estimator_", prior)
    if hasattr(prior, "fit"):
        if not hasattr(prior, "classes_"):
            raise UserError("prior must be fitted already")
        if list(prior.classes_) != list(classes):
            raise UserError(f"prior has the classes {prior.classes_.tolist()}, but the source {classes.tolist()}")
        if names is not None and list(getattr(prior, "feature_names_in_", names)) != list(names):
            raise UserError("prior was fitted on other columns, or on these in another order")
    if not kernel.is_linear:
        found = getattr(prior, "classifiers_", None)
        if found is None or found.kernel != kernel or prior.n_features_in_ != n_features:
            raise UserError("with a kernel, prior must be a PBGD3, PBDA or DALC with the same kernel and features")
        return found

    weights, n_outputs = _linear_weights(prior), 1 if len(classes) == 2 else len(classes)
    if weights.shape not in ((n_outputs, n_features), (n_outputs, n_features + 1)) or not np.isfinite(weights).all():
        raise UserError(
            f"prior needs {n_outputs} × {n_features} finite weights, and perhaps an intercept after each row; "
            f"it has the shape {weights.shape}"
        )
    weights = np.pad(weights, [(0, 0), (0, n_features + 1 - weights.shape[1])])
    if weights[:, -1].any() and not kernel.intercept:
        raise UserError("prior has an intercept, so set fit_intercept=True")
    return Classifiers(kernel, weights[:, : n_features + kernel.intercept])


def _linear_weights(prior: Any) -> np.ndarray:
    if hasattr(prior, "coef_"):
        coef = np.atleast_2d(prior.coef_.toarray() if sparse.issparse(prior.coef_) else prior.coef_)
        return np.c_[coef, np.broadcast_to(prior.intercept_, len(coef))]
    if hasattr(prior, "machine_") and prior.machine_.kernel.is_linear:
        return np.c_[prior.machine_.coefficients, prior.machine_.intercepts]
    try:
        return np.atleast_2d(np.asarray(prior, dtype=float))
    except (TypeError, ValueError):
        raise UserError(f"prior must be weights or a fitted linear model, not {type(prior).__name__}") from None


def shifted(prior: Classifiers, shifts: Classifiers, n_features: int) -> Classifiers:
    """w₀ + v for each of the `shifts` v, which take the prior's classifiers in turn."""
    centres = np.tile(prior.coefficients, (len(shifts.coefficients) // len(prior.coefficients), 1))
    if not prior.kernel.is_linear:
        return replace(
            prior, coefficients=np.c_[centres, shifts.coefficients], basis=stack([prior.basis, shifts.basis])
        )
    return replace(prior, coefficients=centres + np.column_stack(shifts.weights(n_features))[:, : centres.shape[1]])


def samples_behind(prior: Any) -> list[TrainingSample]:
    """Those that a prior is known to depend on."""
    return [each.as_prior(PRIOR) for each in getattr(getattr(prior, "best_estimator_", prior), "trained_on_", [])]
