"""Writing CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_NUMBER = re.compile(r"\s*[-+][\d.,]*([eE][-+]?\d+)?%?\s*")


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue().removesuffix("\n")


def _inert(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, float):
        return round(value, 10)
    return f"'{value}" if isinstance(value, str) and _would_run(value) else value


def as_it_was(cell: str) -> str:
    """Without the apostrophe that `as_csv` gave it."""
    return cell[1:] if cell.startswith("'") and _would_run(cell[1:]) else cell


def _would_run(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
