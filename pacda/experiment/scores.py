"""A final model's output on each scored row, packed small enough to commit."""

import base64
import zlib

import numpy as np
from pydantic import BaseModel, PositiveFloat, PositiveInt

_CLASS, _SCORE = np.dtype("<u2"), np.dtype("<f2")


class Scores(BaseModel):
    """Each array is deflated and then in base 64. Rows are in the order of the task's."""

    labels: str
    predictions: str
    values: str | None = None
    """Half-precision scores over `scale`: for the second of two classes, or else a column for each class."""
    scale: PositiveFloat = 1.0
    n_columns: PositiveInt = 1

    @classmethod
    def of(cls, labels: np.ndarray, predictions: np.ndarray, values: np.ndarray | None) -> "Scores":
        scores = cls(labels=_packed(labels, _CLASS), predictions=_packed(predictions, _CLASS))
        if values is not None:
            # The largest is near the top of half precision, which leaves the most room for small ones.
            scores.scale = float(np.abs(values[np.isfinite(values)]).max(initial=0)) / 2**15 or 1.0
            scores.n_columns = values.size // len(labels)
            scores.values = _packed(np.clip(values / scores.scale, -60_000, 60_000), _SCORE)
        return scores

    def unpacked(self, n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The class numbers, true and predicted, and any scores. Raises ValueError if they are damaged."""
        if n_rows < 1:
            raise ValueError("no rows")
        labels, predictions = (_unpacked(text, _CLASS, n_rows).astype(int) for text in (self.labels, self.predictions))
        if self.values is None:
            return labels, predictions, None
        values = _unpacked(self.values, _SCORE, n_rows * self.n_columns).astype(float) * self.scale
        if np.isnan(values).any() or labels.max() >= max(self.n_columns, 2):
            raise ValueError("a class has no score")
        return labels, predictions, values if self.n_columns == 1 else values.reshape(n_rows, self.n_columns)


def _packed(array: np.ndarray, kind: np.dtype) -> str:
    return base64.b64encode(zlib.compress(array.astype(kind).tobytes(), 9)).decode()


def _unpacked(text: str, kind: np.dtype, size: int) -> np.ndarray:
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(text), size * kind.itemsize + 1)
    except (zlib.error, OverflowError) as error:
        raise ValueError(str(error)) from None
    return np.frombuffer(content, kind).reshape(size)
