"""What a task is, and what each kind of task provides."""

import hashlib
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from pacda.datasets.store import DataFile, Store
from pacda.schema import Settings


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
