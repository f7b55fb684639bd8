"""What the text in a cell means: a name, a category, a number, a time, or nothing. And writing it safely as CSV."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Self

from dateutil import parser

from pacda.core.errors import UserError

DECIMAL_MARKS = {"point": ".", "comma": ","}

_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
_MISSING = {"", "?", "na", "n/a", "n.a.", "nan", "null", "<na>", "nat", *_SPREADSHEET_ERRORS}
# A database's spellings of null. Among categories they are ordinary values, since stored models may have learnt them.
_NULL = {*_MISSING, r"\n", r"\\n", "(null)", "<null>", "[null]", "#null!", "␀", "0000-00-00", "0000-00-00 00:00:00"}
# These can be real categories, but are never numbers.
_NO_NUMBER = {*_NULL, "none", "nil", "undefined", "(blank)", "-", "–", "—", ".", "missing", "-nan", "+nan"}

# These patterns expect a decimal point. For a decimal comma, the two marks are swapped first.
_SWAP_MARKS = str.maketrans(".,", ",.")
_PLAIN = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3}")  # in thousands, or as in India
_SPACED = re.compile(r"(?<=\d)[ '’](?=\d{3}(\D|$))")
_BARE = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?", re.ASCII)
_LONG_CODE = re.compile(r"(-?\d{16,})(\.0*)?")
_SIGNED_NUMBER = re.compile(r"\s*[-+][\d.,]*([eE][-+]?\d+)?%?\s*")

_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([-/]|\. ?)(\d\d?)\2(\d{4}|\d\d)(?![\d./-])", re.ASCII)
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d|(19|20)\d\d([-/]\d\d?$|\d{4}($|[ t]\d\d:?\d\d))", re.ASCII)
_MONTH = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|^\d\d?/(19|20)\d\d$")
_EAST_ASIAN = re.compile(r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일] ?")
_LONGEST_TIME = 60  # in characters; no longer text is tried as a date or a duration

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


class TypedNumber(str):
    """A cell that was stored as a number, in Python's spelling. No decimal mark is guessed for it, or from it."""

    __slots__ = ()


class LabelledNumber(TypedNumber):
    """A number that is spelled as its label, such as "89 or older". Its value is NaN if it is only a code."""

    value: float

    def __new__(cls, label: str, value: float = 0) -> Self:
        cell = super().__new__(cls, label)
        cell.value = float(value)
        return cell

    def __float__(self) -> float:
        return self.value


class ListCell(str):
    """A cell that was a list of several words, here joined by spaces."""


class UnreadableCell(str):
    """A cell without a value, which holds the reason. That becomes an error only if its column is used."""


def untyped(column: Collection[str]) -> list[str]:
    """The cells that were stored as text, with blanks in place of the others."""
    if set(map(type, column)) == {str}:
        return list(column)
    return ["" if isinstance(cell, TypedNumber) else cell for cell in column]


def plain(text: str) -> str:
    """Text without its letter case, its stray spaces and its typographic variants."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\ufeff", "").replace("\u200b", "").casefold().split())


@lru_cache(maxsize=2**14)
def name_key(name: str) -> str:
    """A column's name in the form in which names are compared."""
    return " ".join(plain(name).replace("_", " ").split())


def is_missing(text: str) -> bool:
    return plain(text) in _MISSING


def is_null(text: str) -> bool:
    return plain(text) in _NULL


def is_no_number(text: str) -> bool:
    return plain(text) in _NO_NUMBER


@lru_cache(maxsize=2**16)
def to_number(text: str, decimal: str = ".") -> float | None:
    """The number that a cell shows with this decimal mark, or None. It takes 1,234.5, (12), 12-, €5 and 5%."""
    if decimal == ",":
        text = unicodedata.normalize("NFKC", text).translate(_SWAP_MARKS)
    if _BARE.fullmatch(text):  # as most cells are
        return float(text) + 0.0  # −0 becomes 0
    text = plain(text).replace("−", "-").replace("∞", "inf").translate(dict.fromkeys(map(ord, "$€£¥"))).strip()
    factor = 1.0
    if text.startswith("(") and text.endswith(")"):
        text, factor = text[1:-1], -1.0
    elif text.startswith("-") or text.endswith("-"):
        text, factor = text[1:] if text[0] == "-" else text[:-1], -1.0
    else:
        text = text.removeprefix("+")
    if text.endswith("%"):
        text = text[:-1].strip() + "e-2"
    whole, mark, fraction = _SPACED.sub("", text.strip()).partition(".")
    text = (whole.replace(",", "") if _GROUPED.fullmatch(whole) else whole) + mark + fraction
    return factor * float(text) + 0.0 if _PLAIN.fullmatch(text) else None


def decimal_mark(given: str | None) -> str | None:
    """The mark itself, from the value of the option `decimal`."""
    if given not in (None, *DECIMAL_MARKS, *DECIMAL_MARKS.values()):
        raise UserError(f'decimal must be "point" or "comma", not {given!r}')
    return given and DECIMAL_MARKS.get(given, given)


def is_number(text: str) -> bool:
    return to_number(text, ".") is not None or to_number(text, ",") is not None


def category(text: str) -> str:
    """One spelling for each category: "Yes." and "yes" are one, and so are 1, +1, 1.0 and true. Missing is ''."""
    key = plain(text)
    if key in _MISSING:
        return ""
    if key in ("false", "true"):
        return "1" if key == "true" else "0"
    # Long digit strings are codes, which a float would confuse with each other.
    if code := _LONG_CODE.fullmatch(key):
        return code[1]
    if len(key) < 16 or "e" in key or "." in key:
        for mark in ".,":
            if re.fullmatch(r"[-+−]?[\d.,]+(e[-+]?\d+)?", key) and (number := to_number(key, mark)) is not None:
                return show_number(number)
    return key.removesuffix(".") or key


def show_number(number: float) -> str:
    return "" if number != number else repr(number + 0.0).removesuffix(".0")


def day_comes_first(text: str) -> bool | None:
    """For a date such as 13/01/2021, whether its day is before its month. None if it does not show that."""
    if not (found := _YEAR_LAST.search(text[:_LONGEST_TIME])) or (int(found[1]) > 12) == (int(found[3]) > 12):
        return None
    return int(found[1]) > 12


def is_ambiguous(text: str) -> bool:
    """Whether it is a date whose day and month could be swapped, such as 01/02/2021."""
    found = _YEAR_LAST.search(text[:_LONGEST_TIME])
    return found is not None and int(found[1]) != int(found[3]) and max(int(found[1]), int(found[3])) <= 12


def to_date(text: str, day_first: bool = True) -> datetime | None:
    """The local time that a cell shows, without its zone, since daily and weekly cycles follow the local clock."""
    if len(text := _EAST_ASIAN.sub(r"\1-\2-\3 ", plain(text)).strip()) > _LONGEST_TIME:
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
    if len(text := plain(text)) > _LONGEST_TIME:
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


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_escaped, row) for row in rows)
    return text.getvalue().removesuffix("\n")


def _escaped(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, float):
        return round(value, 10)
    return f"'{value}" if isinstance(value, str) and _is_formula(value) else value


def unescaped(cell: str) -> str:
    """A cell without the apostrophe that `as_csv` puts before a formula."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _is_formula(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@")) and not _SIGNED_NUMBER.fullmatch(text)
