"""From scores to class probabilities, on the source and on a target whose class shares are given."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, logsumexp, softmax

from pacda.core.problem import Problem

_OFFSET_STEPS = 8


class Calibration(NamedTuple):
    """Log-probabilities, up to a constant, are slope·scores + offsets."""

    slope: float
    offsets: np.ndarray

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.slope * scores + self.offsets


def moments(scores: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, float]:
    """The mean row, and the root mean square distance from it."""
    mean = np.average(scores, axis=0, weights=weights)
    return mean, float(np.sqrt(np.average((scores - mean) ** 2, axis=0, weights=weights).sum()))


def on_source(problem: Problem, scores: np.ndarray) -> Calibration:
    return _fitted(problem, scores, problem.source)


def on_labelled_target(problem: Problem, scores: np.ndarray) -> Calibration:
    return _fitted(problem, scores, problem.labelled_target)


def _fitted(problem: Problem, scores: np.ndarray, rows: slice) -> Calibration:
    """The slope with the least log-loss on these labelled rows, and offsets that keep their class shares."""
    scores, weights, n_classes = scores[rows], problem.weights[rows], len(problem.classes)
    doubt = n_classes / (len(scores) + n_classes)  # as Platt's, keeps the slope finite on separable classes
    wanted = (1 - doubt) * problem.one_hot[rows] + doubt / n_classes
    shares, (mean, spread) = np.average(wanted, axis=0, weights=weights), moments(scores, weights)
    if spread < 1e-12:
        return Calibration(0.0, np.log(shares))

    def with_loss(log_slope: float) -> tuple[Calibration, float]:
        slope = np.exp(log_slope) / spread
        offsets = np.log(shares) - slope * mean
        for _ in range(_OFFSET_STEPS):
            predicted = np.average(softmax(slope * scores + offsets, axis=1), axis=0, weights=weights)
            offsets += np.log(shares / (predicted + 1e-12))
        losses = -(wanted * log_softmax(slope * scores + offsets, axis=1)).sum(axis=1)
        return Calibration(float(slope), offsets), float(np.average(losses, weights=weights))

    best = minimize_scalar(lambda x: with_loss(x)[1], bounds=(-3, 4), options={"xatol": 0.02})
    return with_loss(best.x)[0]


def alignment(problem: Problem, scores: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The factor and shift that give the target's scores the mean and spread of the source's at these shares."""
    wanted_mean, wanted_spread = moments(scores[problem.source], problem.source_weights_at(shares))
    mean, spread = moments(scores[problem.target])
    if min(spread, wanted_spread) < 1e-12:
        return 1.0, wanted_mean - mean
    noise = np.sqrt(1 / problem.n_target + 1 / problem.source.stop)
    factor = float(np.exp(beyond_noise(np.log(wanted_spread / spread), noise / np.sqrt(2))))
    return factor, mean + beyond_noise(wanted_mean - mean, noise * spread) - factor * mean


def beyond_noise(gap: np.ndarray, noise: float) -> np.ndarray:
    """A measured gap, shrunk as James and Stein's estimate is: to 0 if sampling alone could have made it."""
    size = np.linalg.norm(gap)
    return gap * (1 - (noise / size) ** 2 if size > noise else 0.0)


def on_target(problem: Problem, scores: np.ndarray, shares: np.ndarray) -> Calibration:
    """Takes out the offset between the domains, and applies Bayes's rule for the target's shares."""
    slope, offsets = on_source(problem, scores)
    factor, shift = alignment(problem, scores, shares) if problem.n_target else (1.0, np.zeros(len(shares)))
    return Calibration(slope * factor, offsets + slope * shift + np.log(shares / problem.source_shares))


def offsets_for_shares(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What to add to a sample's logits so that its mean probabilities are these shares, up to sampling noise."""
    mean = softmax(logits, axis=1).mean(axis=0)
    wanted = mean + beyond_noise(shares - mean, np.sqrt(shares @ (1 - shares) / len(logits)))

    def dual(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        totals = logsumexp(logits + offsets, axis=1, keepdims=True)
        return totals.mean() - wanted @ offsets, np.exp(logits + offsets - totals).mean(axis=0) - wanted

    return minimize(dual, np.zeros(len(shares)), jac=True, method="L-BFGS-B").x
