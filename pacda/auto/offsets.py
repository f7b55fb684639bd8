"""Whether to take out an offset between the domains' scores.

An offset may be an artefact, as from a new vocabulary or another sensor, and then it has to go. Or the rows may
really have moved across an unchanged boundary, and then taking it out does harm. Unlabelled rows settle that only in
some cases.
"""

import numpy as np

from pacda.auto.basis import Basis
from pacda.core.problem import Problem
from pacda.shift import calibration

_MANY_COUNTS = 300
_HARMLESS = 0.03
_VALLEY = 0.09


def may_align(basis: Basis, shares: np.ndarray) -> bool:
    return rests_on_counts(basis) or _alignment_is_supported(basis.linear(), basis.start.model.scores, shares)


def rests_on_counts(basis: Basis) -> bool:
    """Whether the scores are sums of many weak cues, as in text. Those shift whenever the vocabulary does."""
    if basis.n_counts < _MANY_COUNTS:
        return False
    problem, model = basis.problem, basis.start.model
    rows, numbers = problem.rows[problem.source], slice(basis.n_counts, basis.features.n_own_features_)
    from_numbers = rows[:, numbers] @ model.coef[:, numbers].T
    return calibration.moments(from_numbers)[1] < calibration.moments(rows @ model.coef.T - from_numbers)[1]


def _alignment_is_supported(problem: Problem, scores: np.ndarray, shares: np.ndarray) -> bool:
    """Whether it changes next to nothing, follows from the class shares alone, or finds a gap between the classes."""
    logits = calibration.on_source(problem, scores).logits(scores)
    plain = logits[problem.target]
    aligned = calibration.on_target(problem, scores, shares).logits(scores[problem.target])
    changed = np.mean(plain.argmax(axis=1) != aligned.argmax(axis=1))
    if changed <= _HARMLESS or _only_shares_differ(problem, scores, shares):
        return True
    evenly = problem.source_weights_at(np.ones(len(shares)))
    has_gap = max(_near_boundary(logits[problem.source], evenly), _near_boundary(aligned)) < _VALLEY
    return _near_boundary(aligned) < _near_boundary(plain) and (has_gap or len(shares) > 2)


def _only_shares_differ(problem: Problem, scores: np.ndarray, shares: np.ndarray) -> bool:
    """Other shares would explain the whole move of the mean row, and would change the scores' spread as seen."""
    weights, rows = problem.source_weights_at(shares), problem.rows[problem.source]
    noise = np.sum(weights**2) / weights.sum() ** 2 + 1 / problem.n_target
    mean = weights @ rows / weights.sum()
    variance = (weights @ (rows * rows)).sum() / weights.sum() - mean @ mean
    unexplained = np.sum((problem.rows[problem.target].mean(axis=0) - mean) ** 2)

    centre, spread = calibration.moments(scores[problem.target])
    expected_centre, expected_spread = calibration.moments(scores[problem.source], weights)
    usual_spread = calibration.moments(scores[problem.source], problem.weights[problem.source])[1]
    return bool(
        unexplained < 4 * noise * variance
        and np.sum((centre - expected_centre) ** 2) < 9 * noise * usual_spread**2
        and abs(spread - expected_spread) < abs(spread - usual_spread)
    )


def _near_boundary(logits: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The share of rows whose lead is under a quarter of the mean lead. One bell curve cut in half gives 0.16."""
    leads = np.diff(np.sort(logits, axis=1)[:, -2:], axis=1)[:, 0]
    return float(np.average(leads < np.average(leads, weights=weights) / 4, weights=weights))
