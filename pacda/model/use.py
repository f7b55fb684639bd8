"""Using a model file on a user's file."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.guarantees.certificate import Certificate, certify
from pacda.io.samples import announced
from pacda.io.table import Table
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
    table, y = _labelled_rows(model, path, label, decimal)
    if n_new := int((y == n_classes).sum()):
        message = "%d rows have a label that the source lacked, and count as errors; the first is at %s"
        logger.warning(message, n_new, table.where(int(y.argmax())))
    X = model.transform(table)
    if n_seen := _n_trained_on(model, Memory.of(X, y)):
        message = "The model was trained on %s of these %s rows and their labels, so the figures flatter it."
        logger.warning(message, f"{n_seen:,}", f"{len(y):,}")
    found = score(y, model.estimator.predict(X), leads(model.estimator.decision_function(X)), about)
    source_only_error = float(np.mean(model.baseline.predict(X) != y)) if model.baseline else None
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
    return certify(model, table, model.classes_[y], target and announced(model.table(target, decimal)), **options)


def _labelled_rows(model: Model, path: Path, column: str | None, decimal: str | None) -> tuple[Table, np.ndarray]:
    y = model.labels(table := announced(model.table(path, decimal)), column)
    if (y < 0).any():
        logger.info("%d of the %d rows of %s have no label, and are left out.", (y < 0).sum(), len(y), table.origin)
    return table.take((y >= 0).nonzero()[0]), y[y >= 0]
