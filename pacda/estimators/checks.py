"""Checks of hyperparameters, whose messages name the parameter and the values it takes."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from pacda.core.errors import unknown
from pacda.estimators.kernels import KERNELS


def check_number(name: str, value: Any, *, zero: bool = False) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or value < 0 or (value == 0 and not zero):
        raise ValueError(f"{name} must be a finite number {'≥' if zero else '>'} 0, not {value!r}")


def check_count(name: str, value: Any, *, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number ≥ {least}, not {value!r}")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be true or false, not {value!r}")


def check_choice(name: str, value: Any, options: Collection[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise ValueError(unknown(name, value, options))


def check_kernel(estimator: Any) -> None:
    if not callable(estimator.kernel):
        check_choice("kernel", estimator.kernel, KERNELS)
    check_number("gamma", estimator.gamma)
    check_count("degree", estimator.degree, least=1)
    check_number("coef0", estimator.coef0, zero=True)
    check_flag("fit_intercept", estimator.fit_intercept)


def check_share(name: str, value: Any) -> None:
    check_number(name, value)
    if value > 1:
        raise ValueError(f"{name} must be at most 1, not {value!r}")


def check_seed(value: Any) -> None:
    try:
        check_random_state(value)
    except ValueError:
        raise ValueError(f"random_state must be a whole number ≥ 0, a RandomState or None, not {value!r}") from None


def check_class_weight(value: Any) -> None:
    if isinstance(value, dict):
        for weight in value.values():
            check_number("class_weight", weight, zero=True)
    elif value is not None:
        check_choice("class_weight", value, ["balanced"])
