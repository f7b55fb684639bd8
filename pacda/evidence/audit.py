"""What an audit found, and what one could find, in figures and in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from tabulate import tabulate

from pacda.bounds.describe import confidence, paragraph, rounded_up
from pacda.core.words import one_line
from pacda.evidence.draws import Draws, Gain, Interval, Share

_VERDICTS = {
    "helped": "Adapting helped",
    "harmed": "Adapting harmed",
    "undecided": "These labels do not show whether adapting helped",
}
_ERRORS = (0, 0.05, 0.1, 0.2, 0.3)
_WINS = (0.5, 0.6, 0.65, 0.7, 0.8)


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
    shares: dict[str, Share] = field(default_factory=dict)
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
