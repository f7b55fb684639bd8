"""An experiment's config, checked in full before any work starts, and its task's data for use from Python."""

import math
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from pacda.core.errors import UserError, unknown
from pacda.core.settings import Location, SettingError, Settings, as_list, lower_keys
from pacda.experiment import shipped_configs
from pacda.experiment.algorithms import Algorithm, resolve
from pacda.experiment.document import Document
from pacda.experiment.units import fingerprint
from pacda.tasks.registry import TASKS, task_family
from pacda.tasks.store import Store
from pacda.tasks.task import DataLocations, TableCache, Task, TaskFamily

_MOST_FOLDS = 1000
_MOST_RESULTS = 100_000
_MOST_VALIDATIONS = 10**8
_MOST_GENERATED_GIB = 8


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


@dataclass(frozen=True)
class Config:
    name: str
    seed: int
    repeats: int
    task: TaskFamily
    algorithms: list[Algorithm]
    folder: Path
    description: str = ""
    keep_scores: bool = True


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
    """The config's top level and its folder. A mistake that the block finds gets its file and line."""
    document = Document(_locate(Path(name_or_path)), overrides)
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
    n_rows = config.repeats * sum(map(task.n_generated, task.rows()))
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
    if path.is_file() or path.suffix or len(path.parts) != 1:
        return path
    shipped = shipped_configs()
    if path.name.lower() not in shipped:
        raise UserError(f"{path} is not a file, and is an {unknown('shipped config', path.name, shipped)}")
    return shipped[path.name.lower()]


def _algorithms(top: _TopLevel, task: TaskFamily) -> list[Algorithm]:
    if top.algorithm is not None and top.algorithms is not None:
        raise SettingError(("algorithm",), "give `algorithm` or `algorithms`, not both")
    key, given = ("algorithms", top.algorithms) if top.algorithm is None else ("algorithm", top.algorithm)
    if not given:
        raise SettingError((key,), "name at least one algorithm, as in `algorithms: [PBGD3, DALC]`")
    algorithms: dict[str, Algorithm] = {}
    for position, entry in enumerate(as_list(given)):
        location: Location = (key, position) if isinstance(given, list) else (key,)
        algorithm = resolve(entry, location)
        if algorithm.folds > _MOST_FOLDS:
            raise SettingError((*location, "folds"), f"this is more than the limit of {_MOST_FOLDS:,}")
        if algorithm.labels != "source" and not task.hands_out_labels():
            raise SettingError((*location, "labels"), "the task hands out no target labels; set its `target_labels`")
        if algorithms.setdefault(algorithm.label.casefold(), algorithm) is not algorithm:
            raise SettingError(location, f"two columns are called {algorithm.label!r}; give one its own `label`")
    return list(algorithms.values())


def task_seed(seed: int, family: TaskFamily, row: str, repeat: int) -> int:
    return int(fingerprint(seed, family.seed_name(row), repeat)[:7], 16)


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
    store, tasks = Store(Path(data_dir) if data_dir else None), {}
    for each in family.rows() if row is None else [row]:
        store.fetch(store.lacking(family.data_files(each)))
        own_seed = task_seed(default_seed if seed is None else seed, family, each, repeat * family.is_drawn(each))
        tasks[each] = family.task(each, own_seed, DataLocations(store, folder))
    return tasks if row is None else tasks[row]
