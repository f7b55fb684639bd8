"""Bounds in plain words."""

import math
import textwrap
from collections.abc import Mapping, Sequence

from tabulate import tabulate

from pacda.bounds.calculator import Bound


def rounded_up(value: float, decimals: int = 4) -> str:
    """Never below the bound."""
    return f"{math.ceil(value * 10**decimals - 1e-9) / 10**decimals:.{decimals}f}"


def confidence(delta: float) -> str:
    return f"{100 * (1 - delta):.12g}% confidence"


def paragraph(text: str, first: str = "") -> str:
    return textwrap.fill(text, 100, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False)


def describe_bounds(bounds: Mapping[str, Bound], delta: float, conditions: Sequence[str] = ()) -> str:
    """A table of the bounds, with their assumptions as numbered notes. `conditions` are common to all."""
    notes = list(dict.fromkeys(text for bound in bounds.values() for text in bound.assumes if text not in conditions))
    rows = []
    for name, bound in bounds.items():
        numbers = ", ".join(str(notes.index(text) + 1) for text in bound.assumes if text in notes)
        rows.append([name, bound.of, rounded_up(bound.value), numbers, _verdict(bound)])
    promise = (
        f"Each bound holds on its own with probability at least 1 − {delta:g}"
        f"{', if ' + ' and '.join(conditions) if conditions else ''}. "
        "Choose which to quote beforehand: the least of G bounds needs δ/G."
    )
    parts = [tabulate(rows, ["Bound", "On", "At most", "Notes", ""], disable_numparse=True), paragraph(promise)]
    if notes:
        parts.append("\n".join(paragraph(f"Assumes that {text}.", f"{k}. ") for k, text in enumerate(notes, start=1)))
    return "\n\n".join(parts)


def _verdict(bound: Bound) -> str:
    chance = bound.value >= 0.5 and "risk" in bound.of
    return "vacuous" if bound.vacuous else "no better than chance" if chance else ""
