"""The Amazon reviews of Blitzer et al.: four kinds of product, and so twelve ordered pairs."""

from dataclasses import replace

from sklearn.feature_extraction.text import TfidfTransformer

from pacda.datasets.public import DomainPairs
from pacda.datasets.store import DataFile, catalogue
from pacda.datasets.task import Labelled, Places, Task
from pacda.datasets.user_files import task_of_files
from pacda.domains import canonical, stack


class ReviewPairs(DomainPairs):
    domains = ("books", "dvd", "electronics", "kitchen")


class Amazon(ReviewPairs):
    """The paper's files, in which each pair has its own tf-idf features."""

    def data_files(self, row: str) -> list[DataFile]:
        files, stem = catalogue()["amazon"].files, row.replace("->", ".")
        return [files[f"{stem}_{part}.svmlight"] for part in ("source", "target", "test")]

    def load(self, row: str, seed: int, places: Places) -> Task:
        return replace(task_of_files(self.paths(row, places.store)), fitted_features="vocabulary and tf-idf")


class Amazon5k(Amazon):
    """Counts of 5,000 terms, turned into tf-idf."""

    def data_files(self, row: str) -> list[DataFile]:
        files, (source, target) = catalogue()["amazon5k"].files, row.split("->")
        return [files[f"{stem}.svmlight"] for stem in (f"{source}_train", f"{target}_train", f"{target}_test")]

    def load(self, row: str, seed: int, places: Places) -> Task:
        task = super().load(row, seed, places)
        tfidf = TfidfTransformer().fit(stack([task.source.X, task.target]))
        source, evaluation = (Labelled(canonical(tfidf.transform(X)), y) for X, y in (task.source, task.evaluation))
        return replace(task, source=source, target=canonical(tfidf.transform(task.target)), evaluation=evaluation)
