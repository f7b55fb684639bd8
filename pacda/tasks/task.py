"""What a task is, and what each kind of task provides."""

import hashlib
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field
from scipy import sparse

from pacda.core.errors import UserError
from pacda.core.rows import stack
from pacda.core.settings import Settings
from pacda.tasks.store import DataFile, Store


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

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.X[rows], self.y[rows])


@dataclass(frozen=True)
class Inputs:
    """All that a worker gets. The rows that will be scored are here, but not their labels."""

    source: Labelled
    target: Any
    scored: Any
    fitted_features: str | None = None
    sources: np.ndarray | None = None
    n_target_labels: int = 0
    """How many of the last rows of `source` are in fact labelled rows of the target."""

    @cached_property
    def digest(self) -> str:
        roles = [self.sources] * (self.sources is not None) + [np.array(self.n_target_labels)] * bool(
            self.n_target_labels
        )
        return digest(*self.source, self.target, self.scored, *roles)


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
    sources: np.ndarray | None = None
    """With several sources, each row's."""
    labelled_target: Labelled | None = None
    """Rows that the config has taken out of the evaluation. Only a column that asks for them gets them."""

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.source, self.target, self.evaluation.X, self.fitted_features, self.sources)

    def inputs_with(self, labels: str) -> Inputs:
        """With the labels of the "source", of the "target", or of "both"."""
        if labels == "source":
            return self.inputs
        known = self.labelled_target
        assert known is not None
        if labels == "target":
            return replace(self.inputs, source=known, sources=None)
        both = Labelled(stack([self.source.X, known.X]), np.r_[self.source.y, known.y])
        return replace(self.inputs, source=both, n_target_labels=len(known.y))

    def error(self, predictions: np.ndarray) -> np.ndarray:
        """The error rate of each row of `predictions`."""
        return np.mean(predictions != self.evaluation.y, axis=-1)


class Places(NamedTuple):
    """Where files are found: public ones in `store`, and the user's own relative to `folder`."""

    store: Store
    folder: Path


class TaskFamily(Settings):
    """The `task` part of a config. It stands for one task per row of the table."""

    name: str
    target_labels: int = Field(default=0, ge=0)
    generated: ClassVar[bool] = False
    """Whether `load` uses its seed."""

    @abstractmethod
    def rows(self) -> list[str]:
        """The tasks' names."""

    @abstractmethod
    def load(self, row: str, seed: int, places: Places) -> Task: ...

    def task(self, row: str, seed: int, places: Places) -> Task:
        """What `load` gives, less the rows whose labels the config hands out."""
        task = self.load(row, seed, places)
        if not self.target_labels:
            return task
        if self.target_labels >= (n_rows := len(task.evaluation.y)):
            raise UserError(f"{row}: target_labels must leave some of the {n_rows:,} labelled rows to score on")
        given, kept = np.split(np.random.default_rng(seed).permutation(n_rows), [self.target_labels])
        return replace(
            task, labelled_target=task.evaluation.take(given), evaluation=task.evaluation.take(np.sort(kept))
        )

    def n_generated(self, row: str) -> int:
        """How many rows a task draws, which a config's limits count before any is."""
        return 2 * getattr(self, "n_samples", 0) + getattr(self, "n_test", 0)

    def is_drawn(self, row: str) -> bool:
        """Whether the task depends on its seed."""
        return self.generated or bool(self.target_labels)

    def data_files(self, row: str) -> list[DataFile]:
        """The public files that a task reads."""
        return []

    def seed_name(self, row: str) -> str:
        """What stands for the task in its seed."""
        return row
