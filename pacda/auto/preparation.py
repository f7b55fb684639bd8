"""A problem in the form that AutoAdapt's stages take."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from pacda.core.arguments import several_classes
from pacda.core.errors import AdaptationWarning, UserError
from pacda.core.frames import unusable_column
from pacda.core.notes import collected
from pacda.core.problem import Problem
from pacda.encoding.columns import fit_encoder
from pacda.encoding.encoder import Encoder
from pacda.encoding.groups import with_groups
from pacda.io.labels import Classes
from pacda.io.matching import Schema
from pacda.io.readers.in_memory import as_table
from pacda.io.samples import Samples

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
