"""`pacda.score`, `check` and `audit`: each gives a model's predictions on a user's rows to `pacda.evidence`."""

import filecmp
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pacda.bounds.checks import confidence
from pacda.core.errors import UserError
from pacda.estimators.checks import check_count
from pacda.evidence.audit import Audit, AuditedFile
from pacda.evidence.check import Check
from pacda.evidence.grounds import learned_rows
from pacda.evidence.predictions import Predictions
from pacda.evidence.score import Score, measure
from pacda.evidence.summaries import column_values
from pacda.io.cells import as_csv, decimal_mark
from pacda.io.files import check_output, replacing, set_aside
from pacda.io.readers.parts import Reservoir
from pacda.io.samples import announced, several
from pacda.io.sheets import COMPARE, RANDOM, ROW, STAMP, Sheet
from pacda.io.table import Table
from pacda.model.model import Model
from pacda.model.reading import labelled_parts, read_parts, sheet_or_parts
from pacda.model.storage import load

logger = logging.getLogger(__name__)


def load_model(model: object) -> Model:
    """A model from `pacda.fit`, from itself or from its file."""
    found = load(model) if isinstance(model, str | Path) else model
    if isinstance(found, Model):
        return found
    if found is model:
        raise UserError(f"this takes a model from pacda.fit, and not a bare {type(found).__name__}")
    raise UserError(f"{model} is a bare {type(found).__name__}, with no way to read a file; use pacda.load in Python")


def score(
    model: Model | str | Path,
    data: object,
    *,
    label: str | None = None,
    positive: object = None,
    decimal: str | None = None,
) -> Score:
    """Measure the model's error and other figures on labelled rows, as the command `pacda score` does.

    Parameters
    ----------
    model : Model or path
        What `pacda.fit` made.
    data : path or DataFrame
    label : str, optional
        The labels' column, if it is not the source's.
    positive : class, optional
        The one that AUC, precision, recall and F1 are about.
    decimal : {"point", "comma"}, optional

    Examples
    --------
    >>> rows = pandas.DataFrame({"size": [k / 7 for k in range(200)], "kind": ["small"] * 100 + ["large"] * 100})
    >>> model = pacda.fit(rows[::2], rows[["size"]], label="kind", params={"B": 10, "C": 0})
    >>> pacda.score(model, rows[1::2]).error < 0.05
    True
    """
    model = load_model(model)
    about, n_classes = model.positive_class(positive), len(model.classes.names)
    found, parts, first_new = sheet_or_parts(model, data, decimal_mark(decimal)), [], None
    for table, y, _ in labelled_parts(model, [found.as_sample()] if isinstance(found, Sheet) else found, label):
        parts.append(replace(model.predictions(table, scores=True, source_only=True), labels=y))
        first_new = first_new or (table.where(int(y.argmax())) if y.max() == n_classes else None)
    predictions = Predictions.joined(parts)
    if first_new:
        message = "%d rows have a label that the source lacked, and count as errors; the first is at %s"
        logger.warning(message, np.sum(predictions.labels == n_classes), first_new)
    if n_seen := int(learned_rows(model.ledger, predictions.hashes).sum()):
        message = "The model was trained on %s of these %s rows and their labels, so the figures flatter it."
        logger.warning(message, f"{n_seen:,}", f"{len(predictions):,}")
    return measure(predictions, about)._replace(n_trained_on=n_seen)


def check(model: Model | str | Path, data: object, *, decimal: str | None = None) -> Check:
    """Estimate the model's error on unlabelled rows, say what has shifted, and give a verdict, as `pacda check` does.

    Parameters
    ----------
    model : Model or path
        What `pacda.fit` made.
    data : path, DataFrame or matrix
        The target, or any later batch. Labels in it are ignored.
    decimal : {"point", "comma"}, optional
        The decimal mark, for a file that leaves it in doubt.

    Examples
    --------
    >>> rows = pandas.DataFrame({"size": [k / 7 for k in range(200)], "kind": ["small"] * 100 + ["large"] * 100})
    >>> model = pacda.fit(rows, rows[["size"]], label="kind", params={"B": 10, "C": 0})
    >>> pacda.check(model, rows).verdict, pacda.check(model, rows[["size"]] * 1000).verdict
    ('ok', 'unsafe')
    """
    if not (model := load_model(model)).reference:
        raise UserError("this model is from an older pacda, and has no summary of its source to check by; fit it again")
    encoder, sample = model.encoder, Reservoir()
    for part in read_parts(model, data, decimal_mark(decimal)):
        if sample.add(part).n_rows > len(sample.table):
            encoder.encode(part.take(np.arange(1)))  # which names any column that is lacking
            list(column_values(encoder, [part], words=False))  # a cell that is no number may be outside the sample
    X = encoder.encode(sample.table)
    return model.checked(X, list(column_values(encoder, [sample.table])), sample.n_rows)


def audit(
    model: Model | str | Path,
    target: object,
    *,
    rows: int | None = None,
    labels: object = None,
    compare: bool = False,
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
        From `pacda.fit`.
    target : path or DataFrame
        The rows to make a statement about. Any labels in it are ignored.
    rows : int, optional
        How many to draw. With `labels` too, the sheet continues those, and leaves out the rows that they have.
    labels : path or DataFrame, or a list of them, optional
        Every sheet that was filled in for this model and target.
    compare : bool, default=False
        Draw among the rows on which the model and the source-only model disagree.
    seed : int, default=0
    output : path, optional
        Also write the sheet as CSV, in which no text runs as a spreadsheet's formula. A file there is first copied.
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
    if rows is None and output is not None:
        raise UserError("only a new sheet is written to a file; add --rows, or leave out the output")
    if rows is not None:
        check_count("rows", rows, least=1)
    check_count("seed", seed, least=0)
    confidence(0, delta)
    if output is not None:
        check_output(Path(output), [Path(each) for each in (model, target, *given) if isinstance(each, str | Path)])

    table = announced((model := load_model(model)).table(target, mark))
    parts = read_parts(model, table, None, announce=False)
    file = audited_file(model, table, Predictions.joined([model.predictions(each, source_only=True) for each in parts]))
    headings = replace(file.schema, names=[ROW, STAMP, *file.schema.names], has_header=True)
    sheets = [Sheet.of(announced(headings.read(each, mark, "the sheet")), file.schema) for each in given]
    if rows is None:
        return file.audit(sheets, delta, fresh)
    sheet = file.sheet(COMPARE if compare else RANDOM, rows, seed, sheets, delta)
    if output is not None:
        _write(sheet, Path(output))
    return sheet


def audited_file(model: Model, table: Table, predictions: Predictions) -> AuditedFile:
    return AuditedFile(table, predictions, model.encoder.schema, model.classes, model.ledger, model.fitted_on)


def _write(sheet: pd.DataFrame, path: Path) -> None:
    """Writes a sheet. A different file at that path is first copied, since it may hold someone's labels."""
    with replacing(path) as temporary:
        temporary.write_text(as_csv([list(sheet), *sheet.to_numpy().tolist()]) + "\n", "utf-8")
        if path.is_file() and path.stat().st_size and not filecmp.cmp(path, temporary, shallow=False):
            logger.warning("%s was there already, so it was copied to %s.", path, set_aside(path))
