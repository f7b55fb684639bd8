"""AutoAdapt's last stage, if the user has labelled a few rows of the target."""

import numpy as np
from scipy.special import softmax

from pacda.auto.basis import Basis
from pacda.auto.vote import Outcome
from pacda.core.problem import Problem
from pacda.optim.spaces import squared_norms
from pacda.shift import calibration

TARGET_LABEL_WEIGHT = 3.0
FADED_SOURCE = 0.02
_OFFSET_VARIANCE = 0.1
"""Of the Gaussian prior on each class's offset."""
_OFFSET_STEPS = 30


def with_target_labels(basis: Basis, outcome: Outcome) -> Outcome:
    """Adds candidates that follow the target, and finds the weights and the offsets that best predict its labels."""
    problem, start = basis.problem, basis.start
    known, labels = problem.labelled_target, problem.one_hot[problem.labelled_target]
    counted = (labels.sum(axis=0) + problem.source_shares) / (len(labels) + 1)
    led = start.ridge.on_labels(problem.scaled(FADED_SOURCE, TARGET_LABEL_WEIGHT).weights, start.penalty)
    followers = {
        "aligned": basis.aligned(start.model, counted),
        "target_led": basis.candidate(led, calibration.on_labelled_target(problem, led.scores)),
    }
    outcome = outcome.joined(followers, share=0)

    prior = np.array(list(outcome.vote.weights.values()))
    mixtures = [prior, *((1 - part) * prior + part * alone for alone in np.eye(len(prior)) for part in (0.25, 0.5, 1))]
    logits = np.tensordot(mixtures, [each.logits[known] for each in outcome.candidates.values()], 1)
    offsets = _likeliest_offsets(logits, labels)
    right = np.sum(softmax(logits + offsets[:, None], axis=2) * labels, axis=2)
    # A posterior over the mixtures, which starts with half of its mass on the vote that used no target label.
    evidence = np.log(0.95 * right + 0.05 / labels.shape[1]).sum(axis=1) - np.sum(offsets**2, axis=1) / (
        2 * _OFFSET_VARIANCE
    )
    evidence[0] += np.log(len(mixtures))
    posterior = softmax(evidence)

    weights = dict(zip(outcome.candidates, (posterior @ mixtures).tolist(), strict=True))
    outcome = outcome._replace(weights=weights).shifted(posterior @ offsets)
    if _labelled_rows_differ(basis.linear()):
        outcome = outcome.doubting(
            "The labelled target rows are unlike the others. Were they prepared in the same way?"
        )
    return outcome.noting(f"Learned from {len(labels):,} target labels, and weighted the vote by them.")


def _likeliest_offsets(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each mixture's logits, the mode of the offsets' posterior. The steps use Böhning's bound on the curvature."""
    offsets = np.zeros((len(logits), labels.shape[1]))
    for _ in range(_OFFSET_STEPS):
        gradient = np.sum(labels - softmax(logits + offsets[:, None], axis=2), axis=1) - offsets / _OFFSET_VARIANCE
        offsets += gradient / (len(labels) / 2 + 1 / _OFFSET_VARIANCE)
    return offsets


def _labelled_rows_differ(problem: Problem) -> bool:
    """Whether the labelled target rows are far from the others, as when only those went through a scaler."""
    known, others = problem.rows[problem.labelled_target], problem.rows[len(problem.y) :]
    if others.shape[0] < 10:
        return False
    mean = others.mean(axis=0)
    variance = squared_norms(others).mean() - mean @ mean
    return bool(np.sum((known.mean(axis=0) - mean) ** 2) > 25 * variance * (1 / known.shape[0] + 1 / others.shape[0]))
