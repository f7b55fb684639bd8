"""The quick way through a large CSV or TSV file that has only a header and rows: NumPy parses its numbers."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pacda.io.notation import Notation
from pacda.io.readers.parts import Lines, Parts, batches, joined, weight
from pacda.io.table import Table, cells_at, text_column

_SAMPLE, _NOTATION_SAMPLE = 500, 50
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?|NA|NaN|nan|", re.ASCII)
_NOT_COMPARED = dict.fromkeys(map(ord, '" \ufeff'))


def read_regular(lines: Lines, separator: str, read: Callable[[Lines], Parts]) -> Parts | None:
    """What `read` would give, with floats in place of text, or None if the file needs more care than that.

    `read` sees only both ends of the file, where any title, header or total is.
    """
    if separator not in ",\t" or not (ends := _ends(lines(), separator)):
        return None
    sample, width = joined(list(read(lambda: iter(ends))())), ends[0].count(separator) + 1
    if (len(sample), len(sample.names), sample.separator) != (len(ends) - sample.has_header, width, separator):
        return None
    numeric = [k for k, column in enumerate(sample.columns) if all(map(_NUMBER.fullmatch, column[:_NOTATION_SAMPLE]))]
    marks = [Notation.of(column[:_NOTATION_SAMPLE], sample.lines) for column in sample.columns]
    sample, cells = replace(sample, columns=[]), weight([""] * width)

    def parts() -> Iterator[Table]:
        rows = ((number, line) for number, line in enumerate(lines(), 1) if line and number > sample.has_header)
        for batch in batches(rows, lambda row: len(row[1]) + cells):
            numbers, texts = np.array([number for number, _ in batch]), text_column(line for _, line in batch)
            parsed = _parsed(texts, separator, numeric)
            columns = [parsed[k] if k in parsed else cells_at(texts, separator, k, width) for k in range(width)]
            whole = [marks[k] if k in parsed else Notation.of(columns[k], numbers) for k in range(width)]
            yield replace(sample, columns=columns, lines=numbers, whole=whole, spelled=texts)

    return parts if numeric else None


def _ends(lines: Iterator[str], separator: str) -> list[str] | None:
    """The first and last lines of a long file, unless a row is empty, a header, ragged, quoted or has a comma."""
    head, tail = [first := next(lines)], deque[str](maxlen=_SAMPLE)
    n_separators, header, filled = first.count(separator), first.translate(_NOT_COMPARED), re.compile(r"[^\s,]")
    for line in filter(None, lines):
        if line.count(separator) != n_separators or '"' in line or (separator != "," and "," in line):
            return None
        if not filled.search(line) or line.translate(_NOT_COMPARED) == header:
            return None
        (head if len(head) < _SAMPLE else tail).append(line)
    return [*head, *tail] if n_separators and len(tail) == _SAMPLE else None


def _parsed(lines: np.ndarray, separator: str, positions: list[int]) -> dict[int, np.ndarray]:
    """These columns, or none if a cell is not a plain number."""
    missing = re.compile(rf"(?<![^{separator}])(NA)?(?![^{separator}])")
    for rows in (iter(lines), (missing.sub("nan", line) for line in lines)):
        with suppress(ValueError):
            values = np.loadtxt(rows, delimiter=separator, comments=None, usecols=positions, ndmin=2)
            return dict(zip(positions, np.add(values.T, 0.0, order="C"), strict=True))  # −0 becomes 0
    return {}
