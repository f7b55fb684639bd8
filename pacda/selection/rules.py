"""The selection rules: what each measures on the folds, and which cells it then picks."""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from pacda.selection.fitting import Cell


class Rule(NamedTuple):
    measure: str
    description: str


RULES = {
    "cv": Rule("cv", "cross-validation"),
    "reverse_cv": Rule("reverse_cv", "reverse validation"),
    "importance": Rule("importance", "importance-weighted cross-validation"),
    "smoothed": Rule("reverse_cv", "reverse validation, smoothed over neighbouring cells"),
    "vote": Rule("reverse_cv", "reverse validation, in a vote with the next best cells"),
    "halving": Rule("reverse_cv", "reverse validation with successive halving"),
}
WORST_RISK = 1.0
N_VOTERS = 5


def pick(rule: str, risks: np.ndarray, cells: Sequence[Cell]) -> list[int]:
    """The cells to refit, best first. A tie goes to the first in the grid, and a risk of NaN never wins."""
    usable = risks < WORST_RISK
    if not usable.any():
        return [int(np.nanargmin(risks))]
    ranking = np.where(usable, smoothed(risks, cells) if rule == "smoothed" else risks, np.inf)
    return np.argsort(ranking, kind="stable")[: min(N_VOTERS if rule == "vote" else 1, usable.sum())].tolist()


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
