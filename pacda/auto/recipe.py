"""AutoAdapt's steps, in order, each of which notes what it did."""

from typing import Any

import numpy as np
from scipy.special import softmax

from pacda.auto import checks, members, neighbours, offsets
from pacda.auto.features import DomainFeatures
from pacda.auto.self_training import beliefs_of, self_train
from pacda.auto.start import Start, clearly_lower, curved
from pacda.auto.vote import Linear, Vote
from pacda.core.problem import Problem
from pacda.shift import calibration, shares
from pacda.shift.ridge import Scored

_FEWEST_ROWS = 30
_NOTABLE_SHIFT = 0.1
_PAC_BAYES_WEIGHT = 0.25
_TARGET_LABEL_WEIGHT = 3.0
_FADED_SOURCE = 0.02


class Recipe:
    """One fit. `options` is the AutoAdapt whose parameters it follows.

    The same rows are held three ways: as `given`, in the `linear` features, and with any landmarks as `problem`.
    """

    def __init__(self, options: Any, given: Problem, seed: int) -> None:
        self.options, self.seed = options, seed
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self.features = DomainFeatures(options.n_topics, random_state=seed).fit(given.rows)
        self.linear, self.source_weights = self._weigh(given.with_rows(self.features.transform(given.rows)))
        self.given = self.linear.with_rows(given.rows)
        self.start, self.landmarks = self._start()
        self.problem = self.start.problem
        self.stated = options.target_shares is not None
        self.shares = shares.stated_shares(options.target_shares, given)
        self.members: dict[str, Linear] = {}
        self.held_out: dict[str, np.ndarray] = {}
        """Each member's logits on the labelled target rows, from fits that did not see them."""
        self.vote = self._vote()

    def _weigh(self, problem: Problem) -> tuple[Problem, np.ndarray]:
        n_counts, n_topics = len(self.features.counts_), self.features.topics_.shape[1]
        if n_counts:
            self.notes.append(f"Read {n_counts:,} columns as counts, and learned {n_topics} topics from all domains.")
        weighed, weights = problem.with_sources_weighed()
        if not self.options.weigh_sources:
            return problem, np.bincount(problem.domains[problem.source]) / problem.source.stop
        if len(weights) > 1:
            self.notes.append(f"Weighted the sources {_percents(weights)}, by how much they resemble the target.")
        return weighed, weights

    def _start(self) -> tuple[Start, Any]:
        linear = Start.tuned(self.linear, self.seed)
        if len(self.features.counts_) or not self.options.curved:
            return linear, None
        start, landmarks = curved(linear, self.seed)
        if landmarks:
            errors = f"{linear.error:.3f} to {start.error:.3f}"
            self.notes.append(f"Used an RBF kernel, which lowers the source's cross-validated error from {errors}.")
        return start, landmarks

    def _vote(self) -> Vote:
        source_only, error = members.source_only(self.given, self.features, self.seed)
        self.members["source_only"] = source_only
        self.held_out["source_only"] = source_only.logits(self.given.rows[self.given.labelled_target])
        weights = self._reasons_not_to_adapt(error) or self._adapt()
        if self.problem.n_target_labels:
            weights = self._use_target_labels(weights)
        return Vote(self.members, {name: weights.get(name, 0.0) / sum(weights.values()) for name in self.members})

    def _reasons_not_to_adapt(self, source_only_error: float) -> dict[str, float] | None:
        problem = self.problem
        if clearly_lower(source_only_error, self.start.error, problem.source.stop):
            errors = f"{source_only_error:.3f} against {self.start.error:.3f}"
            self.notes.append(f"Did not adapt: a plain logistic model is far better on the source (error {errors}).")
            return self._unadapted(only_logistic=True)
        if min(problem.n_target, problem.source.stop) < _FEWEST_ROWS:
            self.notes.append(f"Did not adapt, which takes {_FEWEST_ROWS} rows or more of each domain.")
            return self._unadapted()
        if reason := checks.nothing_to_transfer(self._without_topics(), self.start.model.scores, self.seed):
            return self._give_up(f"Nothing seems to transfer: {reason}.")
        return None

    def _give_up(self, doubt: str, only_logistic: bool = False) -> dict[str, float]:
        self.doubts.append(f"{doubt} Fell back on the labelled rows alone.")
        return self._unadapted(only_logistic)

    def _unadapted(self, only_logistic: bool = False) -> dict[str, float]:
        """The models that saw only the source. Stated shares still count, by Bayes's rule."""
        problem, weights = self.problem, {"source_only": 1.0}
        if (self.landmarks or self._rests_on_counts()) and not only_logistic:
            self._add("start", self.start.model, calibration.on_source(problem, self.start.model.scores))
            weights["start"] = 1.0
        if self.stated:
            for name in weights:
                member = self.members[name]
                self.members[name] = Linear(member.coef, member.offsets + np.log(self.shares / problem.source_shares))
        elif problem.n_target:
            vote = Vote(self.members, {name: 1 / len(weights) for name in weights})
            logits = vote.logits(self.given.rows[problem.target], problem.rows[problem.target])
            self.shares = softmax(logits, axis=1).mean(axis=0)
        return weights

    def _adapt(self) -> dict[str, float]:
        problem, start, n_rounds = self.problem, self.start, self.options.n_rounds
        if not self.stated:
            self.shares = shares.estimate(
                self._without_topics(), len(self.features.counts_), start.model.scores, self.seed
            )
        beliefs = started = beliefs_of(problem, start.model, self.shares)
        training = problem.scaled(labelled_target=_TARGET_LABEL_WEIGHT)
        if clustered := bool(n_rounds) and self._classes_are_clusters():
            if (labels := self._label_clusters(beliefs)) is None:
                doubt = "Nothing seems to transfer: the target's clusters do not lean towards different classes."
                return self._give_up(doubt, only_logistic=True)
            beliefs, training, n_rounds = labels, training.scaled(source=_FADED_SOURCE), 1
        elif not self._may_align():
            return self._leave_the_offset()
        model = self_train(start, training, beliefs, self.shares, n_rounds)
        if not self.stated:
            self._settle_shares(model)

        self._add("start", start.model)
        self._add("self_training", model)
        if n_rounds:
            self.notes.append(f"Self-trained on the target for {n_rounds} round{'s' * (n_rounds > 1)}.")
        predicted = self.members["self_training"].logits(problem.rows[problem.target]).argmax(axis=1)
        if reason := checks.collapse(predicted, started.argmax(axis=1), self.shares):
            return self._give_up(f"Self-training collapsed: {reason}.")
        return self._weights(doubtful=len(problem.classes) > 2 and not clustered)

    def _weights(self, doubtful: bool) -> dict[str, float]:
        """Where many of self-training's labels may be wrong, the models that never saw them count for more."""
        problem, weights = self.problem, {"self_training": 1.0}
        if self.options.vote:
            weights |= {"start": 1.0, "source_only": 1.0} if doubtful else {"source_only": 0.1}
        for name in self.options.pac_bayes:
            weights[name] = _PAC_BAYES_WEIGHT
            self.members[name] = members.pac_bayes(name, problem, self.shares, self.seed)
            self.held_out[name] = self.members[name].logits(problem.rows[problem.labelled_target])
        return weights

    def _may_align(self) -> bool:
        scores = self.start.model.scores
        return (
            self.stated or self._rests_on_counts() or offsets.alignment_is_borne_out(self.linear, scores, self.shares)
        )

    def _rests_on_counts(self) -> bool:
        sizes = len(self.features.counts_), len(self.features.numbers_)
        return offsets.rests_on_counts(self.problem, self.start.model, *sizes)

    def _leave_the_offset(self) -> dict[str, float]:
        if self.problem.n_target_labels:  # they can settle it, so the aligned model stands for election
            self._add("aligned", self.start.model)
        weights = self._unadapted()
        self.notes.append(
            f"Did not adapt. The source's model gives the target the class shares {_percents(self.shares)}, against "
            f"the source's {_percents(self.problem.source_shares)}. Unlabelled rows cannot show whether that is real "
            "or an offset in the features. State the target's shares, or give a few of its labels, to settle it."
        )
        return weights

    def _classes_are_clusters(self) -> bool:
        """And whether that matters, which it does only if the target's rows lie where the kernel is unsure."""
        problem, scores = self.linear, self.start.model.scores
        sureness = softmax(calibration.on_source(problem, scores).logits(scores), axis=1).max(axis=1)
        if self.landmarks is None or sureness[problem.target].mean() > sureness[problem.source].mean() - 0.02:
            return False
        return neighbours.classes_are_clusters(
            problem.rows[problem.source], problem.one_hot[problem.source], problem.n_target, self.seed
        )

    def _label_clusters(self, beliefs: np.ndarray) -> np.ndarray | None:
        """Far from the source's rows a kernel knows nothing, so the linear model has half of the say."""
        linear = softmax(self.members["source_only"].logits(self.given.rows[self.given.target]), axis=1)
        found = neighbours.cluster_labels(self.linear.rows[self.linear.target], (beliefs + linear) / 2, self.seed)
        if found is None:
            return None
        labels = np.eye(len(self.shares))[found]
        if not self.stated:
            self.shares = shares.floored(self.problem, labels.mean(axis=0))
        self.notes.append("Labelled the target cluster by cluster, because the source's classes are separate clusters.")
        return labels

    def _settle_shares(self, model: Scored) -> None:
        problem = self.problem
        if len(self.features.counts_) and len(problem.classes) == 2:
            self.shares = shares.refine_by_skew(problem, model.scores, self.shares)
        self.shares = shares.with_target_labels(problem, self.shares)
        if np.abs(self.shares - problem.source_shares).sum() / 2 > _NOTABLE_SHIFT:
            self.notes.append(
                f"The target's class shares seem to be {_percents(self.shares)}, against the source's "
                f"{_percents(problem.source_shares)}, and the model allows for that. If you know them, state them."
            )

    def _use_target_labels(self, weights: dict[str, float]) -> dict[str, float]:
        """Adds a member that follows the target's labels, and weighs all members by how well they predict those."""
        problem, labelled = self.problem, self.problem.labelled_target
        if checks.labelled_rows_are_strangers(self.linear):
            self.doubts.append("The labelled target rows are unlike the others. Were they prepared in the same way?")
        led = problem.scaled(source=_FADED_SOURCE, labelled_target=_TARGET_LABEL_WEIGHT)
        model = self.start.ridge.on_labels(led.weights, self.start.penalty)
        self._add("target_led", model, calibration.on_labelled_target(problem, model.scores))

        names = list(self.members)
        prior = np.array([weights.get(name, 0.0) for name in names]) / sum(weights.values())
        mixtures = [
            prior,
            *((1 - part) * prior + part * alone for alone in np.eye(len(names)) for part in (0.25, 0.5, 1)),
        ]
        logits = np.tensordot(mixtures, [self.held_out[name] for name in names], 1)
        right = softmax(logits, axis=2)[:, np.arange(problem.n_target_labels), problem.y[labelled]]
        # A posterior over the mixtures, which starts with half of its mass on the vote that used no target label.
        evidence = np.log(0.95 * right + 0.05 / len(problem.classes)).sum(axis=1)
        evidence[0] += np.log(len(mixtures))
        self.notes.append(f"Learned from {problem.n_target_labels:,} target labels, and weighted the vote by them.")
        return dict(zip(names, (softmax(evidence) @ mixtures).tolist(), strict=True))

    def _add(self, name: str, model: Scored, found: calibration.Calibration | None = None) -> None:
        found = found or calibration.on_target(self.problem, model.scores, self.shares)
        self.members[name] = Linear.calibrated(model.coef, found)
        self.held_out[name] = found.logits(model.scores[self.problem.labelled_target])

    def _without_topics(self) -> Problem:
        return self.linear.with_rows(self.linear.rows[:, : self.features.n_own_features_])


def _percents(values: np.ndarray) -> str:
    return " : ".join(f"{value:.0%}" for value in values)
