"""AutoAdapt's stages, in order. Each is a function of what the stages before it gave."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pacda.auto import checks, members, neighbours, offsets
from pacda.auto.basis import Basis
from pacda.auto.self_training import pseudo_labels, self_train
from pacda.auto.start import clearly_lower
from pacda.auto.vote import Candidate, Vote
from pacda.core.words import percents
from pacda.shift import calibration, shares

_FEWEST_ROWS = 30
_NOTABLE_SHIFT = 0.1
_PAC_BAYES_WEIGHT = 0.25
_TARGET_LABEL_WEIGHT = 3.0
_FADED_SOURCE = 0.02


class Options(NamedTuple):
    stated_shares: np.ndarray | None
    n_rounds: int
    vote: bool
    pac_bayes: Sequence[str]


class Outcome(NamedTuple):
    candidates: dict[str, Candidate]
    weights: dict[str, float]
    """Of the candidates that vote. Target labels may give the others a weight too."""
    shares: np.ndarray
    """The target's class shares."""
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    adapted: bool = False

    @property
    def vote(self) -> Vote:
        weights = {name: self.weights.get(name, 0.0) / sum(self.weights.values()) for name in self.candidates}
        return Vote({name: each.member for name, each in self.candidates.items()}, weights)


def adapt(basis: Basis, options: Options) -> Outcome:
    outcome = _reason_not_to_adapt(basis, options) or _adapted(basis, options)
    return _with_target_labels(basis, outcome) if basis.problem.n_target_labels else outcome


def _reason_not_to_adapt(basis: Basis, options: Options) -> Outcome | None:
    problem, start = basis.problem, basis.start
    if basis.source_only_error is not None and clearly_lower(
        basis.source_only_error, start.error, len(problem.distinct(problem.source))
    ):
        errors = f"{basis.source_only_error:.3f} against {start.error:.3f}"
        note = f"Did not adapt: a plain logistic model is far better on the source (error {errors})."
        return _unadapted(basis, options, only_logistic=True)._replace(notes=(note,))
    if min(problem.n_target, problem.source.stop) < _FEWEST_ROWS:
        note = f"Did not adapt, which takes {_FEWEST_ROWS} rows or more of each domain."
        return _unadapted(basis, options)._replace(notes=(note,))
    if reason := checks.nothing_to_transfer(basis.without_topics(), start.model.scores, basis.seed):
        return _given_up(basis, options, f"Nothing seems to transfer: {reason}.")
    return None


def _given_up(basis: Basis, options: Options, doubt: str, only_logistic: bool = False) -> Outcome:
    doubts = (f"{doubt} Fell back on the labelled rows alone.",)
    return _unadapted(basis, options, only_logistic)._replace(doubts=doubts)


def _unadapted(basis: Basis, options: Options, only_logistic: bool = False) -> Outcome:
    """The models that saw only the source. Stated class shares still move their probabilities, by Bayes's rule."""
    problem, model = basis.problem, basis.start.model
    candidates, logits = {"source_only": basis.source_only}, [basis.source_only_logits]
    if (basis.landmarks or offsets.rests_on_counts(basis)) and not only_logistic:
        candidates["start"] = basis.candidate(model, calibration.on_source(problem, model.scores))
        logits.append(candidates["start"].member.logits(problem.rows)[problem.target])
    weights = dict.fromkeys(candidates, 1.0)
    if options.stated_shares is not None:
        log_ratios = np.log(options.stated_shares / problem.source_shares)
        candidates = {name: each._replace(member=each.member.shifted(log_ratios)) for name, each in candidates.items()}
        return Outcome(candidates, weights, options.stated_shares, adapted=True)
    if not problem.n_target:
        return Outcome(candidates, weights, problem.source_shares)
    return Outcome(candidates, weights, softmax(np.mean(logits, axis=0), axis=1).mean(axis=0))


def _adapted(basis: Basis, options: Options) -> Outcome:
    problem, model, expected = basis.problem, basis.start.model, options.stated_shares
    if expected is None:
        expected = shares.estimate(basis.without_topics(), basis.n_counts, model.scores, basis.seed)
    labels = pseudo_labels(problem, model, expected)
    if options.n_rounds and neighbours.classes_are_clusters(basis):
        return _by_clusters(basis, options, labels)
    if options.stated_shares is None and not offsets.may_align(basis, expected):
        return _with_the_sources_boundary(basis, options, expected)
    return _self_trained(basis, options, labels, expected)


def _with_the_sources_boundary(basis: Basis, options: Options, expected: np.ndarray) -> Outcome:
    outcome, problem = _unadapted(basis, options), basis.problem
    # With target labels, the aligned model becomes a candidate in the vote.
    aligned = {"aligned": basis.aligned(basis.start.model, expected)} if problem.n_target_labels else {}
    note = "Kept the source's boundary: unlabelled rows cannot show whether a shift is real or an offset."
    if not problem.n_target_labels:
        note += " State the target's class shares, or give a few of its labels, to settle it."
    return outcome._replace(candidates={"source_only": basis.source_only} | aligned | outcome.candidates, notes=(note,))


def _by_clusters(basis: Basis, options: Options, first_labels: np.ndarray) -> Outcome:
    """Far from the source's rows an RBF kernel predicts nothing, so the logistic model counts for half."""
    linear, probabilities = basis.linear(), (first_labels + softmax(basis.source_only_logits, axis=1)) / 2
    if (found := neighbours.cluster_labels(linear.rows[linear.target], probabilities, basis.seed)) is None:
        doubt = "Nothing seems to transfer: the target's clusters do not lean towards different classes."
        return _given_up(basis, options, doubt, only_logistic=True)
    labels, stated = np.eye(len(linear.classes))[found], options.stated_shares
    expected = shares.floored(linear, labels.mean(axis=0)) if stated is None else stated
    outcome = _self_trained(basis, options._replace(n_rounds=1), first_labels, expected, by_cluster=labels)
    note = "Labelled the target cluster by cluster, because the source's classes are separate clusters."
    return outcome._replace(notes=(note, *outcome.notes))


def _self_trained(
    basis: Basis, options: Options, first_labels: np.ndarray, expected: np.ndarray, by_cluster: np.ndarray | None = None
) -> Outcome:
    """Self-training from the start's `first_labels`, or from labels `by_cluster`, which outweigh the source's."""
    problem, start, n_rounds = basis.problem, basis.start, options.n_rounds
    training = problem.scaled(1.0 if by_cluster is None else _FADED_SOURCE, _TARGET_LABEL_WEIGHT)
    model = self_train(start, training, first_labels if by_cluster is None else by_cluster, expected, n_rounds)
    final, notes = (expected, []) if options.stated_shares is not None else _final_shares(basis, model.scores, expected)
    notes += [f"Self-trained on the target for {n_rounds} round{'s' * (n_rounds > 1)}."] * bool(n_rounds)
    candidates = {
        "source_only": basis.source_only,
        "start": basis.aligned(start.model, final),
        "self_training": basis.aligned(model, final),
    }
    predicted = candidates["self_training"].member.logits(problem.rows[problem.target]).argmax(axis=1)
    if reason := checks.collapse(predicted, first_labels.argmax(axis=1), final):
        outcome = _given_up(basis, options, f"Self-training collapsed: {reason}.")
        return outcome._replace(candidates=candidates | outcome.candidates, notes=tuple(notes))

    weights = {"self_training": 1.0}
    if options.vote:
        # With many classes more pseudo-labels are wrong, so the models that never saw them count for more.
        doubtful = len(problem.classes) > 2 and by_cluster is None
        weights |= {"start": 1.0, "source_only": 1.0} if doubtful else {"source_only": 0.1}
    for name in options.pac_bayes:
        candidates[name], weights[name] = members.pac_bayes(name, problem, final, basis.seed), _PAC_BAYES_WEIGHT
    return Outcome(candidates, weights, final, tuple(notes), adapted=True)


def _final_shares(basis: Basis, scores: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The estimated shares, refined by the self-trained `scores` and any target labels, and a note if they moved."""
    problem = basis.problem
    refinable = basis.n_counts and len(problem.classes) == 2
    final = shares.with_target_labels(
        problem, shares.refine_by_skew(problem, scores, expected) if refinable else expected
    )
    if np.abs(final - problem.source_shares).sum() / 2 <= _NOTABLE_SHIFT:
        return final, []
    return final, [
        f"The target's class shares seem to be {percents(final)}, against the source's "
        f"{percents(problem.source_shares)}, and the model allows for that. If you know them, state them."
    ]


def _with_target_labels(basis: Basis, outcome: Outcome) -> Outcome:
    """Adds a candidate that follows the target's labels, and weighs them all by how well they predict those."""
    problem, start = basis.problem, basis.start
    model = start.ridge.on_labels(problem.scaled(_FADED_SOURCE, _TARGET_LABEL_WEIGHT).weights, start.penalty)
    led = basis.candidate(model, calibration.on_labelled_target(problem, model.scores))
    outcome = outcome._replace(candidates={**outcome.candidates, "target_led": led})

    prior = np.array(list(outcome.vote.weights.values()))
    mixtures = [prior, *((1 - part) * prior + part * alone for alone in np.eye(len(prior)) for part in (0.25, 0.5, 1))]
    logits = np.tensordot(mixtures, [each.out_of_fold for each in outcome.candidates.values()], 1)
    right = softmax(logits, axis=2)[:, np.arange(problem.n_target_labels), problem.y[problem.labelled_target]]
    # A posterior over the mixtures, which starts with half of its mass on the vote that used no target label.
    evidence = np.log(0.95 * right + 0.05 / len(problem.classes)).sum(axis=1)
    evidence[0] += np.log(len(mixtures))
    doubt = "The labelled target rows are unlike the others. Were they prepared in the same way?"
    return outcome._replace(
        adapted=True,
        weights=dict(zip(outcome.candidates, (softmax(evidence) @ mixtures).tolist(), strict=True)),
        notes=(
            *outcome.notes,
            f"Learned from {problem.n_target_labels:,} target labels, and weighted the vote by them.",
        ),
        doubts=(*outcome.doubts, *[doubt] * checks.labelled_rows_differ(basis.linear())),
    )
