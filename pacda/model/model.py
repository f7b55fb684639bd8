"""A fitted estimator together with the preprocessing and the classes of the files it was fitted on."""

import logging
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, column_or_1d

from pacda.auto.baseline import Baseline
from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.encoding.columns import is_identifier
from pacda.encoding.encoder import Encoder
from pacda.guarantees.weights import Weighting
from pacda.io.labels import Classes
from pacda.io.readers.in_memory import as_table
from pacda.io.sheets import Sheet, is_sheet
from pacda.io.table import Table
from pacda.model.reference import Reference

logger = logging.getLogger(__name__)


@stored("Model", "encoder classes estimator preprocessed weight positive baseline target_labels notes_ reference")
@dataclass(eq=False, repr=False)
class Model(ClassifierMixin, BaseEstimator):
    """What `pacda.fit` makes. Its methods take a file's path, a DataFrame or a matrix, with the source's columns.

    To scikit-learn it is a frozen classifier: it has no parameters, is its own clone, and is not changed by `fit`.

    Attributes
    ----------
    classes_, feature_names_in_, n_features_in_
        The features are the source's columns that the model reads.
    notes_ : list of str
        What was left out, what looked wrong in the data, and how the model was made.
    report_ : str
        What `pacda fit` prints. It is not saved.
    """

    encoder: Encoder
    classes: Classes
    estimator: BaseEstimator
    """Fitted on the encoder's features and on class numbers."""
    preprocessed: list[Memory]
    """Each source, then the target, with the rows that were held out from the encoder."""
    weight: int | Literal["unknown"] | None = None
    """The position of the source's column of weights, if it had one. Files of version 1 do not say."""
    positive: int | None = None
    """The number of the class that the user named as the one that matters."""
    baseline: Baseline | None = None
    """Files of version 1 have none."""
    target_labels: Memory | None = None
    """The labelled target rows that it learned from."""
    notes_: list[str] = field(default_factory=list)
    report_: str = ""
    reference: Reference | None = None
    """What `check` compares a batch with. Files of version 1 have none."""

    def fit(self, X: object, y: object = None, **params: object) -> Self:
        """Changes nothing, so that a wrapper such as FixedThresholdClassifier can be fitted around the model."""
        logger.warning("A model from pacda.fit is frozen, and learns nothing from these rows.")
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def get_params(self, deep: bool = True) -> dict[str, object]:
        return {}

    def __sklearn_clone__(self) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<pacda.Model for {', '.join(self.classes.names)}: {self.encoder.describe()}>"

    def table(self, data: object, decimal: str | None = None) -> Table:
        return self.encoder.schema.read(data, decimal)

    def transform(self, data: object) -> Matrix:
        return self.encoder.encode(self.table(data))

    def sheet(self, data: object) -> Sheet | None:
        """The data as a sheet of `pacda.audit`, if they are one. One that is no random sample is refused."""
        if not is_sheet(table := self.table(data)):
            return None
        (sheet := Sheet.of(table, self.encoder.schema)).as_sample(None, self.encoder.schema)
        return sheet

    def weight_columns(self, table: Table) -> dict[str, np.ndarray]:
        """The rows' weights by their column's name, or each column that may hold them. NaN stands for none."""
        schema = self.encoder.schema
        positions = {} if self.encoder.matrix or self.weight is None else schema.match(table)
        if self.weight == "unknown":
            used = {schema.label, *self.encoder.positions}
            return {table.names[at]: _weights_or_nan(table, at) for own, at in positions.items() if own not in used}
        if self.weight is None or (at := positions.get(self.weight)) is None:
            return {}
        return {table.names[at]: table.numbers(at) if table.is_empty(at) else read_weights(table, at)}

    def weighting(self, columns: dict[str, np.ndarray]) -> Weighting:
        """How much each row counts, from the `weight_columns` of a whole sample."""
        if self.weight is None:
            return Weighting()
        if self.weight == "unknown":
            names = [name for name, values in columns.items() if np.ptp(values) > 0 and not is_identifier(name, values)]
            void = (
                f"this older model does not say whether {' or '.join(map(repr, names))} was its --weight; fit it again"
            )
            return Weighting(void=void if names else None)
        name, weights = self.encoder.schema.names[self.weight], next(iter(columns.values()), np.empty(0))
        if (absent := np.isnan(weights)).all():
            return Weighting.missing(f"add {name!r}")
        if absent.any():
            raise UserError(f"{absent.sum():,} labelled rows have no {name!r}; a weight must be a number ≥ 0")
        return Weighting.by(weights)

    @property
    def classes_(self) -> np.ndarray:
        return self.classes.values

    @property
    def feature_names_in_(self) -> np.ndarray:
        schema = self.encoder.schema
        if self.encoder.matrix or not schema.has_header:
            raise AttributeError("the source's columns had no names")
        return np.array([schema.names[position] for position in self.encoder.positions], dtype=object)

    @property
    def n_features_in_(self) -> int:
        return self.encoder.matrix.width if self.encoder.matrix else len(self.encoder.positions)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The names of the features that `transform` makes."""
        info, n_features = self.encoder.feature_info, self.estimator.n_features_in_
        return np.array(info.names if info else list(map(self.encoder.feature_name, range(n_features))), dtype=object)

    def predict(self, data: object) -> np.ndarray:
        return self.classes_[self.estimator.predict(self.transform(data))]

    def decision_function(self, data: object) -> np.ndarray:
        """As in scikit-learn, a score for `classes_[1]`, whichever class is the positive one."""
        return self.estimator.decision_function(self.transform(data))

    @available_if(lambda model: hasattr(model.estimator, "predict_proba"))
    def predict_proba(self, data: object) -> np.ndarray:
        return self.estimator.predict_proba(self.transform(data))

    def score(self, X: object, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows that it gets right. Without y, the labels are in X. Unlabelled rows do not count."""
        self.sheet(table := self.table(X))
        codes = self.labels(table) if y is None else self._codes(as_table(column_or_1d(y), origin="y"), 0)
        check_consistent_length(table.lines, codes, sample_weight)
        weights = (codes >= 0) * np.asarray(1 if sample_weight is None else sample_weight)
        return float(np.average(self.estimator.predict(self.transform(table)) == codes, weights=weights))

    def positive_class(self, name: object = None) -> int | None:
        """The number of the class that is named, or else of that named at `fit`, or else of the second of two."""
        if name is not None:
            return self.classes.number(name)
        return 1 if self.positive is None and len(self.classes.names) == 2 else self.positive

    def labels(self, table: Table, column: str | None = None) -> np.ndarray:
        """A table's class numbers, as `Classes.codes` gives them. By default the column is the source's."""
        schema = self.encoder.schema
        assert schema.label is not None
        position = schema.label_in(table, column)
        if position is None or table.is_empty(position):
            raise UserError(f"{table.origin} has no labels in {column or schema.names[schema.label]!r}; try --label")
        return self._codes(table, position)

    def _codes(self, table: Table, position: int) -> np.ndarray:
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


def _weights_or_nan(table: Table, position: int) -> np.ndarray:
    try:
        return read_weights(table, position)
    except UserError:  # `fit` would have refused it
        return np.full(len(table), np.nan)
