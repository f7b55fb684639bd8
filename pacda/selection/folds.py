"""How the two samples are split for validation."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

_WORTH_IN_LABELS = 100
"""How many labelled target rows a validation without any is taken to be worth."""


class Fold(NamedTuple):
    """Row numbers of S∖S_i, S_i and T∖T_i. Any labelled target rows come after the source's, and are split too."""

    source: np.ndarray
    held_out: np.ndarray
    target: np.ndarray
    held_out_target: np.ndarray
    target_say: float
    """The share of the risk that the labelled target rows decide."""
    target_rows_a_fold: float


def make_folds(y: np.ndarray, n_target: int, n_folds: int, random_state: Any, n_target_labels: int = 0) -> list[Fold]:
    """Shuffled folds, stratified on the source, since files are often sorted by class."""
    y, labelled = y[: len(y) - n_target_labels], np.arange(len(y) - n_target_labels, len(y))
    smallest = np.unique(y, return_counts=True)[1].min()
    if smallest < n_folds:
        raise ValueError(f"{n_folds} folds need {n_folds} source rows of each class, but one has {smallest}")
    if 0 < n_target < n_folds:
        raise ValueError(f"{n_folds} folds need {n_folds} target rows, but there are {n_target}")

    sources = StratifiedKFold(n_folds, shuffle=True, random_state=random_state).split(y, y)
    rows = np.arange(n_target)
    splitter = KFold(n_folds, shuffle=True, random_state=random_state)
    targets = [kept for kept, _ in splitter.split(rows)] if n_target else [rows] * n_folds
    say = n_target_labels / (n_target_labels + _WORTH_IN_LABELS)
    return [
        Fold(np.r_[kept, np.setdiff1d(labelled, own)], held_out, target, own, say, n_target_labels / n_folds)
        for number, ((kept, held_out), target) in enumerate(zip(sources, targets, strict=True))
        for own in [labelled[number::n_folds]]
    ]
