"""An experiment's config, checked in full before any work: its task, its columns and its size."""

import inspect
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from pacda.auto.bound_search import BoundSearch
from pacda.core.errors import UserError, describe, unknown
from pacda.core.settings import Location, SettingError, Settings, as_list, lower_keys
from pacda.estimators.registry import LEARNERS, learner_name
from pacda.experiment import shipped_configs
from pacda.experiment.document import ConfigDocument
from pacda.experiment.units import fingerprint
from pacda.selection import BOUND, NONE, ORACLE
from pacda.selection.fitting import is_skada
from pacda.selection.tuning import Tuning, axis_values, checked, full_name, meaning, readings
from pacda.tasks.registry import TASKS, level, setting_name, task_family
from pacda.tasks.store import Store
from pacda.tasks.task import DataLocations, TableCache, Task, TaskFamily

_MOST_FOLDS = 1000
_MOST_RESULTS = 100_000
_MOST_VALIDATIONS = 10**8
_MOST_GENERATED_GIB = 8
_STREAM_LABELS = {"frozen": ["source"], "refit": ["both", "target"], "update": ["both"]}
"""The `labels` that go with each `stream` of a column. The first is the default."""


class _TopLevel(Settings):
    name: str
    description: str = ""
    seed: int = Field(default=0, ge=0)
    repeats: int = Field(default=1, ge=1)
    keep_scores: bool = True
    task: Any
    algorithms: Any = None
    algorithm: Any = None

    @field_validator("name")
    @classmethod
    def _one_folder(cls, name: str) -> str:
        if not re.fullmatch(r'(?!\.)[^/\\:*?"<>|\x00-\x1f]{1,100}', name) or name != name.strip():
            raise ValueError(f"{name!r} must be the name of one folder, not a path, and not start with a dot")
        return name


class ShiftAssumptions(Settings):
    """What the certificates may assume of the shift."""

    beta: float | None = Field(default=None, ge=1)
    eta: float | None = Field(default=None, ge=0, le=1)
    lambda_rho: float | None = Field(default=None, ge=0, le=1)


class AlgorithmEntry(Settings):
    """An entry of `algorithms`, as written."""

    name: str
    label: str | None = Field(default=None, min_length=1)
    select: str | None = None
    folds: int = Field(default=5, ge=2)
    params: dict[str, Any] = Field(default={})
    grid: dict[str, Any] | None = None
    bound: dict[str, Any] | None = None
    assume: dict[str, Any] | None = None
    labels: Literal["source", "target", "both"] = "source"
    stream: Literal["frozen", "refit", "update"] | None = None
    sweep: dict[str, Any] | None = None


@dataclass(frozen=True)
class Algorithm(Tuning):
    """A column of the table: an entry of `algorithms` with its estimator built and its defaults filled in."""

    name: str
    label: str
    folds: int
    bound: dict[str, Any] | None
    """With `select: bound`, the options of `BoundSearch`."""
    assume: dict[str, float] | None
    """The entry's own `ShiftAssumptions`."""
    assumed: dict[str, float]
    """What its certificates assume: `assume`, and any β that it states under `bound`."""
    labels: str
    """Whose labels it learns from. The target's are those that the task hands out."""
    stream: str | None
    """What it does with each batch of a stream."""
    builder: Callable[..., BaseEstimator]
    """The class or function that `name` stands for. Cache keys cover its code."""
    sweep: dict[str, Any] | None
    """If an entry's `sweep` made this column: the entry's `label`, and the swept parameter's `key` and `value`."""

    def as_config(self) -> dict[str, object]:
        """An entry that gives this column alone, so a swept parameter is among its `params`."""
        left_out = {"sweep", *(key for key in ("assume", "stream") if not getattr(self, key))}
        return {key: getattr(self, key) for key in AlgorithmEntry.model_fields if key not in left_out}

    @property
    def is_fitted_once(self) -> bool:
        """Whether one fit serves all the batches of a stream."""
        return self.stream in ("frozen", "update")


@dataclass(frozen=True)
class Config:
    name: str
    seed: int
    repeats: int
    task: TaskFamily
    algorithms: list[Algorithm]
    folder: Path
    """Where the config's file is."""
    description: str
    keep_scores: bool


def load_config(name_or_path: str | Path, overrides: Sequence[str] = ()) -> Config:
    with _opened(name_or_path, overrides) as (top, folder):
        task = task_family(top.task, ("task",), TableCache(folder))
        algorithms = _algorithms(top, task)
        config = Config(top.name, top.seed, top.repeats, task, algorithms, folder, top.description, top.keep_scores)
        return _within_limits(config)


def task_of_config(name_or_path: str | Path, changes: dict[str, object]) -> tuple[TaskFamily, int, Path]:
    """A config's task with some keys changed, its seed and its folder. Its algorithms are not imported."""
    with _opened(name_or_path) as (top, folder):
        settings = lower_keys(top.task) if isinstance(top.task, dict) else {"name": top.task}
        return task_family(settings | changes, ("task",), TableCache(folder)), top.seed, folder


@contextmanager
def _opened(name_or_path: str | Path, overrides: Sequence[str] = ()) -> Iterator[tuple[_TopLevel, Path]]:
    """The config's top level and its folder. A `SettingError` in the block gains its file and line."""
    document = ConfigDocument(_locate(Path(name_or_path)), overrides, AlgorithmEntry.model_fields)
    folder, values = document.path.parent, document.values
    # An import path may name a module beside the config. Workers inherit the search path.
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))
    try:
        named = values if "name" in lower_keys(values) else {"name": document.path.stem, **values}
        yield _TopLevel.parse(named), folder
    except SettingError as error:
        raise document.explain(error) from None


def _within_limits(config: Config) -> Config:
    """Planning holds every result's data and folds at once, so their number is checked first."""
    task, algorithms = config.task, config.algorithms
    location = ("repeats",) if config.repeats > 1 else ("task",)
    n_runs = len(task.rows()) * config.repeats
    searches = [algorithm for algorithm in algorithms if algorithm.select != "none"]
    n_validations = n_runs * sum(math.prod(map(len, search.grid.values())) * search.folds for search in searches)
    # A generated row has two features and a label, and its number is in each fold of each search.
    n_rows = config.repeats * sum(task.row_facts(row).n_generated for row in task.rows())
    n_bytes = 8 * n_rows * (3 + sum(search.folds for search in searches))
    for count, what, limit in (
        (n_runs * len(algorithms), "results (tasks × repeats × algorithms)", _MOST_RESULTS),
        (n_validations, "validations (tasks × repeats × cells × folds)", _MOST_VALIDATIONS),
        (-(-n_bytes // 2**30), "GiB of generated samples and their folds", _MOST_GENERATED_GIB),
    ):
        if count > limit:
            raise SettingError(location, f"{count:,} {what} are more than the limit of {limit:,}; split the config")
    return config


def _locate(path: Path) -> Path:
    shipped = shipped_configs()
    if not path.is_file() and str(path).lower() in shipped:
        return shipped[str(path).lower()]
    if path.is_dir():
        raise UserError(f"{path} is a folder, and CONFIG is a YAML file or a shipped name. Results go to --out DIR")
    if path.is_file() or path.suffix or len(path.parts) != 1:
        return path
    raise UserError(f"{path} is not a file, and is an {unknown('shipped config', path.name, shipped)}")


def _algorithms(top: _TopLevel, task: TaskFamily) -> list[Algorithm]:
    if top.algorithm is not None and top.algorithms is not None:
        raise SettingError(("algorithm",), "give `algorithm` or `algorithms`, not both")
    key, given = ("algorithms", top.algorithms) if top.algorithm is None else ("algorithm", top.algorithm)
    if not given:
        raise SettingError((key,), "name at least one algorithm, as in `algorithms: [PBGD3, DALC]`")
    algorithms: dict[str, Algorithm] = {}
    rows = list(map(task.row_facts, task.rows()))
    for position, entry in enumerate(as_list(given)):
        location: Location = (key, position) if isinstance(given, list) else (key,)
        for algorithm in _columns(entry, location):
            if algorithm.folds > _MOST_FOLDS:
                raise SettingError((*location, "folds"), f"this is more than the limit of {_MOST_FOLDS:,}")
            if algorithm.stream and not all(row.is_stream for row in rows):
                raise SettingError((*location, "stream"), "this is for the task `stream`, or a suite of streams")
            if algorithm.labels != "source" and not any(row.hands_out_labels for row in rows):
                message = "the task hands out no target labels; set `target_labels`, or a stream's `labels_per_batch`"
                raise SettingError((*location, "stream" if algorithm.stream else "labels"), message)
            if algorithms.setdefault(algorithm.label.casefold(), algorithm) is not algorithm:
                raise SettingError(location, f"two columns are called {algorithm.label!r}; give one its own `label`")
    return list(algorithms.values())


def _columns(given: Any, location: Location) -> Iterator[Algorithm]:
    """The entry's column, or with `sweep` a column for each value, in which that parameter is fixed."""
    whole = resolve(given, location)
    if whole.sweep is None:
        yield whole
        return
    entry, place = lower_keys(given), (*location, "sweep")
    if len(whole.sweep) != 1:
        raise SettingError(place, "give one parameter and its values, as in `sweep: {C: [0.1, 1, 10]}`")
    [(name, axis)] = whole.sweep.items()
    key = full_name(whole.estimator, name)
    if key in whole.params or (entry.get("grid") and key in whole.grid):
        raise SettingError((*place, name), "this parameter is also under `params` or `grid`")
    for value in axis_values(whole.estimator, key, axis, (*place, name)):
        label = f"{whole.label}, {setting_name(name, value)}"
        column = resolve(entry | {"label": label, "params": {**whole.params, key: value}}, location)
        yield replace(column, sweep={"label": whole.label, "key": name, "value": level(value)})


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
    entry = AlgorithmEntry.parse({"name": given} if isinstance(given, str) else given, location)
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
    if entry.stream:
        allowed = _STREAM_LABELS[entry.stream]
        if "labels" not in entry.model_fields_set:
            entry = entry.model_copy(update={"labels": allowed[0]})
        if entry.labels not in allowed:
            raise SettingError((*location, "labels"), f"with `stream: {entry.stream}`, this is {' or '.join(allowed)}")
        if tuning.select == ORACLE and entry.stream != "refit":
            raise SettingError((*location, "select"), "an oracle chooses on each batch, so it needs `stream: refit`")
    if entry.labels == "both" and is_bound and entry.stream != "update":
        raise SettingError((*location, "labels"), "a bound needs labelled rows from one domain")
    bound = _bound_options(tuning.estimator, entry.bound or {}, (*location, "bound")) if is_bound else None
    assume = ShiftAssumptions.parse(entry.assume or {}, (*location, "assume")).model_dump(exclude_none=True)
    assumed = ({"beta": bound["beta"]} if bound and "beta" in (entry.bound or {}) else {}) | assume
    if "eta" in assumed and "beta" not in assumed:
        raise SettingError((*location, "assume"), "eta bounds nothing without beta")
    name = known or entry.name
    filled_in: dict[str, Any] = {"name": name, "label": entry.label or name, "bound": bound, "assume": assume or None}
    return Algorithm(**vars(entry) | vars(tuning) | filled_in, assumed=assumed, builder=builder)


def _bound_options(estimator: BaseEstimator, given: dict[str, object], location: Location) -> dict[str, Any]:
    """All the options of `BoundSearch`, checked, with its defaults for those that are not given."""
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


def _build(path: str, params: Mapping[str, object], location: Location) -> tuple[Any, BaseEstimator]:
    """The class or function at `path`, and the estimator that it makes from those `params` that have no default."""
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


def task_seed(seed: int, family: TaskFamily, row: str, repeat: int) -> int:
    return int(fingerprint(seed, family.row_facts(row).seed_name, repeat)[:7], 16)


def load_task(
    task: str | Path | Mapping[str, object],
    row: str | None = None,
    *,
    data_dir: str | Path | None = None,
    seed: int | None = None,
    repeat: int = 0,
    **settings: object,
) -> Task | dict[str, Task]:
    """The data of one `row` of a task's table, or without a row, a dict of them all. Missing files are downloaded.

    `task` is a task's name, a mapping of its keys, or a config's path or shipped name, and `settings` replace its
    keys. `seed` is by default the config's, or 0. In the result, `source` is `(X, y)`, `target` is the unlabelled
    rows, `evaluation` is the `(X, y)` to score on, and `problem` also has the sources' numbers and any target labels.

    Examples
    --------
    >>> import pacda
    >>> task = pacda.load_task("moons", "30°", n_samples=100)
    >>> task.source.X.shape, task.target.shape, task.evaluation.X.shape
    ((100, 2), (100, 2), (1000, 2))
    """
    if isinstance(task, Mapping) or (isinstance(task, str) and task.lower() in TASKS):
        try:
            family = task_family({**(task if isinstance(task, Mapping) else {"name": task}), **settings})
        except SettingError as error:
            raise UserError(f"{'.'.join(map(str, ('task', *error.location)))}: {error}") from None
        default_seed, folder = 0, Path()
    else:
        family, default_seed, folder = task_of_config(task, settings)
    if row is not None and row not in family.rows():
        raise UserError(unknown("row", row, family.rows()))
    store, tasks, seed = Store(data_dir), {}, default_seed if seed is None else seed
    for each in family.rows() if row is None else [row]:
        store.fetch(store.lacking(family.data_files(each)))
        own_seed = task_seed(seed, family, each, repeat if family.row_facts(each).is_drawn else 0)
        tasks[each] = family.task(each, own_seed, DataLocations(store, folder))
    return tasks if row is None else tasks[row]
