"""What an audit found, and what one could find, in figures and in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tabulate import tabulate

from pacda.bounds.calculator import confidence, paragraph, rounded_up
from pacda.core.words import one_line
from pacda.evidence.draws import Draws, Estimate, Gain, Interval

_VERDICTS = {
    "helped": "Adapting helped",
    "harmed": "Adapting harmed",
    "undecided": "These labels do not show whether adapting helped",
}
_ERRORS = (0, 0.05, 0.1, 0.2, 0.3)
_WINS = (0.5, 0.6, 0.65, 0.7, 0.8)
_MOST_CLASSES, _MOST_SEGMENTS = 6, 20
_LATER = (
    "`pacda predict --min-confidence {}` marks other files in the same way. That is no guarantee: it assumes that "
    "their confident rows are as often right as this file's, which only a new audit can show."
)


class Segment(NamedTuple):
    n_rows: int
    n: int
    """How many of its rows were drawn."""
    metrics: dict[str, Estimate]


@dataclass(frozen=True)
class Audit:
    """What `pacda.audit` finds. Print it for the plain-words version. A figure that the sheets cannot give is None.

    Attributes
    ----------
    n, n_blank : int
        The distinct drawn rows that the figures rest on, and the drawn rows that have no label.
    n_rows : int
        The rows of the file that the figures are about.
    error, upper_bound : float
        The error on the uniformly drawn rows, and the bound on the file's.
    new_rows_bound : float
        On the error on new rows of the file's domain. It needs rows that the model never saw.
    metrics : dict
        The `value` and the `interval` of `error`, `cost` and, if there is a `positive` class, `precision` and `recall`.
    segments : dict
        For each value of the column `by`, its `n_rows`, its `n` drawn rows and its `metrics`.
    shares : dict
        For each class, the `value` and the `interval` of its share of the file.
    gain : Gain
        The source-only model's error minus the model's: its `value`, `interval` and `verdict`.
    decisions : DataFrame
        With `max_error`, each row's `prediction`, its `confidence`, and whether it needs `review`.
    accepted_share, min_confidence, labels_needed
        The share that needs no review and its least confidence, or else about how many labels it would take.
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
    positive: str | None = None
    metrics: dict[str, Estimate] = field(default_factory=dict)
    segments: dict[str, Segment] = field(default_factory=dict)
    shares: dict[str, Estimate] = field(default_factory=dict)
    gain: Gain | None = None
    max_error: float | None = None
    accepted_share: float | None = None
    min_confidence: float | None = None
    labels_needed: int | None = None
    decisions: pd.DataFrame | None = field(default=None, compare=False, repr=False)
    labels: np.ndarray | None = field(default=None, compare=False, repr=False)
    """Each row's class number, where the sheets have one."""
    refusal: str | None = None
    assumes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, object]:
        """The audit as plain JSON values, without what it has for each row."""
        return {name: _plain(value) for name, value in vars(self).items() if name not in ("decisions", "labels")}

    def __str__(self) -> str:
        parts = ["\n".join(paragraph(text, f"{title:10}") for title, text in self._lines()), self._segment_table()]
        if self.assumes:
            promise = f"Each statement holds with {confidence(self.delta)}, however the domains differ, if:"
            parts.append("\n".join([promise, *(paragraph(text, "- ") for text in self.assumes)]))
        later = [_LATER.format(self.min_confidence)] * (self.min_confidence is not None)
        return "\n\n".join(filter(None, [*parts, *map(paragraph, [*self.notes, *later])]))

    def _lines(self) -> Iterator[tuple[str, str]]:
        if self.accepted_share and self.decisions is not None:
            n_review = int(self.decisions.review.sum())
            yield (
                "Accepted",
                f"{len(self.decisions) - n_review:,} rows ({self.accepted_share:.1%}) need no review: their error is "
                f"at most {self.max_error:g}. The other {n_review:,} go to a person.",
            )
        if self.upper_bound is not None:
            found = f"It is {self.error:.3f} on the {self.n:,} that were drawn."
            yield "Error", f"At most {rounded_up(self.upper_bound, 3)} on the {self.n_rows:,} rows. {found}"
        if self.new_rows_bound is not None:
            yield "New rows", f"At most {rounded_up(self.new_rows_bound, 3)} on new rows of the same domain."
        for name in self._informative():
            low, high = self.metrics[name].interval
            if (self.metrics[name].value is not None or high - low < 0.5) and (
                name != "error" or self.upper_bound is None
            ):
                about = {"error": f"on the {self.n_rows:,} rows", "cost": "a row"}.get(name, f"for {self.positive}")
                yield name.title(), f"{in_words(self.metrics[name])} {one_line(about)}"
        shown = sorted(self.shares, key=lambda name: -(self.shares[name].value or 0))[:_MOST_CLASSES]
        for k, name in enumerate(name for name in self.shares if name in shown):
            yield "" if k else "Classes", f"{one_line(name)}: {in_words(self.shares[name])}"
        if others := [each.interval[1] for name, each in self.shares.items() if name not in shown]:
            yield "", f"and {len(others):,} more, each at most {rounded_up(max(others), 3)}"
        if self.gain:
            yield "Gain", _describe_gain(self.gain)

    def _informative(self) -> list[str]:
        """The names of the metrics, without a cost that only repeats the error."""
        return [name for name, each in self.metrics.items() if name != "cost" or each != self.metrics["error"]]

    def _segment_table(self) -> str:
        drawn = sorted((pair for pair in self.segments.items() if pair[1].n), key=lambda pair: -pair[1].n_rows)
        names = [name for name in self._informative() if any(each.metrics[name].value is not None for _, each in drawn)]
        rows = [
            [one_line(value), f"{each.n_rows:,}", each.n, *(in_words(each.metrics[name]) for name in names)]
            for value, each in drawn[:_MOST_SEGMENTS]
        ]
        table = rows and tabulate(rows, ["Segment", "Rows", "Drawn", *map(str.title, names)], disable_numparse=True)
        n_more = len(self.segments) - len(rows)
        return (table or "") + f"\n{n_more:,} more, with few or no drawn rows, are in --format json." * bool(n_more)


def _plain(value: Any) -> Any:
    value = value._asdict() if hasattr(value, "_asdict") else value
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def in_words(found: Estimate) -> str:
    return _between(found.interval) if found.value is None else f"{found.value:.3f} ({_between(found.interval)})"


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
