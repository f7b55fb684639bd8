"""L-BFGS on many runs in lockstep, compiled. Each takes the steps of SciPy's L-BFGS-B on a problem without bounds.

An iteration costs two matrix products for all runs together: the rows' outputs along each direction, and then the
gradients. Inner products are written `dot(u, v[half:])`, where `half` is 0 except in a `Span`.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pacda.optim.compiling import compiled, jitable
from pacda.optim.losses import sum_along
from pacda.optim.objectives import combine
from pacda.optim.products import Product, add_scaled, dot, multiply, set_scaled
from pacda.optim.spaces import DUAL, PRIMAL, SPAN

MEMORY = 10  # steps in a run's history, as in SciPy
_EPSILON = float(np.finfo(float).eps)
# `paper` stops at SciPy's default tolerances, and `converged` at relative ones.
_PAPER_GRADIENT, _PAPER_DECREASE = 1e-5, 1e7 * _EPSILON
_CONVERGED_GRADIENT, _CONVERGED_DECREASE = 1e-6, 1e-13
# The line search has L-BFGS-B's constants.
_ARMIJO, _WOLFE = 1e-3, 0.9  # of the conditions on the decrease and on the curvature
_NARROW = 0.1  # the relative width of a bracket that is not searched further
_SHRINK = 0.66  # a bracket that two trials have not shrunk by this factor is bisected
_MAX_STEP, _MAX_TRIALS = 1e10, 20

_WHOLE = ["code", "fields", "n_terms", "is_paper", "max_iter", "n_iter", "stop", "n_remembered"]
_REAL = ["scale", "squared_norm", "value", "previous", "slope", "step", "curvature", "inverse_hessian"]
_BY_STEP = [("curvatures", "d", MEMORY), ("shares", "d", MEMORY)]
STATUS = np.dtype((np.record, [*((name, "p") for name in _WHOLE), *((name, "d") for name in _REAL), *_BY_STEP]))
"""A run's numbers. `code` and `fields` are the handle of its objective's `combine`. `n_iter` is −1 until the start
has been evaluated. `slope` is along the direction, and `step` is NaN after a line search that failed."""
TERM = np.dtype((np.record, [("code", "p"), ("fields", "p"), ("start", "p"), ("stop", "p"), ("weight", "d")]))
"""The handle of a term's loss, its rows and its weight."""


class Stop(IntEnum):
    """Why a run ended. A learner's `stop_reason_` is the name in lower case."""

    RUNNING, GRADIENT, DECREASE, MAX_ITER, LINE_SEARCH, NOT_FINITE = range(6)
    DRIFT = 6
    """Rounding errors built up in a `Span`'s margins, so the objective has to be solved in `Primal`."""


class RunState(NamedTuple):
    """The solver's state. Each array has a row per run."""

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


class Scratch(NamedTuple):
    """Working arrays. The matrix products' three have a row per run, and the runs use the others in turn."""

    outputs: np.ndarray
    slopes: np.ndarray
    combined: np.ndarray
    gradient: np.ndarray
    change: np.ndarray
    """How far a step of 1 moves each margin."""
    row_slopes: np.ndarray
    """For each term, its derivative in each margin, at the last step probed."""
    by_term: np.ndarray
    """Three rows: the terms' values, their derivatives in the step, and the objective's derivative in each."""
    total: np.ndarray
    """The objective's derivative in each margin."""


@compiled
def iterate(
    kind: int, forward: Product, backward: Product, state: RunState, scratch: Scratch, n: int, most: int
) -> None:
    """Advance the first n runs, in a space of this kind, until one of them stops or for `most` iterations."""
    status, terms, x, margins, factors, weights, gradient, direction, memory = state
    outputs, slopes, combined, new_gradient, change = scratch[:5]
    half = x.shape[1] // 2 if kind == SPAN else 0

    for _ in range(most):
        if kind != SPAN:  # in a Span, a direction's outputs are its second half
            multiply(forward, direction, outputs, n)
        for k in range(n):
            own_outputs, own_terms = direction[k][half:] if kind == SPAN else outputs[k], terms[k][: status[k].n_terms]
            image = direction[k] if kind == PRIMAL else own_outputs  # its dot product with x is w·direction
            _multiply_entries(change, own_outputs, factors[k])
            overlap, curvature = dot(x[k], image), dot(direction[k], image)
            if _choose_step(Line(status[k], own_terms, margins[k], weights[k], scratch, overlap, curvature)):
                add_scaled(x[k], status[k].step, direction[k])
                add_scaled(margins[k], status[k].step, change)
                _add_up_slopes(own_terms, scratch)
                _slopes(kind, x[k], scratch.total, factors[k], slopes[k])

        multiply(backward, slopes, combined, n)
        any_stopped = False
        for k in range(n):
            _gradient(kind, x[k], slopes[k], combined[k], status[k].scale, new_gradient)
            status[k].stop = _choose_direction(status[k], memory[k], gradient[k], new_gradient, direction[k], half)
            any_stopped |= status[k].stop != Stop.RUNNING
        if any_stopped:
            return


@jitable
def _multiply_entries(out: np.ndarray, u: np.ndarray, v: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = u[i] * v[i]


@jitable
def _choose_step(line: "Line") -> bool:
    """Search the line and record the step, or return False. A new run's first step is 0, to evaluate its start."""
    status = line.status
    origin = LinePoint(0.0, status.value, status.slope)
    if status.n_iter < 0:
        step, value, slope = 0.0, probe(line, 0.0)[0], origin.slope
    else:
        first = 1 / math.sqrt(-origin.slope) if not status.n_iter and origin.slope < 0 else 1.0
        trial = line_search(line, origin, first)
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
    """The scaled gradient in the space's own variables, from the `slopes` and their product `combined`."""
    if kind == PRIMAL:
        for i in range(len(out)):
            out[i] = scale * (x[i] + combined[i])
    elif kind == DUAL:
        set_scaled(out, scale, combined)
    else:
        set_scaled(out, scale, slopes)
        set_scaled(out[len(slopes) :], scale, combined)


@jitable
def _choose_direction(
    status: Any, memory: np.ndarray, gradient: np.ndarray, new_gradient: np.ndarray, direction: np.ndarray, half: int
) -> Stop:
    """Update the history with the step, and then either stop or choose the next direction."""
    if math.isnan(status.step):
        if not status.n_remembered:
            return Stop.LINE_SEARCH
        status.n_remembered = 0  # try once more, along the plain gradient
    else:
        if status.curvature > -_EPSILON * status.step * status.slope:
            _remember(status, memory, direction, gradient, new_gradient, half)
        set_scaled(gradient, 1.0, new_gradient)
        stop = _paper_rule(status, gradient) if status.is_paper else _converged_rule(status, gradient, half)
        if stop != Stop.RUNNING:
            return stop
        if status.n_iter >= status.max_iter:
            return Stop.MAX_ITER

    _two_loops(status, memory, gradient, direction, half)
    status.slope = dot(gradient, direction[half:])
    return Stop.RUNNING if math.isfinite(status.value + status.slope) else Stop.NOT_FINITE


@jitable
def _paper_rule(status: Any, gradient: np.ndarray) -> Stop:
    """SciPy's default tolerances."""
    for entry in gradient:
        if not abs(entry) <= _PAPER_GRADIENT:
            size = max(abs(status.previous), abs(status.value), 1.0)
            return Stop.DECREASE if status.previous - status.value <= _PAPER_DECREASE * size else Stop.RUNNING
    return Stop.GRADIENT


@jitable
def _converged_rule(status: Any, gradient: np.ndarray, half: int) -> Stop:
    """Tolerances that do not depend on the objective's scale."""
    # On a convex objective ‖w − w*‖ ≤ ‖gradient‖, so this bounds the relative error of w.
    if dot(gradient, gradient[half:]) <= _CONVERGED_GRADIENT * _CONVERGED_GRADIENT * status.squared_norm:
        return Stop.GRADIENT
    return Stop.DECREASE if status.previous - status.value <= _CONVERGED_DECREASE * abs(status.value) else Stop.RUNNING


@jitable
def _remember(
    status: Any, history: np.ndarray, direction: np.ndarray, before: np.ndarray, after: np.ndarray, half: int
) -> None:
    """Put the last step s and the change of gradient y in the ring buffer `history`."""
    slot = status.n_remembered % MEMORY
    s, y = history[slot, 0], history[slot, 1]
    set_scaled(s, status.step, direction)
    for i in range(len(y)):
        y[i] = after[i] - before[i]
    squared_change = dot(y, y[half:])
    status.inverse_hessian = status.curvature / squared_change if squared_change else 1.0
    status.curvatures[slot] = status.curvature
    status.n_remembered += 1


@jitable
def _two_loops(status: Any, history: np.ndarray, gradient: np.ndarray, direction: np.ndarray, half: int) -> None:
    """Nocedal's recursion: the direction is minus the gradient, times the inverse Hessian that the history implies."""
    count, curvatures, shares = status.n_remembered, status.curvatures, status.shares
    set_scaled(direction, -1.0, gradient)
    # Each addition waits for the next dot product, so that the two vectors of the history are read side by side.
    factor, vector = 0.0, gradient
    for age in range(count - 1, max(0, count - MEMORY) - 1, -1):
        k = age % MEMORY
        shares[k] = _add_then_dot(direction, factor, vector, history[k, 0][half:]) / curvatures[k]
        factor, vector = -shares[k], history[k, 1]
    if count:
        _add_then_dot(direction, factor, vector, vector[:0])
        for i in range(len(direction)):
            direction[i] *= status.inverse_hessian
    factor = 0.0
    for age in range(max(0, count - MEMORY), count):
        k = age % MEMORY
        factor = shares[k] - _add_then_dot(direction, factor, vector, history[k, 1][half:]) / curvatures[k]
        vector = history[k, 0]
    _add_then_dot(direction, factor, vector, vector[:0])


@jitable
def _add_then_dot(out: np.ndarray, factor: float, v: np.ndarray, u: np.ndarray) -> float:
    """out += factor·v, and then Σ out[i]·u[i] over the length of u. The vectors' own precision is enough here."""
    rounded, total = v.dtype.type(factor), v.dtype.type(0)
    for i in range(len(u)):
        out[i] += rounded * v[i]
        total += out[i] * u[i]
    out_rest, v_rest = out[len(u) :], v[len(u) :]
    for i in range(len(v_rest)):
        out_rest[i] += rounded * v_rest[i]
    return total


class Line(NamedTuple):
    """An objective along x + step·direction, where ‖w‖² is squared_norm + 2·step·overlap + step²·curvature.

    The margins are linear in the step, so a whole line search needs no matrix product.
    """

    status: Any
    terms: np.ndarray
    margins: np.ndarray
    weights: np.ndarray
    scratch: Scratch
    overlap: float
    curvature: float


@jitable
def probe(line: Line, step: float) -> tuple[float, float]:
    """The scaled objective at this step, and its derivative in the step."""
    status, terms, margins, weights, scratch, overlap, curvature = line
    change, row_slopes, by_term = scratch.change, scratch.row_slopes, scratch.by_term
    sums, derivatives, slopes = by_term[0], by_term[1], by_term[2]
    for k in range(len(terms)):
        term = terms[k]
        rows = slice(term.start, term.stop)
        total, derivative = sum_along(
            term.code, term.fields, (margins[rows], change[rows], step, weights[rows], row_slopes[k][rows])
        )
        sums[k], derivatives[k] = term.weight * total, term.weight * derivative

    value = combine(status.code, status.fields, (sums[: len(terms)], slopes[: len(terms)]))
    value += (status.squared_norm + step * (2 * overlap + step * curvature)) / 2
    derivative = overlap + step * curvature
    for k in range(len(terms)):
        derivative += slopes[k] * derivatives[k]
    return status.scale * value, status.scale * derivative


@jitable
def _add_up_slopes(terms: np.ndarray, scratch: Scratch) -> None:
    """Fill `scratch.total`, for the last step probed."""
    scratch.total.fill(0.0)
    for k in range(len(terms)):
        rows = slice(terms[k].start, terms[k].stop)
        add_scaled(scratch.total[rows], scratch.by_term[2, k] * terms[k].weight, scratch.row_slopes[k][rows])


class LinePoint(NamedTuple):
    """A point on a line: the objective's value at this step, and its derivative in the step."""

    step: float
    value: float
    slope: float


@jitable
def line_search(line: Line, origin: LinePoint, step: float) -> LinePoint | None:
    """A step that meets the strong Wolfe conditions, or None. It is always the last one that was probed.

    This is the search of Moré and Thuente (ACM TOMS 20(3), 1994). The paper stops SciPy's optimiser early, so its
    models depend on the path taken, and another line search would give other models.
    """
    if not origin.slope < 0:
        return None
    required_slope = _ARMIJO * origin.slope
    best = other = origin
    step = min(step, _MAX_STEP)
    low, high = 0.0, 5 * step
    width, earlier_width = _MAX_STEP, 2 * _MAX_STEP
    bracketed = turned = exhausted = False

    for _ in range(_MAX_TRIALS):
        value, slope = probe(line, step)
        trial = LinePoint(step, value, slope)
        if not math.isfinite(value + slope):
            return None
        decreased = trial.value <= origin.value + step * required_slope
        flat = abs(trial.slope) <= -_WOLFE * origin.slope
        if exhausted or (decreased and (flat or (step == _MAX_STEP and trial.slope <= required_slope))):
            return trial
        if step == best.step:  # there is nothing to interpolate
            return None

        # Until the function has turned upwards, interpolate its excess over the required decrease.
        turned = turned or (decreased and trial.slope >= 0)
        tilt = required_slope if not turned and not decreased and trial.value <= best.value else 0.0
        seen = _tilted(best, tilt), _tilted(other, tilt), _tilted(trial, tilt)
        step = _next_step(seen[0], seen[1], seen[2], bracketed, low, high)

        if seen[2].value > seen[0].value:
            other, bracketed = trial, True
        elif seen[2].slope * seen[0].slope < 0:
            best, other, bracketed = trial, best, True
        else:
            best = trial

        if bracketed:
            low, high = min(best.step, other.step), max(best.step, other.step)
            if high - low >= _SHRINK * earlier_width:
                step = (low + high) / 2
            earlier_width, width = width, high - low
        else:
            low, high = step + 1.1 * (step - best.step), step + 4 * (step - best.step)
        if step > _MAX_STEP:
            step = _MAX_STEP
        exhausted = bracketed and (not low < step < high or high - low <= _NARROW * high)
        if exhausted:
            step = best.step
    return None


@jitable
def _tilted(trial: LinePoint, slope: float) -> LinePoint:
    return LinePoint(trial.step, trial.value - slope * trial.step, trial.slope - slope)


@jitable
def _next_step(best: LinePoint, other: LinePoint, trial: LinePoint, bracketed: bool, low: float, high: float) -> float:
    """Moré and Thuente's four cases, in their order."""
    if trial.value > best.value:
        span = trial.step - best.step
        cubic = _cubic_minimum(best, trial)
        quadratic = best.step + span / 2 * best.slope / (best.slope + (best.value - trial.value) / span)
        return cubic if abs(cubic - best.step) < abs(quadratic - best.step) else (cubic + quadratic) / 2

    if trial.slope * best.slope < 0:
        secant, cubic = _secant(trial, best), _cubic_minimum(trial, best)
        return cubic if abs(cubic - trial.step) > abs(secant - trial.step) else secant

    limit = high if trial.step > best.step else low
    if abs(trial.slope) < abs(best.slope):
        secant, cubic = _secant(trial, best), _cubic_minimum(trial, best)
        if not (cubic - trial.step) * (trial.step - best.step) > 0:  # no minimum lies ahead
            cubic = limit
        nearer, farther = (cubic, secant) if abs(cubic - trial.step) < abs(secant - trial.step) else (secant, cubic)
        if not bracketed:
            return min(max(farther, low), high)
        reach = trial.step + _SHRINK * (other.step - trial.step)
        return min(nearer, reach) if trial.step > best.step else max(nearer, reach)

    return _cubic_minimum(trial, other) if bracketed else limit


@jitable
def _secant(a: LinePoint, b: LinePoint) -> float:
    return a.step + (b.step - a.step) * a.slope / (a.slope - b.slope)


@jitable
def _cubic_minimum(a: LinePoint, b: LinePoint) -> float:
    """Where the cubic through both trials has its local minimum. NaN if it has none."""
    span = b.step - a.step
    bend = 3 * (a.value - b.value) / span + a.slope + b.slope
    size = max(abs(bend), abs(a.slope), abs(b.slope))  # guards the squares against overflow
    discriminant = (bend / size) * (bend / size) - (a.slope / size) * (b.slope / size)
    if discriminant <= 0:
        return math.nan
    root = math.copysign(size * math.sqrt(discriminant), span)
    return a.step + span * (root - a.slope + bend) / (2 * root - a.slope + b.slope)
