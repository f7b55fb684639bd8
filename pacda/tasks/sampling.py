"""Random rows of a problem."""

import math

import numpy as np

from pacda.core.errors import UserError
from pacda.core.problem import Problem


def shuffled(n_rows: int) -> np.ndarray:
    """An order that hides how a file was sorted, perhaps by label. It is fixed, so repeats keep the same data."""
    return np.random.default_rng(0).permutation(n_rows)


def subsample(problem: Problem, share: float, most: int | None, seed: int) -> Problem:
    """This share of each source and of the unlabelled target, and at most so many rows of each.

    Under one seed, a larger sample holds a smaller one.
    """
    random = np.random.default_rng([seed, 2])

    def drawn(classes: np.ndarray) -> np.ndarray:
        # Each class is spread evenly over the order, so that any start of it has the classes' shares.
        turn = np.empty(len(classes))
        for rows in (np.flatnonzero(classes == label) for label in np.unique(classes)):
            turn[rows] = random.permutation(len(rows)) / len(rows)
        size = min(math.ceil(share * len(classes)), most or len(classes))
        return np.sort(np.argsort(turn, kind="stable")[:size])

    sources = [np.flatnonzero(problem.domains == k) for k in range(problem.n_sources)]
    if most and most > (largest := max(problem.n_unlabelled, *map(len, sources))):
        raise UserError(f"n_samples is {most:,}, but the largest domain has only {largest:,} rows")
    unlabelled = drawn(np.zeros(problem.n_unlabelled))
    labelled = [*(rows[drawn(problem.y[rows])] for rows in sources), np.arange(problem.source.stop, len(problem.y))]
    smaller = problem.take(np.concatenate(labelled), unlabelled)
    if len(smaller.classes) < len(problem.classes):
        raise UserError(f"{len(smaller.y)} rows are too few to hold the source's {len(problem.classes)} classes")
    return smaller
