"""The svmlight format: `label index:value index:value … # comment`.

scikit-learn's reader refuses unsorted indices, words as labels and rows with no label, and names no line.
"""

import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from pacda.domains import canonical
from pacda.errors import UserError
from pacda.files import read_lines

Label = float | str
_MAX_INDEX = 10**8  # a linear model holds a weight for each
_FEATURE = re.compile(r"[0-9]+:[^\s:_]+")
_FEATURES = re.compile(rf"(?:{_FEATURE.pattern}(?:\s+|$))*+")
_ROW = re.compile(r"(?:(?P<label>[^\s:]+)(?:\s+|$))?(?:qid:\S+\s*)?(?P<features>.*)")


@dataclass(frozen=True)
class Sample:
    """A file's rows, with each one's label (None where it has none) and line number."""

    path: Path
    X: sparse.csr_array
    labels: list[Label | None]
    lines: list[int]

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.path.read_bytes()).hexdigest()


def read_svmlight(paths: Sequence[Path]) -> list[Sample]:
    """Read files together, so that they share one index base and one width."""
    samples = [_read(path) for path in paths]
    base = 0 if any((sample.X.indices == 0).any() for sample in samples) else 1
    width = max(sample.X.shape[1] for sample in samples) - base
    return [
        replace(sample, X=canonical(sparse.csr_array((X.data, X.indices - base, X.indptr), (X.shape[0], width))))
        for sample in samples
        for X in [sample.X]
    ]


def _read(path: Path) -> Sample:
    labels, lines, rows = [], [], []
    for number, line in enumerate(read_lines(path), start=1):
        if line := line.partition("#")[0].strip():
            try:
                label, pairs = _parse(line)
            except ValueError as error:
                raise UserError(f"{path}, line {number}: {error}") from None
            labels.append(label)
            lines.append(number)
            rows.append(pairs)
    if not rows:
        raise UserError(f"{path}: the file has no rows")
    indices, values = np.concatenate(rows).T
    if not len(indices):
        raise UserError(f"{path}: no row has a feature; svmlight rows look like `1 3:0.5 7:1.2`")
    indptr = np.cumsum([0, *map(len, rows)])
    X = sparse.csr_array((values.copy(), indices.astype(np.int64), indptr), (len(rows), int(indices.max()) + 1))
    return Sample(path, X, labels, lines)


def _parse(line: str) -> tuple[Label | None, np.ndarray]:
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
    return _label(row["label"]), pairs


def _is_feature(word: str) -> bool:
    return bool(_FEATURE.fullmatch(word)) and _number(word.partition(":")[2]) is not None


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _label(text: str | None) -> Label | None:
    """One value for each way to write a label: 1, +1 and 1.0 are the same, and so are Yes and yes."""
    if text is None or text == "?":
        return None
    number = _number(text)
    return text.casefold() if number is None else None if math.isnan(number) else number
