"""DALC's reverse validation, one cell at a time, with SciPy's L-BFGS-B."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import ndtr

from pacda.datasets.task import Task
from pacda.selection.fitting import Cell
from pacda.selection.folds import Fold

Product = Callable[[np.ndarray], np.ndarray]


class SparseFit:
    """K·v as X(Xᵀv), with the two products an evaluation that are needed."""

    def __init__(self, rows: Any) -> None:
        self.rows, self.transposed, self.norms = rows, rows.T.tocsr(), sparse.linalg.norm(rows, axis=1)

    def gram(self) -> Product:
        return lambda v: self.rows @ (self.transposed @ v)

    def gradient(self, gram: Product, alpha: np.ndarray, slopes: np.ndarray, m: int) -> np.ndarray:
        return gram(alpha + slopes)

    def __call__(self, y: np.ndarray, max_iter: int, B: float, C: float) -> np.ndarray:
        m, gram = len(y), self.gram()
        factors = np.r_[y, np.ones(len(self.norms) - m)] / self.norms

        def objective(alpha: np.ndarray) -> tuple[float, np.ndarray]:
            outputs = gram(alpha)
            t = outputs * factors
            risk, density = ndtr(-t), np.exp(-t * t / 2) / np.sqrt(2 * np.pi)
            value = B * risk[:m] @ risk[:m] + 2 * C * risk[m:] @ (1 - risk[m:]) + alpha @ outputs / 2
            slopes = -2 * density * factors * np.r_[B * risk[:m], C * (1 - 2 * risk[m:])]
            return value / (B * C), self.gradient(gram, alpha, slopes, m) / (B * C)

        start = np.r_[y, np.zeros(len(factors) - m)] / len(factors)
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": max_iter})
        return self.transposed @ found.x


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

    def validate(self, cell: Cell) -> tuple[float, float, float]:
        """Seconds, the reverse risk and the forward model's target error."""
        start = time.perf_counter()
        w = self.forward(self.y, self.max_iter, **cell)
        self_labels, risk = np.where(self.target @ w > 0, 1.0, -1.0), 1.0
        if np.ptp(self_labels):
            reverse = self.reverse(self_labels, self.max_iter, **cell)
            risk = np.mean(np.where(self.held_out @ reverse > 0, 1, -1) != self.y_held_out)
        predictions = self.task.evaluation.X @ w > 0
        return time.perf_counter() - start, risk, float(self.task.error(predictions))
