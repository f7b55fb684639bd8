"""One domain of a `domains` task: a file, or some of its rows."""

from dataclasses import replace

import numpy as np
from pydantic import PositiveInt

from pacda.core.errors import UserError, unknown
from pacda.core.settings import OneOrMore, Settings
from pacda.io.cells import category, to_number
from pacda.io.table import Table, checked_names, text_column
from pacda.tasks.user_files import Value


class Domain(Settings):
    file: str
    column: str | None = None
    values: OneOrMore[Value] | None = None
    rows: tuple[PositiveInt, PositiveInt] | None = None
    """The first and the last, from 1."""
    rename: dict[str, str] | None = None
    classes: dict[Value, Value] | None = None
    """Other spellings for this file's labels."""

    def renamed(self, table: Table) -> Table:
        new = {table.find(old): name for old, name in (self.rename or {}).items()}
        names = checked_names(table.origin, [new.get(k, name) for k, name in enumerate(table.names)])
        return replace(table, names=names, whole=table.notations) if new else table

    def members(self, table: Table) -> np.ndarray:
        """The positions of its rows in the file's table."""
        first, last = self.rows or (1, len(table))
        if not first <= last <= len(table):
            raise UserError(f"{table.origin} has rows 1 to {len(table):,}, so it has none from {first:,} to {last:,}")
        rows = np.arange(first - 1, last)
        if self.column is None or self.values is None:
            return rows
        cells = text_column(table.categories(table.find(self.column)))
        for value in self.values:
            if category(value) not in cells:
                known = values_of(table, self.column)[:30]
                raise UserError(f"{table.origin}, column {self.column!r}: {unknown('value', value, known)}")
        return rows[np.isin(cells[rows], text_column(map(category, self.values)))]

    def relabelled(self, table: Table, position: int, above: float | None) -> Table:
        """With its labels in the task's spelling, or as 1 for a number over `above` and 0 for any other."""
        columns = list(table.columns)
        if self.classes:
            new = {category(old): name for old, name in self.classes.items()}
            columns[position] = text_column(map(new.get, table.categories(position), table.texts(position)))
        if above is not None:
            numbers = replace(table, columns=columns).numbers(position)
            columns[position] = np.where(np.isnan(numbers), np.nan, numbers > above)
        return replace(table, columns=columns)


def values_of(table: Table, column: str) -> list[str]:
    """Each value in its first spelling. Numbers come first, in order, and then words."""
    texts = dict.fromkeys(table.texts(table.find(column)))
    spellings = {key: text.strip() for text in reversed(texts) if (key := category(text))}
    return [spellings[key] for key in sorted(spellings, key=lambda k: (to_number(k) is None, to_number(k) or 0, k))]
