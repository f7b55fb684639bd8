"""Model files: a zip archive of one JSON document and NumPy arrays. Loading one runs none of its content.

A file can name only the classes that are declared `stored`, and holds only the state that they declare.
"""

import json
import warnings
import zipfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import JsonValue
from pydantic_core import from_json
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import pacda
from pacda.auto.lifelong import Updated
from pacda.core.errors import UserError
from pacda.core.ledger import TrainingSample
from pacda.core.protocols import learner_of
from pacda.core.stored import STORED
from pacda.evidence.summaries import column_values
from pacda.io.files import Allowance, open_zip, opened, peek, replacing
from pacda.io.readers.arrays import check_indices, load_member
from pacda.model import migrations
from pacda.model.model import Model

FORMAT, VERSION = "pacda-model", 3
_DOCUMENT = "model.json"
_JSON_SWELLS = 10  # as Python objects
_NUMBERS = float, np.floating, np.ndarray
_MAY_BE_INFINITE = {"cv_results_", "results_", "best_params_", "limits", "tails"}
"""A failed cell's risk, and the ends of a column that has none."""


def save(model: BaseEstimator, path: str | Path) -> None:
    """Write a fitted pacda estimator, search or `Model`. A file already there is replaced only by a whole one."""
    if not _is_model(model):
        raise UserError(f"only pacda's own models can be saved without a pickle, not {type(model).__name__}")
    check_is_fitted(model)
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT, "version": VERSION, "pacda": pacda.__version__, "model": _encode(model, arrays)}
    with replacing(Path(path)) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_DOCUMENT, json.dumps(document))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: str | Path) -> BaseEstimator:
    """Read a model file that `save` or `pacda fit` wrote, in this or any earlier release. Nothing in it is run."""
    for name in pacda.__all__:
        getattr(pacda, name)  # a class is declared when its module is imported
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


def _is_model(value: object) -> bool:
    return type(value) in STORED and isinstance(value, BaseEstimator)


def _read(path: str | Path, archive: zipfile.ZipFile, allowance: Allowance) -> BaseEstimator:
    document = {}
    if _DOCUMENT in archive.namelist():
        allowance.spend(_JSON_SWELLS * archive.getinfo(_DOCUMENT).file_size)
        document = from_json(archive.read(_DOCUMENT))
    if document.get("format") != FORMAT:
        raise UserError(f"{path} is not a pacda model file")
    if document["version"] > VERSION:
        raise UserError(f"{path} has format version {document['version']}, newer than {VERSION}; upgrade pacda")
    # Cached, since a document could name one large array many times.
    model = _decode(document["model"], cache(partial(load_member, archive)), document["version"])
    if not _is_model(model):
        raise UserError(f"{path} holds no model")
    if isinstance(model, Model):
        check_model(model)
    return model


def _encode(value: object, arrays: list[np.ndarray]) -> JsonValue:
    def each(*items: object) -> JsonValue:
        return [_encode(item, arrays) for item in items]

    if type(value) in STORED:
        name, attributes = STORED[type(value)]
        params = value.get_params(deep=False) if isinstance(value, BaseEstimator) else {}
        state = {key: getattr(value, own) for key, own in attributes.items() if hasattr(value, own)}
        if fault := _not_finite(name, state):
            raise UserError(f"the model cannot be saved: {fault}; fit it again with other settings")
        encoded = ({key: _encode(item, arrays) for key, item in part.items()} for part in (params, state))
        return {"class": name, **dict(zip(("params", "state"), encoded, strict=True))}
    if isinstance(value, np.generic):
        return _encode(value.item(), arrays)
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": each(*value)}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, sparse.csr_array | sparse.csr_matrix):
        return {"csr": each(value.data, value.indices, value.indptr, value.shape)}
    if isinstance(value, dict):
        return {"dict": each(*value.items())}
    if isinstance(value, tuple):
        return {"tuple": each(*value)}
    if isinstance(value, list | range):
        return each(*value)
    if isinstance(value, np.random.RandomState) or hasattr(value, "get_n_splits"):
        return None  # it plays no part in predicting
    if value is None or isinstance(value, str | int | float):
        return value
    raise UserError(f"a model with {value!r:.60} in it cannot be saved without a pickle")


def _decode(value: Any, member: Callable[[str], np.ndarray], version: int) -> Any:
    decode = partial(_decode, member=member, version=version)
    match value:
        case list():
            return list(map(decode, value))
        case {"class": str(name), "state": dict(state)}:
            params, state = (
                {key: decode(item) for key, item in part.items()} for part in (value.get("params", {}), state)
            )
            if version < 3 and name == migrations.MEMORY:
                return state
            params, state = migrations.from_version_1(name, state) if version == 1 else (params, state)
            return _rebuild(name, params, migrations.from_version_2(name, state) if version < 3 else state)
        case {"array": int(number)}:
            return member(f"{number}.npy")
        case {"objects": items}:
            return np.array(decode(items), dtype=object)
        case {"csr": parts}:
            *arrays, shape = decode(parts)
            check_indices(matrix := sparse.csr_array(tuple(arrays), shape=shape))
            return matrix
        case {"dict": items}:
            return dict(decode(items))
        case {"tuple": items}:
            return tuple(decode(items))
        case dict():
            raise ValueError("an entry is of no known kind")
    return value


def _rebuild(name: str, params: dict[str, object], state: dict[str, object]) -> object:
    if fault := _not_finite(name, state):
        raise ValueError(fault)
    cls = {each.name: cls for cls, each in STORED.items()}[name]
    attributes = {STORED[cls].attributes[key]: value for key, value in state.items()}
    if issubclass(cls, Model) or not issubclass(cls, BaseEstimator):
        return cls(**attributes)
    estimator = cls(**params)
    vars(estimator).update(attributes)
    return estimator


def _not_finite(name: str, state: dict[str, object]) -> str | None:
    """Says which of an object's numbers are NaN or infinite, if any are. Every prediction would be one class."""

    def is_finite(value: Any) -> bool:
        if isinstance(value, dict | list | tuple):
            return all(map(is_finite, value.values() if isinstance(value, dict) else value))
        numbers = np.asarray(value.data if sparse.issparse(value) else value if isinstance(value, _NUMBERS) else 0)
        return numbers.dtype.kind != "f" or bool(np.isfinite(numbers).all())

    faults = (key for key, value in state.items() if key not in _MAY_BE_INFINITE and not is_finite(value))
    return next((f"the values of {name}.{key} are not finite" for key in faults), None)


def check_model(model: Model) -> None:
    """Raises unless the model can predict a row, and check it."""
    schema, classes = model.encoder.schema, model.classes.names
    for names in (schema.names, classes):
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError("a name is not a text")
    if type(schema.label) is not int or not 0 <= schema.label < len(schema.names):
        raise ValueError("the label is none of the columns")
    if schema.decimal not in (None, ".", ","):
        raise ValueError("the decimal mark is unknown")
    if model.positive is not None and (type(model.positive) is not int or not 0 <= model.positive < len(classes)):
        raise ValueError("the positive class is none of the classes")
    if not all(at is None or (type(at) is int and 0 <= at < len(schema.names)) for at in (model.weight, model.group)):
        raise ValueError("the weight or the group is none of the columns")
    if not all(type(at) is int and at in model.encoder.positions for at in schema.images):
        raise ValueError("the images are in none of the columns")
    if model.costs is not None and (model.costs.shape != (len(classes),) or not (model.costs > 0).all()):
        raise ValueError("the costs do not match the classes")
    if not all(isinstance(sample, TrainingSample) for sample in model.ledger):
        raise ValueError("the ledger holds something else")
    if not np.array_equal(model.estimator.classes_, np.arange(len(classes))):
        raise ValueError("the learner does not match the classes")
    if bool(model.history) != isinstance(model.estimator, Updated):
        raise ValueError("the history does not match the learner")
    _check_weights(learner_of(getattr(model.estimator, "frozen", model.estimator)))
    try:
        with warnings.catch_warnings(action="ignore"):
            scores = model.decision_function(sample := model.sample_row())
            if model.baseline:
                model.baseline.predict(model.transform(sample))
            if model.reference:
                model.checked(model.inputs(sample), list(column_values(model.encoder, [sample])), 1)
    except ValueError as error:
        raise ValueError(str(error)) from None  # a UserError would blame the sample
    if scores.shape != ((1,) if len(classes) == 2 else (1, len(classes))) or scores.dtype.kind != "f":
        raise ValueError("the scores do not match the classes")


def _check_weights(learner: BaseEstimator) -> None:
    """Compiled loops trust that there is a weight for each feature."""
    if (classifiers := getattr(learner, "classifiers_", None)) and classifiers.kernel.is_linear:
        n_features = learner.n_features_in_ if classifiers.columns is None else len(classifiers.columns)
        if classifiers.coefficients.shape[1] != n_features + bool(classifiers.kernel.intercept):
            raise ValueError("the weights do not match the features")
