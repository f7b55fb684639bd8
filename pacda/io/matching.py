"""Matching files to the source: which column is the label, which columns are the same, and which rows."""

import hashlib
import math
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pacda.core.errors import UserError
from pacda.core.groups import group_hashes
from pacda.core.ledger import mix, row_hashes
from pacda.core.stored import stored
from pacda.io.cells import category, is_missing, name_key, to_number, unescaped
from pacda.io.files import expand_home
from pacda.io.images import ImageCell, contents, is_folder, read_folder
from pacda.io.labels import ONE_CLASS
from pacda.io.readers import read_parts, read_table
from pacda.io.readers.in_memory import as_table
from pacda.io.table import Table, text_column

_LABEL_NAMES = {"label", "labels", "class", "target", "y"}
_MOST_CLASSES = 20  # a column with more values is never guessed to be the label


@stored("Schema", "names has_header label decimal images")
@dataclass(frozen=True)
class Schema:
    """The source file's columns, to which any other file's are matched."""

    names: list[str]
    has_header: bool
    label: int | None
    decimal: str | None = None
    images: Sequence[int] = ()
    """The columns that hold paths of images."""

    @classmethod
    def of(cls, source: Table, label: int | None) -> "Schema":
        return cls(source.names, source.has_header, label, source.evident_decimal)

    def read(self, data: object, decimal: str | None = None, origin: str | None = None) -> Table:
        """Another file, a folder, or data in memory. A header or a decimal mark in doubt is taken as the source's."""
        if not isinstance(data, str | Path):
            return self.with_images(as_table(data, decimal, origin), data)
        if is_folder(data):
            if not self.images:
                raise UserError(f"{data} is a folder, and the source has no images; give a file, or fit with --image")
            label = None if self.label is None else self.names[self.label]
            return read_folder(Path(data), self.names[self.images[0]], label)
        table = read_table(Path(data), self.names if self.has_header else None, decimal, quick=True)
        return self.with_images(replace(table, usual_decimal=self.decimal), data)

    def read_parts(self, path: Path, decimal: str | None = None) -> Iterator[Table]:
        """The same rows, a few at a time."""
        if is_folder(path):
            yield self.read(path)
            return
        for part in read_parts(path, self.names if self.has_header else None, decimal):
            yield self.with_images(replace(part, usual_decimal=self.decimal), path)

    def with_images(self, table: Table, data: object) -> Table:
        """The table of `data` with its paths as images. They are relative to its file, or to the working folder."""
        base = Path(data).parent if isinstance(data, str | Path) else Path()

        def image(text: str) -> str:
            if isinstance(text, ImageCell) or is_missing(text):
                return text
            return ImageCell(name := unescaped(text.strip()), base / expand_home(name))

        for at in self.images_in(table):
            column = text_column(map(image, table.texts(at)))
            table = replace(table, columns=[*table.columns[:at], column, *table.columns[at + 1 :]])
            if not all(isinstance(cell, ImageCell) for cell in column):
                table = table.noting(f"{table.origin}: rows with no path in {table.names[at]!r} get an average image.")
        return table

    def images_in(self, table: Table) -> list[int]:
        """The positions of a table's image columns. A sheet has their names even if the source has no header."""
        by_name = table.positions if table.has_header else {}
        keys = {own: name_key(self.names[own]) for own in self.images}
        found = (by_name[key] if key in by_name else self.match(table).get(own) for own, key in keys.items())
        return [at for at in found if at is not None]

    def blind_order(self, table: Table) -> np.ndarray:
        """The rows by their images' checksums, if they have images. Sorted paths would keep each class together."""
        keys = [contents(table.columns[at]) for at in self.images_in(table)]
        return np.lexsort(keys) if keys else np.arange(len(table))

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
    swapped = "Are the files swapped? The labelled source comes first, and then the target, which needs no labels."
    if label is not None or given is not None or source.matrix is not None:
        raise UserError(f"{source.origin} has no labels. {swapped}")
    columns = ", ".join(source.names[:30]) if source.has_header else f"numbered 1 to {len(source.names)}"
    raise UserError(
        f"cannot tell which column of {source.origin} is the label; say so with --label. They are {columns}. {swapped}"
    )


def _inferred(source: Table, target: Table, dropped: Collection[int] = ()) -> int | None:
    """The one column of classes that the target lacks, or that is named like a label."""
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


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:8]


def fingerprint(table: Table, schema: Schema) -> str:
    """A hash of the rows in their order, by what the cells mean. It ignores the labels and the columns' order.

    An image counts with its path and its content.
    """
    positions = set(range(len(table.names))) - {schema.match(table).get(schema.label or 0)}
    keys = _row_keys(table, sorted(positions, key=lambda position: name_key(table.names[position])))
    return digest([*keys, *("".join(contents(table.columns[at])).encode() for at in schema.images_in(table))])


def row_keys(schema: Schema, *tables: Table) -> list[list[bytes]]:
    """For each table, a key for each row, which is equal for rows that agree in the features that all tables have."""
    matches = list(map(schema.match, tables))
    common = sorted(set.intersection(*map(set, matches)) - {schema.label})
    return [_row_keys(table, [match[own] for own in common]) for table, match in zip(tables, matches, strict=True)]


def cell_hashes(table: Table, schema: Schema, columns: Sequence[int]) -> np.ndarray:
    """64 bits for each row, from its cells in these columns of the source, or from a sparse format's values."""
    if table.matrix is not None:
        return row_hashes(table.matrix)
    positions, hashes = schema.match(table), np.zeros(len(table), np.uint64)
    for own in columns:
        column = table.columns[positions[own]]
        codes = _image_codes(column) if own in schema.images else _cell_codes(table, positions[own]).astype(np.uint64)
        hashes += mix(np.uint64(own << 32) ^ codes)
    return hashes


def whole_row_hashes(table: Table, schema: Schema) -> np.ndarray:
    """The same from all of a table's own columns but the label, in any order. An empty cell counts as none."""
    if table.matrix is not None:
        return row_hashes(table.matrix)
    hashes, label, images = np.zeros(len(table), np.uint64), schema.label_in(table), schema.images_in(table)
    for key, at in table.positions.items():
        column = table.columns[at]
        codes = _image_codes(column) if at in images else (~_cell_codes(table, at)).astype(np.uint64) * (at != label)
        hashes += mix(np.uint64(zlib.crc32(key.encode(errors="replace")) << 32) ^ codes) * (codes != 0)
    return hashes


def groups_in(table: Table, schema: Schema, column: int | None) -> np.ndarray | None:
    """The hash of each row's group, if the table has this column of the source."""
    at = None if column is None else schema.match(table).get(column)
    return None if at is None else group_hashes(group_names(table, at, column in schema.images))


def group_names(table: Table, position: int, are_images: bool) -> list[str]:
    """What tells a column's groups apart. For images it is their content."""
    return contents(table.columns[position]) if are_images else table.names_in(position)


def _row_keys(table: Table, positions: list[int]) -> list[bytes]:
    if table.matrix is not None:
        return [key.tobytes() for key in row_hashes(table.matrix).astype("<u8")[:, None]]
    codes = np.array([_cell_codes(table, position) for position in positions], "<u4").reshape(-1, len(table))
    return [row.tobytes() for row in codes.T]


def _image_codes(column: np.ndarray) -> np.ndarray:
    """By content alone, so that a renamed copy of an image is known as one."""
    return np.array([int(each[:16] or "0", 16) for each in contents(column)], np.uint64)


def _cell_codes(table: Table, position: int) -> np.ndarray:
    """32 bits for each cell. Numbers are in single precision, because readers differ in a double's last digit."""
    if position not in table.cell_codes:  # an audit hashes the same cells for the ledger, the stamp and the history
        column = table.columns[position]
        numbers, words = column, np.zeros(len(column), np.uint32)  # 0 is also the checksum of a missing value
        if column.dtype.kind != "f":
            places = {text: k for k, text in enumerate(set(column))}
            numbers, words = np.array(list(map(_meaning, places)))[list(map(places.__getitem__, column))].T
        with np.errstate(over="ignore"):
            bits = (numbers.astype(np.float32) + 0).view(np.uint32)
        table.cell_codes[position] = np.where(np.isnan(numbers), ~words.astype(np.uint32), bits)
    return table.cell_codes[position]


def _meaning(text: str) -> tuple[float, int]:
    """A cell's number, or else NaN and the checksum of its category."""
    if (number := to_number(text)) is not None or (number := to_number(word := category(text))) is not None:
        return number, 0
    return np.nan, zlib.crc32(word.encode())
