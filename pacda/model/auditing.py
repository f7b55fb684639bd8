"""`pacda.audit`: draw the rows to label, and turn their labels into a guarantee."""

import logging
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pacda.bounds.checks import confidence
from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.core.types import Matrix
from pacda.estimators.checks import check_count
from pacda.guarantees.audit import Audit, outlook_of_error, outlook_of_gain
from pacda.guarantees.draws import UNKNOWN, Draws
from pacda.io.csv_text import as_csv
from pacda.io.files import check_output, replacing
from pacda.io.identity import digest, fingerprint
from pacda.io.samples import announced
from pacda.io.sheets import COMPARE, RANDOM, ROW, STAMP, Sheet, Stamp, label_heading, sheet_columns
from pacda.io.table import Table
from pacda.model.model import Model
from pacda.model.seen import learned_rows, unseen_rows
from pacda.model.use import load_model

logger = logging.getLogger(__name__)
_CONDITIONS = (
    "the labels are right, and were not used to fit or to choose this model",
    "these are all the sheets that were labelled for this model and file",
)
_FOR_NEW_ROWS = "for new rows: the file's rows are independent draws from their domain"
_ALL_LEARNED = "the model learned from these very rows and their labels. Audit rows that it has no label for"
_ALL_SEEN = (
    "the model adapted to the drawn rows, and may do better on them than on others. For that, audit a batch that it "
    "has not seen, or fit it with --holdout"
)
_UNEVEN = "Sheets of different sizes give looser bounds. Those that are drawn with both --rows and --labels do not."
_MOST_DRAWS = 9999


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
        Also write the sheet as CSV, in which no text runs as a spreadsheet's formula.
    delta : float, default=0.05
        The chance that a statement may fail, however many sheets are added.
    fresh : bool, default=False
        Your word that the model never saw these rows, where equal rows leave that in doubt.
    decimal : {"point", "comma"}, optional
    """
    model = load_model(Path(model)) if isinstance(model, str | Path) else model
    if not isinstance(model, Model):
        raise UserError(f"audit takes a model from pacda.fit, not a bare {type(model).__name__}")
    given = [] if labels is None else list(labels) if isinstance(labels, list | tuple) else [labels]
    if rows is None and not given:
        raise UserError("give --rows to draw a sheet, or --labels with the filled one")
    if rows is None and output is not None:
        raise UserError("only a new sheet is written to a file; add --rows, or leave out the output")
    if rows is not None:
        check_count("rows", rows, least=1)
    check_count("seed", seed, least=0)
    confidence(0, delta)
    if output is not None:
        check_output(Path(output), [Path(each) for each in (target, *given) if isinstance(each, str | Path)])

    file = _File.of(model, announced(model.table(target, _mark(decimal))))
    sheets = [_read(model, each, _mark(decimal)) for each in given]
    if rows is None:
        return file.findings(sheets, delta, fresh)
    sheet = file.sheet(COMPARE if compare else RANDOM, rows, seed, sheets, delta)
    if output is not None:
        _keep_labels(model, Path(output))
        with replacing(Path(output)) as temporary:
            temporary.write_text(as_csv([list(sheet), *sheet.to_numpy().tolist()]) + "\n", "utf-8")
    return sheet


def _keep_labels(model: Model, output: Path) -> None:
    """Labels cost someone's time, and a repeated command would write over them."""
    try:
        is_filled = output.is_file() and not _read(model, output, None).cells.is_empty(-1)
    except UserError:  # it is no sheet
        return
    if is_filled:
        kept = next(path for k in count(1) if not (path := Path(f"{output}.{k}")).exists())
        shutil.copyfile(output, kept)
        logger.warning("%s had labels already, so it was copied to %s.", output, kept)


def _mark(decimal: str | None) -> str | None:
    marks = {None: None, "point": ".", "comma": ",", ".": ".", ",": ","}
    if decimal not in marks:
        raise UserError(f'decimal must be "point" or "comma", not {decimal!r}')
    return marks[decimal]


def _read(model: Model, data: object, decimal: str | None) -> Sheet:
    schema = model.encoder.schema
    headings = replace(schema, names=[ROW, STAMP, *schema.names], has_header=True)
    return Sheet.of(announced(headings.read(data, decimal, "the sheet")), schema)


class _Fingerprints(NamedTuple):
    file: str
    model: str


@dataclass(frozen=True)
class _File:
    """A file and what the model makes of it."""

    model: Model
    table: Table
    X: Matrix
    predicted: np.ndarray
    source_only: np.ndarray | None
    learned: np.ndarray
    fingerprints: _Fingerprints

    @classmethod
    def of(cls, model: Model, table: Table) -> "_File":
        X = model.transform(table)
        predicted, source_only = model.estimator.predict(X), model.baseline.predict(X) if model.baseline else None
        learned = learned_rows(model, Memory.of(X))
        # A model is known by what it was fitted on and by what it predicts here, which no upgrade of pacda changes.
        fitted_on = [each.labelled for each in filter(None, [*model.preprocessed, model.target_labels])]
        parts = [*fitted_on, learned, predicted, *([] if source_only is None else [source_only])]
        identity = digest(part.astype("<u8").tobytes() for part in parts)
        fingerprints = _Fingerprints(fingerprint(table, model.encoder.schema), identity)
        return cls(model, table, X, predicted, source_only, learned, fingerprints)

    def pool(self, kind: str) -> np.ndarray:
        new = self.learned if self.learned.all() else ~self.learned
        return new if kind == RANDOM else new & (self.predicted != self.source_only)

    def draws(self, kind: str, stamps: Sequence[Stamp]) -> Draws:
        """The rows are drawn again from the stamps, so a row that was deleted from a sheet is still known."""
        pool, own = self.pool(kind), [int(each, 16) for each in self.fingerprints]
        keys = {(each.size, each.seed, k) for each in stamps if each.kind == kind for k in range(each.n_draws)}
        rows = np.zeros(len(pool), bool)
        for size, seed, k in keys:
            state = np.random.SeedSequence([*own, int(kind == COMPARE), size, seed, k]).generate_state(4)
            # NumPy promises never to change the numbers of RandomState, unlike those of its newer generators.
            rows[np.random.RandomState(state).permutation(np.flatnonzero(pool))[:size]] = True
        return Draws(pool, rows, [size for size, _, _ in keys])

    def stranger(self, sheets: Sequence[Sheet]) -> str | None:
        """Why a sheet does not belong to this model and file, if one does not."""
        for sheet in sheets:
            if any(stamp.file != self.fingerprints.file for stamp in sheet.stamps):
                return f"{sheet.cells.origin} was drawn from another file than {self.table.origin}, or that has changed"
            if any(stamp.model != self.fingerprints.model for stamp in sheet.stamps):
                return (
                    f"{sheet.cells.origin} was drawn for another model, and this one may have been fitted or chosen "
                    "with its labels. Draw a new sheet"
                )
        return None

    def sheet(self, kind: str, n: int, seed: int, earlier: Sequence[Sheet], delta: float) -> pd.DataFrame:
        if kind == COMPARE and self.source_only is None:
            raise UserError("this older model keeps no source-only model to compare with; fit it again")
        if not (size := min(n, int(self.pool(kind).sum()))):
            raise UserError("the model and the source-only model agree on every row, so the gain is exactly 0")
        if reason := self.stranger(earlier):
            raise UserError(reason)
        if self.learned.all():
            logger.warning("This sheet will give no guarantee: %s.", _ALL_LEARNED)
        stamps = [stamp for sheet in earlier for stamp in sheet.stamps]
        stamp = Stamp(kind, size, 1, seed % 2**32, 0, *self.fingerprints)
        if same := [each for each in stamps if each.kind == kind]:
            last = max(same)
            stamp = last._replace(n_draws=min(last.n_draws + math.ceil(size / last.size), _MOST_DRAWS))
        draws = self.draws(kind, [*stamps, stamp])
        if not len(rows := np.flatnonzero(draws.rows & ~self.draws(kind, stamps).rows)):
            raise UserError("the sheets have every row that this draw picks; ask for more --rows, if any are left")
        stamp, schema = stamp._replace(n_rows=len(rows)), self.model.encoder.schema
        sheet = pd.DataFrame(sheet_columns(self.table, rows, schema, stamp), dtype=object).astype({ROW: int})
        if kind == RANDOM:
            cases, text = outlook_of_error(draws, delta)
        else:
            cases, text = outlook_of_gain(draws, int(self.pool(RANDOM).sum()), delta, self.has_two_classes)
        sheet.attrs = {"label": label_heading(schema), "cases": cases, "outlook": text}
        return sheet

    @property
    def has_two_classes(self) -> bool:
        return len(self.model.classes.names) == 2

    def findings(self, sheets: Sequence[Sheet], delta: float, fresh: bool) -> Audit:
        N = int(self.pool(RANDOM).sum())
        if reason := _ALL_LEARNED if self.learned.all() else self.stranger(sheets):
            n = len(np.unique(np.concatenate([sheet.rows for sheet in sheets])))
            return Audit(delta, n, N, guarantee=False, notes=(f"No guarantee: {reason}.",))
        stamps = [stamp for sheet in sheets for stamp in sheet.stamps]
        random, compared = self.draws(RANDOM, stamps), self.draws(COMPARE, stamps)
        labels, notes = self._labels(sheets, drawn := random.rows | compared.rows)
        blank, wrong = labels == UNKNOWN, labels != self.predicted
        if n_blank := int((drawn & blank).sum()):
            notes.append(
                f"{n_blank:,} drawn rows have no label, and count against the model. The first is row "
                f"{(drawn & blank).argmax() + 1}. Is it blank or deleted, or in a sheet that was not given?"
            )
        if self.learned.any():
            notes.append(f"The figures leave out the {self.learned.sum():,} rows that the model learned from.")
        notes += [_UNEVEN] * any(len(set(each.sizes)) > 1 for each in (random, compared))

        found = Audit(delta, int((random if random.sizes else compared).rows.sum()), N, True, n_blank)
        assumes: tuple[str, ...] = _CONDITIONS
        if self.source_only is not None:
            marks = ~wrong, labels == self.source_only, blank
            found = replace(found, gain=compared.and_those_of(random).gain(*marks, N, delta, self.has_two_classes))
        if not random.sizes:
            notes.append("Rows from --compare are no random sample, so they give no bound on the error.")
            return replace(found, assumes=assumes, notes=tuple(notes))

        if isinstance(on_new_rows := self._on_new_rows(random, wrong, delta, fresh), str):
            notes.append(f"There is no bound for new rows of this domain: {on_new_rows}.")
        else:
            found = replace(found, new_rows_bound=on_new_rows)
            assumes += (_FOR_NEW_ROWS + ", and the model never saw them" * fresh,)
        return replace(
            found,
            error=float(wrong[random.rows].mean()),
            upper_bound=random.upper(wrong, delta),
            shares={name: random.share(labels, k, delta) for k, name in enumerate(self.model.classes.names)},
            assumes=assumes,
            notes=tuple(notes),
        )

    def _on_new_rows(self, random: Draws, wrong: np.ndarray, delta: float, fresh: bool) -> float | str:
        if isinstance(unseen := unseen_rows(self.model, self.X, fresh), str):
            return unseen
        if (unseen & self.learned).any():
            return "some rows were left out for being equal to the model's own, as new rows could be"
        return random.upper_on_new_rows(wrong, unseen, delta) or _ALL_SEEN

    def _labels(self, sheets: Sequence[Sheet], drawn: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Each row's class number or `UNKNOWN`, and notes on the labels that could not be used."""
        labels, notes, classes = np.full(len(self.table), UNKNOWN), [], self.model.classes
        for sheet in sheets:
            table = sheet.filled_from(self.table, self.model.encoder.schema)
            codes = classes.codes(table, column := table.label or 0)
            if (codes < 0).all():
                raise UserError(f"{table.origin} has no labels yet; fill in its column {table.names[column]!r}")
            if (strange := codes == len(classes.names)).any():
                notes.append(
                    f"{strange.sum():,} labels are none of the model's classes, and are taken as blank. The first is "
                    f"{table.texts(column)[strange.argmax()][:40]!r}, at {table.where(int(strange.argmax()))}."
                )
            if n_added := int((~drawn[sheet.rows]).sum()):
                notes.append(f"{n_added:,} rows of {table.origin} were not drawn, and are not used.")
            for line in np.flatnonzero((codes >= 0) & ~strange).tolist():
                if labels[row := sheet.rows[line]] not in (UNKNOWN, codes[line]):
                    raise UserError(f"{table.where(line)}: row {row + 1} already has another label; keep the right one")
                labels[row] = codes[line]
        return labels, notes
