"""How well predictions match labels: the metrics of both `pacda score` and `pacda table`.

They follow scikit-learn's definitions, but not its code: that gives no row's influence, and is slow to import.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from tabulate import tabulate

from pacda.core.words import one_line

if TYPE_CHECKING:
    from pacda.evidence.predictions import Predictions


class MetricValue(NamedTuple):
    """To first order, the value's sampling error is the mean of the rows' influences (the delta method)."""

    value: float
    influence: np.ndarray


def error_rate(y: np.ndarray, predicted: np.ndarray) -> MetricValue:
    return _ratio(y != predicted, np.ones(len(y)))


def balanced_error(y: np.ndarray, predicted: np.ndarray) -> MetricValue:
    """The mean of the error rates of the classes that occur."""
    return _mean(_ratio((y == k) & (predicted != k), y == k) for k in np.unique(y))


def mean_f1(y: np.ndarray, predicted: np.ndarray, classes: Iterable[int]) -> MetricValue:
    return _mean(_ratio(2.0 * (y == k) * (predicted == k), 1.0 * (y == k) + (predicted == k)) for k in classes)


def mean_auc(y: np.ndarray, scores: np.ndarray, classes: Iterable[int]) -> MetricValue | None:
    """Of each class against the rest, by its column of `scores`. It leaves out a class with no rows, or all of them."""
    defined = [k for k in classes if 0 < np.mean(y == k) < 1]
    return _mean(_auc(y == k, scores[:, k]) for k in defined) if defined else None


def _auc(positive: np.ndarray, scores: np.ndarray) -> MetricValue:
    """From each row's placement: the share of the other class that scores below it (DeLong et al., 1988)."""
    levels, level = np.unique(scores, return_inverse=True)

    def placement(own: np.ndarray) -> MetricValue:
        others = np.bincount(level[~own], minlength=len(levels))
        share_below = (others.cumsum() - others / 2) / others.sum()  # a tie counts half
        return _ratio(share_below[level] * own, own)

    positives, negatives = placement(positive), placement(~positive)
    return MetricValue(positives.value, positives.influence - negatives.influence)


def _ratio(above: np.ndarray, below: np.ndarray) -> MetricValue:
    """The ratio of two sums over the rows, or 0 for 0/0."""
    total = below.sum() or 1
    ratio = float(above.sum() / total)
    return MetricValue(ratio, (above - ratio * below) * (len(below) / total))


def _mean(parts: Iterable[MetricValue]) -> MetricValue:
    values, influences = zip(*parts, strict=True)
    return MetricValue(float(np.mean(values)), np.mean(influences, axis=0))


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
    cost: float | None = None
    """The mean over the rows. An error costs 1 unless the model has a cost for the row's class."""


def leads(scores: np.ndarray) -> np.ndarray:
    """From a `decision_function`, a column for each class: how far its score is above the best of the others'."""
    if scores.ndim == 1:
        return np.c_[-scores, scores]
    second, first = np.sort(scores, axis=1)[:, -2:].T
    return scores - np.where(scores == first[:, None], second[:, None], first[:, None])


def measure(predictions: "Predictions", positive: int | None, costs: np.ndarray | None = None) -> Score:
    """The labels may hold one class that the model lacks. Its rows count as errors."""
    from scipy.stats import binomtest  # too slow an import for `pacda table`

    y, predicted, scores = predictions.labels, predictions.predicted, predictions.scores
    assert y is not None
    assert scores is not None
    n_classes = scores.shape[1]
    confusion = np.zeros((max(n_classes, y.max() + 1), n_classes), int)
    np.add.at(confusion, (y, predicted), 1)
    low, high = binomtest(int(np.sum(y != predicted)), len(y)).proportion_ci()

    classes = np.union1d(y[y < n_classes], predicted).tolist() if positive is None else [positive]
    n_right, n_predicted, n_true = (n[classes] for n in (confusion.diagonal(), confusion.sum(0), confusion.sum(1)))
    auc = mean_auc(y, scores, classes)
    return Score(
        error=error_rate(y, predicted).value,
        n=len(y),
        interval=(float(low), float(high)),
        balanced_error=balanced_error(y, predicted).value,
        confusion=confusion.tolist(),
        auc=auc.value if auc else None,
        precision=float(np.mean(n_right / n_predicted.clip(1))) if n_predicted.any() else None,
        recall=float(np.mean(n_right / n_true.clip(1))) if n_true.any() or positive is None else None,
        f1=mean_f1(y, predicted, classes).value if n_predicted.any() or n_true.any() else None,
        majority_error=float(1 - np.bincount(y).max() / len(y)),
        source_only_error=None if predictions.source_only is None else error_rate(y, predictions.source_only).value,
        cost=float(np.mean((y != predicted) * (1 if costs is None else np.r_[costs, 1][y]))),
    )


def describe_score(found: Score, classes: Sequence[str], positive: str | None) -> str:
    low, high = found.interval
    lines = {"Error": f"{found.error:.4f} on {found.n:,} rows (95% interval: {low:.4f} to {high:.4f})"}
    if found.source_only_error is not None:
        lines["  source only"] = f"{found.source_only_error:.4f} for a logistic regression that does not adapt"
    lines["  majority"] = f"{found.majority_error:.4f} for always guessing these rows' commonest class"
    if not np.isclose(found.cost or 0, found.error):
        lines["Cost"] = f"{found.cost:.4f} a row"
    lines["Balanced error"] = f"{found.balanced_error:.4f}"
    about = "mean over the classes" if positive is None else f"for {one_line(positive)}"
    for name, value in (("AUC", found.auc), ("Precision", found.precision), ("Recall", found.recall), ("F1", found.f1)):
        lines[name] = f"{'undefined' if value is None else f'{value:.4f}'} {about}"

    names = [*map(one_line, classes), "(other)"]
    rows = [[name, *counts] for name, counts in zip(names, found.confusion, strict=False)]
    align = ["left", *["right"] * len(classes)]
    confusion = tabulate(rows, ["True \\ predicted", *names[:-1]], disable_numparse=True, colalign=align)
    return "\n".join([*(f"{title:16}{text}" for title, text in lines.items()), "", confusion])
