"""The bounds over AdaBoost's rounds, on stumps that were fixed without the labelled sample."""

from typing import NamedTuple

import numpy as np

from pacda import bounds
from pacda.tasks.toys import LabelledColumns

_ROUNDS = 60
_DESIGN_SHARE, _LABELLED_SHARE = 0.1, 0.45


class Course(NamedTuple):
    """Each curve has a value per round."""

    n_labelled: int
    n_unlabelled: int
    n_stumps: int
    curves: dict[str, list[float]]


def stumps(columns: list[np.ndarray], design: np.ndarray) -> np.ndarray:
    """±1 votes of stumps and their opposites. Categories and thresholds come from the `design` rows alone."""
    tests = []
    for column in columns:
        if column.dtype.kind == "f":
            known = column[design][~np.isnan(column[design])]
            thresholds = np.unique(np.quantile(known, np.arange(1, 10) / 10)) if len(known) else known
            tests += [column > threshold for threshold in thresholds]
        else:
            tests += [column == category for category in np.unique(column[design])]
    votes = np.where(np.transpose(tests), 1, -1).astype(np.int8)
    return np.c_[votes, -votes]


def adaboost(votes: np.ndarray, y: np.ndarray, n_rounds: int) -> list[np.ndarray]:
    """The posterior over the voters after each round. scikit-learn's AdaBoost cannot take a fixed set of them."""
    agreements, weights, posteriors = votes * y[:, None].astype(float), np.zeros(votes.shape[1]), []
    for _ in range(n_rounds):
        margins = agreements @ weights
        masses = np.exp(margins.min() - margins)
        edges = masses @ agreements / masses.sum()
        weights[edges.argmax()] += np.arctanh(np.clip(edges.max(), 1e-9, 1 - 1e-9))
        posteriors.append(weights / weights.sum())
    return posteriors


def boosting_course(data: LabelledColumns, delta: float = 0.05) -> Course:
    order = np.random.default_rng(0).permutation(len(data.y))
    cuts = np.ceil(np.cumsum([_DESIGN_SHARE, _LABELLED_SHARE]) * len(order)).astype(int)
    design, labelled, test = np.split(order, cuts)
    votes, n, N = stumps(data.features, design), len(labelled), len(labelled) + len(test)

    curves: dict[str, list[float]] = {}
    for rho in adaboost(votes[labelled], data.y[labelled], _ROUNDS):
        errors, kl = bounds.vote_errors(votes, rho, data.y), bounds.vote_kl(rho)
        (r, d, _, _), on_test = bounds.quantities(errors[labelled]), bounds.quantities(errors[test])
        pooled = bounds.disagreement(errors[np.r_[labelled, test]])
        for name, value in {
            "Factor 2": bounds.factor_two(r, n, kl, delta),
            "C-bound 1": bounds.c_bound_1(r, d, n, kl, delta),
            "Semi-supervised": bounds.semi_supervised(r, pooled, n, N, kl, delta),
            "Transductive": bounds.transductive_c_bound(r, pooled, n, N, kl, delta),
            "C-bound 2": bounds.c_bound_2(r, d, n, kl, delta),
            "C-bound (test)": bounds.c_bound(on_test.gibbs_risk, on_test.disagreement),
            "Gibbs risk (test)": on_test.gibbs_risk,
            "Vote's risk (test)": on_test.vote_risk,
        }.items():
            curves.setdefault(name, []).append(value)
    return Course(n, len(test), votes.shape[1], curves)
