"""A table's column: an estimator, its grid and its selection rule, resolved from a config's entry."""

import inspect
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid

from pacda.core.errors import describe, unknown, users_line
from pacda.core.settings import Location, SettingError, Settings, as_list
from pacda.experiment.imports import Builder, build, full_name
from pacda.guarantees.bound_search import BoundSearch
from pacda.selection.fitting import MAX_CELLS, configured, takes_target
from pacda.selection.parameters import by_class_number, meaning, validated
from pacda.selection.rules import RULES


class Preset(NamedTuple):
    path: str
    select: str
    grid: dict[str, Any]


_LOW, _HIGH = {"log": [1e-2, 1e6, 20]}, {"log": [1, 1e8, 20]}
PRESETS = {
    "AutoAdapt": Preset("pacda.AutoAdapt", "reverse_cv", {}),
    "PBGD3": Preset("pacda.PBGD3", "cv", {"omega": _LOW}),
    "SVM": Preset("pacda.SVM", "cv", {"C": {"log": [1e-3, 1e3, 20]}}),
    "DASVM": Preset("pacda.DASVM", "reverse_cv", {"C": [0.1, 1, 10, 100]}),
    "CODA": Preset("pacda.CODA", "reverse_cv", {"gamma": [1e-5, 3e-5, 1e-4]}),
    "PBDA": Preset("pacda.PBDA", "reverse_cv", {"omega": _LOW, "A": _HIGH}),
    "DALC": Preset("pacda.DALC", "reverse_cv", {"B": _HIGH, "C": _LOW}),
}
"""What a bare name means."""


class Entry(Settings):
    name: str
    label: str | None = Field(default=None, min_length=1)
    select: str | None = None
    folds: int = Field(default=5, ge=2)
    params: dict[str, Any] = Field(default={})
    grid: dict[str, Any] | None = None
    bound: dict[str, Any] | None = None
    labels: Literal["source", "target", "both"] = "source"


@dataclass(frozen=True)
class Algorithm:
    name: str
    label: str
    select: str
    folds: int
    params: dict[str, Any]
    grid: dict[str, list[Any]]
    bound: dict[str, Any] | None
    """With `select: bound`, the options of `BoundSearch`."""
    labels: str
    """Whose labels it learns from. The target's are those that the task hands out."""
    builder: Builder
    estimator: BaseEstimator

    @cached_property
    def cells(self) -> list[dict[str, Any]]:
        return list(ParameterGrid(self.grid))

    def seeded(self, seed: int) -> BaseEstimator:
        """The estimator, with `seed` wherever it takes one that the config does not fix."""
        seeds = [name for name in self.estimator.get_params() if name.split("__")[-1] == "random_state"]
        return configured(self.estimator, {name: seed for name in seeds if name not in self.params})

    def for_classes(self, classes: Callable[[], Sequence[str]]) -> "Algorithm":
        """With the classes that a `class_weight` names replaced by their numbers. Only then is `classes` called."""

        def numbered(name: str, value: object) -> object:
            return by_class_number(value, classes) if name.endswith("class_weight") else value

        params = {name: numbered(name, value) for name, value in self.params.items()}
        grid = {name: [numbered(name, value) for value in values] for name, values in self.grid.items()}
        return replace(self, params=params, grid=grid, estimator=configured(self.estimator, params))

    def as_config(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in Entry.model_fields}


def resolve(given: Any, location: Location) -> Algorithm:
    try:
        algorithm = _resolved(given, location)
        algorithm.seeded(0)  # the first time that the constructor sees the fixed parameters
    except SettingError:
        raise
    except Exception as error:  # the user's own estimator may raise anything
        raise SettingError(location, f"cannot set up this estimator: {describe(error)}") from None
    return algorithm


def _resolved(given: Any, location: Location) -> Algorithm:
    entry = Entry.parse({"name": given} if isinstance(given, str) else given, location)
    name = next((name for name in PRESETS if name.lower() == entry.name.lower()), entry.name)
    preset = PRESETS.get(name)
    if not preset and "." not in name:
        raise SettingError((*location, "name"), f"{unknown('algorithm', name, PRESETS)} (or give an import path)")
    builder, estimator = build(preset.path if preset else name, entry.params, (*location, "name"))

    fixed = {full_name(estimator, key): value for key, value in entry.params.items()}

    select = entry.select and entry.select.lower()
    if select not in (None, "none", "bound", *RULES):
        raise SettingError((*location, "select"), unknown("rule", entry.select, (*RULES, "bound", "none")))
    if entry.grid is not None:
        axes = {full_name(estimator, key): axis for key, axis in entry.grid.items()}
    else:
        default = preset.grid if preset and select != "none" else {}
        axes = {key: axis for key, axis in default.items() if not settled(key, fixed)}
    if both := sorted(axes.keys() & fixed.keys()):
        raise SettingError((*location, "grid", both[0]), "this parameter is also fixed under `params`")

    params = {key: _value(estimator, key, value, (*location, "params", key)) for key, value in fixed.items()}
    estimator = _checked(estimator, params, (*location, "params"))
    grid = {key: _axis(estimator, key, axes[key], (*location, "grid", key)) for key in sorted(axes)}
    n_cells = math.prod(map(len, grid.values()))
    if n_cells > MAX_CELLS:
        raise SettingError((*location, "grid"), f"{n_cells:,} cells are more than the limit of {MAX_CELLS:,}")
    if select == "none" and n_cells > 1:
        raise SettingError((*location, "grid"), f"`select: none` cannot choose among {n_cells} cells")

    usual = preset.select if preset else "reverse_cv" if takes_target(estimator) else "cv"
    select = select or (usual if grid else "none")
    if entry.bound is not None and select != "bound":
        raise SettingError((*location, "bound"), "these options need `select: bound`")
    if entry.labels == "both" and select == "bound":
        raise SettingError((*location, "labels"), "a bound needs labelled rows from one domain")
    bound = _bound_options(estimator, entry.bound or {}, (*location, "bound")) if select == "bound" else None
    return Algorithm(
        name, entry.label or name, select, entry.folds, params, grid, bound, entry.labels, builder, estimator
    )


def settled(name: str, fixed: Mapping[str, Any]) -> bool:
    """Whether the `fixed` parameters take this one out of a default grid."""
    return name in fixed or (name == "B" and fixed.get("beta") is not None)


def _bound_options(estimator: BaseEstimator, given: dict[str, Any], location: Location) -> dict[str, Any]:
    parameters = inspect.signature(BoundSearch).parameters.values()
    options = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY and p.name != "random_state"}
    for name in given:
        if name not in options:
            raise SettingError((*location, name), unknown("key", name, options))
    given = {name: meaning(BoundSearch(estimator), name, value) for name, value in given.items()}
    scales = given.get("prior_scales", list(options["prior_scales"]))
    options |= {**given, "prior_scales": as_list(scales)}
    _checked(BoundSearch(estimator), options, location)
    return options


def _value(estimator: BaseEstimator, name: str, value: Any, location: Location) -> Any:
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


def _checked(estimator: BaseEstimator, params: dict[str, Any], location: Location) -> BaseEstimator:
    try:
        return validated(estimator, params)
    except (TypeError, ValueError) as error:
        named = [name for name in params if name in str(error).replace("'", " ").split()]
        raise SettingError((*location, *named[:1]), f"{error}{users_line(error)}") from None


def _axis(estimator: BaseEstimator, name: str, given: Any, location: Location) -> list[Any]:
    values = _log_scale(given, location) if isinstance(given, dict) else as_list(given)
    if not values:
        raise SettingError(location, "an axis of the grid needs at least one value")
    values = [_value(estimator, name, value, location) for value in values]
    for value in values:
        _checked(estimator, {name: value}, location[:-1])
    return values


def _log_scale(given: dict[Any, Any], location: Location) -> list[float]:
    match given:
        case {"log": [int() | float() as low, int() | float() as high, int() as count], **others} if (
            not others and 0 < low < math.inf and 0 < high < math.inf and 0 < count <= MAX_CELLS
        ):
            # Rounding gives 1000.0 for 999.9999999999998, and the same values on every platform.
            return [float(f"{value:.12g}") for value in np.geomspace(float(low), float(high), count)]
    raise SettingError(
        location, f"expected values, or {{log: [LOW, HIGH, COUNT]}} with positive ends and 1 to {MAX_CELLS:,} values"
    )
