"""CSV, TSV and their relatives."""

import csv
import re
from _csv import Reader
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Literal

from pacda.core.errors import UserError
from pacda.io.cells import is_number
from pacda.io.readers.layout import Row, find_table
from pacda.io.readers.parts import Lines, Parts
from pacda.io.readers.regular import read_regular

_SEPARATORS = "\t;|,"  # the comma is last, since it may also be a decimal mark
_ONE_COLUMN = "\x1f"
_FRAME = re.compile(r"[|+]( *:?-+:? *[|+])+")
_SAMPLE = 200
_LONGEST_CELL = 50_000_000  # a document may be one cell


def read_delimited(origin: str, lines: Lines, names: Sequence[str] | None, quick: bool = False) -> Parts:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    hint = re.fullmatch(r'"?sep=([^"])"?\s*', next(lines()), re.IGNORECASE)
    framed = _is_framed(lines())

    def text() -> Iterator[str]:
        if framed:
            return (line.strip().removeprefix("|").removesuffix("|") for line in lines())
        return chain([""], islice(lines(), 1, None)) if hint else lines()

    def rows() -> Iterator[Row]:
        if separator == " ":
            return (Row(number, line.removeprefix("#").split()) for number, line in enumerate(text(), start=1))
        return _rows(text(), separator, quoting)

    try:
        separator = hint[1] if hint else "|" if framed else _separator(text())
        if (
            quick
            and not hint
            and (parts := read_regular(lines, separator, partial(read_delimited, origin, names=names)))
        ):
            return parts
        quoting = {} if separator == " " else _quoting(origin, text, separator)
        return find_table(origin, rows, names, separator)
    except csv.Error:
        raise UserError(
            f"{origin}: a cell is longer than the limit of {_LONGEST_CELL:,} characters; is a quote not closed?"
        ) from None


def _is_framed(lines: Iterable[str]) -> bool:
    """Whether it is a table as Markdown or MySQL draws it, with a rule, and a bar at each end of a row."""
    for line in map(str.strip, islice(lines, _SAMPLE)):
        if _FRAME.fullmatch(line):
            return True
        if '"' in line and not line.startswith("|"):  # a CSV file may quote such a table in a cell
            break
    return False


def _reader(lines: Iterable[str], separator: str, quotes: bool = True, strict: bool = False) -> Reader:
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=separator, skipinitialspace=True, quoting=quoting, strict=strict)


def _separator(lines: Iterable[str]) -> str:
    """The separator that splits the most rows into the same number of cells."""
    opening = list(filter(str.strip, islice(lines, 20 * _SAMPLE)))

    def evenness(separator: str) -> float:
        widths = [len(row) for row in islice(_reader(opening, separator), _SAMPLE)]
        width, count = Counter(widths).most_common(1)[0] if widths else (1, 0)
        return count / len(widths) if width > 1 else 0

    shares = {separator: evenness(separator) for separator in _SEPARATORS}
    # Decimal commas split rows as evenly as the true separator does, but leave it inside the numbers.
    for separator in _SEPARATORS[:-1]:
        if shares[separator] >= 0.5 and _mostly_numbers(
            [cell for line in opening[:_SAMPLE] for cell in line.split(separator)]
        ):
            return separator
    best = max(shares, key=shares.__getitem__)
    words = [line.split() for line in opening[:_SAMPLE]]
    if words and not shares[best] and len(words[-1]) > 1 and _mostly_numbers([word for row in words for word in row]):
        return " "
    return best if shares[best] >= 0.5 else _ONE_COLUMN


def _mostly_numbers(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) > len(cells) / 2


def _rows(lines: Iterable[str], separator: str, quoting: dict[str, bool]) -> Iterator[Row]:
    reader, line = _reader(lines, separator, **quoting), 1
    for cells in reader:
        yield Row(line, cells)
        line = reader.line_num + 1


def _quoting(origin: str, lines: Lines, separator: str) -> dict[str, bool]:
    """The reader's options: strict CSV quoting if the file allows it, or an open quote would swallow later rows."""
    reader, sound, n_rows = _reader(lines(), separator, strict=True), 0, 0
    try:
        for _ in reader:
            sound, n_rows = reader.line_num, n_rows + 1
        # Two stray quotes also parse as one quoted cell. They show in every line having the same number of tabs.
        if separator == "\t" and n_rows < sound and len({line.count("\t") for line in lines() if line}) == 1:
            return {"quotes": False}
        return {"strict": True}
    except csv.Error:
        if separator in ("\t", _ONE_COLUMN):
            return {"quotes": False}
    reader = _reader(lines(), separator)
    if any(reader.line_num > number for number, _ in enumerate(reader, start=1)):
        raise UserError(f'{origin}, line {sound + 1}: a quote is not closed; inside quotes, write " as ""')
    return {}
