"""Using a model file on a user's file."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.encoding.numbers import Number
from pacda.guarantees.certificate import Certificate, certify
from pacda.io.readers.parts import joined, rows_in_part
from pacda.io.samples import announced
from pacda.io.table import Table, text_column
from pacda.model.model import Model
from pacda.model.scoring import Score, leads, score
from pacda.model.storage import load

logger = logging.getLogger(__name__)
_DISTINCT = 0.9


def load_model(path: Path) -> Model:
    if not isinstance(model := load(path), Model):
        raise UserError(
            f"{path} is a bare {type(model).__name__}, with no way to read a file; use pacda.load in Python"
        )
    return model


def score_file(model: Model, path: Path, label: str | None, decimal: str | None, positive: str | None = None) -> Score:
    about, n_classes = model.positive_class(positive), len(model.classes.names)
    measured, memories, first_new = [], [], None
    for table, y in _labelled_parts(model, path, label, decimal):
        X = model.transform(table)
        source_only = model.baseline.predict(X) if model.baseline else y
        measured.append((y, leads(model.estimator.decision_function(X)), source_only))
        memories.append(Memory.of(X, y))
        first_new = first_new or (table.where(int(y.argmax())) if y.max() == n_classes else None)
    y, scores, source_only = map(np.concatenate, zip(*measured, strict=True))
    if first_new:
        message = "%d rows have a label that the source lacked, and count as errors; the first is at %s"
        logger.warning(message, (y == n_classes).sum(), first_new)
    if n_seen := _n_trained_on(model, Memory.joined(memories)):
        message = "The model was trained on %s of these %s rows and their labels, so the figures flatter it."
        logger.warning(message, f"{n_seen:,}", f"{len(y):,}")
    source_only_error = float(np.mean(source_only != y)) if model.baseline else None
    found = score(y, scores.argmax(axis=1), scores, about)
    return found._replace(source_only_error=source_only_error, n_trained_on=n_seen)


def _n_trained_on(model: Model, given: Memory) -> int:
    """An equal row proves nothing where values repeat, so only a whole sample counts there."""
    learner, count = getattr(model.estimator, "estimator", model.estimator), np.zeros(len(given), bool)
    for sample in filter(None, [*model.preprocessed[:-1], model.target_labels]):
        learned = sample.seen if learner.is_all_prior else np.ones(len(sample), bool)
        if (positions := sample.positions(given)) is not None:
            count |= learned[positions]
        elif len(np.unique(sample.hashes)) > _DISTINCT * len(sample):
            found = np.isin(given.labelled, sample.labelled[learned])
            # New rows match the sample about as often as its own rows match one another.
            by_chance = 1 - len(np.unique(sample.labelled)) / len(sample)
            count |= found & (found.mean() > 3 * by_chance)
    return int(count.sum())


def certify_files(
    model: Model, source: Path, target: Path | None, label: str | None, decimal: str | None, **options: Any
) -> Certificate:
    table, y = _labelled_rows(model, source, label, decimal)
    if y.max() == len(names := model.classes.names):
        raise UserError(f"{table.where(int(y.argmax()))}: this label is none of the model's, {', '.join(names)}")
    return certify(model, table, model.classes_[y], target and _whole(model, _parts(model, target, decimal)), **options)


def _labelled_rows(model: Model, path: Path, column: str | None, decimal: str | None) -> tuple[Table, np.ndarray]:
    table = _whole(model, (part for part, _ in _labelled_parts(model, path, column, decimal)))
    return table, model.labels(table, column)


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


def _labelled_parts(
    model: Model, path: Path, column: str | None, decimal: str | None
) -> Iterator[tuple[Table, np.ndarray]]:
    n_rows, n_labelled, fault, any_known = 0, 0, None, False
    for part in _parts(model, path, decimal):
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
        logger.info("%d of the %d rows of %s have no label, and are left out.", n_rows - n_labelled, n_rows, path)


def _whole(model: Model, parts: Iterable[Table]) -> Table:
    """With the model's numbers as floats, and one string for all equal cells of any other column of a text file."""
    numeric = {feature.position for feature in model.encoder.features if type(feature) is Number}

    def compact(part: Table) -> Table:
        parsed = {at for own, at in model.encoder.schema.match(part).items() if own in numeric} if numeric else ()
        columns = list(part.columns)
        for at, column in enumerate(columns):
            if at in parsed:
                columns[at] = column if column.dtype.kind == "f" else part.numbers(at)
            elif part.separator:
                codes, cells = pd.factorize(text_column(part.texts(at)))
                columns[at] = cells[codes]
        return replace(part, columns=columns, spelled=None)

    return joined(list(map(compact, parts)))
