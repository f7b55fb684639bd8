"""Trying a user's own loss or objective before it is minimised, since the solver would accept a wrong one quietly."""

import math
from collections.abc import Callable, Iterable
from numbers import Real

import numpy as np

from pacda.core.errors import UserError
from pacda.optim.compiling import compiled
from pacda.optim.losses import Loss, loss_values
from pacda.optim.methods import Bound, forget_compiled, is_built_in, raising
from pacda.optim.objectives import COMBINE, Objective, combine

_MARGINS = -6.91, -2.37, -1.13, -0.617, -0.173, -0.0311, 0.0293, 0.211, 0.577, 0.913, 1.19, 2.71, 7.13
"""Irregular, so that none is a kink."""
_STEP, _TOLERANCE = 1e-5, 1e-3


def check_own_code(objectives: Iterable[Objective]) -> None:
    """Each derivative must match finite differences, and the compiled code must be that of today's Python."""
    losses: list[Loss] = []
    for objective in objectives:
        terms = objective.terms()
        for term in terms:
            if not isinstance(term.loss, Loss):
                raise UserError(f"a Term takes an instance of a Loss, such as GibbsRisk(), and not {term.loss!r}")
            if not is_built_in(term.loss, "at") and term.loss not in losses:
                losses.append(term.loss)
        if not is_built_in(objective, "combine"):
            _check_combine(objective, len(terms))
    for loss in losses:
        _check_loss(loss)


def _check_loss(loss: Loss) -> None:
    name, values = f"{type(loss).__name__}.at", {}

    def at(t: float) -> tuple[float, float]:
        pair = loss.at(t)
        if not (isinstance(pair, tuple) and len(pair) == 2 and all(isinstance(each, Real) for each in pair)):
            raise UserError(f"{name}({t:g}) gave {pair!r}, and must give the loss and its derivative as a tuple")
        return pair

    for t in _MARGINS:
        try:
            values[t], slope = at(t)
            _check_slope(f"{name}({t:g})", lambda t: at(t)[0], t, slope)
        except ArithmeticError:  # where compiled code gives infinity
            continue
    _check_compiled(name, lambda: loss_values(loss, np.array(list(values))), list(values.values()))


def _check_combine(objective: Objective, n_terms: int) -> None:
    name, sums = f"{type(objective).__name__}.combine", 1.37 + 0.71 * np.cos(np.arange(n_terms))
    value = objective.combine(sums.copy(), slopes := np.full(n_terms, np.nan))
    if not isinstance(value, Real) or np.isnan(slopes).any():
        raise UserError(f"{name} must return a number, and put its derivative in each of the sums in `slopes`")

    def along(k: int) -> Callable[[float], float]:
        return lambda x: objective.combine(np.where(np.arange(n_terms) == k, x, sums), np.empty(n_terms))

    def when_compiled() -> list[float]:
        bound = Bound(COMBINE, objective)
        with raising():
            return [_combined(*bound.handle, sums, np.empty(n_terms))]

    for k in range(n_terms):
        _check_slope(f"{name}, for term {k},", along(k), sums[k], slopes[k])
    _check_compiled(name, when_compiled, [float(value)])


def _check_slope(name: str, function: Callable[[float], float], x: float, slope: float) -> None:
    above, below = function(x + _STEP), function(x - _STEP)
    expected, rounding = (above - below) / (2 * _STEP), 1e-6 * max(abs(above), 1)
    if math.isfinite(expected) and not abs(slope - expected) <= _TOLERANCE * abs(expected) + rounding:
        raise UserError(f"{name} gives the derivative {slope:.6g}, but its values have a slope of {expected:.6g}")


def _check_compiled(name: str, evaluate: Callable[[], Iterable[float]], expected: list[float]) -> None:
    """numba fixes the globals that a function reads when it compiles it, and a notebook may have changed them since."""
    for _ in range(2):
        if np.allclose(list(evaluate()), expected, rtol=1e-6, atol=1e-9, equal_nan=True):
            return
        forget_compiled()
    raise UserError(f"{name} gives other values when compiled. Define again any function that it calls.")


@compiled
def _combined(code: int, fields: int, sums: np.ndarray, slopes: np.ndarray) -> float:
    return combine(code, fields, (sums, slopes))
