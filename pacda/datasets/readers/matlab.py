"""A walk over a MATLAB file's elements, because SciPy's reader allocates and indexes by whatever they claim."""

import math
import struct
import zlib
from collections.abc import Iterator

from pacda.limits import MAX_DEPTH, Allowance

_HEADER = 128
_INT32, _MATRIX, _COMPRESSED = 5, 14, 15
_KINDS = {*range(1, 8), 9, *range(12, 19)}
_SPARSE_CLASS = 5


def check_claims(content: bytes, allowance: Allowance) -> None:
    order = "<" if content[_HEADER - 2 : _HEADER] == b"IM" else ">"
    for kind, data in _elements(memoryview(content)[_HEADER:], order):
        unpacked = _elements(_inflated(data, allowance), order) if kind == _COMPRESSED else [(kind, data)]
        for kind, variable in unpacked:
            if kind == _MATRIX:
                _check_matrix(variable, order, 1)


def _inflated(data: memoryview, allowance: Allowance) -> memoryview:
    content = zlib.decompressobj().decompress(data, allowance.left + 1)
    allowance.spend(len(content))
    return memoryview(content)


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
    is_sparse = False
    for position, (kind, data) in enumerate(_elements(content, order)):
        if kind == _MATRIX:
            _check_matrix(data, order, depth + 1)
        elif position == 0:
            is_sparse = struct.unpack_from(f"{order}I", data)[0] & 0xFF == _SPARSE_CLASS
        elif position == 1 and kind == _INT32 and not is_sparse:
            shape = struct.unpack_from(f"{order}{min(len(data) // 4, 32)}I", data)
            if math.prod(shape) > len(content):
                raise ValueError(f"a variable claims the shape {shape}, but has {len(content):,} bytes")
