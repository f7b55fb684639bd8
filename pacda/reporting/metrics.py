"""The metrics of a record's stored scores, with scikit-learn's definitions but without its slow import."""

from typing import NamedTuple

import numpy as np

from pacda.core.errors import UserError
from pacda.experiment.records import Record, record_name


class Metric(NamedTuple):
    name: str
    noun: str
    title: str
    higher_is_better: bool
    definition: str = ""

    def loss(self, value: float) -> float:
        """The value, turned so that lower is better."""
        return -value if self.higher_is_better else value


ERROR = Metric("error", "error", "Error rates", False)
_OTHERS = (
    Metric("balanced_error", "balanced error", "Balanced error", False, "It is the mean of the classes' error rates."),
    Metric("f1", "F1", "F1", True, "Higher is better. It is the second of two classes' F1, or with more the macro F1."),
    Metric("auc", "AUC", "AUC", True, "Higher is better. With over two classes, it is the mean one-against-rest AUC."),
)
METRICS = {metric.name: metric for metric in (ERROR, *_OTHERS)}


class Outputs(NamedTuple):
    labels: np.ndarray
    predictions: np.ndarray
    scores: np.ndarray | None


class Measure(NamedTuple):
    """To first order, a value's sampling error is the mean of its rows' influences, whose spread gives intervals."""

    value: float
    influence: np.ndarray


def outputs(record: Record) -> Outputs | None:
    try:
        return Outputs(*record.scores.unpacked(record.n_scored)) if record.scores else None
    except ValueError as error:
        raise UserError(f"{record_name(record)} of {record.experiment}: damaged at scores ({error})") from None


def value(record: Record, metric: Metric) -> float | None:
    if metric == ERROR or record.error is None:
        return record.error
    return found.value if (found := measure(record, metric)) else None


def why_missing(record: Record) -> str:
    """Why a finished record has no value of some metric."""
    if record.scores is None:
        return (
            "the records give only the error: they are from before pacda kept predictions, or their config has "
            "keep_scores: false; run the config again, without that"
        )
    if record.scores.values is None:
        return "the model has no decision_function or predict_proba that gives a score for each class"
    return "the scored rows are all of one class"


def measure(record: Record, metric: Metric) -> Measure | None:
    if (stored := outputs(record)) is None:
        return None
    y, predicted, scores = stored
    binary = max(y.max(), predicted.max()) < 2 and (scores is None or scores.ndim == 1)
    if metric.name == "auc":
        if scores is None or y.min() == y.max():
            return None
        parts = [_auc(y == 1, scores)] if scores.ndim == 1 else [_auc(y == k, scores[:, k]) for k in np.unique(y)]
    elif metric.name == "f1":
        classes = [1] if binary else np.union1d(y, predicted).tolist()
        parts = [_ratio(2.0 * (y == k) * (predicted == k), 1.0 * (y == k) + (predicted == k)) for k in classes]
    else:
        groups = [np.ones(len(y), bool)] if metric == ERROR else [y == k for k in np.unique(y)]
        parts = [_ratio((y != predicted) & group, group) for group in groups]
    values, influences = zip(*parts, strict=True)
    return Measure(float(np.mean(values)), np.mean(influences, axis=0))


def _ratio(above: np.ndarray, below: np.ndarray) -> Measure:
    """The ratio of two sums over the rows, or 0 for 0/0."""
    share = below.mean() or 1.0
    ratio = above.mean() / share
    return Measure(ratio, (above - ratio * below) / share)


def _auc(positive: np.ndarray, scores: np.ndarray) -> Measure:
    """From each row's share of the other class that it is rightly ordered against (DeLong et al., 1988)."""

    def share_below(rows: np.ndarray) -> np.ndarray:
        others = np.sort(scores[rows])
        return (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / (2 * len(others))

    ones = _ratio(share_below(~positive) * positive, positive)
    zeros = _ratio(share_below(positive) * ~positive, ~positive)
    return Measure(ones.value, ones.influence - zeros.influence)
