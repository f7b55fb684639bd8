"""Work units, and the cache of their results.

Each unit is a pure function of its fields, so it can be sent to any worker, and its result kept on disk under a key
that covers everything it was computed from.
"""

import hashlib
import inspect
import json
import platform
import sysconfig
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
from threadpoolctl import threadpool_limits

import pacda
from pacda.auto.bound_search import BoundSearch
from pacda.core.errors import UserError, describe
from pacda.core.protocols import Certifiable
from pacda.core.rows import dense, n_rows
from pacda.core.types import Cell, Matrix
from pacda.estimators import nystroem
from pacda.experiment.folder import locked
from pacda.io.files import remove_partial_files, replacing
from pacda.model.certifying import certify
from pacda.selection.fitting import checked_predictions, diagnostics
from pacda.selection.plan import refit
from pacda.selection.search import ReverseSearchCV
from pacda.selection.validation import Step, Validation
from pacda.tasks.task import Inputs, digest

_MOST_DENSE_BYTES = 2**30
_REFUSALS = TypeError, ValueError
_SEAL = "_seal"


class Fitted(NamedTuple):
    """What a trial's final model gives."""

    predictions: np.ndarray
    scores: np.ndarray | None
    n_iter: int
    stop_reason: str
    notes: list[str]
    warnings: list[str]
    certificate: dict[str, object] | None
    seconds: float
    best: int | None
    """The chosen cell, if the unit was a whole search."""
    cells: Validation | None = None
    """Of a search by the bound, each cell's bound in place of its risk."""


Result = Validation | Fitted
Outcome = Result | str
"""A unit's result, or the reason why it failed."""


@dataclass(frozen=True)
class ValidationUnit:
    key: str
    inputs: Inputs
    step: Step

    @property
    def estimator(self) -> BaseEstimator:
        return self.step.estimator

    @property
    def n_fits(self) -> int:
        return len(self.step.cells) * (2 if self.step.measure == "reverse_cv" else 1)

    def compute(self) -> Validation:
        return self.step.validate(self.inputs.problem, self.inputs.scored)


@dataclass(frozen=True)
class RefitUnit:
    """The chosen cells, on all rows. They were chosen among `n_priors` priors, which a certificate pays for."""

    key: str
    inputs: Inputs
    estimator: BaseEstimator
    cells: Sequence[Cell]
    n_priors: int
    n_fits: int
    assumed: Mapping[str, float]

    def compute(self) -> Fitted:
        start = time.perf_counter()
        with warnings.catch_warnings(record=True, action="always") as caught, nystroem.notices_as_warnings():
            model = refit(self.estimator, self.cells, self.inputs.problem)
        fitted = _fitted(model, self.inputs, time.perf_counter() - start, n_priors=self.n_priors, **self.assumed)
        return fitted._replace(warnings=sorted({str(warning.message) for warning in caught or ()}))


@dataclass(frozen=True)
class BoundUnit:
    """A whole search for the lowest bound, which has no folds and needs no refit."""

    key: str
    inputs: Inputs
    estimator: BoundSearch
    n_fits: int
    assumed: Mapping[str, float]

    def compute(self) -> Fitted:
        search, scored, start = clone(self.estimator), self.inputs.scored, time.perf_counter()
        found = search.search(self.inputs.problem)
        margins = [each.posterior.margins(scored) if each.posterior else np.zeros(n_rows(scored)) for each in found]
        solver = [(each.n_iter, each.stop_reason, each.failure or "") for each in found]
        n_iter, stop_reason, failure = map(np.array, zip(*solver, strict=True))
        collapsed, predictions = np.zeros(len(found), bool), np.array(margins) > 0
        cells = Validation(search.results_["bound"], collapsed, n_iter, stop_reason, failure, predictions, 0)
        fitted = _fitted(search, self.inputs, time.perf_counter() - start, delta=search.delta, **self.assumed)
        return fitted._replace(cells=cells)


def _fitted(model: BaseEstimator, inputs: Inputs, seconds: float, **options: Any) -> Fitted:
    problem, learner, certificate = inputs.problem, getattr(model, "best_estimator_", model), None
    searched = isinstance(model, ReverseSearchCV | BoundSearch)  # a user's own search has cells of its own
    if isinstance(learner, Certifiable) and not getattr(learner, "is_all_prior", False) and len(problem.classes) == 2:
        groups = None if problem.n_target_labels else problem.groups
        certificate = certify(model, problem.X, problem.y, problem.X_target, groups=groups, **options)
        if problem.n_target_labels or problem.n_sources > 1:
            certificate = certificate.voided("the labelled rows are fixed numbers from several domains, not one sample")
        if inputs.fitted_features:
            certificate = certificate.voided(f"this task's {inputs.fitted_features} came from these very rows")
    predictions = checked_predictions(model, inputs.scored, problem.classes)
    notes, best = list(map(str, getattr(model, "notes_", []))), int(model.best_index_) if searched else None
    scores, stored = _scores(model, inputs.scored, len(problem.classes)), certificate.as_dict() if certificate else None
    return Fitted(predictions, scores, *diagnostics(model), notes, [], stored, seconds, best)


def _scores(model: BaseEstimator, X: Matrix, n_classes: int) -> np.ndarray | None:
    """For the second of two classes, or else for each class. Log-probabilities keep apart what is close to 0 or 1."""
    # With more classes, a row's logits have an arbitrary offset, and would not rank the rows.
    if hasattr(model, "decision_function") and not (n_classes > 2 and hasattr(model, "predict_proba")):
        scores = np.asarray(model.decision_function(X), float)
    elif hasattr(model, "predict_proba"):
        scores = np.log(np.maximum(np.asarray(model.predict_proba(X), float), 1e-300))
    else:
        return None
    if scores.shape == (n_rows(X), 2) == (n_rows(X), n_classes):
        scores = scores[:, 1] - scores[:, 0]
    shape = (n_rows(X),) if n_classes == 2 else (n_rows(X), n_classes)
    return scores if scores.shape == shape and not np.isnan(scores).any() else None


Unit = ValidationUnit | RefitUnit | BoundUnit


def compute(unit: Unit) -> Result:
    """On one thread, so that neither load nor rounding depends on the workers."""
    with threadpool_limits(1):
        claims_sparse = hasattr(unit.estimator, "__sklearn_tags__") and get_tags(unit.estimator).input_tags.sparse
        result = unit.compute() if claims_sparse or not sparse.issparse(unit.inputs.scored) else _sparse_or_dense(unit)
    return result._replace(predictions=result.predictions.astype(np.min_scalar_type(unit.inputs.problem.y.max())))


def _sparse_or_dense(unit: Unit) -> Result:
    """For an estimator whose tags do not claim sparse rows. Few set that tag, so only a fit can show if it takes them.

    scikit-learn has it refuse them with a TypeError or a ValueError. The record quotes that, so no fault is hidden.
    """
    try:
        result = unit.compute()
        names = tuple(error.__name__ for error in _REFUSALS)
        if not isinstance(result, Validation) or not all(text.startswith(names) for text in result.failure):
            return result
        refusal = result.failure[0]
    except _REFUSALS as error:
        refusal = describe(error)
    problem, scored = unit.inputs.problem, unit.inputs.scored
    if (n_bytes := 8 * scored.shape[1] * (len(problem.domains) + scored.shape[0])) > _MOST_DENSE_BYTES:
        raise UserError(f"it refuses sparse rows ({refusal}), and dense ones would take {n_bytes / 2**30:.1f} GiB")
    result = replace(unit, inputs=replace(unit.inputs, problem=problem.mapped(dense), scored=dense(scored))).compute()
    note = f"It was given dense rows, because on sparse ones it failed with {refusal}"
    return result._replace(notes=[*result.notes, note]) if isinstance(result, Fitted) else result


def attempt(unit: Unit) -> Outcome:
    try:
        return compute(unit)
    except (Exception, SystemExit) as error:  # an estimator that calls sys.exit must not end the run
        return describe(error)


def fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "numba")}
    return {"pacda": pacda.__version__, "python": platform.python_version(), **libraries}


@cache
def code_fingerprint(*definitions: Callable[..., object]) -> str:
    """Changes with any of pacda's code, the libraries, and the modules of these classes or functions."""
    package = Path(pacda.__file__).parent
    sources = sorted(package.rglob("*.py"))
    for ancestor in (ancestor for item in definitions for ancestor in getattr(item, "__mro__", [item])):
        with suppress(TypeError, OSError):  # built in, or typed at a prompt
            module = Path(inspect.getfile(ancestor))
            installed = module.is_relative_to(package) or module.is_relative_to(sysconfig.get_path("purelib"))
            # The user's own module may lean on its neighbours.
            sources += [module] if installed else sorted(module.parent.glob("*.py"))
    checksums = [hashlib.sha256(path.read_bytes()).hexdigest() for path in sources if path.is_file()]
    return fingerprint(versions(), checksums)


class Cache:
    """Several runs may share one. Without `reuse`, it gives back only what was saved through this object."""

    def __init__(self, folder: Path, reuse: bool = True) -> None:
        self.folder, self.reuse = folder, reuse
        self._saved: set[str] = set()
        # Held while a file is half-written, so that one found without it is known to be abandoned.
        self._writing = folder / ".lock"

    def load(self, key: str) -> Result | None:
        """A unit's result, or None if it is missing or damaged."""
        if not self.reuse and key not in self._saved:
            return None
        try:
            with (self.folder / f"{key}.npz").open("rb") as file, np.load(file) as stored:
                arrays = dict(stored)
        except Exception:  # one wrong bit can raise nearly anything, in zipfile, zlib or NumPy's header parser
            return None
        return _result(arrays) if str(arrays.pop(_SEAL, "")) == _seal(key, arrays) else None

    def save(self, key: str, result: Result) -> bool:
        """Keep the result, unless it tells of a failure, whose cause may be gone by the next run."""
        if (cells := result.cells if isinstance(result, Fitted) else result) and any(cells.failure):
            return False
        arrays = _arrays(result)
        sealed = {**arrays, _SEAL: np.array(_seal(key, arrays))}
        path = self.folder / f"{key}.npz"
        with locked(self._writing), replacing(path, tidy=False) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **sealed)
        self._saved.add(key)
        return True

    def prepare(self) -> None:
        """Make the folder, so that an unwritable one is noticed before any work, tidy it, and hide it from git."""
        with locked(self._writing):
            remove_partial_files(self.folder)
            with replacing(self.folder / ".gitignore") as temporary:
                temporary.write_text("*\n")


def _arrays(result: Result, prefix: str = "") -> dict[str, np.ndarray]:
    """Its fields, with JSON for those that are no arrays. The cache holds no pickle."""
    arrays: dict[str, np.ndarray] = {}
    for name, value in result._asdict().items():
        if isinstance(value, Validation):
            arrays |= _arrays(value, f"{name}.")
        else:
            arrays[prefix + name] = value if isinstance(value, np.ndarray) else np.array(json.dumps(value))
    return arrays


def _result(arrays: dict[str, np.ndarray]) -> Result:
    values: dict[str, Any] = {name: array if array.ndim else json.loads(str(array)) for name, array in arrays.items()}
    if cells := {name.removeprefix("cells."): values.pop(name) for name in arrays if name.startswith("cells.")}:
        values["cells"] = Validation(**cells)
    return Validation(**values) if "risk" in values else Fitted(**values)


def _seal(key: str, arrays: dict[str, np.ndarray]) -> str:
    """Ties the content to its key. The archive's own checksums would pass another unit's file."""
    return fingerprint(key, {name: digest(np.asarray(arrays[name])) for name in sorted(arrays)})
