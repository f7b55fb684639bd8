"""The steps of AutoAdapt that use the target. Each corrects the source-only vote, or adds members to it."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from pacda.auto import embeddings, self_training, thresholds
from pacda.auto.baseline import SourceModels, TunedRidge, clearly_lower
from pacda.auto.features import DomainFeatures, numbered
from pacda.auto.self_training import FeatureHalves, pseudo_labels, self_train
from pacda.auto.vote import CrossFitted, Linear, VoteBuilder, by_class
from pacda.core.errors import AdaptationWarning, UserError
from pacda.core.problem import Problem
from pacda.core.protocols import learner_of
from pacda.core.rows import array_output, times
from pacda.core.types import Rows, Seed
from pacda.core.words import percents
from pacda.estimators.learners import DALC, PBDA
from pacda.estimators.spectral import SpectralDALC
from pacda.optim.spaces import squared_norms
from pacda.selection.search import ReverseSearchCV
from pacda.shift import calibration

HOW_TO_ADAPT = "To adapt, state the target's class shares, or give a few of its labels."
_QUICKLY: dict[str, Any] = {"fit_intercept": True, "solver": "converged", "max_iter": 50}
PAC_BAYES: dict[str, Any] = {
    "PBDA": (PBDA(**_QUICKLY), {"omega": [0.3, 3, 30], "A": [1, 30]}),
    "DALC": (DALC(**_QUICKLY), {"B": [1, 10, 100], "C": [0.1, 1]}),
    "SpectralDALC": (SpectralDALC(weighting="none"), SpectralDALC.default_grid),
}
_OFFSET_STEPS = 30


class TargetShift(NamedTuple):
    """What is known of the target before any member is learned from it."""

    shares: np.ndarray
    """Its class shares."""
    are_stated: bool
    explained: float
    """From 0 to 1, how far estimated shares explain the whole shift."""
    halves: FeatureHalves


def correct_label_shift(vote: VoteBuilder, models: SourceModels) -> tuple[np.ndarray, float]:
    """Estimate the target's class shares, and move the vote to them as far as they explain the shift. Returns both."""
    problem, scores = models.counts_and_numbers(), models.ridge.model.scores
    shares = calibration.estimated_shares(problem, models.n_counts, scores, models.seed)
    usual, shifted = problem.weights[problem.source], problem.source_weights_at(shares)
    source, mean = problem.rows[problem.source], problem.rows[problem.target].mean(axis=0)
    moved, unexplained = (np.sum((mean - times(source.T, each) / each.sum()) ** 2) for each in (usual, shifted))
    # The spread of the scores must have changed as the shares imply, too.
    spread = calibration.moments(scores[problem.target])[1]
    before, after = (abs(spread - calibration.moments(scores[problem.source], each)[1]) for each in (usual, shifted))
    explained = self_training.ramp(1 - unexplained / moved, thresholds.EXPLAINED_SHIFT) if moved else 0.0
    if not (explained and after < before):
        return shares, 0.0
    vote.shift(explained * np.log(calibration.shrunk_shares(problem, vote.logits(), shares) / problem.source_shares))
    return shares, explained


def add_self_trained(vote: VoteBuilder, models: SourceModels, shift: TargetShift, params: BaseEstimator) -> None:
    """Learn from pseudo-labels, and give the result as much of the vote as there is evidence for."""
    found: _SelfTrained | None
    are_embeddings, are_clustered = embeddings.recognised(models) if shift.halves.redundancy == 1 else (False, False)
    if are_embeddings and not shift.are_stated:
        shares = calibration.shares_of_embeddings(models.problem, models.ridge.model.scores, shift.shares)
        shift = shift._replace(shares=shares)
    if params.n_rounds and are_clustered and not params.is_text_view:
        found = _by_neighbours(models, shift, params)
    elif params.n_rounds and not shift.explained and self_training.classes_are_clusters(models, shift.shares):
        if not (found := _by_clusters(models, shift)):
            vote.weights, vote.is_closed = {"source_only": 1.0}, True  # no other member extrapolates so far
            vote.warn_of_no_transfer("the target's clusters do not lean towards different classes")
            return
    else:
        found = _by_rounds(vote, models, shift, params)

    if found and found.evidence:
        share = found.evidence * thresholds.MOST_SELF_TRAINED if params.vote else 1.0
        vote.add(found.members, share)
        vote.notes.append(f"Self-trained on the target, with {share:.0%} of the vote: {found.reason}.")
    elif shift.halves.redundancy == 1 and not shift.halves.agreement:
        vote.warn_of_no_transfer("the features that mark a class occur together in the source, but not in the target")
    else:
        vote.notes.append("Did not self-train: the unlabelled rows do not show where the classes part.")
        if not (vote.adapted or models.problem.n_target_labels):
            vote.notes.append(HOW_TO_ADAPT)


def add_pac_bayesian(vote: VoteBuilder, models: SourceModels, shift: TargetShift, params: BaseEstimator) -> None:
    """If they are asked for, PAC-Bayesian learners on the learned features, tuned by reverse validation."""
    problem, members = models.problem, {}
    for name in params.pac_bayes:
        search = ReverseSearchCV(*PAC_BAYES[name], cv=3, random_state=models.seed)
        X, y, weights = (each[problem.source] for each in (problem.rows, problem.y, problem.weights))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.simplefilter("ignore", AdaptationWarning)  # aligning its scores undoes a collapse
            coef = by_class(learner_of(search.fit(X, y, problem.rows[problem.target], sample_weight=weights)).coef_)
        shares = vote.mean_probabilities(problem.target)
        member = Linear.calibrated(coef, calibration.on_target(problem, times(problem.rows, coef.T), shares))
        members[name] = CrossFitted(member, member.logits(problem.rows))
    if members:
        vote.add(members, thresholds.PAC_BAYES_SHARE * len(members))


ADAPTED_MEMBERS = add_self_trained, add_pac_bayesian
"""Each in turn may add members that it learns from the unlabelled target. `params` is the AutoAdapt being fitted."""


class _SelfTrained(NamedTuple):
    members: dict[str, CrossFitted]
    evidence: float
    """From 0 to 1."""
    reason: str


def _by_rounds(
    vote: VoteBuilder, models: SourceModels, shift: TargetShift, params: BaseEstimator
) -> _SelfTrained | None:
    """Self-training. Its evidence is the pseudo-labels' quality, times the larger of co-occurrence and gap.

    Returns None, without training, if the source shows already that the evidence would be 0.
    """
    problem, ridge, shares = models.problem, models.ridge, shift.shares
    logits = calibration.on_source(problem, ridge.model.scores).logits(ridge.model.scores)
    # Self-training starts from the ridge model, and would lose whatever another member knows better.
    best = min(problem.source_error(each.logits) for each in vote.members.values())
    is_outdone = clearly_lower(best, problem.source_error(logits), problem)
    quality = 0.0 if is_outdone else self_training.informedness(problem, logits)
    cooccurrence = shift.halves.redundancy * shift.halves.agreement
    # Label shift leaves the source's boundary in any gap, so to that extent a gap is no reason to move it.
    balanced = problem.source_weights_at(np.ones(len(shares)))
    gap = (1 - shift.explained) * self_training.gap(logits[problem.source], balanced, problem.y[problem.source])
    if params.cautious and not quality * max(cooccurrence, gap):
        return None

    weighted = problem.scaled(1.0, thresholds.TARGET_LABEL_WEIGHT)
    model = self_train(ridge, weighted, pseudo_labels(problem, ridge.model, shares), shares, params.n_rounds)
    if not shift.are_stated:
        if models.n_counts and len(shares) == 2:
            shares = calibration.shares_by_skew(problem, model.scores, shares)
        shares = calibration.shares_with_labels(problem, shares)
    members = {"self_training": models.aligned(model, shares)}
    if len(shares) > 2 and params.vote:  # more pseudo-labels are wrong, so the model that never saw them counts too
        members["aligned_ridge"] = models.aligned(ridge.model, shares)
    if not params.cautious:
        return _SelfTrained(members, 1.0, "it was told to")
    gap = min(gap, self_training.gap(members["self_training"].logits[problem.target]))
    reason = "many features mark the classes together" if cooccurrence >= gap else "there is a gap between the classes"
    return _SelfTrained(members, quality * max(cooccurrence, gap), f"in both domains, {reason}")


def _by_neighbours(models: SourceModels, shift: TargetShift, params: BaseEstimator) -> _SelfTrained:
    """A linear model of labels that were propagated among embeddings, so that new rows need no neighbours."""
    problem, ridge = models.problem, models.ridge
    labels, evidence = embeddings.propagated_labels(models, shift.explained, params.n_rounds)
    model = ridge.solver.fit(*embeddings.with_pseudo_labels(problem, labels), ridge.penalty)
    member = CrossFitted.linear(model, calibration.platt(model.scores[problem.target], labels))
    reason = "the classes are clusters in many dimensions, so near rows shared their labels"
    return _SelfTrained(
        {"self_training": member}, evidence * shift.halves.agreement if params.cautious else 1.0, reason
    )


def _by_clusters(models: SourceModels, shift: TargetShift) -> _SelfTrained | None:
    """One round on labels from label propagation. Returns None if the clusters cannot be matched to the classes."""
    problem, linear, shares = models.problem, models.without_rbf(), shift.shares
    # Far from the source's rows an RBF kernel predicts nothing, so the logistic regression counts for half.
    logistic = softmax(models.logistic.logits[problem.target], axis=1)
    probabilities = (pseudo_labels(problem, models.ridge.model, shares) + logistic) / 2
    if (labels := self_training.cluster_labels(linear.rows[linear.target], probabilities, models.seed)) is None:
        return None
    if not shift.are_stated:
        shares = calibration.shares_with_labels(problem, calibration.floored_shares(problem, labels.mean(axis=0)))
    faded = problem.scaled(thresholds.FADED_SOURCE_WEIGHT, thresholds.TARGET_LABEL_WEIGHT)
    model = self_train(models.ridge, faded, labels, shares, n_rounds=1)
    reason = "the source's classes are separate clusters, so the target was labelled cluster by cluster"
    return _SelfTrained({"self_training": models.aligned(model, shares)}, 1.0, reason)


def learn_from_target_labels(vote: VoteBuilder, models: SourceModels) -> None:
    """Add two members that follow the labels. Then reweight and shift the vote, by Bayesian model averaging.

    The models are mixtures: the vote so far, which has half of the prior, and that vote moved towards each member.
    """
    problem, ridge = models.problem, models.ridge
    known, labels = problem.labelled_target, problem.one_hot[problem.labelled_target]
    shares = (labels.sum(axis=0) + problem.source_shares) / (len(labels) + 1)
    faded = problem.scaled(thresholds.FADED_SOURCE_WEIGHT, thresholds.TARGET_LABEL_WEIGHT)
    led = ridge.solver.fit(problem.one_hot, faded.weights, ridge.penalty)
    target_led = CrossFitted.linear(led, calibration.on_labelled_target(problem, led.scores))
    vote.add({"aligned": models.aligned(ridge.model, shares), "target_led": target_led}, share=0)

    usual = np.array(list(vote.build().weights.values()))
    mixtures = [usual, *((1 - part) * usual + part * alone for alone in np.eye(len(usual)) for part in (0.25, 0.5, 1))]
    logits = np.tensordot(mixtures, [each.logits[known] for each in vote.members.values()], 1)
    offsets = _likeliest_offsets(logits, labels)
    log_posterior = log_likelihoods(logits + offsets[:, None], labels)
    log_posterior -= np.sum(offsets**2, axis=1) / (2 * thresholds.OFFSET_VARIANCE)
    log_posterior[0] += np.log(len(mixtures))
    posterior = softmax(log_posterior)
    vote.weights = dict(zip(vote.members, (posterior @ mixtures).tolist(), strict=True))
    vote.shift(posterior @ offsets)

    vote.notes.append(f"Learned from {len(labels):,} target labels, and weighted the vote by them.")
    if _labelled_rows_differ(models.without_rbf()):
        vote.warnings.append("The labelled target rows are unlike the others. Were they prepared in the same way?")


def log_likelihoods(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Of one-hot labels that may be wrong, under each of several models. `logits` are by model, row and class."""
    right, noise = np.sum(softmax(logits, axis=2) * labels, axis=2), thresholds.LABEL_NOISE
    return np.log((1 - noise) * right + noise / labels.shape[1]).sum(axis=1)


def _likeliest_offsets(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each mixture's logits, the mode of the offsets' posterior. The steps use Böhning's bound on the curvature."""
    offsets, variance = np.zeros((len(logits), labels.shape[1])), thresholds.OFFSET_VARIANCE
    for _ in range(_OFFSET_STEPS):
        gradient = np.sum(labels - softmax(logits + offsets[:, None], axis=2), axis=1) - offsets / variance
        offsets += gradient / (len(labels) / 2 + 1 / variance)
    return offsets


def _labelled_rows_differ(problem: Problem) -> bool:
    """Whether the labelled target rows are far from the others, as when only those went through a scaler."""
    known, others = problem.rows[problem.labelled_target], problem.rows[len(problem.y) :]
    if others.shape[0] < 10:
        return False
    mean = others.mean(axis=0)
    noise = (squared_norms(others).mean() - mean @ mean) * (1 / known.shape[0] + 1 / others.shape[0])
    return bool(np.sum((known.mean(axis=0) - mean) ** 2) > thresholds.OUTLYING_MEAN**2 * noise)


def final_shares(vote: VoteBuilder, problem: Problem, stated: np.ndarray | None) -> np.ndarray:
    """The target's class shares: the stated ones, to which the vote is then moved, or else those that it predicts."""
    if not problem.n_target:
        return problem.source_shares if stated is None else stated
    if stated is not None:
        vote.shift(calibration.offsets_for_shares(vote.logits()[problem.target], stated))
        vote.notes.append("Moved the probabilities to the stated shares.")
        return stated
    found = vote.mean_probabilities(problem.target)
    if vote.adapted and np.abs(found - problem.source_shares).sum() / 2 > thresholds.NOTABLE_SHIFT:
        vote.notes.append(
            f"The target's class shares seem to be {percents(found)}, against the source's "
            f"{percents(problem.source_shares)}, and the model allows for that. If you know them, state them."
        )
    return found


@array_output
def estimate_shares(X: Rows, y: ArrayLike, X_target: Rows, *, random_state: Seed = 0) -> np.ndarray:
    """The target's class shares, in the order of the sorted labels, estimated without its labels.

    This is black-box shift estimation: a classifier is fitted on the source, and the shares are those that explain
    its mean score on the target. The classifier avoids the features in which the domains differ. Where the classes
    are harder to tell apart in the target, the estimate stays too close to the source's shares.
    """
    if X_target is None:
        raise UserError("estimate_shares needs the target's rows")
    seed = check_random_state(random_state).randint(2**31)
    features = DomainFeatures(n_topics=0)
    _, problem = numbered(Problem.of(X, y, X_target).checked(features))
    problem = problem.with_rows(features.fit_transform(problem.rows))
    return calibration.estimated_shares(problem, len(features.counts_), TunedRidge.of(problem, seed).model.scores, seed)
