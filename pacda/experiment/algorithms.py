"""A table's column, resolved from a config's entry."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from pydantic import Field
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from pacda.auto.bound_search import BoundSearch
from pacda.core.errors import describe, unknown
from pacda.core.settings import Location, SettingError, Settings, as_list
from pacda.estimators.registry import LEARNERS, learner_name
from pacda.selection.fitting import is_skada
from pacda.selection.parameters import full_name, meaning, readings
from pacda.selection.rules import BOUND, NONE
from pacda.selection.tuning import Tuning, checked

Builder = Callable[..., BaseEstimator]


class Assumptions(Settings):
    """What the certificates may assume of the shift."""

    beta: float | None = Field(default=None, ge=1)
    eta: float | None = Field(default=None, ge=0, le=1)
    lambda_rho: float | None = Field(default=None, ge=0, le=1)


class Entry(Settings):
    name: str
    label: str | None = Field(default=None, min_length=1)
    select: str | None = None
    folds: int = Field(default=5, ge=2)
    params: dict[str, Any] = Field(default={})
    grid: dict[str, Any] | None = None
    bound: dict[str, Any] | None = None
    assume: dict[str, Any] | None = None
    labels: Literal["source", "target", "both"] = "source"


@dataclass(frozen=True)
class Algorithm(Tuning):
    name: str
    label: str
    folds: int
    bound: dict[str, Any] | None
    """With `select: bound`, the options of `BoundSearch`."""
    assume: dict[str, float] | None
    """The entry's own `Assumptions`."""
    assumed: dict[str, float]
    """Those, and any β that it states among the options of `BoundSearch`."""
    labels: str
    """Whose labels it learns from. The target's are those that the task hands out."""
    builder: Builder

    def as_config(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in Entry.model_fields if key != "assume" or self.assume}


def resolve(given: object, location: Location) -> Algorithm:
    try:
        algorithm = _resolved(given, location)
        algorithm.seeded(0)  # the first time that the constructor sees the fixed parameters
    except SettingError:
        raise
    except Exception as error:  # the user's own estimator may raise anything
        raise SettingError(location, f"cannot set up this estimator: {describe(error)}") from None
    return algorithm


def _resolved(given: object, location: Location) -> Algorithm:
    entry = Entry.parse({"name": given} if isinstance(given, str) else given, location)
    if not (known := learner_name(entry.name)) and "." not in entry.name:
        message = f"{unknown('algorithm', entry.name, LEARNERS)} (or give an import path)"
        raise SettingError((*location, "name"), message)
    builder, estimator = _build(f"pacda.{known}" if known else entry.name, entry.params, (*location, "name"))

    axes = entry.grid or {}
    if known and entry.grid is None and (entry.select or "").lower() != NONE:
        axes = estimator.grid_left({full_name(estimator, key): value for key, value in entry.params.items()})
    tuning = Tuning.of(estimator, entry.params, axes, entry.select, location, known and estimator.default_rule)
    is_bound = tuning.select == BOUND
    if entry.bound is not None and not is_bound:
        raise SettingError((*location, "bound"), "these options need `select: bound`")
    if entry.labels == "both" and is_bound:
        raise SettingError((*location, "labels"), "a bound needs labelled rows from one domain")
    bound = _bound_options(tuning.estimator, entry.bound or {}, (*location, "bound")) if is_bound else None
    assume = Assumptions.parse(entry.assume or {}, (*location, "assume")).model_dump(exclude_none=True)
    assumed = ({"beta": bound["beta"]} if bound and "beta" in (entry.bound or {}) else {}) | assume
    if "eta" in assumed and "beta" not in assumed:
        raise SettingError((*location, "assume"), "eta bounds nothing without beta")
    name = known or entry.name
    return Algorithm(
        **vars(tuning),
        name=name,
        label=entry.label or name,
        folds=entry.folds,
        bound=bound,
        assume=assume or None,
        assumed=assumed,
        labels=entry.labels,
        builder=builder,
    )


def _bound_options(estimator: BaseEstimator, given: dict[str, object], location: Location) -> dict[str, Any]:
    parameters = inspect.signature(BoundSearch).parameters.values()
    options = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY and p.name != "random_state"}
    for name in given:
        if name not in options:
            raise SettingError((*location, name), unknown("key", name, options))
    given = {name: meaning(BoundSearch(estimator), name, value) for name, value in given.items()}
    scales = given.get("prior_scales", list(options["prior_scales"]))
    options |= {**given, "prior_scales": as_list(scales)}
    checked(BoundSearch(estimator), options, location)
    return options


def _build(path: str, params: Mapping[str, object], location: Location) -> tuple[Builder, BaseEstimator]:
    """The class or function at `path`, and what it makes when given the `params` that it cannot do without."""
    module, _, attribute = path.rpartition(".")
    try:
        builder = getattr(import_module(module), attribute)
        required = [name for name, p in inspect.signature(builder).parameters.items() if p.default is p.empty]
        estimator = builder(**{name: readings(builder, name, params[name])[0] for name in required if name in params})
    except (Exception, SystemExit) as error:
        raise SettingError(location, f"cannot build {path}(): {describe(error)}") from None

    if isinstance(estimator, BaseEstimator) and is_skada(estimator) and not hasattr(estimator, "predict"):
        from skada import make_da_pipeline

        # An adapter only maps or weights rows, so it needs a classifier after it.
        estimator = make_da_pipeline(estimator, LogisticRegression().set_fit_request(sample_weight=True))
    for method in ("get_params", "set_params", "fit", "predict"):
        if not hasattr(estimator, method):
            raise SettingError(location, f"{path} is not a scikit-learn classifier: it has no `{method}`")
    return builder, estimator
