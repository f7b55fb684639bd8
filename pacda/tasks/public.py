"""Tasks that are ordered pairs of a public data set's domains."""

from abc import abstractmethod
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from pacda.core.errors import unknown
from pacda.core.settings import OneOrMore
from pacda.tasks import variants
from pacda.tasks.store import DataFile
from pacda.tasks.task import Places, Task, TaskFamily


class DomainPairs(TaskFamily):
    domains: ClassVar[tuple[str, ...]]
    has_test_files: ClassVar[bool] = False
    pools_sources: ClassVar[bool] = False
    """Whether all other domains together can be the source, which is written `rest`."""
    folds_by_row: ClassVar[bool] = True
    """Whether folds are drawn as in the benchmark's papers, which let a row and its copy fall into different ones."""
    pairs: OneOrMore[str] = Field(default=["all"], validate_default=True)
    scored_on: Literal["target"] | None = None
    target_share: float | None = Field(default=None, gt=0, lt=1)

    @abstractmethod
    def pair_files(self, source: str, target: str) -> list[DataFile]:
        """The source's files, the target's, and the test set's if there is one."""

    @abstractmethod
    def load_pair(self, paths: list[Path], n_sources: int) -> Task: ...

    @classmethod
    def all_pairs(cls) -> list[str]:
        return [f"{source}->{target}" for source, target in permutations(cls.domains, 2)]

    @field_validator("pairs")
    @classmethod
    def _known_pairs(cls, given: list[str]) -> list[str]:
        pooled = [f"rest->{domain}" for domain in cls.domains if cls.pools_sources]
        known = [*cls.all_pairs(), *(f"{domain}->{domain}" for domain in cls.domains), *pooled]
        groups, pairs = {"all": cls.all_pairs(), "rest": pooled}, []
        for pair in ("".join(pair.lower().replace("→", "->").split()) for pair in given):
            if pair not in known and not groups.get(pair):
                raise ValueError(unknown("pair", pair, known))
            pairs += groups.get(pair, [pair])
        return list(dict.fromkeys(pairs))

    def sources(self, source: str, target: str) -> list[str]:
        return [domain for domain in self.domains if domain != target] if source == "rest" else [source]

    def rows(self) -> list[str]:
        return self.pairs

    def is_drawn(self, row: str) -> bool:
        return super().is_drawn(row) or bool(self.target_share) or _is_one_domain(row)

    def data_files(self, row: str) -> list[DataFile]:
        return self._files(row, tested=not self.scored_on)

    def load(self, row: str, seed: int, places: Places) -> Task:
        def read(tested: bool) -> Task:
            n_sources = len(self.domains) - 1 if row.startswith("rest->") else 1
            return self.load_pair(places.store.present(self._files(row, tested)), n_sources)

        task = read(tested=not self.scored_on)
        if _is_one_domain(row):
            task = variants.within_source(task, seed)
        if self.target_share:
            target = (task if task.scored_on == "target" else read(tested=False)).evaluation
            task = variants.resampled(task, target, self.target_share, seed)
        return task

    def task(self, row: str, seed: int, places: Places) -> Task:
        task = super().task(row, seed, places)
        groups = np.zeros(len(task.problem.domains), np.uint64) if self.folds_by_row else None
        return replace(task, problem=replace(task.problem, groups=groups))

    def _files(self, row: str, tested: bool) -> list[DataFile]:
        source, target = row.split("->")
        if source == target:  # any pair with this source will do
            target, tested = next(other for other in self.domains if other != source), False
        files = self.pair_files(source, target)
        return files[:-1] if self.has_test_files and not tested else files


def _is_one_domain(row: str) -> bool:
    return len(set(row.split("->"))) == 1
