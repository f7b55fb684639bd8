"""MATLAB 7.3 files, which are HDF5. That format can point to other files, and can claim any size."""

import math
import zlib
from typing import IO

import h5py
import numpy as np
from scipy import sparse

from pacda.core.errors import UserError
from pacda.io.files import Allowance

_DEFLATE, _SHUFFLE, _CHECKSUM = 1, 2, 3  # HDF5's numbers for the filters that MATLAB uses
_OBJECT_BYTES = 200  # about what an array or a chunk takes in memory beside its values


def load_variables(stream: IO[bytes], allowance: Allowance) -> dict[str, np.ndarray | sparse.csc_array]:
    """The variables, in the shapes that SciPy's `loadmat` gives for older files."""
    with h5py.File(stream) as file:
        # What cell arrays hold is under names such as #refs#.
        return {name: _variable(_member(file, name, allowance), allowance) for name in file if name[0] != "#"}


def _outside(allowance: Allowance) -> UserError:
    return UserError(f"{allowance.origin}: a variable is a link, or is stored outside the file; save the data itself")


def _member(group: h5py.Group, name: str, allowance: Allowance) -> h5py.HLObject:
    if isinstance(group.get(name, getlink=True), h5py.SoftLink | h5py.ExternalLink):
        raise _outside(allowance)
    return group[name]


def _variable(node: h5py.HLObject, allowance: Allowance, in_cell: bool = False) -> np.ndarray | sparse.csc_array:
    """What can be neither features nor labels, such as a struct or an object, is left empty."""
    if "MATLAB_sparse" in node.attrs and not in_cell:
        starts, rows, values = (
            _values(_member(node, name, allowance), allowance).ravel() if name in node else np.empty(0)
            for name in ("jc", "ir", "data")  # a matrix of zeros has only the first
        )
        shape = int(node.attrs["MATLAB_sparse"]), len(starts) - 1
        return sparse.csc_array((values, rows.astype(np.int64), starts.astype(np.int64)), shape)
    if not isinstance(node, h5py.Dataset) or node.attrs.get("MATLAB_empty") or "MATLAB_object_decode" in node.attrs:
        return np.empty(0)
    if h5py.check_ref_dtype(node.dtype) is h5py.Reference and not in_cell:
        references = _values(node, allowance).ravel()
        return np.fromiter((_variable(node.file[each], allowance, True) for each in references), object)
    if node.dtype.kind not in "biuf":
        return np.empty(0)
    values = _values(node, allowance)
    if node.attrs.get("MATLAB_class") in (b"char", "char"):
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in np.atleast_2d(values)])
    return values


def _values(dataset: h5py.Dataset, allowance: Allowance) -> np.ndarray:
    if dataset.external or dataset.is_virtual:
        raise _outside(allowance)
    if dataset.dtype.hasobject and not h5py.check_ref_dtype(dataset.dtype):
        raise ValueError("a matrix holds values of varying length")
    # Empty rows and unwritten chunks take no room in the file, but do in memory.
    each = _OBJECT_BYTES if dataset.dtype.hasobject else dataset.dtype.itemsize
    allowance.spend(math.prod(max(n, 1) for n in dataset.shape) * each)
    if dataset.chunks:
        _check_chunks(dataset, allowance)
    return np.asarray(dataset[()]).T  # MATLAB is column-major, and HDF5 row-major


def _check_chunks(dataset: h5py.Dataset, allowance: Allowance) -> None:
    """HDF5 unpacks a chunk to its end, whatever size it should have."""
    settings = dataset.id.get_create_plist()
    filters = [settings.get_filter(k)[0] for k in range(settings.get_nfilters())]
    if filters != [known for known in (_SHUFFLE, _DEFLATE, _CHECKSUM) if known in filters]:
        raise UserError(f"{allowance.origin}: only MATLAB's own compression is read; save the file again")
    size = math.prod(dataset.chunks) * dataset.dtype.itemsize
    n_chunks = math.prod(-(-n // step) for n, step in zip(dataset.shape, dataset.chunks, strict=True))
    allowance.spend(n_chunks * (size + _OBJECT_BYTES) - dataset.nbytes)  # the chunks at the edges overhang

    def check(chunk: h5py.h5d.StoreInfo) -> None:
        if chunk.byte_offset + chunk.size > dataset.file.id.get_filesize() + dataset.file.userblock_size:
            raise ValueError("a chunk lies past the end of the file")
        if _DEFLATE in filters and not chunk.filter_mask >> filters.index(_DEFLATE) & 1:
            _, packed = dataset.id.read_direct_chunk(chunk.chunk_offset)
            if len(zlib.decompressobj().decompress(packed, size + 1)) != size:
                raise ValueError("a chunk is not of the size that it claims")

    dataset.id.chunk_iter(check)
