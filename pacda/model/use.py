"""Using a model file on a user's file."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pacda.core.errors import UserError
from pacda.guarantees.certificate import Certificate, certify
from pacda.io.samples import announced
from pacda.io.table import Table
from pacda.model.model import Model
from pacda.model.scoring import Score, score
from pacda.model.storage import load

logger = logging.getLogger(__name__)
_OWN_COLUMNS = ["prediction", "score"]


def load_model(path: Path) -> Model:
    if not isinstance(model := load(path), Model):
        raise UserError(
            f"{path} is a bare {type(model).__name__}, with no way to read a file; use pacda.load in Python"
        )
    return model


def predictions(model: Model, path: Path, keep: Sequence[str], decimal: str | None) -> Iterator[list[Sequence[object]]]:
    """A header, and then a part of the file at a time: for each row its kept cells, its class and its score."""
    said: set[str] = set()
    for number, part in enumerate(model.encoder.schema.read_parts(path, decimal)):
        announced(replace(part, notices=tuple(notice for notice in part.notices if notice not in said)))
        said.update(part.notices)
        kept = list(dict.fromkeys(map(part.find, keep)))
        if not number:
            names = (part.names[position] for position in kept)
            yield [[f"{name} (kept)" if name.lower() in _OWN_COLUMNS else name for name in names] + _OWN_COLUMNS]
        scores = model.decision_function(part)
        codes, scores = ((scores > 0) * 1, scores) if scores.ndim == 1 else (scores.argmax(axis=1), scores.max(axis=1))
        labels = [model.classes.names[code] for code in codes]
        yield list(zip(*map(part.texts, kept), labels, scores.round(6).tolist(), strict=True))


def score_file(model: Model, path: Path, label: str | None, decimal: str | None) -> Score:
    (table, y), n_classes = _labelled_rows(model, path, label, decimal), len(model.classes.names)
    if n_new := int((y == n_classes).sum()):
        message = "%d rows have a label that the source lacked, and count as errors; the first is at %s"
        logger.warning(message, n_new, table.where(int(y.argmax())))
    return score(y, model.estimator.predict(model.transform(table)), n_classes)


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
