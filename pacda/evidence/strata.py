"""Exact intervals for error, precision, recall and cost, from rows that were drawn uniformly within strata.

Each stratum gives a hypergeometric p-value for its own total. These are independent, so Fisher's method joins them into
one confidence region (Ottoboni et al., 2018), and an interval is a metric's range over it. docs/audit.md has the proof.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.special import gammainccinv

from pacda.bounds.exact import most_marked, spent
from pacda.evidence.draws import UNKNOWN, Estimate

_STEPS = 64
"""Fisher's statistic is shared among the strata in this many steps. Each share is rounded up."""


@dataclass(frozen=True)
class LabelledStrata:
    """A file's decisions, and the labels of its drawn rows."""

    strata: np.ndarray
    """Each row's stratum in the draw, or −1 for a row that the metrics are not about."""
    drawn: np.ndarray
    sizes: Sequence[int]
    """As for `Draws`."""
    predicted: np.ndarray
    labels: np.ndarray
    costs: np.ndarray

    def within(self, rows: np.ndarray) -> "LabelledStrata":
        """Given how many of these rows were drawn, they too are a stratified draw."""
        return replace(self, strata=np.where(rows, self.strata, -1))

    def metrics(self, positive: int | None, delta: float) -> dict[str, Estimate]:
        found = {"error": self.mean_cost(np.ones(len(self.costs)), delta)}
        if positive is not None:
            found |= {"precision": self.precision(positive, delta), "recall": self.recall(positive, delta)}
        return found | {"cost": found["error"] if (self.costs == 1).all() else self.mean_cost(self.costs, delta)}

    def precision(self, positive: int, delta: float) -> Estimate:
        return self.within(self.predicted == positive).mean_cost(np.ones(len(self.costs)), delta).complement()

    def recall(self, positive: int, delta: float) -> Estimate:
        """Its least value joins the fewest true positives and the most false negatives that the region allows."""
        is_positive = np.tile(np.arange(len(self.costs)) == positive, (len(self.costs), 1)).astype(float)
        found, missed = (self.within((self.predicted == positive) == side) for side in (True, False))
        levels = self._levels([*found._parts(), *missed._parts()], delta)
        hits, misses = (each._totals(each._parts(), is_positive, levels) for each in (found, missed))
        low = np.min(_share(hits[0], misses[1][::-1], otherwise=0))
        high = np.max(_share(hits[1], misses[0][::-1], otherwise=float(hits[1].any())))
        n_found, n_missed = (self._estimated_total(is_positive * rows) for rows in (is_positive.T, 1 - is_positive.T))
        return Estimate.within(_share(n_found, n_missed, otherwise=np.nan), low, high)

    def mean_cost(self, costs: np.ndarray, delta: float) -> Estimate:
        """`costs` has that of misclassifying a row of each class."""
        if not (n_rows := np.count_nonzero(self.strata >= 0)):
            return Estimate(None, (0.0, float(costs.max())))
        table, parts = costs * (1 - np.eye(len(costs))), self._parts()
        if len(costs) == 2 and costs[0] != costs[1]:  # so that only one cost can occur in each part
            parts = [rows for k in (0, 1) for rows in self.within(self.predicted == k)._parts()]
        least, most = self._totals(parts, table, self._levels(parts, delta))
        return Estimate.within(self._estimated_total(table) / n_rows, least[-1] / n_rows, most[-1] / n_rows)

    def _parts(self) -> list[np.ndarray]:
        """The numbers of each stratum's rows."""
        return [rows for k in range(self.strata.max() + 1) if len(rows := np.flatnonzero(self.strata == k))]

    def _levels(self, parts: Sequence[np.ndarray], delta: float) -> tuple[float, ...]:
        """The p-value down to which one stratum may go, if it takes 1, 2, … steps of Fisher's statistic."""
        is_fixed = len(set(self.sizes)) == 1
        n_tests = sum(
            0 < self.drawn[rows].sum() < len(rows) or not is_fixed for rows in parts
        )  # the others have no noise
        # Each end of the interval gets half. The factor n + 1 of `spent` is applied in each stratum.
        critical = gammainccinv(max(n_tests, 1), spent(self.sizes, 0, delta / 2))
        return tuple(np.exp(-critical * np.arange(1, _STEPS + 1) / _STEPS))

    def _totals(self, parts: Sequence[np.ndarray], table: np.ndarray, levels: tuple[float, ...]) -> np.ndarray:
        """The least and the greatest sum of table[decision, label], for each number of steps that these parts share."""
        least, most = [np.zeros(_STEPS)], [np.zeros(_STEPS)]
        for rows in parts:
            drawn = rows[self.drawn[rows]]
            values, blank = table[self.predicted[drawn], self.labels[drawn]], self.labels[drawn] == UNKNOWN
            # A total is a sum of counts, one for each positive value that can occur, of the rows that reach it.
            heights = np.setdiff1d(table[np.unique(self.predicted[rows])], [0])
            n_tests = len(heights) * (1 if len(set(self.sizes)) == 1 else len(drawn) + 1)
            lower, upper = np.zeros((2, _STEPS))
            for height, rise in zip(heights, np.diff(heights, prepend=0), strict=True):
                sample = len(drawn), len(rows), n_tests, levels
                lower += rise * (len(rows) - most_marked(int(np.sum((values < height) | blank)), *sample))
                upper += rise * most_marked(int(np.sum((values >= height) | blank)), *sample)
            least.append(-lower)
            most.append(upper)
        return np.array([0 - reduce(_shared, least), reduce(_shared, most)])

    def _estimated_total(self, table: np.ndarray) -> float:
        """By Horvitz and Thompson's weights, from the rows that have labels. It is NaN if a stratum has none."""
        total, known = 0.0, self.drawn & (self.labels != UNKNOWN)
        for rows in self._parts():
            if not len(labelled := rows[known[rows]]):
                return np.nan
            total += table[self.predicted[labelled], self.labels[labelled]].mean() * len(rows)
        return total


def _share(part: np.ndarray | float, rest: np.ndarray | float, otherwise: float) -> np.ndarray:
    whole = np.add(part, rest)
    return np.where(whole == 0, otherwise, part / np.where(whole == 0, 1, whole))


def _shared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each number of steps, the greatest sum of two bounds that share them."""
    rest = np.arange(_STEPS)[:, None] - np.arange(_STEPS)
    return np.where(rest >= 0, first + second[rest], -np.inf).max(axis=1)
