"""A table with two classes in its first column, as Mushroom has, and a bundled stand-in."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits

from pacda.core.errors import UserError
from pacda.encoding.columns import holds_numbers
from pacda.io.labels import Classes
from pacda.io.readers import read_table

_FEWEST_ROWS = 20


class Columns(NamedTuple):
    """Features as columns of floats or of categories, and ±1 labels."""

    name: str
    features: list[np.ndarray]
    y: np.ndarray


def digits() -> Columns:
    X, digit = load_digits(return_X_y=True)
    return Columns("Digits, odd against even", list(X.T), 2 * (digit % 2) - 1)


def read_labelled_csv(path: Path) -> Columns:
    table = read_table(path)
    if len(table) < _FEWEST_ROWS or len(table.names) < 2:
        raise UserError(f"{path}: expected at least {_FEWEST_ROWS} rows, each with a label and then features")
    y = Classes.of(table, 0).codes(table, 0)
    if set(y) != {0, 1}:
        raise UserError(f"{path}: the first column must hold one of two classes in every row")
    features = [
        table.numbers(k) if holds_numbers([(table, k)]) else np.array(table.categories(k))
        for k in range(1, len(table.names))
    ]
    return Columns(path.name, features, 2 * y - 1)
