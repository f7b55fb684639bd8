"""A task made of the user's own files."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, ValidationInfo, field_validator

from pacda.core.errors import UserError, unknown
from pacda.core.rows import canonical
from pacda.core.settings import OneOrMore, as_list
from pacda.encoding.columns import fit_encoder
from pacda.encoding.embedding import Embedding
from pacda.encoding.features import SparseScaling
from pacda.encoding.free_text import WORDS_ALONE, FreeText
from pacda.encoding.groups import with_groups
from pacda.io.cells import category, decimal_mark
from pacda.io.files import checksum, expand_home
from pacda.io.identity import groups_in
from pacda.io.labels import Classes
from pacda.io.matching import Schema
from pacda.io.samples import Samples, announced, read_samples
from pacda.io.table import Table
from pacda.tasks.task import DataLocations, Labelled, Task, TaskFamily

logger = logging.getLogger(__name__)

Value = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)]
"""What a cell holds, which a config may write as a number or a boolean."""


class TextTask(TaskFamily):
    """The keys that say which features a text gets."""

    encoder: str | None = None
    encoder_only: bool = False

    @field_validator("encoder_only")
    @classmethod
    def _has_an_encoder(cls, given: bool, info: ValidationInfo) -> bool:
        if given and info.data.get("encoder") is None:
            raise ValueError("this needs an `encoder`")
        return given

    @cached_property
    def free_text(self) -> FreeText:
        return FreeText.of(self.encoder, self.encoder_only, self._tables.folder)


class FileTask(TextTask):
    """The keys that say how to read a table, as the options of `pacda fit` do."""

    label: str | None = None
    text: OneOrMore[str] | None = None
    decimal: Literal["point", "comma"] | None = None
    drop: OneOrMore[str] | None = None
    categorical: OneOrMore[str] | None = None
    group: str | None = None
    positive: Value | None = None

    @property
    def mark(self) -> str | None:
        return decimal_mark(self.decimal)

    def built(
        self, sources: Sequence[object], target: object, test: Path | None = None, cut_by: Sequence[str] = ()
    ) -> Task:
        """From paths or tables. The columns that cut a file into domains are no features."""
        if self.encoder is not None and not self.text:
            raise UserError("`encoder` is for columns of free text; name one with `text`")
        drop = [*(self.drop or ()), *cut_by]
        categories = [name for name in self.categorical or () if name not in cut_by]
        samples = read_samples(
            sources, target, self.label, self.text or (), self.mark, drop=drop, categorical=categories, group=self.group
        )
        task = task_of_samples(samples, test, self.mark, self.free_text, self.positive is not None)
        return task if self.positive is None else _with_positive(task, self.positive)


class UserFiles(FileTask):
    source: str | OneOrMore[str]
    target: str
    test: str | None = None

    def rows(self) -> list[str]:
        return [f"{'+'.join(map(stem, as_list(self.source)))}->{stem(self.target)}"]

    def seed_name(self, row: str) -> str:
        return self.name  # renaming a file must not change the folds

    def load(self, row: str, seed: int, locations: DataLocations) -> Task:
        n_sources = len(sources := as_list(self.source))
        paths = [locations.folder / expand_home(name) for name in (*sources, self.target, self.test) if name]
        task = self.built(paths[:n_sources], paths[n_sources], paths[-1] if self.test else None)
        return replace(task, checksums=by_role(map(checksum, paths), n_sources) | task.checksums)


def task_of_files(paths: Sequence[Path], n_sources: int = 1) -> Task:
    """From the sources, the target and perhaps a test file."""
    samples = read_samples(paths[:n_sources], paths[n_sources])
    task = task_of_samples(samples, paths[-1] if len(paths) > n_sources + 1 else None)
    return replace(task, checksums=by_role(map(checksum, paths), n_sources))


def by_role(checksums: Iterable[str], n_sources: int) -> dict[str, str]:
    roles = ["source", *(f"source {k}" for k in range(2, n_sources + 1)), "target", "test"]
    return dict(zip(roles, checksums, strict=False))


def task_of_samples(
    samples: Samples,
    test: Path | None = None,
    decimal: str | None = None,
    free_text: FreeText = WORDS_ALONE,
    one_against_rest: bool = False,
) -> Task:
    """Without a test file, the target's own labels are scored on."""
    samples = with_groups(samples)
    scored = announced(samples.schema.read(test, decimal)) if test else samples.target
    known, y = _scored_labels(scored, samples.schema, samples.classes, one_against_rest)
    tables = [*samples.problem.parts, scored.take(known)]

    if all(table.matrix is not None for table in tables):
        # A sparse format's rows are features already, as the paper's files are.
        shape = SparseScaling.spanning(tables)
        problem = samples.problem.mapped(lambda table: canonical(shape.resized(table))).pooled()
        X_scored, is_fitted = canonical(shape.resized(tables[-1])), False
    else:
        encoder = fit_encoder(samples, free_text=free_text)
        problem = encoder.encoded(samples.problem)
        X_scored = problem.parts[-1] if tables[-1] is samples.target else encoder.encode(tables[-1])
        is_fitted = not (free_text.encoder_only and all(isinstance(each, Embedding) for each in encoder.features))
    scored_on, fitted = "test" if test else "target", "preprocessing" if is_fitted else None
    checksums = {"encoder": free_text.encoder.revision} if free_text.encoder else {}
    groups = groups_in(tables[-1], samples.schema, samples.group)
    return Task(problem, Labelled(X_scored, y), scored_on, checksums, fitted, samples.classes.names, samples, groups)


def _scored_labels(
    table: Table, schema: Schema, classes: Classes, one_against_rest: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, and their classes."""
    position = schema.match(table).get(schema.label or 0)
    if position is None or table.is_empty(position):
        raise UserError(f"{table.origin}: there are no labels to score on; give a labelled `test` file")
    y = classes.codes(table, position)
    if len(new := np.flatnonzero(y == len(classes.names))) and not one_against_rest:
        label, known = table.texts(position)[new[0]], ", ".join(classes.names[:10])
        raise UserError(f"{table.where(int(new[0]))}: the source has no label {label!r}, only {known}")
    if (y < 0).any():
        logger.info("%s: %d of %d rows have no label, and are not scored.", table.origin, (y < 0).sum(), len(y))
    if len(set(y[y >= 0])) == 1 < len(y):
        logger.warning("%s has one label throughout. If that is a placeholder, the errors mean nothing.", table.origin)
    return np.flatnonzero(y >= 0), y[y >= 0]


def stem(name: str) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", name)).stem


def _with_positive(task: Task, name: str) -> Task:
    """The named class, as number 1, against all others."""
    others, keys = list(task.classes), list(map(category, task.classes))
    if category(name) not in keys:
        raise UserError(f"positive: {unknown('class', name, task.classes)}")
    positive = others.pop(code := keys.index(category(name)))
    return replace(
        task,
        problem=replace(task.problem, y=(task.problem.y == code).astype(np.int64)),
        evaluation=task.evaluation._replace(y=(task.evaluation.y == code).astype(np.int64)),
        classes=[others[0] if len(others) == 1 else f"not {positive}", positive],
    )
