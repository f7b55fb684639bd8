"""The two ways to write a classifier: its weights w, or coefficients α with w = Σ α_j·x_j."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from pacda.optim.batch import Product, Solver, Vectors
from pacda.optim.sparse import SparseProduct
from pacda.optim.vectors import dot

_SINGLE_PRECISION_NONZEROS = 50_000
_SINGLE_PRECISION_NORMS = (1e-4, 1e4)


def squared_norms(X: Any) -> np.ndarray:
    return np.asarray(X.multiply(X).sum(axis=1)).ravel() if sparse.issparse(X) else np.einsum("ij,ij->i", X, X)


def inverse_root(squares: np.ndarray) -> np.ndarray:
    """1/√squares, with 0 for 0, so that a row with no features has a normalised margin of 0."""
    return np.divide(1, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)


def product(*matrices: Any, dtype: type = np.float64) -> Product:
    """Applies the matrices, first to last."""
    if sparse.issparse(matrices[0]):
        return SparseProduct(matrices, dtype)

    def dense_product(vectors: Vectors) -> np.ndarray:
        rows = np.asarray(vectors)
        for matrix in matrices:
            rows = rows @ matrix.T
        return rows

    return dense_product


class Primal:
    """The variables are w."""

    dtype: type = np.float64

    def __init__(self, X: Any) -> None:
        self.size = X.shape[1]
        self.inverse_norms = inverse_root(squared_norms(X))
        self.outputs = product(X)
        self.combination = product(X.T)

    def inner(self, u: np.ndarray, v: np.ndarray, outputs_of_v: np.ndarray) -> float:
        """The inner product of the weight vectors that u and v stand for."""
        return dot(u, v)

    def gradient(self, x: np.ndarray, slopes: np.ndarray) -> Solver[np.ndarray]:
        """The gradient of ½‖w‖² plus a loss that has these `slopes` in the rows' outputs w·x_i."""
        return x + (yield self.combination, slopes)


class Dual:
    """The variables are α, and `outputs` multiplies them by the Gram matrix K."""

    def __init__(self, outputs: Product, diagonal: np.ndarray, dtype: type = np.float64) -> None:
        self.size = len(diagonal)
        self.inverse_norms = inverse_root(diagonal)
        self.outputs = outputs
        self.dtype = dtype

    @classmethod
    def of_gram(cls, gram: np.ndarray) -> "Dual":
        return cls(product(gram), gram.diagonal())

    @classmethod
    def of_features(cls, X: Any) -> "Dual":
        """K = XXᵀ, applied in whichever way is cheapest."""
        diagonal = squared_norms(X)
        if not sparse.issparse(X):
            return cls(product(X.T, X), diagonal) if 2 * X.shape[1] < X.shape[0] else cls.of_gram(X @ X.T)

        # Frequent columns side by side stay in the cache, and unused ones need no room at all.
        counts = np.bincount(X.indices, minlength=X.shape[1])
        X = X[:, np.argsort(-counts, kind="stable")[: max(1, np.count_nonzero(counts))]].sorted_indices()

        # Single precision halves the time. It is used where that matters and nothing can overflow.
        norms, (low, high) = np.sqrt(diagonal[diagonal > 0]), _SINGLE_PRECISION_NORMS
        single = X.nnz >= _SINGLE_PRECISION_NONZEROS and np.all((low < norms) & (norms < high))
        dtype = np.float32 if single else np.float64
        return cls(product(X.T, X, dtype=dtype), diagonal, dtype)

    def inner(self, u: np.ndarray, v: np.ndarray, outputs_of_v: np.ndarray) -> float:
        return dot(u, outputs_of_v)

    def gradient(self, x: np.ndarray, slopes: np.ndarray) -> Solver[np.ndarray]:
        return (yield self.outputs, x + slopes)


class FactoredGram(Primal):
    """A kernel's weights in an orthonormal basis: K = ZZᵀ and w = Zᵀα.

    Plain L-BFGS on this w is L-BFGS on α with the inner product αᵀKα.
    """

    def __init__(self, gram: np.ndarray) -> None:
        diagonal = gram.diagonal()
        # On a unit diagonal, the rank's tolerance treats short and long rows alike.
        self._scales = inverse_root(diagonal)
        unit_gram = gram * self._scales * self._scales[:, None]
        factor, pivots, rank, _ = linalg.lapack.dpstrf(unit_gram, tol=1e-12, lower=True)
        factor = np.tril(factor[:, : max(rank, 1)])
        self._basis, self._triangle = pivots[:rank] - 1, factor[:rank, :rank]
        features = factor[np.argsort(pivots)] * np.sqrt(diagonal)[:, None]
        if not np.allclose(squared_norms(features), diagonal, rtol=1e-5, atol=0):
            raise ValueError("the kernel is not positive semi-definite on these rows")
        super().__init__(features)

    def dual_coefficients(self, weights: np.ndarray) -> np.ndarray:
        """An α for each row of `weights`."""
        coefficients = np.zeros((len(weights), len(self._scales)))
        coefficients[:, self._basis] = linalg.solve_triangular(
            self._triangle, weights.T[: len(self._basis)], trans="T", lower=True, check_finite=False
        ).T
        return coefficients * self._scales


Space = Primal | Dual
