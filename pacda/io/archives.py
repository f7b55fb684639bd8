"""Zip archives and NumPy arrays, whose declared sizes are checked before anything is allocated."""

import math
import shutil
import tempfile
import zipfile
from contextlib import ExitStack
from copy import copy
from pathlib import PurePosixPath
from typing import IO

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from pacda.core.errors import UserError
from pacda.io.files import blocks, unpacked
from pacda.io.limits import Allowance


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


def only_file(archive: zipfile.ZipFile, allowance: Allowance, stack: ExitStack) -> tuple[str, IO[bytes]]:
    """The name and the content of an archive's only file, not counting those that macOS adds."""
    names = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir()
        and not any(
            part in ("__MACOSX", ".DS_Store") or part.startswith("._") for part in PurePosixPath(member.filename).parts
        )
    ]
    if not names:
        raise UserError(f"{allowance.origin}: this archive holds no file; pack it again")
    if len(names) > 1:
        listed = ", ".join(map(repr, names[:10])) + ", …" * (len(names) > 10)
        raise UserError(
            f"{allowance.origin}: this archive holds {len(names):,} files, {listed}; unpack it and give one"
        )
    stream = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with archive.open(names[0]) as content:
        shutil.copyfileobj(content, stream)
    return names[0], unpacked(stream, allowance, stack)


def load_array(stream: IO[bytes], size: int) -> np.ndarray:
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
        return load_array(stream, archive.getinfo(name).file_size)


def check_indices(matrix: sparse.sparray) -> None:
    """Check the indices of a CSR or CSC matrix from a file, since compiled loops do not check bounds."""
    matrix.check_format(full_check=True)
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # SciPy skips this check if there are no values
        raise ValueError("a sparse matrix's rows are out of order")
