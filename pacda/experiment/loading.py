"""A task's data for Python, exactly as a run would have them."""

from collections.abc import Mapping
from pathlib import Path

from pacda.core.errors import UserError, unknown
from pacda.core.settings import SettingError
from pacda.experiment.config import task_of_config
from pacda.experiment.planning import task_seed
from pacda.tasks.registry import TASKS, task_family
from pacda.tasks.store import Store
from pacda.tasks.task import DataLocations, Task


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
