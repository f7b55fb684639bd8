"""Several kinds of task in one table."""

from pydantic import Field

from pacda.core.errors import unknown
from pacda.core.settings import OneOrMore, lower_keys
from pacda.tasks.composite import Composite, Parts
from pacda.tasks.registry import task_family

_STANDARD: list[object] = [
    "amazon",
    "wine",
    "office_caltech",
    "moons",
    {"name": "amazon5k", "pairs": ["books->books", "kitchen->kitchen"]},
    {"name": "wine", "pairs": ["red->red", "white->white"]},
    {"name": "office_caltech", "pairs": ["caltech->caltech"]},
    *({"name": name, "target_share": share} for name in ("amazon5k", "wine") for share in (0.8, 0.2)),
]


class Suite(Composite):
    """By default, the tasks on which a method has to do no harm."""

    tasks: OneOrMore[object] = Field(default=_STANDARD)
    only: OneOrMore[str] | None = None

    def find_parts(self) -> Parts:
        parts: Parts = {}
        titles: dict[str, str] = {}
        for position, entry in enumerate(self.tasks):
            settings = lower_keys(entry) if isinstance(entry, dict) else {"name": entry}
            if str(settings.get("name")).lower() == "suite":
                raise self.mistake("a suite cannot hold another", "tasks")
            given_title = settings.pop("title", None)
            family = task_family(settings, (*self._location, "tasks", position), self._shelf)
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
