"""The search that `pacda fit` runs: a bare name's selection rule, on a grid small enough to wait for."""

from collections.abc import Sequence
from typing import Any

from pacda.auto.estimator import AutoAdapt
from pacda.core.errors import UserError, unknown
from pacda.core.settings import SettingError
from pacda.estimators.dalc import DALC
from pacda.experiment.algorithms import PRESETS, resolve, settled
from pacda.experiment.document import parse_setting
from pacda.experiment.imports import build, full_name
from pacda.guarantees.bound_search import BoundSearch
from pacda.selection.parameters import accepts
from pacda.selection.search import ReverseSearchCV

_VALUES_AN_AXIS = 5


def quick_search(
    name: str | None, settings: Sequence[str], select: str | None, seed: int, n_jobs: int, classes: Sequence[str] = ()
) -> Any:
    """An unfitted search, or a plain estimator if `settings` leave nothing to choose.

    `classes` are the names that a `class_weight` may use.
    """
    name = name or _default_algorithm(settings, select)
    preset = next((preset for known, preset in PRESETS.items() if known.lower() == name.lower()), None)
    if preset is None:
        raise UserError(unknown("algorithm", name, PRESETS))
    learner = build(preset.path, {}, ())[1]
    given = {full_name(learner, key): value for key, value in map(parse_setting, settings)}
    # A list is an axis to search, unless the learner takes it whole.
    params = {key: value for key, value in given.items() if not isinstance(value, list) or accepts(learner, key, value)}
    if "fit_intercept" in learner.get_params() and "fit_intercept" not in given:
        params["fit_intercept"] = True
    coarse = {
        key: {"log": [*axis["log"][:2], _VALUES_AN_AXIS]} if isinstance(axis, dict) else axis
        for key, axis in preset.grid.items()
        if not settled(key, params)
    }
    grid = {key: axis for key, axis in (coarse | given).items() if key not in params}
    try:
        algorithm = resolve({"name": name, "params": params, "grid": grid, "select": select}, ()).for_classes(
            lambda: classes
        )
    except SettingError as error:
        raise UserError(f"{'--select' if 'bound' in error.location else '--set'}: {error}") from None
    estimator = algorithm.seeded(seed)
    if algorithm.select == "bound":
        return BoundSearch(estimator, algorithm.grid)
    if algorithm.select == "none":
        return estimator
    return ReverseSearchCV(estimator, algorithm.grid, select=algorithm.select, n_jobs=n_jobs)


def _default_algorithm(settings: Sequence[str], select: str | None) -> str:
    """AutoAdapt, unless a rule or a parameter is given that only makes sense for DALC."""
    only_dalc = {name.lower() for name in DALC().get_params().keys() - AutoAdapt().get_params().keys()}
    return "DALC" if select or any(parse_setting(each)[0].lower() in only_dalc for each in settings) else "AutoAdapt"
