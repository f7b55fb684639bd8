"""A fitted estimator together with the preprocessing and the classes of the files it was fitted on."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from sklearn.base import BaseEstimator

from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.encoding.encoder import Encoder, is_identifier
from pacda.guarantees.weights import Weighting
from pacda.io.labels import Classes
from pacda.io.table import Table


@stored("Model", "encoder classes estimator preprocessed weight")
@dataclass(frozen=True)
class Model:
    """What `pacda fit` makes. Its methods take a file's path, a DataFrame or a matrix, with the source's columns."""

    encoder: Encoder
    classes: Classes
    estimator: BaseEstimator
    """Fitted on the encoder's features and on class numbers."""
    preprocessed: list[Memory]
    """Each source, then the target, with the rows that were held out from the encoder."""
    weight: int | Literal["unknown"] | None = None
    """The position of the source's column of weights, if it had one. Files of version 1 do not say."""

    def table(self, data: object, decimal: str | None = None) -> Table:
        return self.encoder.schema.read(data, decimal)

    def transform(self, data: object) -> Matrix:
        return self.encoder.encode(self.table(data))

    def weighted_rows(self, data: object) -> tuple[Matrix, Weighting]:
        """The features of labelled rows, and how much each counts."""
        table, schema = self.table(data), self.encoder.schema
        X, positions = self.transform(table), {} if self.encoder.matrix else schema.match(table)
        if self.weight is None:
            return X, Weighting()
        if self.weight == "unknown":
            used = {schema.label, *(feature.position for feature in self.encoder.features)}
            names = [table.names[at] for own, at in positions.items() if own not in used and _may_weigh(table, at)]
            void = (
                f"this older model does not say whether {' or '.join(map(repr, names))} was its --weight; fit it again"
            )
            return X, Weighting(void=void if names else None)
        if self.weight not in positions or table.is_empty(positions[self.weight]):
            return X, Weighting.missing(f"add {schema.names[self.weight]!r}")
        return X, Weighting.by(read_weights(table, positions[self.weight]))

    @property
    def classes_(self) -> np.ndarray:
        return self.classes.values

    def predict(self, data: object) -> np.ndarray:
        return self.classes_[self.estimator.predict(self.transform(data))]

    def decision_function(self, data: object) -> np.ndarray:
        return self.estimator.decision_function(self.transform(data))

    def predict_proba(self, data: object) -> np.ndarray:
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


def read_weights(table: Table, position: int) -> np.ndarray:
    weights = table.numbers(position)
    if not (weights >= 0).all():
        raise UserError(f"{table.where(int(np.argmin(weights >= 0)), position)}: a weight must be a number ≥ 0")
    return weights


def _may_weigh(table: Table, position: int) -> bool:
    try:
        weights = read_weights(table, position)
    except UserError:  # `fit` would have refused it
        return False
    return np.ptp(weights) > 0 and not is_identifier(table.names[position], weights)
