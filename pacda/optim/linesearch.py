"""The strong Wolfe line search of Moré and Thuente (ACM TOMS 20(3), 1994), with L-BFGS-B's constants.

The paper stops SciPy's optimiser early, so its models depend on the path taken. Another line search would give
other models.
"""

import math
from typing import NamedTuple

from pacda.optim.compiling import jitable
from pacda.optim.line import Line, probe

_DECREASE = 1e-3
_CURVATURE = 0.9
_NARROW = 0.1
_SHRINK = 0.66
_MAX_STEP = 1e10
_MAX_TRIALS = 20


class Trial(NamedTuple):
    step: float
    value: float
    slope: float


@jitable
def line_search(line: Line, origin: Trial, step: float) -> Trial | None:
    """An acceptable trial, which is the last one probed, or None if there is none."""
    if not origin.slope < 0:
        return None
    required_slope = _DECREASE * origin.slope
    best = other = origin
    step = min(step, _MAX_STEP)
    low, high = 0.0, 5 * step
    width, earlier_width = _MAX_STEP, 2 * _MAX_STEP
    bracketed = turned = exhausted = False

    for _ in range(_MAX_TRIALS):
        value, slope = probe(line, step)
        trial = Trial(step, value, slope)
        if not math.isfinite(value + slope):
            return None
        decreased = trial.value <= origin.value + step * required_slope
        flat = abs(trial.slope) <= -_CURVATURE * origin.slope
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
def _tilted(trial: Trial, slope: float) -> Trial:
    return Trial(trial.step, trial.value - slope * trial.step, trial.slope - slope)


@jitable
def _next_step(best: Trial, other: Trial, trial: Trial, bracketed: bool, low: float, high: float) -> float:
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
def _secant(a: Trial, b: Trial) -> float:
    return a.step + (b.step - a.step) * a.slope / (a.slope - b.slope)


@jitable
def _cubic_minimum(a: Trial, b: Trial) -> float:
    """Where the cubic through both trials has its local minimum. NaN if it has none."""
    span = b.step - a.step
    bend = 3 * (a.value - b.value) / span + a.slope + b.slope
    size = max(abs(bend), abs(a.slope), abs(b.slope))  # guards the squares against overflow
    discriminant = (bend / size) * (bend / size) - (a.slope / size) * (b.slope / size)
    if discriminant <= 0:
        return math.nan
    root = math.copysign(size * math.sqrt(discriminant), span)
    return a.step + span * (root - a.slope + bend) / (2 * root - a.slope + b.slope)
