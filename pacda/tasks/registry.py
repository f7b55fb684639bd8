"""The tasks that a config can name."""

import pkgutil

from pacda.core.errors import unknown
from pacda.core.settings import Location, SettingError, lower_keys
from pacda.tasks.task import TaskFamily

TASKS = {
    "amazon": "pacda.tasks.amazon.Amazon",
    "amazon5k": "pacda.tasks.amazon.Amazon5k",
    "processed_acl": "pacda.tasks.processed_acl.ProcessedACL",
    "wine": "pacda.tasks.dense_pairs.Wine",
    "office_caltech": "pacda.tasks.dense_pairs.OfficeCaltech",
    "moons": "pacda.tasks.moons.Moons",
    "gaussians": "pacda.tasks.gaussians.Gaussians",
    "files": "pacda.tasks.user_files.UserFiles",
    "suite": "pacda.tasks.suite.Suite",
}


def task_family(given: object, location: Location = ()) -> TaskFamily:
    """From a config's `task`: a name, or settings with one."""
    settings = {"name": given} if isinstance(given, str) else lower_keys(given) if isinstance(given, dict) else given
    if not isinstance(settings, dict) or "name" not in settings:
        raise SettingError(location, f"a task needs a `name`, one of {', '.join(TASKS)}")
    name = str(settings["name"]).lower()
    if name not in TASKS:
        raise SettingError((*location, "name"), unknown("task", settings["name"], TASKS))
    return pkgutil.resolve_name(TASKS[name]).parse({**settings, "name": name}, location)
