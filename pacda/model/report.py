"""What `pacda fit` says of a fit."""

from typing import NamedTuple

import numpy as np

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

    def lines(self) -> list[tuple[str, str]]:
        """Each line's title and text."""
        samples, problem, estimator = self.samples, self.samples.problem, self.model.estimator
        lines = [
            ("Source", f"{table.origin}: {len(table):,} labelled rows" + f", with {weight:.0%} of the weight" * several)
            for table, weight in zip(samples.sources, self.source_weights, strict=True)
            for several in [problem.n_sources > 1]
        ]
        known = f", and {problem.n_target_labels:,} labelled ones in {problem.parts[-2].origin}"
        lines += [
            (
                "Target",
                f"{samples.target.origin}: {len(samples.target):,} rows" + known * bool(problem.n_target_labels),
            ),
            ("Label", f"{samples.schema.names[samples.schema.label or 0]}: {self._by_class(problem.source_shares)}"),
            ("Features", self.model.encoder.describe()),
            *[("Held out", f"{self.holdout:.0%} of each domain, from the preprocessing and any prior")]
            * bool(self.holdout),
            ("Shift", _shift(self.separability)),
            ("Chose", estimator.summary()),
            ("Predicts", f"on the target: {self._by_class(self.target_shares)}"),
        ]
        return lines + [("" if k else "How", note) for k, note in enumerate(getattr(estimator, "notes_", []))]

    def _by_class(self, shares: np.ndarray) -> str:
        return ", ".join(f"{name} {share:.0%}" for name, share in zip(self.model.classes.names, shares, strict=True))


def _shift(accuracy: float | None) -> str:
    if accuracy is None:
        return "too few rows to tell the domains apart"
    verdict = "little" if accuracy < 0.6 else "clear" if accuracy < 0.9 else "large"
    return f"{verdict}: a linear model tells the domains apart with balanced accuracy {accuracy:.2f} (0.5 is chance)"
