"""A uniform random sample of a file's rows, in memory that does not grow with them."""

import numpy as np

from pacda.io.readers.parts import joined, rows_in_part
from pacda.io.table import Table

_FEWEST_ROWS, _MOST_ROWS = 1000, 10_000  # in the sample; the wider the table, the fewer


class Reservoir:
    """A uniform random sample of a file's rows, in memory that does not grow with them.

    Each row gets a random key and the smallest keys stay, so the sample does not depend on how the file is cut.
    """

    table: Table

    def __init__(self) -> None:
        self.n_rows = 0
        self.rows = np.empty(0, int)
        """The sample's places in the file."""
        self._keys, self._random = np.empty(0), np.random.default_rng(0)

    def add(self, part: Table) -> "Reservoir":
        size = int(np.clip(rows_in_part(len(part.names)), _FEWEST_ROWS, _MOST_ROWS))
        keys = np.r_[self._keys, self._random.random(len(part))]
        kept, n_old = np.sort(np.argsort(keys)[:size]), len(self._keys)
        old, new = kept[kept < n_old], kept[kept >= n_old] - n_old
        self.table = joined([self.table.take(old), part.take(new)]) if n_old else part.take(new)
        self._keys, self.rows = keys[kept], np.r_[self.rows[old], self.n_rows + new]
        self.n_rows += len(part)
        return self
