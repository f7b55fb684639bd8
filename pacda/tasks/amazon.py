"""The Amazon reviews of Blitzer et al.: four kinds of product, and so twelve ordered pairs."""

from dataclasses import replace
from pathlib import Path

from sklearn.feature_extraction.text import TfidfTransformer

from pacda.core.rows import canonical
from pacda.tasks.public import DomainPairs
from pacda.tasks.store import DataFile, catalogue
from pacda.tasks.task import Task
from pacda.tasks.user_files import task_of_files


class ReviewPairs(DomainPairs):
    domains = ("books", "dvd", "electronics", "kitchen")
    has_test_files = True


class Amazon(ReviewPairs):
    """The paper's files, in which each pair has its own tf-idf features."""

    def pair_files(self, source: str, target: str) -> list[DataFile]:
        files = catalogue()["amazon"].files
        return [files[f"{source}.{target}_{part}.svmlight"] for part in ("source", "target", "test")]

    def load_pair(self, paths: list[Path], n_sources: int) -> Task:
        return replace(task_of_files(paths), fitted_features="vocabulary and tf-idf")


class Amazon5k(ReviewPairs):
    """Counts of 5,000 terms, turned into tf-idf."""

    pools_sources = True

    def pair_files(self, source: str, target: str) -> list[DataFile]:
        stems = [*(f"{domain}_train" for domain in (*self.sources(source, target), target)), f"{target}_test"]
        return [catalogue()["amazon5k"].files[f"{stem}.svmlight"] for stem in stems]

    def load_pair(self, paths: list[Path], n_sources: int) -> Task:
        task = task_of_files(paths, n_sources=n_sources)
        tfidf = TfidfTransformer().fit(task.problem.rows)
        problem = task.problem.mapped(lambda rows: canonical(tfidf.transform(rows)))
        evaluation = task.evaluation._replace(X=canonical(tfidf.transform(task.evaluation.X)))
        return replace(task, problem=problem, evaluation=evaluation, fitted_features="vocabulary and tf-idf")
