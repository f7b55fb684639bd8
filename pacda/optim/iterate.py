"""The point that a solver has reached, and the objective along a line through it."""

from operator import mul

import numpy as np

from pacda.optim.batch import Solver
from pacda.optim.losses import sum_terms_along
from pacda.optim.objectives import Objective
from pacda.optim.spaces import Space
from pacda.optim.vectors import add_scaled, compiled, paired_dot

# Passing an array to compiled code takes as long as a pass over it. So all of an iterate's per-example arrays
# are rows of one table, and each method makes one compiled call. These are the table's rows.
_FACTORS, _SLOPES, _MARGINS, _CHANGE, _FIRST_TERM = range(5)


class Iterate:
    """The variables `x`, with their margins and norm. It starts at 0.

    Margins are linear in the step, so after one product in `aim`, a whole line search needs no other.
    Values and gradients are those of the objective times `scale`.
    """

    def __init__(self, space: Space, objective: Objective, scale: float = 1.0) -> None:
        self.space, self.objective, self.scale = space, objective, scale
        self.x = np.zeros(space.size)
        self.squared_norm = 0.0
        signs = objective.signs()
        self._terms = np.array([(loss, *rows.indices(len(signs))[:2]) for loss, rows in objective.terms()])
        self._table = np.zeros((_FIRST_TERM + len(self._terms), len(signs)))
        self._table[_FACTORS], self._table[_MARGINS] = signs * space.inverse_norms, signs * objective.prior_margins
        self._sums = np.empty((2, len(self._terms)))

    def start_at(self, x: np.ndarray) -> Solver[float]:
        """Go from 0 to `x`, and return the value there."""
        yield from self.aim(x)
        value, _ = self.probe(1.0)
        self.move(1.0)
        return value

    def aim(self, direction: np.ndarray) -> Solver[None]:
        outputs, image = yield from self.space.images(direction)
        self._direction = direction
        self._overlap, self._curvature = _aim(self._table, outputs, self.x, direction, image)

    def probe(self, step: float) -> tuple[float, float]:
        """The value at x + step·direction, and its derivative in the step."""
        sum_terms_along(self._terms, self._table[_MARGINS:], step, self.objective.weights, self._sums)
        sums, derivatives = self._sums.tolist()
        value, self._weights = self.objective.combine(sums)
        value += self._squared_norm_at(step) / 2
        derivative = sum(map(mul, self._weights, derivatives)) + self._overlap + step * self._curvature
        return self.scale * value, self.scale * derivative

    def move(self, step: float) -> None:
        _move(self._table, self.x, step, self._direction)
        self.squared_norm = self._squared_norm_at(step)

    def gradient(self) -> Solver[np.ndarray]:
        """The gradient at `x`, which must be the point last probed."""
        _add_up_slopes(self._table, self._terms, tuple(map(float, self._weights)))
        return self.space.gradient(self.x, self._table[_SLOPES], self.scale)

    def _squared_norm_at(self, step: float) -> float:
        return self.squared_norm + step * (2 * self._overlap + step * self._curvature)


@compiled
def _aim(
    table: np.ndarray, outputs: np.ndarray, x: np.ndarray, direction: np.ndarray, image: np.ndarray
) -> tuple[float, float]:
    """Set the margins' change, and return the inner products of x and of the direction with the direction."""
    factors, change = table[_FACTORS], table[_CHANGE]
    for i in range(len(change)):
        change[i] = outputs[i] * factors[i]
    return paired_dot(x, image, 0), paired_dot(direction, image, 0)


@compiled
def _move(table: np.ndarray, x: np.ndarray, step: float, direction: np.ndarray) -> None:
    add_scaled(x, step, direction)
    add_scaled(table[_MARGINS], step, table[_CHANGE])


@compiled
def _add_up_slopes(table: np.ndarray, terms: np.ndarray, weights: tuple[float, ...]) -> None:
    """The objective's slope in each row's output, from its terms' slopes in the margins."""
    slopes, factors = table[_SLOPES], table[_FACTORS]
    slopes[:] = 0
    for k, (_, start, stop) in enumerate(terms):
        add_scaled(slopes[start:stop], weights[k], table[_FIRST_TERM + k, start:stop])
    for i in range(len(slopes)):
        slopes[i] *= factors[i]
