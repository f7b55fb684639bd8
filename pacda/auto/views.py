"""Two views of a text, its words and its embedding. Each is adapted on its own, and then they vote.

In one linear model the embedding would drown the words, since it fits the source better, even where only the words
carry over to the target.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, softmax
from sklearn.base import clone

from pacda.auto.baseline import Baseline
from pacda.auto.start import Start
from pacda.auto.vote import Vote
from pacda.core.errors import AdaptationWarning
from pacda.core.problem import FeatureInfo, Kind, Problem
from pacda.core.rows import dense
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.encoding.features import SPARSE_NORM
from pacda.estimators.kernels import only_columns
from pacda.selection.fitting import fit_one
from pacda.shift.calibration import moments, on_source

WORDS, ENCODER = "words", "encoder"
_LEFT_OUT = {WORDS: Kind.EMBEDDING, ENCODER: Kind.TERM}
"""A table's other columns are in both views."""
_EM_STEPS = 4  # to convergence, any offset between the domains would drive the shares to an extreme


@stored("View", "columns is_dense estimator offsets")
@dataclass(frozen=True)
class View:
    """A `Member` that is a whole AutoAdapt, fitted on some of the columns."""

    columns: np.ndarray
    is_dense: bool
    estimator: Any
    offsets: np.ndarray | float = 0.0
    reads_features = False

    def rows(self, X: Matrix) -> Matrix:
        return dense(only_columns(X, self.columns)) if self.is_dense else only_columns(X, self.columns)

    def logits(self, X: Matrix) -> np.ndarray:
        scores = self.estimator.decision_function(self.rows(X))
        return (np.c_[-scores, scores] / 2 if scores.ndim == 1 else scores) + self.offsets

    def shifted(self, offsets: np.ndarray) -> "View":
        return replace(self, offsets=self.offsets + offsets)


class Views(NamedTuple):
    """What AutoAdapt keeps of a fit."""

    vote: Vote
    baseline: Baseline
    shares: np.ndarray
    source_weights: np.ndarray
    adapted: bool
    notes: list[str]


def has_two_views(problem: Problem) -> bool:
    return problem.feature_info is not None and bool(
        np.isin(list(_LEFT_OUT.values()), problem.feature_info.kinds).all()
    )


def fit_views(template: Any, problem: Problem, seed: int) -> Views:
    """`template` is an AutoAdapt that has prepared the problem. Only the heavier view's warnings are given."""
    views, doubts = {}, {}
    for name in _LEFT_OUT:
        with warnings.catch_warnings(record=True, action="always") as doubts[name]:
            views[name] = _fitted(template, problem, name)
    fits = {name: view.estimator for name, view in views.items()}

    weight, why = _weight(problem, [fit.baseline_.error for fit in fits.values()], seed)
    if problem.n_target_labels > 1:
        weight, why = _with_target_labels(template, problem, weight, seed), "by how they predict the target's labels"
    weights = {WORDS: 1 - weight, ENCODER: weight}
    for doubt in doubts[ENCODER if weight >= 0.5 else WORDS] or ():
        warnings.warn(doubt.message, stacklevel=4)

    return Views(
        Vote(dict(views), weights),
        replace(fits[ENCODER].baseline_, columns=views[ENCODER].columns),
        np.dot([1 - weight, weight], [fit.target_shares_ for fit in fits.values()]),
        np.dot([1 - weight, weight], [fit.source_weights_ for fit in fits.values()]),
        any(fit.adapted_ for fit in fits.values()),
        [
            f"Gave the encoder {weight:.0%} of the vote and the words {1 - weight:.0%}, {why}.",
            *(f"With the {name}: {note}" for name, fit in fits.items() for note in fit.notes_),
        ],
    )


def _fitted(template: Any, problem: Problem, name: str) -> View:
    assert problem.feature_info is not None
    names, kinds = problem.feature_info
    view = View(columns := np.flatnonzero(kinds != _LEFT_OUT[name]), name == ENCODER, clone(template))
    info = FeatureInfo([names[k] for k in columns], kinds[columns])
    fit_one(view.estimator, replace(problem.mapped(view.rows), y=template.classes_[problem.y], feature_info=info))
    return view


def _weight(problem: Problem, source_errors: list[float | None], seed: int) -> tuple[float, str]:
    """The encoder's share of the vote, and why. Its odds are the square of the lower of two ratios.

    One is of the views' expected errors on the target, if the classes' scores are Gaussian and draw together as their
    variance falls. The other is of the variance that the encoder keeps to what it loses. So the words, which can
    learn the target's own vocabulary, are the fallback.
    """
    kept = np.array([_variance_kept(problem, kind, seed) for kind in (Kind.TERM, Kind.EMBEDDING)])
    errors = np.clip([error or 0 for error in source_errors], 1 / (problem.source.stop + 2), 0.5)
    words, encoder = ndtr(ndtri(errors) * np.sqrt(kept))
    share, why = min(
        (words / (words + encoder), "by their errors on the source and how much of their scores' variance they keep"),
        (kept[1], f"since the encoder's scores keep only {kept[1]:.0%} of their variance on the target"),
    )
    return float(share**2 / (share**2 + (1 - share) ** 2)), why


def _variance_kept(problem: Problem, kind: Kind, seed: int) -> float:
    """The variance of a source-only model's scores on the target, over that on held-out source rows. At most 1.

    Most of it lies between the classes, so a target that lacks it has classes that differ in other directions.
    """
    assert problem.feature_info is not None
    if problem.n_target < 2:
        return 1.0
    rows = only_columns(problem.rows, np.flatnonzero(problem.feature_info.kinds == kind))
    rows = (dense(rows) if kind == Kind.EMBEDDING else rows) / SPARSE_NORM
    scores = Start.tuned(problem.with_rows(rows), seed).model.scores
    # Uneven classes lower the variance too, so the source is given the shares that the target seems to have.
    logits, shares = on_source(problem, scores).logits(scores[problem.target]), problem.source_shares
    for _ in range(_EM_STEPS):
        shares = softmax(logits + np.log(shares / problem.source_shares), axis=1).mean(axis=0)
    expected = moments(scores[problem.source], problem.source_weights_at(shares))[1]
    return min(moments(scores[problem.target])[1] / expected, 1.0) ** 2 if expected else 1.0


def _with_target_labels(template: Any, problem: Problem, weight: float, seed: int) -> float:
    """The posterior mean of the encoder's weight, given out-of-fold predictions. Half of the prior is on `weight`."""
    source, labelled = np.split(np.arange(len(problem.y)), [problem.source.stop])
    halves = np.array_split(np.random.default_rng(seed).permutation(labelled), 2)
    weights = np.r_[weight, np.linspace(0, 1, 11)]
    evidence = np.r_[np.log(len(weights) - 1), np.zeros(len(weights) - 1)]
    for seen, held_out in (halves, halves[::-1]):
        with warnings.catch_warnings(action="ignore", category=AdaptationWarning):
            fewer = problem.take(np.r_[source, np.sort(seen)])
            logits = [_fitted(template, fewer, name).logits(problem.rows[held_out]) for name in (WORDS, ENCODER)]
        mixed = softmax(np.tensordot(np.c_[1 - weights, weights], logits, 1), axis=2)
        right = mixed[:, np.arange(len(held_out)), problem.y[held_out]]
        evidence += np.log(0.95 * right + 0.05 / len(problem.classes)).sum(axis=1)  # a label may be wrong
    return float(softmax(evidence) @ weights)
