"""The source-only ridge model that adapting starts from, in linear or in RBF features."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils import gen_batches

from pacda.core.problem import Problem
from pacda.core.stored import stored
from pacda.shift.calibration import moments
from pacda.shift.ridge import Ridge, Scored

_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
_GAMMAS = (0.5, 2.0, 8.0)
_N_LANDMARKS, _ROWS_A_BATCH = 400, 2000
_ROWS_A_LANDMARK = 5
"""A model file holds its landmarks, so none may be a training row."""
_CLEAR_GAIN, _LEAST_GAIN = 0.7, 0.02


class Start(NamedTuple):
    ridge: Ridge
    penalty: float
    model: Scored
    error: float
    """Cross-validated, on the source."""

    @classmethod
    def tuned(cls, problem: Problem, seed: int) -> "Start":
        """The penalty is one step above the best on the source, since fine detail does not carry over to the target."""
        ridge, tried = Ridge(problem, seed), []
        for penalty in _PENALTIES:
            model = ridge.on_source(penalty)
            residuals = (problem.one_hot - model.scores[: len(problem.y)])[problem.source]
            tried.append((moments(residuals, problem.weights[problem.source])[1], penalty, model))
            if len(tried) > 1 and tried[-1][0] > 0.9995 * tried[-2][0]:
                tried.pop()
                break
        _, penalty, model = tried[max(len(tried) - 2, 0)]
        scores = model.scores[problem.source]
        intercepts = problem.source_shares - moments(scores, problem.weights[problem.source])[0]
        return cls(ridge, penalty, model, problem.source_error(scores + intercepts))


def clearly_lower(error: float, other: float, n_rows: int) -> bool:
    """Whether a gain on the source is too large for chance, and large enough to outlast a shift."""
    return error < _CLEAR_GAIN * other and other - error > max(_LEAST_GAIN, 2 * np.sqrt((error + other) / n_rows))


@stored("Landmarks", "rows gamma whitening")
@dataclass(frozen=True)
class Landmarks:
    """Adds Nyström features of an RBF kernel to dense rows."""

    rows: np.ndarray
    gamma: float
    whitening: np.ndarray

    def extend(self, X: np.ndarray) -> np.ndarray:
        rows = np.pad(X, [(0, 0), (0, len(self.rows))])
        for batch in gen_batches(len(X), _ROWS_A_BATCH):
            rows[batch, X.shape[1] :] = rbf_kernel(X[batch].astype(float), self.rows, gamma=self.gamma) @ self.whitening
        return rows


def with_rbf_features(linear: Start, seed: int) -> tuple[Start, Landmarks | None]:
    """The best start with landmarks, and those, if it is clearly better than `linear`. Otherwise that, and None."""
    problem = linear.ridge.problem
    best: tuple[Start, Landmarks | None] = linear, None
    may_gain = linear.error > _LEAST_GAIN and problem.rows.shape[1] < _N_LANDMARKS  # or they would add little
    centres = _neighbourhood_means(problem, seed) if may_gain else np.empty(0)
    for gamma in _GAMMAS if len(centres) else ():
        values, vectors = linalg.eigh(rbf_kernel(centres, gamma=gamma))
        landmarks = Landmarks(centres, gamma, vectors / np.sqrt(np.maximum(values, 1e-12)) @ vectors.T)
        start = Start.tuned(problem.with_rows(landmarks.extend(problem.rows)), seed)
        if start.error < best[0].error and clearly_lower(
            start.error, linear.error, len(problem.distinct(problem.source))
        ):
            best = start, landmarks
        del start  # or its rows would be held beside the next one's
    return best


def _neighbourhood_means(problem: Problem, seed: int) -> np.ndarray:
    """The means of disjoint sets of near rows, as in microaggregation. No set has two rows of one group."""
    order = np.random.default_rng(seed).permutation(problem.distinct(slice(0, len(problem.domains))))
    rows = problem.rows[order[: 2 * _ROWS_A_LANDMARK * _N_LANDMARKS]].astype(float)
    means: list[np.ndarray] = []
    free, lengths = np.arange(len(rows)), np.sum(rows**2, axis=1)
    while len(free) >= _ROWS_A_LANDMARK and len(means) < _N_LANDMARKS:
        distances = (lengths - rows @ (2 * rows[free[0]]))[free]
        nearest = np.argsort(distances, kind="stable")[:_ROWS_A_LANDMARK]
        means.append(rows[free[nearest]].mean(axis=0))
        free = np.delete(free, nearest)
    return np.array(means)
