"""Which column is the label, and which columns of two files are the same."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pacda.core.errors import UserError
from pacda.core.stored import stored
from pacda.io.cells import name_key, to_number
from pacda.io.labels import ONE_CLASS
from pacda.io.readers import read_parts, read_table
from pacda.io.readers.in_memory import as_table
from pacda.io.table import Table

_LABEL_NAMES = {"label", "labels", "class", "target", "y"}
_MOST_CLASSES = 20  # for guessing only


@stored("Schema", "names has_header label decimal")
@dataclass(frozen=True)
class Schema:
    """The source file's columns, to which any other file's are matched."""

    names: list[str]
    has_header: bool
    label: int | None
    decimal: str | None = None

    @classmethod
    def of(cls, source: Table, label: int | None) -> "Schema":
        return cls(source.names, source.has_header, label, source.evident_decimal)

    def read(self, data: object, decimal: str | None = None, origin: str | None = None) -> Table:
        """Another file, or data in memory. A header or a decimal mark that is in doubt is taken to be the source's."""
        if not isinstance(data, str | Path):
            return as_table(data, decimal, origin)
        table = read_table(Path(data), self.names if self.has_header else None, decimal, quick=True)
        return replace(table, usual_decimal=self.decimal)

    def read_parts(self, path: Path, decimal: str | None = None) -> Iterator[Table]:
        """The same rows, a few at a time."""
        for part in read_parts(path, self.names if self.has_header else None, decimal):
            yield replace(part, usual_decimal=self.decimal)

    def check_overlap(self, origin: str, table: Table) -> None:
        if self.has_header and table.has_header and not self.match(table).keys() - {self.label}:
            raise UserError(
                f"{origin} and {table.origin} have no column in common; give the same columns the same names. "
                f"The first has {', '.join(self.names[:8])}, and the second {', '.join(table.names[:8])}."
            )

    def label_in(self, table: Table, column: str | None = None) -> int | None:
        """The position of a table's labels. By default they are in the source's column."""
        if column:
            return table.find(column)
        return table.label if table.matrix is not None or self.label is None else self.match(table).get(self.label)

    def match(self, table: Table) -> dict[int, int]:
        """Map the source's column positions to the table's: by a name that one has, or by position without a header."""
        if self.has_header and table.has_header:
            found = enumerate(table.positions.get(name_key(name)) for name in self.names)
            return {own: at for own, at in found if at is not None and not table.name_clash(at)}
        features = [own for own in range(len(self.names)) if own != self.label]
        theirs = [position for position in range(len(table.names)) if position != table.label]
        if len(theirs) == len(features):
            label = {} if self.label is None or table.label is None else {self.label: table.label}
            return dict(zip(features, theirs, strict=True)) | label
        if len(theirs) == len(self.names) and table.label is None:
            return {own: own for own in theirs}
        raise UserError(
            f"{table.origin} has {len(theirs)} columns, but the source has {len(features)} and a label. "
            "Without a header in both, columns are matched by position: give both a header, or the same columns."
        )


def find_label(source: Table, target: Table, given: str | None, dropped: Collection[int] = ()) -> int:
    """The source's label column. It is inferred only where one reading is possible."""
    Schema.of(source, None).check_overlap(source.origin, target)
    label = source.label if source.label is not None or given is not None else _inferred(source, target, dropped)
    # A list of numbers or of records has become several columns, of which the first would pass for the label.
    name = given or ("label" if label is None else source.names[label].partition("[")[0])
    if any(key.startswith(f"{name_key(name)}[1]") for key in source.positions):
        raise UserError(f"{source.origin}, column {name!r}: {ONE_CLASS}")
    if given is not None:
        in_target_only = name_key(given) in target.positions and name_key(given) not in source.positions
        label = None if in_target_only and not given.lstrip("-").isdecimal() else source.find(given)
    if label is not None and not source.is_empty(label):
        return label
    theirs = target.label if target.label is not None else _inferred(target, source)
    ours = None if theirs is None or not source.has_header else source.positions.get(name_key(target.names[theirs]))
    if label is not None or given is not None or (theirs is not None and (ours is None or source.is_empty(ours))):
        raise UserError(
            f"{source.origin} has no labels. Are the files swapped? "
            "The labelled source comes first, and then the target, which needs none."
        )
    if source.matrix is not None:
        raise UserError(f"{source.origin} has no labels; use svmlight, or a .mat file with X and y")
    columns = ", ".join(source.names[:30]) if source.has_header else f"numbered 1 to {len(source.names)}"
    raise UserError(
        f"cannot tell which column of {source.origin} is the label; say so with --label. They are {columns}."
    )


def _inferred(source: Table, target: Table, dropped: Collection[int] = ()) -> int | None:
    if source.matrix is not None:
        return None
    if not (source.has_header and target.has_header):
        n_features = len(target.names) - (target.label is not None)
        ends = {0, n_features} if len(source.names) == n_features + 1 else set()
        candidates = [position for position in ends if _holds_classes(source, position)]
    else:
        kept = {key: position for key, position in source.positions.items() if position not in dropped}
        named = [position for key, position in kept.items() if key in _LABEL_NAMES]
        lacking = [
            position
            for key, position in kept.items()
            if not source.is_empty(position) and (key not in target.positions or target.is_empty(target.positions[key]))
        ]
        # A column called `y` may well be a coordinate, so a name counts only if the column holds classes.
        named = [position for position in named if _holds_classes(source, position)]
        if len(lacking) > 1:
            lacking = [position for position in lacking if _holds_classes(source, position)]
        candidates = list(set(named) & set(lacking) or set(named) | set(lacking))
    return candidates[0] if len(candidates) == 1 else None


def _holds_classes(table: Table, position: int) -> bool:
    values = set(labels := table.categories(position)) - {""}
    if 2 * labels.count("") > len(labels) and name_key(table.names[position]) not in _LABEL_NAMES:
        return False  # a column of occasional remarks
    # An infinity is passed over here, so that reading the labels can name its place.
    values = {value for value in values if not math.isinf(to_number(value) or 0)}
    whole = all((number := to_number(value)) is None or number.is_integer() for value in values)
    return whole and 0 < len(values) <= min(_MOST_CLASSES, max(2, len(table) // 2))
