"""The bounds that records hold, as tables and figures may show them: only guarantees, with names and conditions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pacda.core.errors import UserError, unknown
from pacda.experiment.records import Record

DOMAINS = ("target", "source")
_REFUSAL = "No guarantee: "
_HEADLINES = ("error", "sum_bound", "factor_two")  # a certificate leads with the first of these that it has


class StoredBound(NamedTuple):
    name: str
    value: float
    conditions: tuple[str, ...]


def _name(record: Record, which: str) -> str | None:
    bounds = record.certificate["bounds"] if record.certificate else {}
    names = [f"{which}_{kind}" for kind in _HEADLINES] if which in DOMAINS else [which]
    return next((name for name in names if name in bounds), None)


def guarantee(record: Record, which: str) -> StoredBound | None:
    """The bound of this name, or for a domain the headline's bound on its error, if that is a guarantee."""
    if not record.certificate or not (name := _name(record, which)):
        return None
    bound = record.certificate["bounds"][name]
    conditions = (f"it may fail with probability {record.certificate['delta']:g}", *bound["assumes"])
    return StoredBound(name, bound["value"], conditions) if bound["guarantee"] else None


def bound_to_show(records: Sequence[Record], asked: str | None) -> str:
    """By default the target's headline, if any column has one. A table never mixes the two domains' bounds."""
    known = [*DOMAINS, *dict.fromkeys(name for each in records for name in (each.certificate or {}).get("bounds", ()))]
    if asked and asked not in known and known[len(DOMAINS) :]:
        raise UserError(unknown("bound", asked, known))
    return asked or ("target" if any(guarantee(record, "target") for record in records) else "source")


def why_no_guarantee(record: Record, which: str) -> str:
    if not record.certificate:
        return "without `holdout` in the task, only a PAC-Bayesian learner on two classes has a certificate"
    # The refusal is among the notes, or where not even a void bound was computed, in the headline.
    headline = record.certificate.get("headlines", {}).get(which.partition("_")[0], {}).get("text", "")
    if not (refusals := [text for text in (*record.certificate["notes"], headline) if text.startswith(_REFUSAL)]):
        return f"it has no bound {which!r}; one on the target needs a posterior, and a column that has `assume`"
    reason = refusals[-1].removeprefix(_REFUSAL).removesuffix(".")
    return f"there is no guarantee, as {reason}" + " (see the task's `holdout`)" * reason.endswith("these very rows")


def measured(record: Record) -> dict[str, float | None]:
    """What a bound stands beside: the risks on the source rows that it was computed on, and on the scored rows."""
    found = record.certificate["quantities"] if record.certificate else {}
    return {
        "Source error": found.get("source_vote_risk"),
        "Source Gibbs risk": found.get("source_gibbs_risk"),
        "Target error": record.error,
        "Target Gibbs risk": record.gibbs_risk,
    }


def describe_bounds(records: Iterable[Record], which: str) -> Iterator[str]:
    """A sentence for each bound among the records: its name, its columns, what it is about, and its conditions."""
    found: dict[tuple[str, tuple[str, ...]], list[tuple[Record, float]]] = {}
    for record in records:
        if bound := guarantee(record, which):
            found.setdefault((bound.name, bound.conditions), []).append((record, bound.value))
    for (name, (chance, *assumed)), results in found.items():
        domain, risk = name.partition("_")[0], "Gibbs risk" if "gibbs" in name or "theorem" in name else "error"
        labels = "; ".join(dict.fromkeys(record.algorithm for record, _ in results))
        text = f"{name} ({labels}) bounds the {domain}'s {risk}, and on each task {chance}."
        text += f" It assumes: {'; '.join(assumed)}."
        n_above = sum((measured(record)[f"{domain.title()} {risk}"] or 0) > value for record, value in results)
        if n_above:
            text += f" In {n_above} of {len(results)} results the measured {risk} is higher, which puts these in doubt."
        yield text
