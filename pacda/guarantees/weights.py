"""Weighted rows in a certificate.

A bound needs rows that count equally. Rejection sampling gives them: if each row is kept with a probability of its
weight over the largest weight, the kept rows are an i.i.d. sample of the weighted domain.
"""

from dataclasses import dataclass

import numpy as np

from pacda.core.errors import UserError
from pacda.encoding.encoder import is_identifier
from pacda.io.table import Table
from pacda.model.model import Model

_SEED = 2_718_281_828  # not a small one, whose numbers may be those that made or shuffled the user's rows
_UNWEIGHTED = "The model was fitted with weights, but these rows have none. The bounds count each row once; {}."


def read_weights(table: Table, position: int) -> np.ndarray:
    weights = table.numbers(position)
    if not (weights >= 0).all():
        raise UserError(f"{table.where(int(np.argmin(weights >= 0)), position)}: a weight must be a number ≥ 0")
    return weights


@dataclass(frozen=True)
class Weighting:
    weights: np.ndarray | None = None
    caveat: str | None = None
    void: str | None = None

    @classmethod
    def of_learner(cls, learner: object) -> "Weighting":
        weighted = getattr(learner, "weighted_", False)
        return cls(caveat=_UNWEIGHTED.format("for the weighted risk, pass sample_weight") if weighted else None)

    @classmethod
    def of_table(cls, model: Model, table: Table) -> "Weighting":
        if model.weight is None or table.matrix is not None:
            return cls()
        schema = model.encoder.schema
        positions = schema.match(table)
        if model.weight == "unknown":
            used = {schema.label, *(feature.position for feature in model.encoder.features)}
            if names := [table.names[at] for own, at in positions.items() if own not in used and _may_weigh(table, at)]:
                return cls(void=f"this older model does not say whether {names[0]!r} was its --weight; fit it again")
            return cls()
        if model.weight not in positions or table.is_empty(positions[model.weight]):
            return cls(caveat=_UNWEIGHTED.format(f"for the weighted risk, add {schema.names[model.weight]!r}"))
        return cls(read_weights(table, positions[model.weight]))

    def draw(self, n_rows: int) -> np.ndarray:
        """The rows to keep."""
        if self.weights is None:
            return np.ones(n_rows, bool)
        return np.random.default_rng(_SEED).random(n_rows) * self.weights.max() < self.weights

    @property
    def assumes(self) -> list[str]:
        return (
            [] if self.weights is None else [f"no row of the source's domain weighs more than {self.weights.max():g}"]
        )

    @property
    def notes(self) -> list[str]:
        if self.weights is None:
            return [self.caveat] if self.caveat else []
        return [
            "The source's risks are weighted. Each row was kept with a probability of its weight over the largest "
            "weight, and n_source counts those that were kept."
        ]


def _may_weigh(table: Table, position: int) -> bool:
    try:
        weights = read_weights(table, position)
    except UserError:  # `fit` would have refused it
        return False
    return np.ptp(weights) > 0 and not is_identifier(table.names[position], weights)
