"""A task made of the user's own files."""

from pathlib import Path

from pacda.datasets.svmlight import read_svmlight
from pacda.datasets.task import Places, Task, TaskFamily
from pacda.files import expand_home


class UserFiles(TaskFamily):
    source: str
    target: str
    test: str | None = None

    def rows(self) -> list[str]:
        return [f"{_stem(self.source)}->{_stem(self.target)}"]

    def seed_name(self, row: str) -> str:
        return self.name  # renaming a file must not change the folds

    def load(self, row: str, seed: int, places: Places) -> Task:
        names = [self.source, self.target, *([self.test] if self.test else [])]
        return Task.of_samples(*read_svmlight([places.folder / expand_home(name) for name in names]))


def _stem(name: str) -> str:
    return Path(name.removesuffix(".gz")).stem
