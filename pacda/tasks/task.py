"""What a task is, how its rows are drawn, and what each kind of task provides."""

import hashlib
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, PrivateAttr

from pacda.core.errors import UserError
from pacda.core.groups import split_groups
from pacda.core.ledger import chance_of_equal_rows, repeat_by_chance, row_hashes
from pacda.core.problem import Problem, domains_of
from pacda.core.settings import Location, SettingError, Settings
from pacda.core.types import Matrix
from pacda.encoding.encoder import Encoder
from pacda.io.files import checksum
from pacda.io.matching import cell_hashes
from pacda.io.readers import read_table
from pacda.io.samples import Samples, announced
from pacda.io.table import Table
from pacda.tasks.store import DataFile, Store

_DRAWING_KEYS = "target_labels", "n_samples", "resample", "resplit", "holdout"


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


class LaterBatches(NamedTuple):
    """A stream as tables, for a model that is fitted, like `encoder`, only on the source and the first batch."""

    encoder: Encoder
    source: Table
    batches: list[Table]
    n_labels: int
    """The first so many rows of each batch have their class's number as their label, and the others have none."""

    def hashes(self) -> list[np.ndarray]:
        """For each batch, of its labels and of every cell that an update can read."""
        schema, columns = self.encoder.schema, [*self.encoder.positions, *self.encoder.constants]
        return [cell_hashes(batch, schema, [*columns, schema.label or 0]) for batch in self.batches]


@dataclass(frozen=True)
class Inputs:
    """All that a worker gets. The rows that will be scored are here, but not their labels."""

    problem: Problem
    scored: Matrix
    fitted_features: str | None = None
    held_out: Problem | None = None
    stream: LaterBatches | None = None
    """If given, `scored` holds all of its batches' rows, in order."""
    source_is_target: bool = False
    """True if the target's labelled rows stand in for the source, so that no bound on them is about the source."""

    @cached_property
    def digest(self) -> str:
        problem = self.problem
        roles = [problem.domains[problem.source]] * (problem.n_sources > 1)
        roles += [np.array(problem.n_target_labels)] * bool(problem.n_target_labels)
        roles += [problem.groups] if problem.groups is not None and problem.groups.any() else []
        if held_out := self.held_out:
            roles += [*held_out.parts, held_out.y]
        roles += self.stream.hashes() if self.stream else []
        return digest(problem.X, problem.y, problem.parts[-1], self.scored, *roles)


@dataclass(frozen=True)
class Task:
    """What a learner is given, and the rows that it is scored on, whose labels it never sees."""

    problem: Problem
    """Any labelled target rows in it were moved out of the evaluation by `target_labels`."""
    evaluation: Labelled
    scored_on: str
    checksums: dict[str, str] = field(default_factory=dict)
    fitted_features: str | None = None
    """Names any preprocessing that was fitted on the source and target rows, which voids a bound on those rows."""
    classes: Sequence[str] = ()
    """Their names, where the task has any."""
    samples: Samples | None = None
    """The tables that it was encoded from, if any."""
    evaluation_groups: np.ndarray | None = None
    """The group of each row of the evaluation, if the problem has groups."""
    held_out: Problem | None = None
    """Rows of both domains that neither the preprocessing nor any learner sees, on which the bounds are computed."""
    encoder: Encoder | None = None
    """The preprocessing, if it was made of tables."""
    stream: Inputs | None = None
    """For a batch of a stream, the inputs of a model that is fitted once. All of the stream's batches share them."""
    stream_rows: np.ndarray | None = None
    """Where the evaluation's rows are among those that `stream` scores."""
    _inputs: dict[str, Inputs] = field(default_factory=dict, init=False)

    @property
    def source(self) -> Labelled:
        return Labelled(self.problem.between(0, self.problem.source.stop), self.problem.y[self.problem.source])

    @property
    def target(self) -> Matrix:
        return self.problem.parts[-1]

    def inputs_with(self, labels: str) -> Inputs:
        """What a worker gets for a column that learns from the labels of the "source", the "target" or "both"."""
        if labels not in self._inputs:
            problem, known = self.problem, np.arange(len(self.problem.y)) >= self.problem.source.stop
            if labels == "target":
                problem = problem.take(np.flatnonzero(known))
                problem = replace(problem, domains=domains_of([len(problem.y)], problem.n_unlabelled))
            elif labels == "source" and known.any():
                problem = problem.take(np.flatnonzero(~known))
            self._inputs[labels] = Inputs(
                problem, self.evaluation.X, self.fitted_features, self.held_out, source_is_target=labels == "target"
            )
        return self._inputs[labels]

    def error(self, predictions: np.ndarray) -> np.ndarray:
        """The error rate of each row of `predictions`."""
        return np.mean(predictions != self.evaluation.y, axis=-1)

    def with_target_labels(self, count: int, seed: int | None) -> "Task":
        """With this many rows moved from the evaluation to the problem: random ones, or with no seed the first."""
        if count >= (n_rows := len(self.evaluation.y)):
            raise UserError(f"target_labels must leave some of the {n_rows:,} labelled rows to score on")
        order = np.arange(n_rows) if seed is None else np.random.default_rng(seed).permutation(n_rows)
        given, kept = np.split(order, [count])
        problem, known, groups = self.problem, self.evaluation.take(given), self.evaluation_groups
        sources = problem.domains[problem.source]
        problem = Problem.of(*self.source, self.target, sources, None, known, problem.feature_info).pooled()
        if groups is not None and self.problem.groups is not None:
            problem = replace(problem, groups=np.insert(self.problem.groups, len(sources), groups[given]))
            # Scoring on the other rows of a labelled group would reward memorising it.
            if not len(kept := kept[~np.isin(groups[kept], groups[given][groups[given] != 0])]):
                raise UserError("target_labels must leave some groups to score on")
        return self._scored_on_rows(problem, np.sort(kept))

    def holding_out(self, marks: np.ndarray, originals: np.ndarray) -> "Task":
        """With the problem's marked rows set aside for the bounds, less their copies. What is scored stays as it is."""
        counted = marks & (originals == np.arange(len(marks)))
        shown, held_out = (
            self.problem.take(*map(np.flatnonzero, np.split(rows, [len(self.problem.y)]))) for rows in (~marks, counted)
        )
        return replace(self, problem=shown, held_out=held_out)

    def _scored_on_rows(self, problem: Problem, rows: np.ndarray) -> "Task":
        groups, places = (None if each is None else each[rows] for each in (self.evaluation_groups, self.stream_rows))
        evaluation = self.evaluation.take(rows)
        return replace(self, problem=problem, evaluation=evaluation, evaluation_groups=groups, stream_rows=places)

    def resplit(self, share: float, seed: int) -> "Task":
        """Scored on a random share of the target's labelled rows, while the learner sees only the others."""
        if self.scored_on != "target":
            raise UserError("resplit makes a test set of the target's rows, but this task has one already")
        if self.held_out:
            raise UserError("resplit would show the learner rows that holdout keeps from it; give one of the two")
        order = np.random.default_rng([seed, 1]).permutation(len(self.evaluation.y))
        parts, groups = np.split(order, [round(share * len(order))]), self.evaluation_groups
        tested, shown = map(np.sort, parts if groups is None else split_groups(groups, share, seed))
        if not len(tested) or not len(shown):
            raise UserError(f"resplit must leave some of the target's {len(order):,} rows on each side")
        domains = self.problem.domains[: len(self.problem.y) + len(shown)]
        problem = replace(self.problem, parts=(self.problem.X, self.evaluation.X[shown]), domains=domains)
        if groups is not None and problem.groups is not None:
            problem = replace(problem, groups=np.r_[problem.groups[: len(problem.y)], groups[shown]])
        return replace(self._scored_on_rows(problem, tested), scored_on="test")


class Holdout(NamedTuple):
    """The share of each domain that a task keeps for the bounds, and the seed that draws it."""

    share: float
    seed: int

    def marks(self, problem: Problem, originals: np.ndarray | None = None) -> np.ndarray:
        """True for each row that is held out. Groups stay whole, a copy follows its original, and no label is used."""
        groups = np.zeros(len(problem.domains)) if problem.groups is None else problem.groups
        ours, theirs = np.split(groups, [problem.source.stop])
        source, target = (np.isin(np.arange(len(g)), split_groups(g, self.share, self.seed)[0]) for g in (ours, theirs))
        target = np.where(np.isin(theirs, ours[ours != 0]), np.isin(theirs, ours[source]), target)  # a group in both
        if originals is not None:
            source, target = np.split(np.r_[source, target][originals], [len(source)])
        if not source.any() or not 0 < target.sum() < len(target):
            raise UserError("holdout must leave some rows of each domain on each side")
        if any(len(set(each[~source])) < len(set(each)) for each in (problem.y, problem.domains[problem.source])):
            raise UserError("holdout leaves no row of one class, or of one source, to learn from; lower it")
        return np.r_[source, target]


def originals_in(problem: Problem) -> np.ndarray:
    """For each row, the number of the first that it is a copy of, or else its own.

    Equal rows are no copies if groups tell the cases apart, or if the columns are so coarse that chance explains them.
    """
    originals = np.arange(len(problem.domains))
    for rows in (problem.source, problem.target) if problem.groups is None else ():
        X = problem.between(rows.start, rows.stop)
        chance = chance_of_equal_rows(X.T) if isinstance(X, np.ndarray) else 0
        if not repeat_by_chance(row_hashes(X), chance):
            originals[rows] = problem.first_in_group[rows]
    return originals


class TableCache:
    """The tables that a config's tasks share, so that each file is read once."""

    def __init__(self, folder: Path = Path()) -> None:
        self.folder = folder
        """What the user's paths are relative to."""
        self.held: dict[tuple[object, ...], tuple[Table, str]] = {}

    def read(self, path: Path, names: Sequence[str] | None, decimal: str | None) -> tuple[Table, str]:
        """What `read_table` gives, and the file's checksum."""
        key = path.resolve(), names if names is None else tuple(names), decimal
        if key not in self.held:
            table = announced(read_table(path, names, decimal))
            self.held[key] = replace(_compact(table), notices=()), checksum(path)
        return self.held[key]


def _compact(table: Table) -> Table:
    """Make equal cells of a column share one string, to save memory: a benchmark's files are all held at once."""
    if not table.separator:  # in formats other than CSV, equal cells may differ in type
        return table
    return replace(table, columns=[cells[codes] for codes, cells in map(pd.factorize, table.columns)])


def shuffled(n_rows: int) -> np.ndarray:
    """An order that hides how a file was sorted, perhaps by label. It is fixed, so repeats keep the same data."""
    return np.random.default_rng(0).permutation(n_rows)


def subsample(problem: Problem, share: float, most: int | None, seed: int) -> Problem:
    """This share of each source and of the unlabelled target, and at most so many rows of each.

    Under one seed, a larger sample holds a smaller one.
    """
    random = np.random.default_rng([seed, 2])

    def drawn(classes: np.ndarray) -> np.ndarray:
        # Each class is spread evenly over the order, so that every prefix keeps the classes' shares.
        turn = np.empty(len(classes))
        for rows in (np.flatnonzero(classes == label) for label in np.unique(classes)):
            turn[rows] = random.permutation(len(rows)) / len(rows)
        size = min(math.ceil(share * len(classes)), most or len(classes))
        return np.sort(np.argsort(turn, kind="stable")[:size])

    sources = [np.flatnonzero(problem.domains == k) for k in range(problem.n_sources)]
    if most and most > (largest := max(problem.n_unlabelled, *map(len, sources))):
        raise UserError(f"n_samples is {most:,}, but the largest domain has only {largest:,} rows")
    unlabelled = drawn(np.zeros(problem.n_unlabelled))
    labelled = [*(rows[drawn(problem.y[rows])] for rows in sources), np.arange(problem.source.stop, len(problem.y))]
    smaller = problem.take(np.concatenate(labelled), unlabelled)
    if len(smaller.classes) < len(problem.classes):
        raise UserError(f"{len(smaller.y)} rows are too few to hold the source's {len(problem.classes)} classes")
    return smaller


class DataLocations(NamedTuple):
    """Where files are found: public ones in `store`, and the user's own relative to `folder`."""

    store: Store
    folder: Path


class RowFacts(NamedTuple):
    """What is known of a row of the table before its data are loaded."""

    seed_name: str
    is_drawn: bool
    """Whether its data depend on its seed."""
    hands_out_labels: bool
    n_generated: int
    swept: dict[str, float | str]
    """The keys that vary from row to row, with this row's values."""
    is_stream: bool = False


class TaskFamily(Settings):
    """The `task` part of a config. It stands for one task per row of the table."""

    name: str
    target_labels: int = Field(default=0, ge=0)
    n_samples: int | None = Field(default=None, ge=2)
    resample: float | None = Field(default=None, gt=0, lt=1)
    resplit: float | None = Field(default=None, gt=0, lt=1)
    holdout: float | None = Field(default=None, gt=0, lt=1)
    generated: ClassVar[bool] = False
    """Whether `load` draws its own rows, from its seed and from any `n_samples`."""
    _tables: TableCache = PrivateAttr(default_factory=TableCache)
    _location: Location = PrivateAttr(default=())

    @classmethod
    def of(cls, settings: dict[str, object], location: Location, tables: TableCache) -> Self:
        """From the settings at this place in a config."""
        family = cls.parse(settings, location)
        family._tables, family._location = tables, location
        family.rows()  # raises for a mistake that involves several keys
        return family

    @abstractmethod
    def rows(self) -> list[str]:
        """The tasks' names."""

    @abstractmethod
    def load(self, row: str, seed: int, locations: DataLocations) -> Task:
        """One row's data, before the keys that all tasks share have drawn from it."""

    def task(self, row: str, seed: int, locations: DataLocations) -> Task:
        """What `load` gives, with the rows drawn as the config asks."""
        if self.row_facts(row).is_stream and (key := next((key for key in _DRAWING_KEYS if getattr(self, key)), None)):
            raise UserError(f"a stream takes no `{key}`; its rows are drawn by `max_rows` and `labels_per_batch`")
        task, size = self.load(row, seed, locations), None if self.generated else self.n_samples
        try:
            if (holdout := self.holdout_at(seed)) and not task.held_out:
                if fitted := task.fitted_features:
                    raise UserError(f"holdout can give no bound here, since the task's {fitted} came from all rows")
                originals = originals_in(task.problem)
                task = task.holding_out(holdout.marks(task.problem, originals), originals)
            if self.resplit:
                task = task.resplit(self.resplit, seed)
            if size or self.resample:
                task = replace(task, problem=subsample(task.problem, self.resample or 1, size, seed))
            return task.with_target_labels(self.target_labels, seed) if self.target_labels else task
        except UserError as error:
            raise UserError(f"{row}: {error}") from None

    def holdout_at(self, seed: int) -> Holdout | None:
        """A `load` that fits any preprocessing applies this itself, before it does so."""
        return Holdout(self.holdout, seed) if self.holdout else None

    def row_facts(self, row: str) -> RowFacts:
        is_drawn = self.generated or any(getattr(self, key, 0) for key in (*_DRAWING_KEYS, "max_rows", "target_share"))
        sizes = [self.n_samples, self.n_samples, getattr(self, "n_test", 0)] if self.generated else []
        n_generated = sum(size for size in sizes if isinstance(size, int))
        return RowFacts(row, is_drawn, bool(self.target_labels), n_generated, swept={})

    def data_files(self, row: str) -> list[DataFile]:
        """The public files that a task reads."""
        return []

    def recorded(self) -> dict[str, object]:
        """The settings, as a record holds them."""
        return self.model_dump(mode="json")

    def release(self) -> None:
        """Let go of the files that were read."""
        self._tables.held.clear()

    def mistake(self, message: str, *keys: str | int) -> SettingError:
        return SettingError((*self._location, *keys), message)
