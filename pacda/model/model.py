"""A fitted estimator together with the preprocessing and the classes of the files it was fitted on."""

import logging
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, column_or_1d

from pacda.auto.baseline import Baseline
from pacda.core.errors import UserError
from pacda.core.ledger import LABELLED_TARGET, TrainingSample, chance_of_equal_rows, row_hashes
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.encoding.encoder import Encoder
from pacda.evidence.check import Check, Expected, judge
from pacda.evidence.predictions import Predictions
from pacda.evidence.reference import Reference
from pacda.evidence.score import leads
from pacda.evidence.summaries import Values, column_names
from pacda.io.labels import Classes
from pacda.io.matching import cell_hashes, groups_in
from pacda.io.readers.in_memory import as_table
from pacda.io.sheets import Sheet, is_sheet
from pacda.io.table import Table

logger = logging.getLogger(__name__)


@stored("Model", "encoder classes estimator ledger weight group positive baseline notes_ reference feature_hashes")
@dataclass(eq=False, repr=False)
class Model(ClassifierMixin, BaseEstimator):
    """What `pacda.fit` makes. Its methods take a file's path, a DataFrame or a matrix, with the source's columns.

    To scikit-learn it is a frozen classifier: it has no parameters, is its own clone, and is not changed by `fit`.

    Attributes
    ----------
    classes_, feature_names_in_, n_features_in_
        The classes are sorted as scikit-learn sorts them. The features are the source's columns that the model reads.
    notes_ : list of str
        What was left out, what looked wrong in the data, and how the model was made.
    report_ : str
        What `pacda fit` prints. It is not saved.
    """

    encoder: Encoder
    classes: Classes
    estimator: BaseEstimator
    """Fitted on the encoder's features and on class numbers."""
    ledger: list[TrainingSample]
    """Each source, the target, and any labelled target rows."""
    weight: int | None = None
    group: int | None = None
    """The positions of the source's columns of weights and of groups, if it had them."""
    positive: int | None = None
    """The number of the class that the user named as the one that matters."""
    baseline: Baseline | None = None
    """Files of version 1 have none."""
    notes_: list[str] = field(default_factory=list)
    report_: str = ""
    reference: Reference | None = None
    """What `check` compares a batch with. Files of version 1 have none."""
    feature_hashes: np.ndarray | None = None
    """Only in files of versions 1 and 2, whose ledger hashes features and not cells. Their sheets need these hashes."""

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

    def predictions(
        self, table: Table, X: Matrix | None = None, *, scores: bool = False, source_only: bool = False
    ) -> Predictions:
        """What `pacda.evidence` needs of a table, whose features may be given too."""
        X, schema = self.transform(table) if X is None else X, self.encoder.schema
        hashes = cell_hashes(table, schema, self.encoder.positions) if self.feature_hashes is None else row_hashes(X)
        at = {} if self.encoder.matrix else schema.match(table)
        by_class = ranking = leads(self.estimator.decision_function(X))
        if scores and len(self.classes.names) > 2 and hasattr(self, "predict_proba"):
            ranking = self.estimator.predict_proba(X)
        return Predictions(
            by_class.argmax(axis=1),
            hashes,
            chance_of_equal=chance_of_equal_rows(table.columns[at[own]] for own in self.encoder.positions),
            groups=groups_in(table, schema, self.group),
            scores=ranking if scores else None,
            source_only=self.baseline.predict(X) if source_only and self.baseline else None,
        )

    @property
    def fitted_on(self) -> bytes:
        """Identifies the model's training rows in the stamp of a sheet."""
        if self.feature_hashes is None:
            return "".join(sample.fingerprint for sample in self.ledger).encode()
        return self.feature_hashes.astype("<u8").tobytes()

    def checked(self, X: Matrix, values: list[Values], n_rows: int) -> Check:
        """The check of a batch of `n_rows`, from the features and the `column_values` of a random sample of it."""
        kept = self.reference
        assert kept is not None
        second = kept.check_model.probabilities(X)
        own = self.estimator.predict_proba(X) if hasattr(self, "predict_proba") else second
        expected = Expected(
            column_names(self.encoder),
            self.classes.names,
            kept.source,
            kept.target,
            kept.reliance,
            kept.predicted,
            source_error=self.baseline.error if self.baseline else None,
            is_adapted=getattr(self.estimator, "adapted_", False),
            had_target_labels=any(sample.role == LABELLED_TARGET for sample in self.ledger),
        )
        return judge(expected, self.estimator.predict(X), own, second, values, n_rows)

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.classes.values)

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
        return self.classes.values[self.estimator.predict(self.transform(data))]

    def decision_function(self, data: object) -> np.ndarray:
        """As in scikit-learn, a score for `classes_[1]`, whichever class is the positive one."""
        scores, order = self.estimator.decision_function(self.transform(data)), np.argsort(self.classes.values)
        return scores[:, order] if scores.ndim == 2 else -scores if order[0] else scores

    @available_if(lambda model: hasattr(model.estimator, "predict_proba"))
    def predict_proba(self, data: object) -> np.ndarray:
        return self.estimator.predict_proba(self.transform(data))[:, np.argsort(self.classes.values)]

    def score(self, X: object, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows that it gets right. Without y, the labels are in X. Unlabelled rows do not count."""
        if is_sheet(table := self.table(X)):
            Sheet.of(table, self.encoder.schema).check_random()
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
