"""What the text in a cell means: a name, a category, a number, or nothing. And writing it safely as CSV."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Self

from pacda.core.errors import UserError

_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
_MISSING = {"", "?", "na", "n/a", "n.a.", "nan", "null", "<na>", "nat", *_SPREADSHEET_ERRORS}
# As databases write it. Among categories each is a value of its own, which stored models may have learnt.
_NULL = {*_MISSING, r"\n", r"\\n", "(null)", "<null>", "[null]", "#null!", "␀", "0000-00-00", "0000-00-00 00:00:00"}
# These can be real categories, but are never numbers.
_NO_NUMBER = {*_NULL, "none", "nil", "undefined", "(blank)", "-", "–", "—", ".", "missing", "-nan", "+nan"}
_PLAIN = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity", re.ASCII)
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(\{mark}\d{{3}})+|[1-9]\d?(\{mark}\d\d)+\{mark}\d{{3}}") for mark in ".,"}
_SPACED = re.compile(r"(?<=\d)[ '’](?=\d{3}(\D|$))")
_BARE = {mark: re.compile(rf"-?\d+(\{mark}\d+)?(e[-+]?\d+)?", re.ASCII) for mark in ".,"}
_LONG_CODE = re.compile(r"(-?\d{16,})(\.0*)?")
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = re.compile(r"\s*[-+][\d.,]*([eE][-+]?\d+)?%?\s*")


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


class Listed(str):
    """A list of several words, joined by spaces."""


class Unreadable(str):
    """Why a cell has no value. That is an error only once its column is used."""


def untyped(column: Iterable[str]) -> list[str]:
    """The cells that were stored as text, with blanks in place of the others."""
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
    if _BARE[decimal].fullmatch(text):  # as most cells are
        return float(text.replace(",", ".")) + 0.0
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
    whole, mark, fraction = _SPACED.sub("", text.strip()).partition(decimal)
    if _GROUPED[_OTHER_MARK[decimal]].fullmatch(whole):
        whole = whole.replace(_OTHER_MARK[decimal], "")
    text = f"{whole}.{fraction}" if mark else whole
    return factor * float(text) + 0.0 if "." not in whole and _PLAIN.fullmatch(text) else None


def decimal_mark(given: str | None) -> str | None:
    """The mark that a user named."""
    if given not in (None, "point", "comma", ".", ","):
        raise UserError(f'decimal must be "point" or "comma", not {given!r}')
    return given and {"point": ".", "comma": ","}.get(given, given)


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


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue().removesuffix("\n")


def _inert(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, float):
        return round(value, 10)
    return f"'{value}" if isinstance(value, str) and _would_run(value) else value


def as_it_was(cell: str) -> str:
    """Without the apostrophe that `as_csv` gave it."""
    return cell[1:] if cell.startswith("'") and _would_run(cell[1:]) else cell


def _would_run(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
