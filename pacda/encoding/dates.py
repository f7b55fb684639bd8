"""Columns of dates. What recurs is a feature, and a period that the target does not share is none."""

import calendar
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from pacda.core.problem import Kind
from pacda.core.stored import stored
from pacda.encoding.numbers import standardised
from pacda.io.table import Table
from pacda.io.times import is_ambiguous, to_date

logger = logging.getLogger(__name__)
_CYCLES = {"weekday": 7, "month": 12, "hour": 24}
_SHARED = 0.9
"""The share of the target's rows that must have a weekday, month or hour which the source has too."""
_ROWS_A_LEVEL, _COARSE = 25, 3


@stored("Date", "position day_first cycles span")
@dataclass(frozen=True)
class Date:
    position: int
    day_first: bool | None
    """How the training files wrote a date such as 13/01/2021, if they showed it."""
    cycles: dict[str, tuple[int, list[int]]]
    """For weekday, month or hour: how many make one level, and the levels that have a feature."""
    span: tuple[float, float] | None
    """If most rows of both domains lie in one period, its ends in days. The time within it is then a feature too."""

    @classmethod
    def fit(cls, position: int, places: Sequence[tuple[Table, int]]) -> "Date":
        """`places` are the source's column, the target's, and those of any other sources."""
        shown = [order for table, at in places if (order := table.day_first(at)) is not None]
        source, target, *others = (_read(table, at, shown[0] if shown else None).dropna() for table, at in places)
        source, cycles = source.append(others), {}
        for cycle, length in _CYCLES.items():
            width = _COARSE if cycle != "weekday" and len(source) < _ROWS_A_LEVEL * length else 1
            ours, theirs = (_levels(dates, cycle, width) for dates in (source, target))
            levels = np.intersect1d(ours, theirs)
            monthly = cycle == "weekday" and source.day.nunique() == 1  # its weekday is an accident
            if np.isin(theirs, levels).mean() >= _SHARED and np.ptp(ours) and not monthly:
                cycles[cycle] = width, levels.astype(int).tolist()
        # Quantiles, since a date such as 9999-12-31 often stands for none.
        days = [_days(source), _days(target)]
        lows, highs = np.transpose([np.quantile(each, [0.025, 0.975]) for each in days])
        low, high = lows.max(), highs.min()
        same_period = low < high and all(np.mean((low <= each) & (each <= high)) > 0.5 for each in days)
        return cls(position, shown[0] if shown else None, cycles, (float(low), float(high)) if same_period else None)

    def read(self, table: Table, position: int) -> pd.DatetimeIndex:
        return _read(table, position, self.day_first)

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
            _name(cycle, level * width, width) for cycle, (width, levels) in self.cycles.items() for level in levels
        ]
        return [(f"{column} is {name}", Kind.INDICATOR) for name in names] + [(column, Kind.NUMBER)] * bool(self.span)

    def average(self) -> np.ndarray:
        return np.array([1 / len(levels) for _, levels in self.cycles.values() for _ in levels] + [0] * bool(self.span))

    @property
    def order(self) -> tuple[object, ...]:
        return 3, self.span or (), list(self.cycles.items())


def _read(table: Table, position: int, usual_day_first: bool | None) -> pd.DatetimeIndex:
    day_first = usual_day_first if (own := table.day_first(position)) is None else own
    if day_first is None and any(map(is_ambiguous, set(table.texts(position)))):
        logger.warning(
            "%s, column %r: no date shows whether the day or the month comes first, so 01/02 is read as 1 February. "
            "If that is wrong, write the dates as 2021-01-31.",
            *(table.origin, table.names[position]),
        )
    dates = table.parsed(position, partial(to_date, day_first=day_first is not False), "a date like the others")
    return pd.DatetimeIndex(np.array(dates, dtype="datetime64[s]"))


def _levels(dates: pd.DatetimeIndex, cycle: str, width: int) -> np.ndarray:
    """From 0, with NaN for a missing date."""
    return (getattr(dates, cycle.replace("weekday", "day_of_week")).to_numpy(float) - (cycle == "month")) // width


def _days(dates: pd.DatetimeIndex) -> np.ndarray:
    return (dates.to_numpy() - np.datetime64("2000-01-01")) / np.timedelta64(1, "D")


def _name(cycle: str, first: int, width: int) -> str:
    if cycle == "hour":
        return f"from {first}:00 to {first + width}:00"
    if cycle == "weekday":
        return f"a {calendar.day_name[first]}"
    return "in " + " to ".join(dict.fromkeys(calendar.month_name[month] for month in (first + 1, first + width)))
