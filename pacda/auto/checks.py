"""Signs, visible without target labels, that adapting has gone wrong or cannot work."""

import numpy as np

from pacda.core.problem import Problem
from pacda.optim.spaces import inverse_root, squared_norms
from pacda.shift import calibration

_FAINT = 0.25
_VANISHED, _NEARLY_ALL = 0.2, 0.9
_FEWEST_EXPECTED = 10
_FEWEST_CUES = 50


def nothing_to_transfer(problem: Problem, scores: np.ndarray, seed: int) -> str | None:
    """Why a source-only model with these `scores` can say nothing of the target, if that is so."""
    source, target = scores[problem.source], scores[problem.target]
    labels, weights = problem.one_hot[problem.source], problem.weights[problem.source]
    fit = _correlation(source, labels, weights)
    if fit < 2 * np.linalg.norm(weights) / weights.sum():
        return "even on the source, the labels are predicted no better than by chance"
    # A target with a single class still varies as much as one class does.
    within_classes = calibration.moments(source, weights)[1] * np.sqrt(max(1 - fit**2, 0))
    if calibration.moments(target)[1] < _FAINT * within_classes:
        return "the features that tell the classes apart in the source hardly vary in the target"
    predicted = calibration.on_source(problem, scores).logits(target).argmax(axis=1)
    if np.bincount(predicted).max() < _NEARLY_ALL * len(predicted) and _cues_disagree(problem, seed):
        return "the features that mark a class occur together in the source, but not in the target"
    return None


def _cues_disagree(problem: Problem, seed: int) -> bool:
    """Two halves of the features are scored apart. Only a shared cause, such as the class, makes their scores agree."""
    if problem.rows.shape[1] < _FEWEST_CUES:
        return False
    random, source = np.random.default_rng(seed), problem.rows[problem.source]
    learning, judging = np.array_split(random.permutation(problem.distinct(problem.source)), 2)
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
    vanished = (counts < _VANISHED * expected) & (expected >= _FEWEST_EXPECTED)
    if vanished.any() and counts.max() > _NEARLY_ALL * len(predicted):
        return "nearly the whole target went to one class"
    if np.mean(predicted == started) < counts @ before / len(predicted) ** 2 - 0.1:
        return "its predictions came to contradict those that it started from"
    return None


def labelled_rows_differ(problem: Problem) -> bool:
    """Whether the labelled target rows are far from the others, as when only those went through a scaler."""
    known, others = problem.rows[problem.labelled_target], problem.rows[len(problem.y) :]
    if not known.shape[0] or others.shape[0] < _FEWEST_EXPECTED:
        return False
    mean = others.mean(axis=0)
    variance = squared_norms(others).mean() - mean @ mean
    return bool(np.sum((known.mean(axis=0) - mean) ** 2) > 25 * variance * (1 / known.shape[0] + 1 / others.shape[0]))


def _correlation(U: np.ndarray, V: np.ndarray, weights: np.ndarray | None = None) -> float:
    roots = 1 if weights is None else np.sqrt(weights)[:, None]
    U, V = (roots * (each - np.average(each, axis=0, weights=weights)) for each in (U, V))
    return float(np.sum(U * V) * inverse_root(np.array([np.sum(U**2) * np.sum(V**2)]))[0])
