"""Drawing the rows of a file to label, and turning their labels into a guarantee."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from tabulate import tabulate

from pacda.bounds.calculator import confidence, paragraph, rounded_up
from pacda.core.errors import UserError
from pacda.core.ledger import TARGET
from pacda.core.words import one_line
from pacda.evidence.draws import UNKNOWN, Draws, Estimate, Gain, Interval
from pacda.evidence.grounds import Ledger, ground, learned_rows
from pacda.evidence.predictions import Predictions
from pacda.io import sheets as sheet_files
from pacda.io.labels import Classes
from pacda.io.matching import Schema, digest, fingerprint
from pacda.io.sheets import COMPARE, RANDOM, ROW, Sheet, Stamp, stamps_of
from pacda.io.table import Table

_VERDICTS = {
    "helped": "Adapting helped",
    "harmed": "Adapting harmed",
    "undecided": "These labels do not show whether adapting helped",
}
_ERRORS = (0, 0.05, 0.1, 0.2, 0.3)
_WINS = (0.5, 0.6, 0.65, 0.7, 0.8)
logger = logging.getLogger(__name__)
_CONDITIONS = (
    "the labels are right, and were not used to fit or to choose this model",
    "these are all the sheets that were labelled for this model and file",
)
_FOR_NEW_ROWS = "the file's rows are independent draws from their domain"
_ALL_LEARNED = "the model learned from these very rows and their labels. Audit rows that it has no label for"
_ALL_SEEN = (
    "the model adapted to the drawn rows, and may do better on them than on others. For that, audit a batch that it "
    "has not seen, with --fresh, or fit AutoAdapt with --holdout"
)
_UNEVEN = "Sheets of different sizes give looser bounds. Those that are drawn with both --rows and --labels do not."
_MOST_DRAWS = 9999


@dataclass(frozen=True)
class Audit:
    """What `pacda.audit` finds. Print it for the plain-words version. A figure that the sheets cannot give is None.

    Attributes
    ----------
    n, n_blank : int
        The distinct random rows or, without any, those from `compare`; and the drawn rows that have no label.
    n_rows : int
        The rows of the file that the figures are about.
    error, upper_bound : float
        The error on the random rows, and the bound on the file's.
    new_rows_bound : float
        On the error on new rows of the file's domain. It needs rows that the model never saw.
    shares : dict
        For each class, the `value` and the `interval` of its share of the file.
    gain : Gain
        The source-only model's error minus the model's: its `value`, `interval` and `verdict`.
    guarantee, refusal, assumes, notes
        Without a guarantee, `refusal` has the reason and the remedy.
    """

    delta: float
    n: int
    n_rows: int
    guarantee: bool
    n_blank: int = 0
    error: float | None = None
    upper_bound: float | None = None
    new_rows_bound: float | None = None
    shares: dict[str, Estimate] = field(default_factory=dict)
    gain: Gain | None = None
    refusal: str | None = None
    assumes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, object]:
        """The audit as plain JSON values."""
        shares = {name: share._asdict() for name, share in self.shares.items()}
        return vars(self) | {"shares": shares, "gain": self.gain and self.gain._asdict()}

    def __str__(self) -> str:
        lines = []
        if self.upper_bound is not None:
            found = f"It is {self.error:.3f} on the {self.n:,} that were drawn."
            lines.append(("Error", f"At most {rounded_up(self.upper_bound, 3)} on the {self.n_rows:,} rows. {found}"))
        if self.new_rows_bound is not None:
            lines.append(("New rows", f"At most {rounded_up(self.new_rows_bound, 3)} on new rows of the same domain."))
        for k, (name, share) in enumerate(self.shares.items()):
            lines.append(("" if k else "Classes", f"{one_line(name)}: {share.value:.3f} ({_between(share.interval)})"))
        if self.gain:
            lines.append(("Gain", _describe_gain(self.gain)))
        parts = ["\n".join(paragraph(text, f"{title:10}") for title, text in lines)] if lines else []
        if self.guarantee:
            promise = f"Each statement holds with {confidence(self.delta)}, however the domains differ, if:"
            parts.append("\n".join([promise, *(paragraph(text, "- ") for text in self.assumes)]))
        return "\n\n".join([*parts, *map(paragraph, self.notes)])


def _between(interval: Interval) -> str:
    return f"{np.floor(interval[0] * 1e3 + 1e-9) / 1e3:.3f} to {rounded_up(interval[1], 3)}"


def _describe_gain(gain: Gain) -> str:
    if not gain.n_disagreements:
        return "None: the model and the source-only model agree on every row."
    return (
        f"{_VERDICTS[gain.verdict]}. The source-only model's error minus this one's is {gain.value:.3f} "
        f"({_between(gain.interval)}). They disagree on {gain.n_disagreements:,} rows; of the {gain.n:,} that were "
        f"drawn, this one is right on {gain.wins:,}."
    )


def outlook_of_error(draws: Draws, delta: float) -> tuple[list[dict[str, object]], str]:
    """The bounds that these draws would give at several error rates, and the same in words."""
    n = int(draws.rows.sum())
    cases = [(count, draws.upper(marked, delta)) for count, marked in _cases(draws, _ERRORS)]
    headers = [f"If it is wrong on this many of {n:,}", f"its error is at most ({confidence(delta)})"]
    table = tabulate([(count, rounded_up(bound, 3)) for count, bound in cases], headers, disable_numparse=True)
    return [{"errors": count, "upper_bound": bound} for count, bound in cases], table


def outlook_of_gain(draws: Draws, N: int, delta: float, two: bool) -> tuple[list[dict[str, object]], str]:
    """The same for draws among the disagreements, if one of the two models is right on each."""
    gains = [draws.gain(wins, ~wins, wins & ~wins, N, delta, two) for _, wins in _cases(draws, _WINS)]
    headers = [f"If it is right on this many of {gains[0].n:,}", f"the gain is ({confidence(delta)})", "Verdict"]
    table = tabulate([(g.wins, _between(g.interval), g.verdict) for g in gains], headers, disable_numparse=True)
    opening = f"The model and the source-only model disagree on {gains[0].n_disagreements:,} of the {N:,} rows."
    return [{"wins": g.wins, "interval": g.interval, "verdict": g.verdict} for g in gains], f"{opening}\n\n{table}"


def _cases(draws: Draws, shares: Sequence[float]) -> list[tuple[int, np.ndarray]]:
    """For each share, that many of the drawn rows, and marks for them."""
    ranks = np.cumsum(draws.rows)
    return [(count, ranks <= count) for count in sorted({round(share * int(ranks[-1])) for share in shares})]


@dataclass(frozen=True)
class AuditedFile:
    """A table, and a classifier's predictions on it."""

    table: Table
    predictions: Predictions
    schema: Schema
    classes: Classes
    ledger: Ledger
    fitted_on: bytes
    """Tells the classifier from one that was fitted on other rows or labels."""

    @cached_property
    def learned(self) -> np.ndarray:
        return learned_rows(self.ledger, self.predictions.hashes)

    @cached_property
    def model_fingerprint(self) -> str:
        """A model is known by what it was fitted on and by what it predicts here, which no upgrade changes."""
        parts = self.learned, self.predictions.predicted, self.predictions.source_only
        return digest([self.fitted_on, *(part.astype("<u8").tobytes() for part in parts if part is not None)])

    def draws(self, kind: str, stamps: Sequence[Stamp]) -> Draws:
        pool = self.learned if self.learned.all() else ~self.learned
        pool = pool if kind == RANDOM else pool & (self.predictions.predicted != self.predictions.source_only)
        return Draws(pool, *sheet_files.draws_of(stamps, kind, pool))

    def mismatch(self, sheets: Sequence[Sheet]) -> str | None:
        """Why a sheet does not belong to this model and file, if one does not."""
        if reason := sheet_files.other_file(sheets, self.table, self.schema):
            return f"{reason}. Give the file as it was, or draw a new sheet"
        for sheet in sheets:
            if any(stamp.model != self.model_fingerprint for stamp in sheet.stamps):
                return (
                    f"{sheet.cells.origin} was drawn for another model, and this one may have been fitted or chosen "
                    "with its labels. Draw a new sheet"
                )
        return None

    def sheet(self, kind: str, n: int, seed: int, earlier: Sequence[Sheet], delta: float) -> pd.DataFrame:
        """A sheet of about n rows, which continues any `earlier` ones."""
        if kind == COMPARE and self.predictions.source_only is None:
            raise UserError("this older model keeps no source-only model to compare with; fit it again")
        before = self.draws(kind, stamps := stamps_of(earlier))
        if not (size := min(n, int(before.pool.sum()))):
            raise UserError("the model and the source-only model agree on every row, so the gain is exactly 0")
        if earlier and (reason := self.mismatch(earlier)):
            raise UserError(reason)
        if self.learned.all():
            logger.warning("This sheet will give no guarantee: %s.", _ALL_LEARNED)
        stamp = Stamp(kind, size, 1, seed % 2**32, 0, fingerprint(self.table, self.schema), self.model_fingerprint)
        if same := [each for each in stamps if each.kind == kind]:
            last = max(same)
            stamp = last._replace(n_draws=min(last.n_draws + math.ceil(size / last.size), _MOST_DRAWS))
        draws = self.draws(kind, [*stamps, stamp])
        if not len(rows := np.flatnonzero(draws.rows & ~before.rows)):
            raise UserError("the sheets have every row that this draw picks; ask for more --rows, if any are left")
        columns = sheet_files.sheet_columns(self.table, rows, self.schema, stamp._replace(n_rows=len(rows)))
        sheet = pd.DataFrame(columns, dtype=object).astype({ROW: int})
        if kind == RANDOM:
            cases, text = outlook_of_error(draws, delta)
        else:
            N = int(self.draws(RANDOM, []).pool.sum())
            cases, text = outlook_of_gain(draws, N, delta, len(self.classes.names) == 2)
        sheet.attrs = {"label": sheet_files.label_heading(self.schema), "cases": cases, "outlook": text}
        return sheet

    def labelled(self, sheets: Sequence[Sheet]) -> tuple[Predictions, Draws]:
        """The predictions with the sheets' labels and `UNKNOWN` for all others, and the random draws."""
        return replace(self.predictions, labels=self._labels(sheets)[0]), self.draws(RANDOM, stamps_of(sheets))

    def audit(self, sheets: Sequence[Sheet], delta: float, fresh: bool, positive: int | None = None) -> Audit:
        """What the sheets prove. With a `positive` class, an error is one in telling that from the others."""
        N = int(self.draws(RANDOM, []).pool.sum())
        if reason := _ALL_LEARNED if self.learned.all() else self.mismatch(sheets):
            n = len(np.unique(np.concatenate([sheet.rows for sheet in sheets])))
            return Audit(delta, n, N, guarantee=False, refusal=reason, notes=(f"No guarantee: {reason}.",))
        random, compared = (self.draws(kind, stamps_of(sheets)) for kind in (RANDOM, COMPARE))
        (labels, notes), drawn = self._labels(sheets), random.rows | compared.rows
        blank, wrong = labels == UNKNOWN, replace(self.predictions, labels=labels).wrong(positive)
        if n_added := int((~drawn & ~blank).sum()):
            notes.append(f"{n_added:,} rows of the sheets were not drawn, and are not used.")
        if n_blank := int((drawn & blank).sum()):
            notes.append(
                f"{n_blank:,} drawn rows have no label, and count against the model. The first is row "
                f"{(drawn & blank).argmax() + 1}. Is it blank or deleted, or in a sheet that was not given?"
            )
        if self.learned.any():
            notes.append(f"The figures leave out the {self.learned.sum():,} rows that the model learned from.")
        notes += [_UNEVEN] * any(len(set(each.sizes)) > 1 for each in (random, compared))

        found = Audit(delta, int((random if random.sizes else compared).rows.sum()), N, True, n_blank)
        if self.predictions.source_only is not None:
            marks = labels == self.predictions.predicted, labels == self.predictions.source_only, blank
            gain = compared.and_those_of(random).gain(*marks, N, delta, len(self.classes.names) == 2)
            found = replace(found, gain=gain)
        if not random.sizes:
            notes.append("Rows from --compare are no random sample, so they give no bound on the error.")
            return replace(found, assumes=_CONDITIONS, notes=tuple(notes))

        new_rows_bound, assumes, refusal = self._on_new_rows(random, wrong, delta, fresh)
        return replace(
            found,
            error=float(wrong[random.rows].mean()),
            upper_bound=random.upper(wrong, delta),
            new_rows_bound=new_rows_bound,
            shares={name: random.share(labels, k, delta) for k, name in enumerate(self.classes.names)},
            assumes=(*_CONDITIONS, *(f"for new rows: {text}" for text in assumes)),
            notes=(*notes, *[f"There is no bound for new rows of this domain: {refusal}."] * bool(refusal)),
        )

    def _on_new_rows(
        self, random: Draws, wrong: np.ndarray, delta: float, fresh: bool
    ) -> tuple[float | None, Sequence[str], str | None]:
        """The bound and what it assumes, or why there is none."""
        found = ground(self.ledger, TARGET, self.predictions, fresh)
        if found.refusal or not found.is_unseen:
            return None, (), found.refusal or _ALL_SEEN
        if (found.rows & self.learned).any():
            return None, (), "some rows were left out for being equal to the model's own, as new rows could be"
        if (bound := random.upper_on_new_rows(wrong, found.rows, delta)) is None:
            return None, (), "none of the drawn rows counts for it. Label more"
        return bound, (_FOR_NEW_ROWS, *found.assumes), None

    def _labels(self, sheets: Sequence[Sheet]) -> tuple[np.ndarray, list[str]]:
        """Each row's class number or `UNKNOWN`, and notes on the labels that could not be used."""
        labels, notes = np.full(len(self.table), UNKNOWN), []
        for table, rows in sheet_files.filled_rows(sheets, self.table, self.schema):
            codes = self.classes.codes(table, column := table.label or 0)
            if (unknown := codes == len(self.classes.names)).any():
                notes.append(
                    f"{unknown.sum():,} labels are none of the model's classes, and are taken as blank. The first is "
                    f"{table.texts(column)[unknown.argmax()][:40]!r}, at {table.where(int(unknown.argmax()))}. "
                    "If that is a new class, `pacda fit --target-labels` learns it."
                )
            labels[rows[~unknown]] = codes[~unknown]
        return labels, notes
