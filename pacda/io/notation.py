"""What a column's text cells show about its decimal mark, and about the order in its dates."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from pacda.io.cells import is_no_number, to_number, untyped
from pacda.io.times import day_comes_first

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
    day_first: Counter[bool] = field(default_factory=Counter)
    """The numbers of dates that show their day to be first, and last."""
    commonest: tuple[str, ...] = ()
    """Each part's commonest text, which shows what the rest of the column holds."""

    @classmethod
    def of(cls, column: np.ndarray, lines: np.ndarray) -> "Notation":
        if column.dtype.kind == "f":
            return cls()
        texts, doubt, has_integers = untyped(column), None, False
        marks: Counter[str] = Counter()
        for text, count in (counts := Counter(texts)).items():
            if "." not in text and "," not in text:
                has_integers = has_integers or text.strip().isdecimal()
            elif _SURELY_POINT.fullmatch(text):
                marks["."] += count
            elif (point := to_number(text, ".")) != (comma := to_number(text, ",")):
                if point is None or comma is None:
                    marks["," if point is None else "."] += count
                elif doubt is None:
                    doubt = int(lines[texts.index(text)]), text
        orders = Counter(order for text, n in counts.items() for order in [day_comes_first(text)] * n)
        day_first = Counter({order: n for order, n in orders.items() if order is not None})
        commonest = islice((text for text, _ in counts.most_common() if not is_no_number(text)), 1)
        return cls(marks, doubt, has_integers, day_first, tuple(commonest))

    def __add__(self, later: "Notation") -> "Notation":
        doubt, has_integers = self.doubt or later.doubt, self.has_integers or later.has_integers
        day_first, commonest = self.day_first + later.day_first, dict.fromkeys(self.commonest + later.commonest)
        return Notation(self.marks + later.marks, doubt, has_integers, day_first, tuple(commonest))
