"""The two solvers, each for many objectives on the same rows.

`paper` stops early, as the authors' code does, and that is part of the paper's method.
`converged` finds a minimum of the objective.
"""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from pacda.optim.compiling import BoundMethod, reraising, without_collections
from pacda.optim.lbfgs import MEMORY, STATUS, TERM, RunState, Scratch, Stop, iterate
from pacda.optim.losses import SUM_ALONG
from pacda.optim.objectives import COMBINE, Objective, check_own_code
from pacda.optim.products import WIDTH, aligned_zeros
from pacda.optim.spaces import PRIMAL, Dual, KernelFeatures, Primal, Space, Span

_MAX_ROUNDS = 30  # of ever closer stand-ins for an objective with a kink
_UNINTERRUPTED = 2**22  # rows times iterations. Compiled code does not notice Ctrl-C, so it has to return often.
_UNFINISHED = (Stop.MAX_ITER, Stop.NOT_FINITE, Stop.DRIFT)


class Run(NamedTuple):
    """One minimisation to carry out."""

    objective: Objective
    start: np.ndarray
    max_iter: int


class Solution(NamedTuple):
    """Where a run ended, in the variables of its space."""

    x: np.ndarray
    value: float
    n_iter: int
    stop: Stop


def paper(space: Space, objectives: Sequence[Objective], max_iter: int, start: np.ndarray | None) -> list[Solution]:
    """L-BFGS on α from y/(m + n), with SciPy's default tolerances."""
    runs = [Run(each, _label_start(each) if start is None else start, max_iter) for each in objectives]
    return minimise(space, runs, is_paper=True)


def converged(space: Space, objectives: Sequence[Objective], max_iter: int, start: np.ndarray | None) -> list[Solution]:
    """L-BFGS on w, through each objective's warm-up and smooth stand-ins, which share `max_iter`."""
    assert not isinstance(space, Dual)
    found = [
        Solution(_start(space, each) if start is None else start, math.nan, 0, Stop.GRADIENT) for each in objectives
    ]

    def continue_with(stages: dict[int, Objective]) -> None:
        runs = [Run(stage, found[k].x, max_iter - found[k].n_iter) for k, stage in stages.items()]
        for k, solution in zip(stages, _minima(space, runs), strict=True):
            found[k] = solution._replace(n_iter=found[k].n_iter + solution.n_iter)

    if start is None:
        continue_with({k: easier for k, each in enumerate(objectives) if (easier := each.warm_up())})
    stages = {k: each.smoothed() for k, each in enumerate(objectives) if found[k].stop != Stop.DRIFT}
    for _ in range(_MAX_ROUNDS):
        continue_with(stages)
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
    """The authors' first α: y/(m + n) on the source, and 0 on the target."""
    start = np.concatenate([objective.labels, np.zeros(objective.n_target)])
    return (start if objective.weights is None else start * objective.weights) / sum(objective.sizes)


def _start(space: Primal | Span, objective: Objective) -> np.ndarray:
    if objective.starts_at_zero:
        return np.zeros(space.size)
    return space.backward(_label_start(objective)[None])[0] if isinstance(space, KernelFeatures) else space.uniform()


def _minima(space: Primal | Span, runs: Sequence[Run]) -> list[Solution]:
    """`minimise` for `converged`. In a `Span`, each solution is then checked for rounding errors."""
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


def minimise(space: Space, runs: Sequence[Run], is_paper: bool) -> list[Solution]:
    """Each run's solution, by the scale and the stopping rule of `paper` or else of `converged`.

    Up to `WIDTH` runs advance together, and a waiting run takes the place of one that stops.
    """
    if not runs:
        return []
    batch = Lockstep(space, min(WIDTH, len(runs)), max(len(run.objective.terms()) for run in runs))
    for index, start in enumerate(zip(runs, *space.evaluate(np.array([run.start for run in runs])), strict=True)):
        while len(batch.running) == WIDTH:
            batch.advance()
        batch.add(index, *start, is_paper=is_paper)
    while batch.running:
        batch.advance()
    return [batch.solutions[index] for index in range(len(runs))]


class Lockstep:
    """The arrays of up to `width` runs that the compiled loop advances together."""

    def __init__(self, space: Space, width: int, n_terms: int) -> None:
        self.space = space
        # For each place in use, its run's index and the methods that it calls, which have to be kept alive.
        self.running: dict[int, tuple[int, list[BoundMethod]]] = {}
        self.solutions: dict[int, Solution] = {}
        size, n_rows, dtype = space.size, len(space.inverse_norms), space.dtype
        n_slopes = space.half or n_rows

        def rows(*shape: int, dtype: type = np.float64) -> np.ndarray:
            return aligned_zeros((width, *shape), dtype)

        self.state = RunState(
            np.zeros(width, STATUS),
            np.zeros((width, n_terms), TERM),
            x=rows(size),
            margins=rows(n_rows),
            factors=rows(n_rows),
            weights=rows(n_rows),
            gradient=rows(size, dtype=dtype),
            direction=rows(size, dtype=dtype),
            history=rows(MEMORY, 2, size, dtype=dtype),
        )
        self._scratch = Scratch(
            outputs=rows(n_rows, dtype=dtype),
            slopes=rows(n_slopes, dtype=dtype),
            combined=rows(size if space.kind == PRIMAL else n_slopes, dtype=dtype),
            gradient=aligned_zeros((size,), dtype),
            change=aligned_zeros((n_rows,), float),
            row_slopes=aligned_zeros((n_terms, n_rows), float),
            by_term=aligned_zeros((3, n_terms), float),
            total=aligned_zeros((n_rows,), float),
        )

    def add(self, index: int, run: Run, margins: np.ndarray, squared_norm: float, is_paper: bool) -> None:
        """Start a run, whose start has these normalised margins and this ‖w‖²."""
        state, k, objective = self.state, self._first_gap(), run.objective
        terms, signs, combine = objective.terms(), objective.signs(), BoundMethod(COMBINE, objective)
        losses = [BoundMethod(SUM_ALONG, term.loss) for term in terms]
        self.running[k] = index, [combine, *losses]
        for j, (term, loss) in enumerate(zip(terms, losses, strict=True)):
            start, stop, stride = term.rows.indices(len(signs))
            if stride != 1:
                raise ValueError(f"a term's rows must be consecutive, not {term.rows}")
            state.terms[k, j] = *loss.handle, start, stop, term.weight

        state.x[k], state.direction[k] = run.start, 0
        state.margins[k] = signs * (objective.prior_margins + margins)
        state.factors[k] = signs * self.space.inverse_norms
        state.weights[k] = 1 if objective.weights is None else objective.weights
        state.status[k] = 0
        status = state.status[k]
        status["code"], status["fields"] = combine.handle
        status["n_terms"], status["is_paper"], status["max_iter"] = len(terms), is_paper, min(run.max_iter, 2**31 - 1)
        status["scale"], status["squared_norm"] = objective.scale() if is_paper else 1.0, squared_norm
        status["n_iter"], status["value"] = -1, np.nan

    def advance(self) -> None:
        """Iterate until a run stops, or for a while. A run that has stopped leaves its solution, and a free place."""
        space, state, n = self.space, self.state, len(self.running)
        while (last := max(self.running)) >= n:  # the loop works on the first n places
            gap = self._first_gap()
            self.running[gap] = self.running.pop(last)
            for array in state:
                array[gap] = array[last]
        most = 1 + _UNINTERRUPTED // (n * max(space.size, len(space.inverse_norms)))
        with without_collections(), reraising():
            iterate(space.kind, space.forward, space.backward, state, self._scratch, n, most)
        for k in np.flatnonzero(state.status["stop"][:n]).tolist():
            value, n_iter, stop = (state.status[name][k].item() for name in ("value", "n_iter", "stop"))
            self.solutions[self.running.pop(k)[0]] = Solution(state.x[k].copy(), value, n_iter, Stop(stop))

    def _first_gap(self) -> int:
        return next(k for k in count() if k not in self.running)
