"""Signs, visible without target labels, that adapting has gone wrong or cannot work."""

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from pacda.auto.calibration import moments
from pacda.auto.problem import Problem
from pacda.auto.ridge import Scored
from pacda.optim.spaces import inverse_root

_FAINT = 0.25
_VANISHED = 0.2
_FEWEST_EXPECTED = 10
_FEWEST_CUES = 50


class AdaptationWarning(UserWarning):
    """AutoAdapt has a reason to doubt its model."""


def nothing_to_transfer(problem: Problem, model: Scored) -> str | None:
    """Why the source-only `model` can say nothing of the target, if that is so."""
    y, scores = problem.y[problem.source], model.scores[problem.source]
    # Centred scores, so that a rare class is predicted at all.
    recall = balanced_accuracy_score(y, (scores - scores.mean(axis=0)).argmax(axis=1))
    chance, sizes = 1 / len(problem.classes), np.bincount(y)
    if recall < chance + 2 * chance * np.sqrt(chance * (1 - chance) * np.sum(1 / sizes)):
        return f"even on the source, the labels are predicted no better than by chance (mean recall {recall:.2f})"
    if problem.n_target and moments(model.scores[problem.target])[1] < _FAINT * moments(scores)[1]:
        return "the features that tell the classes apart in the source hardly vary in the target"
    return None


def cues_disagree(problem: Problem, seed: int) -> bool:
    """Whether the features that go with a class occur together in the source, but not in the target.

    Two halves of the features are scored apart. Only a shared cause, such as the class, makes their scores agree.
    """
    if problem.rows.shape[1] < _FEWEST_CUES:
        return False
    random, source = np.random.default_rng(seed), problem.rows[problem.source]
    learning, judging = np.array_split(random.permutation(source.shape[0]), 2)
    labels = problem.one_hot[learning] - problem.one_hot[learning].mean(axis=0)
    cues = (labels.T @ source[learning]).T
    samples, agreement = (source[judging], problem.rows[problem.target]), np.zeros(2)
    for half in (splits := random.random((8, len(cues), 1)) < 0.5):
        agreement += [_correlation(rows @ (cues * half), rows @ (cues * ~half)) / len(splits) for rows in samples]
    source_noise, target_noise = (2 / np.sqrt(rows.shape[0]) for rows in samples)
    return bool(agreement[1] + target_noise < _FAINT * (agreement[0] - source_noise))


def collapse(predicted: np.ndarray, started: np.ndarray, shares: np.ndarray) -> str | None:
    """What is wrong with the adapted predictions, given those that adapting `started` from."""
    counts, before = (np.bincount(each, minlength=len(shares)) for each in (predicted, started))
    expected = np.minimum(shares * len(predicted), before)
    if np.any((counts < _VANISHED * expected) & (expected >= _FEWEST_EXPECTED)) and counts.max() > 0.9 * len(predicted):
        return "nearly the whole target went to one class"
    if np.mean(predicted == started) < counts @ before / len(predicted) ** 2 - 0.1:
        return "its predictions came to contradict those that it started from"
    return None


def _correlation(U: np.ndarray, V: np.ndarray) -> float:
    U, V = U - U.mean(axis=0), V - V.mean(axis=0)
    return float(np.sum(U * V) * inverse_root(np.array([np.sum(U**2) * np.sum(V**2)]))[0])
