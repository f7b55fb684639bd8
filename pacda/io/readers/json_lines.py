"""JSON: an object on each line, or one list of objects."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice

from pacda.core.errors import UserError
from pacda.io.readers.parts import batches, weight
from pacda.io.readers.records import flattened, of_fields
from pacda.io.table import Table

_BETWEEN = re.compile("[][ \t\n,\ufeff]*")


def read_json(origin: str, lines: Iterator[str]) -> Iterator[Table]:
    rows = ((line, list(flattened(f"{origin}, line {line}", "", record))) for line, record in _records(origin, lines))
    for batch in batches(rows, lambda row: weight(list(chain(*row[1])))):
        yield of_fields(origin, [fields for _, fields in batch], (line for line, _ in batch))


def _records(origin: str, lines: Iterator[str]) -> Iterator[tuple[int, object]]:
    """Each record with its line number, or with its position in the list. Only its own lines are held."""
    decoder, text, at, line, n_open, place = json.JSONDecoder(), next(lines), 0, 1, 0, 0
    while True:
        gap = found[0] if (found := _BETWEEN.match(text, at)) else ""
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
