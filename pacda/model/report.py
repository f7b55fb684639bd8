"""What `pacda fit` says of a fit."""

from typing import NamedTuple

import numpy as np

from pacda.core.words import one_line
from pacda.evidence.check import CAVEAT, Check
from pacda.io.samples import Samples
from pacda.model.model import Model


class Report(NamedTuple):
    samples: Samples
    model: Model
    holdout: float
    separability: float | None
    """The balanced accuracy of telling the domains apart."""
    target_shares: np.ndarray
    source_weights: np.ndarray
    adapted: bool
    changed: float
    """The share of the target on which the model and the source-only one disagree."""
    check: Check
    """Of the target."""

    def __str__(self) -> str:
        return "\n".join(f"{title:10}{one_line(text)}" for title, text in self.lines())

    def as_dict(self) -> dict[str, object]:
        """The figures of the text, as plain JSON values."""
        return {
            "method": self.model.estimator.summary(),
            "classes": self.model.classes.names,
            "separability": self.separability,
            "source_weights": np.asarray(self.source_weights).tolist(),
            "adapted": bool(self.adapted),
            "changed": self.changed,
            "check": self.check.as_dict(),
        }

    def adaptation(self) -> str:
        if self.adapted:
            return f"yes, which changed {self.changed:.1%} of the source-only model's predictions on the target"
        other = f"; it differs from the logistic one on {self.changed:.1%} of the target"
        return "no, this is a source-only model" + other * bool(self.changed)

    def lines(self) -> list[tuple[str, str]]:
        """Each line's title and text."""
        samples, problem, estimator = self.samples, self.samples.problem, self.model.estimator
        lines = [
            ("Source", f"{table.origin}: {len(table):,} labelled rows" + f", with {weight:.0%} of the weight" * several)
            for table, weight in zip(samples.sources, self.source_weights, strict=False)
            for several in [problem.n_sources > 1]
        ]
        files = dict.fromkeys(table.origin for table in problem.parts[problem.n_sources : -1])
        known = f", and {problem.n_target_labels:,} labelled ones in {', '.join(files)}"
        lines += [
            (
                "Target",
                f"{samples.target.origin}: {len(samples.target):,} rows" + known * bool(problem.n_target_labels),
            ),
            ("Label", f"{samples.schema.names[samples.schema.label or 0]}: {self._by_class(problem.source_shares)}"),
            ("Features", self.model.encoder.describe()),
            *[("Groups", self._groups())] * (samples.group is not None),
            *[("Held out", f"{self.holdout:.0%} of each domain, from the preprocessing and any prior")]
            * bool(self.holdout),
            ("Shift", _shift(self.separability)),
            ("Baseline", _baseline(self.model.baseline.error if self.model.baseline else None)),
            ("Method", estimator.summary()),
            ("Adapted", self.adaptation()),
            *[("Costs", describe_costs(self.model))] * (self.model.costs is not None),
            ("Predicts", f"on the target: {self._by_class(self.target_shares)}"),
        ]
        lines += [("" if k else "How", note) for k, note in enumerate(getattr(estimator, "notes_", []))]
        return [
            *lines,
            ("Estimate", f"on the target, {self.check.estimate()}"),
            *(("", text) for text in (self.check.other_estimates(), CAVEAT) if text),
            *self.check.verdict_lines(),
        ]

    def _groups(self) -> str:
        problem, name = self.samples.problem, self.samples.schema.names[self.samples.group or 0]
        n_groups = 0 if problem.groups is None else len(np.unique(problem.first_in_group[problem.source]))
        return f"{name}: {n_groups:,} in the source, each kept whole in folds and held-out parts"

    def _by_class(self, shares: np.ndarray) -> str:
        return ", ".join(f"{name} {share:.0%}" for name, share in zip(self.model.classes.names, shares, strict=True))


def describe_costs(model: Model) -> str:
    costs = zip(model.classes.names, model.rule.costs_of(len(model.classes.names)), strict=True)
    return "of misclassifying a row: " + ", ".join(f"{name} {cost:g}" for name, cost in costs)


def _baseline(error: float | None) -> str:
    found = "too few rows to cross-validate" if error is None else f"a cross-validated error of {error:.3f}"
    return f"a source-only logistic regression has {found} on the source"


def _shift(accuracy: float | None) -> str:
    if accuracy is None:
        return "too few rows to tell the domains apart"
    verdict = "little" if accuracy < 0.6 else "clear" if accuracy < 0.9 else "large"
    return f"{verdict}: a linear model tells the domains apart with balanced accuracy {accuracy:.2f} (0.5 is chance)"
