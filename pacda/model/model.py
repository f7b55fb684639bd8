"""A fitted estimator together with the preprocessing and the classes of the files it was fitted on."""

import logging
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, column_or_1d

from pacda.auto.baseline import Baseline
from pacda.auto.lifelong import Updated
from pacda.core.errors import UserError
from pacda.core.ledger import LABELLED_TARGET, TrainingSample, chance_of_equal_rows, row_hashes
from pacda.core.rows import side_by_side
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.encoding.encoder import Encoder
from pacda.evidence.check import BatchSample, Check, Expected, judge
from pacda.evidence.decisions import DecisionRule
from pacda.evidence.history import BatchRecord
from pacda.evidence.predictions import Predictions
from pacda.evidence.reference import Reference
from pacda.evidence.score import leads
from pacda.evidence.summaries import Values, column_names
from pacda.io.labels import Classes
from pacda.io.matching import cell_hashes, groups_in
from pacda.io.readers.in_memory import as_table
from pacda.io.sheets import Sheet, is_sheet
from pacda.io.table import Table, text_column

logger = logging.getLogger(__name__)


@stored(
    "Model",
    "encoder classes estimator ledger weight group positive baseline notes_ reference feature_hashes costs threshold "
    "history identity",
)
@dataclass(eq=False, repr=False)
class Model(ClassifierMixin, BaseEstimator):
    """What `fit`, `wrap` and `update` make. Its methods take a path, DataFrame or matrix with the source's columns.

    To scikit-learn it is a frozen classifier: it has no parameters, is its own clone, and is not changed by `fit`.

    Attributes
    ----------
    classes_, feature_names_in_, n_features_in_
        The classes are sorted as scikit-learn sorts them. The features are the source's columns that the model reads.
    notes_ : list of str
        What was left out, what looked wrong in the data, and how the model was made.
    history : list
        For each update, the batch's `name`, `n_rows`, `estimated_error`, `verdict`, audited `error` and `interval`.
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
    figures_: dict[str, object] = field(default_factory=dict)
    """The same for --format json."""
    reference: Reference | None = None
    """What `check` compares a batch with. Files of version 1 have none."""
    feature_hashes: np.ndarray | None = None
    """Only in files of versions 1 and 2, whose ledger hashes features and not cells. Their sheets need these hashes."""
    costs: np.ndarray | None = None
    threshold: float | None = None
    """As in `DecisionRule`."""
    history: list[BatchRecord] = field(default_factory=list)
    identity: str | None = None
    """Only if an encoder in bfloat16 lets the predictions differ between machines. It stands for them on a sheet."""
    is_wrapped: ClassVar[bool] = False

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

    def inputs(self, table: Table) -> Matrix:
        """What the estimator reads."""
        X = self.frozen_inputs(table)
        if not isinstance(self.estimator, Updated):
            return X
        features = [self.encoder.encode(table)] if self.is_wrapped else []
        return side_by_side([X, *features, *([self.encoder.constant_codes(table)] if self.encoder.constants else [])])

    def frozen_inputs(self, table: Table) -> Matrix:
        """What the estimator read before any update."""
        return self.encoder.encode(table)

    def before_updates(self) -> Self:
        """The model on which a first update builds its layer."""
        return self

    def hashes(self, table: Table, X: Matrix | None = None) -> np.ndarray:
        """A hash of each row, as the ledger has them."""
        if self.feature_hashes is None:
            return cell_hashes(table, self.encoder.schema, self.identifying(table))
        return row_hashes(self.inputs(table) if X is None else X)

    def record_of(self, fingerprint: int) -> BatchRecord | None:
        return next((record for record in self.history if record.fingerprints[0] == fingerprint), None)

    @property
    def rule(self) -> DecisionRule:
        return DecisionRule(self.positive_class(), self.costs, self.threshold, hasattr(self, "predict_proba"))

    def with_rule(self, positive: object = None, threshold: float | None = None) -> Self:
        """A copy with another positive class or another threshold, where one is given."""
        model = self if positive is None else replace(self, positive=self.classes.number(positive))
        if self.threshold is not None and model.positive_class() != self.positive_class():  # of two classes
            model.threshold = 1 - self.threshold
        if threshold is None:
            return model
        if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise UserError(f"threshold must be a probability, from 0 to 1, not {threshold!r}")
        self.require_probabilities()
        if model.positive_class() is None:
            names = ", ".join(self.classes.names)
            raise UserError(f"--threshold is about one class; name one of {names} with --positive")
        return replace(model, threshold=float(threshold))

    def require_probabilities(self) -> None:
        if not hasattr(self, "predict_proba"):
            raise UserError("this model's learner gives no probabilities; fit AutoAdapt, DALC, PBDA or PBGD3")

    def probabilities(self, X: Matrix) -> np.ndarray | None:
        return self.estimator.predict_proba(X) if hasattr(self, "predict_proba") else None

    def decisions(self, X: Matrix, probabilities: np.ndarray | None = None) -> np.ndarray:
        """The class numbers that every command uses, from `inputs`. Giving their `probabilities` saves time."""
        if self.rule.overrides:
            return self.rule.decide(self.estimator.predict_proba(X) if probabilities is None else probabilities)
        return self._own_predictions(X, probabilities)

    def _own_predictions(self, X: Matrix, probabilities: np.ndarray | None) -> np.ndarray:
        """A wrapped classifier may not predict its likeliest class."""
        is_given = self.is_wrapped and not self.history
        return self.estimator.predict(X) if probabilities is None or is_given else probabilities.argmax(axis=1)

    def predictions(self, table: Table, X: Matrix | None = None, *wanted: str) -> Predictions:
        """What `pacda.evidence` needs of a table, whose `inputs` may be given too.

        It has `scores`, `source_only` decisions, and what gives the `confidence`, only if they are `wanted`.
        """
        X, schema, columns = self.inputs(table) if X is None else X, self.encoder.schema, self.identifying(table)
        at = {} if self.encoder.matrix else schema.match(table)
        probabilities = self.probabilities(X) if "confidence" in wanted else None
        found = Predictions(
            self.decisions(X, probabilities),
            self.hashes(table, X),
            chance_of_equal=chance_of_equal_rows(table.columns[at[own]] for own in columns),
            groups=groups_in(table, schema, self.group),
            probabilities=probabilities,
        )
        if "scores" in wanted or ("confidence" in wanted and probabilities is None):
            ranks_by_probability = len(self.classes.names) > 2 and hasattr(self, "predict_proba")
            scores = self.estimator.predict_proba(X) if ranks_by_probability else self.estimator.decision_function(X)
            found = replace(found, scores=scores if ranks_by_probability else leads(scores))
        if "source_only" in wanted and self.baseline:
            logits = self.baseline.logits(X[:, : self.estimator.n_frozen] if self.history else X)
            theirs = self.rule.decide(softmax(logits, axis=1)) if self.rule.overrides else logits.argmax(axis=1)
            found = replace(found, source_only=theirs)
        return found

    def identifying(self, table: Table) -> list[int]:
        """The source's columns by which the ledger knows a table's rows."""
        return self.encoder.positions

    @property
    def given_columns(self) -> list[int]:
        """The source's columns that hold the predictions of a wrapped classifier."""
        return []

    def sample_row(self) -> Table:
        """A row that the model can predict, on which a loaded file is tried."""
        cells, matrix = [text_column([cell]) for cell in self.sample_cells()], None
        if scaling := self.encoder.matrix:
            matrix = sparse.csr_array(([1.0], [scaling.width - 1], [0, 1]), (1, scaling.width))
        return Table("a sample row", self.encoder.schema.names, cells, np.ones(1, int), matrix=matrix)

    def sample_cells(self) -> list[str]:
        return [""] * len(self.encoder.schema.names)

    @property
    def fitted_on(self) -> bytes:
        """Identifies the model's training rows in the stamp of a sheet."""
        if self.feature_hashes is None or self.history:
            batches = (str(record.fingerprints) for record in self.history)
            return "".join([*(sample.fingerprint for sample in self.ledger), *batches]).encode()
        return self.feature_hashes.astype("<u8").tobytes()

    def checked(self, X: Matrix, values: list[Values], n_rows: int, probabilities: np.ndarray | None = None) -> Check:
        """The check of a batch of `n_rows`, from the `inputs` and the `column_values` of a random sample of it."""
        assert self.reference is not None
        probabilities = self.probabilities(X) if probabilities is None else probabilities
        predicted, decided = self._own_predictions(X, probabilities), self.decisions(X, probabilities)
        expected = Expected(
            self.reference,
            column_names(self.encoder),
            self.classes.names,
            self.rule,
            source_error=self.baseline.error if self.baseline else self.reference.error,
            is_adapted=getattr(self.estimator, "adapted_", False),
            had_target_labels=any(sample.role == LABELLED_TARGET for sample in self.ledger),
        )
        return judge(
            expected, BatchSample(predicted, decided, self.reference.opinions(X, probabilities), values, n_rows)
        )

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
        info, n_features = self.encoder.feature_info, self.transform(self.sample_row()).shape[1]
        return np.array(info.names if info else list(map(self.encoder.feature_name, range(n_features))), dtype=object)

    def predict(self, data: object) -> np.ndarray:
        return self.classes.values[self.decisions(self.inputs(self.table(data)))]

    def decision_function(self, data: object) -> np.ndarray:
        """As in scikit-learn, a score for `classes_[1]`, whichever class is the positive one."""
        scores, order = self.estimator.decision_function(self.inputs(self.table(data))), np.argsort(self.classes.values)
        return scores[:, order] if scores.ndim == 2 else -scores if order[0] else scores

    @available_if(lambda model: hasattr(model.estimator, "predict_proba"))
    def predict_proba(self, data: object) -> np.ndarray:
        return self.estimator.predict_proba(self.inputs(self.table(data)))[:, np.argsort(self.classes.values)]

    def score(self, X: object, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows that it gets right. Without y, the labels are in X. Unlabelled rows do not count."""
        if is_sheet(table := self.table(X)):
            Sheet.of(table, self.encoder.schema).check_random()
        codes = self.labels(table) if y is None else self._codes(as_table(column_or_1d(y), origin="y"), 0)
        check_consistent_length(table.lines, codes, sample_weight)
        weights = (codes >= 0) * np.asarray(1 if sample_weight is None else sample_weight)
        return float(np.average(self.decisions(self.inputs(table)) == codes, weights=weights))

    def positive_class(self) -> int | None:
        """The number of the class that the user named, or else of the second of two."""
        return 1 if self.positive is None and len(self.classes.names) == 2 else self.positive

    def labels(self, table: Table, column: str | None = None) -> np.ndarray:
        """A table's class numbers, as `Classes.codes` gives them. By default the column is the source's."""
        schema = self.encoder.schema
        assert schema.label is not None
        position = schema.label_in(table, column)
        if table.is_folder and table.is_empty(1):
            raise UserError(f"{table.origin} has no labels, since it has no subfolder for each class")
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
