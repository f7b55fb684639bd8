"""Weka's ARFF files, with dense or sparse rows."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from pacda.core.errors import UserError
from pacda.io.cells import TypedNumber
from pacda.io.limits import Allowance
from pacda.io.readers.parts import Lines, Parts, batches, weight
from pacda.io.table import Table, filled_names, text_column

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_VALUE = re.compile(rf"""{_QUOTED}|[^\s,{{}}'"]++""")
_BEFORE_COMMENT = re.compile(rf"""(?:[^%'"]++|{_QUOTED})*+(?=%)""")
_NOMINAL = rf"\{{(?:[\s,]*+(?:{_VALUE.pattern})\s*+(?=[,}}]))*+[\s,]*+\}}"
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*({_NOMINAL}|(?:numeric|real|integer|string|date)\b.*)", re.I
)
_NUMBER = re.compile(r"[-+]?(\d++\.?\d*+|\.\d++)(e[-+]?\d+)?", re.I | re.ASCII)
_QUOTES = "with quotes around any value that has a space"
_CAUSES = {
    "BadAttributeType": f"expected @attribute, a name, and then numeric, string, date or {{values}}, {_QUOTES}",
    "BadDataFormat": "a row needs one value for each attribute",
    "BadNominalValue": "a value is not among those that its attribute declares",
}


def is_arff(lines: Iterable[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and not line.startswith("%")), "")
    return bool(re.match(r"@relation(\s|$)", first, re.I))


def read_arff(origin: str, lines: Lines, allowance: Allowance) -> Parts:
    found = list(filter(None, map(_ATTRIBUTE.fullmatch, map(_uncommented, lines()))))
    names = filled_names([re.sub(r"\\(.)", r"\1", each[1][1:-1]) if each[1][0] in "'\"" else each[1] for each in found])
    is_string = [each[2].lower().startswith(("string", "date")) for each in found]
    allowance.spend(8 * len(names) * sum(line.lstrip().startswith("{") for line in lines()))  # sparse rows' zeros

    def parts() -> Iterator[Table]:
        rows = ((line, list(map(_cell, values, is_string))) for line, values in _rows(origin, lines()))
        for batch in batches(rows, lambda row: weight(row[1])):
            numbers, cells = zip(*batch, strict=True)
            columns = [text_column(column) for column in zip(*cells, strict=True)]
            yield Table(origin, names, columns, np.array(numbers), separator=" ")

    return parts


def _rows(origin: str, lines: Iterator[str]) -> Iterator[tuple[int, list[str | None]]]:
    """Each row's line and values."""
    import arff

    last = 0  # the line that the library took last
    text = (_respelled(_uncommented(line), last := number) for number, line in enumerate(lines, 1))
    try:
        for values in arff.load(text, return_type=arff.DENSE_GEN)["data"]:
            yield last, values
    except arff.ArffException as error:
        # The library's messages for a row quote it in a format string, which a percent sign breaks.
        cause = _CAUSES.get(type(error).__name__, f"expected @attribute lines, @data and rows, {_QUOTES}")
        raise UserError(f"{origin}, line {last}: this is not valid ARFF; {cause}") from None


def _respelled(line: str, number: int) -> str:
    """A line of the header as the library can read it. It refuses tabs and dates, and would round long numbers."""
    if not line.lower().startswith(("@attribute", "@relation")):
        return line
    if not (found := _ATTRIBUTE.fullmatch(line)):
        return "@relation r" if is_arff([line]) else "@attribute a unknown"
    # With a space among the values, the library's pattern can take hours.
    values = re.sub(r"\s", lambda space: f"\\u{ord(space[0]):04x}", ",".join(_VALUE.findall(found[2])))
    return f"@attribute a{number} " + (f"{{{values}}}" if found[2][0] == "{" else "string")


def _uncommented(line: str) -> str:
    return (found[0] if "%" in line and (found := _BEFORE_COMMENT.match(line)) else line).strip()


@lru_cache(maxsize=2**10)  # so that a sparse file's zeros are one object
def _cell(value: str | None, is_string: bool) -> str:
    return TypedNumber(value) if value and not is_string and _NUMBER.fullmatch(value) else value or ""
