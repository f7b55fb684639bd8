"""What labels on randomly drawn rows of a file prove about a fixed model. docs/audit.md derives each statement."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pacda.bounds.exact import binomial, hypergeometric, spent

UNKNOWN = -1
"""The label of a row that was left blank, or was never drawn."""
_ROUNDING = 1e-12
Interval = tuple[float, float]


class Gain(NamedTuple):
    """The source-only model's error minus the model's."""

    value: float
    interval: Interval
    verdict: str
    n: int
    """How many of the drawn rows the two disagree on."""
    wins: int
    n_disagreements: int


class Estimate(NamedTuple):
    value: float | None
    """None if the labelled rows give no estimate."""
    interval: Interval

    @classmethod
    def within(cls, value: float | np.ndarray, low: float, high: float) -> "Estimate":
        return cls(None if np.isnan(value) else float(np.clip(value, low, high)), (float(low), float(high)))

    def complement(self) -> "Estimate":
        return Estimate(None if self.value is None else 1 - self.value, (1 - self.interval[1], 1 - self.interval[0]))


@dataclass(frozen=True)
class Draws:
    """Independent draws without replacement from the rows that `pool` marks."""

    pool: np.ndarray
    rows: np.ndarray
    """Marks those that were drawn once or more. Given their number, they too are a uniform draw."""
    sizes: Sequence[int]
    """Each draw's size. If empty, the bounds hold for any number of rows, even one that depends on their labels."""

    def upper(self, marked: np.ndarray, delta: float) -> float:
        """A bound on the share of the pool that is marked. Only the marks of drawn rows are read."""
        drawn = marked[self.rows]
        return hypergeometric(int(drawn.sum()), len(drawn), int(self.pool.sum()), spent(self.sizes, len(drawn), delta))

    def upper_on_new_rows(self, marked: np.ndarray, unseen: np.ndarray, delta: float) -> float | None:
        """The same for the domain, of which the `unseen` rows must be an i.i.d. sample."""
        drawn = marked[self.rows & unseen]
        return binomial(int(drawn.sum()), len(drawn), spent(self.sizes, len(drawn), delta)) if len(drawn) else None

    def share(self, labels: np.ndarray, label: int, delta: float) -> Estimate:
        """A class's share of the pool. Each end of its interval counts the blanks in the way that widens it."""
        ours = labels == label
        low, high = 1 - self.upper(~ours, delta / 2), self.upper(ours | (labels == UNKNOWN), delta / 2)
        return Estimate(float(ours[self.rows].mean()), (low, high))

    def and_those_of(self, random: "Draws") -> "Draws":
        """The draws that bound a gain: these if they have one size, and otherwise these and the random ones."""
        return self if len(set(self.sizes)) == 1 else Draws(self.pool, (self.rows | random.rows) & self.pool, ())

    def gain(self, right: np.ndarray, theirs: np.ndarray, blank: np.ndarray, N: int, delta: float, two: bool) -> Gain:
        """The gain over another model on N rows, where the pool is the rows on which the two disagree.

        `right` marks where this model is right, and `theirs` where the other is. `two` is True with two classes.
        """
        if not (M := int(self.pool.sum())):
            return Gain(0.0, (0.0, 0.0), "undecided", 0, 0, 0)

        def lead(wins: np.ndarray, losses: np.ndarray) -> float:
            """A lower bound on the share of wins minus that of losses. With two classes, a row is one or the other."""
            if two:
                return 1 - 2 * self.upper(~wins, delta / 2)
            return 1 - self.upper(~wins, delta / 4) - self.upper(losses | blank, delta / 4)

        low, high = M / N * lead(right, theirs), 0 - M / N * lead(theirs, right)
        n, wins, losses = (int((self.rows & each).sum()) for each in (self.pool, right, theirs | blank))
        verdict = "helped" if low > _ROUNDING else "harmed" if high < -_ROUNDING else "undecided"
        return Gain(M / N * (wins - losses) / max(n, 1), (low, high), verdict, n, wins, M)
