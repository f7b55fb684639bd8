"""Refusing inputs that no sample could have given."""

import math
from numbers import Real

from pacda.core.errors import UserError

ROUNDING = 1e-9  # by how much a computed figure may exceed its limit
_LARGEST_SAMPLE = 10**12


def within(low: float, high: float, **values: float) -> None:
    for name, value in values.items():
        if not isinstance(value, Real) or not low <= value <= high:
            allowed = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
            raise UserError(f"{name} must be {allowed}, not {value}")


def positive(**values: float) -> None:
    for name, value in values.items():
        if not isinstance(value, Real) or not 0 < value < math.inf:
            raise UserError(f"{name} must be positive and finite, not {value}")


def counts(**values: int) -> None:
    for name, value in values.items():
        if not isinstance(value, Real) or not 1 <= value <= _LARGEST_SAMPLE or value != int(value):
            raise UserError(f"{name} must be a whole number from 1 to 10¹², not {value}")


def confidence(kl: float, delta: float, **sizes: int) -> None:
    """Check the KL, the δ and the sample sizes of a probabilistic bound."""
    within(0, math.inf, kl=kl)
    if not isinstance(delta, Real) or not 0 < delta <= 1:
        raise UserError(f"delta must be above 0 and at most 1, not {delta}")
    counts(**sizes)


def sample(risk: float, n: int, kl: float, delta: float) -> None:
    """Check the arguments that all bounds on a Gibbs risk take."""
    within(0, 1, risk=risk)
    confidence(kl, delta, n=n)


def disagreements(**values: float) -> None:
    within(0, 0.5, **values)


def compatible(risk: float, disagreement: float) -> None:
    """Check that one posterior could have this Gibbs risk and this disagreement on one sample."""
    within(0, 1, risk=risk)
    disagreements(disagreement=disagreement)
    if disagreement > 2 * risk * (1 - risk) + ROUNDING:
        raise UserError(
            f"a disagreement of {disagreement:g} is impossible with a Gibbs risk of {risk:g}: "
            f"it is at most 2r(1 − r) = {2 * risk * (1 - risk):g}"
        )
