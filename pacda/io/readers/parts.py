"""A file as a sequence of small tables. Every reader yields these, so a whole read and a streamed one agree."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import TypeVar

import numpy as np
from scipy import sparse

from pacda.core.rows import stack
from pacda.io.cells import TypedNumber
from pacda.io.files import check_padding
from pacda.io.table import Notation, Table, text_column

T = TypeVar("T")
# Each call of one of these starts again from the top of the file, and invalidates the previous call's iterator.
Lines = Callable[[], Iterator[str]]
Parts = Callable[[], Iterable[Table]]

_PART_BYTES = 2**24  # about the memory that a part takes
_FEWEST_ROWS = 500  # with fewer, the overhead per column would dominate on wide tables
_CELL_BYTES = 60  # what Python adds to the characters of a string
_FEWEST_SAMPLED, _MOST_SAMPLED = 1000, 10_000  # rows of a `Reservoir`; the wider the table, the fewer
_EMPTY = text_column([""])


def row_bytes(cells: Collection[str]) -> int:
    """About the bytes that a row takes in memory."""
    return len("".join(cells)) + _CELL_BYTES * (len(cells) + 2)


def rows_in_part(n_cells: float) -> int:
    """How many rows of this width make a part."""
    return max(_FEWEST_ROWS, int(_PART_BYTES / (_CELL_BYTES * (n_cells + 2))))


def batches(rows: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """The rows, cut into lists whose `size` in bytes is that of a part."""
    batch, total = [], 0
    for row in rows:
        batch.append(row)
        total += size(row)
        if total >= _PART_BYTES and len(batch) >= _FEWEST_ROWS:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def joined(parts: list[Table]) -> Table:
    """One table of the parts' rows, with every column that any of them has."""
    if len(parts) == 1:
        return parts[0]
    names: dict[str, str] = {}
    for part in parts:
        _add_names(names, part)
    lines, n_given = np.concatenate([part.lines for part in parts]), sum(len(p) * len(p.names) for p in parts)
    check_padding(parts[0].origin, len(lines), len(names), n_given)
    columns = [_joined_column(parts, key) for key in names]
    matrix = None
    if parts[0].matrix is not None:
        width = max(part.matrix.shape[1] for part in parts)
        for part in parts:
            part.matrix.resize(len(part), width)
        matrix = sparse.vstack([part.matrix for part in parts], format="csr")
    notices = tuple(dict.fromkeys(notice for part in parts for notice in part.notices))
    table = replace(parts[0], names=list(names.values()), columns=columns, lines=lines, matrix=matrix, notices=notices)
    if table.frame is not None:
        table = replace(table, frame=stack([part.frame for part in parts]) if parts[-1].frame is not None else None)
    if table.raw_lines is None:
        return table
    whole = [sum(each, Notation()) for each in zip(*(part.notations for part in parts), strict=True)]
    return replace(table, whole=whole, raw_lines=np.concatenate([np.asarray(part.raw_lines) for part in parts]))


def _joined_column(parts: list[Table], key: str) -> np.ndarray:
    """Floats if all pieces are, and otherwise text."""
    pieces = [_column(part, key) for part in parts]
    for k, part in enumerate(parts if any(piece.dtype.kind != "f" for piece in pieces) else ()):
        if pieces[k].dtype.kind == "f":
            texts = part.texts(part.positions[key])
            pieces[k] = text_column(TypedNumber(text) if text and not part.separator else text for text in texts)
    return np.concatenate(pieces)


def aligned(parts: Parts) -> Iterator[Table]:
    """Each part with the whole file's columns and decimal marks, which a first pass finds."""
    names: dict[str, str] = {}
    notations: dict[str, Notation] = defaultdict(Notation)
    for part in takewhile(lambda part: part.matrix is None, parts()):  # a sparse matrix has no columns to align
        _add_names(names, part)
        for key, position in part.positions.items():
            notations[key] += part.notations[position]
    for part in parts():
        if names:
            columns, whole = [_column(part, key) for key in names], [notations[key] for key in names]
            part = replace(part, names=list(names.values()), columns=columns, whole=whole)
        yield part


def _add_names(names: dict[str, str], part: Table) -> None:
    for key, position in part.positions.items():
        names.setdefault(key, part.names[position])


def _column(part: Table, key: str) -> np.ndarray:
    """A column that the part lacks, as JSON rows can, is empty."""
    return part.columns[part.positions[key]] if key in part.positions else np.broadcast_to(_EMPTY, len(part))


class Reservoir:
    """A uniform random sample of a file's rows, in memory that does not grow with them.

    Each row gets a random key and the smallest keys stay, so the sample does not depend on how the file is cut.
    """

    table: Table

    def __init__(self) -> None:
        self.n_rows = 0
        self.rows = np.empty(0, int)
        """The sample's places in the file."""
        self._keys, self._random = np.empty(0), np.random.default_rng(0)

    def add(self, part: Table) -> "Reservoir":
        size = int(np.clip(rows_in_part(len(part.names)), _FEWEST_SAMPLED, _MOST_SAMPLED))
        keys = np.r_[self._keys, self._random.random(len(part))]
        kept, n_old = np.sort(np.argsort(keys)[:size]), len(self._keys)
        old, new = kept[kept < n_old], kept[kept >= n_old] - n_old
        self.table = joined([self.table.take(old), part.take(new)]) if n_old else part.take(new)
        self._keys, self.rows = keys[kept], np.r_[self.rows[old], self.n_rows + new]
        self.n_rows += len(part)
        return self
