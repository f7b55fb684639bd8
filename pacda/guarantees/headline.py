"""The one sentence on each domain that a certificate leads with.

Which bound it quotes depends on the rows that the model saw and on what was assumed, never on a bound's value. So it
costs no union bound.
"""

from collections.abc import Mapping
from typing import NamedTuple

from pacda.bounds.calculator import Bound
from pacda.bounds.describe import confidence, rounded_up
from pacda.guarantees.direct import ON_FILE

_KINDS = "error", "sum_bound", "factor_two"
"""The first of these that a certificate has is quoted."""
_NEEDS_LABELS = (
    "Nothing is guaranteed without labels from the target or an assumption about the shift. `pacda audit` picks "
    "the rows to label."
)


class Headline(NamedTuple):
    bound: str | None
    """The name of the bound on the error that it quotes."""
    text: str


class Wording(NamedTuple):
    scope: str = ""
    """Which errors count, if not all do."""
    weighted: bool = False
    shift: str | None = None
    """What was assumed of the shift, unless it is that there is none."""


def headline(
    domain: str, bounds: Mapping[str, Bound], measured: Mapping[str, float], delta: float, wording: Wording
) -> Headline:
    n = measured.get("n_source" if domain == "source" else "n_target_labels")
    if n is None and not wording.shift:
        return Headline(None, _NEEDS_LABELS)
    name = next(f"{domain}_{kind}" for kind in _KINDS if f"{domain}_{kind}" in bounds)
    if not (bound := bounds[name]).guarantee:
        return Headline(None, f"No guarantee: {bound.void}.")

    error = "weighted " * (wording.weighted and domain == "source") + f"error{wording.scope}"
    rows = "that it never saw" if name.endswith("error") else "that it may have learned from"
    if ON_FILE in bound.of:
        error, rows = f"{error} on its {measured['n_target_rows']:,} rows", "drawn from them"
    text = f"With {confidence(delta)}, the {error} is at most {rounded_up(bound.value, 3)}"
    if n is None:
        text += f", if {wording.shift}, which no unlabelled sample can check."
    else:
        text += f"; the model errs on {measured[f'{domain}_vote_risk']:.3f} of {n:,} rows {rows}."
    return Headline(name, text + " That bound is no better than chance." * (bound.value >= 0.5))
