"""The Amazon reviews of Blitzer et al.: four kinds of product, and so twelve ordered pairs."""

import logging
from dataclasses import replace
from itertools import permutations
from pathlib import Path

from pydantic import field_validator
from sklearn.feature_extraction.text import TfidfTransformer

from pacda.datasets.store import DataFile, Store, catalogue
from pacda.datasets.svmlight import read_svmlight
from pacda.datasets.task import Places, Task, TaskFamily
from pacda.domains import canonical, stack
from pacda.errors import unknown
from pacda.schema import OneOrMore

logger = logging.getLogger(__name__)
DOMAINS = ("books", "dvd", "electronics", "kitchen")
PAIRS = [f"{source}->{target}" for source, target in permutations(DOMAINS, 2)]


class ReviewPairs(TaskFamily):
    pairs: OneOrMore[str] = PAIRS

    @field_validator("pairs")
    @classmethod
    def _known_pairs(cls, given: list[str]) -> list[str]:
        pairs = ["".join(pair.lower().replace("→", "->").split()) for pair in given]
        for pair in pairs:
            if pair not in PAIRS:
                raise ValueError(unknown("pair", pair, PAIRS))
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


class Amazon(ReviewPairs):
    """The paper's files, in which each pair has its own tf-idf features."""

    def data_files(self, row: str) -> list[DataFile]:
        files, stem = catalogue()["amazon"].files, row.replace("->", ".")
        return [files[f"{stem}_{part}.svmlight"] for part in ("source", "target", "test")]

    def load(self, row: str, seed: int, places: Places) -> Task:
        task = Task.of_samples(*read_svmlight(self.paths(row, places.store)))
        return replace(task, fitted_features="vocabulary and tf-idf")


class Amazon5k(ReviewPairs):
    """Counts of 5,000 terms, turned into tf-idf."""

    def data_files(self, row: str) -> list[DataFile]:
        files, (source, target) = catalogue()["amazon5k"].files, row.split("->")
        return [files[f"{stem}.svmlight"] for stem in (f"{source}_train", f"{target}_train", f"{target}_test")]

    def load(self, row: str, seed: int, places: Places) -> Task:
        samples = read_svmlight(self.paths(row, places.store))
        tfidf = TfidfTransformer().fit(stack([sample.X for sample in samples[:2]]))
        task = Task.of_samples(*(replace(sample, X=canonical(tfidf.transform(sample.X))) for sample in samples))
        return replace(task, fitted_features="vocabulary and tf-idf")
