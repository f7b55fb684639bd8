"""A matrix, or its Gram matrix, times many vectors: one interface for Python and compiled code, dense or sparse."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from pacda.core.types import Matrix
from pacda.optim.compiling import OPTIONS
from pacda.optim.sparse import SparseProduct, multiply_sparse

WIDTH = 16
"""Cells that run at once. More would push their histories out of the processor's cache."""


class DenseProduct(NamedTuple):
    """Multiplies each vector by Xᵀ, or by X, or by one and then the other."""

    X: np.ndarray
    by_transpose: bool
    by_matrix: bool
    between: np.ndarray

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """The results, as rows."""
        vectors = vectors @ self.X if self.by_transpose else vectors
        return vectors @ self.X.T if self.by_matrix else vectors


Product = DenseProduct | SparseProduct


def product(X: Matrix, dtype: type = np.float64) -> Product:
    """v ↦ Xv. A sparse product is computed in `dtype`."""
    if not isinstance(X, np.ndarray):
        return SparseProduct.of(X, dtype=dtype)
    by_rows = X.flags.c_contiguous
    return DenseProduct(X if by_rows else X.T, not by_rows, by_rows, np.empty((0, 0)))


def gram_product(X: Matrix, dtype: type = np.float64) -> Product:
    """v ↦ X(Xᵀv)."""
    if not isinstance(X, np.ndarray):
        return SparseProduct.of(X.T, X, dtype)
    return DenseProduct(np.ascontiguousarray(X, dtype=float), True, True, np.empty((WIDTH, X.shape[1])))


def multiply(product: Any, vectors: np.ndarray, out: np.ndarray, n: int) -> None:
    """Put the products of the first n vectors in the rows of `out`. Its later rows may be overwritten."""
    (multiply_sparse if isinstance(product, SparseProduct) else _multiply_dense)(product, vectors, out, n)


# np.dot does not compile without reference counts.
@overload(multiply, jit_options=OPTIONS | {"_nrt": True, "no_cfunc_wrapper": True}, strict=False)
def _choose_by_type(product: Any, vectors: Any, out: Any, n: Any) -> Callable:
    return multiply_sparse if product.instance_class is SparseProduct else _multiply_dense


def _multiply_dense(product: DenseProduct, vectors: np.ndarray, out: np.ndarray, n: int) -> None:
    if product.by_transpose:
        np.dot(vectors[:n], product.X, product.between[:n] if product.by_matrix else out[:n])
    if product.by_matrix:
        np.dot(product.between[:n] if product.by_transpose else vectors[:n], product.X.T, out[:n])
