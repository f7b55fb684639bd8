"""AutoAdapt's stages, in order. Each is a function of what the stages before it gave."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator

from pacda.auto import evidence, members, neighbours
from pacda.auto.basis import Basis
from pacda.auto.self_training import pseudo_labels, self_train
from pacda.auto.source_vote import source_vote
from pacda.auto.start import clearly_lower
from pacda.auto.target_labels import FADED_SOURCE, TARGET_LABEL_WEIGHT, with_target_labels
from pacda.auto.vote import Candidate, Outcome
from pacda.core.words import percents
from pacda.shift import calibration, shares

HOW_TO_ADAPT = "To adapt, state the target's class shares, or give a few of its labels."
_FEWEST_ROWS = 30
_NOTABLE_SHIFT = 0.1
_MOST_SELF_TRAINED = 0.95
_PAC_BAYES_SHARE = 0.15


class Options(NamedTuple):
    stated_shares: np.ndarray | None
    n_rounds: int
    vote: bool
    pac_bayes: Sequence[str]
    trees: bool = True
    members: Sequence[BaseEstimator] = ()
    cautious: bool = True


class SelfTrained(NamedTuple):
    candidates: dict[str, Candidate]
    evidence: float
    reason: str


def adapt(basis: Basis, options: Options) -> Outcome:
    problem, stated = basis.problem, options.stated_shares
    halves = evidence.Halves.of(basis)
    outcome = source_vote(basis, options.trees and halves.are_independent < 1, options.members)
    if stated is not None:
        outcome = outcome.shifted(np.log(stated / problem.source_shares))
    if min(problem.n_target, problem.source.stop) < _FEWEST_ROWS:
        outcome = outcome.noting(f"Did not self-train, which takes {_FEWEST_ROWS} rows or more of each domain.")
    else:
        outcome = _adapted(basis, options, halves, outcome)
    if problem.n_target_labels:
        outcome = with_target_labels(basis, outcome)
    if not problem.n_target:
        return outcome if stated is None else outcome._replace(shares=stated)
    if stated is not None:
        offsets = calibration.offsets_for_shares(outcome.logits[problem.target], stated)
        return outcome.shifted(offsets)._replace(shares=stated).noting("Moved the probabilities to the stated shares.")
    found = softmax(outcome.logits[problem.target], axis=1).mean(axis=0)
    if outcome.adapted and np.abs(found - problem.source_shares).sum() / 2 > _NOTABLE_SHIFT:
        outcome = outcome.noting(
            f"The target's class shares seem to be {percents(found)}, against the source's "
            f"{percents(problem.source_shares)}, and the model allows for that. If you know them, state them."
        )
    return outcome._replace(shares=found)


def _adapted(basis: Basis, options: Options, halves: evidence.Halves, outcome: Outcome) -> Outcome:
    problem, scores, expected = basis.problem, basis.start.model.scores, options.stated_shares
    if not any(evidence.beats_chance(problem, softmax(each.logits, axis=1)) for each in outcome.candidates.values()):
        return _given_up(outcome, "even on the source, the labels are predicted no better than by chance")
    explained = 0.0
    if expected is None:
        expected = shares.estimate(basis.without_topics(), basis.n_counts, scores, basis.seed)
        if explained := evidence.label_shift(basis.without_topics(), scores, expected):
            identified = shares.shrunk(problem, outcome.logits, expected)
            outcome = outcome.shifted(explained * np.log(identified / problem.source_shares))

    if options.n_rounds and not explained and neighbours.classes_are_clusters(basis, expected):
        if (found := _by_clusters(basis, options, expected)) is None:
            linear = outcome._replace(weights={"source_only": 1.0})  # the others know nothing of rows so far away
            return _given_up(linear, "the target's clusters do not lean towards different classes")
    else:
        found = _self_trained(basis, options, halves, outcome, expected, explained)

    if found and found.evidence:
        share = found.evidence * _MOST_SELF_TRAINED if options.vote else 1.0
        outcome = outcome.joined(found.candidates, share)
        outcome = outcome.noting(f"Self-trained on the target, with {share:.0%} of the vote: {found.reason}.")
    elif halves.are_independent == 1 and not halves.agree:
        outcome = _given_up(
            outcome, "the features that mark a class occur together in the source, but not in the target"
        )
    else:
        outcome = outcome.noting("Did not self-train: the unlabelled rows do not show where the classes part.")
        if not (outcome.adapted or problem.n_target_labels):
            outcome = outcome.noting(HOW_TO_ADAPT)
    if options.pac_bayes:
        final = softmax(outcome.logits[problem.target], axis=1).mean(axis=0)
        voters = {name: members.pac_bayes(name, problem, final, basis.seed) for name in options.pac_bayes}
        outcome = outcome.joined(voters, _PAC_BAYES_SHARE * len(voters))
    return outcome


def _given_up(outcome: Outcome, reason: str) -> Outcome:
    return outcome.doubting(f"Nothing seems to transfer: {reason}. Fell back on the labelled rows alone.")


def _self_trained(
    basis: Basis, options: Options, halves: evidence.Halves, unadapted: Outcome, expected: np.ndarray, explained: float
) -> SelfTrained | None:
    """None if the source shows already that there can be no evidence for it.

    As far as other class shares have `explained` the shift, the source's boundary still lies in any gap.
    """
    problem, start = basis.problem, basis.start
    logits = calibration.on_source(problem, start.model.scores).logits(start.model.scores)
    best = min(problem.source_error(each.logits) for each in unadapted.candidates.values())
    # Self-training starts from the ridge model, and would lose what the other members know better.
    is_outdone = clearly_lower(best, problem.source_error(logits), len(problem.distinct(problem.source)))
    quality = 0.0 if is_outdone else evidence.informedness(problem, logits)
    together = halves.are_independent * halves.agree
    balanced = problem.source_weights_at(np.ones(len(expected)))
    gap = (1 - explained) * evidence.gap(logits[problem.source], balanced, problem.y[problem.source])
    if options.cautious and not quality * max(together, gap):
        return None

    labels = pseudo_labels(problem, start.model, expected)
    model = self_train(start, problem.scaled(1.0, TARGET_LABEL_WEIGHT), labels, expected, options.n_rounds)
    final = expected if options.stated_shares is not None else _final_shares(basis, model.scores, expected)
    candidates = {"self_training": basis.aligned(model, final)}
    if len(expected) > 2 and options.vote:  # more pseudo-labels are wrong, so the model that never saw them counts too
        candidates["aligned_start"] = basis.aligned(start.model, final)
    gap = min(gap, evidence.gap(candidates["self_training"].logits[problem.target]))
    reason = "many features mark the classes together" if together >= gap else "there is a gap between the classes"
    if not options.cautious:
        return SelfTrained(candidates, 1.0, "it was told to")
    return SelfTrained(candidates, quality * max(together, gap), f"in both domains, {reason}")


def _by_clusters(basis: Basis, options: Options, expected: np.ndarray) -> SelfTrained | None:
    """Far from the source's rows an RBF kernel predicts nothing, so the logistic model counts for half."""
    problem, linear = basis.problem, basis.linear()
    logistic = softmax(basis.source_only.logits[problem.target], axis=1)
    probabilities = (pseudo_labels(problem, basis.start.model, expected) + logistic) / 2
    if (found := neighbours.cluster_labels(linear.rows[linear.target], probabilities, basis.seed)) is None:
        return None
    labels = np.eye(len(expected))[found]
    if options.stated_shares is None:
        expected = shares.with_target_labels(problem, shares.floored(linear, labels.mean(axis=0)))
    model = self_train(basis.start, problem.scaled(FADED_SOURCE, TARGET_LABEL_WEIGHT), labels, expected, n_rounds=1)
    reason = "the source's classes are separate clusters, so the target was labelled cluster by cluster"
    return SelfTrained({"self_training": basis.aligned(model, expected)}, 1.0, reason)


def _final_shares(basis: Basis, scores: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The estimated shares, refined by the self-trained `scores` and by any target labels."""
    problem = basis.problem
    refinable = basis.n_counts and len(problem.classes) == 2
    return shares.with_target_labels(
        problem, shares.refine_by_skew(problem, scores, expected) if refinable else expected
    )
