"""From scores to class probabilities on either domain, and the target's class shares, which those depend on."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import wasserstein_distance
from sklearn.preprocessing import normalize

from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.core.rows import dense
from pacda.core.types import Matrix
from pacda.optim.spaces import inverse_root
from pacda.shift.density_ratio import on_simplex
from pacda.shift.ridge import Ridge

_OFFSET_STEPS, _MANY_ROWS = 8, 20_000

# The estimate of class shares. These were set on AutoAdapt's development tasks, which docs/autoadapt.md lists.
_PENALTY = 2.0  # of the ridge model whose mean score is matched
_LEAST_SHARE = 0.02  # no class gets less than this part of its share in the source
_SKEW_WEIGHT, _SKEW_ROWS = 0.4, 300  # the most that the skew counts, and the target rows at which it counts half that
_SHARES_OVER_MOVES = 2  # the prior odds of a change of shares to a move of the rows; set on the generated shifts
_EM_STEPS = 4  # run to convergence, any offset between the domains would drive the class shares to an extreme
_CONFIRMED = 0.75  # EM's shares must cut the misfit below this ratio, and the scores must keep this much spread
_WORTH_IN_LABELS = 100  # the estimate counts as much as this many labelled target rows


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
    return platt(*(each[problem.source] for each in (scores, problem.one_hot, problem.weights)))


def on_labelled_target(problem: Problem, scores: np.ndarray) -> Calibration:
    return platt(*(each[problem.labelled_target] for each in (scores, problem.one_hot, problem.weights)))


def platt(scores: np.ndarray, one_hot: np.ndarray, weights: np.ndarray | None = None) -> Calibration:
    """Platt's scaling: the slope with the least log-loss on these labels, and offsets that keep their class shares."""
    if len(scores) > _MANY_ROWS:  # NumPy is slow along short rows
        scores, one_hot = map(np.asfortranarray, (scores, one_hot))
    n_classes = one_hot.shape[1]
    smoothing = n_classes / (len(scores) + n_classes)  # keeps the slope finite on separable classes
    wanted = (1 - smoothing) * one_hot + smoothing / n_classes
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


def _alignment(problem: Problem, scores: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """The factor and shift that give the target's scores the mean and spread of the source's at these shares."""
    wanted_mean, wanted_spread = moments(scores[problem.source], problem.source_weights_at(shares))
    mean, spread = moments(scores[problem.target])
    if min(spread, wanted_spread) < 1e-12:
        return 1.0, wanted_mean - mean
    noise = np.sqrt(1 / problem.n_target + 1 / problem.source.stop)
    factor = float(np.exp(_beyond_noise(np.log(wanted_spread / spread), noise / np.sqrt(2))))
    return factor, mean + _beyond_noise(wanted_mean - mean, noise * spread) - factor * mean


def _beyond_noise(gap: np.ndarray, noise: float) -> np.ndarray:
    """A measured gap, shrunk as James and Stein's estimate is: to 0 if sampling alone could have made it."""
    size = np.linalg.norm(gap)
    return gap * (1 - (noise / size) ** 2 if size > noise else 0.0)


def on_target(problem: Problem, scores: np.ndarray, shares: np.ndarray) -> Calibration:
    """Takes out the offset between the domains, and applies Bayes's rule for the target's shares."""
    slope, offsets = on_source(problem, scores)
    factor, shift = _alignment(problem, scores, shares) if problem.n_target else (1.0, np.zeros(len(shares)))
    return Calibration(slope * factor, offsets + slope * shift + np.log(shares / problem.source_shares))


def offsets_for_shares(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What to add to a sample's logits so that its mean probabilities are these shares, up to sampling noise."""
    mean = softmax(logits, axis=1).mean(axis=0)
    wanted = mean + _beyond_noise(shares - mean, np.sqrt(shares @ (1 - shares) / len(logits)))

    def dual(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        totals = logsumexp(logits + offsets, axis=1, keepdims=True)
        return totals.mean() - wanted @ offsets, np.exp(logits + offsets - totals).mean(axis=0) - wanted

    return minimize(dual, np.zeros(len(shares)), jac=True, method="L-BFGS-B").x


def stated_shares(given: Any, problem: Problem, classes: np.ndarray) -> np.ndarray:
    """A user's `target_shares`, in the order of the classes and with a sum of 1. None means the source's."""
    if given is None or (isinstance(given, str) and given == "source"):
        return problem.source_shares
    if hasattr(given, "items"):  # a mapping or a Series
        given = dict(given.items())
        by_text = {str(label): share for label, share in given.items()}
        given = [given.get(label, by_text.get(str(label))) for label in classes.tolist()] * (len(given) == len(classes))
    try:
        shares = np.array(given, dtype=float)
    except (TypeError, ValueError):
        shares = np.empty(0)
    if shares.shape != classes.shape or not (np.isfinite(shares) & (shares >= 0)).all() or not shares.any():
        raise UserError(f"target_shares needs a number ≥ 0 for each of the classes {classes.tolist()}")
    shares = np.maximum(shares / shares.sum(), 1e-6)
    return shares / shares.sum()


def estimated_shares(problem: Problem, n_counts: int, scores: np.ndarray, seed: int) -> np.ndarray:
    """Black-box shift estimation, with a classifier that avoids the features in which the domains differ.

    `problem` has `n_counts` columns of counts and then numbers. `scores` are those of the best source-only model.
    """
    probe = Ridge(problem.with_rows(_shared_features(problem, n_counts)), seed).on_source(_PENALTY).scores
    shares = floored_shares(problem, _match_means(problem, probe))
    # Means alone cannot tell other shares from an offset along the classes. The scores' shape can.
    if 2 * _misfit(problem, scores, problem.source_shares) < _misfit(problem, scores, shares):
        return problem.source_shares
    return shares


def shares_of_embeddings(problem: Problem, scores: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """EM's shares, if the shape and the spread of the target's scores confirm them.

    Every column of an embedding carries the class, so `estimated_shares` misses most of a change. But EM takes rows
    that the encoder cannot read, as in an unknown language, for one class.
    """
    shares = floored_shares(problem, shares_by_em(problem, scores))
    expected_spread = moments(scores[problem.source], problem.source_weights_at(shares))[1]
    fits_better = _misfit(problem, scores, shares) < _CONFIRMED * _misfit(problem, scores, problem.source_shares)
    return shares if fits_better and moments(scores[problem.target])[1] > _CONFIRMED * expected_spread else otherwise


def shares_by_em(problem: Problem, scores: np.ndarray) -> np.ndarray:
    """The shares that make the target's scores likeliest (Saerens et al., 2002), after a few steps of EM."""
    logits, shares = on_source(problem, scores).logits(scores[problem.target]), problem.source_shares
    for _ in range(_EM_STEPS):
        shares = softmax(logits + np.log(shares / problem.source_shares), axis=1).mean(axis=0)
    return shares


def shrunk_shares(problem: Problem, logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Estimated shares, drawn back to the source's as far as a classifier with these logits cannot identify them.

    The estimate divides the move of the mean score by the distance between the classes. So rows that only moved give it
    an error that grows as the classes overlap. If the classifier explains a share R of the labels' variance, the
    estimate's signal and noise are as R to 1 − R, and it is shrunk by that ratio as in Kelley's formula. The ratio
    counts twice, since a wrong correction also changes more decisions where the classes overlap.
    """
    labels, weights = problem.one_hot[problem.source], problem.weights[problem.source]
    residuals = np.sum((labels - softmax(logits[problem.source], axis=1)) ** 2, axis=1)
    reliability = max(1 - np.average(residuals, weights=weights) / moments(labels, weights)[1] ** 2, 0)
    signal, noise = _SHARES_OVER_MOVES * reliability**2, (1 - reliability) ** 2
    return problem.source_shares + signal / (signal + noise) * (shares - problem.source_shares)


def shares_by_skew(problem: Problem, scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Refines two classes' shares. On counts a score sums many terms, so it is skewed only if one class is rarer."""
    scores, known = scores[:, 1], problem.source_shares[1]

    def source_skew(share: float) -> float:
        return _skew(scores[problem.source], problem.source_weights_at(np.array([1 - share, share])))

    step = min(known, 1 - known) / 2
    slope = (source_skew(known + step) - source_skew(known - step)) / (2 * step)
    if slope > -1:  # the classes overlap too much for their shares to show
        return shares
    by_skew = np.clip(known + (_skew(scores[problem.target]) - source_skew(known)) / slope, 0, 1)
    weight = _SKEW_WEIGHT * problem.n_target / (problem.n_target + _SKEW_ROWS)
    return floored_shares(problem, (1 - weight) * shares + weight * np.array([1 - by_skew, by_skew]))


def shares_with_labels(problem: Problem, shares: np.ndarray) -> np.ndarray:
    """Estimated shares, pooled with the counts of any target labels."""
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
    """The shares at which the source's classes would have the target's mean score."""
    source, target, known = scores[problem.source], scores[problem.target], problem.source_shares
    members = problem.one_hot[problem.source] * problem.weights[problem.source, None]
    class_means = source.T @ members / members.sum(axis=0)
    mean, spread = moments(source, problem.weights[problem.source])
    apart = moments(class_means.T, known)[1]
    noise = np.sqrt(max(spread**2 - apart**2, 0) * (1 / len(source) + 1 / len(target)))
    moved = _beyond_noise(target.mean(axis=0) - mean, noise)
    if apart <= 2 * noise or not moved.any():
        return known
    inverted = on_simplex(class_means / apart, (mean + moved) / apart)
    # The inversion magnifies any offset, and more so with more classes. The mean probability does not.
    plain = softmax(on_source(problem, scores).logits(target), axis=1).mean(axis=0)
    return plain + (inverted - plain) / (len(known) - 1)


def _skew(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    mean, spread = moments(values, weights)
    return float(np.average((values - mean) ** 3, weights=weights)) / (spread**3 or 1)


def floored_shares(problem: Problem, shares: np.ndarray) -> np.ndarray:
    shares = np.maximum(shares, _LEAST_SHARE * problem.source_shares)
    return shares / shares.sum()


def _misfit(problem: Problem, scores: np.ndarray, shares: np.ndarray) -> float:
    """How far the shape of the target's scores is from that of the source's at these shares, in their spread."""
    factor, shift = _alignment(problem, scores, shares)
    source, target = scores[problem.source], factor * scores[problem.target] + shift
    weights = problem.source_weights_at(shares)
    distances = [wasserstein_distance(u, v, weights) for u, v in zip(source.T, target.T, strict=True)]
    return float(np.linalg.norm(distances)) / (moments(source, weights)[1] or 1)
