"""What a task is, and what each kind of task provides."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from pacda.core.errors import UserError
from pacda.core.problem import Problem, domains_of
from pacda.core.settings import Settings
from pacda.core.types import Matrix
from pacda.tasks.store import DataFile, Store


def digest(*matrices: Matrix) -> str:
    checksum = hashlib.sha256()
    for matrix in matrices:
        for part in (matrix,) if isinstance(matrix, np.ndarray) else (matrix.indptr, matrix.indices, matrix.data):
            checksum.update(f"{matrix.shape}{part.dtype}".encode() + part.tobytes())
    return checksum.hexdigest()


class Labelled(NamedTuple):
    """Rows, and their classes numbered from 0."""

    X: Matrix
    y: np.ndarray

    def take(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.X[rows], self.y[rows])


@dataclass(frozen=True)
class Inputs:
    """All that a worker gets. The rows that will be scored are here, but not their labels."""

    problem: Problem
    scored: Matrix
    fitted_features: str | None = None

    @cached_property
    def digest(self) -> str:
        problem = self.problem
        roles = [problem.domains[problem.source]] * (problem.n_sources > 1)
        roles += [np.array(problem.n_target_labels)] * bool(problem.n_target_labels)
        return digest(problem.X, problem.y, problem.parts[-1], self.scored, *roles)


@dataclass(frozen=True)
class Task:
    """A problem, and an evaluation whose labels reach only `error`."""

    problem: Problem
    """Its labelled target rows are those that the config has taken out of the evaluation."""
    evaluation: Labelled
    scored_on: str
    checksums: dict[str, str] = field(default_factory=dict)
    fitted_features: str | None = None
    """What in the features was fitted on the two samples, if anything. It voids a bound on them."""
    classes: Sequence[str] = ()
    """Their names, where the task has any."""
    _inputs: dict[str, Inputs] = field(default_factory=dict, init=False)

    @property
    def source(self) -> Labelled:
        return Labelled(self.problem.between(0, self.problem.source.stop), self.problem.y[self.problem.source])

    @property
    def target(self) -> Matrix:
        return self.problem.parts[-1]

    def inputs_with(self, labels: str) -> Inputs:
        """With the labels of the "source", of the "target", or of "both"."""
        if labels not in self._inputs:
            problem, known = self.problem, np.arange(len(self.problem.y)) >= self.problem.source.stop
            if labels == "target":
                problem = problem.take(np.flatnonzero(known))
                problem = replace(problem, domains=domains_of([len(problem.y)], problem.n_unlabelled))
            elif labels == "source" and known.any():
                problem = problem.take(np.flatnonzero(~known))
            self._inputs[labels] = Inputs(problem, self.evaluation.X, self.fitted_features)
        return self._inputs[labels]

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
        problem, known = task.problem, task.evaluation.take(given)
        sources = problem.domains[problem.source]
        problem = Problem.of(*task.source, task.target, sources, None, known, problem.feature_info).pooled()
        return replace(task, problem=problem, evaluation=task.evaluation.take(np.sort(kept)))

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
