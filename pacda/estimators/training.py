"""From objectives on the same rows to classifiers: the space that the solver searches in, and the prior's mean.

With a prior N(w₀, I), `train` finds w − w₀, and `shifted` adds w₀ back.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from pacda.core.errors import UserError
from pacda.core.rows import stack
from pacda.core.types import Matrix
from pacda.estimators.kernels import Classifiers, Kernel, only_columns, used_columns
from pacda.estimators.nystroem import Nystroem, needs_landmarks
from pacda.optim.lbfgs import Stop
from pacda.optim.objectives import Objective
from pacda.optim.products import SparseProduct, gram_product, product
from pacda.optim.solvers import Solution, solve
from pacda.optim.spaces import Dual, FactoredGram, KernelFeatures, Primal, Space, Span

OVERFLOW = "the objective overflowed; scale the features or lower the hyperparameters"
_GROUP_VARIABLES = 2**22  # the most that are solved for at once. A running solver holds about 200 bytes for each.


class _SearchSpace(NamedTuple):
    """Where to search, and how rows of that space's variables become the coefficients of `Classifiers` over `basis`."""

    space: Space
    coefficients: Callable[[np.ndarray], np.ndarray] = np.asarray
    basis: Any = None

    def solve(self, objectives: Sequence[Objective], *options: Any) -> list[Solution]:
        """Each objective's solution, whose `x` is its row of coefficients. The `options` are those of `solve`."""
        # A long run that started last would end in a half-empty batch. On dense rows the order would move the rounding.
        order = list(range(len(objectives)))
        if isinstance(self.space, Span):  # heavier losses take longer to converge
            order.sort(key=lambda k: -max(term.weight for term in objectives[k].terms()))
        elif isinstance(self.space.forward, SparseProduct):  # a small objective soon meets `paper`'s tolerances
            order.sort(key=lambda k: -objectives[k].scale())
        # On large data few objectives are solved at once, so that memory does not grow with the grid.
        length = max(self.space.size, len(self.space.inverse_norms))
        solutions: dict[int, Solution] = {}
        for group in gen_batches(len(order), max(1, _GROUP_VARIABLES // length)):
            found = solve(self.space, [objectives[k] for k in order[group]], *options)
            coefficients = self.coefficients(np.array([solution.x for solution in found]))
            solutions |= {k: each._replace(x=x) for k, each, x in zip(order[group], found, coefficients, strict=True)}
        return [solutions[k] for k in range(len(order))]


def train(
    kernel: Kernel,
    rows: Matrix,
    objectives: Sequence[Objective],
    solver: str,
    max_iter: int | None,
    n_restarts: int,
    seed: int,
) -> tuple[Classifiers, list[Solution]]:
    """A classifier for each objective, and how its solver ended. A solution's `x` is its row of coefficients."""
    columns = used_columns(rows) if kernel.is_linear else None
    used, options = only_columns(rows, columns), (solver, max_iter, n_restarts, seed)
    with np.errstate(all="ignore"):  # an overflow is reported as that objective's failure
        search = _search_space(kernel, used, solver, n_restarts)
        solutions = search.solve(objectives, *options)
        if drifted := [k for k, solution in enumerate(solutions) if solution.stop == Stop.DRIFT]:
            again = _SearchSpace(Primal(kernel.features(used))).solve([objectives[k] for k in drifted], *options)
            for k, solution in zip(drifted, again, strict=True):
                solutions[k] = solution
    return Classifiers(kernel, np.array([solution.x for solution in solutions]), search.basis, columns), solutions


def _search_space(kernel: Kernel, rows: Matrix, solver: str, n_restarts: int) -> _SearchSpace:
    """`paper` always searches in α, as the authors do. `converged` searches in w, or in what takes the same steps."""
    diagonal = kernel.diagonal(rows)
    if not np.isfinite(diagonal).all():
        raise UserError(OVERFLOW)
    if (diagonal < 0).any():
        raise UserError("the kernel is not positive semi-definite on these rows")

    if kernel.is_linear:
        features = kernel.features(rows)
        if solver == "paper":
            return _SearchSpace(Dual.of_features(features), product(features.T).__call__)
        # A random start would lie outside the span.
        if sparse.issparse(features) and features.shape[1] > 2 * features.shape[0] and not n_restarts:
            return _SearchSpace(span := Span(features), span.weights)
        return _SearchSpace(Primal(features))

    if needs_landmarks(kernel, rows):
        # A margin is divided by the exact √k(x, x), as it will be in the model, and not by its features' length.
        nystroem = Nystroem(kernel, rows)
        features, to_landmarks = nystroem.features, nystroem.dual_coefficients
        if solver == "paper":
            space = Dual(gram_product(features), diagonal)
            return _SearchSpace(space, lambda alphas: to_landmarks(alphas @ features), nystroem.landmarks)
        return _SearchSpace(KernelFeatures(features, diagonal), to_landmarks, nystroem.landmarks)

    gram = kernel.gram(rows, rows)
    if solver == "paper":
        if callable(kernel.kind):
            FactoredGram(gram)  # refuses an indefinite kernel, for which the objective has no minimum
        return _SearchSpace(Dual.of_gram(gram), basis=rows.copy())
    return _SearchSpace(factored := FactoredGram(gram), factored.dual_coefficients, rows.copy())


def prior_classifiers(prior: Any, kernel: Kernel, classes: np.ndarray, n_features: int, names: Any) -> Classifiers:
    """The prior's mean w₀, from weights or a fitted model: one classifier for two classes, or else one for each."""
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
