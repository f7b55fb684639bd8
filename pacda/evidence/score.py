"""How well predictions match labels."""

from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from pacda.evidence.predictions import Predictions


class Score(NamedTuple):
    """What `pacda.score` finds. Its fields are the keys of the command's JSON."""

    error: float
    n: int
    interval: tuple[float, float]
    """Clopper and Pearson's exact 95% interval, which assumes independent rows."""
    balanced_error: float
    """The mean of the error rates of the classes that occur."""
    confusion: list[list[int]]
    """A row for each true class and a column for each predicted one."""
    auc: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    """These four are for the positive class, or else means over the classes. Each is None where it is undefined."""
    majority_error: float
    """Of always guessing these rows' commonest class."""
    source_only_error: float | None = None
    n_trained_on: int = 0
    """How many of the rows the model learned from, with their labels."""


def leads(scores: np.ndarray) -> np.ndarray:
    """From a `decision_function`, a column for each class: how far its score is above the best of the others'."""
    if scores.ndim == 1:
        return np.c_[-scores, scores]
    second, first = np.sort(scores, axis=1)[:, -2:].T
    return scores - np.where(scores == first[:, None], second[:, None], first[:, None])


def measure(predictions: Predictions, positive: int | None) -> Score:
    """The labels may hold one more class, which the model lacks, and which is an error."""
    y, predicted, scores, theirs = (
        predictions.labels,
        predictions.predicted,
        predictions.scores,
        predictions.source_only,
    )
    assert y is not None
    assert scores is not None
    n_classes = scores.shape[1]
    confusion = np.zeros((max(n_classes, y.max() + 1), n_classes), int)
    np.add.at(confusion, (y, predicted), 1)
    wrong = y != predicted
    low, high = binomtest(int(wrong.sum()), len(y)).proportion_ci()
    balanced = np.mean([wrong[y == label].mean() for label in np.unique(y)])

    about = np.union1d(y[y < n_classes], predicted) if positive is None else [positive]
    aucs = [roc_auc_score(y == k, scores[:, k]) for k in about if 0 < np.mean(y == k) < 1]
    undefined = np.nan if positive is not None else 0
    rates = precision_recall_fscore_support(y, predicted, labels=about, average="macro", zero_division=undefined)[:3]
    precision, recall, f1 = (None if np.isnan(rate) else float(rate) for rate in rates)
    return Score(
        float(wrong.mean()),
        len(y),
        (float(low), float(high)),
        float(balanced),
        confusion.tolist(),
        float(np.mean(aucs)) if aucs else None,
        precision,
        recall,
        f1,
        majority_error=float(1 - np.bincount(y).max() / len(y)),
        source_only_error=None if theirs is None else float(np.mean(theirs != y)),
    )
