"""Dates and durations, however a cell spells them."""

import re
from contextlib import suppress
from datetime import datetime

from dateutil import parser

from pacda.io.cells import plain

_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([-/]|\. ?)(\d\d?)\2(\d{4}|\d\d)(?![\d./-])", re.ASCII)
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|(19|20)\d\d([-/]\d\d?$|\d{4}($|[ t]\d\d:?\d\d))", re.ASCII)
_MONTH = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|^\d\d?/(19|20)\d\d$")
_EAST_ASIAN = re.compile(r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일] ?")
_LONGEST = 60

_SECONDS = {
    name: seconds
    for seconds, names in {
        7 * 86_400: "w wk wks week weeks",
        86_400: "d day days",
        3600: "h hr hrs hour hours",
        60: "m min mins minute minutes",
        1: "s sec secs second seconds",
        1e-3: "ms",
    }.items()
    for name in names.split()
}
_AMOUNT = r"(\d++(?:[.,]\d++)?+) ?([a-z]++)"
_IN_UNITS = re.compile(rf"-?(?:{_AMOUNT},? ?(?:and )?)++", re.ASCII)
_ISO = re.compile(r"(-?)p([\d.,wd]*)(?:t([\d.,hms]+))?", re.ASCII)
_CLOCK = re.compile(r"(?:(-?\d+)(?: days?,? \+?|\.))?(-?)(\d+):(\d\d)(?::(\d\d(?:[.,]\d+)?))?(?: ?([ap])m)?", re.ASCII)


def day_comes_first(text: str) -> bool | None:
    """For a date such as 13/01/2021, whether its day is before its month. None if it does not show that."""
    if not (found := _YEAR_LAST.search(text[:_LONGEST])) or (int(found[1]) > 12) == (int(found[3]) > 12):
        return None
    return int(found[1]) > 12


def is_ambiguous(text: str) -> bool:
    """Whether it is a date whose day and month could be swapped, such as 01/02/2021."""
    found = _YEAR_LAST.search(text[:_LONGEST])
    return found is not None and int(found[1]) != int(found[3]) and max(int(found[1]), int(found[3])) <= 12


def to_date(text: str, day_first: bool = True) -> datetime | None:
    """The local time that a cell shows, without its zone, since what recurs follows the local clock."""
    if len(text := _EAST_ASIAN.sub(r"\1-\2-\3 ", plain(text)).strip()) > _LONGEST:
        return None
    if _YEAR_FIRST.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text.upper()).replace(tzinfo=None)  # far faster, for the usual spelling
    elif found := _YEAR_LAST.search(text):
        day, month = found.group(1, 3) if day_first else found.group(3, 1)
        if not 0 < int(month) <= 12:
            return None
        # POSIX's rule for two digits. dateutil's depends on today's date.
        year = found[4] if len(found[4]) == 4 else ("19" if found[4] >= "69" else "20") + found[4]
        text = f"{text[: found.start()]}{year}-{month}-{day}{text[found.end() :]}"
    elif not _MONTH.search(text):
        return None
    with suppress(ValueError, ArithmeticError):
        # dateutil fills in what a text lacks, so the year 1 shows that there was none.
        date = parser.parse(re.sub(r"(?<=/\d{4}):", " ", text).upper(), default=datetime.min, ignoretz=True)
        return date if date.year > 1 else None
    return None


def to_seconds(text: str) -> float | None:
    """The length of a duration such as 1:30:00, 2 days 03:00:00, PT15M or 1h 30min. 1:30 is hours and minutes.

    A time of day is the time since midnight.
    """
    if len(text := plain(text)) > _LONGEST:
        return None
    if clock := _CLOCK.fullmatch(text):
        days, sign, hours, minutes, seconds, half = clock.groups("")
        hour = int(hours) % 12 + 12 * (half == "p") if half else int(hours)
        time = 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", ".") or 0)
        return 86_400 * int(days or 0) + (-time if sign else time)
    if iso := _ISO.fullmatch(text):
        text = "".join(iso.groups(""))
    if not _IN_UNITS.fullmatch(text) or any(unit not in _SECONDS for _, unit in re.findall(_AMOUNT, text)):
        return None
    time = sum(float(amount.replace(",", ".")) * _SECONDS[unit] for amount, unit in re.findall(_AMOUNT, text))
    return -time if text.startswith("-") else time
