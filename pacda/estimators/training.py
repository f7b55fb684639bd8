"""Minimising many objectives on the same rows, in whichever space suits the kernel and the solver."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from pacda.estimators.kernels import Classifiers, Kernel, only_columns
from pacda.optim.batch import run_together
from pacda.optim.lbfgs import Solution
from pacda.optim.objectives import Objective
from pacda.optim.solvers import solve
from pacda.optim.spaces import Dual, FactoredGram, Primal, Space, product

OVERFLOW = "the objective overflowed; scale the features or lower the hyperparameters"


def train(
    kernel: Kernel,
    rows: Any,
    objectives: Sequence[Objective],
    solver: str,
    max_iter: int | None,
    n_restarts: int,
    seed: int,
) -> tuple[Classifiers, list[Solution]]:
    # Hashed features may be millions wide, and the columns in use are all that a batch has room for.
    mostly_unused = kernel.is_linear and sparse.issparse(rows) and 0 < rows.nnz < rows.shape[1]
    columns = np.unique(rows.indices) if mostly_unused else None
    used = only_columns(rows, columns)
    with np.errstate(over="ignore", invalid="ignore"):  # reported as a failure of that cell
        space = _space(kernel, used, solver)
        solutions = run_together(
            solve(space, objective, solver, max_iter, n_restarts, seed) for objective in objectives
        )
        coefficients = np.array([solution.x for solution in solutions])
        if isinstance(space, FactoredGram):
            coefficients = space.dual_coefficients(coefficients)
        elif isinstance(space, Dual) and kernel.is_linear:
            coefficients = product(kernel.features(used).T)(coefficients)
    return Classifiers(kernel, coefficients, None if kernel.is_linear else rows.copy(), columns), solutions


def _space(kernel: Kernel, rows: Any, solver: str) -> Space:
    diagonal = kernel.diagonal(rows)
    if not np.isfinite(diagonal).all():
        raise ValueError(OVERFLOW)
    if (diagonal < 0).any():
        raise ValueError("the kernel is not positive semi-definite on these rows")
    if kernel.is_linear:
        features = kernel.features(rows)
        return Dual.of_features(features) if solver == "paper" else Primal(features)
    gram = kernel.gram(rows, rows)
    if solver == "converged":
        return FactoredGram(gram)
    if callable(kernel.kind):
        FactoredGram(gram)  # refuses an indefinite kernel, for which the objective has no minimum
    return Dual.of_gram(gram)
