"""CSV, TSV and their relatives.

There are two parsers. The `csv` module reads any file. NumPy reads the numbers of a large, tidy file, because that is
11 times as fast on 20,000 rows of 20 numbers, and holds a number in 8 bytes where a string takes 60.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from pacda.core.errors import UserError
from pacda.io.cells import is_number
from pacda.io.readers.layout import GridRow, find_table
from pacda.io.readers.parts import Lines, Parts, batches, joined, row_bytes
from pacda.io.table import Notation, Table, cells_at, text_column

_SEPARATORS = "\t;|,"  # the comma is last, since it may also be a decimal mark
_ONE_COLUMN = "\x1f"  # the separator of a file that has none
_FRAME = re.compile(r"[|+]( *:?-+:? *[|+])+")
_STRAY = re.compile(r'(?:[\s,;|]|"")*+')  # a line of nothing but separators
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?|NA|NaN|nan|", re.ASCII)
_NOT_COMPARED = dict.fromkeys(map(ord, '" \ufeff'))
_SAMPLE = 200  # rows that decide the separator
_END_LINES = 500  # at each end of a file, which must show that it is tidy
_NOTATION_SAMPLE = 50  # cells that show whether a tidy file's column holds numbers
_LONGEST_CELL = 50_000_000  # a document may be one cell


def read_delimited(origin: str, lines: Lines, names: Sequence[str] | None, quick: bool = False) -> Parts:
    """With `quick`, NumPy parses the numbers if the file is tidy."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    hint = re.fullmatch(r'"?sep=([^"])"?\s*', next(lines()), re.IGNORECASE)
    framed = _is_framed(lines())

    def text() -> Iterator[str]:
        if framed:
            return (line.strip().removeprefix("|").removesuffix("|") for line in lines())
        return chain([""], islice(lines(), 1, None)) if hint else lines()

    def rows() -> Iterator[GridRow]:
        if separator == " ":
            return (GridRow(number, line.removeprefix("#").split()) for number, line in enumerate(text(), start=1))
        return _rows(text(), separator, quoting)

    try:
        separator = hint[1] if hint else "|" if framed else _separator(text())
        if quick and not hint and (parts := _read_tidy(origin, lines, names, separator)):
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


def _reader(lines: Iterable[str], separator: str, **options: Any) -> Any:
    return csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, **options)


def _separator(lines: Iterable[str]) -> str:
    """The separator that splits the most rows into the same number of cells."""
    opening = list(islice((line for line in lines if not _STRAY.fullmatch(line)), 20 * _SAMPLE))

    def evenness(separator: str) -> float:
        widths = [len(row) for row in islice(_reader(opening, separator), _SAMPLE)]
        width, count = Counter(widths).most_common(1)[0] if widths else (1, 0)
        return count / len(widths) if width > 1 else 0

    shares = {separator: evenness(separator) for separator in _SEPARATORS}
    # Decimal commas split rows as evenly as the true separator does, but leave it inside the numbers.
    for mark in _SEPARATORS[:-1]:
        if shares[mark] >= 0.5 and _mostly_numbers(opening, mark):
            return mark
    best = max(shares, key=shares.__getitem__)
    if opening and not shares[best] and len(opening[:_SAMPLE][-1].split()) > 1 and _mostly_numbers(opening, None):
        return " "
    return best if shares[best] >= 0.5 else _ONE_COLUMN


def _mostly_numbers(lines: list[str], separator: str | None) -> bool:
    cells = [cell for line in lines[:_SAMPLE] for cell in line.split(separator)]
    return sum(map(is_number, cells)) > len(cells) / 2


def _rows(lines: Iterable[str], separator: str, quoting: dict[str, int]) -> Iterator[GridRow]:
    reader, line = _reader(lines, separator, **quoting), 1
    for cells in reader:
        if len(cells) == 1 and cells[0].strip(" ") and _STRAY.fullmatch(cells[0]):  # another file's separators
            cells = ["", ""]
        yield GridRow(line, cells)
        line = reader.line_num + 1


def _quoting(origin: str, lines: Lines, separator: str) -> dict[str, int]:
    """The reader's options: strict CSV quoting if the file allows it, or an open quote would swallow later rows."""
    reader, sound, n_rows = _reader(lines(), separator, strict=True), 0, 0
    try:
        for _ in reader:
            sound, n_rows = reader.line_num, n_rows + 1
        # Two stray quotes also parse as one quoted cell. They show in every line having the same number of tabs.
        if separator == "\t" and n_rows < sound and len({line.count("\t") for line in lines() if line}) == 1:
            return {"quoting": csv.QUOTE_NONE}
        return {"strict": True}
    except csv.Error:
        if separator in ("\t", _ONE_COLUMN):
            return {"quoting": csv.QUOTE_NONE}
    reader = _reader(lines(), separator)
    if any(reader.line_num > number for number, _ in enumerate(reader, start=1)):
        raise UserError(f'{origin}, line {sound + 1}: a quote is not closed; inside quotes, write " as ""')
    return {}


def _read_tidy(origin: str, lines: Lines, names: Sequence[str] | None, separator: str) -> Parts | None:
    """Read a large file that has only a header and rows, with NumPy parsing the numbers. None for any other file.

    The general parser reads both ends of the file first, since any title, header or total is there.
    """
    if separator not in ",\t" or not (ends := _ends(lines(), separator)):
        return None
    sample, width = joined(list(read_delimited(origin, ends.__iter__, names)())), ends[0].count(separator) + 1
    if (len(sample), len(sample.names), sample.separator) != (len(ends) - sample.has_header, width, separator):
        return None
    numeric = [k for k, column in enumerate(sample.columns) if all(map(_NUMBER.fullmatch, column[:_NOTATION_SAMPLE]))]
    marks = [Notation.of(column[:_NOTATION_SAMPLE], sample.lines) for column in sample.columns]
    sample, cells = replace(sample, columns=[]), row_bytes([""] * width)

    def parts() -> Iterator[Table]:
        rows = ((number, line) for number, line in enumerate(lines(), 1) if line and number > sample.has_header)
        for batch in batches(rows, lambda row: len(row[1]) + cells):
            numbers, texts = np.array([number for number, _ in batch]), text_column(line for _, line in batch)
            parsed = _parsed(texts, separator, numeric)
            columns = [parsed[k] if k in parsed else cells_at(texts, separator, k, width) for k in range(width)]
            whole = [marks[k] if k in parsed else Notation.of(columns[k], numbers) for k in range(width)]
            yield replace(sample, columns=columns, lines=numbers, whole=whole, raw_lines=texts)

    return parts if numeric else None


def _ends(lines: Iterator[str], separator: str) -> list[str] | None:
    """A long file's first and last lines. None if a row is empty, a header, ragged, quoted or has a stray comma."""
    head, tail = [first := next(lines)], deque[str](maxlen=_END_LINES)
    n_separators, header = first.count(separator), first.translate(_NOT_COMPARED)
    for line in filter(None, lines):
        if line.count(separator) != n_separators or '"' in line or (separator != "," and "," in line):
            return None
        if _STRAY.fullmatch(line) or line.translate(_NOT_COMPARED) == header:
            return None
        (head if len(head) < _END_LINES else tail).append(line)
    return [*head, *tail] if n_separators and len(tail) == _END_LINES else None


def _parsed(lines: np.ndarray, separator: str, positions: list[int]) -> dict[int, np.ndarray]:
    """These columns as floats, or none of them if a cell is neither a plain number nor missing."""
    missing = re.compile(rf"(?<![^{separator}])(NA)?(?![^{separator}])")
    for rows in (iter(lines), (missing.sub("nan", line) for line in lines)):
        with suppress(ValueError):
            values = np.loadtxt(rows, delimiter=separator, comments=None, usecols=positions, ndmin=2)
            return dict(zip(positions, np.add(values.T, 0.0, order="C"), strict=True))  # −0 becomes 0
    return {}
