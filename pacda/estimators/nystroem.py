"""Nyström features, which stand in for a kernel where its Gram matrix would be too large."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pacda.core.types import Matrix
from pacda.estimators.kernels import Kernel
from pacda.optim import spaces

logger = logging.getLogger(__name__)

_FEWEST_LANDMARKS, _MOST_LANDMARKS = 500, 2000
_RANK_TOLERANCE = 1e-8  # rows other than the landmarks would magnify the rounding in weaker directions


def needs_landmarks(kernel: Kernel, rows: Matrix) -> bool:
    return not kernel.is_linear and rows.shape[0] > spaces.MOST_GRAM_ROWS


@contextmanager
def notices_as_warnings() -> Iterator[None]:
    """For a worker, whose log nobody reads, but whose warnings reach the record."""

    def warn(record: logging.LogRecord) -> bool:
        warnings.warn(record.getMessage(), stacklevel=1)
        return False

    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(warn)
    try:
        yield
    finally:
        logger.removeFilter(warn)
        logger.setLevel(level)


class Nystroem:
    """An orthonormal basis of the span of k(l, ·), over `landmarks` l that are drawn from the rows.

    Weights on the rows' `features` stand for one function Σ α_l·k(l, ·), with the same outputs and the same norm.
    So the search is confined, but the model that it finds is exactly one of the kernel's.
    """

    def __init__(self, kernel: Kernel, rows: Matrix) -> None:
        n_rows, limit = rows.shape[0], spaces.MOST_GRAM_ROWS
        # The features take no more room than the largest Gram matrix, until too few landmarks would be left.
        count = min(max(limit**2 // n_rows, _FEWEST_LANDMARKS), _MOST_LANDMARKS, n_rows)
        logger.info("Past %s rows a kernel is approximated: Nyström features on %s of them", f"{limit:,}", f"{count:,}")
        self.landmarks = rows[np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False))]
        factored = spaces.FactoredGram(kernel.gram(self.landmarks, self.landmarks), _RANK_TOLERANCE)
        self._basis = factored.dual_coefficients(np.eye(factored.size))
        self.features = kernel.outputs(rows, self.landmarks, self._basis)

    def dual_coefficients(self, weights: np.ndarray) -> np.ndarray:
        """An α over the landmarks for each row of `weights`."""
        return weights @ self._basis
