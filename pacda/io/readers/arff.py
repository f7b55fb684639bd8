"""Weka's ARFF files, with dense or sparse rows."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from pacda.core.errors import UserError
from pacda.io.cells import TypedNumber
from pacda.io.limits import Allowance
from pacda.io.readers.parts import Lines, Parts, batches, weight
from pacda.io.table import Table, checked_names, text_column

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_BEFORE_COMMENT = re.compile(rf"""(?:[^%'"]++|{_QUOTED})*+(?=%)""")
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*(\{{.*\}}|(?:numeric|real|integer|string|date)\b.*)", re.I
)
_NUMBER = re.compile(r"[-+]?(\d++\.?\d*+|\.\d++)(e[-+]?\d+)?", re.I | re.ASCII)
_CAUSES = {
    "BadAttributeType": "expected @attribute, a name, and then numeric, string, date or {values}",
    "BadAttributeName": "an earlier attribute has this name",
    "BadDataFormat": "a row needs one value for each attribute",
    "BadNominalValue": "a value is not among those that its attribute declares",
}
_OTHER_CAUSE = "expected @attribute lines, @data and rows, with quotes around any value that has a space"


def is_arff(lines: Iterable[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and not line.startswith("%")), "")
    return bool(re.match(r"@relation(\s|$)", first, re.I))


def read_arff(origin: str, lines: Lines, allowance: Allowance) -> Parts:
    names = checked_names(origin, _decode(origin, lines)[0])
    allowance.spend(8 * len(names) * sum(line.lstrip().startswith("{") for line in lines()))  # sparse rows' zeros

    def parts() -> Iterator[Table]:
        for batch in batches(_decode(origin, lines)[1], lambda row: weight(row[1])):
            numbers, rows = zip(*batch, strict=True)
            columns = [text_column(column) for column in zip(*rows, strict=True)]
            yield Table(origin, names, columns, np.array(numbers), separator=" ")

    return parts


def _decode(origin: str, lines: Lines) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The attributes' names, and each row with its line."""
    import arff

    is_string: list[bool] = []

    class Decoder(arff.ArffDecoder):
        """The library's own reading of a header refuses tabs and dates, and can take hours over a list of values."""

        def _decode_relation(self, line: str) -> str:
            return ""

        def _decode_attribute(self, line: str) -> tuple[str, str | list[str]]:
            if not (found := _ATTRIBUTE.fullmatch(line)):
                raise arff.BadAttributeType
            name, kind = found.groups()
            is_string.append(kind.lower().startswith(("string", "date")))
            # Numbers are asked for as text, since the library would round long ones and cut an "integer" 1.5 to 1.
            return arff._unquote(name), arff._parse_values(kind[1:-1].strip()) if kind[0] == "{" else "STRING"

    @contextmanager
    def explaining() -> Iterator[None]:
        try:
            yield
        except arff.ArffException as error:
            # The library's messages for a row quote it in a format string, which a percent sign breaks.
            cause = _CAUSES.get(type(error).__name__, _OTHER_CAUSE)
            raise UserError(f"{origin}, line {decoder._current_line}: this is not valid ARFF; {cause}") from None

    def rows() -> Iterator[tuple[int, list[str]]]:
        with explaining():
            for values in content["data"]:
                yield decoder._current_line, list(map(_cell, values, is_string))

    decoder = Decoder()
    with explaining():
        content = decoder.decode(map(_uncommented, lines()), return_type=arff.DENSE_GEN)
    return [name for name, _ in content["attributes"]], rows()


def _uncommented(line: str) -> str:
    return (found[0] if "%" in line and (found := _BEFORE_COMMENT.match(line)) else line).strip()


def _cell(value: str | None, is_string: bool) -> str:
    return "" if value is None else value if is_string else _typed(value)


@lru_cache(maxsize=2**10)  # so that a sparse file's zeros are one object
def _typed(value: str) -> str:
    return TypedNumber(value) if _NUMBER.fullmatch(value) else value
