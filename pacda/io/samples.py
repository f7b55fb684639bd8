"""A user's source and target files, read together as one problem."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pacda.core.errors import UserError
from pacda.core.problem import Problem, domains_of
from pacda.io.cells import TypedNumber
from pacda.io.labels import Classes
from pacda.io.matching import Schema, find_label
from pacda.io.readers import read_table
from pacda.io.readers.in_memory import as_table
from pacda.io.sheets import Sheet, is_sheet
from pacda.io.table import Table

logger = logging.getLogger(__name__)
_ROLES = {"--label": "the label", "--text": "a text", "--drop": "left out", "--categorical": "a category"}


class Samples(NamedTuple):
    """A problem whose parts are tables and whose labels are class numbers, and what its columns mean."""

    problem: Problem
    schema: Schema
    """The first source's columns."""
    texts: list[int]
    classes: Classes
    dropped: Sequence[int] = ()
    categorical: Sequence[int] = ()
    labelled_at: np.ndarray | None = None
    """The target's rows that are also among the labelled ones, if a sheet from `pacda audit` says so."""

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
    if in_memory := not isinstance(first := sources[0], str | Path):
        source = announced(as_table(first, decimal, "the source"))
    else:
        source = announced(read_table(Path(first), named, decimal, quick=True))
    unlabelled = announced(Schema.of(source, None).read(target, decimal, "the target"))
    roles = {"--text": texts, "--drop": drop, "--categorical": categorical}
    found = {option: list(map(source.find, names)) for option, names in roles.items()}
    position = find_label(source, unlabelled, label, found["--drop"])
    for (one, ours), (other, theirs) in combinations([("--label", [position]), *found.items()], 2):
        if both := set(ours) & set(theirs):
            raise UserError(
                f"{source.names[min(both)]!r} cannot be both {_ROLES[one]} and {_ROLES[other]}; check {one} and {other}"
            )

    schema = Schema.of(source, position)
    columns = [(source, position)]
    columns += [_with_label(schema, each, decimal, f"source {k}") for k, each in enumerate(sources[1:], 2)]
    classes = Classes.of(source, position, columns[1:])
    if in_memory and source.columns[position].dtype == object:
        classes = replace(
            classes, are_text=any(not isinstance(cell, TypedNumber) for cell in source.columns[position] if cell)
        )
    labelled = [_labelled_rows(table, at, classes, "source") for table, at in columns]
    sizes = [len(y) for _, y in labelled]
    places = None
    if target_labels is not None:
        if is_sheet(known := schema.read(target_labels, decimal, "target_labels")):
            known, places = Sheet.of(known, schema).as_sample(unlabelled, schema)
        labelled.append(_labelled_rows(*_with_label(schema, known, decimal, "target_labels"), classes, "file"))
    tables, labels = zip(*labelled, strict=True)
    y = np.concatenate(labels)
    problem = Problem((*tables, unlabelled), y, domains_of(sizes, len(y) - sum(sizes) + len(unlabelled)))
    return Samples(problem, schema, found["--text"], classes, found["--drop"], found["--categorical"], places)


def announced(table: Table) -> Table:
    """The table, after logging what its reader skipped or chose."""
    for notice in table.notices:
        logger.info("%s", notice)
    return table


def _with_label(schema: Schema, data: object, decimal: str | None, origin: str) -> tuple[Table, int]:
    table, label = announced(schema.read(data, decimal, origin)), schema.label or 0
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
