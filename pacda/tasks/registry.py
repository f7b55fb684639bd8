"""The tasks that a config can name, and the sweeps and suites that it can make of them."""

import math
import pkgutil
from abc import abstractmethod
from functools import cached_property
from itertools import product
from typing import Any

from pydantic import Field

from pacda.core.errors import unknown
from pacda.core.settings import Location, OneOrMore, SettingError, lower_keys
from pacda.io.cells import show_number
from pacda.tasks.store import DataFile
from pacda.tasks.task import DataLocations, RowFacts, TableCache, Task, TaskFamily
from pacda.tasks.user_files import imported_kind, takes_one_value

TASKS = {
    "amazon": "pacda.tasks.public.Amazon",
    "amazon5k": "pacda.tasks.public.Amazon5k",
    "amazon_text": "pacda.tasks.amazon_text.AmazonText",
    "processed_acl": "pacda.tasks.amazon_text.ProcessedACL",
    "wine": "pacda.tasks.public.Wine",
    "office_caltech": "pacda.tasks.public.OfficeCaltech",
    "moons": "pacda.tasks.toys.Moons",
    "gaussians": "pacda.tasks.toys.Gaussians",
    "files": "pacda.tasks.user_files.UserFiles",
    "domains": "pacda.tasks.domains.Domains",
    "stream": "pacda.tasks.stream.Stream",
    "images": "pacda.tasks.images.Images",
    "suite": "pacda.tasks.registry.Suite",
}
Parts = dict[str, tuple[TaskFamily, str]]
"""Each row's family, and its name there."""
_MOST_COMBINATIONS = 10_000
_STANDARD_SUITE: list[object] = [
    "amazon",
    "wine",
    "office_caltech",
    "moons",
    {"name": "amazon5k", "pairs": ["books->books", "kitchen->kitchen"]},
    {"name": "wine", "pairs": ["red->red", "white->white"]},
    {"name": "office_caltech", "pairs": ["caltech->caltech"]},
    *({"name": name, "target_share": share} for name in ("amazon5k", "wine") for share in (0.8, 0.2)),
]


def task_family(given: object, location: Location = (), tables: TableCache | None = None) -> TaskFamily:
    """From a config's `task`: a name or an import path, or settings with one. Lists for single values make a sweep."""
    settings = {"name": given} if isinstance(given, str) else lower_keys(given) if isinstance(given, dict) else given
    if not isinstance(settings, dict) or "name" not in settings:
        raise SettingError(location, f"a task needs a `name`, one of {', '.join(TASKS)}")
    if (name := str(settings["name"])).lower() in TASKS:
        kind = pkgutil.resolve_name(TASKS[name := name.lower()])
    elif "." in name:
        kind = imported_kind(name, (*location, "name"))
    else:
        raise SettingError((*location, "name"), f"{unknown('task', settings['name'], TASKS)} (or give an import path)")
    settings, tables = {**settings, "name": name}, tables or TableCache()

    single = {key for key, field in kind.model_fields.items() if takes_one_value(field)}
    lists = {key: values for key, values in settings.items() if key in single and isinstance(values, list) and values}
    if not lists:
        return kind.of(settings, location, tables)
    if (count := math.prod(map(len, lists.values()))) > _MOST_COMBINATIONS:
        raise SettingError(location, f"{count:,} combinations are more than the limit of {_MOST_COMBINATIONS:,}")
    changes = [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]
    families = [kind.of(settings | change, location, tables) for change in changes]
    return Sweep.of({"name": name, "families": families, "lists": lists}, location, tables)


class Composite(TaskFamily):
    """A task whose rows each belong to another task."""

    @cached_property
    @abstractmethod
    def parts(self) -> Parts: ...

    def rows(self) -> list[str]:
        return list(self.parts)

    def load(self, row: str, seed: int, locations: DataLocations) -> Task:
        family, own_row = self.parts[row]
        return family.task(own_row, seed, locations)

    def row_facts(self, row: str) -> RowFacts:
        family, own_row = self.parts[row]
        inner, outer = family.row_facts(own_row), super().row_facts(row)
        hands_out_labels = inner.hands_out_labels or outer.hands_out_labels
        return inner._replace(is_drawn=inner.is_drawn or outer.is_drawn, hands_out_labels=hands_out_labels)

    def data_files(self, row: str) -> list[DataFile]:
        family, own_row = self.parts[row]
        return family.data_files(own_row)


class Sweep(Composite):
    """A task with lists in place of single values. Each row has the seed, and so the data, of its values alone."""

    families: list[TaskFamily]
    lists: dict[str, list[object]]

    @cached_property
    def parts(self) -> Parts:
        # One pair's rows stay together, as the points of one curve.
        rows = dict.fromkeys(row for family in self.families for row in family.rows())
        owners = [(family, set(family.rows())) for family in self.families]
        return {self._name(family, row): (family, row) for row in rows for family, own in owners if row in own}

    def row_facts(self, row: str) -> RowFacts:
        facts, (family, _) = super().row_facts(row), self.parts[row]
        return facts._replace(swept=facts.swept | {key: level(getattr(family, key)) for key in self.lists})

    def recorded(self) -> dict[str, object]:
        return {**self.families[0].recorded(), **self.lists}

    def _name(self, family: TaskFamily, row: str) -> str:
        return ", ".join([row, *(setting_name(key, getattr(family, key)) for key in self.lists)])


def level(value: Any) -> float | str:
    """A swept value, as a plan holds it."""
    return value if type(value) in (int, float) else str(value)


def setting_name(key: str, value: Any) -> str:
    """A swept value, as the name of a row or a column has it."""
    return f"{key}={show_number(value) if type(value) in (int, float) else value}"


class Suite(Composite):
    """Several kinds of task in one table. The default is the standard suite of docs/autoadapt.md."""

    tasks: OneOrMore[object] = Field(default=_STANDARD_SUITE)
    only: OneOrMore[str] | None = None

    def row_facts(self, row: str) -> RowFacts:
        facts = super().row_facts(row)
        return facts if facts.is_stream else facts._replace(seed_name=row)

    @cached_property
    def parts(self) -> Parts:
        parts: Parts = {}
        titles: dict[str, str] = {}
        for position, entry in enumerate(self.tasks):
            settings = lower_keys(entry) if isinstance(entry, dict) else {"name": entry}
            if str(settings.get("name")).lower() == "suite":
                raise self.mistake("a suite cannot hold another", "tasks")
            given_title = settings.pop("title", None)
            family = task_family(settings, (*self._location, "tasks", position), self._tables)
            title, share = str(given_title or family.name), getattr(family, "target_share", None)
            for row in family.rows():
                name = f"{title} {row}" + (f" {100 * share:g}:{100 * (1 - share):g}" if share else "")
                if parts.setdefault(name, (family, row))[0] is not family:
                    raise self.mistake(f"two tasks are called {name!r}; give one its own `title`", "tasks")
                titles[name] = title
        for name in self.only or ():
            if name not in (known := [*titles.values(), *titles]):
                raise self.mistake(unknown("row or title", name, known), "only")
        return {row: part for row, part in parts.items() if not self.only or {row, titles[row]} & set(self.only)}
