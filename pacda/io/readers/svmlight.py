"""The svmlight format: `label index:value index:value … # comment`.

scikit-learn's reader refuses unsorted indices, words as labels and rows with no label, and names no line.
"""

import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pacda.core.errors import UserError
from pacda.core.rows import canonical
from pacda.io.limits import MAX_INDEX
from pacda.io.readers.parts import batches, weight
from pacda.io.table import Table, text_column

_FEATURE = np.dtype([("index", np.uint64), ("value", np.float64)])


class _Row(NamedTuple):
    line: int
    label: str
    features: list[str]


def read_svmlight(origin: str, lines: Iterable[str]) -> Iterator[Table]:
    """The indices are left as written, since only all of a task's files together show where they start."""
    has_rows = has_features = False
    blank: list[int] = []
    for rows in batches(_rows(lines, blank), lambda row: weight(row.features)):
        try:
            X = _matrix(rows)
        except ValueError:
            raise UserError(f"{origin}, {next(_faults(rows))}") from None
        has_rows, has_features = True, has_features or X.nnz > 0
        labels, numbers = text_column(row.label for row in rows), np.array([row.line for row in rows])
        table = Table(origin, ["label"], [labels], numbers, False, 0, X, True, separator=" ")
        if blank and blank[0] < rows[-1].line and not any(labels):
            notice = f"{origin}: blank lines, such as line {blank[0]}, are no rows. Write a row with no feature as `0`."
            table = replace(table, notices=(notice,))
        yield table
    if not has_rows:
        raise UserError(f"{origin}: the file is empty; export it again")
    if not has_features:
        raise UserError(f"{origin}: no row has a feature; svmlight rows look like `1 3:0.5 7:1.2`")


def _rows(lines: Iterable[str], blank: list[int]) -> Iterator[_Row]:
    """The first blank line's number goes in `blank`."""
    for number, line in enumerate(lines, start=1):
        if not blank and not line.strip():
            blank.append(number)
        if words := line.partition("#")[0].replace("−", "-").split():
            label = "" if ":" in words[0] else sys.intern(words.pop(0))
            yield _Row(number, label, words[1:] if words and words[0].startswith("qid:") else words)


def _faults(rows: list[_Row]) -> Iterator[str]:
    """Rows are parsed together for speed, and one by one only to say what is wrong."""
    for row in rows:
        try:
            _matrix([row])
        except ValueError as error:
            yield f"line {row.line}: {next(_bad_words(row.features), error)}"


def _bad_words(words: list[str]) -> Iterator[str]:
    for word in words:
        if (index := word.partition(":")[0]).isdecimal() and float(index) > MAX_INDEX:
            yield f"feature index {index[:40]} is above the limit of {MAX_INDEX:,}"
        try:
            _features([word])
        except ValueError:
            yield f"expected index:value with a number for each, not {word[:40]!r}"


def _features(words: list[str]) -> np.ndarray:
    # NumPy 2.2 only warns of a fraction in an index, unless the warning is an error.
    with warnings.catch_warnings(action="error", category=DeprecationWarning):
        return np.loadtxt(words, _FEATURE, None, ":", ndmin=1) if words else np.empty(0, _FEATURE)


def _matrix(rows: list[_Row]) -> sparse.csr_array:
    features = _features(list(chain.from_iterable(row.features for row in rows)))
    indices, values = features["index"], features["value"].copy()
    if (highest := int(indices.max(initial=0))) > MAX_INDEX:
        raise ValueError("a feature index is above the limit")
    if not np.isfinite(values).all():
        raise ValueError(f"feature {indices[~np.isfinite(values)][0]} is not a finite number")
    indptr = np.cumsum([0, *(len(row.features) for row in rows)], dtype=np.int32)
    X = canonical(sparse.csr_array((values, indices.astype(np.int32), indptr), (len(rows), highest + 1)))
    if X.nnz < len(values):
        distinct, counts = np.unique(indices, return_counts=True)
        raise ValueError(f"feature {distinct[counts > 1][0]} is given twice")
    return X
