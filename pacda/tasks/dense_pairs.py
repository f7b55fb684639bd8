"""Two public tasks with dense features, which are standardised over the pair's two samples."""

from abc import abstractmethod
from pathlib import Path

import numpy as np
from sklearn.preprocessing import StandardScaler, normalize

from pacda.core.problem import Problem
from pacda.io.files import checksum
from pacda.io.readers import read_table
from pacda.tasks.public import DomainPairs
from pacda.tasks.store import DataFile, catalogue
from pacda.tasks.task import Labelled, Task


class _DensePairs(DomainPairs):
    @abstractmethod
    def sample(self, features: np.ndarray, last: np.ndarray) -> Labelled:
        """A domain, from its file's last column and the others."""

    def load_pair(self, paths: list[Path], n_sources: int) -> Task:
        grids = [
            np.column_stack([table.numbers(k) for k in range(len(table.names))]) for table in map(read_table, paths)
        ]
        source, target = (self.sample(grid[:, :-1], grid[:, -1]) for grid in grids)
        scaler = StandardScaler().fit(np.r_[source.X, target.X])
        source, target = (Labelled(scaler.transform(X), y.astype(np.int64)) for X, y in (source, target))
        checksums = dict(zip(("source", "target"), map(checksum, paths), strict=True))
        return Task(Problem.of(*source, target.X), target, "target", checksums, "standardisation")


class Wine(_DensePairs):
    """Red and white wines. A wine is good if its quality is 6 or more."""

    domains = ("red", "white")
    folds_by_row = False

    def pair_files(self, source: str, target: str) -> list[DataFile]:
        return [catalogue()["wine_quality"].files[f"winequality-{colour}.csv"] for colour in (source, target)]

    def sample(self, features: np.ndarray, last: np.ndarray) -> Labelled:
        return Labelled(features, last >= 6)


class OfficeCaltech(_DensePairs):
    """Ten kinds of object, as histograms of SURF descriptors, each scaled to sum to 1."""

    domains = ("amazon", "caltech", "dslr", "webcam")

    def pair_files(self, source: str, target: str) -> list[DataFile]:
        return [catalogue()["office_caltech_surf"].files[f"{domain}_SURF_L10.mat"] for domain in (source, target)]

    def sample(self, features: np.ndarray, last: np.ndarray) -> Labelled:
        return Labelled(normalize(features, "l1"), last - 1)
