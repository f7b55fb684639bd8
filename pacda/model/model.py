"""A fitted estimator together with the preprocessing and the classes of the files it was fitted on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.encoding.encoder import Encoder
from pacda.io.labels import Classes
from pacda.io.readers.in_memory import as_table
from pacda.io.table import Table


@dataclass(frozen=True)
class Model:
    """What `pacda fit` makes. Its methods take a file's path, a DataFrame or a matrix, with the source's columns."""

    encoder: Encoder
    classes: Classes
    estimator: Any
    """Fitted on the encoder's features and on class numbers."""
    preprocessed: list[Memory]
    """Each source, then the target, with the rows that were held out from the encoder."""
    weight: int | Literal["unknown"] | None = "unknown"
    """The position of the source's column of weights, if it had one. Files of version 1 do not say."""

    def table(self, data: Any, decimal: str | None = None) -> Table:
        if isinstance(data, Table):
            return data
        if isinstance(data, str | Path):
            return self.encoder.schema.read(Path(data), decimal)
        return as_table(data, decimal)

    def transform(self, data: Any) -> Any:
        return self.encoder.encode(self.table(data))

    @property
    def classes_(self) -> np.ndarray:
        return self.classes.values

    def predict(self, data: Any) -> np.ndarray:
        return self.classes_[self.estimator.predict(self.transform(data))]

    def decision_function(self, data: Any) -> np.ndarray:
        return self.estimator.decision_function(self.transform(data))

    def predict_proba(self, data: Any) -> np.ndarray:
        return self.estimator.predict_proba(self.transform(data))

    def labels(self, table: Table, column: str | None = None) -> np.ndarray:
        """A table's class numbers, as `Classes.codes` gives them. By default the column is the source's."""
        schema = self.encoder.schema
        assert schema.label is not None
        position = (
            table.find(column)
            if column
            else table.label
            if table.matrix is not None
            else schema.match(table).get(schema.label)
        )
        if position is None or table.is_empty(position):
            raise UserError(f"{table.origin} has no labels in {column or schema.names[schema.label]!r}; try --label")
        y = self.classes.codes(table, position)
        if not ((y >= 0) & (y < len(self.classes.names))).any():
            found = ", ".join(list(dict.fromkeys(filter(None, table.texts(position))))[:5])
            raise UserError(
                f"{table.origin} has the labels {found}, but the model's are {', '.join(self.classes.names)}"
            )
        return y
