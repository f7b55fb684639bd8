"""MATLAB's mat files. Their declared sizes are checked, because SciPy's reader allocates and indexes by them."""

import io
import math
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

from scipy.io import loadmat

from pacda.io.files import peek
from pacda.io.limits import MAX_DEPTH, Allowance
from pacda.io.readers.arrays import checked, of_variables
from pacda.io.table import Table

# Version 4 has no mark. It starts with a variable's type, shape, complex flag and name, in either byte order.
START = (
    rb"(?s)MATLAB (5\.0|7\.)|[\x00-\x34]\0{3}.{8}[\x00\x01]\0{3}.\0{3}[A-Za-z]"
    rb"|\0\0[\x03\x04].{9}\0{3}[\x00\x01]\0{3}.[A-Za-z]"
)
_HEADER = 128
_SHAPE_KINDS, _MATRIX, _COMPRESSED = (5, 6), 14, 15
_KINDS = {*range(1, 8), 9, *range(12, 19)}
_SPARSE_CLASS, _PLAIN_CLASSES = 5, range(4, 16)  # the others hold matrices, as a cell array does
_COMPLEX_FLAG = 0x800


def read_mat(origin: str, stream: IO[bytes], allowance: Allowance) -> Table:
    if peek(stream, 8) == b"MATLAB 7":
        from pacda.io.readers.matlab_hdf5 import load_variables  # h5py is optional

        found = load_variables(stream, allowance)
    else:
        if (content := stream.read()).startswith(b"MATLAB 5"):
            _check_claims(content, allowance)
        # Unlike a file's, this stream's `read` allocates only what there is, whatever size a variable claims.
        found = loadmat(io.BytesIO(content), spmatrix=False)
    return of_variables(origin, {name: checked(found[name], allowance) for name in found if not name.startswith("__")})


def _check_claims(content: bytes, allowance: Allowance) -> None:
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
    """Its elements are its flags, its shape, its name, and then its values."""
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
