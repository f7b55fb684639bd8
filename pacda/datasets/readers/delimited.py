"""CSV, TSV and their relatives."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from pacda.datasets.cells import is_number
from pacda.datasets.readers.layout import Row, table_of_rows
from pacda.datasets.table import Table
from pacda.errors import UserError

_SEPARATORS = "\t;|,"  # the comma is last, since it may also be a decimal mark
_ONE_COLUMN = "\x1f"
_SAMPLE = 200


def read_delimited(origin: str, lines: list[str], names: Sequence[str] | None) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))  # a document may be one cell
    if hint := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE):
        separator, lines = hint[1], ["", *lines[1:]]
    else:
        separator = _separator(lines)
    if separator == " ":
        rows = [Row(number, line.removeprefix("#").split()) for number, line in enumerate(lines, start=1)]
    else:
        rows = _rows(origin, lines, separator)
    return replace(table_of_rows(origin, rows, names), separator=separator)


def _reader(lines: list[str], separator: str, **options: Any) -> Any:
    return csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, **options)


def _separator(lines: list[str]) -> str:
    """The one that splits the most rows into the same number of cells."""
    opening = [line for line in lines[: 20 * _SAMPLE] if line.strip()]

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


def _rows(origin: str, lines: list[str], separator: str) -> list[Row]:
    """Quoting by the book if that works. An open quote would otherwise swallow the rows after it in silence."""
    rows: list[Row] = []
    for options in ({"strict": True}, {"quoting": csv.QUOTE_NONE} if separator in ("\t", _ONE_COLUMN) else {}):
        reader, first_fault, rows, last = _reader(lines, separator, **options), rows[-1].line + 1 if rows else 1, [], 0
        try:
            for cells in reader:
                if not options and reader.line_num > last + 1:
                    raise UserError(
                        f'{origin}, line {first_fault}: a quote is not closed; inside quotes, write " as ""'
                    )
                rows.append(Row(last + 1, cells))
                last = reader.line_num
        except csv.Error:
            continue
        break
    return rows
