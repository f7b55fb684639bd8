"""Checks of hyperparameters, whose messages name the parameter and the values it takes."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from pacda.core.errors import UserError, unknown
from pacda.estimators.kernels import KERNELS


def check_number(name: str, value: object, *, zero: bool = False) -> None:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not 0 <= number < math.inf or (number == 0 and not zero):
        raise UserError(f"{name} must be a finite number {'≥' if zero else '>'} 0, not {value!r}")


def check_count(name: str, value: object, *, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise UserError(f"{name} must be a whole number ≥ {least}, not {value!r}")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise UserError(f"{name} must be true or false, not {value!r}")


def check_choice(name: str, value: object, options: Collection[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise UserError(unknown(name, value, options))


def check_kernel(estimator: BaseEstimator) -> None:
    if not callable(estimator.kernel):
        check_choice("kernel", estimator.kernel, KERNELS)
    check_number("gamma", estimator.gamma)
    check_count("degree", estimator.degree, least=1)
    check_number("coef0", estimator.coef0, zero=True)
    check_flag("fit_intercept", estimator.fit_intercept)


def check_share(name: str, value: float) -> None:
    check_number(name, value)
    if value > 1:
        raise UserError(f"{name} must be at most 1, not {value!r}")


def check_seed(value: object) -> None:
    if isinstance(value, Integral) and 0 <= int(value) < 2**32:  # seeding a generator takes longer than a small fit
        return
    try:
        check_random_state(value)
    except ValueError:
        raise UserError(f"random_state must be a whole number ≥ 0, a RandomState or None, not {value!r}") from None


def check_class_weight(value: object) -> None:
    if isinstance(value, dict):
        for weight in value.values():
            check_number("class_weight", weight, zero=True)
    elif value is not None:
        check_choice("class_weight", value, ["balanced"])
