"""Keeps the compiled loop supplied with cells, so that one pass over the data serves as many as it can."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from pacda.optim.compiling import without_collections
from pacda.optim.history import MEMORY
from pacda.optim.lbfgs import STATUS, Buffers, Cells, iterate
from pacda.optim.line import TERM, Scratch
from pacda.optim.losses import SUM_ALONG
from pacda.optim.methods import Bound, raising
from pacda.optim.objectives import COMBINE, Objective
from pacda.optim.products import WIDTH
from pacda.optim.spaces import PRIMAL, Space
from pacda.optim.stopping import REASONS, Stop
from pacda.optim.vectors import aligned_zeros

_UNINTERRUPTED = 2**22  # rows times iterations. Compiled code does not notice Ctrl-C, so it has to return often.


class Run(NamedTuple):
    objective: Objective
    start: np.ndarray
    max_iter: int


class Solution(NamedTuple):
    x: np.ndarray
    value: float
    n_iter: int
    stop: Stop


def minimise(space: Space, runs: Sequence[Run], is_paper: bool) -> list[Solution]:
    """Each run's end, by the scale and stopping rule of `paper` or of `converged`.

    When a cell stops, a waiting run takes its place.
    """
    if not runs:
        return []
    waiting = enumerate(zip(runs, *space.evaluate(np.array([run.start for run in runs])), strict=True))
    batch = Batch(space, min(WIDTH, len(runs)), max(len(run.objective.terms()) for run in runs))
    solutions: dict[int, Solution] = {}
    while len(solutions) < len(runs):
        while not batch.is_full() and (entry := next(waiting, None)):
            batch.add(entry[0], *entry[1], is_paper)
        batch.advance()
        solutions |= batch.take_finished()
    return [solutions[index] for index in range(len(runs))]


class Batch:
    """Room for `width` cells."""

    def __init__(self, space: Space, width: int, n_terms: int) -> None:
        self.space = space
        size, n_rows, dtype = space.size, len(space.inverse_norms), space.dtype
        n_slopes = space.half or n_rows

        def rows(*shape: int, dtype: type = np.float64) -> np.ndarray:
            return aligned_zeros((width, *shape), dtype)

        self.cells = Cells(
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
        self._buffers = Buffers(
            outputs=rows(n_rows, dtype=dtype),
            slopes=rows(n_slopes, dtype=dtype),
            combined=rows(size if space.kind == PRIMAL else n_slopes, dtype=dtype),
            gradient=aligned_zeros((size,), dtype),
        )
        shapes = (n_rows,), (n_terms, n_rows), (3, n_terms), (n_rows,)
        self._scratch = Scratch(*(aligned_zeros(shape, np.float64) for shape in shapes))
        # For each place in use, its run's index and the methods that it calls, which have to be kept alive.
        self._running: dict[int, tuple[int, list[Bound]]] = {}

    def is_full(self) -> bool:
        return len(self._running) == len(self.cells.x)

    def add(self, index: int, run: Run, margins: np.ndarray, squared_norm: float, is_paper: bool) -> None:
        """Start a run, whose start has these normalised margins and this ‖w‖²."""
        cells, k, objective = self.cells, self._first_gap(), run.objective
        terms, signs, combine = objective.terms(), objective.signs(), Bound(COMBINE, objective)
        losses = [Bound(SUM_ALONG, term.loss) for term in terms]
        self._running[k] = index, [combine, *losses]
        for j, (term, loss) in enumerate(zip(terms, losses, strict=True)):
            start, stop, stride = term.rows.indices(len(signs))
            if stride != 1:
                raise ValueError(f"a term's rows must be consecutive, not {term.rows}")
            cells.terms[k, j] = *loss.handle, start, stop, term.weight

        cells.x[k], cells.direction[k] = run.start, 0
        cells.margins[k] = signs * (objective.prior_margins + margins)
        cells.factors[k] = signs * self.space.inverse_norms
        cells.weights[k] = 1 if objective.weights is None else objective.weights
        cells.status[k] = 0
        status = cells.status[k]
        status["code"], status["fields"] = combine.handle
        status["n_terms"], status["is_paper"], status["max_iter"] = len(terms), is_paper, min(run.max_iter, 2**31 - 1)
        status["scale"], status["squared_norm"] = objective.scale() if is_paper else 1.0, squared_norm
        status["n_iter"], status["value"] = -1, np.nan

    def advance(self) -> None:
        """Iterate until a cell stops, or for a while."""
        space, n = self.space, len(self._running)
        while (last := max(self._running)) >= n:  # the loop works on the first n places
            gap = self._first_gap()
            self._running[gap] = self._running.pop(last)
            for array in self.cells:
                array[gap] = array[last]
        most = 1 + _UNINTERRUPTED // (n * max(space.size, len(space.inverse_norms)))
        with without_collections(), raising():
            iterate(space.kind, space.forward, space.backward, self.cells, self._buffers, self._scratch, n, most)

    def take_finished(self) -> dict[int, Solution]:
        """The solutions of the cells that have stopped, by index. Their places become free."""
        cells, solutions = self.cells, {}
        for k in np.flatnonzero(cells.status["stop"][: len(self._running)]).tolist():
            value, n_iter, stop = (cells.status[name][k].item() for name in ("value", "n_iter", "stop"))
            solutions[self._running.pop(k)[0]] = Solution(cells.x[k].copy(), value, n_iter, REASONS[stop])
        return solutions

    def _first_gap(self) -> int:
        return next(k for k in count() if k not in self._running)
