"""A task whose rows each belong to another task."""

from abc import abstractmethod
from functools import cached_property

from pacda.tasks.store import DataFile
from pacda.tasks.task import Places, Task, TaskFamily

Parts = dict[str, tuple[TaskFamily, str]]
"""Each row's family, and its name there."""


class Composite(TaskFamily):
    @abstractmethod
    def find_parts(self) -> Parts: ...

    @cached_property
    def parts(self) -> Parts:
        return self.find_parts()

    def rows(self) -> list[str]:
        return list(self.parts)

    def load(self, row: str, seed: int, places: Places) -> Task:
        family, own_row = self.parts[row]
        return family.task(own_row, seed, places)

    def n_generated(self, row: str) -> int:
        family, own_row = self.parts[row]
        return family.n_generated(own_row)

    def is_drawn(self, row: str) -> bool:
        family, own_row = self.parts[row]
        return super().is_drawn(row) or family.is_drawn(own_row)

    def hands_out_labels(self) -> bool:
        return super().hands_out_labels() or any(family.hands_out_labels() for family, _ in self.parts.values())

    def data_files(self, row: str) -> list[DataFile]:
        family, own_row = self.parts[row]
        return family.data_files(own_row)

    def swept(self, row: str) -> dict[str, float | str]:
        family, own_row = self.parts[row]
        return family.swept(own_row)
