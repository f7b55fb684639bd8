"""Kernels, the classifiers that they define, and helpers for the columns of wide sparse rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.utils import gen_batches

from pacda.core.errors import UserError
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.optim.products import product
from pacda.optim.spaces import inverse_root, squared_norms

KernelChoice: TypeAlias = str | Callable[[Matrix, Matrix], Matrix]
KERNELS = ("linear", "rbf", "poly")
_CHUNK = 256  # rows whose kernel values are held at once


def with_constant(X: Matrix) -> Matrix:
    ones = np.ones((X.shape[0], 1))
    return sparse.hstack([X, sparse.csr_array(ones)], format="csr") if sparse.issparse(X) else np.c_[X, ones]


def used_columns(X: Matrix) -> np.ndarray | None:
    """The columns that hold a non-zero, if there are more columns than non-zeros, as with hashed features."""
    return np.unique(X.indices) if not isinstance(X, np.ndarray) and 0 < X.nnz < X.shape[1] else None


def only_columns(X: Matrix, columns: np.ndarray | None) -> Matrix:
    """X[:, columns], for sorted columns, at a cost that does not grow with the width of a sparse X."""
    if columns is None or isinstance(X, np.ndarray):
        return X if columns is None else X[:, columns]
    positions = np.searchsorted(columns, X.indices).clip(max=len(columns) - 1)
    kept = columns[positions] == X.indices
    indptr = np.r_[0, np.cumsum(kept)][X.indptr]
    return sparse.csr_array((X.data[kept], positions[kept], indptr), shape=(X.shape[0], len(columns)))


@stored("Kernel", "kind gamma degree coef0 intercept")
@dataclass(frozen=True)
class Kernel:
    """k(x, x′), plus 1 with an intercept: the paper's bounds need it to be a constant feature."""

    kind: KernelChoice
    gamma: float
    degree: int
    coef0: float
    intercept: bool

    @property
    def is_linear(self) -> bool:
        return self.kind == "linear"

    def features(self, X: Matrix) -> Matrix:
        """The linear kernel's feature map."""
        return with_constant(X) if self.intercept else X

    def gram(self, X: Matrix, Y: Matrix) -> np.ndarray:
        if self.kind == "rbf":
            gram = rbf_kernel(X, Y, gamma=self.gamma)
        elif self.kind == "poly":
            gram = polynomial_kernel(X, Y, degree=self.degree, gamma=self.gamma, coef0=self.coef0)
        else:
            gram = self.kind(X, Y) if callable(self.kind) else X @ Y.T
        gram = np.asarray(gram.toarray() if sparse.issparse(gram) else gram, dtype=np.float64)
        if gram.shape != (X.shape[0], Y.shape[0]):
            raise UserError("kernel(X, Y) must return a matrix with a row per row of X and a column per row of Y")
        if not np.isfinite(gram).all():
            raise UserError("the kernel gave NaN or infinity; scale the features or lower gamma")
        return gram + 1 if self.intercept else gram

    def outputs(self, X: Matrix, basis: Matrix, coefficients: np.ndarray) -> np.ndarray:
        """Σ_j α_j·k(basis_j, x), with a row per row x of X and a column per row α of `coefficients`."""
        outputs = np.empty((X.shape[0], len(coefficients)))
        for rows in gen_batches(X.shape[0], _CHUNK):
            outputs[rows] = self.gram(X[rows], basis) @ coefficients.T
        return outputs

    def diagonal(self, X: Matrix) -> np.ndarray:
        if self.is_linear:
            return squared_norms(X) + self.intercept
        if self.kind == "rbf":
            return np.ones(X.shape[0]) + self.intercept
        return np.concatenate([self.gram(X[rows], X[rows]).diagonal() for rows in gen_batches(X.shape[0], _CHUNK)])


@stored("Classifiers", "kernel coefficients basis columns")
@dataclass(frozen=True)
class Classifiers:
    """Classifiers that share a kernel. A row of `coefficients` is one's w, or its α over the rows `basis`.

    If `columns` is given, w is 0 outside them and holds only their weights.
    """

    kernel: Kernel
    coefficients: np.ndarray
    basis: Any = None
    columns: np.ndarray | None = None

    def margins(self, X: Matrix) -> np.ndarray:
        """The normalised margins t, with a row per classifier and a column per row of X."""
        if self.kernel.is_linear:
            features = self.kernel.features(only_columns(X, self.columns))
            # Interleaving pays only for several classifiers.
            several = len(self.coefficients) > 1
            outputs = product(features)(self.coefficients).T if several else features @ self.coefficients.T
        else:
            outputs = self.kernel.outputs(X, self.basis, self.coefficients)
        outputs *= inverse_root(self.kernel.diagonal(X))[:, None]
        return outputs.T

    def scores(self, X: Matrix) -> np.ndarray:
        """The margins in the shape of `decision_function`."""
        margins = self.margins(X)
        return margins[0] if len(margins) == 1 else margins.T

    def squared_norms(self) -> np.ndarray:
        """Each classifier's ‖w‖²."""
        images = self.coefficients
        if not self.kernel.is_linear:
            images = self.margins(self.basis) * np.sqrt(self.kernel.diagonal(self.basis))
        return np.maximum(np.einsum("ij,ij->i", self.coefficients, images), 0)

    def weights(self, n_features: int) -> tuple[np.ndarray, np.ndarray]:
        """A linear kernel's weights for all features, and the intercepts."""
        kept = np.arange(n_features) if self.columns is None else self.columns
        weights = np.zeros((len(self.coefficients), n_features))
        weights[:, kept] = self.coefficients[:, : len(kept)]
        return weights, self.coefficients[:, len(kept) :].sum(axis=1)
