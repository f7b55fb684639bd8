"""The tasks that a config can name."""

from typing import Any

from pacda.core.errors import unknown
from pacda.core.settings import Location, SettingError, lower_keys
from pacda.tasks.amazon import Amazon, Amazon5k
from pacda.tasks.dense_pairs import OfficeCaltech, Wine
from pacda.tasks.gaussians import Gaussians
from pacda.tasks.moons import Moons
from pacda.tasks.processed_acl import ProcessedACL
from pacda.tasks.suite import Suite
from pacda.tasks.task import TaskFamily
from pacda.tasks.user_files import UserFiles

TASKS: dict[str, type[TaskFamily]] = {
    "amazon": Amazon,
    "amazon5k": Amazon5k,
    "processed_acl": ProcessedACL,
    "wine": Wine,
    "office_caltech": OfficeCaltech,
    "moons": Moons,
    "gaussians": Gaussians,
    "files": UserFiles,
    "suite": Suite,
}


def task_family(given: Any, location: Location = ()) -> TaskFamily:
    """From a config's `task`: a name, or settings with one."""
    settings = {"name": given} if isinstance(given, str) else lower_keys(given) if isinstance(given, dict) else given
    if not isinstance(settings, dict) or "name" not in settings:
        raise SettingError(location, f"a task needs a `name`, one of {', '.join(TASKS)}")
    name = str(settings["name"]).lower()
    if name not in TASKS:
        raise SettingError((*location, "name"), unknown("task", settings["name"], TASKS))
    return TASKS[name].parse({**settings, "name": name}, location)
