"""Work units, and the cache of their results.

Each unit is a pure function of its fields, so it can be sent to any worker, and its result kept on disk under a key
that covers everything it was computed from.
"""

import hashlib
import inspect
import io
import json
import platform
import sys
import sysconfig
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
from threadpoolctl import ThreadpoolController

import pacda
from pacda.auto.bound_search import BoundSearch
from pacda.core.errors import UserError, describe
from pacda.core.ledger import SOURCE, HashedRows, SeenBy, TrainingSample
from pacda.core.problem import Problem
from pacda.core.protocols import Certifiable, learner_of
from pacda.core.rows import dense, n_rows, row_range
from pacda.core.types import Cell, Matrix
from pacda.estimators import nystroem
from pacda.experiment.folder import locked
from pacda.experiment.records import TARGET_LABELS_ALONE
from pacda.io.files import remove_partial_files, replacing
from pacda.io.labels import Classes
from pacda.model.certifying import certify
from pacda.model.model import Model
from pacda.model.updating import update
from pacda.selection.fitting import checked_predictions, diagnostics
from pacda.selection.search import refit
from pacda.selection.validation import Step, Validation
from pacda.tasks.task import Inputs

_MOST_DENSE_BYTES = 2**30
_REFUSALS = TypeError, ValueError  # what scikit-learn's estimators raise if they take no sparse rows


class Fitted(NamedTuple):
    """What a trial's final model gives."""

    n_iter: int
    stop_reason: str
    notes: list[str]
    warnings: list[str]
    seconds: float
    best: int | None
    """The chosen cell, if the unit was a whole search."""
    cells: Validation | None = None
    """Under `select: bound`, every cell's result, with its bound in place of its risk."""
    predictions: np.ndarray = np.empty(0)
    scores: np.ndarray | None = None
    certificate: dict[str, object] | None = None
    votes: np.ndarray | None = None
    """With a posterior and two classes, the share of its voters for the second on each scored row."""


Result = Validation | Fitted
Outcome = Result | str
"""A unit's result, or the reason why it failed."""


@dataclass(frozen=True)
class Unit(ABC):
    key: str
    inputs: Inputs
    estimator: BaseEstimator
    n_fits: int
    """Its size on the progress bar."""

    @abstractmethod
    def compute(self) -> Result: ...

    def without_inputs(self) -> Self:
        """For a worker that gets the data separately, once for all the units that share them."""
        return replace(self, inputs=None)  # type: ignore[arg-type]

    def attempt(self) -> Outcome:
        """Compute on one thread, so that neither the load nor the rounding depends on the workers."""
        try:
            with _thread_pools(len(sys.modules)).limit(limits=1):
                result = self.compute() if self._takes_its_rows() else self._compute_sparse_or_dense()
            smallest_type = np.min_scalar_type(self.inputs.problem.y.max())
            return result._replace(predictions=result.predictions.astype(smallest_type))
        except (Exception, SystemExit) as error:  # an estimator that calls sys.exit must not end the run
            return describe(error)

    def _takes_its_rows(self) -> bool:
        claims_sparse = hasattr(self.estimator, "__sklearn_tags__") and get_tags(self.estimator).input_tags.sparse
        return claims_sparse or not sparse.issparse(self.inputs.scored)

    def _compute_sparse_or_dense(self) -> Result:
        """Try sparse rows, and then dense ones. Many estimators take sparse rows without a tag that says so."""
        try:
            result, names = self.compute(), tuple(error.__name__ for error in _REFUSALS)
            if not isinstance(result, Validation) or not all(text.startswith(names) for text in result.failure):
                return result
            refusal = result.failure[0]
        except _REFUSALS as error:
            refusal = describe(error)
        problem, scored = self.inputs.problem, self.inputs.scored
        if (n_bytes := 8 * scored.shape[1] * (len(problem.domains) + scored.shape[0])) > _MOST_DENSE_BYTES:
            raise UserError(f"it refuses sparse rows ({refusal}), and dense ones would take {n_bytes / 2**30:.1f} GiB")
        held_out = self.inputs.held_out and self.inputs.held_out.mapped(dense)
        inputs = replace(self.inputs, problem=problem.mapped(dense), scored=dense(scored), held_out=held_out)
        result = replace(self, inputs=inputs).compute()
        note = f"It was given dense rows, because on sparse ones it failed with {refusal}"
        return result._replace(notes=[*result.notes, note]) if isinstance(result, Fitted) else result


@dataclass(frozen=True)
class ValidationUnit(Unit):
    """One block of a grid's cells on one fold."""

    step: Step

    def compute(self) -> Validation:
        return self.step.validate(self.inputs.problem, self.inputs.scored)


@dataclass(frozen=True)
class FinalUnit(Unit):
    """The model that is scored: a refit of the chosen `cells`, or with no cells, `estimator` as a whole search."""

    cells: Sequence[Cell]
    certify_options: Mapping[str, Any]

    def compute(self) -> Fitted:
        problem, start, bounds = self.inputs.problem, time.perf_counter(), None
        with warnings.catch_warnings(record=True, action="always") as caught, nystroem.notices_as_warnings():
            if not self.cells and isinstance(self.estimator, BoundSearch):
                bounds = _search_by_bound(model := clone(self.estimator), self.inputs)
            else:
                model = refit(self.estimator, self.cells or [{}], problem)
        seconds, notes = time.perf_counter() - start, list(map(str, getattr(model, "notes_", [])))
        warned = sorted({str(warning.message) for warning in caught or ()})
        best = None if self.cells else int(model.best_index_)
        return self._applied(model, Fitted(*diagnostics(model), notes, warned, seconds, best, bounds))

    def _applied(self, model: BaseEstimator, fitted: Fitted) -> Fitted:
        """`fitted`, with what the model says of the scored rows, and with its certificate."""
        scored, classes, learner = self.inputs.scored, self.inputs.problem.classes, learner_of(model)
        has_posterior = isinstance(learner, Certifiable) and len(classes) == 2
        return fitted._replace(
            predictions=checked_predictions(model, scored, classes),
            scores=_scores(model, scored, len(classes)),
            certificate=self._certificate(model),
            votes=learner.votes(scored, 1)[0] if has_posterior else None,
        )

    def _certificate(self, model: BaseEstimator) -> dict[str, object] | None:
        problem, learner, options = self.inputs.problem, learner_of(model), self.certify_options
        if rows := self.inputs.held_out:
            # Nothing saw these rows, so any classifier has a bound on them.
            model = model if isinstance(learner, Certifiable) else _Opaque(model, problem)
            options = {**options, "fresh": True}
        elif isinstance(learner, Certifiable) and not getattr(learner, "is_all_prior", 0) and len(problem.classes) == 2:
            rows = problem
        else:
            return None
        groups = None if rows.n_target_labels else rows.groups
        certificate = certify(model, rows.X, rows.y, rows.X_target, groups=groups, **options)
        if problem.n_target_labels or problem.n_sources > 1:
            certificate = certificate.voided("the labelled rows are fixed numbers from several domains, not one sample")
        if self.inputs.source_is_target:
            certificate = certificate.voided(TARGET_LABELS_ALONE)
        if self.inputs.fitted_features:
            certificate = certificate.voided(f"this task's {self.inputs.fitted_features} came from these very rows")
        return certificate.as_dict()


@dataclass(frozen=True)
class StreamUnit(FinalUnit):
    """One fit for a whole stream. If it `updates`, it learns from each batch's labels before it predicts the batch."""

    updates: bool

    def _applied(self, model: BaseEstimator, fitted: Fitted) -> Fitted:
        stream, classes, start = self.inputs.stream, self.inputs.problem.classes, time.perf_counter()
        assert stream is not None
        latest = Model(stream.encoder, Classes(list(map(str, classes))), model, [])
        # `update` leaves out the labelled rows that copy the source's, which it knows by the ledger.
        latest.ledger = [TrainingSample.of(SOURCE, HashedRows(latest.hashes(stream.source)), SeenBy.PRIOR)]
        predictions, scores, notes, end = [], [], list(fitted.notes), 0
        for number, batch in enumerate(stream.batches, 1):
            X = row_range(self.inputs.scored, end, end := end + len(batch))
            if self.updates and stream.n_labels:
                try:
                    latest = update(latest, batch, batch.take(np.arange(stream.n_labels)))
                except UserError as error:  # as for labels that it has had already. A user would keep the model too.
                    notes.append(f"Batch {number} after the source gave no update: {error}.")
                X = latest.inputs(batch)
            predictions.append(checked_predictions(latest.estimator, X, classes))
            scores.append(_scores(latest.estimator, X, len(classes)))
        usable = [each for each in scores if each is not None]
        return fitted._replace(
            predictions=np.concatenate(predictions),
            scores=np.concatenate(usable) if len(usable) == len(scores) else None,
            notes=notes,
            seconds=fitted.seconds + self.updates * (time.perf_counter() - start),
        )


@lru_cache(1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small unit, so it is repeated only after an import, which may load another."""
    return ThreadpoolController()


class _Opaque(BaseEstimator):
    """A classifier of which only the predictions count, with a ledger so that `certify` notices copies of its rows."""

    def __init__(self, model: BaseEstimator, problem: Problem) -> None:
        self.predict, self.fit, self.classes_ = model.predict, model.fit, problem.classes
        self.trained_on_ = [TrainingSample.of(*each, SeenBy.PRIOR) for each in problem.hashed().items()]


def _search_by_bound(search: BoundSearch, inputs: Inputs) -> Validation:
    """Fit the search, and give its cells in the form of one fold's, with each bound in place of a risk."""
    found, scored = search.search(inputs.problem), inputs.scored
    margins = [each.posterior.margins(scored) if each.posterior else np.zeros(n_rows(scored)) for each in found]
    solver = [(each.n_iter, each.stop_reason, each.failure or "") for each in found]
    n_iter, stop_reason, failure = map(np.array, zip(*solver, strict=True))
    collapsed, predictions = np.zeros(len(found), bool), np.array(margins) > 0
    return Validation(search.results_["bound"], collapsed, n_iter, stop_reason, failure, predictions, 0)


def _scores(model: BaseEstimator, X: Matrix, n_classes: int) -> np.ndarray | None:
    """A score for the second of two classes, or else for each class. None if the model gives no usable one."""
    # With more classes, a row's logits have an arbitrary offset, and would not rank the rows.
    if hasattr(model, "decision_function") and not (n_classes > 2 and hasattr(model, "predict_proba")):
        scores = np.asarray(model.decision_function(X), float)
    elif hasattr(model, "predict_proba"):  # half precision would round a probability near 1 to 1, but not its log
        scores = np.log(np.maximum(np.asarray(model.predict_proba(X), float), 1e-300))
    else:
        return None
    if scores.shape == (n_rows(X), 2) == (n_rows(X), n_classes):
        scores = scores[:, 1] - scores[:, 0]
    shape = (n_rows(X),) if n_classes == 2 else (n_rows(X), n_classes)
    return scores if scores.shape == shape and not np.isnan(scores).any() else None


def fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "numba")}
    return {"pacda": pacda.__version__, "python": platform.python_version(), **libraries}


@cache
def code_fingerprint(*definitions: Callable[..., object] | ModuleType) -> str:
    """Changes with any of pacda's code, the libraries, and these modules or those of these classes or functions."""
    package = Path(pacda.__file__).parent
    sources = sorted(package.rglob("*.py"))
    for ancestor in (ancestor for item in definitions for ancestor in getattr(item, "__mro__", [item])):
        with suppress(TypeError, OSError):  # built in, or typed at a prompt
            module = Path(inspect.getfile(ancestor))
            installed = module.is_relative_to(package) or module.is_relative_to(sysconfig.get_path("purelib"))
            # The user's own module may import the others in its folder.
            sources += [module] if installed else sorted(module.parent.glob("*.py"))
    checksums = [hashlib.sha256(path.read_bytes()).hexdigest() for path in sources if path.is_file()]
    return fingerprint(versions(), checksums)


class Cache:
    """A file for each unit's result: NumPy's archive, then a checksum of that and of the key. It holds no pickle.

    Several runs may share a cache. Without `reuse`, it gives back only what was saved through this object.
    """

    def __init__(self, folder: Path, reuse: bool = True) -> None:
        self.folder, self.reuse = folder, reuse
        self._saved: set[str] = set()
        # Every writer holds this lock, so whoever gets it may remove the half-written files as abandoned.
        self._writing = folder / ".lock"

    def load(self, key: str) -> Result | None:
        """A unit's result, or None if it is missing or damaged."""
        with suppress(OSError):
            content = (self.folder / f"{key}.npz").read_bytes() if self.reuse or key in self._saved else b""
            if content == _with_checksum(key, content[: -hashlib.sha256().digest_size]):
                return _result(dict(np.load(io.BytesIO(content))))
        return None

    def save(self, key: str, result: Result) -> bool:
        """Keep the result and return True, unless a cell failed, since the cause may be gone by the next run."""
        if (cells := result.cells if isinstance(result, Fitted) else result) and any(cells.failure):
            return False
        np.savez_compressed(archive := io.BytesIO(), allow_pickle=False, **_arrays(result))
        with locked(self._writing), replacing(self.folder / f"{key}.npz", tidy=False) as temporary:
            temporary.write_bytes(_with_checksum(key, archive.getvalue()))
        self._saved.add(key)
        return True

    def prepare(self) -> None:
        """Make the folder, so that an unwritable one is noticed before any work, tidy it, and hide it from git."""
        with locked(self._writing):
            remove_partial_files(self.folder)
            with replacing(self.folder / ".gitignore") as temporary:
                temporary.write_text("*\n")


def _arrays(result: Result, prefix: str = "") -> dict[str, np.ndarray]:
    """The result's fields, with JSON for those that are not arrays."""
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


def _with_checksum(key: str, archive: bytes) -> bytes:
    return archive + hashlib.sha256(key.encode() + archive).digest()
