"""What can be guaranteed of a fitted model and on what conditions, in figures and in plain words."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from tabulate import tabulate

from pacda.bounds.calculator import Bound
from pacda.bounds.describe import describe_bounds, paragraph, rounded_up

CONDITIONS = (
    "each sample was drawn i.i.d. from its domain",
    "the features were defined without these rows, apart from what the model records",
)


class Headline(NamedTuple):
    bound: str | None
    """The name of the bound on the error that it quotes."""
    text: str

    @classmethod
    def refusing(cls, reason: str) -> "Headline":
        return cls(None, f"No guarantee: {reason}.")


@dataclass(frozen=True)
class Certificate:
    """Print it for the plain-words version, which shows only the bounds that are guarantees."""

    delta: float
    headlines: dict[str, Headline]
    """For the source and the target: the name of the `bound` to quote, if any, and a sentence."""
    quantities: dict[str, float]
    """What was measured."""
    bounds: dict[str, Bound]
    by_beta: dict[float, tuple[float, float]]
    """For several values of β_∞: `target_gibbs_risk` and `target_joint_c_bound`."""
    notes: tuple[str, ...]

    def voided(self, reason: str) -> "Certificate":
        """A copy in which no bound is a guarantee."""
        headline, bounds = Headline.refusing(reason), {name: each.voided(reason) for name, each in self.bounds.items()}
        headlines, notes = dict.fromkeys(self.headlines, headline), (*self.notes, headline.text)
        return replace(self, headlines=headlines, bounds=bounds, by_beta={}, notes=notes)

    def as_dict(self) -> dict[str, object]:
        """The certificate as plain JSON values."""
        return {
            "delta": self.delta,
            "headlines": {name: each._asdict() for name, each in self.headlines.items()},
            "quantities": self.quantities,
            "bounds": {
                name: {
                    "value": bound.value,
                    "guarantee": bound.guarantee,
                    "vacuous": bound.vacuous,
                    "assumes": [*bound.assumes],
                }
                for name, bound in self.bounds.items()
            },
            "by_beta": [[beta, *values] for beta, values in self.by_beta.items()],
            "notes": [*self.notes],
        }

    def __str__(self) -> str:
        leads = {name: each.text for name, each in self.headlines.items()}
        parts = ["\n".join(paragraph(text, f"{name.title():8}") for name, text in leads.items())]
        if not (bounds := {name: bound for name, bound in self.bounds.items() if bound.guarantee}):
            return parts[0]
        refused = [domain for domain in leads if not any(name.startswith(domain) for name in bounds)]
        measured = [
            [name, value if isinstance(value, int) else f"{value:.4f}"]
            for name, value in self.quantities.items()
            if not any(domain in name for domain in refused)
        ]
        parts += [
            tabulate(measured, ["Measured", ""], disable_numparse=True),
            describe_bounds(bounds, self.delta, CONDITIONS),
        ]
        if self.by_beta:
            rows = [
                [f"{beta:g}", *("vacuous" if v >= 1 else rounded_up(v) for v in values)]
                for beta, values in self.by_beta.items()
            ]
            parts += [
                paragraph("β and η are assumptions: no unlabelled sample can measure them. If β_∞ is at most:"),
                tabulate(rows, ["β_∞", "target_gibbs_risk", "target_joint_c_bound"], disable_numparse=True),
            ]
        return "\n\n".join([*parts, *(paragraph(note) for note in self.notes if note not in leads.values())])
