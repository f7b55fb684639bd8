"""Several kinds of task in one table."""

from functools import cached_property
from typing import Any

from pydantic import Field, field_validator

from pacda.core.settings import OneOrMore
from pacda.tasks.registry import task_family
from pacda.tasks.store import DataFile
from pacda.tasks.task import Places, Task, TaskFamily

_STANDARD = [
    "amazon",
    "wine",
    "office_caltech",
    "moons",
    {"name": "amazon5k", "pairs": ["books->books", "kitchen->kitchen"]},
    {"name": "wine", "pairs": ["red->red", "white->white"]},
    {"name": "office_caltech", "pairs": ["caltech->caltech"]},
    *({"name": name, "target_share": share} for name in ("amazon5k", "wine") for share in (0.8, 0.2)),
]


class Suite(TaskFamily):
    """By default, the tasks on which a method has to do no harm."""

    tasks: OneOrMore[Any] = Field(default=_STANDARD)

    @field_validator("tasks")
    @classmethod
    def _known_tasks(cls, given: list[object]) -> list[object]:
        _by_row(given)
        return given

    @cached_property
    def _parts(self) -> dict[str, tuple[TaskFamily, str]]:
        return _by_row(self.tasks)

    def rows(self) -> list[str]:
        return list(self._parts)

    def load(self, row: str, seed: int, places: Places) -> Task:
        family, own_row = self._parts[row]
        return family.task(own_row, seed, places)

    def n_generated(self, row: str) -> int:
        family, own_row = self._parts[row]
        return family.n_generated(own_row)

    def is_drawn(self, row: str) -> bool:
        family, own_row = self._parts[row]
        return super().is_drawn(row) or family.is_drawn(own_row)

    def data_files(self, row: str) -> list[DataFile]:
        family, own_row = self._parts[row]
        return family.data_files(own_row)


def _by_row(given: list[object]) -> dict[str, tuple[TaskFamily, str]]:
    parts: dict[str, tuple[TaskFamily, str]] = {}
    for entry in given:
        names = (
            [value for key, value in entry.items() if str(key).lower() == "name"]
            if isinstance(entry, dict)
            else [entry]
        )
        if "suite" in (str(name).lower() for name in names):
            raise ValueError("a suite cannot hold another")
        family = task_family(entry)
        share = getattr(family, "target_share", None)
        for row in family.rows():
            name = f"{family.name} {row}" + (f" {100 * share:g}:{100 * (1 - share):g}" if share else "")
            if parts.setdefault(name, (family, row))[0] is not family:
                raise ValueError(f"two tasks are called {name!r}")
    return parts
