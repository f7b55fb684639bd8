"""The point that a solver has reached, and the objective along a line through it."""

from operator import mul

import numpy as np

from pacda.optim.batch import Solver
from pacda.optim.losses import sum_along
from pacda.optim.objectives import Objective
from pacda.optim.spaces import Space
from pacda.optim.vectors import add_scaled, multiply


class Iterate:
    """The variables `x`, with their margins and norm. It starts at 0.

    Margins are linear in the step, so after one product in `aim`, a whole line search needs no other.
    Values and gradients are those of the objective times `scale`.
    """

    def __init__(self, space: Space, objective: Objective, scale: float = 1.0) -> None:
        self.space, self.objective, self.scale = space, objective, scale
        self.x = np.zeros(space.size)
        self._squared_norm = 0.0
        self._row_factors = objective.signs() * space.inverse_norms
        self._margins = objective.signs() * objective.prior_margins
        self._change = np.zeros_like(self._row_factors)
        self._terms = [
            (
                int(loss),
                self._margins[rows],
                self._change[rows],
                np.empty_like(self._margins[rows]),
                objective.weights_of(rows),
            )
            for loss, rows in objective.terms()
        ]
        self._rows = [rows for _, rows in objective.terms()]

    def start_at(self, x: np.ndarray) -> Solver[float]:
        """Go from 0 to `x`, and return the value there."""
        yield from self.aim(x)
        value, _ = self.probe(1.0)
        self.move(1.0)
        return value

    def aim(self, direction: np.ndarray) -> Solver[None]:
        outputs = yield self.space.outputs, direction
        multiply(outputs, self._row_factors, self._change)
        self._direction = direction
        self._overlap = self.space.inner(self.x, direction, outputs)
        self._curvature = self.space.inner(direction, direction, outputs)

    def probe(self, step: float) -> tuple[float, float]:
        """The value at x + step·direction, and its derivative in the step."""
        sums, derivatives = zip(
            *[
                sum_along(loss, margins, change, step, slopes, counts)
                for loss, margins, change, slopes, counts in self._terms
            ],
            strict=True,
        )
        value, self._weights = self.objective.combine(sums)
        value += self._squared_norm_at(step) / 2
        derivative = sum(map(mul, self._weights, derivatives)) + self._overlap + step * self._curvature
        return self.scale * value, self.scale * derivative

    def move(self, step: float) -> None:
        add_scaled(self.x, step, self._direction)
        add_scaled(self._margins, step, self._change)
        self._squared_norm = self._squared_norm_at(step)

    def gradient(self) -> Solver[np.ndarray]:
        """The gradient at `x`, which must be the point last probed."""
        total = np.zeros(len(self._margins))
        for weight, (_, _, _, slopes, _), rows in zip(self._weights, self._terms, self._rows, strict=True):
            add_scaled(total[rows], weight, slopes)
        total *= self._row_factors
        return np.multiply((yield from self.space.gradient(self.x, total)), self.scale, dtype=float)

    def _squared_norm_at(self, step: float) -> float:
        return self._squared_norm + step * (2 * self._overlap + step * self._curvature)
