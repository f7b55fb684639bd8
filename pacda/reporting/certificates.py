"""The certificates in an experiment's records, as a table for each column."""

from typing import Any, NamedTuple

from pacda.bounds.describe import rounded_up
from pacda.reporting.layout import Grid
from pacda.reporting.results import Experiment

_QUANTITIES = {"kl": "KL", "source_gibbs_risk": "r_S", "source_joint_error": "e_S", "target_disagreement": "d_T"}
_BOUNDS = {
    "source_gibbs_risk": "r_S at most",
    "target_gibbs_risk": "r_T at most, if β",
    "target_theorem_7": "Theorem 7, if λ",
    "target_theorem_8": "Theorem 8, if β",
    "target_joint_c_bound": "Target error at most, if β",
}


class CertificateTable(NamedTuple):
    label: str
    grid: Grid
    notes: list[str]


def certificate_tables(experiment: Experiment) -> list[CertificateTable]:
    tables = []
    for label in experiment.plan.columns:
        records = [record for record in experiment.records if record.algorithm == label and record.repeat == 0]
        found = [(record, record.certificate) for record in records if record.certificate]
        if found:
            # A bound that rests on an assumption is there only if the config states that.
            names = [name for name in _BOUNDS if all(name in certificate["bounds"] for _, certificate in found)]
            rows = [
                [record.task, *_cells(certificate, names, record.error or 0), f"{record.error:.3f}"]
                for record, certificate in found
            ]
            notes = [note for _, certificate in found for note in _notes(certificate, names)]
            notes += ["These are from the first repeat."] * (experiment.plan.repeats > 1)
            header = ["Task", *_QUANTITIES.values(), *map(_BOUNDS.__getitem__, names), "Guarantee", "Target error"]
            tables.append(CertificateTable(label, [header, *rows], list(dict.fromkeys(notes))))
    return tables


def _cells(certificate: dict[str, Any], names: list[str], error: float) -> list[str]:
    bounds, values = [certificate["bounds"][name] for name in names], certificate["bounds"]
    verdict = "as assumed" if names[1:] else "source only"
    if "target_gibbs_risk" in names and error > min(bounds[-1]["value"], 2 * values["target_gibbs_risk"]["value"]):
        verdict = "source only: the error refutes β"
    return [
        *(f"{certificate['quantities'][name]:{'.4g' if name == 'kl' else '.3f'}}" for name in _QUANTITIES),
        *("vacuous" if bound["vacuous"] else rounded_up(bound["value"]) for bound in bounds),
        verdict if all(bound["guarantee"] for bound in bounds) else "none",
    ]


def _notes(certificate: dict[str, Any], names: list[str]) -> list[str]:
    assumptions = {name: certificate["bounds"][name]["assumes"] for name in names}
    notes = [*certificate["notes"], f"Each bound, on its own, may fail with probability {certificate['delta']:g}."]
    for text in dict.fromkeys(text for texts in assumptions.values() for text in texts):
        users = [f"“{_BOUNDS[name]}”" for name, texts in assumptions.items() if text in texts]
        notes.append(f"Assumed for {'every bound' if len(users) == len(names) else ', '.join(users)}: {text}.")
    return notes
