"""`pacda.update`: audit a model on a batch, and then let it learn from the same labels."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pacda.auto.lifelong import Updated
from pacda.bounds.calculator import paragraph
from pacda.bounds.checks import confidence
from pacda.core.errors import UserError
from pacda.core.ledger import BATCH, HashedRows, SeenBy, TrainingSample
from pacda.core.types import Matrix
from pacda.core.words import one_line
from pacda.evidence.audit import AuditedFile
from pacda.evidence.audit_report import Audit
from pacda.evidence.draws import UNKNOWN
from pacda.evidence.grounds import learned_rows
from pacda.evidence.history import BatchRecord, describe_mean_error, mean_error_bound, unordered_fingerprint
from pacda.evidence.reference import Reference
from pacda.evidence.summaries import Values, column_values, summary
from pacda.io.cells import decimal_mark
from pacda.io.files import check_output
from pacda.io.matching import digest, whole_row_hashes
from pacda.io.readers.parts import Reservoir, joined
from pacda.io.samples import announced, several
from pacda.io.sheets import RANDOM, Sheet, is_sheet, single_draws, stamps_of
from pacda.io.table import Table
from pacda.model.evidence import audited, load_model, read_sheet
from pacda.model.model import Model
from pacda.model.reading import labelled_parts
from pacda.model.storage import save

logger = logging.getLogger(__name__)
_ROWS_FOR_ERROR, _DISTINCT = 300, 0.995
_MOST_REMEMBERED = 2000
"""How many labelled rows a model keeps hashes of, so that overlapping batches do not teach them again."""


class _Labels(NamedTuple):
    rows: Table
    y: np.ndarray
    error: float | None
    audit: Audit | None = None
    draws: Sequence[tuple[int, int]] = ()


def update(
    model: Model | str | Path,
    batch: object,
    labels: object,
    *,
    output: str | Path | None = None,
    name: str | None = None,
    positive: object = None,
    threshold: float | None = None,
    delta: float = 0.05,
    decimal: str | None = None,
) -> Model:
    """Audit the model on a batch, and return a new one that has learned from its labels, as `pacda update` does.

    It needs no training file, and leaves the given model as it is. The new one's `history` has a line for each batch.

    Parameters
    ----------
    model : Model or path
        What `pacda.fit`, `pacda.wrap` or `pacda.update` made.
    batch : path or DataFrame
    labels : path or DataFrame, or a list of them
        Every sheet that `pacda.audit` drew from this batch for this model. Other labelled rows prove nothing.
    output : path, optional
        Also save the new model there.
    name : str, optional
        The batch's, in the history. By default it is the file's.
    positive, threshold, delta, decimal : optional
        As for `audit`.

    Examples
    --------
    >>> rows = pandas.DataFrame({"size": [k / 7 for k in range(400)], "kind": ["small"] * 200 + ["large"] * 200})
    >>> model = pacda.fit(rows[::2], rows[::2][["size"]], label="kind", params={"B": 10, "C": 0})
    >>> later = rows[1::2].assign(kind=["small"] * 150 + ["large"] * 50)
    >>> updated = pacda.update(model, later[["size"]], labels=later[::2])
    >>> model.score(later[1::2]) < 0.8 < 0.9 < updated.score(later[1::2])
    True
    """
    confidence(0, delta)
    if not (given := several(labels)):
        raise UserError("give --labels: a sheet that `pacda audit --rows` drew from this batch, filled in")
    if output is not None:
        check_output(Path(output), [Path(each) for each in (model, batch, *given) if isinstance(each, str | Path)])
    model, mark = load_model(model), decimal_mark(decimal)
    as_used = model.with_rule(positive, threshold)
    table = announced(model.table(batch, mark))
    if model.is_wrapped:
        model.encoder.encode(table.take(np.arange(1)))  # which names any column that is lacking
    X = model.inputs(sample := Reservoir().add(table).table)
    if earlier := model.record_of(fingerprint := unordered_fingerprint(whole_row_hashes(table, model.encoder.schema))):
        raise UserError(
            f"this model has learned from {table.origin} already, as {earlier.name!r}. To add labels, update the "
            "model from before that, with all of its sheets"
        )
    tables = [read_sheet(model, each, mark) for each in given]
    if len(set(map(is_sheet, tables))) > 1:
        raise UserError("give either sheets of `pacda audit` or other labelled rows, and not both")
    is_whole, probabilities = len(sample) == len(table), None
    if is_sheet(tables[0]):
        file = audited(as_used, table, X if is_whole else None, "confidence")
        probabilities = file.predictions.probabilities if is_whole else None
        found = _from_sheets(file, [Sheet.of(each, model.encoder.schema) for each in tables], delta)
        all_hashes = file.predictions.hashes
    else:
        found, all_hashes = _from_rows(as_used, tables), model.hashes(table)
    # Where the model's columns take few values, an equal row in a later batch is no sign of the same row.
    are_distinct = len(np.unique(all_hashes)) >= _DISTINCT * len(table)
    hashes = model.hashes(found.rows) if are_distinct else np.zeros(0, np.uint64)
    fingerprints = fingerprint, unordered_fingerprint(hashes)
    if are_distinct and any(record.fingerprints[1] == fingerprints[1] for record in model.history):
        raise UserError("this model has learned from these very labels already")

    values = list(column_values(model.encoder, [sample]))
    check = as_used.checked(X, values, len(table), probabilities) if model.reference else None
    name = name or (Path(batch).name if isinstance(batch, str | Path) else f"batch {len(model.history) + 1}")
    estimate, verdict = (check.estimated_error, check.verdict) if check else (None, None)
    interval = found.audit.metrics["error"].interval if found.audit and found.audit.metrics else None
    audit_figures = len(found.y), found.error, interval, list(found.draws)
    record = BatchRecord(name, len(table), estimate, verdict, *audit_figures, fingerprints)

    new = model if model.history else _with_layer(model.before_updates(), sample, X.shape[1])
    new = replace(new, estimator=new.estimator.learned(new.inputs(found.rows), found.y))
    new.history, new.ledger = [*model.history, record], _ledger(model, hashes)
    new.identity = model.identity and digest([model.identity.encode(), found.y.tobytes()])
    new.reference = _reference(new, X if model.history else new.inputs(sample), values)
    _report(new, found.audit, delta)
    if output is not None:
        save(new, output)
    return new


def _from_sheets(file: AuditedFile, sheets: Sequence[Sheet], delta: float) -> _Labels:
    if not (audit := file.audit(sheets, delta)).guarantee:
        raise UserError(str(audit.refusal))
    labels, stamps = np.asarray(audit.labels), stamps_of(sheets)
    if not len(rows := np.flatnonzero((labels != UNKNOWN) & file.pool)):
        raise UserError(f"the sheets have none of the model's classes, {', '.join(file.classes.names[:20])}")
    wrong = labels != file.predictions.predicted
    draws = [(int(wrong[each].sum()), len(each)) for each in single_draws(stamps, RANDOM, file.pool)]
    error = audit.metrics["error"].value if audit.error is None and audit.metrics else audit.error
    return _Labels(file.table.take(rows), labels[rows], error, audit, draws)


def _from_rows(model: Model, tables: Sequence[Table]) -> _Labels:
    parts, labels, _ = zip(*labelled_parts(model, tables, None, only_known=True), strict=True)
    rows, y = joined([part.as_written() for part in parts]), np.concatenate(labels)
    by_file = np.split(hashes := model.hashes(rows), np.cumsum(list(map(len, labels)))[:-1])
    repeated = [np.isin(each, np.concatenate([each[:0], *by_file[:k]])) for k, each in enumerate(by_file)]
    if (known := learned_rows(model.ledger, hashes) | np.concatenate(repeated)).all():
        raise UserError("this model has learned from these very labels already")
    if known.any():
        logger.info("Left out %s of the labelled rows, which were given before.", f"{known.sum():,}")
    rows, y = rows.take(np.flatnonzero(~known)), y[~known]
    return _Labels(rows, y, float(np.mean(model.decisions(model.inputs(rows)) != y)))


def _with_layer(model: Model, sample: Table, n_inputs: int) -> Model:
    """A copy with a layer that has learned nothing yet. Its features are laid out on a sample of the batch."""
    matches = model.encoder.schema.match(sample)
    encoder = replace(model.encoder, constants=[own for own in model.encoder.constants if own in matches])
    layer = Updated(model.estimator, n_inputs, model.is_wrapped, bool(encoder.constants))
    new = replace(model, encoder=encoder, estimator=layer)
    layer.fit(new.inputs(sample))
    return new


def _reference(model: Model, X: Matrix, values: list[Values]) -> Reference | None:
    """Later batches are compared with this one. The model's own probabilities now know more than the check model."""
    error = float(1 - model.estimator.predict_proba(X[:: 1 + X.shape[0] // _ROWS_FOR_ERROR]).max(axis=1).mean())
    unchanged, latest = (1.0, np.zeros(len(model.classes.names))), list(map(summary, values))
    known = model.reference
    return known and replace(known, check_model=None, calibration=unchanged, target=latest, latest_error=error)


def _ledger(model: Model, hashes: np.ndarray) -> list[TrainingSample]:
    """With these labelled rows, and as many random ones of the earlier batches' as there is room for."""
    random = np.random.default_rng(len(model.history))
    earlier = [random.permutation(each.hashes) for each in model.ledger if each.role == BATCH]
    kept = HashedRows(np.concatenate([hashes, *earlier])[:_MOST_REMEMBERED])
    # The layer has seen the batch, which may be one of the training files. So none of those can certify any more.
    training = [each.as_prior() for each in model.ledger if each.role != BATCH]
    return training + [TrainingSample.of(BATCH, kept, SeenBy.PRIOR, is_vouched=False)] * bool(len(kept.hashes))


def _report(model: Model, audit: Audit | None, delta: float) -> None:
    record = model.history[-1]
    lines = [("Batch", f"{record.name}: {record.n_rows:,} rows, of which {record.n_labels:,} have labels")]
    if record.estimated_error is not None:
        lines.append(("Expected", f"an error of about {record.estimated_error:.2f}; the verdict was {record.verdict}"))
    if not audit:
        lines.append(("Error", f"{record.error:.3f} on the labelled rows. They are no sheet, so that proves nothing."))
    after = [("Updated", f"with these labels. The history has {len(model.history):,} of the batches.")]
    after += [("So far", text)] if (text := describe_mean_error(model.history, delta)) else []
    first, last = (
        "\n".join(paragraph(one_line(text), f"{title:10}") for title, text in each) for each in (lines, after)
    )
    model.report_ = "\n".join([first, *([f"\nBefore the update:\n{audit}\n"] if audit else []), last])
    model.figures_ = {
        "audit": audit and audit.as_dict(),
        "history": [each.as_dict() for each in model.history],
        "mean_error_bound": mean_error_bound(model.history, delta),
    }
