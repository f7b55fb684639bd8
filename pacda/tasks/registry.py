"""The tasks that a config can name, and the sweeps and suites that it can make of them."""

import math
import pkgutil
from abc import abstractmethod
from functools import cached_property
from itertools import product

from pydantic import Field, PrivateAttr

from pacda.core.errors import unknown
from pacda.core.settings import Location, OneOrMore, SettingError, lower_keys
from pacda.io.cells import show_number
from pacda.tasks.store import DataFile
from pacda.tasks.task import DataLocations, TableCache, Task, TaskFamily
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
    return _swept_family(kind, {**settings, "name": name}, location, tables or TableCache())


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

    def n_generated(self, row: str) -> int:
        family, own_row = self.parts[row]
        return family.n_generated(own_row)

    def is_drawn(self, row: str) -> bool:
        family, own_row = self.parts[row]
        return super().is_drawn(row) or family.is_drawn(own_row)

    def is_stream(self, row: str) -> bool:
        family, own_row = self.parts[row]
        return family.is_stream(own_row)

    def hands_out_labels(self) -> bool:
        return super().hands_out_labels() or any(family.hands_out_labels() for family, _ in self.parts.values())

    def data_files(self, row: str) -> list[DataFile]:
        family, own_row = self.parts[row]
        return family.data_files(own_row)

    def swept(self, row: str) -> dict[str, float | str]:
        family, own_row = self.parts[row]
        return family.swept(own_row)


class Sweep(Composite):
    """A task with a list in place of a single value, which gives a row for each."""

    _families: list[TaskFamily] = PrivateAttr()
    _lists: dict[str, list[object]] = PrivateAttr()

    @cached_property
    def parts(self) -> Parts:
        # One pair's rows stay together, as the points of one curve.
        rows = dict.fromkeys(row for family in self._families for row in family.rows())
        owners = [(family, set(family.rows())) for family in self._families]
        return {self._name(family, row): (family, row) for row in rows for family, own in owners if row in own}

    def seed_name(self, row: str) -> str:
        family, own_row = self.parts[row]
        return family.seed_name(own_row)  # so that a row has the same data as a config with its value alone

    def swept(self, row: str) -> dict[str, float | str]:
        return super().swept(row) | self._values(self.parts[row][0])

    def recorded(self) -> dict[str, object]:
        return {**self._families[0].recorded(), **self._lists}

    def _values(self, family: TaskFamily) -> dict[str, float | str]:
        values = {key: getattr(family, key) for key in self._lists}
        return {key: value if type(value) in (int, float) else str(value) for key, value in values.items()}

    def _name(self, family: TaskFamily, row: str) -> str:
        shown = {key: v if isinstance(v, str) else show_number(v) for key, v in self._values(family).items()}
        return ", ".join([row, *(f"{key}={value}" for key, value in shown.items())])


def _swept_family(
    kind: type[TaskFamily], settings: dict[str, object], location: Location, tables: TableCache
) -> TaskFamily:
    """A `Sweep` over every combination of the lists that are given for single values, or else a plain `kind`."""
    lists = {
        key: values
        for key, values in settings.items()
        if isinstance(values, list) and values and key in kind.model_fields and takes_one_value(kind.model_fields[key])
    }
    if not lists:
        return kind.of(settings, location, tables)
    if (count := math.prod(map(len, lists.values()))) > _MOST_COMBINATIONS:
        raise SettingError(location, f"{count:,} combinations are more than the limit of {_MOST_COMBINATIONS:,}")
    changes = [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]
    sweep = Sweep(name=str(settings["name"]))
    sweep._families = [kind.of(settings | change, location, tables) for change in changes]
    sweep._lists, sweep._tables = lists, tables
    return sweep


class Suite(Composite):
    """Several kinds of task in one table. The default is the standard suite of docs/autoadapt.md."""

    tasks: OneOrMore[object] = Field(default=_STANDARD_SUITE)
    only: OneOrMore[str] | None = None

    def seed_name(self, row: str) -> str:
        family, own_row = self.parts[row]
        return family.seed_name(own_row) if family.is_stream(own_row) else row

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
