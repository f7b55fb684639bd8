"""The two solvers, each for many objectives on the same rows.

`paper` stops early, as the authors' code does, and that is part of the paper's method.
`converged` finds a minimum of the objective.
"""

import math
from collections.abc import Sequence

import numpy as np

from pacda.optim.batch import Run, Solution, minimise
from pacda.optim.checking import check_own_code
from pacda.optim.objectives import Objective
from pacda.optim.spaces import Dual, KernelFeatures, Primal, Space, Span
from pacda.optim.stopping import Stop

_MAX_ROUNDS = 30
_UNFINISHED = (Stop.MAX_ITER, Stop.NOT_FINITE, Stop.DRIFT)


def paper(space: Space, objectives: Sequence[Objective], max_iter: int, start: np.ndarray | None) -> list[Solution]:
    """L-BFGS on α from y/M, with SciPy's default tolerances."""
    runs = [Run(each, _label_start(each) if start is None else start, max_iter) for each in objectives]
    return minimise(space, runs, is_paper=True)


def converged(space: Space, objectives: Sequence[Objective], max_iter: int, start: np.ndarray | None) -> list[Solution]:
    """L-BFGS on w, through each objective's warm-up and smooth stand-ins, which share `max_iter`."""
    assert not isinstance(space, Dual)
    found = [
        Solution(_start(space, each) if start is None else start, math.nan, 0, Stop.GRADIENT) for each in objectives
    ]

    def go_on(stages: dict[int, Objective]) -> None:
        runs = [Run(stage, found[k].x, max_iter - found[k].n_iter) for k, stage in stages.items()]
        for k, solution in zip(stages, _minima(space, runs), strict=True):
            found[k] = solution._replace(n_iter=found[k].n_iter + solution.n_iter)

    if start is None:
        go_on({k: easier for k, each in enumerate(objectives) if (easier := each.warm_up())})
    stages = {k: each.smoothed() for k, each in enumerate(objectives) if found[k].stop != Stop.DRIFT}
    for _ in range(_MAX_ROUNDS):
        go_on(stages)
        stand_ins = {k: stage for k, stage in stages.items() if stage is not objectives[k]}
        if not stand_ins:
            break
        stages = {}
        for k, margins, norm in zip(stand_ins, *space.evaluate(np.array([found[k].x for k in stand_ins])), strict=True):
            found[k] = found[k]._replace(value=objectives[k].value(margins, norm))
            tighter = objectives[k].tightened(stand_ins[k], objectives[k].sums(margins), found[k].value)
            if tighter and found[k].stop not in _UNFINISHED:
                stages[k] = tighter
    return found


SOLVERS = {"paper": (paper, 100), "converged": (converged, 2000)}
"""Each solver, with its default `max_iter`."""


def solve(
    space: Space, objectives: Sequence[Objective], solver: str, max_iter: int | None, n_restarts: int, seed: int
) -> list[Solution]:
    """For each objective, the lowest of the runs from the solver's own start and from `n_restarts` random ones."""
    check_own_code(objectives)
    run, default_max_iter = SOLVERS[solver]
    max_iter = default_max_iter if max_iter is None else max_iter
    best = run(space, objectives, max_iter, None)
    random = np.random.default_rng(seed)
    for _ in range(n_restarts):
        start = random.standard_normal(space.size)
        # The losses are flat far from 0, so a useful start has margins of about 1.
        start /= math.sqrt(np.mean(space.evaluate(start[None])[0] ** 2)) or 1.0
        pairs = zip(best, run(space, objectives, max_iter, start), strict=True)
        best = [min(pair, key=lambda found: (found.stop == Stop.NOT_FINITE, found.value)) for pair in pairs]
    return best


def _label_start(objective: Objective) -> np.ndarray:
    start = np.concatenate([objective.labels, np.zeros(objective.n_target)])
    return (start if objective.weights is None else start * objective.weights) / sum(objective.sizes)


def _start(space: Primal | Span, objective: Objective) -> np.ndarray:
    if objective.starts_at_zero:
        return np.zeros(space.size)
    return space.backward(_label_start(objective)[None])[0] if isinstance(space, KernelFeatures) else space.uniform()


def _minima(space: Primal | Span, runs: Sequence[Run]) -> list[Solution]:
    found = minimise(space, runs, is_paper=False)
    if not isinstance(space, Span) or not runs:
        return found
    # Single precision's error grows with the distance travelled, so a short second run from exact margins removes it.
    again = {}
    for k, exact in enumerate(space.exact(np.array([solution.x for solution in found]))):
        if not space.agree(found[k].x, exact):
            found[k] = found[k]._replace(stop=Stop.DRIFT)
        elif space.dtype is np.float32 and found[k].stop not in _UNFINISHED:
            again[k] = Run(runs[k].objective, exact, runs[k].max_iter - found[k].n_iter)
    for k, refined in zip(again, minimise(space, list(again.values()), is_paper=False), strict=True):
        found[k] = refined._replace(n_iter=found[k].n_iter + refined.n_iter)
    return found
