"""Dates and durations, however a cell spells them."""

import re
from contextlib import suppress
from datetime import datetime

import pandas as pd
from dateutil import parser

_TIME = r"(,?[ t](at )?\d\d?(:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?| ?[ap]m)( ?(z|utc|gmt|[-+]\d\d(:?\d\d)?))?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d\d?(st|nd|rd|th|\.)?", r"(\d{4}|\d\d)"
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2{_YEAR}{_TIME}", re.ASCII | re.I)
_UNAMBIGUOUS = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-\d\d|(19|20)\d{{6}}"
    rf"|((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({_DAY}[- ]?{_MONTH},?[- ]?|{_MONTH} {_DAY},? ){_YEAR}){_TIME}",
    re.ASCII | re.I,
)
_CLOCK = re.compile(r"(-?\d+ days?,? \+?)?-?\d+:\d\d(?P<seconds>:\d\d(\.\d+)?)?", re.ASCII | re.I)
_IN_UNITS = re.compile(
    r"-?(\d++(\.\d++)? ?(days?|d|hours?|hr|h|minutes?|min|ms|m|seconds?|sec|s) ?)+|-?p(?=[\dt])[\d.dthms]+[dhms]",
    re.ASCII | re.I,
)
_FIRST_DAY = datetime(2000, 1, 1)


def day_comes_first(text: str) -> bool | None:
    """For a date such as 13/01/2021, whether its day is before its month. None if it does not show that."""
    if not (found := _YEAR_LAST.fullmatch(text.strip())) or (int(found[1]) > 12) == (int(found[3]) > 12):
        return None
    return int(found[1]) > 12


def is_ambiguous(text: str) -> bool:
    """Whether it is a date whose day and month could be swapped, such as 01/02/2021."""
    found = _YEAR_LAST.fullmatch(text.strip())
    return found is not None and int(found[1]) != int(found[3]) and max(int(found[1]), int(found[3])) <= 12


def to_date(text: str, day_first: bool = True) -> datetime | None:
    """The local time that a cell shows, without its zone, since what recurs follows the local clock."""
    text = " ".join(text.split())
    year_last = _YEAR_LAST.fullmatch(text)
    if not (year_last or _UNAMBIGUOUS.fullmatch(text)) or day_comes_first(text) not in (None, day_first):
        return None
    with suppress(ValueError):
        return datetime.fromisoformat(text).replace(tzinfo=None)  # far faster, for the usual spelling
    with suppress(ValueError, OverflowError):
        return parser.parse(text, default=_FIRST_DAY, dayfirst=bool(year_last) and day_first, ignoretz=True)
    return None


def to_seconds(text: str) -> float | None:
    """The length of a duration such as 1:30:00, 2 days 03:00:00, PT15M or 1h 30min. 1:30 is hours and minutes."""
    text = text.strip()
    if clock := _CLOCK.fullmatch(text):
        text += "" if clock["seconds"] else ":00"
    elif not _IN_UNITS.fullmatch(text):
        return None
    with suppress(ValueError, OverflowError):
        return pd.Timedelta(text.upper() if "p" in text.lower() else re.sub(r"d\b", "D", text.lower())).total_seconds()
    return None
