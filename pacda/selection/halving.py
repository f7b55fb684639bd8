"""Successive halving, in which folds are the resource: a cell meets the next fold only if it is in the better half."""

import math
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from pacda.selection.folds import Fold
from pacda.selection.validation import Search

Cells = list[dict[str, Any]]


def halving(validated: Callable[[Cells, list[Fold]], Search], cells: Cells, folds: list[Fold]) -> Search:
    """The whole grid's search, with a risk of NaN and the stop reason "skipped" where a cell was dropped."""
    blanks = (np.nan, float), (False, bool), (0, int), ("skipped", object), ("", object)
    arrays = [np.full((len(cells), len(folds)), blank, kind) for blank, kind in blanks]
    alive = np.arange(len(cells))
    for number, fold in enumerate(folds):
        found = validated([cells[k] for k in alive], [fold])
        for array, field in zip(arrays, fields(Search), strict=True):
            array[alive, number] = getattr(found, field.name)[:, 0]
        risks = Search(*(array[alive, : number + 1] for array in arrays)).risks
        alive = np.sort(alive[np.argsort(risks, kind="stable")[: math.ceil(len(alive) / 2)]])
    return Search(*(array.astype(str) if array.dtype == object else array for array in arrays))
