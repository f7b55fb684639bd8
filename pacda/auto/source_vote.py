"""The vote of the models that see only the source's labels. Adapting moves away from it as far as the evidence goes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator

from pacda.auto import members
from pacda.auto.basis import Basis
from pacda.auto.trees import Trees, ensembles, tree_rows
from pacda.auto.vote import Outcome
from pacda.core.problem import Kind, Problem
from pacda.shift import calibration

_MOST_TREE_COLUMNS, _FEWEST_TREE_ROWS = 200, 100
_SHARPNESS = 12
"""A member whose Brier score is 6% above the best gets half the weight."""
_LEAST_SKILL = 1e-3
_LEAST_LINEAR = 0.3
"""The logistic model's least weight, since it alone says anything far from the source's rows."""


def source_vote(basis: Basis, trees: bool, own: Sequence[BaseEstimator]) -> Outcome:
    """A member is weighted by its out-of-fold Brier score, and trees also by their skill and the target in range."""
    problem, model, seed = basis.given, basis.start.model, basis.seed
    candidates, reach = {"source_only": basis.source_only}, {}
    if basis.landmarks or basis.n_counts:
        candidates["start"] = basis.candidate(model, calibration.on_source(problem, model.scores))
    if basis.source_only_error is not None:  # there are folds
        if trees and problem.source.stop >= _FEWEST_TREE_ROWS and len(columns := _tree_columns(basis)):
            X = tree_rows(problem.rows, columns)
            for name, ensemble in ensembles(problem.source.stop, len(problem.classes), seed).items():
                candidates[name] = members.cross_fitted(problem, ensemble, X, partial(Trees.of, columns=columns), seed)
                reach[name] = _share_in_range(problem, X)
        for number, estimator in enumerate(own, 1):
            name = f"{type(estimator).__name__} {number}"
            candidates[name] = members.cross_fitted(problem, estimator, problem.rows, members.Own, seed)

    briers = {name: _brier(problem, each.logits) for name, each in candidates.items()}
    weights = {
        name: (min(briers.values()) / brier) ** _SHARPNESS * reach.get(name, 1) for name, brier in briers.items()
    }
    # Under a weak signal all Brier scores are close, and only the little by which each beats guessing tells them apart.
    guessing = _brier(problem, np.log(np.tile(problem.source_shares, (problem.source.stop, 1))))
    skills = {name: max(1 - brier / guessing, _LEAST_SKILL) for name, brier in briers.items()}
    weights |= {name: weights[name] * (skills[name] / max(skills.values())) ** 2 for name in reach}
    weights["source_only"] = max(weights["source_only"], _LEAST_LINEAR)
    outcome = Outcome(candidates, weights, problem.source_shares)
    if not reach:
        return outcome
    share, beyond = sum(outcome.vote.weights[name] for name in reach), 1 - min(reach.values())
    why = f", since {beyond:.0%} of the target's rows have a value beyond the source's range" * (beyond > 0.25)
    return outcome.noting(f"Trees have {share:.0%} of the source-only vote{why}.")


def _tree_columns(basis: Basis) -> np.ndarray:
    """A table's numbers and its commonest categories. Rows of words or of hundreds of numbers are no table."""
    problem, info = basis.given, basis.given.feature_info
    numbers = basis.features.numbers_ if info is None else np.flatnonzero(info.kinds == Kind.NUMBER)
    if len(numbers) > _MOST_TREE_COLUMNS or info is None:
        return numbers[: len(numbers) * (len(numbers) <= _MOST_TREE_COLUMNS)]
    indicators = np.flatnonzero(info.kinds == Kind.INDICATOR)
    commonest = np.argsort(-problem.rows[problem.source][:, indicators].sum(axis=0), kind="stable")
    return np.sort(np.r_[numbers, indicators[commonest]][:_MOST_TREE_COLUMNS])


def _share_in_range(problem: Problem, X: np.ndarray) -> float:
    """Beyond the source's extremes a tree is flat, whatever the trend."""
    source, target = X[problem.source], X[problem.target]
    low, high = source.min(axis=0), source.max(axis=0)
    inside = ((low <= target) & (target <= high) | (low == high)).all(axis=1)
    return float(inside.mean()) if len(inside) else 1.0


def _brier(problem: Problem, logits: np.ndarray) -> float:
    """Never quite 0, so that nearly perfect members count alike."""
    squares = np.sum((softmax(logits[problem.source], axis=1) - problem.one_hot[problem.source]) ** 2, axis=1)
    return float(np.average(squares, weights=problem.weights[problem.source])) + 0.02
