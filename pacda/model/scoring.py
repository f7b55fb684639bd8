"""How well predictions match labels."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest


class Score(NamedTuple):
    error: float
    n: int
    interval: tuple[float, float]
    """Clopper and Pearson's exact 95% interval, which assumes independent rows."""
    balanced_error: float
    """The mean of the error rates of the classes that occur."""
    confusion: list[list[int]]
    """A row for each true class and a column for each predicted one."""


def score(y: np.ndarray, predicted: np.ndarray, n_classes: int) -> Score:
    """y may hold `n_classes`, for a class that the model lacks. That gets a last row, and is always an error."""
    confusion = np.zeros((max(n_classes, y.max() + 1), n_classes), int)
    np.add.at(confusion, (y, predicted), 1)
    wrong = y != predicted
    low, high = binomtest(int(wrong.sum()), len(y)).proportion_ci()
    balanced = np.mean([wrong[y == label].mean() for label in np.unique(y)])
    return Score(float(wrong.mean()), len(y), (float(low), float(high)), float(balanced), confusion.tolist())
