"""How far the unlabelled target justifies leaving the source-only model. Each measure runs from 0 to 1.

Self-training can only find classes that show in unlabelled rows: as many features that occur together, which is the
assumption of co-training, or as a gap between clusters. Elsewhere it follows whatever else varies most.
"""

from typing import NamedTuple

import numpy as np

from pacda.auto.basis import Basis
from pacda.core.problem import Problem
from pacda.core.rows import times
from pacda.optim.spaces import inverse_root
from pacda.shift import calibration

# For each measure, the value at which it is no evidence, and that at which it is full evidence.
_INFORMEDNESS = 0.25, 0.5
_CUES = 20, 50
_BESIDE_NUMBERS = 0.5, 1
_AGREEMENT = 0.1, 0.35
_NEAR_BOUNDARY = 0.08, 0.05
_EXPLAINED = 0.6, 0.9
_N_SPLITS = 8


class Halves(NamedTuple):
    """What random halves of the features show, when each is scored on its own."""

    are_independent: float
    """Whether the classes are marked by so many features that each half has cues of its own."""
    agree: float
    """Whether the halves' scores, which only a shared cause makes agree, do so in the target as in the source."""

    @classmethod
    def of(cls, basis: Basis) -> "Halves":
        """Beside a text, one number outweighs any word. So counts are judged alone, as far as they set the scores."""
        problem, coef, n_counts = basis.without_topics(), basis.start.model.coef, basis.n_counts
        if not 0 < n_counts < problem.rows.shape[1]:
            return cls._of_all(problem, basis.seed)
        found = cls._of_all(problem.with_rows(problem.rows[:, :n_counts]), basis.seed)
        rows, numbers = basis.problem.rows[problem.source], slice(n_counts, problem.rows.shape[1])
        from_numbers = rows[:, numbers] @ coef[:, numbers].T
        own, other = (calibration.moments(scores)[1] for scores in (rows @ coef.T - from_numbers, from_numbers))
        return found._replace(
            are_independent=found.are_independent * _ramp(own / (other or own or 1), *_BESIDE_NUMBERS)
        )

    @classmethod
    def _of_all(cls, problem: Problem, seed: int) -> "Halves":
        random, rows = np.random.default_rng(seed), problem.rows
        learning, judging = np.array_split(random.permutation(problem.distinct(problem.source)), 2)
        labels, weights = problem.one_hot[learning], problem.weights[learning, None] + 1e-12
        cues = ((weights * (labels - np.average(labels, axis=0, weights=weights[:, 0]))).T @ rows[learning]).T
        strengths = np.sum(cues**2, axis=1)
        n_cues = strengths.sum() ** 2 / (np.sum(strengths**2) or 1)  # the effective number, as Kish counts a sample
        if not (are_independent := _ramp(n_cues, *_CUES)) or not problem.n_target:
            return cls(are_independent, 0.0)
        splits = random.random((_N_SPLITS, len(cues), 1)) < 0.5
        on_source, on_target = (
            np.mean([_correlation(times(sample, cues * half), times(sample, cues * ~half)) for half in splits])
            for sample in (rows[judging], rows[problem.target])
        )
        return cls(are_independent, _ramp(float(on_target / max(on_source, 2 / np.sqrt(len(judging)))), *_AGREEMENT))


def informedness(problem: Problem, logits: np.ndarray) -> float:
    """Whether pseudo-labels would be right well above chance, by Youden's J. A rare class counts as much as any."""
    n_classes, right = len(problem.classes), logits[problem.source].argmax(axis=1) == problem.y[problem.source]
    balanced_accuracy = np.average(right, weights=problem.source_weights_at(np.ones(n_classes)))
    return _ramp((n_classes * balanced_accuracy - 1) / (n_classes - 1), *_INFORMEDNESS)


def beats_chance(problem: Problem, scores: np.ndarray) -> bool:
    rows = problem.distinct(problem.source)
    weights = problem.weights[rows]
    return _correlation(scores[rows], problem.one_hot[rows], weights) > 2 * np.linalg.norm(weights) / weights.sum()


def gap(logits: np.ndarray, weights: np.ndarray | None = None, y: np.ndarray | None = None) -> float:
    """Whether few rows lead by under a quarter of the mean lead. Of one bell curve cut in half, 0.16 do.

    With labels, so does any row on the wrong side. Discrete columns leave gaps too, but not between the classes.
    """
    leads = np.diff(np.sort(logits, axis=1)[:, -2:], axis=1)[:, 0]
    is_near = leads <= np.average(leads, weights=weights) / 4
    is_wrong = False if y is None else logits.argmax(axis=1) != y
    return _ramp(np.average(is_near | is_wrong, weights=weights), *_NEAR_BOUNDARY)


def label_shift(problem: Problem, scores: np.ndarray, shares: np.ndarray) -> float:
    """Whether these class shares explain the move of the mean row, and the change in the scores' spread."""
    usual, shifted = problem.weights[problem.source], problem.source_weights_at(shares)
    source, mean = problem.rows[problem.source], problem.rows[problem.target].mean(axis=0)
    moved, unexplained = (np.sum((mean - weights @ source / weights.sum()) ** 2) for weights in (usual, shifted))
    spread = calibration.moments(scores[problem.target])[1]
    before, after = (abs(spread - calibration.moments(scores[problem.source], each)[1]) for each in (usual, shifted))
    return _ramp(1 - unexplained / moved, *_EXPLAINED) if moved and after < before else 0.0


def _ramp(value: float, none: float, full: float) -> float:
    return float(np.clip((value - none) / (full - none), 0, 1))


def _correlation(U: np.ndarray, V: np.ndarray, weights: np.ndarray | None = None) -> float:
    roots = 1 if weights is None else np.sqrt(weights)[:, None]
    U, V = (roots * (each - np.average(each, axis=0, weights=weights)) for each in (U, V))
    return float(np.sum(U * V) * inverse_root(np.array([np.sum(U**2) * np.sum(V**2)]))[0])
