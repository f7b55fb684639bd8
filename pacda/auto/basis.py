"""AutoAdapt's first stage: the features, and the two source-only models that adapting starts from."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pacda.auto import members
from pacda.auto.features import DomainFeatures
from pacda.auto.start import Landmarks, Start, with_rbf_features
from pacda.auto.vote import Candidate, Linear
from pacda.core.problem import Problem
from pacda.core.words import percents
from pacda.shift import calibration
from pacda.shift.ridge import Scored
from pacda.shift.sources import weigh_sources


class Basis(NamedTuple):
    given: Problem
    """In the features as they were given, with the sources weighted."""
    features: DomainFeatures
    landmarks: Landmarks | None
    start: Start
    source_only: Candidate
    source_only_error: float | None
    source_weights: np.ndarray
    notes: list[str]
    seed: int

    @property
    def problem(self) -> Problem:
        """In the learned features: counts, numbers, topics, and then any RBF features."""
        return self.start.ridge.problem

    @property
    def n_counts(self) -> int:
        return len(self.features.counts_)

    def linear(self) -> Problem:
        return self.without_topics() if self.landmarks else self.problem  # only numbers get RBF features

    def without_topics(self) -> Problem:
        return self.problem.with_rows(self.problem.rows[:, : self.features.n_own_features_])

    def candidate(self, model: Scored, found: calibration.Calibration) -> Candidate:
        return Candidate(Linear.calibrated(model.coef, found), found.logits(model.scores))

    def aligned(self, model: Scored, shares: np.ndarray) -> Candidate:
        """The model, with its scores on the target moved to where these class shares would put them."""
        return self.candidate(model, calibration.on_target(self.problem, model.scores, shares))


def fit_basis(given: Problem, n_topics: int, weighs_sources: bool, curved: bool, seed: int) -> Basis:
    features, notes = DomainFeatures(n_topics, random_state=seed).fit(given.rows, feature_info=given.feature_info), []
    if (n_counts := len(features.counts_)) and not given.feature_info:
        notes.append(f"Read {n_counts:,} columns as counts.")
    if n_topics := features.topics_.shape[1]:
        notes.append(f"Learned {n_topics} topics from all domains: groups of features that occur together.")
    problem = given.with_rows(features.transform(given.rows))

    weights = np.bincount(problem.domains[problem.source]) / problem.source.stop
    if weighs_sources and len(weights) > 1:
        weights, factors = weigh_sources(problem.rows, problem.domains)
        problem = problem.scaled(source=factors)
        notes.append(f"Weighted the sources {percents(weights)}, by how much they resemble the target.")

    linear = Start.tuned(problem, seed)
    start, landmarks = with_rbf_features(linear, seed) if curved and not n_counts else (linear, None)
    if landmarks:
        errors = f"{linear.error:.3f} to {start.error:.3f}"
        notes.append(f"Used an RBF kernel, which lowers the source's cross-validated error from {errors}.")

    given = replace(problem, parts=given.parts, feature_info=given.feature_info)
    return Basis(given, features, landmarks, start, *members.source_only(given, features, seed), weights, notes, seed)
