"""What a column's text cells show about its decimal mark."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from pacda.io.cells import to_number, untyped

# Most numbers look like this, and only three digits after the point could be thousands.
_SURELY_POINT = re.compile(r"-?\d+\.(\d\d?|\d{4,})(e[-+]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class Notation:
    """Evidence of a column's decimal mark. Adding that of its parts gives that of the whole column."""

    marks: Counter[str] = field(default_factory=Counter)
    """For each mark, the number of cells that only it can read."""
    doubt: tuple[int, str] | None = None
    """The line and the text of the first cell that each mark reads in its own way, such as 1,234."""
    has_integers: bool = False

    @classmethod
    def of(cls, column: np.ndarray, lines: np.ndarray) -> "Notation":
        if column.dtype.kind == "f":
            return cls()
        texts, doubt, has_integers = untyped(column), None, False
        marks: Counter[str] = Counter()
        for text, count in Counter(texts).items():
            if "." not in text and "," not in text:
                has_integers = has_integers or text.strip().isdecimal()
            elif _SURELY_POINT.fullmatch(text):
                marks["."] += count
            elif (point := to_number(text, ".")) != (comma := to_number(text, ",")):
                if point is None or comma is None:
                    marks["," if point is None else "."] += count
                elif doubt is None:
                    doubt = int(lines[texts.index(text)]), text
        return cls(marks, doubt, has_integers)

    def __add__(self, later: "Notation") -> "Notation":
        return Notation(self.marks + later.marks, self.doubt or later.doubt, self.has_integers or later.has_integers)
