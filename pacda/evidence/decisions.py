"""The one rule that turns probabilities into decisions, for `predict`, `score`, `check` and `audit` alike."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pacda.core.errors import UserError
from pacda.io.labels import Classes


class DecisionRule(NamedTuple):
    """With neither costs nor a threshold, the classifier's own predictions are the decisions."""

    positive: int | None
    costs: np.ndarray | None
    """For each class, what it costs to misclassify a row of it."""
    threshold: float | None
    """The positive class is chosen from this probability up, whatever the costs."""
    has_probabilities: bool = True
    """Without them, costs only score the predictions."""

    @property
    def overrides(self) -> bool:
        return self.has_probabilities and (self.costs is not None or self.threshold is not None)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The class of least expected cost, which is the one that would cost most to miss."""
        stakes = probabilities * self.costs_of(probabilities.shape[1])
        if self.threshold is not None:
            stakes[:, self.positive] = np.where(probabilities[:, self.positive] >= self.threshold, np.inf, -np.inf)
        return stakes.argmax(axis=1)

    def costs_of(self, n_classes: int) -> np.ndarray:
        return np.ones(n_classes) if self.costs is None else self.costs


def class_costs(given: Mapping[Any, float] | None, classes: Classes) -> np.ndarray | None:
    """A user's costs in the order of the classes. A class that is not named costs 1."""
    if given is None:
        return None
    if not hasattr(given, "items"):
        raise UserError(f"cost must map classes to numbers, as in {{{classes.names[-1]!r}: 5}}, not {given!r:.60}")
    named = {classes.number(name): cost for name, cost in given.items()}
    if len(named) < len(given) or not all(isinstance(cost, Real) and 0 < cost < math.inf for cost in named.values()):
        raise UserError("--cost takes each class once, with a finite number above 0")
    return np.array([named.get(k, 1) for k in range(len(classes.names))], float) if named else None
