"""The bounds that records hold, as tables and figures may show them: only guarantees, with names and conditions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pacda.core.errors import UserError, unknown
from pacda.experiment.records import TARGET_LABELS_ALONE, Record
from pacda.reporting.results import Experiment

DOMAINS = ("target", "source")
_REFUSAL = "No guarantee: "
_NO_SHIFT = "β_∞ = 1 "  # how a certificate begins its note that this means identical domains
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
    # Older records of a column with `labels: target` claim bounds on the source, from the target's rows.
    if not record.certificate or record.labels_given == "target" or not (name := _name(record, which)):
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
        return "set the task's `holdout`; without it, only PBGD3, PBDA and DALC on two classes have a certificate"
    if record.labels_given == "target":
        return f"there is no guarantee, as {TARGET_LABELS_ALONE}"
    if which not in ("source", "source_error") and "source_gibbs_risk" not in record.certificate["quantities"]:
        return f"it has no bound {which!r}, which needs a PAC-Bayesian learner on two classes"
    # The refusal is among the notes, or where not even a void bound was computed, in the headline.
    headline = record.certificate.get("headlines", {}).get(which.partition("_")[0], {}).get("text", "")
    if not (refusals := [text for text in (*record.certificate["notes"], headline) if text.startswith(_REFUSAL)]):
        hint = " under what it assumes" if record.entry.get("assume") else "; one on the target needs `assume`"
        return f"it has no bound {which!r}" + hint * which.startswith("target")
    reason = refusals[-1].removeprefix(_REFUSAL).removesuffix(".")
    return f"there is no guarantee, as {reason}" + " (see the task's `holdout`)" * reason.endswith("these very rows")


def measured(record: Record) -> dict[str, float | None]:
    """What a bound stands beside: the risks on the source rows that it was computed on, and on the scored rows."""
    found = record.certificate["quantities"] if record.certificate and record.labels_given != "target" else {}
    return {
        "Source error": found.get("source_vote_risk"),
        "Source Gibbs risk": found.get("source_gibbs_risk"),
        "Target error": record.error,
        "Target Gibbs risk": record.gibbs_risk,
    }


def describe_bounds(experiment: Experiment, which: str) -> Iterator[str]:
    """A sentence for each bound among the records: its name, its columns, what it is about, and its conditions."""
    found: dict[tuple[str, tuple[str, ...]], list[Record]] = {}
    for record in experiment.records:
        if bound := guarantee(record, which):
            found.setdefault((bound.name, bound.conditions), []).append(record)
    for (name, (chance, *assumed)), records in found.items():
        domain, risk = _subject(name)
        labels = "; ".join(dict.fromkeys(experiment.marked(record.algorithm) for record in records))
        text = f"{name} ({labels}) bounds the {domain}'s {risk}, and on each task {chance}."
        text += f" It assumes: {'; '.join(assumed)}."
        if any("β" in each for each in assumed):
            notes = (note for record in records for note in (record.certificate or {})["notes"])
            text += next((f" {note}" for note in notes if note.startswith(_NO_SHIFT)), "")
        exceeded = Counter(other for record in records for other in _exceeded(record, assumed))
        for other in [name] if name in exceeded else list(exceeded)[:1]:
            above = "higher" if other == name else f"above {other}, a bound that assumes no more"
            text += f" In {exceeded[other]} of {len(records)} results the measured {_subject(other)[1]} is {above},"
            text += " which puts these in doubt."
        yield text


def _subject(name: str) -> tuple[str, str]:
    """The domain and the risk that a bound is about."""
    return name.partition("_")[0], "Gibbs risk" if "gibbs" in name or "theorem" in name else "error"


def _exceeded(record: Record, assumed: Sequence[str]) -> Iterator[str]:
    """The names of the record's guarantees that rest on these assumptions alone, and lie below the measured risk."""
    for name in (record.certificate or {})["bounds"]:
        if (bound := guarantee(record, name)) and set(bound.conditions[1:]) <= set(assumed):
            domain, risk = _subject(name)
            if (measured(record)[f"{domain.title()} {risk}"] or 0) > bound.value:
                yield name
