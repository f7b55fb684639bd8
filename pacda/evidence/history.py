"""What a model remembers of the batches that updated it, and the guarantee that holds over them all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from tabulate import tabulate

from pacda.bounds.calculator import confidence, paragraph, rounded_up
from pacda.core.ledger import mix
from pacda.core.stored import stored
from pacda.core.words import one_line
from pacda.evidence.audit_report import in_words
from pacda.evidence.check import FIT_AGAIN, KEEP, LABEL, Check
from pacda.evidence.draws import Estimate, Interval

_BETS = 2.0 ** np.arange(-1, 10)
"""The values of c in `mean_error_bound`. The best is near √(rows a batch / batches), times a few."""
_MOST_OF_A_DRAW = 0.9
_ADVICE = {
    KEEP: "Nothing speaks against using the model on the last batch.",
    LABEL: "Draw a sheet of the last batch with `pacda audit --rows 100`, and give it to `pacda update`.",
    FIT_AGAIN: "The last batch is too unlike those that the model knows, or is broken. Check it alone to see why.",
}


@stored("BatchRecord", "name n_rows estimated_error verdict n_labels error interval draws fingerprints")
@dataclass(frozen=True)
class BatchRecord:
    """A line of the history. Its figures are about the model as it was before it learned from this batch."""

    name: str
    n_rows: int
    estimated_error: float | None
    verdict: str | None
    n_labels: int
    error: float | None
    interval: Interval | None
    """It is None unless the labels came from sheets."""
    draws: list[tuple[int, int]]
    """The errors and the size of each uniform draw."""
    fingerprints: tuple[int, int]
    """Of the batch's rows, and of the labelled ones. The second is 0 where equal rows need not be the same row."""

    @property
    def was_a_surprise(self) -> bool:
        """Whether the labels refuted the estimate, which shows a drift that only labels can see."""
        if self.interval is None or self.estimated_error is None:
            return False
        return not self.interval[0] <= self.estimated_error <= self.interval[1]

    def as_dict(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("draws", "fingerprints")}

    def audited(self) -> str:
        if self.interval:
            return in_words(Estimate(self.error, self.interval))
        return "" if self.error is None else f"{self.error:.3f}, with no sheet"


def unordered_fingerprint(hashes: np.ndarray, so_far: int = 0) -> int:
    """Of some rows, in any order. That of a whole file can be gathered part by part."""
    return (so_far + int(mix(hashes).sum())) % 2**64


def mean_error_bound(history: Sequence[BatchRecord], delta: float) -> float | None:
    """A bound on the mean error of the batches that had a uniform draw. It holds after every batch at once.

    For k errors in a draw of n rows from a batch of error p, exp(c·p + k·log(1 − c/n)) has a mean of at most 1. So
    the product over batches is a supermartingale, and Ville's inequality applies. docs/batches.md has the details.
    """
    if not (batches := [np.array(record.draws).T[..., None] for record in history if record.draws]):
        return None
    costs = np.zeros(len(_BETS))
    for k, n in batches:  # the first draw is the one whose size was fixed, so the worst of them stands for it
        c = np.minimum(_BETS, _MOST_OF_A_DRAW * n)
        costs += (_BETS - c - k * np.log1p(-c / n)).max(axis=0)

    def excess(mean: float) -> float:
        return np.logaddexp.reduce(_BETS * mean * len(batches) - costs) - np.log(len(_BETS) / delta)

    return 1.0 if excess(1) <= 0 else brentq(excess, 0, 1)


def describe_mean_error(history: Sequence[BatchRecord], delta: float) -> str:
    if (bound := mean_error_bound(history, delta)) is None:
        return ""
    errors = [record.error or 0 for record in history if record.draws]
    return (
        f"With {confidence(delta)}, the mean error over the {len(errors):,} audited batch{'es' * (len(errors) > 1)} is "
        f"at most {rounded_up(bound, 3)}; it is {np.mean(errors):.3f} on their sheets. Each was judged before the "
        "model learned from it. This holds whenever you look, if the labels are right and no labelled sheet was left "
        "out."
    )


class Checks(list[Check]):
    """What `pacda.check` finds in several batches: a list of their checks, which prints as a table."""

    def __init__(self, checks: Sequence[Check], history: Sequence[BatchRecord], delta: float = 0.05) -> None:
        super().__init__(checks)
        self.history, self.guarantee = history, describe_mean_error(history, delta)

    @property
    def advice(self) -> str:
        return _ADVICE[self[-1].action]

    def __str__(self) -> str:
        rows = []
        for each in self:
            most = max(each.columns, key=lambda column: column.shift, default=None)
            estimate = "none" if each.estimated_error is None else f"{each.estimated_error:.2f}"
            shifted = f"{one_line(most.name)[:24]} {most.shift:.2f}" if most and most.shift else ""
            audited = each.audited.audited() if each.audited else ""
            rows.append(
                [one_line(each.file or ""), f"{each.n:,}", estimate, each.verdict, shifted, audited, each.action]
            )
        headers = ["Batch", "Rows", "Estimate", "Verdict", "Most shifted", "Audited before its update", "Advice"]
        caveat = "The estimates are of the model as it is now, and are no guarantee."
        parts = [tabulate(rows, headers, disable_numparse=True), paragraph(f"{caveat} {self.guarantee}")]
        return "\n\n".join([*parts, paragraph(f"{self[-1].action.capitalize()}. {self.advice}")])
