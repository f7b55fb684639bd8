"""An estimator with its fixed parameters, its grid and its rule, checked before any fit."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid

from pacda.core.errors import unknown, users_line
from pacda.core.settings import Location, SettingError, as_list
from pacda.core.types import Cell
from pacda.selection.fitting import MAX_CELLS, configured, takes_target
from pacda.selection.parameters import by_class_number, full_name, meaning, validated
from pacda.selection.rules import BOUND, NONE, RULES


@dataclass(frozen=True)
class Tuning:
    """`estimator` has its fixed `params` set already. `select` is a name in `RULES`, or `BOUND` or `NONE`."""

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
        if (select := select and select.lower()) not in (None, NONE, BOUND, *RULES):
            raise SettingError((*location, "select"), unknown("rule", select, (*RULES, BOUND, NONE)))
        fixed = {full_name(estimator, key): value for key, value in params.items()}
        axes = {full_name(estimator, key): axis for key, axis in axes.items()}
        if both := sorted(axes.keys() & fixed.keys()):
            raise SettingError((*location, "grid", both[0]), "this parameter is also fixed under `params`")

        params = {key: _value(estimator, key, value, (*location, "params", key)) for key, value in fixed.items()}
        estimator = checked(estimator, params, (*location, "params"))
        grid = {key: _axis(estimator, key, axes[key], (*location, "grid", key)) for key in sorted(axes)}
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


def _axis(estimator: BaseEstimator, name: str, given: object, location: Location) -> list[object]:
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
