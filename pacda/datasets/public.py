"""Tasks that are ordered pairs of a public data set's domains."""

import logging
from itertools import permutations
from pathlib import Path
from typing import ClassVar

from pydantic import Field, field_validator

from pacda.datasets.store import Store
from pacda.datasets.task import TaskFamily
from pacda.errors import unknown
from pacda.schema import OneOrMore

logger = logging.getLogger(__name__)


class DomainPairs(TaskFamily):
    domains: ClassVar[tuple[str, ...]]
    pairs: OneOrMore[str] = Field(default=["all"], validate_default=True)

    @classmethod
    def all_pairs(cls) -> list[str]:
        return [f"{source}->{target}" for source, target in permutations(cls.domains, 2)]

    @field_validator("pairs")
    @classmethod
    def _known_pairs(cls, given: list[str]) -> list[str]:
        pairs = ["".join(pair.lower().replace("→", "->").split()) for pair in given]
        if pairs == ["all"]:
            return cls.all_pairs()
        for pair in pairs:
            if pair not in cls.all_pairs():
                raise ValueError(unknown("pair", pair, cls.all_pairs()))
        return list(dict.fromkeys(pairs))

    def rows(self) -> list[str]:
        return self.pairs

    def paths(self, row: str, store: Store) -> list[Path]:
        """The pair's files that are present, in the order of `data_files`."""
        found = [(file, path) for file in self.data_files(row) if (path := store.find(file))]
        for file, path in found:
            if not file.matches(path):
                logger.warning("%s is not the published file; `pacda data fetch %s` replaces it", path, file.dataset)
        return [path for _, path in found]
