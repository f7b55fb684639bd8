"""A user's source and target files, read together as one problem."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pacda.core.errors import UserError
from pacda.core.problem import Problem, domains_of
from pacda.io.labels import Classes
from pacda.io.matching import Schema, find_label
from pacda.io.readers import read_table
from pacda.io.readers.in_memory import as_table
from pacda.io.table import Table

logger = logging.getLogger(__name__)


class Samples(NamedTuple):
    """A problem whose parts are tables and whose labels are class numbers, and what its columns mean."""

    problem: Problem
    schema: Schema
    """The first source's columns."""
    texts: list[int]
    classes: Classes
    dropped: Sequence[int] = ()
    categorical: Sequence[int] = ()

    @property
    def sources(self) -> list[Table]:
        return list(self.problem.parts[: self.problem.n_sources])

    @property
    def target(self) -> Table:
        return self.problem.parts[-1]


def read_samples(
    sources: Sequence[object],
    target: object,
    label: str | None = None,
    texts: Sequence[str] = (),
    decimal: str | None = None,
    target_labels: object = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> Samples:
    """Each sample is a path, a `Table`, or a table or a matrix in memory."""
    named = [name for name in (label, *texts, *drop, *categorical) if name and not name.lstrip("-").isdecimal()]
    source = announced(
        read_table(Path(first), named, decimal)
        if isinstance(first := sources[0], str | Path)
        else as_table(first, decimal)
    )
    unlabelled = announced(Schema.of(source, None).read(target, decimal))
    position, text_positions = find_label(source, unlabelled, label), [source.find(name) for name in texts]
    if position in text_positions:
        raise UserError(f"{source.names[position]!r} cannot be both the label and a text; check --label and --text")

    schema = Schema.of(source, position)
    columns = [(source, position), *(_with_label(schema, position, path, decimal) for path in sources[1:])]
    classes = Classes.of(source, position, columns[1:])
    labelled = [_labelled_rows(table, at, classes, "source") for table, at in columns]
    sizes = [len(y) for _, y in labelled]
    if target_labels is not None:
        labelled.append(_labelled_rows(*_with_label(schema, position, target_labels, decimal), classes, "file"))
    tables, labels = zip(*labelled, strict=True)
    y = np.concatenate(labels)
    problem = Problem((*tables, unlabelled), y, domains_of(sizes, len(y) - sum(sizes) + len(unlabelled)))
    return Samples(
        problem, schema, text_positions, classes, list(map(source.find, drop)), list(map(source.find, categorical))
    )


def announced(table: Table) -> Table:
    """The table, after logging what its reader skipped or chose."""
    for notice in table.notices:
        logger.info("%s", notice)
    return table


def _with_label(schema: Schema, label: int, path: object, decimal: str | None) -> tuple[Table, int]:
    table = announced(schema.read(path, decimal))
    position = schema.match(table).get(label)
    if position is None or table.is_empty(position):
        raise UserError(f"{table.origin} has no labels in {schema.names[label]!r}. Only the last file needs none.")
    return table, position


def _labelled_rows(table: Table, position: int, classes: Classes, role: str) -> tuple[Table, np.ndarray]:
    y = classes.codes(table, position)
    if y.max() == len(classes.names):
        label, known = table.texts(position)[y.argmax()], ", ".join(classes.names[:10])
        raise UserError(f"{table.where(int(y.argmax()))}: no source has the label {label!r}, only {known}")
    if len(unlabelled := np.flatnonzero(y < 0)):
        count = f"{len(unlabelled):,} of the {role}'s {len(y):,} rows"
        logger.info("%s have no label and are left out, the first at %s.", count, table.where(int(unlabelled[0])))
    return table.take(np.flatnonzero(y >= 0)), y[y >= 0]
