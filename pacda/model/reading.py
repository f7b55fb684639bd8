"""Reading a user's rows for a model: a part at a time, with their labels, or as a sheet."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d, gen_batches
from sklearn.utils.validation import check_consistent_length

from pacda.core.errors import UserError
from pacda.io.readers.in_memory import as_table
from pacda.io.readers.parts import joined, rows_in_part
from pacda.io.samples import announced
from pacda.io.sheets import Sheet, is_sheet
from pacda.io.table import Table
from pacda.model.model import Model

logger = logging.getLogger(__name__)


def read_parts(model: Model, data: object, decimal: str | None, announce: bool = True) -> Iterator[Table]:
    """The rows of a file or a table in small parts, since predicting takes several times their memory."""
    said: set[str] = set()
    schema = model.encoder.schema
    for part in (
        schema.read_parts(Path(data), decimal) if isinstance(data, str | Path) else [model.table(data, decimal)]
    ):
        announced(replace(part, notices=tuple(notice for notice in part.notices if announce and notice not in said)))
        said.update(part.notices)
        n_cells = len(part.names) if part.matrix is None else part.matrix.nnz / len(part)
        yield from (
            part.take(np.arange(rows.start, rows.stop)) for rows in gen_batches(len(part), rows_in_part(n_cells))
        )


def sheet_or_parts(model: Model, data: object, decimal: str | None) -> Sheet | Iterable[Table]:
    """A sheet of `pacda audit` whole, or any other rows in parts."""
    parts = read_parts(model, data, decimal)
    if is_sheet(first := next(parts)):
        return Sheet.of(joined([first, *parts]), model.encoder.schema)
    return chain([first], parts)


def with_labels(model: Model, table: Table, y: ArrayLike, column: str | None) -> Sheet | Iterable[Table]:
    """A table, with these labels in the place of any that it has."""
    check_consistent_length(table.lines, y)
    schema, labels = model.encoder.schema, as_table(column_or_1d(y), origin="y").columns[0]
    if is_sheet(table):
        sheet = Sheet.of(table, schema)
        return replace(sheet, cells=replace(sheet.cells, columns=[*sheet.cells.columns[:-1], labels]))
    table, at = table.as_written(), schema.label_in(table, column)
    names, columns = [*table.names, schema.names[schema.label or 0]], [*table.columns, labels]
    if at is not None:
        names, columns[at] = table.names, labels
    labelled = replace(table, names=names, columns=columns[: len(names)], whole=None)
    return read_parts(model, replace(labelled, label=len(names) - 1) if at is None else labelled, None)


def labelled_parts(
    model: Model, parts: Iterable[Table], column: str | None, only_known: bool = False
) -> Iterator[tuple[Table, np.ndarray, int]]:
    """The rows that have labels, with their class numbers and a count of the rows that were left out.

    With `only_known`, a label that the model lacks is an error.
    """
    names, n_rows, n_blank, fault, any_known = model.classes.names, 0, 0, None, False
    held: tuple[Table, np.ndarray] | None = None  # the last part carries the count, which is known only at the end
    for part in parts:
        position = model.encoder.schema.label_in(part, column)
        y = np.full(len(part), -1) if position is None else model.classes.codes(part, position)
        any_known |= bool(((y >= 0) & (y < len(names))).any())
        fault = part if fault is None or (y.max() >= 0 and not held) else fault
        if only_known and y.max() == len(names):
            if not any_known:
                model.labels(part, column)  # which says that it knows none of them
            raise UserError(f"{part.where(int(y.argmax()))}: this label is none of the model's, {', '.join(names)}")
        n_rows, n_blank = n_rows + len(y), n_blank + int((y < 0).sum())
        if len(rows := np.flatnonzero(y >= 0)):
            yield from [(*held, 0)] if held else []
            held = part.take(rows), y[rows]
    if fault and not any_known:
        model.labels(fault, column)  # which says what is wrong
    if n_blank:
        logger.info("%d of the %d rows of %s have no label, and are left out.", n_blank, n_rows, part.origin)
    yield from [(*held, n_blank)] if held else []
