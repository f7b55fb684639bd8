"""The strong Wolfe line search of Moré and Thuente (ACM TOMS 20(3), 1994), with L-BFGS-B's constants.

The paper stops SciPy's optimiser early, so its models depend on the path taken. Another line search would give
other models.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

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

    def tilted(self, slope: float) -> "Trial":
        return Trial(self.step, self.value - slope * self.step, self.slope - slope)


def line_search(probe: Callable[[float], tuple[float, float]], origin: Trial, step: float) -> Trial | None:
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
        trial = Trial(step, *probe(step))
        if not math.isfinite(trial.value + trial.slope):
            return None
        decreased = trial.value <= origin.value + step * required_slope
        flat = abs(trial.slope) <= -_CURVATURE * origin.slope
        if exhausted or (decreased and (flat or (step == _MAX_STEP and trial.slope <= required_slope))):
            return trial

        # Until the function has turned upwards, interpolate its excess over the required decrease.
        turned = turned or (decreased and trial.slope >= 0)
        if not turned and not decreased and trial.value <= best.value:
            seen = [point.tilted(required_slope) for point in (best, other, trial)]
        else:
            seen = [best, other, trial]
        try:
            step = _next_step(seen[0], seen[1], seen[2], bracketed, low, high)
        except ZeroDivisionError:  # the trials are too close to tell apart
            return None

        if seen[2].value > seen[0].value:
            other, bracketed = trial, True
        elif seen[2].slope * seen[0].slope < 0:
            best, other, bracketed = trial, best, True
        else:
            best = trial

        if bracketed:
            low, high = sorted((best.step, other.step))
            if high - low >= _SHRINK * earlier_width:
                step = (low + high) / 2
            earlier_width, width = width, high - low
        else:
            low, high = step + 1.1 * (step - best.step), step + 4 * (step - best.step)
        step = min(max(step, 0.0), _MAX_STEP)
        exhausted = bracketed and (not low < step < high or high - low <= _NARROW * high)
        if exhausted:
            step = best.step
    return None


def _next_step(best: Trial, other: Trial, trial: Trial, bracketed: bool, low: float, high: float) -> float:
    """Moré and Thuente's four cases, in their order."""

    def distance(step: float) -> float:
        return abs(step - trial.step)

    if trial.value > best.value:
        span = trial.step - best.step
        cubic = _cubic_minimum(best, trial)
        quadratic = best.step + span / 2 * best.slope / (best.slope + (best.value - trial.value) / span)
        return cubic if abs(cubic - best.step) < abs(quadratic - best.step) else (cubic + quadratic) / 2

    if trial.slope * best.slope < 0:
        return max(_secant(trial, best), _cubic_minimum(trial, best), key=distance)

    limit = high if trial.step > best.step else low
    if abs(trial.slope) < abs(best.slope):
        cubic = _cubic_minimum(trial, best)
        if not (cubic - trial.step) * (trial.step - best.step) > 0:  # no minimum lies ahead
            cubic = limit
        if not bracketed:
            return min(max(max(_secant(trial, best), cubic, key=distance), low), high)
        reach = trial.step + _SHRINK * (other.step - trial.step)
        step = min(_secant(trial, best), cubic, key=distance)
        return min(step, reach) if trial.step > best.step else max(step, reach)

    return _cubic_minimum(trial, other) if bracketed else limit


def _secant(a: Trial, b: Trial) -> float:
    return a.step + (b.step - a.step) * a.slope / (a.slope - b.slope)


def _cubic_minimum(a: Trial, b: Trial) -> float:
    """Where the cubic through both trials has its local minimum. NaN if it has none."""
    span = b.step - a.step
    bend = 3 * (a.value - b.value) / span + a.slope + b.slope
    size = max(abs(bend), abs(a.slope), abs(b.slope))  # guards the squares against overflow
    discriminant = (bend / size) ** 2 - (a.slope / size) * (b.slope / size)
    if discriminant <= 0:
        return math.nan
    root = math.copysign(size * math.sqrt(discriminant), span)
    return a.step + span * (root - a.slope + bend) / (2 * root - a.slope + b.slope)
