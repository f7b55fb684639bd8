"""A file as a sequence of small tables. Every reader yields these, so a whole read and a streamed one agree."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import sparse

from pacda.io.cells import TypedNumber
from pacda.io.limits import check_padding
from pacda.io.notation import Notation
from pacda.io.table import Table, text_column

T = TypeVar("T")
# Each call of one of these starts again from the top of the file, and invalidates the previous call's iterator.
Lines = Callable[[], Iterator[str]]
Parts = Callable[[], Iterable[Table]]

_PART_BYTES = 2**24
_FEWEST_ROWS = 500  # with fewer, the overhead per column would dominate on wide tables
_CELL_BYTES = 60


def weight(cells: Collection[str]) -> int:
    """About the bytes that a row takes in memory."""
    return len("".join(cells)) + _CELL_BYTES * (len(cells) + 2)


def rows_in_part(n_cells: float) -> int:
    """For rows whose number of cells is known in advance."""
    return max(_FEWEST_ROWS, int(_PART_BYTES / (_CELL_BYTES * (n_cells + 2))))


def batches(rows: Iterable[T], weigh: Callable[[T], int]) -> Iterator[list[T]]:
    batch, total = [], 0
    for row in rows:
        batch.append(row)
        total += weigh(row)
        if total >= _PART_BYTES and len(batch) >= _FEWEST_ROWS:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def joined(parts: list[Table]) -> Table:
    if len(parts) == 1:
        return parts[0]
    names: dict[str, str] = {}
    for part in parts:
        _add_names(names, part)
    lines, n_given = np.concatenate([part.lines for part in parts]), sum(len(p) * len(p.names) for p in parts)
    check_padding(parts[0].origin, len(lines), len(names), n_given)
    pieces = zip(*(_columns(part, names) for part in parts), strict=True)
    columns = [_joined_column(parts, key, own) for key, own in zip(names, pieces, strict=True)]
    matrix = None
    if parts[0].matrix is not None:
        width = max(part.matrix.shape[1] for part in parts)
        for part in parts:
            part.matrix.resize(len(part), width)
        matrix = sparse.vstack([part.matrix for part in parts], format="csr")
    notices = tuple(dict.fromkeys(notice for part in parts for notice in part.notices))
    table = replace(parts[0], names=list(names.values()), columns=columns, lines=lines, matrix=matrix, notices=notices)
    if table.spelled is None:
        return table
    whole = [sum(each, Notation()) for each in zip(*(part.notations for part in parts), strict=True)]
    return replace(table, whole=whole, spelled=np.concatenate([np.asarray(part.spelled) for part in parts]))


def _joined_column(parts: list[Table], key: str, pieces: Sequence[np.ndarray]) -> np.ndarray:
    """Floats if all pieces are, and otherwise text."""
    if len({piece.dtype.kind for piece in pieces}) > 1:
        pieces = [
            text_column(map(str if part.separator else _typed, part.texts(part.positions[key])))
            if piece.dtype.kind == "f"
            else piece
            for part, piece in zip(parts, pieces, strict=True)
        ]
    return np.concatenate(pieces)


def _typed(text: str) -> str:
    return text and TypedNumber(text)


def aligned(parts: Parts) -> Iterator[Table]:
    """Each part with the whole file's columns and decimal marks, which a first pass finds."""
    names: dict[str, str] = {}
    notations: dict[str, Notation] = defaultdict(Notation)
    for part in parts():
        if part.matrix is not None:  # a sparse matrix has no named columns and no decimal marks
            break
        _add_names(names, part)
        for key, position in part.positions.items():
            notations[key] += part.notations[position]
    for part in parts():
        if names:
            whole = [notations[key] for key in names]
            part = replace(part, names=list(names.values()), columns=_columns(part, names), whole=whole)
        yield part


def _add_names(names: dict[str, str], part: Table) -> None:
    for key, position in part.positions.items():
        names.setdefault(key, part.names[position])


def _columns(part: Table, keys: Iterable[str]) -> list[np.ndarray]:
    """The part's columns in the order of `keys`. A column that it lacks, as JSON rows can, is empty."""
    empty = np.full(len(part), "", dtype=object)
    return [part.columns[part.positions[key]] if key in part.positions else empty for key in keys]
