"""The target's class shares, estimated without its labels."""

import numpy as np
from scipy import sparse
from scipy.special import softmax
from scipy.stats import wasserstein_distance
from sklearn.preprocessing import normalize

from pacda.core.problem import Problem
from pacda.core.rows import dense
from pacda.core.types import Matrix
from pacda.optim.spaces import inverse_root
from pacda.shift import calibration
from pacda.shift.ridge import Ridge
from pacda.shift.sources import on_simplex

_PENALTY = 2.0
_LEAST = 0.02
"""No class gets less than this part of its share in the source."""
_WEIGHT_OF_SKEW = 0.4
_SHARES_OVER_MOVES = 2
"""How much likelier a change of shares is taken to be than a move of the rows. It was set on generated shifts."""
_WORTH_IN_LABELS = 100
"""How many labelled target rows the estimate is taken to be worth."""


def estimate(problem: Problem, n_counts: int, scores: np.ndarray, seed: int) -> np.ndarray:
    """The shares that explain the target's mean score, under a classifier that avoids the features of one domain.

    `problem` has `n_counts` columns of counts and then numbers. `scores` are those of the best source-only model.
    """
    probe = Ridge(problem.with_rows(_shared_features(problem, n_counts)), seed).on_source(_PENALTY).scores
    shares = floored(problem, _match_means(problem, probe))
    # Means alone cannot tell other shares from an offset along the classes. The scores' shape can.
    if 2 * _misfit(problem, scores, problem.source_shares) < _misfit(problem, scores, shares):
        return problem.source_shares
    return shares


def shrunk(problem: Problem, logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Estimated shares, drawn back to the source's as far as a classifier with these logits cannot identify them.

    The estimate divides the move of the mean score by the distance between the classes. So rows that only moved give it
    an error that grows as the classes overlap. If the classifier explains a share R of the labels' variance, the
    estimate's signal and noise are as R to 1 − R, and it is shrunk by that ratio as in Kelley's formula. The ratio
    counts twice, since a wrong correction also changes more decisions where the classes overlap.
    """
    labels, weights = problem.one_hot[problem.source], problem.weights[problem.source]
    residuals = np.sum((labels - softmax(logits[problem.source], axis=1)) ** 2, axis=1)
    reliability = max(1 - np.average(residuals, weights=weights) / calibration.moments(labels, weights)[1] ** 2, 0)
    signal, noise = _SHARES_OVER_MOVES * reliability**2, (1 - reliability) ** 2
    return problem.source_shares + signal / (signal + noise) * (shares - problem.source_shares)


def refine_by_skew(problem: Problem, scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For two classes on counts. A score is then a sum of many terms, so it is skewed only if one class is rarer."""
    scores, known = scores[:, 1], problem.source_shares[1]

    def source_skew(share: float) -> float:
        return _skew(scores[problem.source], problem.source_weights_at(np.array([1 - share, share])))

    step = min(known, 1 - known) / 2
    slope = (source_skew(known + step) - source_skew(known - step)) / (2 * step)
    if slope > -1:  # the classes overlap too much for their shares to show
        return shares
    by_skew = np.clip(known + (_skew(scores[problem.target]) - source_skew(known)) / slope, 0, 1)
    weight = _WEIGHT_OF_SKEW * problem.n_target / (problem.n_target + 300)
    return floored(problem, (1 - weight) * shares + weight * np.array([1 - by_skew, by_skew]))


def with_target_labels(problem: Problem, shares: np.ndarray) -> np.ndarray:
    counted = problem.one_hot[problem.labelled_target].sum(axis=0)
    return (_WORTH_IN_LABELS * shares + counted) / (_WORTH_IN_LABELS + counted.sum())


def _shared_features(problem: Problem, n_counts: int) -> Matrix:
    """Each column, shrunk by how much the domains differ in it."""
    rows, domains, parts = problem.rows, (problem.source, problem.target), []
    if n_counts:
        counts = rows[:, :n_counts]
        a, b = (((counts[part] != 0).sum(axis=0) + 1) / (part.stop - part.start) for part in domains)
        parts.append(normalize(counts @ sparse.diags_array((4 * a * b / (a + b) ** 2) ** 2)))
    if n_counts < rows.shape[1]:
        numbers = dense(rows[:, n_counts:])
        source, target = (numbers[part] for part in domains)
        gaps = (source.mean(axis=0) - target.mean(axis=0)) * inverse_root((source.var(axis=0) + target.var(axis=0)) / 2)
        parts.append(0.3 * numbers)
        parts[-1] *= np.exp(-2 * gaps**2)  # in place, so that float32 stays
    return sparse.hstack(list(map(sparse.csr_array, parts)), format="csr") if n_counts else parts[0]


def _match_means(problem: Problem, scores: np.ndarray) -> np.ndarray:
    source, target, known = scores[problem.source], scores[problem.target], problem.source_shares
    members = problem.one_hot[problem.source] * problem.weights[problem.source, None]
    class_means = source.T @ members / members.sum(axis=0)
    mean, spread = calibration.moments(source, problem.weights[problem.source])
    apart = calibration.moments(class_means.T, known)[1]
    noise = np.sqrt(max(spread**2 - apart**2, 0) * (1 / len(source) + 1 / len(target)))
    moved = calibration.beyond_noise(target.mean(axis=0) - mean, noise)
    if apart <= 2 * noise or not moved.any():
        return known
    inverted = on_simplex(class_means / apart, (mean + moved) / apart)
    # The inversion magnifies any offset, and more so with more classes. The mean probability does not.
    plain = softmax(calibration.on_source(problem, scores).logits(target), axis=1).mean(axis=0)
    return plain + (inverted - plain) / (len(known) - 1)


def _skew(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    mean, spread = calibration.moments(values, weights)
    return float(np.average((values - mean) ** 3, weights=weights)) / (spread**3 or 1)


def floored(problem: Problem, shares: np.ndarray) -> np.ndarray:
    shares = np.maximum(shares, _LEAST * problem.source_shares)
    return shares / shares.sum()


def _misfit(problem: Problem, scores: np.ndarray, shares: np.ndarray) -> float:
    """How far the shape of the target's scores is from that of the source's at these shares, in their spread."""
    factor, shift = calibration.alignment(problem, scores, shares)
    source, target = scores[problem.source], factor * scores[problem.target] + shift
    weights = problem.source_weights_at(shares)
    distances = [wasserstein_distance(u, v, weights) for u, v in zip(source.T, target.T, strict=True)]
    return float(np.linalg.norm(distances)) / (calibration.moments(source, weights)[1] or 1)
