"""Drawing the rows of a file to label, and turning their labels into a guarantee."""

import json
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pacda.core.errors import UserError
from pacda.core.ledger import TARGET
from pacda.evidence.audit_report import Audit, Segment, outlook_of_error, outlook_of_gain
from pacda.evidence.decisions import DecisionRule
from pacda.evidence.draws import UNKNOWN, Draws
from pacda.evidence.grounds import Ledger, ground, learned_rows
from pacda.evidence.predictions import Predictions
from pacda.evidence.review import review
from pacda.evidence.strata import LabelledStrata
from pacda.io import sheets as sheet_files
from pacda.io.labels import Classes
from pacda.io.matching import Schema, digest, fingerprint
from pacda.io.sheets import COMPARE, RANDOM, ROW, Sheet, Stamp, stamps_of
from pacda.io.table import Table

logger = logging.getLogger(__name__)
_CONDITIONS = (
    "the labels are right, and were not used to fit or to choose this model",
    "these are all the sheets that were labelled for this model and file",
)
_FOR_BFLOAT16 = "you use predictions from this machine's cache of embeddings, since in bfloat16 a few may differ"
_FOR_REVIEW = "neither --max-error nor the probabilities were chosen with these labels"
_FOR_NEW_ROWS = "the file's rows are independent draws from their domain"
_ALL_LEARNED = "the model learned from these very rows and their labels. Audit rows that it has no label for"
_ALL_AGREE = "the model and the source-only model agree on every row, so the gain is exactly 0"
_ALL_SEEN = (
    "the model adapted to the drawn rows, and may do better on them than on others. For that, audit a batch that it "
    "has not seen, with --fresh, or fit AutoAdapt with --holdout"
)
_UNEVEN = "Sheets of different sizes or metrics give looser bounds. To continue a sheet, give --rows with its --labels."
_MOST_DRAWS, _MOST_SEGMENTS = 9999, 1000
_FOR_RECALL = 0.3
"""The least share of a draw for recall that goes to the predicted positives. It was set on the bank data."""
METRICS = "error", "precision", "recall", "cost"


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
    rule: DecisionRule
    hidden: Sequence[int] = ()
    """The source's columns that hold a wrapped classifier's predictions, which would sway whoever labels a sheet."""
    identity: str | None = None
    """Stands for the predictions of a model that may predict a few rows differently on another machine."""

    @cached_property
    def learned(self) -> np.ndarray:
        return learned_rows(self.ledger, self.predictions.hashes)

    @cached_property
    def model_fingerprint(self) -> str:
        """Identifies the model by its training rows and its predictions, so that sheets survive an upgrade."""
        if self.identity:
            positive, _, threshold, _ = self.rule  # without a threshold, the positive class changes no decision
            costs = self.rule.costs_of(len(self.classes.names)).tolist()
            rule = None if threshold is None else positive, threshold, costs
            return digest([self.fitted_on, self.learned.tobytes(), json.dumps([self.identity, *rule]).encode()])
        parts = self.learned, self.predictions.predicted, self.predictions.source_only
        return digest([self.fitted_on, *(part.astype("<u8").tobytes() for part in parts if part is not None)])

    @cached_property
    def pool(self) -> np.ndarray:
        """Marks the rows that an audit is about."""
        return self.learned if self.learned.all() else ~self.learned

    def draws(self, kind: str, stamps: Sequence[Stamp]) -> Draws:
        predicted = self.predictions.predicted
        pool = self.pool & (predicted != self.predictions.source_only) if kind == COMPARE else self.pool
        shuffled = self.pool if self.identity else pool
        return Draws(pool, *sheet_files.draws_of(stamps, kind, pool, predicted, shuffled))

    def kind_for(self, metric: str) -> str:
        """The kind of draw that suits a metric. Its two strata lie above and below the positive class's threshold."""
        if metric == "error":
            return RANDOM
        if (positive := self.rule.positive) is None:
            raise UserError(f"--metric {metric} is about one class; name it with --positive")
        share = float(np.mean(self.predictions.predicted[self.pool] == positive))
        if metric == "precision" and not share:
            raise UserError(f"no row is predicted as {self.classes.names[positive]!r}, so there is no precision")
        if metric == "cost":  # Neyman's allocation, if both strata have about as many errors
            costs = self.rule.costs_of(len(self.classes.names))
            above, below = np.delete(costs, positive).max() * math.sqrt(share), costs[positive] * math.sqrt(1 - share)
            share = above / (above + below)
        share = {"precision": 1, "recall": max(share, _FOR_RECALL), "cost": share}[metric]
        return sheet_files.stratified_kind(metric, positive, share)

    def mismatch(self, sheets: Sequence[Sheet]) -> str | None:
        """Why a sheet does not belong to this model and file, if one does not."""
        if reason := sheet_files.other_file(sheets, self.table, self.schema):
            return f"{reason}. Give the file as it was, or draw a new sheet"
        for sheet in sheets:
            if any(stamp.model != self.model_fingerprint for stamp in sheet.stamps):
                return (
                    f"{sheet.cells.origin} was drawn for another model, and this one may have been fitted or chosen "
                    "with its labels. Give the --threshold that it was drawn with, if any, or draw a new sheet"
                )
        return None

    def sheet(self, kind: str, n: int, seed: int, earlier: Sequence[Sheet], delta: float) -> pd.DataFrame:
        """A sheet of about n rows, which continues any `earlier` ones."""
        if kind == COMPARE and self.predictions.source_only is None:
            raise UserError(
                "there is no source-only model to compare with: this one is wrapped, or from an older pacda"
            )
        before = self.draws(kind, stamps := stamps_of(earlier))
        if not (size := min(n, int(before.pool.sum()))):
            raise UserError(_ALL_AGREE)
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
        columns = sheet_files.sheet_columns(
            self.table, rows, self.schema, stamp._replace(n_rows=len(rows)), self.hidden
        )
        sheet = pd.DataFrame(columns, dtype=object).astype({ROW: int})
        if kind == RANDOM:
            cases, text = outlook_of_error(draws, delta)
        elif kind == COMPARE:
            cases, text = outlook_of_gain(draws, int(self.pool.sum()), delta, len(self.classes.names) == 2)
        else:
            cases, text = [], "This draw is stratified, so only `pacda audit` and `pacda update` take the sheet."
        sheet.attrs = {"label": sheet_files.label_heading(self.schema), "cases": cases, "outlook": text}
        return sheet

    def labelled(self, sheets: Sequence[Sheet]) -> tuple[Predictions, Draws]:
        """The predictions with the sheets' labels and `UNKNOWN` for all others, and the random draws."""
        return replace(self.predictions, labels=self.labels(sheets)[0]), self.draws(RANDOM, stamps_of(sheets))

    def audit(
        self,
        sheets: Sequence[Sheet],
        delta: float,
        fresh: bool = False,
        *,
        against_rest: int | None = None,
        by: str | None = None,
        max_error: float | None = None,
    ) -> Audit:
        """What the sheets prove. With `against_rest`, an error is one in telling that class from the others."""
        N, stamps = int(self.pool.sum()), stamps_of(sheets)
        if reason := _ALL_LEARNED if self.learned.all() else self.mismatch(sheets):
            n = len(np.unique(np.concatenate([sheet.rows for sheet in sheets])))
            return _refused(Audit(delta, n, N, guarantee=False), reason)
        random, compared = (self.draws(kind, stamps) for kind in (RANDOM, COMPARE))
        labels, unusable = self.labels(sheets)
        strata, blank = self.strata(stamps, labels), labels == UNKNOWN
        drawn, wrong = strata.drawn | compared.rows, replace(self.predictions, labels=labels).wrong(against_rest)
        notes = [*unusable, *self._notes(drawn, blank)]
        notes += [_UNEVEN] * (len(set(compared.sizes)) > 1 or (bool(strata.drawn.any()) and not strata.sizes))
        if not drawn.any():  # in bfloat16 they may have disagreed where the sheet was drawn
            return _refused(Audit(delta, 0, N, guarantee=False), _ALL_AGREE)
        n = next(int(rows.sum()) for rows in (random.rows, strata.drawn, compared.rows) if rows.any())
        conditions = (*_CONDITIONS, _FOR_BFLOAT16) if self.identity else _CONDITIONS
        found = Audit(delta, n, N, True, int((drawn & blank).sum()), labels=labels, assumes=conditions)

        if self.predictions.source_only is not None and (random.sizes or compared.sizes):
            marks = labels == self.predictions.predicted, labels == self.predictions.source_only, blank
            gain = compared.and_those_of(random).gain(*marks, N, delta, len(self.classes.names) == 2)
            found = replace(found, gain=gain)
        if strata.drawn.any():
            found = self._with_metrics(found, strata, by)
            notes += _missed(found, labels[strata.drawn] == self.rule.positive)
        else:
            notes.append("Rows from --compare are no random sample, so they give no bound on the error.")
        if random.sizes:
            new_rows_bound, assumes, refusal = self._on_new_rows(random, wrong, delta, fresh)
            notes += [f"There is no bound for new rows of this domain: {refusal}."] * bool(refusal)
            found = replace(
                found,
                error=float(wrong[random.rows].mean()),
                upper_bound=random.upper(wrong, delta),
                new_rows_bound=new_rows_bound,
                shares={name: random.share(labels, k, delta) for k, name in enumerate(self.classes.names)},
                assumes=(*conditions, *(f"for new rows: {text}" for text in assumes)),
            )
        found = replace(found, notes=tuple(notes))
        return found if max_error is None else self._with_decisions(found, random, wrong, blank, max_error)

    def strata(self, stamps: Sequence[Stamp], labels: np.ndarray) -> LabelledStrata:
        """Pools all draws but those of `compare`. Their sizes count as planned only if all have one kind and size."""
        kinds, positive = {stamp.kind for stamp in stamps} - {COMPARE}, self.rule.positive
        for about in {sheet_files.stratification(kind)[0] for kind in kinds - {RANDOM}} - {positive}:
            if len(names := self.classes.names) > 2:
                raise UserError(
                    f"a sheet was drawn for the class {names[about % len(names)]!r}; name it with --positive"
                )
        draws, predicted = [self.draws(kind, stamps) for kind in kinds], self.predictions.predicted
        sizes = draws[0].sizes if len(draws) == 1 and len(set(draws[0].sizes)) == 1 else ()
        is_uniform = positive is None or (kinds == {RANDOM} and bool(sizes))
        strata = np.where(self.pool, 0 if is_uniform else predicted == positive, -1)
        drawn = np.any([each.rows for each in draws] or [np.zeros_like(self.pool)], axis=0)
        return LabelledStrata(strata, drawn, sizes, predicted, labels, self.rule.costs_of(len(self.classes.names)))

    def _notes(self, drawn: np.ndarray, blank: np.ndarray) -> list[str]:
        """Notes on blank, undrawn and training rows."""
        notes = []
        if n_added := int((~drawn & ~blank).sum()):
            notes.append(f"{n_added:,} rows of the sheets were not drawn, and are not used.")
        if n_blank := int((drawn & blank).sum()):
            notes.append(
                f"{n_blank:,} drawn rows have no label, and count against the model. The first is row "
                f"{(drawn & blank).argmax() + 1}. Is it blank or deleted, or in a sheet that was not given?"
            )
        if self.learned.any():
            notes.append(f"The figures leave out the {self.learned.sum():,} rows that the model learned from.")
        return notes

    def _with_metrics(self, found: Audit, strata: LabelledStrata, by: str | None) -> Audit:
        positive, segments = self.rule.positive, {}
        for name, rows in self._segments(by) if by is not None else ():
            n_rows, n_drawn = int((rows & self.pool).sum()), int((rows & strata.drawn).sum())
            segments[name] = Segment(n_rows, n_drawn, strata.within(rows).metrics(positive, found.delta))
        about = None if positive is None else self.classes.names[positive]
        return replace(found, positive=about, metrics=strata.metrics(positive, found.delta), segments=segments)

    def _segments(self, column: str) -> Iterator[tuple[str, np.ndarray]]:
        """Each value of a column in its first spelling, with marks for its rows."""
        if (at := self.table.find(column)) == self.schema.label_in(self.table):
            raise UserError(f"--by takes a column that is known without labels, and {column!r} holds the labels")
        codes, values = pd.factorize(np.array(self.table.categories(at), object))
        if len(values) > _MOST_SEGMENTS:
            raise UserError(f"{column!r} has {len(values):,} values, too many for --by; cut it into a few ranges")
        texts = self.table.texts(at)
        for code, value in enumerate(values):
            yield texts[int(np.argmax(codes == code))].strip() if value else "(missing)", codes == code

    def _with_decisions(
        self, found: Audit, random: Draws, wrong: np.ndarray, blank: np.ndarray, max_error: float
    ) -> Audit:
        if not random.sizes:
            raise UserError("--max-error needs a uniform sheet; draw one without --metric and --compare")
        confidence = self.predictions.confidence
        accepted, lowest, needed = review(random, confidence, wrong, blank, max_error, found.delta)
        predictions = self.classes.values[self.predictions.predicted]
        decisions = pd.DataFrame({"prediction": predictions, "confidence": confidence, "review": ~accepted})
        found = replace(found, max_error=max_error, accepted_share=float(accepted.mean()), decisions=decisions)
        found = replace(found, assumes=(*found.assumes, _FOR_REVIEW))
        if needed is None:
            return replace(found, min_confidence=lowest)
        remedy = f"If more labels were like these, it would take about {needed:,} in all: give --rows with --labels"
        if needed == found.n_rows:
            remedy = "These labels suggest that too few rows are that safe, so it would take a label on every row"
        if np.ptp(confidence) == 0:
            remedy = "All rows have the same confidence, so there is no ranking. Wrap the classifier with --probability"
        reason = f"no row can be accepted at an error of {max_error:g}. {remedy}"
        return _refused(replace(found, labels_needed=needed), reason)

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

    def labels(self, sheets: Sequence[Sheet]) -> tuple[np.ndarray, list[str]]:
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


def _refused(found: Audit, reason: str) -> Audit:
    return replace(found, guarantee=False, refusal=reason, notes=(f"No guarantee: {reason}.", *found.notes))


def _missed(found: Audit, is_positive: np.ndarray) -> list[str]:
    """A low error can hide that a rare class is never found."""
    if "recall" not in found.metrics or found.metrics["recall"].value != 0 or not is_positive.any():
        return []
    return [
        f"The model found none of the {is_positive.sum():,} drawn rows of {found.positive!r}. If those matter, lower "
        "--threshold or state a --cost, and draw a new sheet."
    ]
