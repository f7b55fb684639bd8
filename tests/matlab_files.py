"""MATLAB 7.3 files, laid out as MATLAB lays them out."""

import io

import h5py
import numpy as np
from scipy import sparse


def mat_73(change=lambda file: None, **variables):
    with h5py.File(buffer := io.BytesIO(), "w", userblock_size=512) as file:
        for name, value in variables.items():
            _store(file, name, value)
        change(file)
    return b"MATLAB 7.3 MAT-file".ljust(512) + buffer.getvalue()[512:]


def _store(file, name, value):
    if sparse.issparse(value):
        node, kind, value = file.create_group(name), "double", sparse.csc_array(value)
        node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        node.update(jc=value.indptr.astype(np.uint64), ir=value.indices.astype(np.uint64), data=value.data)
    elif isinstance(value, str):
        node, kind = file.create_dataset(name, data=np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]), "char"
    elif isinstance(value, list):
        cells = [_store(file, f"#refs#/{name}{k}", item).ref for k, item in enumerate(value)]
        node, kind = file.create_dataset(name, data=[cells], dtype=h5py.ref_dtype), "cell"
    else:
        node, kind = file.create_dataset(name, data=np.atleast_2d(value).T, compression="gzip"), "double"
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node
