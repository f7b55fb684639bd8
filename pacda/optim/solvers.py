"""The two solvers: where each starts, and when it stops.

`paper` stops early, as the authors' code does, and that is part of the paper's method.
`converged` finds a minimum of the objective.
"""

import math
from dataclasses import replace

import numpy as np

from pacda.optim.batch import Solver
from pacda.optim.iterate import Iterate
from pacda.optim.lbfgs import Solution, Stop, lbfgs
from pacda.optim.objectives import DALCObjective, Objective, PBDAObjective, PBGD3Objective
from pacda.optim.spaces import Dual, KernelFeatures, Primal, Space, Span
from pacda.optim.vectors import is_within, paired_dot

_PAPER_GRADIENT = 1e-5
_PAPER_DECREASE = 1e7 * np.finfo(float).eps
_CONVERGED_GRADIENT = 1e-6
_CONVERGED_DECREASE = 1e-13
_CONVERGED_KINK = 1e-7
_MAX_ROUNDS = 30
_UNFINISHED = (Stop.MAX_ITER, Stop.NOT_FINITE, Stop.DRIFT)


def paper(space: Space, objective: Objective, max_iter: int, start: np.ndarray | None) -> Solver[Solution]:
    """L-BFGS on α from y/M, with SciPy's default tolerances."""
    scale = 1.0
    if isinstance(objective, DALCObjective):
        # The tolerances are absolute, so the authors' division by B·C decides where DALC stops.
        scale = 1 / objective.B / (objective.C if objective.C and objective.n_target else 1)
    start = _label_start(objective) if start is None else start
    return (yield from lbfgs(Iterate(space, objective, scale), start, _paper_rule, max_iter))


def converged(space: Space, objective: Objective, max_iter: int, start: np.ndarray | None) -> Solver[Solution]:
    """L-BFGS on w, to tolerances that do not depend on the objective's scale."""
    assert not isinstance(space, Dual)
    if isinstance(objective, PBDAObjective):
        return (yield from _multiplier_method(space, objective, max_iter, start))
    if start is None:
        if not isinstance(objective, DALCObjective):
            start = np.zeros(space.size)
        elif isinstance(space, KernelFeatures):
            start = yield space.combination, _label_start(objective)
        else:
            start = space.uniform()
    return (yield from _minimum(space, objective, start, max_iter))


SOLVERS = {"paper": (paper, 100), "converged": (converged, 2000)}
"""Each solver, with its default `max_iter`."""


def solve(
    space: Space, objective: Objective, solver: str, max_iter: int | None, n_restarts: int, seed: int
) -> Solver[Solution]:
    """The lowest of the runs from the solver's own start and from `n_restarts` random ones."""
    minimise, default_max_iter = SOLVERS[solver]
    max_iter = default_max_iter if max_iter is None else max_iter
    best = yield from minimise(space, objective, max_iter, None)
    random = np.random.default_rng(seed)
    for _ in range(n_restarts):
        start = random.standard_normal(space.size)
        margins = space.inverse_norms * (yield from space.images(start))[0]
        # The losses are flat far from 0, so a useful start has margins of about 1.
        start /= math.sqrt(np.mean(margins**2)) or 1.0
        solution = yield from minimise(space, objective, max_iter, start)
        best = min(best, solution, key=lambda run: (run.stop == Stop.NOT_FINITE, run.value))
    return best


def _label_start(objective: Objective) -> np.ndarray:
    start = np.concatenate([objective.labels, np.zeros(objective.n_target)])
    return (start if objective.weights is None else start * objective.weights) / sum(objective.sizes)


def _paper_rule(point: Iterate, gradient: np.ndarray, value: float, previous: float) -> Stop | None:
    if is_within(gradient, _PAPER_GRADIENT):
        return Stop.GRADIENT
    if previous - value <= _PAPER_DECREASE * max(abs(previous), abs(value), 1.0):
        return Stop.DECREASE
    return None


def _converged_rule(point: Iterate, gradient: np.ndarray, value: float, previous: float) -> Stop | None:
    # On a convex objective ‖w − w*‖ ≤ ‖gradient‖, so this bounds the relative error of w.
    if paired_dot(gradient, gradient, point.space.half) <= _CONVERGED_GRADIENT**2 * point.squared_norm:
        return Stop.GRADIENT
    if previous - value <= _CONVERGED_DECREASE * abs(value):
        return Stop.DECREASE
    return None


def _minimum(space: Primal | Span, objective: Objective, start: np.ndarray, max_iter: int) -> Solver[Solution]:
    found = yield from lbfgs(Iterate(space, objective), start, _converged_rule, max_iter)
    if not isinstance(space, Span):
        return found
    start = space.exact(found.x)
    if not space.agree(found.x, start):
        return found._replace(stop=Stop.DRIFT)
    if space.dtype is np.float64 or found.stop in _UNFINISHED:
        return found
    # Single precision's error grows with the distance travelled, so a short second run from exact margins removes it.
    refined = yield from lbfgs(Iterate(space, objective), start, _converged_rule, max_iter - found.n_iter)
    return refined._replace(n_iter=found.n_iter + refined.n_iter)


def _multiplier_method(
    space: Primal | Span, objective: PBDAObjective, max_iter: int, start: np.ndarray | None
) -> Solver[Solution]:
    """Minimise PBDA's objective through a series of smooth ones, which share `max_iter`.

    The minimum usually lies on the kink of |gap|, where L-BFGS alone stalls.
    """
    n_iter = 0
    if start is None:
        source_only = PBGD3Objective(
            objective.labels,
            objective.n_target,
            objective.omega,
            prior_margins=objective.prior_margins,
            weights=objective.weights,
        )
        found = yield from converged(space, source_only, max_iter, None)
        if found.stop == Stop.DRIFT:
            return found
        start, n_iter = found.x, found.n_iter

    # This first penalty curves the objective about as much as the source risk does.
    smooth = replace(objective, penalty=100 * objective.omega / objective.sizes[0])
    for _ in range(_MAX_ROUNDS):
        w, _, steps, stop = yield from _minimum(space, smooth, start, max_iter - n_iter)
        n_iter += steps
        margins = space.inverse_norms * (yield from space.images(w))[0]
        value = objective.value(margins, paired_dot(w, w, space.half))
        gap = objective.gap(objective.sums(margins))
        multiplier = smooth.best_multiplier(gap)
        rounded_off = objective.A * abs(gap) - multiplier * gap
        if stop in _UNFINISHED or rounded_off <= _CONVERGED_KINK * value:
            break
        start, smooth = w, replace(smooth, multiplier=multiplier, penalty=10 * smooth.penalty)
    return Solution(w, value, n_iter, stop)
