"""`pacda.wrap`: a model whose predictions come from a file's columns, or from any fitted classifier."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, column_or_1d

from pacda.core.errors import UserError, describe
from pacda.core.ledger import BATCH, row_hashes
from pacda.core.problem import Problem
from pacda.core.rows import as_frame, dense
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.core.words import one_line
from pacda.encoding.columns import fit_encoder, holds_numbers
from pacda.encoding.encoder import Encoder
from pacda.encoding.features import Category
from pacda.evidence.decisions import class_costs
from pacda.evidence.reference import Reference, calibrated, log_probabilities, some_probabilities
from pacda.evidence.score import mean_auc
from pacda.evidence.summaries import FEWEST_ROWS, column_values, summary
from pacda.evidence.voters import Voters
from pacda.io.cells import decimal_mark, name_key
from pacda.io.labels import Classes
from pacda.io.matching import Schema
from pacda.io.readers import read_table
from pacda.io.readers.in_memory import as_table
from pacda.io.readers.parts import Reservoir
from pacda.io.samples import Samples, announced
from pacda.io.table import Table, text_column
from pacda.model.fitting import Column, column_list
from pacda.model.model import Model
from pacda.model.report import describe_costs
from pacda.shift import calibration

logger = logging.getLogger(__name__)
_NOTABLE_THRESHOLD = 0.05  # a distance from ½
_SUM_TOLERANCE = 0.05  # of a row's rounded probabilities
_LEAST_AUC = 0.75  # of the probabilities for the predictions, which are usually a threshold of them


@stored("PredictionColumns", "prediction probabilities")
@dataclass(frozen=True)
class PredictionColumns:
    """The reference's columns that hold a classifier's outputs."""

    prediction: int
    probabilities: dict[int, int]
    """A column for each class number, or for one of two classes, or none."""

    def outputs(self, table: Table, schema: Schema, classes: Classes) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's predicted class number, and any probabilities."""
        at, n_classes = schema.match(table), len(classes.names)
        if missing := [schema.names[own] for own in (self.prediction, *self.probabilities.values()) if own not in at]:
            raise UserError(f"{table.origin} lacks the classifier's column {missing[0]!r}; add it, with a header")
        codes = classes.codes(table, at[self.prediction])
        if len(faulty := np.flatnonzero((codes < 0) | (codes == n_classes))):
            row, names = int(faulty[0]), ", ".join(classes.names[:20])
            cause = "is missing" if codes[row] < 0 else f"{table.texts(at[self.prediction])[row][:40]!r} is unknown"
            raise UserError(f"{table.where(row, at[self.prediction])}: the prediction {cause}; give one of {names}")
        if not self.probabilities:
            return codes, None
        given = {k: _probabilities(table, at[own]) for k, own in self.probabilities.items()}
        found = np.column_stack([given[k] if k in given else 1 - given[1 - k] for k in range(n_classes)])
        if (gaps := np.abs(found.sum(axis=1) - 1)).max() > _SUM_TOLERANCE:
            raise UserError(f"{table.where(int(gaps.argmax()))}: the classes' probabilities do not add up to 1")
        return codes, found


def _probabilities(table: Table, position: int) -> np.ndarray:
    values = table.numbers(position)
    if not (valid := (values >= 0) & (values <= 1)).all():
        raise UserError(f"{table.where(int(valid.argmin()), position)}: a probability must be a number from 0 to 1")
    return values


@stored("FittedClassifier", "classifier dtypes has_names reads_files")
@dataclass(frozen=True)
class FittedClassifier:
    """A classifier in memory. It gets a DataFrame as it is, and a file's columns in the reference's types."""

    classifier: Any
    dtypes: dict[int, str]
    """The pandas type of each of the reference's columns that it reads."""
    has_names: bool
    reads_files: bool = True
    """False if the reference's types could not be restored from its cells."""

    def outputs(self, table: Table, schema: Schema, classes: Classes) -> tuple[np.ndarray, np.ndarray | None]:
        X = self.rows(table, schema)
        try:
            predicted = np.asarray(self.classifier.predict(X))
            found = self.classifier.predict_proba(X) if hasattr(self.classifier, "predict_proba") else None
        except Exception as error:  # the classifier may be anything
            raise UserError(f"the wrapped classifier refused {table.origin}: {describe(error)}") from error
        codes = PredictionColumns(0, {}).outputs(own := _column(predicted, table), Schema.of(own, None), classes)[0]
        if found is None:
            return codes, None
        if not np.isfinite(found).all():
            raise UserError(f"the wrapped classifier's probabilities on {table.origin} are not all finite")
        return codes, np.asarray(found, float)[:, np.argsort(list(map(classes.number, self.classifier.classes_)))]

    def rows(self, table: Table, schema: Schema) -> Any:
        if table.matrix is not None:
            return table.matrix
        at = schema.match(table)
        if missing := [schema.names[own] for own in self.dtypes if own not in at]:
            raise UserError(f"{table.origin} lacks columns that the classifier needs: {', '.join(missing[:10])}")
        names = {table.names[at[own]]: schema.names[own] for own in self.dtypes}
        if table.frame is not None and names.keys() <= set(table.frame):
            return _as_taken(table.frame[list(names)].rename(columns=names), self.has_names)
        if not self.reads_files:
            raise UserError(f"the classifier needs {table.origin} as a DataFrame with the reference's types")
        frame = pd.DataFrame({schema.names[own]: _series(table, at[own], kind) for own, kind in self.dtypes.items()})
        return _as_taken(frame, self.has_names)


def _as_taken(frame: pd.DataFrame, has_names: bool) -> Any:
    """A classifier that knows no names takes an array, which for a lone column of texts is flat."""
    is_texts = frame.shape[1] == 1 and not pd.api.types.is_numeric_dtype(frame.iloc[:, 0])
    return frame if has_names else frame.iloc[:, 0].to_numpy() if is_texts else frame.to_numpy()


def _series(table: Table, position: int, dtype: str) -> pd.Series:
    if dtype.startswith("category of "):
        return _series(table, position, dtype.removeprefix("category of ")).astype("category")
    kind = pd.api.types.pandas_dtype(dtype).kind
    if kind in "iuf":
        values = pd.Series(table.numbers(position))
        return values.astype(dtype) if kind == "f" or (values % 1 == 0).all() else values
    texts = pd.Series([text or np.nan for text in table.texts(position)], dtype=object)
    if kind == "b":
        return texts.str.lower().map({"true": True, "1": True, "false": False, "0": False})
    return pd.to_datetime(texts, format="mixed") if kind == "M" else texts.astype(dtype)


def _column(values: object, rows: Table) -> Table:
    """Values in memory as a table of one column, with the places of these rows."""
    check_consistent_length(rows.lines, values)
    return Table(rows.origin, ["prediction"], as_table(column_or_1d(values)).columns, rows.lines)


@stored("GivenOutputs", "classes_ has_probabilities_ calibration_")
class GivenOutputs(BaseEstimator):
    """Stands for a wrapped classifier. X holds its probabilities, and then its predictions."""

    def fit(self, n_classes: int, has_probabilities: bool, calibration: Any = None) -> Self:
        self.classes_, self.has_probabilities_, self.calibration_ = np.arange(n_classes), has_probabilities, calibration
        return self

    def predict(self, X: Matrix) -> np.ndarray:
        return dense(X[:, -1:]).ravel().astype(int)

    def decision_function(self, X: Matrix) -> np.ndarray:
        logits = log_probabilities(self._probabilities(X))
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    @available_if(lambda estimator: estimator.has_probabilities_)
    def predict_proba(self, X: Matrix) -> np.ndarray:
        return self._probabilities(X)

    def _probabilities(self, X: Matrix) -> np.ndarray:
        return calibrated(dense(X[:, :-1]), self.calibration_) if self.calibration_ else dense(X[:, :-1])


def _given(probabilities: np.ndarray, codes: np.ndarray | None = None) -> np.ndarray:
    """The inputs of `GivenOutputs`."""
    return np.c_[probabilities, probabilities.argmax(axis=1) if codes is None else codes]


@stored("WrappedModel", "wrapped own_threshold")
@dataclass(eq=False, repr=False, kw_only=True)
class WrappedModel(Model):
    """What `pacda.wrap` makes. Its encoder serves only `check` and `update`."""

    wrapped: PredictionColumns | FittedClassifier
    own_threshold: float | None = None
    """With two classes, the positive one's probability from which the classifier predicts it on the reference."""
    is_wrapped: ClassVar[bool] = True

    def frozen_inputs(self, table: Table) -> Matrix:
        codes, probabilities = self.wrapped.outputs(table, self.encoder.schema, self.classes)
        return _given(np.eye(len(self.classes.names))[codes] if probabilities is None else probabilities, codes)

    def table(self, data: object, decimal: str | None = None) -> Table:
        table = super().table(data, decimal)
        if isinstance(self.wrapped, FittedClassifier) and (frame := as_frame(data)) is not None:
            return replace(table, frame=frame.to_pandas().rename(columns=str))
        return table

    def hashes(self, table: Table, X: Matrix | None = None) -> np.ndarray:
        """One of pacda's own classifiers brings its ledger, which knows rows by their features."""
        if not isinstance(self.wrapped, FittedClassifier) or not any(each.role != BATCH for each in self.ledger):
            return super().hashes(table, X)
        return row_hashes(Voters.of(self.wrapped.classifier).features(self.wrapped.rows(table, self.encoder.schema)))

    def identifying(self, table: Table) -> list[int]:
        known = {*self.encoder.positions, *self.given_columns}
        return [] if self.encoder.matrix else sorted(known & self.encoder.schema.match(table).keys())

    def before_updates(self) -> Self:
        """With calibrated probabilities, and a threshold that keeps the classifier's balance between the classes."""
        assert self.reference is not None
        calibration, kept, positive = self.reference.calibration, self.reference.probabilities, self.positive_class()
        outputs = GivenOutputs().fit(len(self.classes.names), True, calibration)
        reference = replace(self.reference, probabilities=None if kept is None else outputs.predict_proba(_given(kept)))
        model = replace(self, estimator=outputs, reference=reference)
        if self.costs is not None or self.own_threshold is None:
            rule = "the likeliest class" if self.costs is None else "the class of least expected cost"
            logger.info("From now on the decision is %s, by the updated probabilities.", rule)
            return model
        cut = np.where(np.arange(2) == positive, self.own_threshold, 1 - self.own_threshold)
        model.threshold = float(outputs.predict_proba(_given(cut[None]))[0, positive])
        if abs(model.threshold - 0.5) > _NOTABLE_THRESHOLD:
            logger.info("The classifier's own threshold is kept, as a probability of %.2f.", model.threshold)
        return model

    @property
    def given_columns(self) -> list[int]:
        wrapped = self.wrapped
        return [wrapped.prediction, *wrapped.probabilities.values()] if isinstance(wrapped, PredictionColumns) else []

    def sample_cells(self) -> list[str]:
        if isinstance(self.wrapped, FittedClassifier):
            return ["0" if own in self.wrapped.dtypes else cell for own, cell in enumerate(super().sample_cells())]
        cells = dict.fromkeys(self.given_columns, str(1 / len(self.classes.names)))
        cells[self.wrapped.prediction] = self.classes.names[0]
        return [cells.get(own, cell) for own, cell in enumerate(super().sample_cells())]

    def require_probabilities(self) -> None:
        if not hasattr(self, "predict_proba"):
            raise UserError("this wrapped classifier gives no probabilities; wrap it with --probability")


def wrap(
    given: Any,
    reference: object = None,
    *,
    prediction: Column | None = None,
    probability: Column | Mapping[Any, Column] | None = None,
    label: object = None,
    positive: object = None,
    cost: Mapping[Any, float] | None = None,
    text: Column | Sequence[Column] = (),
    drop: Column | Sequence[Column] = (),
    decimal: str | None = None,
) -> Model:
    """Make a `Model` of any classifier, for `score`, `check`, `audit` and `update`, as the command `pacda wrap` does.

    Call it as `wrap(classifier, reference)` for a fitted classifier, or as `wrap(reference, prediction=...)` for
    columns of predictions. Those are then read from whichever rows the model is given.

    Parameters
    ----------
    reference : path, DataFrame or matrix
        Rows of the kind that the classifier is known to suit. If they have labels, it must not have learned from them.
    prediction : column, optional
    probability : column, or a mapping from each class to a column, optional
        A single column is the positive class's.
    label : column or array, optional
        The true classes, by default in any column called "label". With probabilities, they give `check` its estimate.
    positive, cost, decimal : optional
        As for `fit`. With costs and probabilities, the costs decide.
    text, drop : a column or a list of columns
        Those that `check` and `update` should read as free text, and those that they should leave out.

    Examples
    --------
    >>> rows = pandas.DataFrame({"said": ["no", "no", "yes"], "risk": [0.1, 0.3, 0.8]})
    >>> model = pacda.wrap(rows, prediction="said", probability="risk", cost={"yes": 4})
    >>> model.predict(rows).tolist()
    ['no', 'yes', 'yes']
    """
    classifier, reference = (None, given) if reference is None else (given, reference)
    if (classifier is None) == (prediction is None) or not (classifier is None or hasattr(classifier, "classes_")):
        raise UserError("give a fitted classifier and reference rows, or else only the rows and their `prediction`")
    named = column_list(prediction) + (column_list(label) if isinstance(label, Column) else [])
    if isinstance(reference, str | Path):
        rows = announced(read_table(Path(reference), named, decimal_mark(decimal), quick=True))
    else:
        rows = announced(as_table(reference, decimal_mark(decimal), "the reference"))
    table, at = _with_label_column(rows, label, None if prediction is None else rows.find(str(prediction)))
    schema = Schema.of(table, at)

    wrapped: PredictionColumns | FittedClassifier
    if classifier is None:
        predicted = table.find(str(prediction))
        if table.is_empty(at) and len(set(table.names_in(predicted)) - {""}) < 2:
            raise UserError(f"{table.origin} predicts only one class, so the others are unknown; add rows or labels")
        classes = Classes.of(table, predicted if table.is_empty(at) else at)
        classes = replace(classes, are_text=not isinstance(reference, str | Path) and _are_texts(table, predicted))
    else:
        classes = Classes.of(as_table(np.asarray(classifier.classes_), origin="the classifier's classes"), 0)
        classes = replace(classes, are_text=isinstance(classifier.classes_[0], str))
    texts, dropped = (list(map(table.find, column_list(each))) for each in (text, drop))
    about = None if positive is None else classes.number(positive)
    if classifier is None:
        wrapped = PredictionColumns(predicted, _probability_columns(probability, table, classes, about))
    else:
        frame = None if (found := as_frame(reference)) is None else found.to_pandas().rename(columns=str)
        wrapped = _fitted(classifier, table := replace(table, frame=frame), schema, classes, dropped)
    codes, probabilities = wrapped.outputs(table, schema, classes)
    if isinstance(wrapped, PredictionColumns) and len(wrapped.probabilities) == 1 and probabilities is not None:
        _check_direction(codes, probabilities, classes, *wrapped.probabilities)

    dropped += [wrapped.prediction, *wrapped.probabilities.values()] if isinstance(wrapped, PredictionColumns) else []
    samples = Samples(Problem((table,), codes, np.zeros(len(codes), int)), schema, texts, classes, dropped)
    outputs = GivenOutputs().fit(len(classes.names), probabilities is not None)
    model = WrappedModel(_encoder(samples), classes, outputs, [], positive=about, wrapped=wrapped)
    model.ledger = Voters.of(classifier).ledger if isinstance(classifier, BaseEstimator) else []
    if len(classes.names) == 2:
        model.own_threshold = _own_threshold(codes, probabilities, 1 if about is None else about)
    model.costs = class_costs(cost, classes)
    model.reference = _reference(model, table, codes, probabilities)
    _report(model, table)
    return model


def _encoder(samples: Samples) -> Encoder:
    """A category with over √n values names customers or the like. Every batch would have new ones, and look broken."""
    encoder = fit_encoder(samples, may_be_empty=True)
    n_rows = len(samples.problem.y)
    kept = [each for each in encoder.features if not isinstance(each, Category) or len(each.levels) ** 2 <= n_rows]
    return replace(encoder, features=kept)


def _own_threshold(codes: np.ndarray, probabilities: np.ndarray | None, positive: int) -> float:
    """½ if that explains the predictions, and otherwise the cut that gives the positive class as many rows."""
    if probabilities is None or np.all((probabilities.argmax(axis=1) == codes) | (probabilities[:, 0] == 0.5)):
        return 0.5
    return float(np.quantile(probabilities[:, positive], np.mean(codes != positive)))


def _are_texts(table: Table, position: int) -> bool:
    return any(type(cell) is str and cell for cell in table.columns[position])


def _with_label_column(table: Table, label: object, predicted: int | None) -> tuple[Table, int]:
    """The table and the position of its labels. If it has no column for them, it gets one."""
    if isinstance(label, Column):
        at: int | None = table.find(str(label))
        if at == predicted:
            raise UserError(f"{label!r} cannot be both the label and the prediction")
    else:
        at = table.positions.get("label", table.label) if label is None else None
    if at is not None and at != predicted:
        return table, at
    cells = text_column([""] * len(table)) if label is None else _column(label, table).columns[0]
    name = next(name for name in ("label", "true label", "true class") if name_key(name) not in table.positions)
    table, at = table.as_written(), len(table.names)
    return replace(table, names=[*table.names, name], columns=[*table.columns, cells], whole=None, label=at), at


def _probability_columns(given: Any, table: Table, classes: Classes, positive: int | None) -> dict[int, int]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) and len(classes.names) == 2:
        return {1 if positive is None else positive: table.find(str(given))}
    named = given.items() if isinstance(given, Mapping) else ()
    n_needed = len(classes.names) if len(classes.names) > 2 else 1
    if len(columns := {classes.number(name): table.find(str(each)) for name, each in named}) < n_needed:
        raise UserError(f"give --probability CLASS=COLUMN for each of the classes {', '.join(classes.names[:20])}")
    return columns


def _check_direction(codes: np.ndarray, probabilities: np.ndarray, classes: Classes, positive: int) -> None:
    """A column may well hold the other class's probability, or that of whichever class was predicted."""
    auc = mean_auc(codes, probabilities, [positive])
    if auc and (auc.value < _LEAST_AUC or (auc.value < 1 and probabilities[:, positive].min() >= 0.5)):
        raise UserError(
            f"--probability should be that of {classes.names[positive]!r}, but it is not higher where that is "
            "predicted. Name the class that it is about with --positive"
        )


def _fitted(classifier: Any, table: Table, schema: Schema, classes: Classes, dropped: list[int]) -> FittedClassifier:
    """It reads files only if it does on the reference's cells what it does on the reference itself."""
    names, frame = getattr(classifier, "feature_names_in_", None), table.frame
    positions = [at for at in range(len(table.names)) if at not in (schema.label, *dropped)]
    positions = positions if names is None or not table.has_header else [table.find(str(name)) for name in names]
    if frame is None or not {table.names[at] for at in positions} <= set(frame):
        dtypes = {at: "float64" if holds_numbers([(table, at)]) else "object" for at in positions}
        return FittedClassifier(classifier, dtypes, names is not None)
    kinds = {at: frame[table.names[at]].dtype for at in positions}
    dtypes = {at: f"category of {k.categories.dtype}" if k == "category" else str(k) for at, k in kinds.items()}
    wrapped = FittedClassifier(classifier, dtypes, names is not None)
    theirs = wrapped.outputs(table, schema, classes)
    with suppress(ValueError, TypeError):
        ours = wrapped.outputs(replace(table, frame=None), schema, classes)
        if all(a is None or np.allclose(a, np.asarray(b), atol=1e-6) for a, b in zip(ours, theirs, strict=True)):
            return wrapped
    return replace(wrapped, reads_files=False)


def _reference(model: WrappedModel, table: Table, codes: np.ndarray, probabilities: np.ndarray | None) -> Reference:
    """Its summaries, and from enough labels its error and a calibration of its probabilities."""
    summaries = list(map(summary, column_values(model.encoder, [Reservoir().add(table).table])))
    n_classes, at = len(model.classes.names), model.encoder.schema.label or 0
    kept = None if probabilities is None else some_probabilities(probabilities)
    found = Reference(None, summaries, summaries, None, np.bincount(codes, minlength=n_classes), kept)
    if (y := model.classes.codes(table, at)).max() == n_classes:
        raise UserError(f"{table.where(int(y.argmax()), at)}: this label is none of the classifier's classes")
    if (known := y >= 0).sum() < FEWEST_ROWS:
        return found
    found = replace(found, error=float(np.mean(codes[known] != y[known])))
    given = np.eye(n_classes)[codes] if probabilities is None else probabilities
    slope, offsets = calibration.platt(log_probabilities(given[known]), np.eye(n_classes)[y[known]])
    return replace(found, calibration=(slope, offsets))


def _report(model: WrappedModel, table: Table) -> None:
    assert model.reference is not None
    error, names = model.reference.error, model.classes.names
    lines = [
        (
            "Rows",
            f"{len(table):,} in {table.origin}" + ("" if error is None else f", with an error of {error:.3f}"),
        ),
        ("Classes", ", ".join(names[:20]) + ", …" * (len(names) > 20)),
        ("Watches", model.encoder.describe() or "no other column"),
    ]
    if model.costs is not None:
        use = "they decide" if model.rule.overrides else "without probabilities, they only score"
        lines.append(("Costs", f"{describe_costs(model)}; {use}"))
    if not model.reference.calibration or not hasattr(model, "predict_proba"):
        model.notes_.append(
            f"`check` will give no estimate, which needs probabilities and {FEWEST_ROWS} labels or more."
        )
    lines += [("Note", note) for note in model.notes_]
    model.report_ = "\n".join(f"{title:10}{one_line(text)}" for title, text in lines)
    model.figures_ = {"n": len(table), "classes": names, "error": error}
