"""The tasks that a config can name."""

import pkgutil

from pacda.core.errors import unknown
from pacda.core.settings import Location, SettingError, lower_keys
from pacda.tasks.imported import imported_kind
from pacda.tasks.shelf import Shelf
from pacda.tasks.sweep import swept_family
from pacda.tasks.task import TaskFamily

TASKS = {
    "amazon": "pacda.tasks.amazon.Amazon",
    "amazon5k": "pacda.tasks.amazon.Amazon5k",
    "amazon_text": "pacda.tasks.amazon_text.AmazonText",
    "processed_acl": "pacda.tasks.processed_acl.ProcessedACL",
    "wine": "pacda.tasks.dense_pairs.Wine",
    "office_caltech": "pacda.tasks.dense_pairs.OfficeCaltech",
    "moons": "pacda.tasks.moons.Moons",
    "gaussians": "pacda.tasks.gaussians.Gaussians",
    "files": "pacda.tasks.user_files.UserFiles",
    "domains": "pacda.tasks.domains.Domains",
    "suite": "pacda.tasks.suite.Suite",
}


def task_family(given: object, location: Location = (), shelf: Shelf | None = None) -> TaskFamily:
    """From a config's `task`: a name or an import path, or settings with one."""
    settings = {"name": given} if isinstance(given, str) else lower_keys(given) if isinstance(given, dict) else given
    if not isinstance(settings, dict) or "name" not in settings:
        raise SettingError(location, f"a task needs a `name`, one of {', '.join(TASKS)}")
    if (name := str(settings["name"])).lower() in TASKS:
        kind = pkgutil.resolve_name(TASKS[name := name.lower()])
    elif "." in name:
        kind = imported_kind(name, (*location, "name"))
    else:
        raise SettingError((*location, "name"), f"{unknown('task', settings['name'], TASKS)} (or give an import path)")
    return swept_family(kind, {**settings, "name": name}, location, shelf or Shelf())
