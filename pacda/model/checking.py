"""`pacda.check`: what can be known of a model on a batch of rows without their labels."""

import logging
from pathlib import Path

import numpy as np

from pacda.core.errors import UserError
from pacda.io.reservoir import Reservoir
from pacda.io.samples import announced
from pacda.io.table import Table
from pacda.model.columns import column_names, column_values
from pacda.model.model import Model
from pacda.model.use import load_model
from pacda.model.verdict import Check, judge

logger = logging.getLogger(__name__)
_MOST_WARNINGS = 5
_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ",", None: None}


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
    """
    model = load_model(Path(model)) if isinstance(model, str | Path) else model
    if not isinstance(model, Model):
        raise UserError(f"check takes a model from pacda.fit, and not a {type(model).__name__}")
    if not (reference := model.reference):
        raise UserError("this model is from an older pacda, and has no summary of its source to check by; fit it again")
    if decimal not in _MARKS:
        raise UserError(f'decimal must be "point" or "comma", not {decimal!r}')
    encoder, mark, sample = model.encoder, _MARKS[decimal], Reservoir()
    is_file = isinstance(data, str | Path)
    for part in encoder.schema.read_parts(Path(str(data)), mark) if is_file else [model.table(data, mark)]:
        if sample.add(part).n_rows > len(sample.table):
            encoder.encode(part.take(np.arange(1)))  # which names any column that is lacking
            list(column_values(encoder, [part], words=False))  # a cell that is no number may be outside the sample
    X = encoder.encode(announced(sample.table))
    return judge(model, reference, X, list(column_values(encoder, [sample.table])), sample.n_rows)


def warn_if_broken(model: Model, sample: Table) -> None:
    """Names the columns that look broken, as `pacda predict` does."""
    if not model.reference:
        return
    values = column_values(model.encoder, [sample], words=False)
    differences = (summary.compare(each) for summary, each in zip(model.reference.source, values, strict=True))
    found = zip(column_names(model.encoder), differences, strict=True)
    broken = sorted((pair for pair in found if pair[1].fault), key=lambda pair: -pair[1].fault)
    for name, each in broken[:_MOST_WARNINGS]:
        logger.warning("%s, column %r: %s. `pacda check` says more.", sample.origin, name, each.finding)
    if broken[_MOST_WARNINGS:]:
        logger.warning("%d more columns may be broken.", len(broken) - _MOST_WARNINGS)
