"""Columns of numbers, durations and dates, on a scale that a few extreme values do not set."""

import calendar
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from pacda.core.problem import Kind
from pacda.core.stored import stored
from pacda.io.cells import is_ambiguous, to_date, to_seconds
from pacda.io.table import Table

logger = logging.getLogger(__name__)
_GAP = 3  # an extreme value is this many times as far from the median as any usual one,
_FAR = 10  # and this many deviations from it
_FEW = 0.1  # extreme values fill less than this share of one of the files,
_MOST_CODES = 3  # unless there are at most this many different ones, such as −999
_TAILS = 0.025, 0.975  # the quantiles that bound the bulk of a column
_SURE_UNIT_FACTOR = 8  # a column that is this many times as large as the source's is in another unit,
_LEAST_UNIT_FACTOR = 1.5  # and from this factor on it is if their ranges are apart
_UNBOUNDED = -math.inf, math.inf

_CYCLES = {"weekday": 7, "month": 12, "hour": 24}
_SHARED = 0.9  # a cycle is used if the source has the weekday, month or hour of this share of the target's rows
_ROWS_A_LEVEL = 25  # with fewer source rows for each month or hour,
_COARSE = 3  # this many of them share a feature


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
    """The usual range, to which values are clipped. It is open on a side where training had no lone extreme value."""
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
        low, high = np.quantile(usual, _TAILS).tolist()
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
        """The features of an average row, against which `--explain` measures this column's push."""
        return np.zeros(1 + self.flags_missing)

    @property
    def order(self) -> tuple[object, ...]:
        """A key that sorts the features by their content. The ratio in it is the same in any unit."""
        return 0, self.centre / self.spread, self.spread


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
            if max(rows) < 0.5 and (len(distinct) <= _MOST_CODES or min(rows) < _FEW):
                return beyond
    return np.empty(0)


def unit_factor(source: np.ndarray, target: np.ndarray) -> float | None:
    """The factor from the source's values to the target's, if it looks like a change of unit.

    That scales all quantiles alike. A small real shift may do so too, but it leaves the two ranges overlapping.
    """
    samples = [np.sort(np.abs(values[~np.isnan(values)])) for values in (source, target)]
    if not all(map(len, samples)):
        return None
    ours, theirs = (each[(np.array([0.25, 0.5, 0.75, 0.95]) * len(each)).astype(int)] for each in samples)
    if not (shared := (ours[1:] > 0) & (theirs[1:] > 0))[-1]:
        return None
    ratios = theirs[1:][shared] / ours[1:][shared]
    size = max(factor := float(np.median(ratios)), 1 / factor)
    if size >= _SURE_UNIT_FACTOR:
        return factor if ratios.max() < 2 * ratios.min() else None
    apart = min(ours[2], theirs[2]) < max(ours[0], theirs[0]) and all(each[0] < each[-1] for each in samples)
    return factor if size >= _LEAST_UNIT_FACTOR and apart and ratios.max() < 1.15 * ratios.min() else None


@stored("Date", "position day_first cycles span")
@dataclass(frozen=True)
class Date:
    """Indicators of the weekday, month and hour, where both domains share them, and perhaps the time itself."""

    position: int
    day_first: bool | None
    """How the training files wrote a date such as 13/01/2021, if they showed it."""
    cycles: dict[str, tuple[int, list[int]]]
    """For weekday, month or hour: how many make one level, and the levels that have a feature."""
    span: tuple[float, float] | None
    """If most rows of both domains lie in one period, its ends in days. The time within it is then a feature too."""

    @classmethod
    def fit(cls, position: int, columns: Sequence[tuple[Table, int]]) -> "Date":
        """`columns` are the source's column, the target's, and those of any other sources."""
        shown = [order for table, at in columns if (order := table.day_first(at)) is not None]
        source, target, *others = (
            _read_dates(table, at, shown[0] if shown else None).dropna() for table, at in columns
        )
        source, cycles = source.append(others), {}
        for cycle, length in _CYCLES.items():
            width = _COARSE if cycle != "weekday" and len(source) < _ROWS_A_LEVEL * length else 1
            ours, theirs = (_levels(dates, cycle, width) for dates in (source, target))
            levels = np.intersect1d(ours, theirs)
            monthly = cycle == "weekday" and source.day.nunique() == 1  # always one day of the month
            if np.isin(theirs, levels).mean() >= _SHARED and np.ptp(ours) and not monthly:
                cycles[cycle] = width, levels.astype(int).tolist()
        # Quantiles, since a date such as 9999-12-31 often stands for none.
        days = [_days(source), _days(target)]
        lows, highs = np.transpose([np.quantile(each, _TAILS) for each in days])
        low, high = lows.max(), highs.min()
        same_period = low < high and all(np.mean((low <= each) & (each <= high)) > 0.5 for each in days)
        return cls(position, shown[0] if shown else None, cycles, (float(low), float(high)) if same_period else None)

    def read(self, table: Table, position: int) -> pd.DatetimeIndex:
        return _read_dates(table, position, self.day_first)

    def encode(self, table: Table, position: int) -> np.ndarray:
        dates = self.read(table, position)
        blocks = [_levels(dates, cycle, width)[:, None] == levels for cycle, (width, levels) in self.cycles.items()]
        if self.span:
            low, high = self.span
            blocks.append(
                standardised(np.clip(_days(dates), low, high), (low + high) / 2, (high - low) / 12**0.5)[:, None]
            )
        return np.hstack(blocks).astype(float)

    def outputs(self, column: str) -> list[tuple[str, Kind]]:
        names = [
            _level_name(cycle, level * width, width)
            for cycle, (width, levels) in self.cycles.items()
            for level in levels
        ]
        return [(f"{column} is {name}", Kind.INDICATOR) for name in names] + [(column, Kind.NUMBER)] * bool(self.span)

    def average(self) -> np.ndarray:
        return np.array([1 / len(levels) for _, levels in self.cycles.values() for _ in levels] + [0] * bool(self.span))

    @property
    def order(self) -> tuple[object, ...]:
        return 3, self.span or (), list(self.cycles.items())


def _read_dates(table: Table, position: int, usual_day_first: bool | None) -> pd.DatetimeIndex:
    day_first = usual_day_first if (own := table.day_first(position)) is None else own
    if day_first is None and any(map(is_ambiguous, set(table.texts(position)))):
        logger.warning(
            "%s, column %r: no date shows whether the day or the month comes first, so 01/02 is read as 1 February. "
            "If that is wrong, write the dates as 2021-01-31.",
            *(table.origin, table.names[position]),
        )
    dates = table.parsed(position, partial(to_date, day_first=day_first is not False), "a date like the others")
    rows, distinct = pd.factorize(np.fromiter(dates, object))  # NumPy converts slowly, and dates repeat
    return pd.DatetimeIndex(np.array([*distinct, None], dtype="datetime64[s]")[rows])


def _levels(dates: pd.DatetimeIndex, cycle: str, width: int) -> np.ndarray:
    """From 0, with NaN for a missing date."""
    return (getattr(dates, cycle.replace("weekday", "day_of_week")).to_numpy(float) - (cycle == "month")) // width


def _days(dates: pd.DatetimeIndex) -> np.ndarray:
    return (dates.to_numpy() - np.datetime64("2000-01-01")) / np.timedelta64(1, "D")


def _level_name(cycle: str, first: int, width: int) -> str:
    if cycle == "hour":
        return f"from {first}:00 to {first + width}:00"
    if cycle == "weekday":
        return f"a {calendar.day_name[first]}"
    return "in " + " to ".join(dict.fromkeys(calendar.month_name[month] for month in (first + 1, first + width)))
