"""What `pacda check` finds in a batch, and the rules of its verdict."""

import textwrap
from typing import Any, NamedTuple

import numpy as np

from pacda.core.words import one_line
from pacda.evidence.summaries import FEWEST_ROWS, Bar, Values

OK, DOUBTFUL, UNSAFE = "ok", "doubtful", "unsafe"
CAVEAT = "The estimate is no guarantee: without labels, it cannot see a change in how the same rows are labelled."
_RISE, _SHARES_MOVED, _SHIFTED, _IGNORED = 0.1, 0.1, 0.1, 0.01
_MOST_LISTED, _MOST_REASONS = 5, 3
_AUDIT = "label 100 random rows with `pacda audit`"


class Column(NamedTuple):
    name: str
    shift: float
    """From 0 to 1: how far its distribution is from the source's."""
    finding: str
    reliance: float
    """Its share of what moves the model's scores."""
    broken: bool
    bars: list[Bar]


class Check(NamedTuple):
    """What `pacda.check` finds. Printing it gives the command's text, and `as_dict` its JSON.

    Attributes
    ----------
    verdict : {"ok", "doubtful", "unsafe"}
    estimated_error : float
        An estimate, which cannot see a change in how the same rows are labelled.
    source_error : float or None
        A logistic regression's cross-validated error on the source, unless the source was too small for that.
    reasons : list of str
    advice : str
    columns : list
        Most suspect first, each with its `name`, `shift`, `finding`, `reliance`, and whether it may be `broken`.
    class_shares : list
        For each class its `label`, and its share of the predictions on the `source` and on the `batch`.
    n, n_sampled : int
        The batch's rows, and how many random ones the figures come from.
    """

    verdict: str
    estimated_error: float
    source_error: float | None
    reasons: list[str]
    advice: str
    columns: list[Column]
    class_shares: list[Bar]
    n: int
    n_sampled: int

    def as_dict(self) -> dict[str, object]:
        columns = [{key: value for key, value in each._asdict().items() if key != "bars"} for each in self.columns]
        shares = [each._asdict() for each in self.class_shares]
        return self._asdict() | {"columns": columns, "class_shares": shares, "caveat": CAVEAT}

    def estimate(self) -> str:
        known = (
            "" if self.source_error is None else f"; a logistic regression has {self.source_error:.2f} on the source"
        )
        return f"an error of about {self.estimated_error:.2f}{known}"

    def verdict_lines(self) -> list[tuple[str, str]]:
        return [("Verdict", self.verdict), *(("", f"- {reason}") for reason in self.reasons), ("Next", self.advice)]

    def __str__(self) -> str:
        moved = [each for each in self.columns if each.shift >= _SHIFTED / 2 or each.broken]
        listed = [
            f"{each.name}: {each.finding} (shift {each.shift:.2f}, reliance {each.reliance:.0%})"
            for each in moved[:_MOST_LISTED]
        ] + [f"and {len(moved) - _MOST_LISTED:,} more"] * (len(moved) > _MOST_LISTED)
        shares = (f"{each.label} {each.batch:.0%} ({each.source:.0%} on the source)" for each in self.class_shares)
        lines = [
            ("Rows", f"{self.n:,}" + f", judged by {self.n_sampled:,} random ones" * (self.n_sampled < self.n)),
            ("Estimate", self.estimate()),
            ("", CAVEAT),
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

    columns: list[str]
    classes: list[str]
    source: list[Any]
    target: list[Any]
    """A `NumberSummary` or a `TokenSummary` for each column."""
    reliance: np.ndarray
    predicted: np.ndarray
    """How many of some source rows the model gives to each class."""
    source_error: float | None


def judge(
    reference: Expected, predicted: np.ndarray, probabilities: np.ndarray, values: list[Values], n_rows: int
) -> Check:
    """From a random sample of a batch: its predictions, a second opinion's probabilities, and its columns' values."""
    estimate = float(1 - probabilities[np.arange(len(predicted)), predicted].mean())
    differences, from_target = (
        [summary.compare(each) for summary, each in zip(summaries, values, strict=True)]
        for summaries in (reference.source, reference.target)
    )
    sizes = np.array([[(each.shift, each.fault) for each in found] for found in (differences, from_target)])
    (shifts, faults), (new_shifts, new_faults) = sizes[0].T, sizes.min(axis=0).T
    # What is like neither domain came after the fit, and is suspect however little the model relies on it.
    suspicion = 2 * (new_shifts + new_faults) + faults + shifts * reference.reliance
    columns = [
        Column(
            reference.columns[k], each.shift, each.finding, float(reference.reliance[k]), bool(each.fault), each.bars
        )
        for k in np.argsort(-suspicion, kind="stable")
        for each in [differences[k]]
    ]
    counts = reference.predicted, np.bincount(predicted, minlength=len(reference.predicted))
    shares = list(map(Bar, reference.classes, *((each / each.sum()).tolist() for each in counts)))
    found = Check(OK, estimate, reference.source_error, [], "", columns, shares, n_rows, len(predicted))

    doubts = _doubts(
        found, reference.reliance @ (new_faults > 0), noise=np.sqrt(1 / counts[0].sum() + 1 / len(predicted))
    )
    verdict = UNSAFE if UNSAFE in doubts.values() else DOUBTFUL if doubts else OK
    return found._replace(verdict=verdict, reasons=list(doubts), advice=_advice(verdict, columns))


def _doubts(found: Check, newly_broken: float, noise: float) -> dict[str, str]:
    """Each reason, with the verdict that it calls for.

    `newly_broken` is the reliance on columns that broke after the fit, and `noise` what sampling can do to a share.
    """
    doubts = {
        f"The column {each.name!r} may be broken: {each.finding}.": UNSAFE if newly_broken > _IGNORED else DOUBTFUL
        for each in [each for each in found.columns if each.broken][:_MOST_REASONS]
    }
    if found.n < FEWEST_ROWS:
        return doubts | {f"There are too few rows to judge by: the estimate needs {FEWEST_ROWS} or more.": DOUBTFUL}
    if found.source_error is None:
        doubts["The source had too few rows to cross-validate."] = DOUBTFUL
    elif (rise := found.estimated_error - found.source_error) > _RISE:
        doubts[f"The estimated error is {rise:.2f} above the source's."] = UNSAFE if rise > 2 * _RISE else DOUBTFUL
    moved = max(found.class_shares, key=lambda each: each.batch - each.source)
    if moved.batch - moved.source > _SHARES_MOVED + noise:
        doubts[
            f"It predicts {moved.label!r} for {moved.batch:.0%} of the rows, against {moved.source:.0%} on the source: "
            "either the classes' shares have changed, or it is misled."
        ] = DOUBTFUL
    sound = [each for each in found.columns if not each.broken]
    if sum(each.shift * each.reliance for each in sound) > _SHIFTED:
        most = max(sound, key=lambda each: each.shift * each.reliance).name
        doubts[f"What the model relies on has shifted, {most!r} above all, so the estimate may be far off."] = DOUBTFUL
    elif far := [each.name for each in sound if each.shift > 2 * _SHIFTED]:
        doubts[f"By {far[0]!r}, these rows are of another population, which may be labelled differently."] = DOUBTFUL
    return doubts


def _advice(verdict: str, columns: list[Column]) -> str:
    if any(each.broken for each in columns):
        return f"Mend any column that is broken. If the change is real, {_AUDIT}."
    return {
        OK: f"Nothing speaks against using the predictions. For a guarantee, {_AUDIT}.",
        DOUBTFUL: f"Before relying on the predictions, {_AUDIT} to measure the error.",
        UNSAFE: f"Do not rely on the predictions yet: {_AUDIT}, and give them to `pacda fit --target-labels`.",
    }[verdict]
