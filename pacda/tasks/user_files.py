"""A task made of the user's own files."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from pacda.core.errors import UserError
from pacda.core.rows import canonical
from pacda.core.settings import OneOrMore, as_list
from pacda.encoding.encoder import fit_encoder
from pacda.encoding.features import SparseScaling
from pacda.io.files import checksum, expand_home
from pacda.io.labels import Classes
from pacda.io.matching import Schema
from pacda.io.samples import announced, read_samples
from pacda.io.table import Table
from pacda.tasks.task import Labelled, Places, Task, TaskFamily

logger = logging.getLogger(__name__)


class UserFiles(TaskFamily):
    source: str | OneOrMore[str]
    target: str
    test: str | None = None
    label: str | None = None
    text: OneOrMore[str] | None = None
    decimal: Literal["point", "comma"] | None = None

    def rows(self) -> list[str]:
        return [f"{'+'.join(map(_stem, as_list(self.source)))}->{_stem(self.target)}"]

    def seed_name(self, row: str) -> str:
        return self.name  # renaming a file must not change the folds

    def load(self, row: str, seed: int, places: Places) -> Task:
        sources, decimal = as_list(self.source), {"point": ".", "comma": ",", None: None}[self.decimal]
        paths = [places.folder / expand_home(name) for name in (*sources, self.target, self.test) if name]
        return task_of_files(paths, self.label, self.text or (), decimal, len(sources))


def task_of_files(
    paths: Sequence[Path],
    label: str | None = None,
    texts: Sequence[str] = (),
    decimal: str | None = None,
    n_sources: int = 1,
) -> Task:
    """From the sources, the target and perhaps a test file. Without one, the target's own labels are scored on."""
    samples, tested = (
        read_samples(paths[:n_sources], paths[n_sources], label, texts, decimal),
        len(paths) > n_sources + 1,
    )
    scored = announced(samples.schema.read(paths[-1], decimal)) if tested else samples.target
    known, y = _scored_labels(scored, samples.schema, samples.classes)
    tables = [*samples.problem.parts, scored.take(known)]

    if as_given := all(table.matrix is not None for table in tables):
        # A sparse format's rows are features already, as the paper's files are.
        shape = SparseScaling.spanning(tables)
        problem = samples.problem.mapped(lambda table: canonical(shape.resized(table))).pooled()
        X_scored = canonical(shape.resized(tables[-1]))
    else:
        encoder = fit_encoder(samples)
        problem, X_scored = encoder.encoded(samples.problem), encoder.encode(tables[-1])
    roles = ["source", *(f"source {k}" for k in range(2, n_sources + 1)), "target", "test"]
    checksums = dict(zip(roles, map(checksum, paths), strict=False))
    scored_on, fitted = "test" if tested else "target", None if as_given else "preprocessing"
    return Task(problem, Labelled(X_scored, y), scored_on, checksums, fitted, samples.classes.names)


def _scored_labels(table: Table, schema: Schema, classes: Classes) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, and their classes."""
    position = schema.match(table).get(schema.label or 0)
    if position is None or table.is_empty(position):
        raise UserError(f"{table.origin}: there are no labels to score on; give a labelled `test` file")
    y = classes.codes(table, position)
    if len(new := np.flatnonzero(y == len(classes.names))):
        label, known = table.texts(position)[new[0]], ", ".join(classes.names[:10])
        raise UserError(f"{table.where(int(new[0]))}: the source has no label {label!r}, only {known}")
    if (y < 0).any():
        logger.info("%s: %d of %d rows have no label, and are not scored.", table.origin, (y < 0).sum(), len(y))
    if len(set(y[y >= 0])) == 1 < len(y):
        logger.warning("%s has one label throughout. If that is a placeholder, the errors mean nothing.", table.origin)
    return np.flatnonzero(y >= 0), y[y >= 0]


def _stem(name: str) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", name)).stem
