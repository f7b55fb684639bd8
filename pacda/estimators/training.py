"""Minimising many objectives on the same rows, in whichever space suits the kernel and the solver."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from pacda.core.errors import UserError
from pacda.core.types import Matrix
from pacda.estimators.kernels import Classifiers, Kernel, only_columns, used_columns
from pacda.estimators.nystroem import Nystroem, needs_landmarks
from pacda.optim.batch import Solution
from pacda.optim.objectives import Objective
from pacda.optim.products import gram_product, product
from pacda.optim.solvers import solve
from pacda.optim.spaces import Dual, FactoredGram, KernelFeatures, Primal, Space, Span
from pacda.optim.stopping import Stop

OVERFLOW = "the objective overflowed; scale the features or lower the hyperparameters"
_GROUP_VARIABLES = 2**22  # a running solver holds about 200 bytes for each of its own


class _Form(NamedTuple):
    """Where to search, and how rows of that space's variables become a `Classifiers`' coefficients over `basis`."""

    space: Space
    coefficients: Callable[[np.ndarray], np.ndarray] = np.asarray
    basis: Any = None

    def solve(self, objectives: Sequence[Objective], *options: Any) -> Iterator[Solution]:
        # On large data few objectives are solved at once, so that memory does not grow with the grid.
        length = max(self.space.size, len(self.space.inverse_norms))
        for group in gen_batches(len(objectives), max(1, _GROUP_VARIABLES // length)):
            found = solve(self.space, objectives[group], *options)
            coefficients = self.coefficients(np.array([solution.x for solution in found]))
            yield from (solution._replace(x=x) for solution, x in zip(found, coefficients, strict=True))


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
    with np.errstate(all="ignore"):  # reported as a failure of that cell
        form = _form(kernel, used, solver, n_restarts)
        order = _slowest_first(objectives) if isinstance(form.space, Span) else np.arange(len(objectives))
        found = list(form.solve([objectives[k] for k in order.tolist()], *options))
        solutions = [found[k] for k in np.argsort(order)]
        if astray := [k for k, solution in enumerate(solutions) if solution.stop == Stop.DRIFT]:
            again = _Form(Primal(kernel.features(used))).solve([objectives[k] for k in astray], *options)
            for k, solution in zip(astray, again, strict=True):
                solutions[k] = solution
    return Classifiers(kernel, np.array([solution.x for solution in solutions]), form.basis, columns), solutions


def _slowest_first(objectives: Sequence[Objective]) -> np.ndarray:
    """Heavier losses take more iterations to converge. If they ran last, they would run in a half-empty batch."""
    heaviest = [max(term.weight for term in objective.terms()) for objective in objectives]
    return np.argsort(np.negative(heaviest), kind="stable")


def _form(kernel: Kernel, rows: Matrix, solver: str, n_restarts: int) -> _Form:
    diagonal = kernel.diagonal(rows)
    if not np.isfinite(diagonal).all():
        raise UserError(OVERFLOW)
    if (diagonal < 0).any():
        raise UserError("the kernel is not positive semi-definite on these rows")
    if kernel.is_linear:
        return _linear_form(kernel.features(rows), solver, n_restarts)
    return (_landmark_form if needs_landmarks(kernel, rows) else _gram_form)(kernel, rows, solver)


def _linear_form(features: Matrix, solver: str, n_restarts: int) -> _Form:
    if solver == "paper":
        return _Form(Dual.of_features(features), product(features.T).__call__)
    # A random start lies outside the span.
    if sparse.issparse(features) and features.shape[1] > 2 * features.shape[0] and not n_restarts:
        span = Span(features)
        return _Form(span, span.weights)
    return _Form(Primal(features))


def _gram_form(kernel: Kernel, rows: Matrix, solver: str) -> _Form:
    gram = kernel.gram(rows, rows)
    if solver == "converged":
        factored = FactoredGram(gram)
        return _Form(factored, factored.dual_coefficients, rows.copy())
    if callable(kernel.kind):
        FactoredGram(gram)  # refuses an indefinite kernel, for which the objective has no minimum
    return _Form(Dual.of_gram(gram), basis=rows.copy())


def _landmark_form(kernel: Kernel, rows: Matrix, solver: str) -> _Form:
    # A margin is divided by the exact √k(x, x), as it will be in the model, and not by its features' length.
    nystroem, diagonal = Nystroem(kernel, rows), kernel.diagonal(rows)
    features = nystroem.features
    if solver == "converged":
        return _Form(KernelFeatures(features, diagonal), nystroem.dual_coefficients, nystroem.landmarks)
    space = Dual(gram_product(features), diagonal)
    return _Form(space, lambda alphas: nystroem.dual_coefficients(alphas @ features), nystroem.landmarks)
