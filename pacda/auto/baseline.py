"""The models that see only the source's labels, and their vote. AutoAdapt moves away from it only on evidence."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.validation import has_fit_parameter

from pacda.auto import thresholds
from pacda.auto.features import DomainFeatures, Landmarks, UnitRows, landmark_options, minus, subsampled
from pacda.auto.trees import TreeExportError, checked_trees, ensembles, tree_columns, tree_rows, without_idle_indicators
from pacda.auto.vote import CrossFitted, Linear, Member, UserMember, VoteBuilder, by_class
from pacda.core.errors import UserError
from pacda.core.groups import stratified_splits
from pacda.core.problem import Problem
from pacda.core.rows import array_output
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.estimators.kernels import only_columns, used_columns
from pacda.selection.validation import Splits
from pacda.shift import calibration
from pacda.shift.ridge import Ridge, Scored

_N_FOLDS = 3
_LOGISTIC_COSTS = (0.01, 0.1, 1, 10, 100, 1000)
_RIDGE_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)


@stored("Baseline", "model columns error")
@dataclass(frozen=True)
class Baseline:
    """The tuned source-only logistic regression that an adapted model is compared with."""

    model: Member
    columns: np.ndarray | None
    """If the matrix is very wide, the columns that the model reads."""
    error: float | None
    """Cross-validated on the source, unless a class has too few rows for that."""

    @classmethod
    @array_output
    def of(cls, problem: Problem, seed: int) -> "Baseline":
        """For a problem whose labels are class numbers."""
        columns = None if problem.feature_info else used_columns(problem.rows)
        problem = replace(problem.grouped(), parts=(only_columns(problem.rows, columns),))
        features = DomainFeatures(n_topics=0).fit(problem.rows, feature_info=problem.feature_info)
        logistic, error = tuned_logistic(problem, features, seed)
        return cls(logistic.member, columns, error)

    def logits(self, X: Matrix) -> np.ndarray:
        return self.model.logits(only_columns(X, self.columns))

    def predict(self, X: Matrix) -> np.ndarray:
        return self.logits(X).argmax(axis=1)


def tuned_logistic(problem: Problem, features: DomainFeatures, seed: int) -> tuple[CrossFitted, float | None]:
    """A logistic regression on the rows as given, with their numbers standardised, and its cross-validated error."""
    X, y, weights = problem.rows[problem.source], problem.y[problem.source], problem.weights[problem.source]
    centres, scales = _standardisation(X, features)
    X = minus(X, centres)
    X = X @ sparse.diags_array(1 / scales) if sparse.issparse(X) else np.divide(X, scales, out=X)
    folds = [(LogisticRegression(warm_start=True, tol=1e-3), *fold) for fold in _source_folds(problem, seed)]
    best_cost, best_loss, out_of_fold = 1.0, np.inf, None
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for cost in _LOGISTIC_COSTS if folds else ():
            found = np.zeros((len(y), len(problem.classes)))
            for model, kept, held_out in folds:
                model.set_params(C=cost).fit(X[kept], y[kept], weights[kept])
                found[held_out] = model.predict_proba(X[held_out])
            if (loss := log_loss(y, found, sample_weight=weights)) > best_loss:
                break
            best_cost, best_loss, out_of_fold = cost, loss, found
        model = LogisticRegression(C=best_cost, max_iter=300).fit(X, y, weights)
    coef = by_class(model.coef_) / scales
    member = Linear(coef, by_class(model.intercept_) - coef @ centres, reads_features=False)
    logits = member.logits(problem.rows)
    if out_of_fold is None:
        return CrossFitted(member, logits), None
    logits[problem.source] = np.log(out_of_fold + 1e-12)
    return CrossFitted(member, logits), problem.source_error(logits)


def _standardisation(X: Matrix, features: DomainFeatures) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and scale. Counts and indicators are left as they are, or a rare one would be magnified."""
    centres, scales, numbers = np.zeros(X.shape[1]), np.ones(X.shape[1]), features.numbers_
    is_measure = ((X[:, numbers] != 0) != (X[:, numbers] == 1)).sum(axis=0) > 0
    centres[numbers] = features.centre_ * is_measure
    scales[numbers] = np.where(is_measure, features.spread_ / np.sqrt(len(numbers)), 1)
    return centres, scales


def _source_folds(problem: Problem, seed: int) -> Splits:
    """The rows to fit on, with every class among them, and the rows to score. Empty if a class has one row."""
    y, rows = problem.y[problem.source], np.flatnonzero(problem.weights[problem.source])
    if (n_folds := min(_N_FOLDS, int(np.bincount(y[rows]).min()))) < 2:
        return []
    splits = list(stratified_splits(y[rows], problem.first_in_group[rows], n_folds, seed))
    folds = [rows[held_out] for _, held_out in splits]
    are_enough = all(len(fold) > thresholds.ROWS_A_FIT and np.isin(y, y[fold]).all() for fold in folds)
    return [
        (folds[k - 1] if are_enough else rows[kept], np.delete(np.arange(len(y)), rows[kept]))
        for k, (kept, _) in enumerate(splits)
    ]


def try_unit_rows(problem: Problem, seed: int) -> tuple[UnitRows | None, Baseline | None]:
    """If the rows are intensities, and scaling them costs no accuracy: the scaling, and the baseline without it."""
    if scaling := UnitRows.of(problem):
        plain, scaled = (Baseline.of(each, seed) for each in (problem, scaling.applied(problem)))
        if plain.error is not None and scaled.error is not None:
            noise = np.sqrt(plain.error / len(problem.distinct(problem.source)))
            if scaled.error <= plain.error + noise:
                return scaling, plain
    return None, None


class TunedRidge(NamedTuple):
    """The source-only ridge regression that gives the first pseudo-labels."""

    solver: Ridge
    penalty: float
    model: Scored
    error: float
    """Cross-validated on the source."""

    @classmethod
    def of(cls, problem: Problem, seed: int) -> "TunedRidge":
        """The penalty is one step above the best on the source, since fine detail does not carry over to the target."""
        solver, source, tried = Ridge(problem, seed), problem.source, []
        best_loss = np.inf
        for penalty, model in zip(_RIDGE_PENALTIES, solver.source_path(_RIDGE_PENALTIES), strict=True):
            loss = calibration.moments(problem.one_hot[source] - model.scores[source], problem.weights[source])[1]
            if loss > 0.9995 * best_loss:
                break
            tried.append((penalty, model))
            best_loss = loss
        penalty, model = tried[max(len(tried) - 2, 0)]
        intercepts = problem.source_shares - calibration.moments(model.scores[source], problem.weights[source])[0]
        return cls(solver, penalty, model, problem.source_error(model.scores[source] + intercepts))


def clearly_lower(error: float, other: float, problem: Problem) -> bool:
    """Whether a gain on the source is too large for chance, and large enough to outlast a shift."""
    noise = np.sqrt((error + other) / len(problem.distinct(problem.source)))
    return error < thresholds.CLEAR_RATIO * other and other - error > max(thresholds.CLEAR_GAIN, 2 * noise)


def tuned_ridge(problem: Problem, curved: bool, seed: int, notes: list[str]) -> tuple[TunedRidge, Landmarks | None]:
    """The linear ridge model. If `curved`, the best one with RBF features instead, where that is clearly better."""
    linear = TunedRidge.of(problem, seed)
    if not curved or linear.error <= thresholds.CLEAR_GAIN or not (options := landmark_options(problem, seed)):
        return linear, None

    def with_rbf(problem: Problem, landmarks: Landmarks) -> TunedRidge:
        return TunedRidge.of(problem.with_rows(landmarks.extend(problem.rows)), seed)

    sample = _sample_to_choose(problem, seed)
    best, chosen = min(((with_rbf(sample, each), each) for each in options), key=lambda pair: pair[0].error)
    if not clearly_lower(best.error, (linear if sample is problem else TunedRidge.of(sample, seed)).error, sample):
        return linear, None
    best = best if sample is problem else with_rbf(problem, chosen)
    errors = f"{linear.error:.3f} to {best.error:.3f}"
    notes.append(f"Used an RBF kernel, which lowers the source's cross-validated error from {errors}.")
    return best, chosen


def _sample_to_choose(problem: Problem, seed: int) -> Problem:
    """The problem itself if it is small, and otherwise some of its source's rows."""
    sample = subsampled(problem, thresholds.ROWS_TO_CHOOSE, seed)
    return problem if sample is problem else sample.take(np.arange(sample.source.stop), unlabelled=np.arange(0))


class SourceModels(NamedTuple):
    """The features and the two linear source-only models, on which every later step builds."""

    given: Problem
    """In the columns that it came in."""
    features: DomainFeatures
    ridge: TunedRidge
    landmarks: Landmarks | None
    logistic: CrossFitted
    logistic_error: float | None
    seed: int

    @property
    def problem(self) -> Problem:
        """In the learned features: counts, numbers, and then topics of counts or RBF features of numbers."""
        return self.ridge.solver.problem

    @property
    def n_counts(self) -> int:
        return len(self.features.counts_)

    def without_rbf(self) -> Problem:
        return self.counts_and_numbers() if self.landmarks else self.problem

    def counts_and_numbers(self) -> Problem:
        return self.problem.with_rows(self.problem.rows[:, : self.features.n_own_features_])

    def aligned(self, model: Scored, shares: np.ndarray) -> CrossFitted:
        """A ridge model, with its scores on the target moved to where these class shares would put them."""
        return CrossFitted.linear(model, calibration.on_target(self.problem, model.scores, shares))


def source_only_vote(models: SourceModels, trees: bool, own: Sequence[BaseEstimator], notes: list[str]) -> VoteBuilder:
    """Each member is weighted by its out-of-fold Brier score. `own` are the user's classifiers."""
    problem, ridge, has_folds = models.given, models.ridge.model, models.logistic_error is not None
    members = {"source_only": models.logistic}
    if models.landmarks or models.n_counts:  # otherwise it would only repeat the logistic regression
        members["ridge"] = CrossFitted.linear(ridge, calibration.on_source(problem, ridge.scores))
    forests, in_range = _tree_members(models, notes) if trees and has_folds else ({}, 1.0)
    members |= forests
    for number, estimator in enumerate(own if has_folds else (), 1):
        name = f"{type(estimator).__name__} {number}"
        members[name] = _cross_fitted(problem, estimator, problem.rows, UserMember, models.seed)

    briers = {name: _brier(problem, each.logits) for name, each in members.items()}
    weights = {name: (min(briers.values()) / brier) ** thresholds.BRIER_POWER for name, brier in briers.items()}
    # Under a weak signal all Brier scores are close, so trees also count by their skill: how far they beat guessing.
    guessing = _brier(problem, np.log(np.tile(problem.source_shares, (problem.source.stop, 1))))
    skills = {name: max(1 - brier / guessing, thresholds.LEAST_SKILL) for name, brier in briers.items()}
    for name in forests:
        weights[name] = weights[name] * in_range * (skills[name] / max(skills.values())) ** 2
    weights["source_only"] = max(weights["source_only"], thresholds.LEAST_LOGISTIC_WEIGHT)
    if forests:
        share, beyond = sum(weights[name] for name in forests) / sum(weights.values()), 1 - in_range
        why = f", since {beyond:.0%} of the target's rows have a value beyond the source's range" * (beyond > 0.25)
        notes.append(f"Trees have {share:.0%} of the source-only vote{why}.")
    return VoteBuilder(members, weights, notes)


def _tree_members(models: SourceModels, notes: list[str]) -> tuple[dict[str, CrossFitted], float]:
    """A table's tree ensembles, and the share of the target within the source's range. Beyond it a tree is flat."""
    problem, seed = models.given, models.seed
    columns = tree_columns(problem, models.features.numbers_)
    if problem.source.stop < thresholds.FEWEST_TREE_ROWS or not len(columns):
        return {}, 1.0
    unfitted = ensembles(problem.source.stop, len(problem.classes), seed)
    if n_drawn := unfitted["forest"].max_samples:  # older scikit-learn refuses to draw more rows than a fit has
        unfitted["forest"].max_samples = min([n_drawn, *(len(kept) for kept, _ in _source_folds(problem, seed))])
    try:
        if problem.source.stop > thresholds.ROWS_A_FIT:
            columns = without_idle_indicators(columns, _sample_to_choose(problem, seed), seed)
        X, export = tree_rows(problem.rows, columns), partial(checked_trees, columns=columns, X=problem.rows)
        members = {name: _cross_fitted(problem, each, X, export, seed) for name, each in unfitted.items()}
    except TreeExportError as error:
        notes.append(f"Went on without trees, since {error}.")
        return {}, 1.0
    low, high, target = X[problem.source].min(axis=0), X[problem.source].max(axis=0), X[problem.target]
    inside = ((low <= target) & (target <= high) | (low == high)).all(axis=1)
    return members, float(inside.mean()) if len(inside) else 1.0


def _cross_fitted(
    problem: Problem, estimator: BaseEstimator, X: Matrix, as_member: Callable[[list[BaseEstimator]], Member], seed: int
) -> CrossFitted:
    """The mean of a fit to X on each fold, which gives out-of-fold logits at no further cost."""
    fitted, y, weights = [], problem.y, problem.weights
    logits = np.zeros((len(problem.domains), len(problem.classes)))
    for kept, held_out in _source_folds(problem, seed):
        weighted = {"sample_weight": weights[kept]} if np.ptp(weights[kept]) else {}
        if weighted and not has_fit_parameter(estimator, "sample_weight"):
            raise UserError(f"the member {type(estimator).__name__} takes no sample_weight, which these sources need")
        fitted.append(clone(estimator).fit(X[kept], y[kept], **weighted))
        logits[held_out] = as_member(fitted[-1:]).logits(problem.rows[held_out])
    member = as_member(fitted)
    if problem.n_target:
        logits[problem.target] = member.logits(problem.rows[problem.target])
    return CrossFitted(member, logits)


def _brier(problem: Problem, logits: np.ndarray) -> float:
    squares = np.sum((softmax(logits[problem.source], axis=1) - problem.one_hot[problem.source]) ** 2, axis=1)
    return float(np.average(squares, weights=problem.weights[problem.source])) + thresholds.BRIER_FLOOR
