"""The ways to write a classifier: its weights w, or coefficients α with w = Σ α_j·x_j."""

import numpy as np
from scipy import linalg, sparse

from pacda.core.types import Matrix
from pacda.optim.batch import Product, Solver, Vectors
from pacda.optim.sparse import SparseProduct, by_frequency
from pacda.optim.vectors import scaled_sum

MOST_GRAM_ROWS = 8000
"""No Gram matrix is built on more rows. At this size it takes half a gigabyte."""

Images = tuple[np.ndarray, np.ndarray]
"""For a vector that represents w: the rows' outputs w·x_i, and the vector whose dot product with w′'s gives w·w′."""

_SINGLE_PRECISION_NONZEROS = 50_000
_SINGLE_PRECISION_NORMS = (1e-4, 1e4)
_MOST_DRIFT = 2e-5


def squared_norms(X: Matrix) -> np.ndarray:
    return np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else np.asarray(X.multiply(X).sum(axis=1)).ravel()


def inverse_root(squares: np.ndarray) -> np.ndarray:
    """1/√squares, with 0 for 0, so that a row with no features has a normalised margin of 0."""
    return np.divide(1, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)


def product(*matrices: Matrix, dtype: type = np.float64) -> Product:
    """Applies the matrices, first to last."""
    if sparse.issparse(matrices[0]):
        return SparseProduct(matrices, dtype)

    def dense_product(vectors: Vectors) -> np.ndarray:
        rows = np.asarray(vectors)
        for matrix in matrices:
            rows = rows @ matrix.T
        return rows

    return dense_product


def precision(X: sparse.csr_array, diagonal: np.ndarray) -> type:
    """Single precision halves the time of products. It is used where that matters and nothing can overflow."""
    norms, (low, high) = np.sqrt(diagonal[diagonal > 0]), _SINGLE_PRECISION_NORMS
    return np.float32 if X.nnz >= _SINGLE_PRECISION_NONZEROS and np.all((low < norms) & (norms < high)) else np.float64


class Primal:
    """The variables are w."""

    dtype: type = np.float64
    half = 0
    """Where a vector's second half starts, if it has two. See `Span`."""

    def __init__(self, X: Matrix, diagonal: np.ndarray | None = None) -> None:
        """`diagonal` holds the rows' squared lengths, if X has only a projection of each row."""
        self.size = X.shape[1]
        self.inverse_norms = inverse_root(squared_norms(X) if diagonal is None else diagonal)
        self.outputs = product(X)
        self.combination = product(X.T)

    def images(self, v: np.ndarray) -> Solver[Images]:
        return (yield self.outputs, v), v

    def gradient(self, x: np.ndarray, slopes: np.ndarray, scale: float) -> Solver[np.ndarray]:
        """`scale` times the gradient of ½‖w‖² plus a loss that has these `slopes` in the rows' outputs."""
        return scaled_sum(x, (yield self.combination, slopes), scale, np.empty(self.size))

    def uniform(self) -> np.ndarray:
        """1/d in each of the d weights."""
        return np.full(self.size, 1 / self.size)


class Dual:
    """The variables are α, and `outputs` multiplies them by the Gram matrix K."""

    half = 0

    def __init__(self, outputs: Product, diagonal: np.ndarray, dtype: type = np.float64) -> None:
        self.size = len(diagonal)
        self.inverse_norms = inverse_root(diagonal)
        self.outputs = outputs
        self.dtype = dtype

    @classmethod
    def of_gram(cls, gram: np.ndarray) -> "Dual":
        return cls(product(gram), gram.diagonal())

    @classmethod
    def of_features(cls, X: Matrix) -> "Dual":
        """K = XXᵀ, applied in whichever way is cheapest."""
        diagonal = squared_norms(X)
        if not sparse.issparse(X):
            gram_is_cheaper = X.shape[0] <= min(2 * X.shape[1], MOST_GRAM_ROWS)
            return cls.of_gram(X @ X.T) if gram_is_cheaper else cls(product(X.T, X), diagonal)

        dtype = precision(X, diagonal)
        X = by_frequency(X, dtype)
        return cls(product(X.T, X, dtype=dtype), diagonal, dtype)

    def images(self, v: np.ndarray) -> Solver[Images]:
        outputs = yield self.outputs, v
        return outputs, outputs

    def gradient(self, x: np.ndarray, slopes: np.ndarray, scale: float) -> Solver[np.ndarray]:
        gradient = yield self.outputs, scaled_sum(x, slopes, 1.0, np.empty(self.size, self.dtype))
        return np.multiply(gradient, scale, dtype=np.float64)


class Span:
    """`Primal` for sparse data with far fewer rows than features, in vectors that have two entries per row.

    From a start of 0 or `uniform`, w never leaves the span of the rows and that start. So it is written as α over
    those, followed by Kα. Two weight vectors' dot product is then one's first half times the other's second, and
    L-BFGS takes the same steps that it takes on w, at the same two products an iteration.
    """

    def __init__(self, X: sparse.csr_array) -> None:
        diagonal = squared_norms(X)
        self.inverse_norms, self.dtype = inverse_root(diagonal), precision(X, diagonal)
        n_rows, n_features = X.shape
        basis = sparse.vstack([X, sparse.csr_array(np.full((1, n_features), 1 / n_features))], format="csr")
        self.half = n_rows + 16 - n_rows % 16  # empty rows fill up the last cache line
        self.size, self._rows = 2 * self.half, slice(self.half, self.half + n_rows)
        basis.resize(self.half, n_features)
        self._basis, self._combination = product(basis), product(basis.T)
        ordered = by_frequency(basis, self.dtype)
        self._gram = product(ordered.T, ordered, dtype=self.dtype)
        self._uniform = self.exact(np.eye(1, self.size, n_rows)[0])

    def images(self, v: np.ndarray) -> Solver[Images]:
        yield from ()  # no matrix product is needed
        return v[self._rows], v[self.half :]

    def gradient(self, x: np.ndarray, slopes: np.ndarray, scale: float) -> Solver[np.ndarray]:
        # The sum is taken first, so that single precision rounds it and not its far larger terms.
        gradient = scaled_sum(x, slopes, scale, np.zeros(self.size, self.dtype))
        gradient[len(slopes)] = scale * x[len(slopes)]
        gradient[self.half :] = yield self._gram, gradient[: self.half]
        return gradient

    def uniform(self) -> np.ndarray:
        return self._uniform

    def exact(self, v: np.ndarray) -> np.ndarray:
        """v with its second half computed anew in double precision, free of the rounding that steps have added."""
        return np.r_[v[: self.half], self._basis(self.weights(v[None]))[0]]

    def agree(self, v: np.ndarray, exact: np.ndarray) -> bool:
        """Whether v has nearly the exact margins. That fails where huge α cancel, as on a row with both labels."""
        margins, expected = (each[self._rows] * self.inverse_norms for each in (v, exact))
        return bool(np.linalg.norm(margins - expected) <= _MOST_DRIFT * np.linalg.norm(expected))

    def weights(self, vectors: np.ndarray) -> np.ndarray:
        """The w that each row stands for."""
        return self._combination(vectors[:, : self.half])


class KernelFeatures(Primal):
    """A kernel's weights in an orthonormal basis: K = ZZᵀ and w = Zᵀα.

    Plain L-BFGS on this w is L-BFGS on α with the inner product αᵀKα.
    """


class FactoredGram(KernelFeatures):
    """Z is a pivoted Cholesky factor of K, without the directions whose share of a row is under `tolerance`."""

    def __init__(self, gram: np.ndarray, tolerance: float = 1e-12) -> None:
        diagonal = gram.diagonal()
        # On a unit diagonal, the rank's tolerance treats short and long rows alike.
        self._scales = inverse_root(diagonal)
        factor = np.multiply(gram, self._scales, order="F")  # which LAPACK can overwrite
        factor *= self._scales[:, None]
        factor, pivots, rank, _ = linalg.lapack.dpstrf(factor, tol=tolerance, lower=True, overwrite_a=True)
        factor = np.tril(factor[:, : max(rank, 1)])
        self._basis, self._triangle = pivots[:rank] - 1, factor[:rank, :rank]
        features = factor[np.argsort(pivots)]
        features *= np.sqrt(diagonal)[:, None]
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


Space = Primal | Dual | Span
