"""Choosing hyperparameters with no target label, for any scikit-learn classifier.

The rules are here since `pacda --help` and `pacda table` read them, and must import nothing slow.
"""

from typing import NamedTuple


class Rule(NamedTuple):
    """What is measured on each fold, and how the cells are then picked."""

    description: str
    """Completes "tuned by"."""
    measure: str = "reverse_cv"
    """The name of a function in `validation.MEASURES`, or the import path of a scorer."""
    mark: str = ""
    """Stands over its column in a table, in place of its name."""
    smooths: bool = False
    n_voters: int = 1
    halves: bool = False


RULES = {
    "cv": Rule("cross-validation on the source", "cv", "CV"),
    "reverse_cv": Rule("reverse validation", mark="RCV"),
    "importance": Rule("importance-weighted cross-validation", "importance", "IWCV"),
    "smoothed": Rule("reverse risks averaged over neighbouring cells", smooths=True),
    "vote": Rule("reverse validation, with the best five cells voting", n_voters=5),
    "halving": Rule("reverse validation with successive halving", halves=True),
}
BOUND, NONE = "bound", "none"
"""The two choices that use no folds: `BoundSearch`, and a single fit."""
ORACLE = "oracle"
"""The choice by the labels that are scored on. It is no rule: only an experiment's evaluation has those labels."""


def rule_named(select: str) -> Rule | None:
    """One of `RULES`, or that of the scorer at an import path, which is not imported here."""
    return Rule(f"the scorer {select}", select, select.rpartition(".")[2]) if "." in select else RULES.get(select)
