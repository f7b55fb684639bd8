"""Matrices of numbers, such as embeddings: NumPy's npy and npz, which may hold no pickle, and MATLAB's mat."""

import io
import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import numpy as np
from numpy.lib import format as npy
from scipy import sparse
from scipy.io import loadmat

from pacda.core.errors import UserError
from pacda.core.types import Matrix
from pacda.io.files import MAX_DEPTH, Allowance, peek
from pacda.io.readers.in_memory import of_matrix
from pacda.io.table import Table

_NAMES = {
    "features": ("x", "features", "fts", "embeddings", "data"),
    "labels": ("y", "label", "labels", "target", "targets", "class", "gnd"),
}

# MATLAB 4 has no magic number. It starts with a variable's type, shape, complex flag and name, in either byte order.
MATLAB_START = (
    rb"(?s)MATLAB (5\.0|7\.)|[\x00-\x34]\0{3}.{8}[\x00\x01]\0{3}.\0{3}[A-Za-z]"
    rb"|\0\0[\x03\x04].{9}\0{3}[\x00\x01]\0{3}.[A-Za-z]"
)
# MATLAB 5's header length, kinds of element, classes of array, and flags.
_HEADER = 128
_SHAPE_KINDS, _MATRIX, _COMPRESSED = (5, 6), 14, 15
_KINDS = {*range(1, 8), 9, *range(12, 19)}
_SPARSE_CLASS, _PLAIN_CLASSES = 5, range(4, 16)  # the others hold matrices, as a cell array does
_COMPLEX_FLAG = 0x800


def read_npy(origin: str, stream: IO[bytes], allowance: Allowance) -> Table:
    return of_matrix(origin, _load_array(stream, stream.seek(0, io.SEEK_END)))


def read_npz(origin: str, archive: zipfile.ZipFile, stream: IO[bytes], allowance: Allowance) -> Table:
    variables = {name.removesuffix(".npy"): load_member(archive, name) for name in archive.namelist()}
    if not {"format", "shape", "data"} <= variables.keys():
        return _of_variables(origin, variables)
    variables.clear()  # SciPy reads them again, now that their sizes are known to be true
    stream.seek(0)
    return of_matrix(origin, _checked(sparse.load_npz(stream), allowance))


def _checked(value: Matrix, allowance: Allowance) -> Matrix:
    """A variable, once it is known to be safe to use if it is sparse."""
    if sparse.issparse(value):
        allowance.spend(12 * value.shape[0])  # an empty row takes no room in the file, but does in memory
        if hasattr(value, "indptr"):
            check_indices(value)
    return value


def _of_variables(origin: str, variables: dict[str, Matrix]) -> Table:
    """The features are the one matrix, and the labels the one vector of its length, unless their names say which."""
    matrices = {name: value for name, value in variables.items() if value.ndim == 2 and value.dtype.kind in "biuf"}
    X = _pick(origin, matrices, "features", lambda value: min(value.shape) > 1 or len(matrices) == 1)
    if X is None:
        raise UserError(f"{origin}: there is no matrix of features among {', '.join(variables)}; call it X")
    vectors = {name: value for name, value in variables.items() if value is not X and not sparse.issparse(value)}
    y = _pick(origin, vectors, "labels", lambda value: value.size == X.shape[0] > 1)
    if y is not None and y.size != X.shape[0]:
        raise UserError(f"{origin}: {y.size} labels for {X.shape[0]} rows; the features need a row for each label")
    return of_matrix(origin, X, None if y is None else y.ravel())


def _pick(origin: str, variables: dict[str, Matrix], role: str, fits: Callable[[Matrix], bool]) -> Matrix | None:
    """The one variable that is named for this role, or else the one that `fits`."""
    named = [name for name in variables if name.lower() in _NAMES[role]]
    if len(found := named or [name for name, value in variables.items() if fits(value)]) > 1:
        raise UserError(f"{origin}: either of {' and '.join(found)} could be the {role}; keep only one")
    return variables[found[0]] if found else None


def _load_array(stream: IO[bytes], size: int) -> np.ndarray:
    """The array in an npy file of `size` bytes. It may hold no pickle."""
    stream.seek(0)
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise ValueError(f"an array claims the shape {shape}, but has {size:,} bytes")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def load_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as stream:
        return _load_array(stream, archive.getinfo(name).file_size)


def check_indices(matrix: sparse.sparray) -> None:
    """Check the indices of a CSR or CSC matrix from a file, since compiled loops do not check bounds."""
    matrix.check_format(full_check=True)
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # SciPy skips this check if there are no values
        raise ValueError("a sparse matrix's rows are out of order")


def read_mat(origin: str, stream: IO[bytes], allowance: Allowance) -> Table:
    if peek(stream, 8) == b"MATLAB 7":
        from pacda.io.readers.matlab_hdf5 import load_variables  # h5py is optional

        found = load_variables(stream, allowance)
    else:
        if (content := stream.read()).startswith(b"MATLAB 5"):
            _check_mat_sizes(content, allowance)
        # Unlike a file's, this stream's `read` allocates only what there is, whatever size a variable claims.
        found = loadmat(io.BytesIO(content), spmatrix=False)
    variables = {name: _checked(value, allowance) for name, value in found.items() if not name.startswith("__")}
    return _of_variables(origin, variables)


def _check_mat_sizes(content: bytes, allowance: Allowance) -> None:
    """Check the sizes that a MATLAB 5 file declares, because SciPy's reader allocates and indexes by them."""
    order = "<" if content[_HEADER - 2 : _HEADER] == b"IM" else ">"
    for kind, data in _elements(memoryview(content)[_HEADER:], order):
        variables: Iterable[tuple[int, memoryview]] = [(kind, data)]
        if kind == _COMPRESSED:
            unpacked = zlib.decompressobj().decompress(data, allowance.left + 1)
            allowance.spend(len(unpacked))
            variables = _elements(memoryview(unpacked), order)
        for kind, variable in variables:
            if kind == _MATRIX:
                _check_matrix(variable, order, 1)


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    while len(content) >= 8:
        kind, size = struct.unpack_from(f"{order}II", content)
        if kind >> 16:  # up to four bytes share the eight of their tag
            kind, size, start, end = kind & 0xFFFF, kind >> 16, 4, 8
        else:
            start, end = 8, 8 + size + (0 if kind == _COMPRESSED else -size % 8)
        if kind not in _KINDS or start + size > min(end, len(content)):
            raise ValueError("an element is of no known kind, or is not of the size that it claims")
        yield kind, content[start : start + size]
        content = content[end:]


def _check_matrix(content: memoryview, order: str, depth: int) -> None:
    """A matrix's elements are its flags, its shape, its name, and then its values."""
    if depth > MAX_DEPTH:
        raise ValueError(f"cells are nested deeper than the limit of {MAX_DEPTH}")
    if not content:
        return
    (_, flags), (shape_kind, sizes), *rest = _elements(content, order)
    flag_bits, _ = struct.unpack(f"{order}II", flags)
    is_sparse = flag_bits & 0xFF == _SPARSE_CLASS
    if shape_kind in _SHAPE_KINDS and not is_sparse:
        shape = struct.unpack_from(f"{order}{min(len(sizes) // 4, 32)}I", sizes)
        if not shape or math.prod(shape) > len(content):
            raise ValueError(f"a variable claims the shape {shape}, but has {len(content):,} bytes")
    if flag_bits & 0xFF in _PLAIN_CLASSES:
        n_arrays = (3 if is_sparse else 1) + bool(flag_bits & _COMPLEX_FLAG)
        if len(rest) != 1 + n_arrays or any(kind in (_MATRIX, _COMPRESSED) for kind, _ in rest):
            raise ValueError("a variable lacks its values")
    for kind, data in rest:
        if kind == _MATRIX:
            _check_matrix(data, order, depth + 1)
