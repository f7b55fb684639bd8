"""DALC's reverse validation, one cell at a time, with SciPy's L-BFGS-B."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import OptimizeResult, minimize
from scipy.special import ndtr

from pacda.selection.fitting import Cell
from pacda.selection.validation import Fold
from pacda.tasks.task import Task

Product = Callable[[np.ndarray], np.ndarray]


def losses(t: np.ndarray, m: int, B: float, C: float) -> tuple[float, np.ndarray]:
    """DALC's two sums at the margins t, of which the first m are the source's times its labels, and their gradient."""
    risk, density = ndtr(-t), np.exp(-t * t / 2) / np.sqrt(2 * np.pi)
    value = B * risk[:m] @ risk[:m] + 2 * C * risk[m:] @ (1 - risk[m:])
    return value, -2 * density * np.r_[B * risk[:m], C * (1 - 2 * risk[m:])]


class SparseFit:
    """The `paper` solver. K·v is X(Xᵀv), with the two products an evaluation that are needed."""

    def __init__(self, rows: Any) -> None:
        self.rows, self.transposed, self.norms = rows, rows.T.tocsr(), sparse.linalg.norm(rows, axis=1)

    def gram(self) -> Product:
        return lambda v: self.rows @ (self.transposed @ v)

    def gradient(self, gram: Product, alpha: np.ndarray, slopes: np.ndarray, m: int) -> np.ndarray:
        return gram(alpha + slopes)

    def __call__(self, y: np.ndarray, max_iter: int, B: float, C: float) -> OptimizeResult:
        m, gram = len(y), self.gram()
        factors = np.r_[y, np.ones(len(self.norms) - m)] / self.norms

        def objective(alpha: np.ndarray) -> tuple[float, np.ndarray]:
            outputs = gram(alpha)
            value, slopes = losses(outputs * factors, m, B, C)
            return (value + alpha @ outputs / 2) / (B * C), self.gradient(gram, alpha, slopes * factors, m) / (B * C)

        start = np.r_[y, np.zeros(len(factors) - m)] / len(factors)
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": max_iter})
        return OptimizeResult(x=self.transposed @ found.x, nit=found.nit)


class ConvergedFit(SparseFit):
    """The `converged` solver: L-BFGS-B on w from 1/d, with one product by X and one by Xᵀ an evaluation."""

    def __call__(self, y: np.ndarray, max_iter: int, B: float, C: float) -> OptimizeResult:
        factors = np.r_[y, np.ones(len(self.norms) - len(y))] / self.norms
        gradient = start = np.full(self.rows.shape[1], 1 / self.rows.shape[1])

        def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal gradient
            value, slopes = losses(self.rows @ w * factors, len(y), B, C)
            gradient = w + self.transposed @ (slopes * factors)
            return value + w @ w / 2, gradient

        def stop_at_a_small_gradient(w: np.ndarray) -> None:
            if np.linalg.norm(gradient) <= 1e-6 * np.linalg.norm(w):
                raise StopIteration

        options = {"maxiter": max_iter, "ftol": 1e-13, "gtol": 0}
        return minimize(
            objective, start, jac=True, method="L-BFGS-B", callback=stop_at_a_small_gradient, options=options
        )


class AuthorsFit(SparseFit):
    """The authors' method: each fit builds a dense Gram matrix, and each evaluation takes four products.

    They multiply once for the value, then once each for the gradient's three terms. They also build the
    matrix from dense rows, which is slower than what is done here.
    """

    def gram(self) -> Product:
        return (self.rows @ self.transposed).toarray().__matmul__

    def gradient(self, gram: Product, alpha: np.ndarray, slopes: np.ndarray, m: int) -> np.ndarray:
        in_source = np.arange(len(alpha)) < m
        return gram(slopes * in_source) + gram(slopes * ~in_source) + gram(alpha)


class LeanDenseFit(SparseFit):
    """The least that a dense Gram matrix can cost: built once, untimed, and two products an evaluation."""

    def __init__(self, rows: Any) -> None:
        super().__init__(rows)
        self.matrix = (rows @ self.transposed).toarray()

    def gram(self) -> Product:
        return self.matrix.__matmul__


class Baseline:
    def __init__(self, fit: type[SparseFit], task: Task, fold: Fold, max_iter: int) -> None:
        X, signs = task.source.X, 2.0 * task.source.y - 1
        source, self.target = X[fold.source], task.target[fold.target]
        self.y, self.held_out, self.y_held_out = signs[fold.source], X[fold.held_out], signs[fold.held_out]
        self.forward = fit(sparse.vstack([source, self.target]))
        self.reverse = fit(sparse.vstack([self.target, source]))
        self.task, self.max_iter = task, max_iter

    def validate(self, cell: Cell) -> tuple[float, int, float, float]:
        """Seconds, the forward model's iterations and target error, and the reverse risk."""
        start = time.process_time()
        forward = self.forward(self.y, self.max_iter, **cell)
        self_labels, risk = np.where(self.target @ forward.x > 0, 1.0, -1.0), 1.0
        if np.ptp(self_labels):
            reverse = self.reverse(self_labels, self.max_iter, **cell)
            risk = np.mean(np.where(self.held_out @ reverse.x > 0, 1, -1) != self.y_held_out)
        predictions = self.task.evaluation.X @ forward.x > 0
        return time.process_time() - start, forward.nit, float(self.task.error(predictions)), risk
