"""Columns of categories, and the features of a sparse format."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from pacda.core.errors import UserError
from pacda.core.problem import Kind
from pacda.core.rows import canonical
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.encoding.numbers import centre_and_spread, standardised
from pacda.io.table import Table

SPARSE_NORM = 3.0
"""The length of a text's or a sparse row's vector. At 1, the intercept's feature would outweigh all its words."""
_MOST_DENSE_LEVELS = 50  # a category with more values is encoded as a sparse matrix
_MOST_DENSE_COLUMNS = 10_000  # a wider sparse matrix is never made dense
_MOST_COLUMNS_KEPT = 2**22  # a wider one keeps only the columns in use


@stored("Category", "position levels counts")
@dataclass(frozen=True)
class Category:
    """A feature for each value that training had twice, "missing" included. Any other value has none."""

    position: int
    levels: list[str]
    counts: list[int]

    @classmethod
    def fit(cls, position: int, values: Sequence[str]) -> "Category":
        repeated = sorted((level, count) for level, count in Counter(values).items() if count > 1)
        return cls(position, [level for level, _ in repeated], [count for _, count in repeated])

    def encode(self, table: Table, position: int) -> Matrix:
        index = {level: k for k, level in enumerate(self.levels)}
        codes = np.fromiter(map(index.get, table.categories(position), repeat(-1)), int, len(table))
        known = codes >= 0
        rows = sparse.csr_array(
            (np.ones(known.sum()), codes[known], np.r_[0, known.cumsum()]), (len(table), len(index))
        )
        return rows.toarray() if len(index) <= _MOST_DENSE_LEVELS else rows

    def outputs(self, column: str) -> list[tuple[str, Kind]]:
        return [(f"{column} is {level or 'missing'}", Kind.INDICATOR) for level in self.levels]

    def average(self) -> np.ndarray:
        """Zeros where there are many levels, so that the rows stay sparse."""
        return np.array(self.counts) / sum(self.counts) * (len(self.levels) <= _MOST_DENSE_LEVELS)

    @property
    def order(self) -> tuple[object, ...]:
        return 1, self.levels, self.counts


@stored("Matrix", "base width centre spread columns")
@dataclass(frozen=True)
class SparseScaling:
    """A sparse format's features. Rows are scaled to one length, or standardised if they are mostly non-zero."""

    base: int
    width: int
    centre: np.ndarray | None = None
    spread: np.ndarray | None = None
    columns: np.ndarray | None = None
    """Of a very wide matrix, the columns in use. The others are dropped, so that nothing is allocated by width."""

    def __post_init__(self) -> None:
        if self.base not in (0, 1) or not isinstance(self.base, int):
            raise ValueError("indices start at 0 or at 1")
        # A model file could otherwise claim any width, and have rows allocated by it.
        if self.centre is not None and self.centre.shape != (self.width,):
            raise ValueError("the features' means do not match their number")

    @classmethod
    def spanning(cls, tables: Sequence[Table]) -> "SparseScaling":
        """One width and one index base, which is 0 if any file uses index 0."""
        base = int(all(table.indexed_from_either and not (table.matrix.indices == 0).any() for table in tables))
        width = max(table.matrix.shape[1] for table in tables) - base
        if width <= _MOST_COLUMNS_KEPT:
            return cls(base, width)
        used = np.unique(np.concatenate([np.unique(table.matrix.indices) for table in tables])) - base
        return cls(base, width, columns=used if len(used) else np.arange(1))

    @classmethod
    def fit(cls, tables: Sequence[Table]) -> "SparseScaling":
        shape = cls.spanning(tables)
        n_filled, n_cells = sum(table.matrix.nnz for table in tables), shape.width * sum(map(len, tables))
        if shape.width > _MOST_DENSE_COLUMNS or 2 * n_filled < n_cells:
            return shape
        rows = np.vstack([shape.resized(table).toarray() for table in tables])
        return cls(shape.base, shape.width, *centre_and_spread(rows))

    def resized(self, table: Table) -> sparse.csr_array:
        """A table's matrix with the training files' columns, unscaled."""
        if table.matrix is None:
            raise UserError(f"{table.origin} is a table, but the source was a sparse matrix; give both in one format")
        X, base = table.matrix, self.base * table.indexed_from_either
        if base and (X.indices == 0).any():
            raise UserError(
                f"{table.origin} has a feature 0, but the training files' indices start at 1; number them alike"
            )
        if not table.indexed_from_either and X.shape[1] != self.width:
            raise UserError(f"{table.origin} has {X.shape[1]} features, where {self.width} are expected")
        if self.columns is None:
            shape = len(table), max(X.shape[1], self.width)
            X = sparse.csr_array((X.data.copy(), X.indices - base, X.indptr.copy()), shape)
            X.resize(len(table), self.width)
            return X
        positions = np.searchsorted(self.columns, X.indices - base).clip(max=len(self.columns) - 1)
        values = X.data * (self.columns[positions] == X.indices - base)
        X = sparse.csr_array((values, positions, X.indptr.copy()), (len(table), len(self.columns)))
        X.eliminate_zeros()
        return canonical(X)

    def encode(self, table: Table) -> Matrix:
        X = self.resized(table)
        if self.centre is not None and self.spread is not None:
            return standardised(X.toarray(), self.centre, self.spread)
        X = normalize(X, copy=False)
        X.data *= SPARSE_NORM
        return X
