"""Which rows of a file a model has learned from, and which it has never seen."""

import logging
from dataclasses import replace

import numpy as np

from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.core.types import Matrix
from pacda.guarantees.overlap import copies, seen_rows
from pacda.io.identity import DISTINCT, places_in
from pacda.io.samples import Samples
from pacda.model.model import Model

logger = logging.getLogger(__name__)
_IN_DOUBT = (
    "Values repeat, so nothing shows whether the rows of %s were taken from %s. If they were, draw them with "
    "`pacda audit`, whose sheet says which they are. If they were not, `pacda certify` needs --fresh."
)


def learned_rows(model: Model, given: Memory) -> np.ndarray:
    """Marks those that it was given with labels. Where values repeat, only a whole sample can be recognised."""
    *sources, _ = _as_fitted(model)
    learned = np.zeros(len(given), bool)
    for sample in [*sources, *_labelled_target(model)]:
        keys, theirs = (each.labelled if given.has_labels else each.hashes for each in (given, sample))
        if (positions := sample.positions(given)) is not None:
            learned |= sample.seen[positions]
        elif len(np.unique(sample.hashes)) > DISTINCT * len(sample):
            found = np.isin(keys, theirs[sample.seen])
            # New rows match the sample about as often as its own rows match one another.
            by_chance = 1 - len(np.unique(theirs)) / len(sample)
            learned |= found & (found.mean() > 3 * by_chance)
    return learned


def unseen_rows(model: Model, X: Matrix, fresh: bool) -> np.ndarray | str:
    """Marks the rows that it does not depend on, even without their labels, or says why there are none to trust."""
    given, unseen = Memory.in_full(X), np.ones(X.shape[0], bool)
    if times := copies(given.hashes):
        return f"too many rows occur exactly {times} times to be independent draws from it"
    for samples in (_as_fitted(model), [replace(each, labelled=each.hashes) for each in _labelled_target(model)]):
        seen = seen_rows(samples, given, fresh)
        if seen.doubt:
            remedy = "" if fresh or seen.recognised else ". If they are new, say so (fresh=True, --fresh)"
            return f"these rows may not be new to the model: {seen.doubt}{remedy}"
        unseen &= ~seen.rows
    return unseen


def hide_labelled_rows(samples: Samples, shown: np.ndarray) -> bool:
    """Unmarks the target's rows that also come with labels, since a prior may not see them. False if none can tell."""
    places, labelled = samples.labelled_at, samples.problem.parts[-2]
    if places is None and (places := places_in(samples.target, labelled, samples.schema)) is None:
        logger.warning(_IN_DOUBT, labelled.origin, samples.target.origin)
        return False
    shown[len(samples.problem.y) + places] = False
    if not shown[len(samples.problem.y) :].any():
        raise UserError(f"--select bound needs rows in {samples.target.origin} beside those that have labels")
    return True


def _as_fitted(model: Model) -> list[Memory]:
    """The sources and the target. Most learners also see the rows that were held out from the preprocessing."""
    learner = getattr(model.estimator, "estimator", model.estimator)
    if learner.is_all_prior or getattr(model.estimator, "labelled_rows_", None):
        return model.preprocessed
    return [each.all_seen() for each in model.preprocessed]


def _labelled_target(model: Model) -> list[Memory]:
    return [model.target_labels.all_seen()] if model.target_labels else []
