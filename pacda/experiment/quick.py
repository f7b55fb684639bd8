"""The search that `pacda fit` runs: a bare name's selection rule, on a grid small enough to wait for."""

from collections.abc import Sequence
from typing import Any

from pacda.errors import UserError, unknown
from pacda.experiment.algorithms import PRESETS, resolve
from pacda.experiment.document import parse_setting
from pacda.experiment.imports import build, full_name
from pacda.schema import SettingError
from pacda.selection.search import ReverseSearchCV
from pacda.workflows.bound_search import BoundSearch

_VALUES_AN_AXIS = 5


def quick_search(name: str, settings: Sequence[str], select: str | None, seed: int, n_jobs: int) -> Any:
    """An unfitted search, or a plain estimator if `settings` leave nothing to choose."""
    preset = next((preset for known, preset in PRESETS.items() if known.lower() == name.lower()), None)
    if preset is None:
        raise UserError(unknown("algorithm", name, PRESETS))
    learner = build(preset.path, {}, ())[1]
    given = {full_name(learner, key): value for key, value in map(parse_setting, settings)}
    params = {"fit_intercept": True} | {key: value for key, value in given.items() if not isinstance(value, list)}
    coarse = {
        key: {"log": [*axis["log"][:2], _VALUES_AN_AXIS]} if isinstance(axis, dict) else axis
        for key, axis in preset.grid.items()
    }
    grid = {key: axis for key, axis in (coarse | given).items() if key not in params or isinstance(axis, list)}
    params = {key: value for key, value in params.items() if key not in grid}
    try:
        algorithm = resolve({"name": name, "params": params, "grid": grid, "select": select}, ())
    except SettingError as error:
        raise UserError(f"{'--select' if 'bound' in error.location else '--set'}: {error}") from None
    estimator = algorithm.seeded(seed)
    if algorithm.select == "bound":
        return BoundSearch(estimator, algorithm.grid)
    if algorithm.select == "none":
        return estimator
    return ReverseSearchCV(estimator, algorithm.grid, select=algorithm.select, n_jobs=n_jobs)
