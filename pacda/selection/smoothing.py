"""Smoothing a grid's risks over neighbouring cells."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from pacda.core.types import Cell


def smoothed(risks: np.ndarray, cells: Sequence[Cell]) -> np.ndarray:
    """Each cell's mean risk with those one step away along a numeric axis. None counts as worse than ½."""
    names = sorted(set().union(*cells))
    columns = [[cell.get(name) for cell in cells] for name in names]
    numeric = [all(isinstance(value, Real) and not isinstance(value, bool) for value in column) for column in columns]
    ranks = [
        np.unique(np.array(column if ordered else list(map(repr, column))), return_inverse=True)[1]
        for column, ordered in zip(columns, numeric, strict=True)
    ]
    places = np.transpose(ranks).reshape(len(cells), len(names))
    at = dict(zip(map(tuple, places), np.fmin(risks, np.maximum(0.5, np.nanmin(risks))), strict=True))
    axes = np.eye(len(names), dtype=int)[numeric]
    steps = np.r_[np.zeros((1, len(names)), int), axes, -axes]
    return np.array(
        [np.mean([at[near] for near in map(tuple, place + steps) if near in at]) for place in places]
    ).round(12)
