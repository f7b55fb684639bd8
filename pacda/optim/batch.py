"""Run many solvers side by side, so that one pass over the data serves them all.

A solver is a generator. Where it needs a matrix-vector product it writes `result = yield product, vector`,
and otherwise it reads as if it ran alone.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")
Vectors = Sequence[np.ndarray] | np.ndarray
Product = Callable[[Vectors], np.ndarray]
"""Multiplies each vector by one matrix, and returns the results as rows."""
Solver = Generator[tuple[Product, np.ndarray], np.ndarray, T]

WIDTH = 16
"""Solvers that run at once. More would push their histories out of the processor's cache."""


def run_together(solvers: Iterable[Solver[T]]) -> list[T]:
    """The solvers' results, in order. When one finishes, a waiting one takes its place."""
    waiting = enumerate(solvers)
    requests: dict[Product, list[tuple[int, Solver[T], np.ndarray]]] = defaultdict(list)
    results: dict[int, T] = {}
    started = 0

    def resume(index: int, solver: Solver[T], answer: np.ndarray | None) -> None:
        try:
            product, vector = next(solver) if answer is None else solver.send(answer)
        except StopIteration as finished:
            results[index] = finished.value
        else:
            requests[product].append((index, solver, vector))

    while True:
        while started - len(results) < WIDTH and (entry := next(waiting, None)):
            started += 1
            resume(*entry, None)
        if not requests:
            return [results[index] for index in range(started)]
        # Solvers alternate between two products. Serving the longest queue first synchronises them.
        product = max(requests, key=lambda product: len(requests[product]))
        indices, served, vectors = zip(*requests.pop(product), strict=True)
        for index, solver, answer in zip(indices, served, product(vectors), strict=True):
            resume(index, solver, answer)
