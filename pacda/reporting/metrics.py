"""The metrics that a table can show. `measures.py` computes them, so that `pacda --help` needs no NumPy."""

from typing import NamedTuple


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
