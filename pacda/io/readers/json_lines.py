"""JSON: an object on each line, or one list of objects."""

import json
import re
from collections.abc import Iterator

from pacda.core.errors import UserError
from pacda.io.readers.parts import batches, weight
from pacda.io.readers.records import fields_of, of_fields
from pacda.io.table import Table

_BETWEEN = re.compile("[ \t\n,\ufeff]*")


def read_json(origin: str, lines: Iterator[str]) -> Iterator[Table]:
    rows = ((line, fields_of(origin, line, record)) for line, record in _records(_Cursor(origin, lines)))
    for batch in batches(rows, lambda row: weight(row[1].keys()) + weight(row[1].values())):
        yield of_fields(origin, [fields for _, fields in batch], (line for line, _ in batch))


def _records(cursor: "_Cursor") -> Iterator[tuple[int, object]]:
    """Each record with its line number, or with its position in the list."""
    if not cursor.skip("["):
        while cursor.advance():
            yield cursor.line, cursor.value()
        return
    place = 0
    while not cursor.skip("]"):
        yield (place := place + 1), cursor.value()
    if cursor.advance():
        raise UserError(f"{cursor.origin}, line {cursor.line}: expected one list, or an object on each line")


class _Cursor:
    """A place in a text, of which only the lines of the current value are held."""

    def __init__(self, origin: str, lines: Iterator[str]) -> None:
        self.origin, self.line = origin, 1
        self._lines, self._text, self._at = lines, next(lines), 0
        self._decoder = json.JSONDecoder()

    def advance(self) -> bool:
        """Go to the next value or bracket, if there is one."""
        while True:
            gap = _BETWEEN.match(self._text, self._at)
            self._move(gap.end() if gap else self._at)
            if self._at < len(self._text):
                return True
            if not self._extend():
                return False

    def skip(self, bracket: str) -> bool:
        found = self.advance() and self._text[self._at] == bracket
        self._at += found
        return found

    def value(self) -> object:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
                self._move(end)
                return value
            except json.JSONDecodeError as error:
                if error.pos < len(self._text) or not self._extend():
                    self._move(error.pos)
                    cause = f"this is not valid JSON ({error.msg})"
                    break
            except (RecursionError, ValueError):
                cause = "the JSON is nested too deeply, or has too long a number"
                break
        raise UserError(f"{self.origin}, line {self.line}: {cause}")

    def _move(self, to: int) -> None:
        self.line, self._at = self.line + self._text.count("\n", self._at, to), to

    def _extend(self) -> bool:
        """Take more lines. Doubling the text keeps the retries of a long value cheap."""
        pieces, added = [self._text[self._at :]], 0
        for line in self._lines:
            pieces.append(line)
            if (added := added + len(line) + 1) > len(pieces[0]):
                break
        if added:
            self._text, self._at = "\n".join(pieces), 0
        return added > 0
