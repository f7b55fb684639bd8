"""The variables that a solver can search in: a classifier's weights w, or coefficients α with w = Σ α_j·x_j."""

import numpy as np
from scipy import linalg, sparse

from pacda.core.types import Matrix
from pacda.optim.products import Product, SparseProduct, by_frequency, gram_product, product

MOST_GRAM_ROWS = 8000
"""No Gram matrix is built on more rows. At this size it takes half a gigabyte."""

PRIMAL, DUAL, SPAN = range(3)
"""How compiled code tells the spaces apart."""

_SINGLE_PRECISION_NONZEROS = 50_000  # with fewer, the products are too cheap for their precision to matter
_SINGLE_PRECISION_NORMS = (1e-4, 1e4)  # rows of other lengths could make a product overflow or underflow
_MOST_DRIFT = 2e-5  # the relative rounding error that a `Span`'s margins may gather


def squared_norms(X: Matrix) -> np.ndarray:
    return np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else np.asarray(X.multiply(X).sum(axis=1)).ravel()


def inverse_root(squares: np.ndarray) -> np.ndarray:
    """1/√squares, with 0 for 0, so that a row with no features has a normalised margin of 0."""
    return np.divide(1, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)


def precision(X: sparse.csr_array, diagonal: np.ndarray) -> type:
    """Single precision halves the time of products. It is used where that matters and nothing can overflow."""
    norms, (low, high) = np.sqrt(diagonal[diagonal > 0]), _SINGLE_PRECISION_NORMS
    return np.float32 if X.nnz >= _SINGLE_PRECISION_NONZEROS and np.all((low < norms) & (norms < high)) else np.float64


def _for_blas(X: Matrix) -> Matrix:
    if not isinstance(X, np.ndarray):
        return X
    return np.asarray(X, dtype=float, order="F" if X.flags.f_contiguous else "C")


class Primal:
    """The variables are w. `forward` gives the rows' outputs w·x_i, and `backward` a combination of the rows."""

    kind = PRIMAL
    dtype: type = np.float64
    half = 0
    """Where a vector's second half starts, if it has two. See `Span`."""

    def __init__(self, X: Matrix, diagonal: np.ndarray | None = None) -> None:
        """`diagonal` holds the rows' squared lengths, if X has only a projection of each row."""
        self.size = X.shape[1]
        self.inverse_norms = inverse_root(squared_norms(X) if diagonal is None else diagonal)
        X = _for_blas(X)
        self.forward, self.backward = product(X), product(X.T)

    def evaluate(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normalised margins and ‖w‖² that each vector stands for."""
        return self.forward(vectors) * self.inverse_norms, np.vecdot(vectors, vectors)

    def uniform(self) -> np.ndarray:
        """1/d in each of the d weights."""
        return np.full(self.size, 1 / self.size)


class Dual:
    """The variables are α, and both products multiply by the Gram matrix K."""

    kind = DUAL
    half = 0

    def __init__(self, gram: Product, diagonal: np.ndarray, dtype: type = np.float64) -> None:
        self.size = len(diagonal)
        self.inverse_norms = inverse_root(diagonal)
        self.forward = self.backward = gram
        self.dtype = dtype

    @classmethod
    def of_gram(cls, gram: np.ndarray) -> "Dual":
        return cls(product(_for_blas(gram)), gram.diagonal())

    @classmethod
    def of_features(cls, X: Matrix) -> "Dual":
        """K = XXᵀ, applied in whichever way is cheapest."""
        diagonal = squared_norms(X)
        if not sparse.issparse(X):
            gram_is_cheaper = X.shape[0] <= min(2 * X.shape[1], MOST_GRAM_ROWS)
            return cls.of_gram(X @ X.T) if gram_is_cheaper else cls(gram_product(X), diagonal)

        dtype = precision(X, diagonal)
        return cls(gram_product(by_frequency(X, dtype), dtype), diagonal, dtype)

    def evaluate(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = self.forward(vectors)
        return outputs * self.inverse_norms, np.vecdot(vectors, outputs)


class Span:
    """`Primal` for sparse data with far fewer rows than features, in vectors that have two entries per row.

    From a start of 0 or `uniform`, w never leaves the span of the rows and that start. So it is written as α over
    those, followed by Kα. Two weight vectors' dot product is then one's first half times the other's second, and
    L-BFGS takes the same steps that it takes on w, at the same two products an iteration.
    """

    kind = SPAN

    def __init__(self, X: sparse.csr_array) -> None:
        diagonal = squared_norms(X)
        self.inverse_norms, self.dtype = inverse_root(diagonal), precision(X, diagonal)
        n_rows, n_features = X.shape
        basis = sparse.vstack([X, sparse.csr_array(np.full((1, n_features), 1 / n_features))], format="csr")
        self.half = n_rows + 16 - n_rows % 16  # empty rows fill up the last cache line
        self.size, self._rows = 2 * self.half, slice(self.half, self.half + n_rows)
        basis.resize(self.half, n_features)
        self._exact_gram = SparseProduct.of(basis.T, basis)
        self._combination = self._exact_gram._replace(chained=False, shape=(n_features, self.half))
        self.forward = self.backward = gram_product(by_frequency(basis, self.dtype), self.dtype)
        self._uniform = self.exact(np.eye(1, self.size, n_rows))[0]

    def evaluate(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return vectors[:, self._rows] * self.inverse_norms, np.vecdot(*np.hsplit(vectors, 2))

    def uniform(self) -> np.ndarray:
        return self._uniform

    def exact(self, vectors: np.ndarray) -> np.ndarray:
        """The vectors with their second halves computed anew in double precision, free of the steps' rounding."""
        return np.hstack([vectors[:, : self.half], self._exact_gram(vectors[:, : self.half])])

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
