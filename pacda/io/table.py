"""A user's file in memory, whatever its format."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from pacda.core.errors import UserError, unknown
from pacda.io import cells

logger = logging.getLogger(__name__)
# Most numbers look like this, and only three digits after the point could be thousands.
_SURELY_POINT = re.compile(r"-?\d+\.(\d\d?|\d{4,})(e[-+]?\d+)?", re.ASCII)

T = TypeVar("T")


@dataclass(frozen=True)
class Notation:
    """What a column's text shows of its decimal mark and its order of day and month. That of its parts adds up."""

    marks: Counter[str] = field(default_factory=Counter)
    """For each mark, the number of cells that only it can read."""
    doubt: tuple[int, str] | None = None
    """The line and the text of the first cell that each mark reads in its own way, such as 1,234."""
    has_integers: bool = False
    day_first: Counter[bool] = field(default_factory=Counter)
    """The numbers of dates that show their day to be first, and last."""
    commonest: tuple[str, ...] = ()
    """Each part's commonest text, which shows what the rest of the column holds."""

    @classmethod
    def of(cls, column: np.ndarray, lines: np.ndarray) -> "Notation":
        if column.dtype.kind == "f":
            return cls()
        texts, doubt, has_integers = cells.untyped(column), None, False
        marks, day_first = Counter[str](), Counter[bool]()
        for text, count in (counts := Counter(texts)).items():
            if "." not in text and "," not in text:
                has_integers = has_integers or text.strip().isdecimal()
            elif _SURELY_POINT.fullmatch(text):
                marks["."] += count
            elif (point := cells.to_number(text, ".")) != (comma := cells.to_number(text, ",")):
                if point is None or comma is None:
                    marks["," if point is None else "."] += count
                elif doubt is None:
                    doubt = int(lines[texts.index(text)]), text
            if (order := cells.day_comes_first(text)) is not None:
                day_first[order] += count
        commonest = islice((text for text, _ in counts.most_common() if not cells.is_no_number(text)), 1)
        return cls(marks, doubt, has_integers, day_first, tuple(commonest))

    def __add__(self, later: "Notation") -> "Notation":
        doubt, has_integers = self.doubt or later.doubt, self.has_integers or later.has_integers
        day_first, commonest = self.day_first + later.day_first, dict.fromkeys(self.commonest + later.commonest)
        return Notation(self.marks + later.marks, doubt, has_integers, day_first, tuple(commonest))


@dataclass(frozen=True)
class Table:
    """A file's rows, or some of them. Each column is an array of floats, or of strings that may be `TypedNumber`s.

    A sparse format keeps its features in `matrix`, and has no column but the label.
    """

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
    """The source file's decimal mark, used where this file leaves its own in doubt."""
    notices: tuple[str, ...] = ()
    whole: list[Notation] | None = None
    """Each column's notation in the whole file, if these are only some of its rows."""
    raw_lines: np.ndarray | None = None
    """Each row's text, if NumPy parsed the numbers. It keeps their spelling, such as 007, for use as a category."""
    frame: Any = None
    """The pandas DataFrame that these rows came from, where a wrapped classifier needs it as it is."""
    category_names: tuple[str, ...] = ()
    """The columns of numbers that pandas held as a `category`."""
    is_folder: bool = False
    """Whether the rows are a folder's images. Their paths are then the first column."""

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int, position: int | None = None) -> str:
        return f"{self.origin}/{self.columns[0][row]}" if self.is_folder else self._place(self.lines[row], position)

    def _place(self, line: int, position: int | None) -> str:
        column = "" if position is None else f", column {self.names[position]!r}"
        return f"{self.origin}, {'line' if self.separator else 'row'} {line}{column}"

    def noting(self, *notices: str) -> "Table":
        return replace(self, notices=(*self.notices, *notices))

    def take(self, rows: np.ndarray) -> "Table":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return replace(
            self,
            columns=[column[rows] for column in self.columns],
            lines=self.lines[rows],
            matrix=None if self.matrix is None else self.matrix[rows],
            whole=self.notations,
            raw_lines=None if self.raw_lines is None else self.raw_lines[rows],
            frame=None if self.frame is None else self.frame.iloc[rows],
        )

    @cached_property
    def cell_codes(self) -> dict[int, np.ndarray]:
        """A place for `pacda.io.matching` to keep each column's hashes."""
        return {}

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each column's position, by its key."""
        return {key: position for position, key in enumerate(column_keys(self.names))}

    def name_clash(self, position: int) -> str | None:
        """A message if another column has this one's name. That becomes an error only if the column is used."""
        key = cells.name_key(name := self.names[position])
        if (second := self.positions.get(f"{key}_2")) is None:
            return None
        return f"{self.origin}: columns {self.positions[key] + 1} and {second + 1} are both called {name!r}"

    def check_name(self, position: int) -> None:
        if clash := self.name_clash(position):
            raise UserError(f"{clash}; rename one")

    def find(self, given: str) -> int:
        """A column's position, from its name or from its number, which counts from 1 or back from −1."""
        if (position := self.positions.get(cells.name_key(given))) is not None:
            return position
        if not re.fullmatch(r"-?[0-9]{1,18}", given.strip()):
            if not self.has_header:
                raise UserError(f"{self.origin} has no header, so give {given!r} as a column's number, from 1")
            raise UserError(f"{self.origin}: {unknown('column', given, self.names[:200])}")
        if not 0 < abs(number := int(given)) <= len(self.names):
            raise UserError(f"{self.origin}: columns are numbered from 1 to {len(self.names)}, so there is no {number}")
        return number - 1 if number > 0 else len(self.names) + number

    def texts(self, position: int) -> list[str]:
        column = self.columns[position]
        if column.dtype.kind == "f" and self.raw_lines is not None:
            column = cells_at(self.raw_lines, self.separator, position, len(self.names))
        if column.dtype.kind == "f":
            return list(map(cells.show_number, column.tolist()))
        if cells.UnreadableCell in (kinds := list(map(type, column))):
            raise UserError(f"{self.where(row := kinds.index(cells.UnreadableCell), position)}: {column[row]}")
        return column.tolist()

    def as_written(self) -> "Table":
        """With text in place of parsed numbers. Call it before moving columns, since `raw_lines` cannot follow them."""
        if self.raw_lines is None:
            return self
        return replace(self, columns=[text_column(self.texts(at)) for at in range(len(self.names))], raw_lines=None)

    def categories(self, position: int) -> list[str]:
        return list(map(cache(cells.category), self.texts(position)))

    def names_in(self, position: int) -> list[str]:
        """The categories of a column of labels or groups. Here a database's null also counts as missing."""
        return list(map(cache(lambda text: "" if cells.is_null(text) else cells.category(text)), self.texts(position)))

    def parsed(self, position: int, parse: Callable[[str], T | None], kind: str) -> list[T | None]:
        """What `parse` makes of each cell. A rejected cell is missing, with a warning, or an error if all are."""
        texts = self.texts(position)
        values = {text: parse(text) for text in dict.fromkeys(texts)}
        if odd := [text for text, value in values.items() if value is None and not cells.is_no_number(text)]:
            fault = f"{self.where(texts.index(odd[0]), position)}: {odd[0][:40]!r} is not {kind}"
            elsewhere = map(parse, self.whole[position].commonest if self.whole else ())
            if all(value is None for value in (*values.values(), *elsewhere)):
                raise UserError(f"{fault}; correct it, or leave the cell empty")
            logger.warning("%s. Taken as missing%s.", fault, f", like {len(odd) - 1:,} more" * (len(odd) > 1))
        return [values[text] for text in texts]

    def day_first(self, position: int) -> bool | None:
        """Whether most of a column's dates have the day before the month, or None if none shows it."""
        return next((order for order, _ in self.notations[position].day_first.most_common(1)), None)

    def is_empty(self, position: int) -> bool:
        column = self.columns[position]
        return bool(np.isnan(column).all()) if column.dtype.kind == "f" else all(map(cells.is_null, column))

    def numbers(self, position: int) -> np.ndarray:
        """A column as finite floats, with NaN where a value is missing."""
        values = column = self.columns[position]
        if column.dtype.kind != "f":
            mark, texts = self._decimal_mark(position), cells.untyped(self.texts(position))
            parsed = {text: cells.to_number(text, mark) for text in dict.fromkeys(texts)}
            for text, number in parsed.items():
                if number is None and not cells.is_no_number(text):
                    kind = f"written with the column's decimal mark {mark!r}" if cells.is_number(text) else "a number"
                    place = self.where(texts.index(text), position)
                    raise UserError(f"{place}: {text[:40]!r} is not {kind}; correct it, or leave the cell empty")
            found = [float(cell) if isinstance(cell, cells.TypedNumber) else parsed[cell] for cell in column]
            values = np.array(found, dtype=float)  # None becomes NaN
        if np.isinf(values).any():
            place = self.where(int(np.isinf(values).argmax()), position)
            raise UserError(f"{place}: the value is infinite; give a finite one, or leave the cell empty")
        return values.astype(float, copy=False)

    @cached_property
    def notations(self) -> list[Notation]:
        return self.whole or [Notation.of(column, self.lines) for column in self.columns]

    @cached_property
    def evident_decimal(self) -> str | None:
        """The decimal mark that the user gave, or else the only one that the file's cells show."""
        marks = {mark for notation in self.notations for mark in notation.marks}
        return self.decimal or (marks.pop() if len(marks) == 1 else None)

    def _decimal_mark(self, position: int) -> str:
        """The decimal mark, from the option, the column, the other columns, the separator or the source, in order."""
        if self.decimal:
            return self.decimal
        own = self.notations[position]
        if own.marks:
            return max(".,", key=own.marks.__getitem__)
        if self.evident_decimal:
            return self.evident_decimal
        if self.usual_decimal and self.separator == ";":
            return self.usual_decimal
        if own.doubt and self.separator != ",":
            line, text = own.doubt
            # Points that group thousands would leave the smaller numbers without one.
            if "," in text or (self.separator == ";" and own.has_integers):
                readings = " or ".join(f"{cells.to_number(text, mark):g}" for mark in ".,")
                raise UserError(
                    f"{self._place(line, position)}: {text!r} could be {readings}; "
                    "say which with --decimal point or --decimal comma"
                )
        return "."


def numbered(n_columns: int) -> list[str]:
    return [f"column {k}" for k in range(1, n_columns + 1)]


def text_column(texts: Iterable[str]) -> np.ndarray:
    return np.array(list(texts), dtype=object)


def cells_at(lines: Iterable[str], separator: str, position: int, width: int) -> np.ndarray:
    """One column of lines that have no quotes. They are split from the nearer end."""
    if 2 * position < width:
        return text_column(line.split(separator, position + 1)[position].lstrip(" ") for line in lines)
    return text_column(line.rsplit(separator, width - position)[1].lstrip(" ") for line in lines)


def column_keys(names: Iterable[str]) -> list[str]:
    """The keys by which columns are matched. A second `x` is `x_2`, and no name's key has an underscore."""
    keys, seen = [], Counter[str]()
    for key in map(cells.name_key, names):
        seen[key] += 1
        keys.append(f"{key}_{seen[key]}" if seen[key] > 1 else key)
    return keys


def filled_names(header: list[str]) -> list[str]:
    return [name.strip() or f"column {k}" for k, name in enumerate(header, 1)]


def checked_names(origin: str, header: list[str]) -> list[str]:
    """Names that a user gave, which must differ."""
    table = Table(origin, filled_names(header), [], np.empty(0))
    for position in range(len(header)):
        table.check_name(position)
    return table.names
