"""How the two samples are split for validation."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold


class Fold(NamedTuple):
    """Row numbers of S∖S_i, S_i and T∖T_i."""

    source: np.ndarray
    held_out: np.ndarray
    target: np.ndarray


def make_folds(y: np.ndarray, n_target: int, n_folds: int, random_state: Any) -> list[Fold]:
    """Shuffled folds, stratified on the source, since files are often sorted by class."""
    smallest = np.unique(y, return_counts=True)[1].min()
    if smallest < n_folds:
        raise ValueError(f"{n_folds} folds need {n_folds} source rows of each class, but one has {smallest}")
    if 0 < n_target < n_folds:
        raise ValueError(f"{n_folds} folds need {n_folds} target rows, but there are {n_target}")

    sources = StratifiedKFold(n_folds, shuffle=True, random_state=random_state).split(y, y)
    rows = np.arange(n_target)
    splitter = KFold(n_folds, shuffle=True, random_state=random_state)
    targets = [kept for kept, _ in splitter.split(rows)] if n_target else [rows] * n_folds
    return [Fold(kept, held_out, target) for (kept, held_out), target in zip(sources, targets, strict=True)]
