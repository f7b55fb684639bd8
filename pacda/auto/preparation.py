"""A problem in the form that AutoAdapt's stages take, and its class shares as a user states them or asks for them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from pacda.auto.features import DomainFeatures
from pacda.auto.start import Start
from pacda.core.arguments import several_classes
from pacda.core.errors import AdaptationWarning, UserError, collected
from pacda.core.frames import unusable_column
from pacda.core.problem import Problem
from pacda.core.rows import array_output
from pacda.core.types import Rows, Seed
from pacda.encoding.columns import fit_encoder
from pacda.encoding.encoder import Encoder
from pacda.encoding.groups import with_groups
from pacda.io.labels import Classes
from pacda.io.matching import Schema
from pacda.io.readers.in_memory import as_table
from pacda.io.samples import Samples
from pacda.shift.shares import estimate

_RARE_CLASS = 1000


def encoder_for(problem: Problem, notes: list[str]) -> tuple[Encoder | None, Problem]:
    """For tables with strings, missing values or dates, the preprocessing of `pacda.fit` and the groups it finds."""
    if not any(map(unusable_column, problem.parts)):
        return None, problem
    tables = problem.mapped(as_table)
    tables = replace(tables, domains=np.minimum(problem.domains, 0))  # the sources are all in the first table
    with collected(notes, AdaptationWarning):
        samples = with_groups(Samples(tables, Schema.of(tables.parts[0], None), [], Classes([])))
        encoder = fit_encoder(samples)
    return encoder, replace(problem, groups=samples.problem.groups) if problem.groups is None else problem


def prepared(estimator: BaseEstimator, problem: Problem, encoder: Encoder | None = None) -> Problem:
    """As one matrix, with class numbers for labels and a mean weight of 1. Sets the estimator's `classes_`."""
    if encoder:
        validate_data(estimator, problem.parts[0], skip_check_array=True)
        problem = encoder.encoded(problem.mapped(as_table))
    problem = replace(problem, parts=(problem.rows,)) if encoder else problem.checked(estimator)
    estimator.classes_ = several_classes(problem.y)
    if not problem.source_shares.all():
        raise UserError("sample_weight is zero on all rows of a class; drop those rows, or give one a weight")
    return _with_unit_weights(replace(problem.grouped(), y=np.searchsorted(problem.classes, problem.y)))


def thinned(problem: Problem, n_rows: int, seed: int) -> Problem:
    """About `n_rows` random rows of the sources, and as many of the target. Rare classes keep more of theirs."""
    chances, y = np.full(len(problem.domains), n_rows / max(problem.n_target, 1)), problem.y[problem.source]
    chances[problem.source] = np.minimum(np.maximum(n_rows / len(y), _RARE_CLASS / np.bincount(y)[y]), 1)
    chances[problem.labelled_target] = 1
    if (kept := np.random.default_rng(seed).random(len(chances)) < chances).all():
        return problem
    labelled, unlabelled = map(np.flatnonzero, np.split(kept, [len(problem.y)]))
    fewer = problem.scaled(source=1 / chances[problem.source]).take(labelled, unlabelled)
    return _with_unit_weights(replace(fewer, parts=(fewer.rows,)))


def _with_unit_weights(problem: Problem) -> Problem:
    weights = np.pad(problem.weights / problem.weights.mean(), (0, problem.n_unlabelled), constant_values=1)
    return replace(problem, sample_weight=weights)


def stated_shares(given: Any, problem: Problem, classes: np.ndarray) -> np.ndarray:
    """A user's `target_shares`, in the order of the classes and with a sum of 1."""
    if given is None or (isinstance(given, str) and given == "source"):
        return problem.source_shares
    if hasattr(given, "items"):  # a mapping or a Series
        given = dict(given.items())
        by_text = {str(label): share for label, share in given.items()}
        given = [given.get(label, by_text.get(str(label))) for label in classes.tolist()] * (len(given) == len(classes))
    try:
        shares = np.array(given, dtype=float)
    except (TypeError, ValueError):
        shares = np.empty(0)
    if shares.shape != classes.shape or not (np.isfinite(shares) & (shares >= 0)).all() or not shares.any():
        raise UserError(f"target_shares needs a number ≥ 0 for each of the classes {classes.tolist()}")
    shares = np.maximum(shares / shares.sum(), 1e-6)
    return shares / shares.sum()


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
    problem = prepared(features, Problem.of(X, y, X_target))
    problem = problem.with_rows(features.fit_transform(problem.rows))
    return estimate(problem, len(features.counts_), Start.tuned(problem, seed).model.scores, seed)
