"""Time and peak memory as the rows grow. Each case runs on one core, in a process of its own."""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np
from common import data_paths, machine, verdict
from scipy import sparse
from sklearn.datasets import load_svmlight_files
from sklearn.feature_extraction.text import TfidfTransformer
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from pacda import DALC, AutoAdapt, ReverseSearchCV

GRID = {"B": [1e3, 1e4, 1e5, 1e6], "C": [0.1, 1, 10, 100]}
WORDS, WORDS_A_ROW = 100_000, 50
DENSE_FEATURES = 20


class Problem(NamedTuple):
    model: Any
    source: tuple[Any, np.ndarray]
    target: tuple[Any, np.ndarray]


def reviews(n_rows: int) -> Problem:
    """Books and DVDs against electronics and kitchen. They have 12,051 and 15,626 reviews, so some then repeat."""
    random, samples = np.random.default_rng(0), []
    for products in (("books", "dvd"), ("electronics", "kitchen")):
        names = [f"{product}_{part}.svmlight" for product in products for part in ("train", "test")]
        parts = load_svmlight_files(data_paths("amazon5k", names), n_features=5000)
        counts, labels = sparse.vstack(parts[::2]), np.concatenate(parts[1::2])
        rows = np.resize(random.permutation(len(labels)), n_rows)
        samples.append((TfidfTransformer().fit_transform(counts[rows]), labels[rows]))
    return Problem(ReverseSearchCV(DALC(), GRID, cv=3), *samples)


def sparse_rows(n_rows: int) -> Problem:
    """Words with Zipf's frequencies, which shift between the domains, and labels from a hidden linear rule."""
    random = np.random.default_rng(0)
    rule = random.standard_normal(WORDS)

    def sample(offset: int) -> tuple[Any, np.ndarray]:
        words = np.empty((n_rows, WORDS_A_ROW), np.int32)
        for column in words.T:
            column[:] = offset * (WORDS / offset) ** random.random(n_rows) - 1
        starts = np.arange(0, words.size + 1, WORDS_A_ROW, dtype=np.int32)
        X = sparse.csr_array((np.ones(words.size), words.ravel(), starts), (n_rows, WORDS))
        X.sum_duplicates()
        return X, X @ rule > 0

    return Problem(DALC(B=100), sample(50), sample(100))


def sparse_rows_by_default(n_rows: int) -> Problem:
    return sparse_rows(n_rows)._replace(model=AutoAdapt())


def dense_rows(n_rows: int) -> Problem:
    """Gaussian rows, labelled by a product of two features, which no linear rule can learn."""
    random = np.random.default_rng(0)
    source, target = (random.normal(mean, 1, (n_rows, DENSE_FEATURES)) for mean in (0, 0.2))
    model = DALC(B=100, kernel="rbf", gamma=0.5 / DENSE_FEATURES)
    return Problem(model, *((X, X[:, 0] * X[:, 1] > 0) for X in (source, target)))


def measure(make: Callable[[int], Problem], n_rows: int) -> tuple[float, float, float]:
    """The fit's processor seconds, the peak GiB of the whole process with its data, and the target error."""
    with threadpool_limits(1):
        for size in (500, n_rows):  # the first loads the compiled loops
            model, source, target = make(size)
            start = time.process_time()
            model.fit(*source, X_target=target[0])
            seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak / 2**30, 1 - model.score(*target)


CASES = {
    "few": ("Reverse validation, reviews", reviews, 2000, 2),
    "many": ("Reverse validation, reviews", reviews, 20_000, 2),
    "sparse": (f"One fit, {WORDS_A_ROW} of {WORDS:,} words a row", sparse_rows, 500_000, 4),
    "auto": ("The same, by AutoAdapt", sparse_rows_by_default, 500_000, 4),
    "rbf": (f"One RBF fit, {DENSE_FEATURES} dense features", dense_rows, 100_000, 4),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    table, seconds = [], {}
    for name in parser.parse_args().cases:
        title, make, n_rows, limit = CASES[name]
        with ProcessPoolExecutor(1, get_context("spawn")) as child:
            seconds[name], peak, error = child.submit(measure, make, n_rows).result()
        memory = f"{peak:.2f} {verdict(peak < limit, f'under {limit}')}"
        table.append([title, f"{n_rows:,} + {n_rows:,}", f"{seconds[name]:.1f}", memory, f"{error:.3f}"])

    print(f"DALC and AutoAdapt as the rows grow, on one core of {machine()}\n")
    print(tabulate(table, ["Case", "Rows", "Seconds", "Peak GiB", "Target error"], disable_numparse=True))
    if {"few", "many"} <= seconds.keys():
        growth = seconds["many"] / seconds["few"]
        print(f"\nTen times the reviews take {growth:.1f} times as long {verdict(growth <= 13, 'at most 13')}")


if __name__ == "__main__":
    main()
