"""What a task is, and what each kind of task provides."""

import hashlib
import logging
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from pacda.datasets.store import DataFile, Store
from pacda.datasets.svmlight import Label, Sample
from pacda.errors import UserError
from pacda.schema import Settings

logger = logging.getLogger(__name__)


def digest(*matrices: Any) -> str:
    checksum = hashlib.sha256()
    for matrix in matrices:
        for part in (matrix.indptr, matrix.indices, matrix.data) if sparse.issparse(matrix) else (matrix,):
            checksum.update(f"{matrix.shape}{part.dtype}".encode() + part.tobytes())
    return checksum.hexdigest()


class Labelled(NamedTuple):
    """Rows, and their classes numbered from 0."""

    X: Any
    y: np.ndarray


@dataclass(frozen=True)
class Inputs:
    """All that a worker gets. The rows that will be scored are here, but not their labels."""

    source: Labelled
    target: Any
    scored: Any
    fitted_features: str | None = None

    @cached_property
    def digest(self) -> str:
        return digest(*self.source, self.target, self.scored)


@dataclass(frozen=True)
class Task:
    """A labelled source, an unlabelled target, and an evaluation whose labels reach only `error`."""

    source: Labelled
    target: Any
    evaluation: Labelled
    scored_on: str
    checksums: dict[str, str] = field(default_factory=dict)
    fitted_features: str | None = None
    """What in the features was fitted on the two samples, if anything. It voids a bound on them."""

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.source, self.target, self.evaluation.X, self.fitted_features)

    def error(self, predictions: np.ndarray) -> np.ndarray:
        """The error rate of each row of `predictions`."""
        return np.mean(predictions != self.evaluation.y, axis=-1)

    @classmethod
    def of_samples(cls, source: Sample, target: Sample, test: Sample | None = None) -> "Task":
        """Scored on `test` if there is one, and otherwise on the target's own labels."""
        scored = test or target
        if all(label is None for label in scored.labels):
            raise UserError(f"{scored.path}: there are no labels to score on; give a labelled `test` file")
        classes = sorted({label for label in source.labels if label is not None}, key=_numbers_first)
        labelled = _numbered(source, classes)
        if len(classes) < 2:
            raise UserError(f"{source.path}: every row has the label {_shown(classes[0])}; two classes are needed")
        if len(set(scored.labels)) == 1 < len(scored.labels):
            logger.warning(
                "%s has one label throughout. If that is a placeholder, the errors mean nothing.", scored.path
            )
        roles = {"source": source, "target": target, "test": test}
        checksums = {role: sample.checksum for role, sample in roles.items() if sample}
        return cls(labelled, target.X, _numbered(scored, classes), "test" if test else "target", checksums)


def _numbers_first(label: Label) -> tuple[bool, Label]:
    return isinstance(label, str), label


def _shown(label: Label) -> str:
    return repr(label) if isinstance(label, str) else f"{label:g}"


def _numbered(sample: Sample, classes: list[Label]) -> Labelled:
    codes = {label: code for code, label in enumerate(classes)}
    y = []
    for line, label in zip(sample.lines, sample.labels, strict=True):
        if label is None:
            raise UserError(f"{sample.path}, line {line}: the row has no label")
        if label not in codes:
            known = ", ".join(map(_shown, classes[:10]))
            raise UserError(f"{sample.path}, line {line}: the source has no label {_shown(label)}, only {known}")
        y.append(codes[label])
    return Labelled(sample.X, np.array(y, dtype=np.int64))


class Places(NamedTuple):
    """Where files are found: public ones in `store`, and the user's own relative to `folder`."""

    store: Store
    folder: Path


class TaskFamily(Settings):
    """The `task` part of a config. It stands for one task per row of the table."""

    name: str
    generated: ClassVar[bool] = False
    """Whether `load` uses its seed."""

    @abstractmethod
    def rows(self) -> list[str]:
        """The tasks' names."""

    @abstractmethod
    def load(self, row: str, seed: int, places: Places) -> Task: ...

    def data_files(self, row: str) -> list[DataFile]:
        """The public files that a task reads."""
        return []

    def seed_name(self, row: str) -> str:
        """What stands for the task in its seed."""
        return row
