"""A table with two classes in its first column, as Mushroom has, and a bundled stand-in."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits

from pacda.errors import UserError
from pacda.files import read_lines

_FEWEST_ROWS = 20
_MISSING = ("", "?", "na", "n/a", "nan", "null")


class Columns(NamedTuple):
    """Features as columns of floats or of categories, and ±1 labels."""

    name: str
    features: list[np.ndarray]
    y: np.ndarray


def digits() -> Columns:
    X, digit = load_digits(return_X_y=True)
    return Columns("Digits, odd against even", list(X.T), 2 * (digit % 2) - 1)


def read_labelled_csv(path: Path) -> Columns:
    """The header is optional, and whatever stands above it is skipped."""
    lines = read_lines(path)
    separator = max(
        ",;\t|",
        key=lambda mark: sorted(line.count(mark) for line in lines[:50])[len(lines[:50]) // 2] * (1 + (mark != ",")),
    )
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip().casefold() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}") from None
    # Titles and the header are the leading rows whose first cell is no other row's label.
    firsts = [row[0] for _, row in rows]
    rows = rows[next((k for k, first in enumerate(firsts[:20]) if firsts.count(first) > 1), 0) :]
    if len(rows) < _FEWEST_ROWS or len(rows[0][1]) < 2:
        raise UserError(f"{path}: expected at least {_FEWEST_ROWS} rows, each with a label and then features")
    for line, row in rows:
        if len(row) != len(rows[0][1]):
            raise UserError(f"{path}, line {line}: {len(row)} cells, where line {rows[0][0]} has {len(rows[0][1])}")
    labels, *features = zip(*(row for _, row in rows), strict=True)
    if len(classes := sorted(set(labels))) != 2:
        raise UserError(
            f"{path}: the first column must hold two classes, not {len(classes)} ({', '.join(classes[:4])})"
        )
    y = np.where(np.array(labels) == classes[1], 1, -1)
    return Columns(path.name, [_column(cells, separator) for cells in features], y)


def _column(cells: tuple[str, ...], separator: str) -> np.ndarray:
    texts = ["nan" if cell in _MISSING else cell for cell in cells]
    try:
        return np.array([text if separator == "," else text.replace(",", ".") for text in texts], dtype=float)
    except ValueError:
        return np.array(texts)
