"""What `pacda check` finds in a batch, and the rules of its verdict."""

import textwrap
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr

from pacda.core.words import one_line
from pacda.evidence.decisions import DecisionRule
from pacda.evidence.reference import Reference
from pacda.evidence.summaries import FEWEST_ROWS, NOT_COMPARED, Bar, Tokens, Values

OK, DOUBTFUL, UNSAFE = "ok", "doubtful", "unsafe"
KEEP, LABEL, FIT_AGAIN = "keep", "label", "fit again"
CAVEAT = "The estimate is no guarantee: without labels, it cannot see a change in how the same rows are labelled."
# These were set on the tasks of examples/check_study.py.
_RISE, _LARGE_RISE = 0.05, 0.2
_CLASS_KEPT, _BY_CHANCE = 1 / 3, 1e-3
"""A class is lost if it keeps less than this of its share of the predictions, by more than chance."""
_IGNORED = 0.1
"""The reliance of a column that the model ignores, unless half of an even share is less."""
_OWN_WEIGHT = 0.25
"""Of the model's own probabilities. It may know more than the check model, but is too sure of itself."""
_UNSEEN_HARM = 0.1
"""Times a text's shift. The check model restores the spread of the scores, and so misses harm from lost words."""
_NOTABLE = 0.1
_MOST_LISTED, _MOST_REASONS = 5, 3
_AUDIT = "label 100 random rows with `pacda audit`"


class ColumnShift(NamedTuple):
    name: str
    shift: float
    """From 0 to 1: how far its distribution is from the source's."""
    finding: str
    reliance: float | None
    """Its share of what moves the model's scores, unless the model is wrapped."""
    broken: bool
    bars: list[Bar]


class Check(NamedTuple):
    """What `pacda.check` finds. Printing it gives the command's text, and `as_dict` its JSON.

    Attributes
    ----------
    verdict : {"ok", "doubtful", "unsafe"}
    estimated_error, estimated_precision, estimated_recall, estimated_cost : float or None
        They cannot see a change in how the same rows are labelled. Precision and recall are the `positive` class's.
    source_error : float or None
        A logistic regression's cross-validated error on the source, or a wrapped classifier's on its reference.
    reasons, notes : list of str
        Why harm is expected, and what has changed without any.
    advice, action : str
        What to do next, in a sentence and as "keep", "label" or "fit again".
    file, audited
        The batch's name, and its line of the model's history if it has one.
    columns : list
        Most suspect first, each with its `name`, `shift`, `finding`, `reliance`, and whether it may be `broken`.
    class_shares : list
        For each class its `label`, and its share of the predictions on the `source` and on the `batch`.
    n, n_sampled : int
        The batch's rows, and how many random ones the figures come from.
    """

    verdict: str
    estimated_error: float | None
    source_error: float | None
    reasons: list[str]
    advice: str
    columns: list[ColumnShift]
    class_shares: list[Bar]
    n: int
    n_sampled: int
    notes: list[str]
    positive: str | None = None
    estimated_precision: float | None = None
    estimated_recall: float | None = None
    estimated_cost: float | None = None
    is_wrapped: bool = False
    action: str = KEEP
    file: str | None = None
    audited: Any = None
    """A `BatchRecord`."""

    def as_dict(self) -> dict[str, object]:
        columns = [{key: value for key, value in each._asdict().items() if key != "bars"} for each in self.columns]
        shares = [each._asdict() for each in self.class_shares]
        audited = {"audited": self.audited and self.audited.as_dict()}
        return self._asdict() | {"columns": columns, "class_shares": shares, "caveat": CAVEAT} | audited

    def estimate(self) -> str:
        if self.estimated_error is None:
            return "none"
        text = f"an error of about {self.estimated_error:.2f}"
        if self.source_error is None:
            return text
        if self.is_wrapped:
            return f"{text}; the wrapped predictions have {self.source_error:.2f} on the reference"
        return f"{text}; a logistic regression has {self.source_error:.2f} on the source"

    def other_estimates(self) -> str:
        rates = {"precision": self.estimated_precision, "recall": self.estimated_recall}
        known = " and ".join(f"a {name} of {value:.2f}" for name, value in rates.items() if value is not None)
        parts = [f"for {self.positive}, {known}"] * bool(known)
        if self.estimated_cost != self.estimated_error:
            parts.append(f"a cost of {self.estimated_cost:.3g} a row")
        return "; ".join(parts)

    def verdict_lines(self) -> list[tuple[str, str]]:
        notes = (("" if k else "Note", note) for k, note in enumerate(self.notes))
        return [("Verdict", self.verdict), *(("", f"- {each}") for each in self.reasons), *notes, ("Next", self.advice)]

    def __str__(self) -> str:
        moved = [each for each in self.columns if each.shift >= _NOTABLE / 2 or each.broken]
        listed = [
            f"{each.name}: {each.finding} (shift {each.shift:.2f}"
            + (")" if each.reliance is None else f", reliance {each.reliance:.0%})")
            for each in moved[:_MOST_LISTED]
        ] + [f"and {len(moved) - _MOST_LISTED:,} more"] * (len(moved) > _MOST_LISTED)
        listed += [f"{each.name}: {NOT_COMPARED}" for each in self.columns if each.finding == NOT_COMPARED]
        shares = (f"{each.label} {each.batch:.0%} ({each.source:.0%} on the source)" for each in self.class_shares)
        lines = [
            ("Rows", f"{self.n:,}" + f", judged by {self.n_sampled:,} random ones" * (self.n_sampled < self.n)),
            ("Estimate", self.estimate()),
            *(("", text) for text in (self.other_estimates(), CAVEAT) if text and self.estimated_error is not None),
            ("Predicts", ", ".join(shares)),
            *(("" if k else "Shifted", text) for k, text in enumerate(listed or ["no column, to speak of"])),
            *self.verdict_lines(),
        ]
        return "\n".join(
            textwrap.fill(one_line(text), 120, initial_indent=f"{title:10}", subsequent_indent=" " * 12)
            for title, text in lines
        )


class Expected(NamedTuple):
    """What a batch is compared with."""

    reference: Reference
    columns: list[str]
    classes: list[str]
    rule: DecisionRule
    source_error: float | None
    is_adapted: bool
    """Whether the model learned from the target's unlabelled rows."""
    had_target_labels: bool


class BatchSample(NamedTuple):
    """A random sample of a batch of `n_rows`."""

    predicted: np.ndarray
    decided: np.ndarray
    """The classifier's own predictions, and the decisions after any costs or threshold."""
    opinions: tuple[np.ndarray, np.ndarray] | None
    """As from `Reference.opinions`."""
    values: list[Values]
    n_rows: int


def judge(expected: Expected, batch: BatchSample) -> Check:
    """Costs and thresholds accept more errors on purpose, so the verdict goes by the classifier's own predictions."""
    reference, values, n_rows = expected.reference, batch.values, batch.n_rows
    usual, n_classes = reference.predicted, len(expected.classes)
    if expected.rule.overrides and reference.probabilities is not None:
        usual = np.bincount(expected.rule.decide(reference.probabilities), minlength=n_classes)
    counts = usual, np.bincount(batch.decided, minlength=n_classes)
    shares = list(map(Bar, expected.classes, *((each / each.sum()).tolist() for each in counts)))
    found = Check(OK, None, expected.source_error, [], "", [], shares, n_rows, len(batch.decided), [])
    found = _with_estimates(found._replace(is_wrapped=reference.reliance is None), expected, batch)
    reliance = np.ones(len(values)) / len(values) if reference.reliance is None else reference.reliance

    differences, from_target = (
        [summary.compare(each) for summary, each in zip(summaries, values, strict=True)]
        for summaries in (reference.source, reference.target)
    )
    sizes = np.array([[(each.shift, each.fault) for each in side] for side in (differences, from_target)])
    sizes = sizes.reshape(2, len(values), 2)  # a wrapped classifier may have no column
    # What is like neither domain came after the fit.
    (shifts, faults), (new_shifts, new_faults) = sizes[0].T, sizes.min(axis=0).T

    doubts = None
    if batch.opinions:
        own, second = (1 - each[np.arange(len(each)), batch.predicted] for each in batch.opinions)
        on_words = reliance * [isinstance(each, Tokens) and each.noun in ("words", "entries") for each in values]
        if reference.check_model and expected.is_adapted and on_words @ (faults - new_faults) > 0.5:
            doubts = own + _OWN_WEIGHT * (second - own)
            found.notes.append(
                "The estimate knows only the source's words, and most here are those that the model learned from the "
                "target. So the verdict counts the model's own confidence for more."
            )
        else:
            doubts = (
                second + _OWN_WEIGHT * (own - second) + _UNSEEN_HARM * on_words @ shifts * bool(reference.check_model)
            )
    harms = _harms(found, doubts, reference.latest_error, *counts)

    # A column of little weight still does harm if its values are far enough off.
    matters = bool(harms) | (reliance > min(_IGNORED, 0.5 / max(len(values), 1)))
    suspicion = 2 * (new_shifts + new_faults) + faults + shifts * reliance
    for k in np.argsort(-suspicion, kind="stable"):
        name, (shift, finding, _, bars) = expected.columns[k], differences[k]
        is_broken = bool(new_faults[k] and matters[k])
        share = None if found.is_wrapped else float(reliance[k])
        found.columns.append(ColumnShift(name, shift, finding, share, is_broken, bars))
    broken = [each for each in found.columns if each.broken][:_MOST_REASONS]
    faults_found = (f"The column {each.name!r} may be broken: {each.finding}." for each in broken)
    reasons = dict.fromkeys(faults_found, UNSAFE if harms else DOUBTFUL) | harms
    if n_rows < FEWEST_ROWS:
        reasons[f"There are too few rows to judge by: the estimate needs {FEWEST_ROWS} or more."] = DOUBTFUL
    elif doubts is None:
        reasons["There is no estimate. For one, wrap a labelled reference with --probability."] = DOUBTFUL
    elif expected.source_error is None and reference.check_model:
        reasons["The source had too few rows to cross-validate."] = DOUBTFUL

    verdict = UNSAFE if UNSAFE in reasons.values() else DOUBTFUL if reasons else OK
    notes = found.notes + (_harmless(found) if verdict == OK else [])
    advice = _advice(verdict, bool(broken), expected.had_target_labels, found.is_wrapped)
    is_beyond_labels = broken or (verdict == UNSAFE and not found.is_wrapped)
    action = FIT_AGAIN if is_beyond_labels else KEEP if verdict == OK else LABEL
    return found._replace(verdict=verdict, action=action, reasons=list(reasons), advice=advice, notes=notes)


def _with_estimates(found: Check, expected: Expected, batch: BatchSample) -> Check:
    """From the expected confusion matrix, as in confidence-based performance estimation (CBPE)."""
    positive = expected.rule.positive
    found = found._replace(positive=None if positive is None else expected.classes[positive])
    if not batch.opinions:
        return found
    own, second = batch.opinions
    confusion = np.zeros((n_classes := len(expected.classes), n_classes))  # a row for each decision
    np.add.at(confusion, batch.decided, (second + _OWN_WEIGHT * (own - second)) / len(own))
    missed = confusion.sum(axis=0) - confusion.diagonal()
    error, cost = (float(np.sum(missed * each)) for each in (1, expected.rule.costs_of(n_classes)))
    found = found._replace(estimated_error=error, estimated_cost=cost)
    if positive is None:
        return found
    totals = confusion[positive].sum(), confusion[:, positive].sum()
    precision, recall = (float(confusion[positive, positive] / total) if total else None for total in totals)
    return found._replace(estimated_precision=precision, estimated_recall=recall)


def _harms(
    found: Check, doubts: np.ndarray | None, latest_error: float, usual: np.ndarray, counts: np.ndarray
) -> dict[str, str]:
    """Each harm to expect, with the verdict that it calls for: more errors in all, or a class that is lost.

    `doubts` is each prediction's chance of being wrong. The others count the predictions on the source and here.
    """
    harms: dict[str, str] = {}
    if found.n < FEWEST_ROWS:
        return harms
    if found.source_error is not None and doubts is not None:
        error, whose = max((found.source_error, "the source's"), (latest_error, "the last labelled batch's"))
        noise = np.sqrt(doubts.var() / len(doubts) + error * (1 - error) / usual.sum())
        if (rise := doubts.mean() - error) > max(_RISE, 2 * noise):
            reason = f"The expected error is {rise:.2f} above {whose}."
            harms[reason] = UNSAFE if rise > _LARGE_RISE else DOUBTFUL
    by_chance = bdtr(counts, counts + usual, counts.sum() / (counts.sum() + usual.sum()))
    shares = zip(found.class_shares, by_chance, strict=True)
    lost = [each for each, chance in shares if each.batch < _CLASS_KEPT * each.source and chance < _BY_CHANCE]
    for each in lost[:_MOST_REASONS]:
        harms[f"{_predicts(each)}: either that class has become rare, or the model misses it."] = DOUBTFUL
    return harms


def _harmless(found: Check) -> list[str]:
    """What has changed, where no harm is expected of it."""
    notes, moved = [], max(found.class_shares, key=lambda each: each.batch - each.source)
    if moved.batch - moved.source > _NOTABLE:
        notes.append(f"{_predicts(moved)}.")
    if found.columns and (most := max(found.columns, key=lambda each: each.shift)).shift > _NOTABLE:
        notes.append(f"The rows have shifted, in {most.name!r} above all, but no harm is expected of that.")
    return notes


def _predicts(share: Bar) -> str:
    return f"It predicts {share.label!r} for {share.batch:.1%} of the rows, against {share.source:.1%} on the source"


def _advice(verdict: str, is_broken: bool, had_target_labels: bool, is_wrapped: bool) -> str:
    learn = "update" if is_wrapped else "fit --target-labels"
    if is_broken and is_wrapped:
        return f"Mend any column that is broken, or wrap again with --drop for one that does not matter. Then {_AUDIT}."
    if is_broken:
        return f"Mend any column that is broken. If the change is real, fit again for these rows, and {_AUDIT}."
    if had_target_labels and verdict != OK:
        return "The labels that it learned from cannot measure its error. `pacda audit` draws other rows that can."
    return {
        OK: "Nothing speaks against using the predictions. `pacda audit` gives a guarantee on their error.",
        DOUBTFUL: f"Before relying on the predictions, {_AUDIT} to measure the error.",
        UNSAFE: f"Do not rely on the predictions yet: {_AUDIT}, and give them to `pacda {learn}`.",
    }[verdict]
