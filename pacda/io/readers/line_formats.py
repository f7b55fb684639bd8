"""The text formats other than CSV, each read a few lines at a time: JSON, svmlight and ARFF."""

import json
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pacda.core.errors import UserError
from pacda.core.rows import canonical
from pacda.io.cells import TypedNumber
from pacda.io.files import MAX_INDEX, Allowance
from pacda.io.readers.in_memory import flattened, of_fields
from pacda.io.readers.parts import Lines, Parts, batches, row_bytes
from pacda.io.table import Table, filled_names, text_column

_BETWEEN_JSON_RECORDS = re.compile("[][ \t\n,\ufeff]*")

_SVMLIGHT_PAIR = np.dtype([("index", np.uint64), ("value", np.float64)])

# ARFF
_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_VALUE = re.compile(rf"""{_QUOTED}|[^\s,{{}}'"]++""")
_BEFORE_COMMENT = re.compile(rf"""(?:[^%'"]++|{_QUOTED})*+(?=%)""")
_NOMINAL = rf"\{{(?:[\s,]*+(?:{_VALUE.pattern})\s*+(?=[,}}]))*+[\s,]*+\}}"
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]++)\s*({_NOMINAL}|(?:numeric|real|integer|string|date)\b.*)", re.I
)
_ARFF_NUMBER = re.compile(r"[-+]?(\d++\.?\d*+|\.\d++)(e[-+]?\d+)?", re.I | re.ASCII)
_QUOTES = "with quotes around any value that has a space"
_ARFF_FAULTS = {
    "BadAttributeType": f"expected @attribute, a name, and then numeric, string, date or {{values}}, {_QUOTES}",
    "BadDataFormat": "a row needs one value for each attribute",
    "BadNominalValue": "a value is not among those that its attribute declares",
}


def read_json(origin: str, lines: Iterator[str]) -> Iterator[Table]:
    """An object on each line, or one list of objects."""
    rows = (
        (line, list(flattened(f"{origin}, line {line}", "", record))) for line, record in _json_records(origin, lines)
    )
    for batch in batches(rows, lambda row: row_bytes(list(chain(*row[1])))):
        yield of_fields(origin, [fields for _, fields in batch], (line for line, _ in batch))


def _json_records(origin: str, lines: Iterator[str]) -> Iterator[tuple[int, object]]:
    """Each record with its line number, or with its position in the list. Only its own lines are held."""
    decoder, text, at, line, n_open, place = json.JSONDecoder(), next(lines), 0, 1, 0, 0
    while True:
        gap = found[0] if (found := _BETWEEN_JSON_RECORDS.match(text, at)) else ""
        at, line, n_open = at + len(gap), line + gap.count("\n"), n_open + gap.count("[") - gap.count("]")
        try:
            record, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            # Doubling the text keeps the retries of a long record cheap.
            if error.pos == len(text) and (more := list(islice(lines, 1 + text.count("\n", at)))):
                text, at = "\n".join([text[at:], *more]), 0
                continue
            if at == len(text) and not n_open:
                return
            line += text.count("\n", at, error.pos)
            raise UserError(f"{origin}, line {line}: this is not valid JSON ({error.msg})") from None
        except (RecursionError, ValueError):
            raise UserError(f"{origin}, line {line}: the JSON is nested too deeply, or has too long a number") from None
        if not isinstance(record, dict):
            raise UserError(f'{origin}, line {line}: expected an object, such as {{"text": "…", "label": 1}}')
        yield (place := place + 1) if n_open else line, record
        at, line = end, line + text.count("\n", at, end)


class _SvmlightRow(NamedTuple):
    line: int
    label: str
    features: list[str]


def read_svmlight(origin: str, lines: Iterable[str]) -> Iterator[Table]:
    """Lines of `label index:value index:value … # comment`.

    The indices are left as written, since only all of a task's files together show whether they start at 0.
    scikit-learn's reader refuses unsorted indices, words as labels and rows with no label, and names no line.
    """
    has_features, blank = False, list[int]()
    for rows in batches(_svmlight_rows(lines, blank), lambda row: row_bytes(row.features)):
        if (X := _sparse_matrix(rows)) is None:
            faulty = next(row for row in rows if _sparse_matrix([row]) is None)
            raise UserError(f"{origin}, line {faulty.line}: {_svmlight_fault(faulty.features)}")
        has_features |= X.nnz > 0
        labels, numbers = text_column(row.label for row in rows), np.array([row.line for row in rows])
        table = Table(origin, ["label"], [labels], numbers, False, 0, X, True, separator=" ")
        if blank and blank[0] < rows[-1].line and not any(labels):
            table = table.noting(
                f"{origin}: blank lines, such as line {blank[0]}, are no rows. Write an empty row as `0`."
            )
        yield table
    if not has_features:
        raise UserError(f"{origin}: no row has a feature; svmlight rows look like `1 3:0.5 7:1.2`")


def _svmlight_rows(lines: Iterable[str], blank: list[int]) -> Iterator[_SvmlightRow]:
    """The rows, without comments and `qid:`. The number of the first blank line is appended to `blank`."""
    for number, line in enumerate(lines, start=1):
        if not blank and not line.strip():
            blank.append(number)
        if words := line.partition("#")[0].replace("−", "-").split():
            label = "" if ":" in words[0] else sys.intern(words.pop(0))
            yield _SvmlightRow(number, label, words[1:] if words and words[0].startswith("qid:") else words)


def _sparse_matrix(rows: list[_SvmlightRow]) -> sparse.csr_array | None:
    """None if any row has a fault. Rows are parsed together for speed, and one by one only to say what is wrong."""
    pairs = _parsed_pairs(list(chain.from_iterable(row.features for row in rows)))
    if pairs is None or (highest := int(pairs["index"].max(initial=0))) > MAX_INDEX:
        return None
    indices, values = pairs["index"].astype(np.int32), pairs["value"].copy()
    indptr = np.cumsum([0, *(len(row.features) for row in rows)], dtype=np.int32)
    X = canonical(sparse.csr_array((values, indices, indptr), (len(rows), highest + 1)))
    return X if X.nnz == len(values) and np.isfinite(values).all() else None


def _parsed_pairs(words: list[str]) -> np.ndarray | None:
    # NumPy 2.2 only warns of a fraction in an index, unless the warning is an error.
    with suppress(ValueError), warnings.catch_warnings(action="error", category=DeprecationWarning):
        return np.loadtxt(words, _SVMLIGHT_PAIR, None, ":", ndmin=1) if words else np.empty(0, _SVMLIGHT_PAIR)
    return None


def _svmlight_fault(words: list[str]) -> str:
    """What is wrong with the features of a row that `_sparse_matrix` refuses."""
    indices = Counter[int]()
    for word in words:
        if (index := word.partition(":")[0].lstrip("+")).isdecimal() and float(index) > MAX_INDEX:
            return f"feature index {index[:40]} is above the limit of {MAX_INDEX:,}"
        if (pair := _parsed_pairs([word])) is None or not np.isfinite(pair["value"]).all():
            return f"expected index:value with a finite number for each, not {word[:40]!r}"
        indices.update(pair["index"].tolist())
    return f"feature {indices.most_common(1)[0][0]} is given twice"


def is_arff(lines: Iterable[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and not line.startswith("%")), "")
    return bool(re.match(r"@relation(\s|$)", first, re.I))


def read_arff(origin: str, lines: Lines, allowance: Allowance) -> Parts:
    """Weka's format, with dense or sparse rows."""
    found = list(filter(None, map(_ATTRIBUTE.fullmatch, map(_uncommented, lines()))))
    names = filled_names([re.sub(r"\\(.)", r"\1", each[1][1:-1]) if each[1][0] in "'\"" else each[1] for each in found])
    is_string = [each[2].lower().startswith(("string", "date")) for each in found]
    allowance.spend(8 * len(names) * sum(line.lstrip().startswith("{") for line in lines()))  # sparse rows' zeros

    def parts() -> Iterator[Table]:
        rows = ((line, list(map(_arff_cell, values, is_string))) for line, values in _arff_rows(origin, lines()))
        for batch in batches(rows, lambda row: row_bytes(row[1])):
            numbers, cells = zip(*batch, strict=True)
            columns = [text_column(column) for column in zip(*cells, strict=True)]
            yield Table(origin, names, columns, np.array(numbers), separator=" ")

    return parts


def _arff_rows(origin: str, lines: Iterator[str]) -> Iterator[tuple[int, list[str | None]]]:
    """Each row's line and values."""
    import arff

    last = 0  # the line that the library took last
    text = (_respelled(_uncommented(line), last := number) for number, line in enumerate(lines, 1))
    try:
        for values in arff.load(text, return_type=arff.DENSE_GEN)["data"]:
            yield last, values
    except arff.ArffException as error:
        # The library's messages for a row quote it in a format string, which a percent sign breaks.
        cause = _ARFF_FAULTS.get(type(error).__name__, f"expected @attribute lines, @data and rows, {_QUOTES}")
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
def _arff_cell(value: str | None, is_string: bool) -> str:
    return TypedNumber(value) if value and not is_string and _ARFF_NUMBER.fullmatch(value) else value or ""
