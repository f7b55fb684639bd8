"""Tasks that are ordered pairs of a public data set's domains.

Target labels may be read to build a task, as `target_share` does, but they never reach a learner.
"""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler, normalize

from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.core.rows import canonical
from pacda.core.settings import OneOrMore
from pacda.io.files import checksum
from pacda.io.readers import read_table
from pacda.tasks.domains import Pairs
from pacda.tasks.store import DataFile, catalogue
from pacda.tasks.task import DataLocations, Labelled, RowFacts, Task, TaskFamily
from pacda.tasks.user_files import by_role, task_of_files


class DomainPairs(TaskFamily):
    """A subclass names its data set, its domains and their files, and turns a pair's files into a task."""

    dataset: ClassVar[str]
    domains: ClassVar[tuple[str, ...]]
    domain_files: ClassVar[tuple[str, ...]]
    """The names of a domain's files, in terms of {domain}, its {role} in the pair, {source} and {target}."""
    test_files: ClassVar[tuple[str, ...]] = ()
    pools_sources: ClassVar[bool] = False
    """Whether all other domains together can be the source, which is written `rest`."""
    folds_by_row: ClassVar[bool] = True
    """Whether folds are drawn as in the benchmark's papers, which let a row and its copy fall into different ones."""
    pairs: OneOrMore[str] = Field(default=["all"], validate_default=True)
    scored_on: Literal["target"] | None = None
    target_share: float | None = Field(default=None, gt=0, lt=1)

    @abstractmethod
    def load_pair(self, paths: list[Path], n_sources: int) -> Task:
        """From the files of the sources, then of the target, and then any test file."""

    @classmethod
    def known_pairs(cls) -> Pairs:
        return Pairs(cls.domains, cls.pools_sources, alone=True)

    @classmethod
    def all_pairs(cls) -> list[str]:
        return cls.known_pairs().groups["all"]

    @field_validator("pairs")
    @classmethod
    def _expanded(cls, given: list[str]) -> list[str]:
        return cls.known_pairs().choose(given)

    def rows(self) -> list[str]:
        return self.pairs

    def row_facts(self, row: str) -> RowFacts:
        facts = super().row_facts(row)
        return facts._replace(is_drawn=facts.is_drawn or _is_one_domain(row))

    def data_files(self, row: str) -> list[DataFile]:
        return self._files(row, tested=not self.scored_on)

    def load(self, row: str, seed: int, locations: DataLocations) -> Task:
        def read(tested: bool) -> Task:
            n_sources = len(self.known_pairs().members[row]) - 1
            return self.load_pair(locations.store.present(self._files(row, tested)), n_sources)

        task = read(tested=not self.scored_on)
        if _is_one_domain(row):
            task = _within_source(task, seed)
        if self.target_share:
            target = (task if task.scored_on == "target" else read(tested=False)).evaluation
            task = _resampled(task, target, self.target_share, seed)
        return task

    def task(self, row: str, seed: int, locations: DataLocations) -> Task:
        task = super().task(row, seed, locations)
        groups = np.zeros(len(task.problem.domains), np.uint64) if self.folds_by_row else None
        return replace(task, problem=replace(task.problem, groups=groups))

    def _files(self, row: str, tested: bool) -> list[DataFile]:
        *sources, target = self.known_pairs().members[row]
        if sources == [target]:  # only the source is used, so any pair with it will do
            target, tested = next(other for other in self.domains if other != target), False
        roles = [*(("source", source) for source in sources), ("target", target)]
        pair = {"source": sources[0], "target": target}
        names = [name.format(role=role, domain=domain, **pair) for role, domain in roles for name in self.domain_files]
        names += [name.format(**pair) for name in self.test_files if tested]
        return [catalogue()[self.dataset].files[name] for name in names]


def _is_one_domain(row: str) -> bool:
    return len(set(row.split("->"))) == 1


def _within_source(task: Task, seed: int) -> Task:
    """No shift at all: one random half of the source is the target."""
    first, second = np.array_split(np.random.default_rng(seed).permutation(len(task.source.y)), 2)
    target = task.source.take(second)
    problem = Problem.of(*task.source.take(first), target.X, feature_info=task.problem.feature_info)
    return replace(task, problem=problem, evaluation=target, scored_on="target")


def _resampled(task: Task, target: Labelled, share: float, seed: int) -> Task:
    """Drop as few rows of the target, and of the test set, as give the second class this share."""
    random = np.random.default_rng(seed)

    def at_share(sample: Labelled) -> Labelled:
        if sample.y.max() != 1:
            raise UserError("target_share needs a task with two classes")
        shares = 1 - share, share
        by_class = [random.permutation(np.flatnonzero(sample.y == label)) for label in (0, 1)]
        total = min(len(rows) / part for rows, part in zip(by_class, shares, strict=True))
        kept = [rows[: round(total * part)] for rows, part in zip(by_class, shares, strict=True)]
        return sample.take(np.sort(np.concatenate(kept)))

    target = at_share(target)
    sources = task.problem.domains[task.problem.source]
    problem = Problem.of(*task.source, target.X, sources, feature_info=task.problem.feature_info)
    evaluation = target if task.scored_on == "target" else at_share(task.evaluation)
    return replace(task, problem=problem, evaluation=evaluation)


class ReviewPairs(DomainPairs):
    """The Amazon reviews of Blitzer et al.: four kinds of product, and so twelve ordered pairs."""

    domains = ("books", "dvd", "electronics", "kitchen")


class Amazon(ReviewPairs):
    """The paper's files, in which each pair has its own tf-idf features."""

    dataset = "amazon"
    domain_files, test_files = ("{source}.{target}_{role}.svmlight",), ("{source}.{target}_test.svmlight",)

    def load_pair(self, paths: list[Path], n_sources: int) -> Task:
        return replace(task_of_files(paths), fitted_features="vocabulary and tf-idf")


class Amazon5k(ReviewPairs):
    """Counts of 5,000 terms, turned into tf-idf."""

    dataset, pools_sources = "amazon5k", True
    domain_files, test_files = ("{domain}_train.svmlight",), ("{target}_test.svmlight",)

    def load_pair(self, paths: list[Path], n_sources: int) -> Task:
        task = task_of_files(paths, n_sources=n_sources)
        tfidf = TfidfTransformer().fit(task.problem.rows)
        problem = task.problem.mapped(lambda rows: canonical(tfidf.transform(rows)))
        evaluation = task.evaluation._replace(X=canonical(tfidf.transform(task.evaluation.X)))
        return replace(task, problem=problem, evaluation=evaluation, fitted_features="vocabulary and tf-idf")


class _DensePairs(DomainPairs):
    """Dense features, which are standardised over the pair's two samples."""

    @abstractmethod
    def sample(self, features: np.ndarray, last: np.ndarray) -> Labelled:
        """A domain, from its file's last column and the others."""

    def load_pair(self, paths: list[Path], n_sources: int) -> Task:
        tables = map(read_table, paths)
        grids = [np.column_stack([table.numbers(k) for k in range(len(table.names))]) for table in tables]
        source, target = (self.sample(grid[:, :-1], grid[:, -1]) for grid in grids)
        scaler = StandardScaler().fit(np.r_[source.X, target.X])
        source, target = (Labelled(scaler.transform(X), y.astype(np.int64)) for X, y in (source, target))
        checksums = by_role(map(checksum, paths), 1)
        return Task(Problem.of(*source, target.X), target, "target", checksums, "standardisation")


class Wine(_DensePairs):
    """Red and white wines. A wine is good if its quality is 6 or more."""

    dataset, domains, domain_files = "wine_quality", ("red", "white"), ("winequality-{domain}.csv",)
    folds_by_row = False

    def sample(self, features: np.ndarray, last: np.ndarray) -> Labelled:
        return Labelled(features, last >= 6)


class OfficeCaltech(_DensePairs):
    """Ten kinds of object, as histograms of SURF descriptors, each scaled to sum to 1."""

    dataset, domains = "office_caltech_surf", ("amazon", "caltech", "dslr", "webcam")
    domain_files = ("{domain}_SURF_L10.mat",)

    def sample(self, features: np.ndarray, last: np.ndarray) -> Labelled:
        return Labelled(normalize(features, "l1"), last - 1)
