"""From a config's values to an estimator with its fixed parameters, its grid and its rule, checked before any fit."""

import inspect
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid

from pacda.core.errors import UserError, unknown, users_line
from pacda.core.settings import TRUTH, Location, SettingError, YesOrNo, as_list
from pacda.core.types import Cell
from pacda.io.cells import category
from pacda.selection import BOUND, NONE, ORACLE, RULES
from pacda.selection.fitting import MAX_CELLS, configured, takes_target
from pacda.selection.scorers import imported_scorer


@dataclass(frozen=True)
class Tuning:
    """`estimator` has its fixed `params` set already. `select` is a name in `RULES`, a scorer's import path, `BOUND`,
    `ORACLE` or `NONE`.
    """

    estimator: BaseEstimator
    params: dict[str, object]
    grid: dict[str, list[object]]
    select: str

    @classmethod
    def of(
        cls,
        estimator: BaseEstimator,
        params: Mapping[str, object],
        axes: Mapping[str, object],
        select: str | None,
        location: Location = (),
        default_rule: str | None = None,
    ) -> "Tuning":
        """From values as a config gives them. `location` is their place in it."""
        if select and "." in select:
            try:
                imported_scorer(select)
            except UserError as error:
                raise SettingError((*location, "select"), str(error)) from None
        elif (select := select and select.lower()) not in (None, *(known := (*RULES, BOUND, ORACLE, NONE))):
            raise SettingError((*location, "select"), f"{unknown('rule', select, known)} (or give an import path)")
        fixed = {full_name(estimator, key): value for key, value in params.items()}
        axes = {full_name(estimator, key): axis for key, axis in axes.items()}
        if both := sorted(axes.keys() & fixed.keys()):
            raise SettingError((*location, "grid", both[0]), "this parameter is also fixed under `params`")

        params = {key: _value(estimator, key, value, (*location, "params", key)) for key, value in fixed.items()}
        estimator = checked(estimator, params, (*location, "params"))
        grid = {key: axis_values(estimator, key, axes[key], (*location, "grid", key)) for key in sorted(axes)}
        if (n_cells := math.prod(map(len, grid.values()))) > MAX_CELLS:
            raise SettingError((*location, "grid"), f"{n_cells:,} cells are more than the limit of {MAX_CELLS:,}")
        if select == NONE and n_cells > 1:
            raise SettingError((*location, "grid"), f"`select: none` cannot choose among {n_cells} cells")
        usual = default_rule or ("reverse_cv" if takes_target(estimator) else "cv")
        return cls(estimator, params, grid, select or (usual if grid else NONE))

    @cached_property
    def cells(self) -> list[Cell]:
        return list(ParameterGrid(self.grid))

    def seeded(self, seed: int) -> BaseEstimator:
        """The estimator, with `seed` wherever it takes one that is not fixed."""
        seeds = [name for name in self.estimator.get_params() if name.split("__")[-1] == "random_state"]
        return configured(self.estimator, {name: seed for name in seeds if name not in self.params})

    def for_classes(self, classes: Sequence[str]) -> Self:
        """With the classes that a `class_weight` names replaced by their numbers."""

        def numbered(name: str, value: object) -> object:
            return by_class_number(value, classes) if name.endswith("class_weight") else value

        params = {name: numbered(name, value) for name, value in self.params.items()}
        grid = {name: [numbered(name, value) for value in values] for name, values in self.grid.items()}
        return replace(self, params=params, grid=grid, estimator=configured(self.estimator, params))


def _value(estimator: BaseEstimator, name: str, value: object, location: Location) -> object:
    known = estimator.get_params()
    if name not in known:
        raise SettingError(location, unknown("parameter", name, known))
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise SettingError(location, f"{value!r} is not a finite number, a text, a list or a mapping") from None
    value = meaning(estimator, name, value)
    counts = type(known[name]) is int or name.endswith("max_iter")
    return int(value) if counts and isinstance(value, float) and value.is_integer() else value


def checked(estimator: BaseEstimator, params: dict[str, object], location: Location) -> BaseEstimator:
    """As `validated`, with an error that points to the parameter's place in the config."""
    try:
        return validated(estimator, params)
    except (TypeError, ValueError) as error:
        named = [name for name in params if name in str(error).replace("'", " ").split()]
        raise SettingError((*location, *named[:1]), f"{error}{users_line(error)}") from None


def axis_values(estimator: BaseEstimator, name: str, given: object, location: Location) -> list[object]:
    values = _log_scale(given, location) if isinstance(given, dict) else as_list(given)
    if not values:
        raise SettingError(location, "an axis of the grid needs at least one value")
    values = [_value(estimator, name, value, location) for value in values]
    for value in values:
        checked(estimator, {name: value}, location[:-1])
    return values


def _log_scale(given: object, location: Location) -> list[object]:
    match given:
        case {"log": [int() | float() as low, int() | float() as high, int() as count], **others} if (
            not others and 0 < low < math.inf and 0 < high < math.inf and 0 < count <= MAX_CELLS
        ):
            # Rounding gives 1000.0 for 999.9999999999998, and the same values on every platform.
            return [float(f"{value:.12g}") for value in np.geomspace(float(low), float(high), count)]
    raise SettingError(
        location, f"expected values, or {{log: [LOW, HIGH, COUNT]}} with positive ends and 1 to {MAX_CELLS:,} values"
    )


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
