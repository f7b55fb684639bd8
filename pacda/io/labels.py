"""Class labels, with the different spellings of a class merged."""

import logging
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pacda.core.errors import UserError, unknown
from pacda.core.stored import stored
from pacda.io.cells import ListCell, category, to_number
from pacda.io.table import Table

logger = logging.getLogger(__name__)
ONE_CLASS = "the label is a list, but a row has one class; keep one of its values, or fit a model for each"
_MOST_GRADES = 10  # a label with more different numbers may be a measurement
_WRITTEN_LIST = re.compile(r"""(frozenset\()?\{[^:,]*,|\[(['"]).*?\2,? ?['"]""")  # a set, or a list of words


@stored("Classes", "names are_text")
@dataclass(frozen=True)
class Classes:
    """Each class in its commonest spelling. Numbers come first, in order, and then words."""

    names: list[str]
    are_text: bool = False
    """Whether a DataFrame held them as strings, which they then stay, even if they spell numbers."""

    @classmethod
    def of(cls, table: Table, position: int, others: Sequence[tuple[Table, int]] = ()) -> "Classes":
        """From a table's column, and from those of any `others`."""
        spellings: dict[str, Counter[str]] = {}
        for each, at in [(table, position), *others]:
            for key, text in zip(_labels(each, at), each.texts(at), strict=True):
                if key:
                    spellings.setdefault(key, Counter())[text.strip()] += 1
            if each.is_folder:
                _check_subfolders(set(each.texts(at)), each.origin)
        keys = sorted(spellings, key=lambda key: (to_number(key) is None, to_number(key) or 0, key))
        column = f"{table.origin}, column {table.names[position]!r}"
        if len(keys) < 2:
            found = f"only the class {next(iter(spellings[keys[0]]))!r}" if keys else "no label"
            if "na" in map(str.lower, table.texts(position)):
                found += " (NA means that a label is missing)"
            raise UserError(f"{column} has {found}. Add rows of another, or check that the source comes first.")
        numbers, rows = list(map(to_number, keys)), [spellings[key].total() for key in keys]
        if None not in numbers and len(keys) > _MOST_GRADES:
            continuous = f"{column} has {len(keys)} different numbers, so it looks continuous. pacda classifies"
            if min(rows) == 1 or any((number or 0) % 1 for number in numbers):
                raise UserError(
                    f"{continuous}, and this holds no classes: cut it into classes, or name another with --label"
                )
            if len(keys) > 2 * _MOST_GRADES:
                logger.warning("%s, so each number is a class of its own.", continuous)
        if len(keys) > _MOST_GRADES and 2 * len(keys) > sum(rows):
            raise UserError(f"{column} has {len(keys)} values, so it holds no classes; name another with --label")
        return cls([spellings[key].most_common(1)[0][0] for key in keys])

    def number(self, name: object) -> int:
        """A class's number, from any spelling of its name."""
        keys = list(map(category, self.names))
        if (key := category(str(name))) not in keys:
            raise UserError(unknown("class", name, self.names))
        return keys.index(key)

    def codes(self, table: Table, position: int) -> np.ndarray:
        """Each row's class number. It is −1 for no label, and the number of classes for an unknown one."""
        known = {category(name): code for code, name in enumerate(self.names)} | {"": -1}
        return np.array([known.get(key, len(self.names)) for key in _labels(table, position)], dtype=np.int64)

    @property
    def values(self) -> np.ndarray:
        """The names as numbers or booleans if all are, and otherwise as they are."""
        keys = list(map(category, self.names))
        if [name.lower() for name in self.names] == ["false", "true"]:
            return np.array([False, True])
        if self.are_text or any(to_number(key) is None for key in keys):
            return np.array(self.names)
        if not all(key.removeprefix("-").isdecimal() for key in keys):
            return np.array(list(map(to_number, keys)))
        whole = list(map(int, keys))  # a float would round a long code
        return np.array(whole if max(map(abs, whole)) < 2**63 else self.names)


def _check_subfolders(names: set[str], origin: str) -> None:
    """Two spellings in a table are one class, but whoever made two subfolders may well mean two, such as A and a."""
    first: dict[str, str] = {}
    for name in sorted(names):
        if (key := category(name)) and (other := first.setdefault(key, name)) != name:
            logger.warning(
                "%s: the subfolders %r and %r count as one class; rename one to part them.", origin, other, name
            )


def _labels(table: Table, position: int) -> list[str]:
    """A column's categories. An infinity is the result of a failed calculation, and never a class."""
    table.check_name(position)
    texts = table.texts(position)
    for _, text in dict.fromkeys(zip(map(type, texts), texts, strict=True)):
        if isinstance(text, ListCell) or _WRITTEN_LIST.match(text):
            raise UserError(f"{table.where(texts.index(text), position)}: {ONE_CLASS}")
        if math.isinf(to_number(category(text)) or 0):
            place = table.where(texts.index(text), position)
            raise UserError(f"{place}: the label is infinite; give the row's class, or leave the cell empty")
    return table.names_in(position)
