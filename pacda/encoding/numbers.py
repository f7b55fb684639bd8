"""Columns of numbers and of durations, on a scale that a few extreme values do not set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pacda.core.problem import Kind
from pacda.core.stored import stored
from pacda.io.table import Table
from pacda.io.times import to_seconds

_GAP, _FAR = 3, 10
_FEW = 0.1
_UNBOUNDED = -math.inf, math.inf


def centre_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = np.max(np.abs(values), axis=0)
    size = np.where(size > 0, size, 1)  # dividing first keeps the squares of 1e200 finite
    spread = np.std(values / size, axis=0)
    return np.mean(values / size, axis=0) * size, np.where(spread > 1e-15, spread, 1) * size


def standardised(values: np.ndarray, centre: np.ndarray | float, spread: np.ndarray | float) -> np.ndarray:
    # Single precision hides the last digits, in which two programs' exports of one number may differ.
    with np.errstate(over="ignore"):
        return np.clip(np.nan_to_num(values / spread - centre / spread), -1e9, 1e9).astype(np.float32).astype(float)


@stored("Number", "position centre spread flags_missing codes limits tails")
@dataclass(frozen=True)
class Number:
    """Standardised over both domains. A missing value is the mean, and is flagged if the source had any."""

    position: int
    centre: float = 0.0
    spread: float = 1.0
    flags_missing: bool = False
    codes: list[float] = field(default_factory=list)
    """Extreme values that repeat, such as −999. They count as missing."""
    limits: tuple[float, float] = _UNBOUNDED
    """Values are clipped to these, on a side where training had an extreme one."""
    tails: tuple[float, float] = _UNBOUNDED
    """Beyond these, values grow only logarithmically. So a heavy tail keeps its order, and does not set the scale."""

    @classmethod
    def fit(cls, position: int, parts: Sequence[np.ndarray], extreme: np.ndarray) -> Self:
        """`parts` are each file's values, with the source's first, and `extreme` are their `extremes`."""
        values = np.concatenate(parts)
        distinct, counts = np.unique(extreme, return_counts=True)
        usual, lone = values[~np.isin(values, distinct) & ~np.isnan(values)], distinct[counts == 1]
        low, high = float(usual.min()), float(usual.max())
        limits = low if (lone < low).any() else -math.inf, high if (lone > high).any() else math.inf
        low, high = np.quantile(usual, [0.025, 0.975]).tolist()
        tails = (low - (high - low) / 2, high + (high - low) / 2) if low < high else _UNBOUNDED  # ±4σ, if Gaussian
        number = cls(position, codes=distinct[counts > 1].tolist(), limits=limits, tails=tails)
        is_missing = np.isnan(values := number.cleaned(values))
        centre, spread = map(float, centre_and_spread(values[~is_missing]))
        return replace(number, centre=centre, spread=spread, flags_missing=bool(is_missing[: len(parts[0])].any()))

    @staticmethod
    def read(table: Table, position: int) -> np.ndarray:
        return table.numbers(position)

    def cleaned(self, values: np.ndarray) -> np.ndarray:
        values = np.clip(np.where(np.isin(values, self.codes), np.nan, values), *self.limits)
        if not math.isfinite(unit := (self.tails[1] - self.tails[0]) / 4):
            return values
        inside = np.clip(values, *self.tails)
        excess = (values - inside)[far := inside != values]
        inside[far] += np.sign(excess) * unit * (np.log(unit + np.abs(excess)) - np.log(unit))
        return inside

    def encode(self, table: Table, position: int) -> np.ndarray:
        values = self.cleaned(self.read(table, position))
        dtype = np.float32 if table.columns[position].dtype == np.float32 else float
        column = standardised(values, self.centre, self.spread).astype(dtype, copy=False)[:, None]
        return np.c_[column, np.isnan(values)] if self.flags_missing else column

    def outputs(self, column: str) -> list[tuple[str, Kind]]:
        """The name and the kind of each feature that it makes."""
        return [(column, Kind.NUMBER), (f"{column} is missing", Kind.INDICATOR)][: 1 + self.flags_missing]

    def average(self) -> np.ndarray:
        """The features of a row that says nothing in this column."""
        return np.zeros(1 + self.flags_missing)

    @property
    def order(self) -> tuple[object, ...]:
        return 0, self.centre / self.spread, self.spread  # the first is the same in any unit


@stored("Duration")
class Duration(Number):
    """A number of seconds."""

    @staticmethod
    def read(table: Table, position: int) -> np.ndarray:
        return np.array(table.parsed(position, to_seconds, "a duration"), dtype=float)


def extremes(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The values that lie beyond a gap: three times as far from the median as any other, and ten deviations away.

    A real heavy tail has no such gap. They must be a minority of each file, and rare in one unless they are codes.
    """
    values = np.concatenate(parts)
    values = values[~np.isnan(values)]
    distances = np.abs(values - (median := np.median(values)))
    steps = np.sort(distances)[len(values) // 2 :]
    for edge in steps[:-1][(steps[1:] / _GAP > steps[:-1]) & (steps[:-1] > 0)]:
        beyond, near = values[distances > edge], distances[distances <= edge]
        distinct = np.unique(beyond)
        is_far = np.abs(beyond - median).min() / edge > _FAR * np.sqrt(np.mean((near / edge) ** 2))
        # In a column that is mostly zeros, what lies beyond may be the bulk of the other values.
        if is_far and (len(distinct) == 1 or len(beyond) < np.count_nonzero(near)):
            rows = [np.isin(part, distinct).sum() / len(part) for part in parts]
            if max(rows) < 0.5 and (len(distinct) <= 3 or min(rows) < _FEW):
                return beyond
    return np.empty(0)


def unit_factor(source: np.ndarray, target: np.ndarray) -> float | None:
    """The factor from the source's values to the target's, if it looks like a change of unit.

    That scales all quantiles alike. Below tenfold, a real shift does so too, unless the two ranges are apart.
    """
    samples = [np.sort(np.abs(values[~np.isnan(values)])) for values in (source, target)]
    if not all(map(len, samples)):
        return None
    ours, theirs = (each[(np.array([0.25, 0.5, 0.75, 0.95]) * len(each)).astype(int)] for each in samples)
    if not (shared := (ours[1:] > 0) & (theirs[1:] > 0))[-1]:
        return None
    ratios = theirs[1:][shared] / ours[1:][shared]
    size = max(factor := float(np.median(ratios)), 1 / factor)
    if size >= 8:
        return factor if ratios.max() < 2 * ratios.min() else None
    apart = min(ours[2], theirs[2]) < max(ours[0], theirs[0]) and all(each[0] < each[-1] for each in samples)
    return factor if size >= 1.5 and apart and ratios.max() < 1.15 * ratios.min() else None
