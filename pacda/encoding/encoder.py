"""From a user's tables to features."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pacda.core.errors import UserError
from pacda.core.problem import FeatureInfo, Problem
from pacda.core.rows import side_by_side
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.encoding.embedding import Embedding
from pacda.encoding.features import Category, SparseScaling
from pacda.encoding.numbers import Date, Duration, Number
from pacda.encoding.text import CHARACTERS, Text
from pacda.io.cells import category, show_number, to_number
from pacda.io.matching import Schema
from pacda.io.table import Table

Feature = Number | Category | Text | Date | Embedding
CODE_LENGTH = 24


@stored("Encoder", "schema features matrix constants")
@dataclass(frozen=True)
class Encoder:
    """The fitted preprocessing: `features` for a table's columns, or `matrix` for a sparse format."""

    schema: Schema
    features: list[Feature]
    matrix: SparseScaling | None = None
    constants: Sequence[int] = ()
    """The columns that were left out for being the same in every row. In later batches they may come to vary."""

    def encode(self, table: Table) -> Matrix:
        if self.matrix:
            return self.matrix.encode(table)
        if table.matrix is not None:
            raise UserError(f"{table.origin} is a sparse matrix, but the source was a table; give both in one format")
        positions = self._positions_in(table, self.positions)
        blocks = [feature.encode(table, positions[feature.position]) for feature in self.features]
        return side_by_side(blocks or [np.empty((len(table), 0))])

    def constant_codes(self, table: Table) -> np.ndarray:
        """A sum of random codes, one for each value in the `constants`. Of a number, only the sign counts."""
        codes, positions = np.zeros((len(table), CODE_LENGTH)), self._positions_in(table, self.constants)
        for own in self.constants:
            rows, cells = pd.factorize(table.columns[positions[own]], use_na_sentinel=False)
            values = (category(cell if isinstance(cell, str) else show_number(cell)) for cell in cells.tolist())
            tokens = (value if (number := to_number(value)) is None else np.sign(number) + 0 for value in values)
            digests = (hashlib.sha256(f"{own} {token}".encode(errors="replace")).digest() for token in tokens)
            codes += np.array([[byte % 2 - 0.5 for byte in digest[:CODE_LENGTH]] for digest in digests])[rows]
        return codes * np.sqrt(2 / CODE_LENGTH)

    def _positions_in(self, table: Table, needed: Sequence[int]) -> dict[int, int]:
        positions = self.schema.match(table)
        if missing := [self.schema.names[own] for own in needed if own not in positions]:
            raise UserError(
                f"{table.origin} lacks columns that the model needs: {', '.join(missing[:10])}; add them, with a header"
            )
        return positions

    def encoded(self, problem: Problem) -> Problem:
        """A problem of features, from one whose parts are tables."""
        return replace(problem.mapped(self.encode).pooled(), feature_info=self.feature_info)

    @property
    def feature_info(self) -> FeatureInfo | None:
        """None for a sparse format, which does not say what its features are."""
        made = [pair for each in self.features for pair in each.outputs(self.schema.names[each.position])]
        return FeatureInfo([name for name, _ in made], np.array([kind for _, kind in made], np.int8)) if made else None

    @property
    def positions(self) -> list[int]:
        """The positions of the source's columns that it reads."""
        return sorted({each.position for each in self.features})

    def without_dates(self, X: Matrix) -> Matrix:
        """Encoded rows without the features of dates, in which two files are expected to differ."""
        widths = [len(each.outputs("")) for each in self.features]
        kept = np.flatnonzero(np.repeat([not isinstance(each, Date) for each in self.features], widths))
        return X[:, kept] if 0 < len(kept) < X.shape[1] else X

    def feature_name(self, feature: int) -> str:
        """The name of a sparse format's feature, with the file's own index."""
        assert self.matrix is not None
        column = feature if self.matrix.columns is None else self.matrix.columns[feature]
        return f"feature {self.matrix.base + column}"

    def describe(self) -> str:
        if self.matrix:
            scaling = "rows scaled to one length" if self.matrix.centre is None else "standardised"
            return f"{self.matrix.width:,} features, {scaling}"
        parts = []
        kinds = {Number: "numbers", Duration: "durations", Date: "dates", Category: "categories", Text: "text"}
        for kind, word in kinds.items():
            used = sorted({each.position for each in self.features if type(each) is kind})
            names = [self.schema.names[position] for position in used]
            if names:
                listed = self.schema.has_header and len(names) <= 12
                parts.append(f"{word}: {', '.join(names) if listed else f'{len(names):,} columns'}")
        characters = any(isinstance(each, Text) and each.unit == CHARACTERS for each in self.features)
        described = "; ".join(parts) + " (also by its characters, since the files share few words)" * characters
        encoders = dict.fromkeys(each.encoder for each in self.features if isinstance(each, Embedding))
        embedded = (f"{'images' if each.for_images else 'text'} as embeddings by {each.name}" for each in encoders)
        return "; ".join(filter(None, [described, *embedded]))
