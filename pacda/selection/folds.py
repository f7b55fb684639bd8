"""How the two samples are split for validation."""

from typing import NamedTuple

import numpy as np
from sklearn.model_selection import KFold

from pacda.core.errors import UserError
from pacda.core.groups import stratified_splits
from pacda.core.types import Seed

_WORTH_IN_LABELS = 100  # a risk that is measured without target labels counts as much as this many of them

Splits = list[tuple[np.ndarray, np.ndarray]]
"""For each fold, the numbers of the source rows to learn from, and of those to hold out."""


class Fold(NamedTuple):
    """Row numbers of S∖S_i, S_i and T∖T_i. Any labelled target rows come after the source's, and are split too."""

    source: np.ndarray
    held_out: np.ndarray
    target: np.ndarray
    held_out_target: np.ndarray
    target_weight: float
    """The share of the risk that the labelled target rows decide."""
    target_rows_a_fold: float
    """The mean size of `held_out_target`."""


def make_folds(
    y: np.ndarray,
    n_target: int,
    cv: int | Splits,
    random_state: Seed,
    n_target_labels: int = 0,
    groups: np.ndarray | None = None,
) -> list[Fold]:
    """`cv` is the source's splits, or their number. Those are shuffled and stratified, as files may be sorted.

    Labelled rows with the same number in `groups` are held out together.
    """
    groups = np.arange(len(y)) if groups is None else groups
    y, labelled = y[: len(y) - n_target_labels], np.arange(len(y) - n_target_labels, len(y))
    if isinstance(cv, list):
        sources = cv
    elif (smallest := np.unique(y, return_counts=True)[1].min()) < cv:
        raise UserError(f"{cv} folds need {cv} source rows of each class, but one has {smallest}")
    else:
        sources = list(stratified_splits(y, groups[: len(y)], cv, random_state))
    n_folds = len(sources)
    if 0 < n_target < n_folds:
        raise UserError(f"{n_folds} folds need {n_folds} target rows, but there are {n_target}")

    targets = [rows := np.arange(n_target)] * n_folds
    if n_target and n_folds > 1:
        targets = [kept for kept, _ in KFold(n_folds, shuffle=True, random_state=random_state).split(rows)]
    weight = n_target_labels / (n_target_labels + _WORTH_IN_LABELS)
    turns = np.unique(groups[labelled], return_inverse=True)[1] % n_folds
    return [
        Fold(np.r_[kept, np.setdiff1d(labelled, own)], held_out, target, own, weight, n_target_labels / n_folds)
        for number, ((kept, held_out), target) in enumerate(zip(sources, targets, strict=True))
        for own in [labelled[turns == number]]
    ]
