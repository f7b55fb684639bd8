"""Matrices of numbers, such as embeddings: NumPy's npy and npz. Neither may hold a pickle."""

import io
import zipfile
from collections.abc import Callable
from typing import IO

import numpy as np
import pandas as pd
from scipy import sparse

from pacda.core.errors import UserError
from pacda.core.rows import canonical
from pacda.core.types import Matrix
from pacda.io.archives import check_indices, load_array, load_member
from pacda.io.limits import MAX_INDEX, Allowance
from pacda.io.readers.records import as_text, float_columns, of_frame
from pacda.io.table import Table, numbered, text_column

_FEATURES = ("x", "features", "fts", "embeddings", "data")
_LABELS = ("y", "label", "labels", "target", "targets", "class", "gnd")


def read_npy(origin: str, stream: IO[bytes], allowance: Allowance) -> Table:
    array = load_array(stream, stream.seek(0, io.SEEK_END))
    return of_structured(origin, array) if array.dtype.names else of_matrix(origin, array)


def read_npz(origin: str, archive: zipfile.ZipFile, stream: IO[bytes], allowance: Allowance) -> Table:
    variables = {name.removesuffix(".npy"): load_member(archive, name) for name in archive.namelist()}
    if not {"format", "shape", "data"} <= variables.keys():
        return of_variables(origin, variables)
    variables.clear()  # SciPy reads them again, now that their sizes are known to be true
    stream.seek(0)
    return of_matrix(origin, checked(sparse.load_npz(stream), allowance))


def checked(value: Matrix, allowance: Allowance) -> Matrix:
    if sparse.issparse(value):
        allowance.spend(12 * value.shape[0])  # an empty row takes no room in the file, but does in memory
        if hasattr(value, "indptr"):
            check_indices(value)
    return value


def of_variables(origin: str, variables: dict[str, Matrix]) -> Table:
    """The features are the one matrix, and the labels the one vector of its length, unless their names say which."""
    matrices = {name: value for name, value in variables.items() if value.ndim == 2 and value.dtype.kind in "biuf"}
    X = _pick(origin, matrices, _FEATURES, lambda value: min(value.shape) > 1 or len(matrices) == 1, "features")
    if X is None:
        raise UserError(f"{origin}: there is no matrix of features among {', '.join(variables)}; call it X")
    vectors = {name: value for name, value in variables.items() if value is not X and not sparse.issparse(value)}
    y = _pick(origin, vectors, _LABELS, lambda value: value.size == X.shape[0] > 1, "labels")
    if y is not None and y.size != X.shape[0]:
        raise UserError(f"{origin}: {y.size} labels for {X.shape[0]} rows; the features need a row for each label")
    return of_matrix(origin, X, None if y is None else y.ravel())


def _pick(
    origin: str, variables: dict[str, Matrix], names: tuple[str, ...], fits: Callable[[Matrix], bool], role: str
) -> Matrix | None:
    found = [name for name in variables if name.lower() in names] or [
        name for name, value in variables.items() if fits(value)
    ]
    if len(found) > 1:
        raise UserError(
            f"{origin}: either of {' and '.join(found)} could be the {role}; keep one, or name only it {names[0]}"
        )
    return variables[found[0]] if found else None


def of_structured(origin: str, array: np.ndarray) -> Table:
    """An array with named fields, each of which may be a vector."""
    fields = {name: array.ravel()[name] for name in array.dtype.names or ()}
    return of_frame(origin, pd.DataFrame({name: list(x) if x.ndim > 1 else x for name, x in fields.items()}))


def of_matrix(origin: str, X: Matrix, y: np.ndarray | None = None) -> Table:
    if X.ndim != 2 or X.dtype.kind not in "biufUSO":
        raise UserError(f"{origin}: expected a matrix with a row per example, not {X.dtype} of shape {X.shape}")
    if not all(X.shape):
        raise UserError(f"{origin}: the matrix has no {'columns' if X.shape[0] else 'rows of data'}; export it again")
    if X.shape[1] > MAX_INDEX + 1:
        raise UserError(f"{origin}: {X.shape[1]:,} columns are above the limit of {MAX_INDEX + 1:,}")
    # MATLAB wraps each string of a cell array in an array of its own.
    labels = [] if y is None else [text_column(as_text(next(iter(np.ravel(label)), None)) for label in y)]
    lines, names = np.arange(1, X.shape[0] + 1), ["label"] * len(labels)
    if sparse.issparse(X):
        X = canonical(X.astype(float))
        if not np.isfinite(X.data).all():
            raise UserError(f"{origin}: the sparse matrix holds NaN or infinity; give finite values")
        return Table(origin, names, labels, lines, False, 0 if labels else None, X)
    # Past 2**53 a float would round a whole number, which may be an identifier.
    fits_floats = X.dtype.kind in "bf" or (X.dtype.kind in "iu" and -(2**53) <= X.min() <= X.max() <= 2**53)
    columns = float_columns(X) if fits_floats else [text_column(map(as_text, column)) for column in X.T]
    return Table(
        origin, numbered(len(columns)) + names, columns + labels, lines, False, len(columns) if labels else None
    )
