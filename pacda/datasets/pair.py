"""A user's source and target files, read together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pacda.datasets.labels import Classes
from pacda.datasets.matching import Schema, find_label
from pacda.datasets.readers import read_table
from pacda.datasets.table import Table
from pacda.errors import UserError


@dataclass(frozen=True)
class Pair:
    """The source's labelled rows, with their class numbers `y`, and the target."""

    source: Table
    target: Table
    label: int
    texts: list[int]
    classes: Classes
    y: np.ndarray
    notices: list[str]


def read_pair(
    source_path: Path, target_path: Path, label: str | None, texts: Sequence[str] = (), decimal: str | None = None
) -> Pair:
    named = [name for name in (label, *texts) if name and not name.lstrip("-").isdecimal()]
    source = read_table(source_path, named, decimal)
    target = Schema.of(source, None).read(target_path, decimal)
    position, text_positions = find_label(source, target, label), [source.find(name) for name in texts]
    if position in text_positions:
        raise UserError(f"{source.names[position]!r} cannot be both the label and a text; check --label and --text")
    classes = Classes.of(source, position)
    y, notices = classes.codes(source, position), [*source.notices, *target.notices]
    if len(unlabelled := np.flatnonzero(y < 0)):
        first = source.where(int(unlabelled[0]))
        notices.append(
            f"{len(unlabelled):,} of the source's {len(y):,} rows have no label and are left out, the first at {first}."
        )
    return Pair(source.take(np.flatnonzero(y >= 0)), target, position, text_positions, classes, y[y >= 0], notices)
