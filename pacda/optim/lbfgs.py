"""L-BFGS on many cells in lockstep. Each takes the steps that SciPy's L-BFGS-B takes on a problem without bounds."""

import math
from typing import Any, NamedTuple

import numpy as np

from pacda.optim import history
from pacda.optim.compiling import compiled, jitable
from pacda.optim.history import remember, two_loops
from pacda.optim.line import Line, Scratch, add_up_slopes, probe
from pacda.optim.linesearch import Trial, line_search
from pacda.optim.products import Product, multiply
from pacda.optim.spaces import DUAL, PRIMAL, SPAN
from pacda.optim.stopping import LINE_SEARCH, MAX_ITER, NOT_FINITE, RUNNING, converged_rule, paper_rule
from pacda.optim.vectors import add_scaled, dot, set_scaled

_EPSILON = float(np.finfo(float).eps)

_WHOLE = ["code", "fields", "n_terms", "is_paper", "max_iter", "n_iter", "stop"]
_REAL = ["scale", "squared_norm", "value", "previous", "slope", "step", "curvature"]
STATUS = np.dtype((np.record, [*((name, "p") for name in _WHOLE), *((name, "d") for name in _REAL), *history.FIELDS]))
"""A cell's numbers. `code` and `fields` are the handle of its objective's `combine`. `n_iter` is −1 until the start
has been evaluated. `slope` is along the direction, and `step` is NaN after a line search that failed."""


class Cells(NamedTuple):
    """The solver's state. Each array has a row per cell."""

    status: np.ndarray
    terms: np.ndarray
    x: np.ndarray
    margins: np.ndarray
    factors: np.ndarray
    """What turns a row's output w·x into its margin: its sign over its length."""
    weights: np.ndarray
    gradient: np.ndarray
    direction: np.ndarray
    history: np.ndarray


class Buffers(NamedTuple):
    """What goes to and comes from the two products, with a row per cell, and room for one new gradient."""

    outputs: np.ndarray
    slopes: np.ndarray
    combined: np.ndarray
    gradient: np.ndarray


@compiled
def iterate(
    kind: int, forward: Product, backward: Product, cells: Cells, buffers: Buffers, scratch: Scratch, n: int, most: int
) -> None:
    """Advance the first n cells, in a space of this kind, until one of them stops or for `most` iterations."""
    status, terms, x, margins, factors, weights, gradient, direction, memory = cells
    outputs, slopes, combined, new_gradient = buffers
    half = x.shape[1] // 2 if kind == SPAN else 0

    for _ in range(most):
        if kind != SPAN:  # where a direction's outputs are its second half
            multiply(forward, direction, outputs, n)
        for k in range(n):
            own_outputs, own_terms = direction[k][half:] if kind == SPAN else outputs[k], terms[k][: status[k].n_terms]
            image = direction[k] if kind == PRIMAL else own_outputs  # its dot product with x is w·direction
            _aim(scratch.change, own_outputs, factors[k])
            line = Line(
                status[k], own_terms, margins[k], weights[k], scratch, dot(x[k], image), dot(direction[k], image)
            )
            if _search(line):
                add_scaled(x[k], status[k].step, direction[k])
                add_scaled(margins[k], status[k].step, scratch.change)
                add_up_slopes(own_terms, scratch)
                _slopes(kind, x[k], scratch.total, factors[k], slopes[k])

        multiply(backward, slopes, combined, n)
        any_stopped = False
        for k in range(n):
            _gradient(kind, x[k], slopes[k], combined[k], status[k].scale, new_gradient)
            status[k].stop = _turn(status[k], memory[k], gradient[k], new_gradient, direction[k], half)
            any_stopped |= status[k].stop != RUNNING
        if any_stopped:
            return


@jitable
def _aim(change: np.ndarray, outputs: np.ndarray, factors: np.ndarray) -> None:
    for i in range(len(change)):
        change[i] = outputs[i] * factors[i]


@jitable
def _search(line: Line) -> bool:
    """Choose the step, which at the start is 0, and say whether one was found."""
    status = line.status
    origin = Trial(0.0, status.value, status.slope)
    if status.n_iter < 0:
        step, value, slope = 0.0, probe(line, 0.0)[0], origin.slope
    else:
        trial = line_search(
            line, origin, 1 / math.sqrt(-origin.slope) if not status.n_iter and origin.slope < 0 else 1.0
        )
        if trial is None:
            status.step = math.nan
            return False
        step, value, slope = trial.step, trial.value, trial.slope
    status.step, status.curvature = step, step * (slope - origin.slope)
    status.previous, status.value = status.value, value
    status.squared_norm += step * (2 * line.overlap + step * line.curvature)
    status.n_iter += 1
    return True


@jitable
def _slopes(kind: int, x: np.ndarray, in_margins: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """The gradient as a combination of the rows. On α, that includes the regulariser's part.

    The sum is taken before the product, so that single precision rounds it and not its far larger terms.
    """
    for i in range(len(factors)):
        out[i] = in_margins[i] * factors[i] + (0.0 if kind == PRIMAL else x[i])
    if kind == SPAN:
        out[len(factors)] = x[len(factors)]  # the uniform start's coefficient


@jitable
def _gradient(
    kind: int, x: np.ndarray, slopes: np.ndarray, combined: np.ndarray, scale: float, out: np.ndarray
) -> None:
    if kind == PRIMAL:
        for i in range(len(out)):
            out[i] = scale * (x[i] + combined[i])
    elif kind == DUAL:
        set_scaled(out, scale, combined)
    else:
        set_scaled(out, scale, slopes)
        set_scaled(out[len(slopes) :], scale, combined)


@jitable
def _turn(
    status: Any, memory: np.ndarray, gradient: np.ndarray, new_gradient: np.ndarray, direction: np.ndarray, half: int
) -> int:
    """Learn from the step, and then either stop or choose the next direction."""
    if math.isnan(status.step):
        if not status.n_remembered:
            return LINE_SEARCH
        status.n_remembered = 0  # try once more, along the plain gradient
    else:
        if status.curvature > -_EPSILON * status.step * status.slope:
            remember(status, memory, direction, gradient, new_gradient, half)
        set_scaled(gradient, 1.0, new_gradient)
        stop = paper_rule(status, gradient) if status.is_paper else converged_rule(status, gradient, half)
        if stop != RUNNING:
            return stop
        if status.n_iter >= status.max_iter:
            return MAX_ITER

    two_loops(status, memory, gradient, direction, half)
    status.slope = dot(gradient, direction[half:])
    return RUNNING if math.isfinite(status.value + status.slope) else NOT_FINITE
