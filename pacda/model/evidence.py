"""`pacda.score`, `check` and `audit`: each gives a model's predictions on a user's rows to `pacda.evidence`."""

import filecmp
import logging
import os
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pacda.bounds.checks import confidence
from pacda.core.errors import UserError
from pacda.core.rows import as_frame
from pacda.core.types import Matrix
from pacda.estimators.checks import check_choice, check_count
from pacda.evidence.audit import METRICS, AuditedFile
from pacda.evidence.audit_report import Audit
from pacda.evidence.check import KEEP, LABEL, Check
from pacda.evidence.grounds import learned_rows
from pacda.evidence.history import Checks, unordered_fingerprint
from pacda.evidence.predictions import Predictions
from pacda.evidence.score import Score, measure
from pacda.evidence.summaries import column_values
from pacda.io.cells import as_csv, decimal_mark
from pacda.io.files import check_output, replacing, set_aside
from pacda.io.images import PATH, is_folder
from pacda.io.matching import whole_row_hashes
from pacda.io.readers.parts import Reservoir
from pacda.io.samples import announced, several
from pacda.io.sheets import COMPARE, ROW, STAMP, Sheet
from pacda.io.table import Table
from pacda.model.model import Model
from pacda.model.predicting import kept_names
from pacda.model.reading import labelled_parts, read_parts, sheet_or_parts
from pacda.model.storage import load

logger = logging.getLogger(__name__)


def load_model(model: object) -> Model:
    """A model from `pacda.fit`, from itself or from its file."""
    found = load(model) if isinstance(model, str | Path) else model
    if isinstance(found, Model):
        return found
    if found is model:
        raise UserError(f"this takes a model from pacda.fit or pacda.wrap, and not a bare {type(found).__name__}")
    raise UserError(f"{model} is a bare {type(found).__name__}, with no way to read a file; use pacda.wrap in Python")


def score(
    model: Model | str | Path,
    data: object,
    *,
    label: str | None = None,
    positive: object = None,
    threshold: float | None = None,
    decimal: str | None = None,
) -> Score:
    """Measure the model's error and other figures on labelled rows, as the command `pacda score` does.

    Parameters
    ----------
    model : Model or path
        What `pacda.fit` or `pacda.wrap` made.
    data : path or DataFrame
    label : str, optional
        The labels' column, if it is not the source's.
    positive : class, optional
        The one that AUC, precision, recall and F1 are about.
    threshold : float, optional
        Decide for the positive class from this probability up.
    decimal : {"point", "comma"}, optional

    Examples
    --------
    >>> rows = pandas.DataFrame({"size": [k / 7 for k in range(200)], "kind": ["small"] * 100 + ["large"] * 100})
    >>> model = pacda.fit(rows[::2], rows[["size"]], label="kind", params={"B": 10, "C": 0})
    >>> pacda.score(model, rows[1::2]).error < 0.05
    True
    """
    model = load_model(model).with_rule(positive, threshold)
    n_classes = len(model.classes.names)
    found, parts, first_new = sheet_or_parts(model, data, decimal_mark(decimal)), [], None
    tables = [found.as_sample()] if isinstance(found, Sheet) else found
    if isinstance(found, Sheet) and model.given_columns:
        raise UserError(f"{found.cells.origin} is a sheet, which hides the predictions; give it to `pacda audit`")
    for table, y, _ in labelled_parts(model, tables, label):
        parts.append(replace(model.predictions(table, None, "scores", "source_only"), labels=y))
        first_new = first_new or (table.where(int(y.argmax())) if y.max() == n_classes else None)
    predictions = Predictions.joined(parts)
    if first_new:
        message = "%d rows have a label that the source lacked, and count as errors; the first is at %s"
        logger.warning(message, np.sum(predictions.labels == n_classes), first_new)
    if n_seen := int(learned_rows(model.ledger, predictions.hashes).sum()):
        message = "The model was trained on %s of these %s rows and their labels, so the figures flatter it."
        logger.warning(message, f"{n_seen:,}", f"{len(predictions):,}")
    return measure(predictions, model.positive_class(), model.costs)._replace(n_trained_on=n_seen)


def check(
    model: Model | str | Path,
    data: object,
    *,
    positive: object = None,
    threshold: float | None = None,
    decimal: str | None = None,
) -> Any:
    """Estimate the model's error on unlabelled rows, say what has shifted, and give a verdict, as `pacda check` does.

    Parameters
    ----------
    model : Model or path
        What `pacda.fit` or `pacda.wrap` made.
    data : path, DataFrame or matrix, or a list of paths or DataFrames
        The target, or any later batches. Labels are ignored. It returns a `Check`, or for a list a list of them.
    positive, threshold : optional
        As for `score`.
    decimal : {"point", "comma"}, optional
        The decimal mark, for a file that leaves it in doubt.

    Examples
    --------
    >>> rows = pandas.DataFrame({"size": [k / 7 for k in range(200)], "kind": ["small"] * 100 + ["large"] * 100})
    >>> model = pacda.fit(rows, rows[["size"]], label="kind", params={"B": 10, "C": 0})
    >>> pacda.check(model, rows).verdict, pacda.check(model, rows[["size"]] * 1000).verdict
    ('ok', 'unsafe')
    """
    if not (model := load_model(model).with_rule(positive, threshold)).reference:
        raise UserError("this model is from an older pacda, and has no summary of its source to check by; fit it again")
    if isinstance(data, list | tuple) and any(map(_is_batch, data)):
        checks = (_check(model, each, decimal_mark(decimal)) for each in data)
        return Checks(
            [each._replace(file=each.file or f"batch {k}") for k, each in enumerate(checks, 1)], model.history
        )
    return _check(model, data, decimal_mark(decimal))


def _is_batch(item: object) -> bool:
    """Whether an item of a list is a whole batch, and not one row."""
    is_file = isinstance(item, Path) or (isinstance(item, str) and os.access(item, os.F_OK))
    return is_file or as_frame(item) is not None


def _check(model: Model, data: object, decimal: str | None) -> Check:
    encoder, sample, fingerprint = model.encoder, Reservoir(), 0
    for part in read_parts(model, data, decimal):
        encoder.encode(part.take(np.arange(1)))  # which names any column that is lacking
        if sample.add(part).n_rows > len(sample.table):  # a faulty cell may be outside the sample
            list(column_values(encoder, [part], words=False))
            if model.is_wrapped:
                model.inputs(part)
        if model.history:
            fingerprint = unordered_fingerprint(whole_row_hashes(part, encoder.schema), fingerprint)
    found = model.checked(model.inputs(sample.table), list(column_values(encoder, [sample.table])), sample.n_rows)
    found = found._replace(
        file=str(data) if isinstance(data, str | Path) else None, audited=model.record_of(fingerprint)
    )
    if found.audited and found.action == LABEL:
        return found._replace(action=KEEP, advice="The model has learned from this batch's labels. Audit the next one.")
    if not found.audited and found.action == KEEP and model.history and model.history[-1].was_a_surprise:
        advice = "The last audit refuted its estimate, so label this batch too: `pacda audit --rows 100`."
        return found._replace(action=LABEL, advice=advice)
    return found


def audit(
    model: Model | str | Path,
    target: object,
    *,
    rows: int | None = None,
    labels: object = None,
    compare: bool = False,
    metric: str = "error",
    by: str | None = None,
    max_error: float | None = None,
    positive: object = None,
    threshold: float | None = None,
    seed: int = 0,
    output: str | Path | None = None,
    delta: float = 0.05,
    fresh: bool = False,
    decimal: str | None = None,
) -> pd.DataFrame | Audit:
    """Draw `rows` of the target to label, or find what their `labels` prove, as the command `pacda audit` does.

    With `rows` it returns the sheet, whose `attrs["outlook"]` says what the labels can show. Without, it returns an
    `Audit`. Neither assumes anything about the shift.

    Parameters
    ----------
    model : Model or path
        What `pacda.fit` or `pacda.wrap` made.
    target : path or DataFrame
        The rows to make a statement about. Any labels in it are ignored.
    rows : int, optional
        How many to draw. With `labels` too, the sheet continues those, and leaves out the rows that they have.
    labels : path or DataFrame, or a list of them, optional
        Every sheet that was filled in for this model and target.
    compare : bool, default=False
        Draw among the rows on which the model and the source-only model disagree.
    metric : {"error", "precision", "recall", "cost"}, default="error"
        What the draw should be best for. All but the first stratify it by the predictions.
    by : str, optional
        A column of the target. Each of its values gets metrics of its own.
    max_error : float, optional
        Pick the most confident rows whose error is guaranteed to be at most this. The others need review.
    positive, threshold : optional
        As for `score`. Give the same threshold when you draw a sheet and when you give it back.
    seed : int, default=0
    output : path, optional
        Also write the sheet or the decisions as CSV, in which no text runs as a formula. A file there is first copied.
    delta : float, default=0.05
        The chance that a statement may fail, however many sheets are added.
    fresh : bool, default=False
        Your word that the target's rows are new, independent draws, for a bound on further rows of their domain.
    decimal : {"point", "comma"}, optional

    Examples
    --------
    >>> rows = pandas.DataFrame({"size": [k / 7 for k in range(400)], "kind": ["small"] * 200 + ["large"] * 200})
    >>> model = pacda.fit(rows[::2], target := rows[1::2][["size"]], label="kind", params={"B": 10, "C": 0})
    >>> sheet = pacda.audit(model, target, rows=50)
    >>> sheet["kind"] = rows[1::2].kind.to_numpy()[sheet.row - 1]  # as a person would fill it in
    >>> pacda.audit(model, target, labels=sheet).upper_bound < 0.15
    True
    """
    given, mark = several(labels), decimal_mark(decimal)
    if rows is None and not given:
        raise UserError("give --rows to draw a sheet, or --labels with the filled one")
    if rows is None and max_error is None and output is not None:
        raise UserError(
            "only a new sheet or decisions go to a file; add --rows or --max-error, or leave out the output"
        )
    check_choice("metric", metric, METRICS)
    if rows is not None and (metric != "error") + compare + (max_error is not None) > 1:
        raise UserError("a sheet is drawn for one of --metric, --compare and --max-error")
    if max_error is not None and not (isinstance(max_error, Real) and 0 < max_error < 1):
        raise UserError(f"max_error must lie between 0 and 1, not {max_error!r}")
    if rows is not None:
        check_count("rows", rows, least=1)
    check_count("seed", seed, least=0)
    confidence(0, delta)
    if output is not None:
        check_output(Path(output), [Path(each) for each in (model, target, *given) if isinstance(each, str | Path)])

    model = load_model(model).with_rule(positive, threshold)
    file = audited(model, announced(model.table(target, mark)), None, *["confidence"] * bool(max_error))
    sheets = [Sheet.of(read_sheet(model, each, mark), file.schema) for each in given]
    if rows is None:
        found = file.audit(sheets, delta, fresh, by=by, max_error=max_error)
        if output is not None and found.decisions is not None:
            _write(_beside_their_rows(found.decisions, file), Path(output))
        return found
    sheet = file.sheet(COMPARE if compare else file.kind_for(metric), rows, seed, sheets, delta)
    if output is not None:
        _write(sheet, Path(output))
    return sheet


def audited(model: Model, table: Table, X: Matrix | None, *wanted: str) -> AuditedFile:
    """Without the table's inputs X, it is predicted a part at a time."""
    parts = read_parts(model, table, None, announce=False) if X is None else [table]
    predictions = Predictions.joined([model.predictions(part, X, "source_only", *wanted) for part in parts])
    return audited_file(model, table, predictions)


def read_sheet(model: Model, data: object, decimal: str | None) -> Table:
    """A sheet has a header even if the source has none."""
    schema = model.encoder.schema
    of_sheet = (
        schema if is_folder(data) else replace(schema, names=[ROW, STAMP, *schema.names], has_header=True, images=())
    )
    return announced(schema.with_images(of_sheet.read(data, decimal, "the sheet"), data))


def audited_file(model: Model, table: Table, predictions: Predictions) -> AuditedFile:
    known = model.encoder.schema, model.classes, model.ledger, model.fitted_on, model.rule, model.given_columns
    return AuditedFile(table, predictions, *known, model.identity)


def _beside_their_rows(decisions: pd.DataFrame, file: AuditedFile) -> pd.DataFrame:
    """With the file's own cells, as a reviewer needs them, and the classes as `predict` spells them."""
    names = np.array(file.classes.names, object)[file.predictions.predicted]
    own = decisions.assign(prediction=names, review=np.where(decisions.review, "true", "false"))
    columns = [PATH] if file.table.is_folder else file.table.names  # a target's subfolders are no labels
    cells = pd.DataFrame(dict(enumerate(map(file.table.texts, range(len(columns))))), dtype=object)
    return pd.concat([cells.set_axis(kept_names(columns, own), axis=1), own], axis=1)


def _write(sheet: pd.DataFrame, path: Path) -> None:
    """Writes CSV. A different file at that path is first copied, since it may hold someone's labels."""
    with replacing(path) as temporary:
        temporary.write_text(as_csv([list(sheet), *sheet.to_numpy().tolist()]) + "\n", "utf-8")
        if path.is_file() and path.stat().st_size and not filecmp.cmp(path, temporary, shallow=False):
            logger.warning("%s was there already, so it was copied to %s.", path, set_aside(path))
