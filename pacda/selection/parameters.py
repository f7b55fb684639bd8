"""What a value in a config means to an estimator's parameter."""

import inspect
import re
from collections.abc import Callable, Sequence

from sklearn.base import BaseEstimator

from pacda.core.settings import TRUTH, YesOrNo
from pacda.io.cells import category
from pacda.selection.fitting import configured


def validated(estimator: BaseEstimator, params: dict[str, object]) -> BaseEstimator:
    """A copy with these parameters. Raises TypeError or ValueError if the estimator says that they are wrong."""
    estimator = configured(estimator, params)
    if hasattr(estimator, "check_params"):
        estimator.check_params()
    elif hasattr(estimator, "_parameter_constraints"):  # scikit-learn has no public way to ask
        estimator._validate_params()
    return estimator


def accepts(estimator: BaseEstimator, name: str, value: object) -> bool:
    try:
        validated(estimator, {name: value})
    except (TypeError, ValueError):
        return False
    return True


def meaning(estimator: BaseEstimator, name: str, value: object) -> object:
    """The first of the value's `readings` that the estimator accepts, or the first of all if it accepts none."""
    step, _, name = name.rpartition("__")
    owner = estimator.get_params()[step] if step else estimator
    options = readings(type(owner), name, value)
    return next((option for option in options if accepts(owner, name, option)), options[0])


def readings(function: Callable[..., object], name: str, value: object) -> list[object]:
    """What a config's value may mean as this parameter, likeliest first. `no` may be False or a text, for example."""
    parameter = inspect.signature(function).parameters.get(name)
    declared = f"{parameter.annotation} {type(parameter.default)}" if parameter else ""
    is_text = set(re.findall(r"\b(str|bool)\b", declared)) == {"str"} and not isinstance(value, dict)
    options = [_plain(value, is_text), _plain(value, not is_text)]
    return [*options, value.lower()] if isinstance(value, str) else options


def _plain(value: object, as_text: bool) -> object:
    """The value with each `YesOrNo` as text or as a boolean. A key is always text."""
    if isinstance(value, dict):
        return {_plain(key, True): _plain(item, as_text) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, as_text) for item in value]
    if isinstance(value, YesOrNo):
        return str(value) if as_text else TRUTH[value.lower()]
    return value


def by_class_number(weights: object, names: Sequence[str]) -> object:
    """A `class_weight` with numbers for the classes' names, since estimators see only numbers."""
    if not isinstance(weights, dict) or not any(isinstance(key, str) for key in weights):
        return weights
    # With two classes, no and yes stand for the first and the second, unless a class has that name itself.
    numbers = {word: int(truth) for word, truth in TRUTH.items()} if len(names) <= 2 else {}
    numbers |= {category(name): number for number, name in enumerate(names)}
    return {
        numbers.get(category(key), key) if isinstance(key, str) and not key.isdecimal() else key: weight
        for key, weight in weights.items()
    }


def full_name(estimator: BaseEstimator, name: str) -> str:
    """`name`, or else the only parameter that it matches in another letter case or as a pipeline's `step__name`."""
    known = estimator.get_params()
    meant = [full for full in known if f"__{full.lower()}".endswith(f"__{name.lower()}")]
    return meant[0] if name not in known and len(meant) == 1 else name
