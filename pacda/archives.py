"""Zip archives and NumPy arrays, whose claims about their size are checked before they are believed."""

import math
import zipfile
from copy import copy
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from pacda.errors import UserError
from pacda.files import blocks
from pacda.limits import Allowance


def open_zip(stream: IO[bytes], allowance: Allowance) -> zipfile.ZipFile:
    """An archive whose members fit the allowance, and are as large as they say."""
    archive = zipfile.ZipFile(stream)
    allowance.spend(sum(member.file_size for member in archive.infolist()))
    for member in archive.infolist():
        # zipfile cannot unpack the other methods a piece at a time.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UserError(f"{allowance.origin}: only zip's usual compression is read; save the file again")
        longer = copy(member)
        longer.file_size += 1  # zipfile stops at the claimed size, which would hide any more
        with archive.open(longer) as content:
            if sum(map(len, blocks(content))) != member.file_size:
                raise ValueError(f"{member.filename} is not of the size that it claims")
    return archive


def load_array(stream: IO[bytes], size: int) -> np.ndarray:
    """The array in an npy file of `size` bytes. It may hold no pickle."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise ValueError(f"an array claims the shape {shape}, but has {size:,} bytes")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def load_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as stream:
        return load_array(stream, archive.getinfo(name).file_size)


def check_indices(matrix: Any) -> None:
    """Of a compressed sparse matrix from a file, since compiled loops trust them."""
    matrix.check_format(full_check=True)
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # which SciPy does not ask of a matrix without values
        raise ValueError("a sparse matrix's rows are out of order")
