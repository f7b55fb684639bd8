"""Using a model file on a user's file."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.guarantees.certificate import Certificate, certify
from pacda.io.samples import announced
from pacda.io.sheets import Sheet, is_sheet
from pacda.io.table import Table
from pacda.model.model import Model
from pacda.model.scoring import Score, leads, score
from pacda.model.seen import learned_rows
from pacda.model.storage import load

logger = logging.getLogger(__name__)
_NOT_WHOLE = "rows of {} are blank or deleted, or were added, so its labelled rows are no random sample"
_SEVERAL_DRAWS = (
    "The labels come from several draws. If you added one after seeing a result, these bounds do not hold, and those "
    "of `pacda audit` do."
)


def load_model(path: Path) -> Model:
    if not isinstance(model := load(path), Model):
        raise UserError(
            f"{path} is a bare {type(model).__name__}, with no way to read a file; use pacda.load in Python"
        )
    return model


def score_file(model: Model, path: Path, label: str | None, decimal: str | None, positive: str | None = None) -> Score:
    about, n_classes = model.positive_class(positive), len(model.classes.names)
    table, y = _labelled_rows(model, path, label, decimal)
    if n_new := int((y == n_classes).sum()):
        message = "%d rows have a label that the source lacked, and count as errors; the first is at %s"
        logger.warning(message, n_new, table.where(int(y.argmax())))
    X = model.transform(table)
    if n_seen := int(learned_rows(model, Memory.of(X, y)).sum()):
        message = "The model was trained on %s of these %s rows and their labels, so the figures flatter it."
        logger.warning(message, f"{n_seen:,}", f"{len(y):,}")
    found = score(y, model.estimator.predict(X), leads(model.estimator.decision_function(X)), about)
    source_only_error = float(np.mean(model.baseline.predict(X) != y)) if model.baseline else None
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
    def sample(data: object) -> tuple[Table, np.ndarray]:
        table, y = _labelled_rows(model, data, label, decimal, unlabelled)
        if y.max() == len(names := model.classes.names):
            raise UserError(f"{table.where(int(y.argmax()))}: this label is none of the model's, {', '.join(names)}")
        return table, model.classes_[y]

    unlabelled = announced(model.table(target, decimal)) if target else None
    known = model.table(target_labels, decimal) if target_labels else None
    found = certify(model, *sample(source), unlabelled, labelled_target=sample(known) if known else None, **options)
    if not (known and is_sheet(known)):
        return found
    if not (sheet := Sheet.of(known, model.encoder.schema)).is_whole:
        return found.voided(_NOT_WHOLE.format(known.origin), "target")
    return found.noting(_SEVERAL_DRAWS) if sum(stamp.n_draws for stamp in sheet.stamps) > 1 else found


def _labelled_rows(
    model: Model, data: object, column: str | None, decimal: str | None, target: Table | None = None
) -> tuple[Table, np.ndarray]:
    if is_sheet(table := announced(model.table(data, decimal))):
        table, _ = Sheet.of(table, model.encoder.schema).as_sample(target, model.encoder.schema)
    y = model.labels(table, column)
    if (y < 0).any():
        logger.info("%d of the %d rows of %s have no label, and are left out.", (y < 0).sum(), len(y), table.origin)
    return table.take((y >= 0).nonzero()[0]), y[y >= 0]
