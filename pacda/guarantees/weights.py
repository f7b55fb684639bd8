"""Weighted rows in a certificate.

A bound needs rows that count equally. Rejection sampling gives them: if each row is kept with a probability of its
weight over the largest weight, the kept rows are an i.i.d. sample of the weighted domain.
"""

from typing import NamedTuple

import numpy as np

_SEED = 2_718_281_828  # not a small one, whose numbers may be those that made or shuffled the user's rows
_DRAWN = (
    "The source's risks are weighted. Each row was kept with a probability of its weight over the largest weight, "
    "and n_source counts those that were kept."
)
_UNWEIGHTED = "The model was fitted with weights, but these rows have none. The bounds count each row once; {}."


class Weighting(NamedTuple):
    weights: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    assumes: tuple[str, ...] = ()
    void: str | None = None

    @classmethod
    def by(cls, weights: np.ndarray) -> "Weighting":
        return cls(weights, (_DRAWN,), (f"no row of the source's domain weighs more than {weights.max():g}",))

    @classmethod
    def missing(cls, remedy: str) -> "Weighting":
        return cls(notes=(_UNWEIGHTED.format(f"for the weighted risk, {remedy}"),))

    def draw(self, n_rows: int) -> np.ndarray:
        """Marks the rows to keep."""
        if self.weights is None:
            return np.ones(n_rows, bool)
        return np.random.default_rng(_SEED).random(n_rows) * self.weights.max() < self.weights
