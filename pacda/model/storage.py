"""Model files: a zip archive of one JSON document and NumPy arrays. Loading one runs none of its content.

Only the classes below can be named in a file. Their names, fields and attributes are the format, so a change
to any of them needs a new version, and a migration from the old. Version 1 lacks
`Model.weight` and `Memory.held_out`, whose defaults stand in.
"""

import json
import zipfile
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pacda import __version__
from pacda.auto.estimator import AutoAdapt
from pacda.auto.features import DomainFeatures
from pacda.auto.self_training import SelfTraining
from pacda.auto.start import Landmarks
from pacda.auto.vote import Linear, Vote
from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.encoding.encoder import Encoder
from pacda.encoding.features import Category, Matrix, Number, Text
from pacda.estimators import coda, dasvm
from pacda.estimators.dalc import DALC
from pacda.estimators.kernels import Classifiers, Kernel
from pacda.estimators.pbda import PBDA
from pacda.estimators.pbgd3 import PBGD3
from pacda.estimators.svm import SVM, Machine
from pacda.guarantees.bound_search import BoundSearch, Posterior
from pacda.io.archives import check_indices, load_member, open_zip
from pacda.io.files import opened, peek, replacing
from pacda.io.labels import Classes
from pacda.io.limits import Allowance
from pacda.io.matching import Schema
from pacda.model.model import Model
from pacda.model.soundness import check_model
from pacda.selection.committee import Committee
from pacda.selection.search import ReverseSearchCV

FORMAT, VERSION = "pacda-model", 2
_DOCUMENT = "model.json"
_JSON_SWELLS = 10  # as Python objects
_MODELS = (
    Model,
    PBGD3,
    PBDA,
    DALC,
    SVM,
    dasvm.DASVM,
    coda.CODA,
    ReverseSearchCV,
    BoundSearch,
    AutoAdapt,
    SelfTraining,
    DomainFeatures,
)
_PARTS = (
    Encoder,
    Schema,
    Number,
    Category,
    Text,
    Matrix,
    Classes,
    Classifiers,
    Kernel,
    Machine,
    Memory,
    Posterior,
    Committee,
    Landmarks,
    Linear,
    Vote,
)
_CLASSES: dict[str, Any] = {cls.__name__: cls for cls in (*_MODELS, *_PARTS)} | {
    "DASVMRound": dasvm.Round,
    "CODARound": coda.Round,
}
_NAMES = {cls: name for name, cls in _CLASSES.items()}


def save(model: Any, path: str | Path) -> None:
    """Write a fitted pacda estimator, search or `Model`. A file already there is replaced only by a whole one."""
    if type(model) not in _MODELS:
        raise UserError(f"only pacda's own models can be saved without a pickle, not {type(model).__name__}")
    if not isinstance(model, Model):
        check_is_fitted(model)
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT, "version": VERSION, "pacda": __version__, "model": _encode(model, arrays)}
    with replacing(Path(path)) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_DOCUMENT, json.dumps(document))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: str | Path) -> Any:
    """What `save` or `pacda fit` wrote."""
    with opened(Path(path)) as (stream, allowance):
        if (start := peek(stream, 2)) != b"PK":
            raise UserError(f"{path} is not a pacda model file" if start else f"{path} is empty; fit the model again")
        try:
            with open_zip(stream, allowance) as archive:
                return _read(path, archive, allowance)
        except (UserError, MemoryError):
            raise
        except Exception as error:  # the file's content may be anything, and so may the error that it causes
            raise UserError(f"{path} is cut short or damaged ({error}); copy it or fit it again") from None


def _read(path: str | Path, archive: zipfile.ZipFile, allowance: Allowance) -> Any:
    document = {}
    if _DOCUMENT in archive.namelist():
        allowance.spend(_JSON_SWELLS * archive.getinfo(_DOCUMENT).file_size)
        document = from_json(archive.read(_DOCUMENT))
    if document.get("format") != FORMAT:
        raise UserError(f"{path} is not a pacda model file")
    if document["version"] > VERSION:
        raise UserError(f"{path} has format version {document['version']}, newer than {VERSION}; upgrade pacda")
    # Cached, since a document could name one large array many times.
    model = _decode(document["model"], cache(partial(load_member, archive)))
    if type(model) not in _MODELS:
        raise UserError(f"{path} holds no model")
    if isinstance(model, Model):
        check_model(model)
    return model


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    def each(items: Any) -> list[Any]:
        return [_encode(item, arrays) for item in items]

    if type(value) in _NAMES:
        if isinstance(value, BaseEstimator):
            state = {name: item for name, item in vars(value).items() if name != "_metadata_request"}
        else:
            state = (
                {field.name: getattr(value, field.name) for field in fields(value)}
                if is_dataclass(value)
                else value._asdict()
            )
        return {"class": _NAMES[type(value)], "state": dict(zip(state, each(state.values()), strict=True))}
    if isinstance(value, np.generic):
        return _encode(value.item(), arrays)
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": each(value)}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if sparse.issparse(value):
        return {"csr": each([value.data, value.indices, value.indptr, value.shape])}
    if isinstance(value, dict):
        return {"dict": each(value.items())}
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, np.random.RandomState) or hasattr(value, "get_n_splits"):
        return None  # it plays no part in predicting
    if value is None or isinstance(value, str | int | float):
        return value
    raise UserError(f"a model with {value!r:.60} in it cannot be saved without a pickle")


def _decode(value: Any, member: Callable[[str], np.ndarray]) -> Any:
    match value:
        case list():
            return [_decode(item, member) for item in value]
        case {"class": name, "state": state}:
            return _rebuild(_CLASSES[name], {key: _decode(item, member) for key, item in state.items()})
        case {"array": int(number)}:
            return member(f"{number}.npy")
        case {"objects": items}:
            return np.array(_decode(items, member), dtype=object)
        case {"csr": parts}:
            *arrays, shape = _decode(parts, member)
            check_indices(matrix := sparse.csr_array(tuple(arrays), shape=shape))
            return matrix
        case {"dict": items}:
            return dict(_decode(items, member))
        case {"tuple": items}:
            return tuple(_decode(items, member))
        case dict():
            raise ValueError("an entry is of no known kind")
    return value


def _rebuild(cls: Any, state: dict[str, Any]) -> Any:
    if not issubclass(cls, BaseEstimator):
        return cls(**state)
    fitted = {name: value for name, value in state.items() if name.endswith("_") and not name.startswith("_")}
    fitted |= {name: state[name] for name in state.keys() & {"_sklearn_output_config"}}  # from `set_output`
    estimator = cls(**{name: value for name, value in state.items() if name not in fitted})
    vars(estimator).update(fitted)
    return estimator
