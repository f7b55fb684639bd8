"""Going through a sample a part at a time, and keeping only what a certificate needs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_consistent_length

from pacda.core.errors import UserError
from pacda.core.types import Rows
from pacda.guarantees.provenance import Measured, Preprocessed, Unwrapped
from pacda.guarantees.weights import Weighting
from pacda.io.cells import category

Parts = Iterable[tuple[Rows, ArrayLike | None]]
"""A sample's consecutive rows, with their labels if they have any."""


class Sample(NamedTuple):
    rows: Measured
    weighting: Weighting
    features: list[Rows]
    """Each part's, if they were asked for."""


def measure(
    model: BaseEstimator, parts: Parts, positive: object, *, is_source: bool = False, keep_features: bool = False
) -> Sample:
    """The bounds will be for the class `positive` against the rest."""
    found, classes = Unwrapped.of(model), model.classes_.tolist()
    chosen, measured, weights, features = _positive_number(classes, positive), [], [], []
    for rows, labels in parts:
        if isinstance(model, Preprocessed):
            rows = model.transform(table := model.table(rows))
            weights += [model.weight_columns(table)] if is_source else []
        codes = None if labels is None else _class_numbers(classes, column_or_1d(labels).tolist())
        check_consistent_length(rows, codes)
        measured.append(found.measure(rows, codes, chosen))
        features += [found.features(rows)] if keep_features else []

    if weights:
        weighting = model.weighting({name: np.concatenate([part[name] for part in weights]) for name in weights[0]})
    else:
        is_weighted = getattr(found.learner, "weighted_", False)
        weighting = Weighting.missing("pass sample_weight") if is_weighted else Weighting()
    return Sample(Measured.joined(measured), weighting, features)


def _class_numbers(classes: list[object], y: list[object]) -> np.ndarray:
    numbers = {label: number for number, label in enumerate(classes)}
    if others := set(y) - numbers.keys():
        raise UserError(f"y has the label {others.pop()!r}, but the model's are {classes}")
    return np.array([numbers[label] for label in y])


def _positive_number(classes: list[object], positive: object) -> int:
    spellings = [category(str(label)) for label in classes]
    if (len(classes) > 2 or positive is not None) and category(str(positive)) not in spellings:
        raise UserError(f"the bounds are for one class against the rest; name one of {classes} (positive=…, --class)")
    return 1 if len(classes) == 2 else spellings.index(category(str(positive)))
