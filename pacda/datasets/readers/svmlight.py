"""The svmlight format: `label index:value index:value … # comment`.

scikit-learn's reader refuses unsorted indices, words as labels and rows with no label, and names no line.
"""

import re

import numpy as np
from scipy import sparse

from pacda.datasets.table import Table, text_column
from pacda.domains import canonical
from pacda.errors import UserError

_MAX_INDEX = 10**8  # a linear model holds a weight for each
_FEATURE = re.compile(r"[0-9]+:[^\s:_]+")
_FEATURES = re.compile(rf"(?:{_FEATURE.pattern}(?:\s+|$))*+")
_ROW = re.compile(r"(?:(?P<label>[^\s:]+)(?:\s+|$))?(?:qid:\S+\s*)?(?P<features>.*)")


def read_svmlight(origin: str, text: list[str]) -> Table:
    """The indices are left as written, since only all of a task's files together show where they start."""
    labels, lines, rows = [], [], []
    for number, line in enumerate(text, start=1):
        if line := line.partition("#")[0].strip():
            try:
                label, pairs = _parse(line)
            except ValueError as error:
                raise UserError(f"{origin}, line {number}: {error}") from None
            labels.append(label)
            lines.append(number)
            rows.append(pairs)
    if not rows:
        raise UserError(f"{origin}: the file is empty; export it again")
    indices, values = np.concatenate(rows).T
    if not len(indices):
        raise UserError(f"{origin}: no row has a feature; svmlight rows look like `1 3:0.5 7:1.2`")
    indptr = np.cumsum([0, *map(len, rows)])
    X = sparse.csr_array((values.copy(), indices.astype(np.int64), indptr), (len(rows), int(indices.max()) + 1))
    return Table(origin, ["label"], [text_column(labels)], np.array(lines), False, 0, canonical(X), True, separator=" ")


def _parse(line: str) -> tuple[str, np.ndarray]:
    """A line's label, and its (index, value) pairs."""
    row = _ROW.fullmatch(line.replace("−", "-"))
    assert row is not None  # its last group takes whatever is left
    features = row["features"]
    try:
        if not _FEATURES.fullmatch(features):
            raise ValueError
        pairs = np.array(features.replace(":", " ").split(), dtype=float).reshape(-1, 2)
    except ValueError:
        word = next(word for word in features.split() if not _is_feature(word))
        raise ValueError(f"expected index:value with a number for each, not {word[:40]!r}") from None

    indices, values = pairs.T
    if not np.isfinite(values).all():
        raise ValueError(f"feature {indices[~np.isfinite(values)][0]:.0f} is not a finite number")
    if len(indices) and indices.max() > _MAX_INDEX:
        raise ValueError(f"feature index {indices.max():.0f} is above the limit of {_MAX_INDEX}")
    ordered = np.sort(indices)
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise ValueError(f"feature {repeated[0]:.0f} is given twice")
    return row["label"] or "", pairs


def _is_feature(word: str) -> bool:
    return bool(_FEATURE.fullmatch(word)) and _number(word.partition(":")[2]) is not None


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
