"""A user's file in memory, whatever its format."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pacda.datasets import cells
from pacda.errors import UserError, unknown


@dataclass(frozen=True)
class Table:
    """Columns of floats or of text, and for a sparse format its `matrix` of features beside them."""

    origin: str
    names: list[str]
    columns: list[np.ndarray]
    lines: np.ndarray
    """Each row's number in the file, for messages."""
    has_header: bool = True
    label: int | None = None
    """The label's position, where the format itself says which it is."""
    matrix: Any = None
    indexed_from_either: bool = False
    """Whether the matrix is svmlight's, whose indices may start at 0 or at 1."""
    separator: str = ""
    decimal: str | None = None
    usual_decimal: str | None = None
    """The mark in the file that this one goes with."""
    notices: tuple[str, ...] = field(default=())

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int, position: int | None = None) -> str:
        column = "" if position is None else f", column {self.names[position]!r}"
        return f"{self.origin}, {'line' if self.separator else 'row'} {self.lines[row]}{column}"

    def take(self, rows: np.ndarray) -> "Table":
        part = replace(
            self,
            columns=[column[rows] for column in self.columns],
            lines=self.lines[rows],
            matrix=None if self.matrix is None else self.matrix[rows],
        )
        vars(part)["_marks"] = self._marks  # a part writes its numbers as the whole does
        return part

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each column's position, by the key of its name."""
        return {cells.name_key(name): position for position, name in enumerate(self.names)}

    def find(self, given: str) -> int:
        """A column's position, from its name or from its number, which counts from 1 or back from −1."""
        if (position := self.positions.get(cells.name_key(given))) is not None:
            return position
        if not re.fullmatch(r"-?[0-9]+", given.strip()):
            if not self.has_header:
                raise UserError(f"{self.origin} has no header, so give {given!r} as a column's number, from 1")
            raise UserError(f"{self.origin}: {unknown('column', given, self.names[:200])}")
        if not 0 < abs(number := int(given)) <= len(self.names):
            raise UserError(f"{self.origin}: columns are numbered from 1 to {len(self.names)}, so there is no {number}")
        return number - 1 if number > 0 else len(self.names) + number

    def texts(self, position: int) -> list[str]:
        column = self.columns[position]
        return list(map(cells.show_number, column.tolist())) if column.dtype.kind == "f" else column.tolist()

    def categories(self, position: int) -> list[str]:
        texts = self.texts(position)
        spellings = {text: cells.category(text) for text in set(texts)}
        return [spellings[text] for text in texts]

    def is_empty(self, position: int) -> bool:
        column = self.columns[position]
        return bool(np.isnan(column).all()) if column.dtype.kind == "f" else all(map(cells.is_missing, column))

    def numbers(self, position: int) -> np.ndarray:
        """A column as finite floats, with NaN where a value is missing."""
        values = column = self.columns[position]
        if column.dtype.kind != "f":
            distinct, mark = dict.fromkeys(column), self._decimal_mark(position)
            parsed = {text: np.nan if cells.is_no_number(text) else cells.to_number(text, mark) for text in distinct}
            for text, number in parsed.items():
                if number is None:
                    cause = (
                        f"is not written with the column's decimal mark {mark!r}"
                        if cells.is_number(text)
                        else "is not a number"
                    )
                    place = self.where(column.tolist().index(text), position)
                    raise UserError(f"{place}: {text[:40]!r} {cause}; correct it, or leave the cell empty")
            values = np.array([parsed[text] for text in column], dtype=float)
        if np.isinf(values).any():
            place = self.where(int(np.isinf(values).argmax()), position)
            raise UserError(f"{place}: the value is infinite; give a finite one, or leave the cell empty")
        return values

    @cached_property
    def _marks(self) -> list[set[str]]:
        return [set() if column.dtype.kind == "f" else cells.decimal_marks(set(column)) for column in self.columns]

    @property
    def evident_decimal(self) -> str | None:
        marks = {self.decimal} if self.decimal else set().union(*self._marks)
        return next(iter(marks)) if len(marks) == 1 else None

    def _decimal_mark(self, position: int) -> str:
        """From the option, the column's own cells, the other columns', the separator or the source, in that order."""
        if self.decimal:
            return self.decimal
        column, own = self.columns[position], self._marks[position]
        if len(own) == 2:
            return max(".,", key=lambda mark: sum(cells.to_number(text, mark) is not None for text in column))
        if len(known := own or set().union(*self._marks)) == 1:
            return next(iter(known))
        if self.usual_decimal and self.separator == ";":
            return self.usual_decimal
        doubtful = [row for row, text in enumerate(column) if cells.to_number(text, ".") != cells.to_number(text, ",")]
        if doubtful and self.separator != ",":
            text = column[doubtful[0]]
            # Points that group thousands would leave the smaller numbers without one.
            if "," in text or (self.separator == ";" and any(cell.strip().isdecimal() for cell in column)):
                readings = " or ".join(f"{cells.to_number(text, mark):g}" for mark in ".,")
                place = self.where(doubtful[0], position)
                raise UserError(
                    f"{place}: {text!r} could be {readings}; say which with --decimal point or --decimal comma"
                )
        return "."


def numbered(n_columns: int) -> list[str]:
    return [f"column {k}" for k in range(1, n_columns + 1)]


def text_column(texts: Any) -> np.ndarray:
    return np.array(list(texts), dtype=object)


def checked_names(origin: str, header: list[str]) -> list[str]:
    """A header's names, with blank ones filled in."""
    names = [name.strip() or default for name, default in zip(header, numbered(len(header)), strict=True)]
    seen: dict[str, int] = {}
    for position, name in enumerate(names):
        if (first := seen.setdefault(cells.name_key(name), position)) != position:
            raise UserError(f"{origin}: columns {first + 1} and {position + 1} are both called {name!r}; rename one")
    return names
