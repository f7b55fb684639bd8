"""Using a model file on a user's file."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.guarantees.certificate import Certificate, certify_parts, from_sheet
from pacda.guarantees.measuring import Parts
from pacda.io.readers.parts import joined, rows_in_part
from pacda.io.samples import announced
from pacda.io.sheets import Sheet, is_sheet
from pacda.io.table import Table
from pacda.model.model import Model
from pacda.model.scoring import Score, leads, score
from pacda.model.seen import learned_rows
from pacda.model.storage import load

logger = logging.getLogger(__name__)


def load_model(path: Path) -> Model:
    if not isinstance(model := load(path), Model):
        raise UserError(
            f"{path} is a bare {type(model).__name__}, with no way to read a file; use pacda.load in Python"
        )
    return model


def score_file(model: Model, path: Path, label: str | None, decimal: str | None, positive: str | None = None) -> Score:
    about, n_classes = model.positive_class(positive), len(model.classes.names)
    measured, memories, first_new = [], [], None
    for table, y in _labelled(model, _sample(model, path, decimal), label):
        X = model.transform(table)
        source_only = model.baseline.predict(X) if model.baseline else y
        by_class = leads(model.estimator.decision_function(X))
        ranking = model.estimator.predict_proba(X) if n_classes > 2 and hasattr(model, "predict_proba") else by_class
        measured.append((y, by_class.argmax(axis=1), ranking, source_only))
        memories.append(Memory.of(X, y))
        first_new = first_new or (table.where(int(y.argmax())) if y.max() == n_classes else None)
    y, predicted, scores, source_only = map(np.concatenate, zip(*measured, strict=True))
    if first_new:
        message = "%d rows have a label that the source lacked, and count as errors; the first is at %s"
        logger.warning(message, (y == n_classes).sum(), first_new)
    if n_seen := int(learned_rows(model, Memory.joined(memories)).sum()):
        message = "The model was trained on %s of these %s rows and their labels, so the figures flatter it."
        logger.warning(message, f"{n_seen:,}", f"{len(y):,}")
    source_only_error = float(np.mean(source_only != y)) if model.baseline else None
    found = score(y, predicted, scores, about)
    return found._replace(source_only_error=source_only_error, n_trained_on=n_seen)


def certify_files(
    model: Model,
    source: Path,
    target: Path | None,
    label: str | None,
    decimal: str | None,
    target_labels: Path | None = None,
    **options: Any,
) -> Certificate:
    def labelled(parts: Iterable[Table]) -> Parts:
        for number, (table, y) in enumerate(_labelled(model, parts, label)):
            if y.max() == len(names := model.classes.names):
                if not number:
                    model.labels(table, label)  # which says so if it knows none of them
                place = table.where(int(y.argmax()))
                raise UserError(f"{place}: this label is none of the model's, {', '.join(names)}")
            yield table, model.classes_[y]

    # Each file is read once, since it may be a pipe.
    unlabelled: Iterable[Table] | None = _parts(model, target, decimal) if target else None
    sheet, known = _sheet_or_parts(model, target_labels, decimal) if target_labels else (None, None)
    if sheet:
        whole = joined(list(unlabelled)) if unlabelled else None
        known, unlabelled = [sheet.as_sample(whole, model.encoder.schema)[0]], [whole] if whole else None
    found = certify_parts(
        model,
        labelled(_sample(model, source, decimal)),
        ((part, None) for part in unlabelled) if unlabelled else None,
        labelled(known) if known else None,
        **options,
    )
    return from_sheet(found, sheet, sheet.n_labels) if sheet else found


def _sheet_or_parts(model: Model, path: Path, decimal: str | None) -> tuple[Sheet | None, Iterable[Table]]:
    """A sheet of `pacda audit` is judged whole."""
    parts = _parts(model, path, decimal)
    if is_sheet(first := next(parts)):
        return Sheet.of(joined([first, *parts]), model.encoder.schema), ()
    return None, chain([first], parts)


def _sample(model: Model, path: Path, decimal: str | None) -> Iterable[Table]:
    sheet, parts = _sheet_or_parts(model, path, decimal)
    return [sheet.as_sample(None, model.encoder.schema)[0]] if sheet else parts


def _parts(model: Model, path: Path, decimal: str | None) -> Iterator[Table]:
    """Small ones, also of a format that is read whole, since predicting takes several times the rows' room."""
    said: set[str] = set()
    for part in model.encoder.schema.read_parts(path, decimal):
        announced(replace(part, notices=tuple(notice for notice in part.notices if notice not in said)))
        said.update(part.notices)
        n_cells = len(part.names) if part.matrix is None else part.matrix.nnz / len(part)
        yield from (
            part.take(np.arange(rows.start, rows.stop)) for rows in gen_batches(len(part), rows_in_part(n_cells))
        )


def _labelled(model: Model, parts: Iterable[Table], column: str | None) -> Iterator[tuple[Table, np.ndarray]]:
    n_rows, n_labelled, fault, any_known = 0, 0, None, False
    for part in parts:
        position = model.encoder.schema.label_in(part, column)
        y = np.full(len(part), -1) if position is None else model.classes.codes(part, position)
        any_known |= bool(((y >= 0) & (y < len(model.classes.names))).any())
        fault = part if fault is None or (y.max() >= 0 and not n_labelled) else fault
        n_rows, n_labelled = n_rows + len(y), n_labelled + len(rows := np.flatnonzero(y >= 0))
        if len(rows):
            yield part.take(rows), y[rows]
    if fault and not any_known:
        model.labels(fault, column)  # which says what is wrong
    if n_labelled < n_rows:
        message = "%d of the %d rows of %s have no label, and are left out."
        logger.info(message, n_rows - n_labelled, n_rows, part.origin)
