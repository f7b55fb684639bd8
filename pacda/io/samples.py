"""A user's source and target files, read together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pacda.core.errors import UserError
from pacda.io.labels import Classes
from pacda.io.matching import Schema, find_label
from pacda.io.readers import read_table
from pacda.io.table import Table


class Sample(NamedTuple):
    """A file's labelled rows, and their class numbers."""

    table: Table
    y: np.ndarray


@dataclass(frozen=True)
class Pair:
    """The sources and the target. `label` and `texts` are positions in the first source."""

    sources: list[Sample]
    target: Table
    label: int
    texts: list[int]
    classes: Classes
    notices: list[str]
    labelled_target: Sample | None = None

    @property
    def source(self) -> Table:
        return self.sources[0].table

    @property
    def y(self) -> np.ndarray:
        """One source's class numbers after another's."""
        return np.concatenate([sample.y for sample in self.sources])

    @property
    def source_numbers(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sources)), [len(sample.y) for sample in self.sources])


def read_pair(
    source_paths: Path | Sequence[Path],
    target_path: Path,
    label: str | None,
    texts: Sequence[str] = (),
    decimal: str | None = None,
    target_labels: Path | None = None,
) -> Pair:
    first, *others = [source_paths] if isinstance(source_paths, Path) else source_paths
    named = [name for name in (label, *texts) if name and not name.lstrip("-").isdecimal()]
    source = read_table(first, named, decimal)
    target = Schema.of(source, None).read(target_path, decimal)
    position, text_positions = find_label(source, target, label), [source.find(name) for name in texts]
    if position in text_positions:
        raise UserError(f"{source.names[position]!r} cannot be both the label and a text; check --label and --text")

    schema, notices = Schema.of(source, position), [*source.notices, *target.notices]
    columns = [(source, position), *(_with_label(schema, path, decimal, notices) for path in others)]
    classes = Classes.of(source, position, columns[1:])
    sources = [_labelled_rows(table, at, classes, notices) for table, at in columns]
    known = None
    if target_labels:
        known = _labelled_rows(*_with_label(schema, target_labels, decimal, notices), classes, notices, "file")
    return Pair(sources, target, position, text_positions, classes, notices, known)


def _with_label(schema: Schema, path: Path, decimal: str | None, notices: list[str]) -> tuple[Table, int]:
    assert schema.label is not None
    table = schema.read(path, decimal)
    notices += table.notices
    position = schema.match(table).get(schema.label)
    if position is None or table.is_empty(position):
        raise UserError(
            f"{table.origin} has no labels in {schema.names[schema.label]!r}. Only the last file needs none."
        )
    return table, position


def _labelled_rows(table: Table, position: int, classes: Classes, notices: list[str], role: str = "source") -> Sample:
    y = classes.codes(table, position)
    if y.max() == len(classes.names):
        label, known = table.texts(position)[y.argmax()], ", ".join(classes.names[:10])
        raise UserError(f"{table.where(int(y.argmax()))}: no source has the label {label!r}, only {known}")
    if len(unlabelled := np.flatnonzero(y < 0)):
        first = table.where(int(unlabelled[0]))
        count = f"{len(unlabelled):,} of the {role}'s {len(y):,} rows"
        notices.append(f"{count} have no label and are left out, the first at {first}.")
    return Sample(table.take(np.flatnonzero(y >= 0)), y[y >= 0])
