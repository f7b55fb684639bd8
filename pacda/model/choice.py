"""The estimator that `pacda fit` runs: a learner, with a grid small enough to wait for."""

from collections.abc import Mapping, Sequence

from sklearn.base import BaseEstimator

import pacda
from pacda.auto.bound_search import BoundSearch
from pacda.core.errors import UserError, unknown
from pacda.core.settings import SettingError
from pacda.estimators.registry import LEARNERS, learner_name
from pacda.selection.parameters import accepts, full_name
from pacda.selection.rules import BOUND, NONE
from pacda.selection.search import ReverseSearchCV
from pacda.selection.tuning import Tuning

_VALUES_AN_AXIS = 5
_DEFAULT, _DEFAULT_TO_SEARCH = "AutoAdapt", "DALC"


def choose_estimator(
    name: str | None, settings: Mapping[str, object], select: str | None, seed: int, classes: Sequence[str] = ()
) -> BaseEstimator:
    """An unfitted search, or a plain learner if `settings` leave nothing to choose.

    `classes` are the names that a `class_weight` may use.
    """
    if (known := learner_name(name or _default_name(settings, select))) is None:
        raise UserError(unknown("algorithm", name, LEARNERS))
    learner = getattr(pacda, known)()
    given = {full_name(learner, key): value for key, value in settings.items()}
    # A list is an axis to search, unless the learner takes it whole.
    params = {key: value for key, value in given.items() if not isinstance(value, list) or accepts(learner, key, value)}
    if "fit_intercept" in learner.get_params() and "fit_intercept" not in given:
        params["fit_intercept"] = True
    coarse = {
        key: {"log": [*axis["log"][:2], _VALUES_AN_AXIS]} if isinstance(axis, dict) else axis
        for key, axis in learner.grid_left(params).items()
    }
    grid = {key: axis for key, axis in (coarse | given).items() if key not in params}
    try:
        tuning = Tuning.of(learner, params, grid, select, default_rule=learner.default_rule).for_classes(classes)
    except SettingError as error:
        raise UserError(f"--set: {error}") from None
    if tuning.select == BOUND:
        (search := BoundSearch(tuning.seeded(seed), tuning.grid, random_state=seed)).check_params()
        return search
    if tuning.select == NONE:
        return tuning.seeded(seed)
    return ReverseSearchCV(tuning.seeded(seed), tuning.grid, select=tuning.select, random_state=seed)


def _default_name(settings: Mapping[str, object], select: str | None) -> str:
    """A rule, or a parameter that only the second default has, asks for that one."""
    own, other = (
        {key.lower() for key in getattr(pacda, name)().get_params()} for name in (_DEFAULT, _DEFAULT_TO_SEARCH)
    )
    return _DEFAULT_TO_SEARCH if select or any(key.lower() in other - own for key in settings) else _DEFAULT
