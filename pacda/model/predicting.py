"""The rows that `pacda predict` writes."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pacda.core.errors import UserError
from pacda.evidence.score import leads
from pacda.evidence.summaries import column_values
from pacda.io.cells import decimal_mark
from pacda.io.images import PATH
from pacda.io.readers.parts import Reservoir
from pacda.io.table import Table
from pacda.model.explain import explain
from pacda.model.model import Model
from pacda.model.reading import read_parts

logger = logging.getLogger(__name__)
_MOST_WARNINGS = 5
_NO_GUARANTEE = (
    "The column review has no guarantee here. It assumes that confident rows are as often right as in the file that "
    "you audited, which only a new audit can show."
)


class PredictOptions(NamedTuple):
    """The options of `pacda predict`."""

    keep: Sequence[str] = ()
    positive: str | None = None
    probabilities: bool = False
    threshold: float | None = None
    min_confidence: float | None = None
    explain: int = 0


def predictions(
    model: Model, path: Path, wanted: PredictOptions, decimal: str | None = None
) -> Iterator[list[Sequence[object]]]:
    """A header, and then a part of the file at a time: for each row its kept cells, and what is `wanted`."""
    model = model.with_rule(wanted.positive, wanted.threshold)
    if wanted.probabilities:
        model.require_probabilities()
    if wanted.explain and model.is_wrapped:
        raise UserError("--explain needs a model from `pacda fit`, since pacda cannot look inside a wrapped one")
    if wanted.min_confidence is not None:
        if not wanted.min_confidence <= (1 if hasattr(model, "predict_proba") else np.inf):
            raise UserError("--min-confidence must be the number that `pacda audit --max-error` gave, such as 0.9")
        logger.info(_NO_GUARANTEE)
    sample = Reservoir()
    for number, part in enumerate(read_parts(model, path, decimal_mark(decimal))):
        kept, own = list(dict.fromkeys(map(part.find, wanted.keep))), _columns(model, part, wanted)
        if part.is_folder:  # its rows are known only by their paths, and its subfolders are no labels
            kept, own = [], {PATH: part.texts(0), **own}
        if not number:
            yield [[*kept_names([part.names[position] for position in kept], own), *own]]
        yield list(zip(*map(part.texts, kept), *own.values(), strict=True))
        sample.add(part)
    _warn_if_broken(model, sample.table)


def kept_names(names: Sequence[str], own: Iterable[str]) -> list[str]:
    """Headings for a file's columns, beside those of pacda's `own`."""
    taken = set(map(str.lower, own))
    return [f"{name} (kept)" if name.lower() in taken else name for name in names]


def _columns(model: Model, part: Table, wanted: PredictOptions) -> dict[str, Sequence[object]]:
    X, names, positive = model.inputs(part), model.classes.names, model.positive_class()
    scores = model.estimator.decision_function(X)
    by_class = leads(scores)
    probabilities = model.probabilities(X) if wanted.probabilities or wanted.min_confidence is not None else None
    codes = model.decisions(X, probabilities)
    columns = {"score": scores.max(axis=1) if positive is None else by_class[:, positive] + 0.0}
    if wanted.probabilities and probabilities is not None:
        columns |= {f"probability_{name}": each for name, each in zip(names, probabilities.T, strict=True)}
    found: dict[str, Sequence[object]] = {"prediction": [names[code] for code in codes]}
    found |= {name: values.round(6).tolist() for name, values in columns.items()}
    if wanted.min_confidence is not None:
        confidence = (by_class if probabilities is None else probabilities)[np.arange(len(codes)), codes]
        found["review"] = np.where(confidence < wanted.min_confidence, "true", "false").tolist()
    reasons = explain(model, part, codes, wanted.explain) if wanted.explain else []
    for k in range(wanted.explain):
        found[f"reason_{k + 1}"] = [f"{row[k][0]} ({row[k][1]:+.2g})" if k < len(row) else "" for row in reasons]
    return found


def _warn_if_broken(model: Model, sample: Table) -> None:
    """Warns of the columns that `check` calls broken. For speed, it checks only if one resembles neither domain."""
    if not (reference := model.reference) or model.is_wrapped:  # a wrapped model's columns are optional
        return
    columns = zip(column_values(model.encoder, [sample], words=False), reference.source, reference.target, strict=True)
    if not any(source.compare(values).fault and target.compare(values).fault for values, source, target in columns):
        return
    found = model.checked(model.inputs(sample), list(column_values(model.encoder, [sample])), len(sample))
    broken = [each for each in found.columns if each.broken]
    for each in broken[:_MOST_WARNINGS]:
        logger.warning("%s, column %r: %s. `pacda check` says more.", sample.origin, each.name, each.finding)
    if broken[_MOST_WARNINGS:]:
        logger.warning("%d more columns may be broken.", len(broken) - _MOST_WARNINGS)
