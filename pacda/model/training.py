"""From samples to a model: the preprocessing, the learner, and the source-only model beside it."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from joblib import cpu_count
from sklearn.base import BaseEstimator
from threadpoolctl import threadpool_limits

import pacda
from pacda.auto.adaptation import HOW_TO_ADAPT
from pacda.auto.baseline import Baseline
from pacda.auto.vote import LogitClassifier
from pacda.core.errors import UserError
from pacda.core.groups import split_groups
from pacda.core.ledger import LABELLED_TARGET, SOURCE, TARGET, HashedRows, SeenBy, TrainingSample, chance_of_equal_rows
from pacda.core.problem import Problem
from pacda.core.protocols import learner_of
from pacda.core.rows import take
from pacda.encoding.columns import fit_encoder
from pacda.encoding.embedding import WORDS_ALONE, FreeText
from pacda.encoding.encoder import Encoder
from pacda.estimators.classifier import Classifier
from pacda.estimators.registry import LEARNERS
from pacda.evidence.check import Check
from pacda.evidence.grounds import seen_through_copies
from pacda.evidence.reference import Reference
from pacda.evidence.summaries import column_values
from pacda.io.cells import category
from pacda.io.matching import cell_hashes, digest, groups_in
from pacda.io.readers.parts import Reservoir
from pacda.io.samples import Samples
from pacda.io.table import Table
from pacda.model.model import Model, read_weights
from pacda.model.report import Report
from pacda.selection import BOUND
from pacda.selection.fitting import fit_one
from pacda.shift.density_ratio import domain_separability, weigh_sources

logger = logging.getLogger(__name__)

_SUSPECT_DRIFT = 0.15  # warn if a class's predicted share is this far from its share in the source
_ROWS_WORTH_WORKERS = 3000  # with fewer rows a search stays in one process, since workers take time to start
_MOST_ROWS_IN_DOUBLE = 50_000  # more become one matrix in single precision, to which they were rounded anyway
_SHARES_TOLERANCE = 0.02  # how far from 1 the rounded shares of --target-shares may add up


class FitOptions(NamedTuple):
    """The options of `pacda.fit` that are still needed once the files are read."""

    weight: str | None
    target_shares: Mapping[str, float] | None
    select: str | None
    holdout: float
    seed: int
    jobs: int | None
    free_text: FreeText = WORDS_ALONE
    positive: int | None = None
    costs: np.ndarray | None = None


def fit_model(estimator: BaseEstimator, samples: Samples, options: FitOptions) -> tuple[Model, Report]:
    """Fit the preprocessing, and then the learner or its search."""
    learner = learner_of(estimator)
    # With --select bound, any labelled target rows are the bound's sample, so they are kept from the prior.
    self_certified = options.select == BOUND and bool(samples.problem.n_target_labels)
    shown = _not_held_out(samples, options.holdout, options.seed, learner.is_all_prior)
    if self_certified:
        shown = _without_labelled_rows(samples, shown)
    encoder = fit_encoder(samples, shown, options.free_text)
    problem = encoder.encoded(samples.problem)
    if len(problem.domains) > _MOST_ROWS_IN_DOUBLE and isinstance(problem.parts[0], np.ndarray):
        problem = replace(problem, parts=(np.concatenate(problem.parts, dtype=np.float32),))
    if options.weight is not None:
        problem = problem.scaled(*_weights(samples.sources, options.weight))
    problem = problem.with_every_class_in_a_source()
    labelled, unlabelled = map(np.flatnonzero, np.split(shown, [len(problem.y)]))
    holds_out = bool(options.holdout) and (learner.is_all_prior or self_certified)
    training = problem.take(labelled, unlabelled) if holds_out else problem

    source, target = problem.between(0, problem.source.stop), problem.X_target
    with threadpool_limits(1):  # so that the model does not depend on the number of cores
        source_weights = _fit(estimator, learner, training)
        baseline = getattr(estimator, "baseline_", None) or Baseline.of(training, options.seed)
        separability = domain_separability(encoder.without_dates(source), encoder.without_dates(target), options.seed)
    predicted = estimator.predict(target)
    shares = np.bincount(predicted, minlength=len(problem.classes)) / problem.n_unlabelled
    drift = np.abs(shares - problem.source_shares).max()
    is_intended = options.target_shares or samples.problem.n_target_labels or getattr(learner, "class_weight", None)
    if drift > _SUSPECT_DRIFT and not is_intended:
        logger.warning("the predicted class shares are far from the source's; check the model on some target labels")

    seen_by = np.where(shown, SeenBy.PRIOR, SeenBy.NOTHING if holds_out else SeenBy.POSTERIOR)
    seen_by[_tied_to_target_labels(samples)] = SeenBy.POSTERIOR if self_certified else SeenBy.PRIOR
    ledger = _ledger(samples, problem.weights, encoder, seen_by)
    model = Model(encoder, samples.classes, estimator, ledger, samples.weight, samples.group, baseline=baseline)
    model.positive, model.costs = options.positive, options.costs
    if options.free_text.encoder and options.free_text.encoder.allows_bfloat16:
        model.identity = digest([estimator.decision_function(target).tobytes()])
    if model.costs is not None:
        shares = np.bincount(model.decisions(target), minlength=len(shares)) / problem.n_unlabelled
    changed = float(np.mean(predicted != baseline.predict(target)))
    adapted = bool(samples.problem.n_target_labels) or getattr(estimator, "adapted_", learner.adapts)
    if adapted and HOW_TO_ADAPT in getattr(estimator, "notes_", ()):  # the target's labels were used after all
        estimator.notes_.remove(HOW_TO_ADAPT)
    with threadpool_limits(1):
        check = _check_target(model, samples, problem, options.seed)
    return model, Report(samples, model, options.holdout, separability, shares, source_weights, adapted, changed, check)


def _check_target(model: Model, samples: Samples, problem: Problem, seed: int) -> Check:
    """Store in the model the summary of the source that `check` needs, and check the target against it."""
    sample = Reservoir().add(samples.target)
    values = list(column_values(model.encoder, [sample.table]))
    model.reference = Reference.of(samples.problem.parts[:-1], values, problem, model.encoder, model.estimator, seed)
    return model.checked(take(problem.X_target, sample.rows), values, sample.n_rows)


def suited_to_data(estimator: BaseEstimator, samples: Samples, options: FitOptions) -> BaseEstimator:
    """Check that the estimator supports these data and options, and lower its folds to the rarest class's size."""
    problem, names = samples.problem.with_every_class_in_a_source(), samples.classes.names
    learner = learner_of(estimator)
    who = "--select bound" if options.select == BOUND else type(learner).__name__
    if len(names) > 2 and not estimator.supports("many_classes"):
        raise UserError(f"{who} takes two classes, and there are {len(names)}; the default takes any number")
    if problem.n_target_labels and not estimator.supports("labelled_target"):
        raise UserError(f"--target-labels works with AutoAdapt or with a search of a grid, and not with {who} alone")
    if options.weight is not None and not estimator.supports("sample_weight"):
        able = [name for name in LEARNERS if getattr(pacda, name)().supports("sample_weight")]
        raise UserError(f"--weight works with {', '.join(able)}, and not with {who}")
    if options.costs is not None and not hasattr(learner, "predict_proba"):
        raise UserError(f"--cost needs probabilities, and {type(learner).__name__} gives none; the default does")
    if options.costs is not None and not isinstance(learner, LogitClassifier):
        logger.warning("%s's probabilities are not calibrated, so --cost may not find the least cost.", who)
    if options.target_shares is not None:
        if "target_shares" not in learner.get_params():
            raise UserError("--target-shares works only with AutoAdapt")
        learner.set_params(target_shares=_shares_in_order(options.target_shares, names))

    params, counts = estimator.get_params(deep=False), np.bincount(problem.y[problem.source])
    if "prior_share" in params:
        estimator.set_params(prior_share=1 - options.holdout)
    if "cv" in params or learner.is_all_prior:  # these cross-validate
        _check_sizes(samples, counts)
    if "cv" in params:
        n_jobs = options.jobs or (cpu_count() if len(problem.domains) > _ROWS_WORTH_WORKERS else 1)
        estimator.set_params(cv=int(min(params["cv"], counts.min(), problem.n_unlabelled)), n_jobs=n_jobs)
    return estimator


def _check_sizes(samples: Samples, counts: np.ndarray) -> None:
    if counts.min() < 2:
        domains, row = samples.problem.domains, int(np.argmax(samples.problem.y == counts.argmin()))
        table, first = samples.sources[domains[row]], int(np.argmax(domains == domains[row]))
        place = table.where(row - first, None if first else samples.schema.label)
        name = samples.classes.names[counts.argmin()]
        raise UserError(f"{place}: this is the only row of the class {name!r}. Correct it, drop it or add another.")
    if len(samples.target) < 2:
        raise UserError(f"{samples.target.origin} has one row, and adapting needs a sample of the target; add more")


def _shares_in_order(given: Mapping[str, float], names: list[str]) -> list[float]:
    """The shares in the order of `names`. One class may be left out, and gets the rest."""
    shares, keys = {category(name): share for name, share in given.items()}, list(map(category, names))
    if len(shares) < len(given) or not shares.keys() <= set(keys) or len(shares) < len(keys) - 1:
        raise UserError(
            f"--target-shares needs one share for each of the classes {', '.join(names)}, or for all but one"
        )
    rest = 1 - sum(shares.values())
    if rest < -_SHARES_TOLERANCE or (len(shares) == len(keys) and rest > _SHARES_TOLERANCE):
        raise UserError(f"--target-shares add up to {1 - rest:g}, and must add up to 1 or to 100%")
    return [shares.get(key, max(rest, 0.0)) for key in keys]


def _not_held_out(samples: Samples, holdout: float, seed: int, needs_every_class: bool) -> np.ndarray:
    """True for each row that the preprocessing and any prior may see. BoundSearch splits the source alike."""
    problem = samples.problem
    groups = np.zeros(len(problem.domains)) if problem.groups is None else problem.groups
    ours, theirs = groups[problem.source], groups[len(problem.y) :]
    source, target = (
        np.isin(np.arange(len(each)), split_groups(each, 1 - holdout, seed)[0]) for each in (ours, theirs)
    )
    target = np.where(np.isin(theirs, ours[ours != 0]), np.isin(theirs, ours[source]), target)  # a group in both
    if len(np.unique(problem.domains[problem.source][source])) < problem.n_sources or not target.any():
        raise UserError(f"--holdout {holdout:g} leaves no row to fit the preprocessing on; lower it")
    if needs_every_class and not np.isin(problem.y[problem.source], problem.y[problem.source][source]).all():
        raise UserError(f"--holdout {holdout:g} leaves no row of one class to learn from; lower it")
    return np.r_[source, np.ones(problem.n_target_labels, bool), target]


def _tied_to_target_labels(samples: Samples) -> np.ndarray:
    """Marks every row that would reveal a labelled target row: itself, its unlabelled copy and its group."""
    problem = samples.problem
    marks = np.zeros(len(problem.domains), bool)
    marks[problem.labelled_target] = marks[len(problem.y) + np.array(samples.labelled_at, int)] = True
    if problem.groups is not None:
        marks |= np.isin(problem.groups, problem.groups[marks & (problem.groups != 0)])
    return marks


def _without_labelled_rows(samples: Samples, shown: np.ndarray) -> np.ndarray:
    """`shown`, without the rows that would tell a prior about the labelled target rows."""
    problem, hidden = samples.problem, _tied_to_target_labels(samples)
    hidden[problem.labelled_target] = False  # the posterior needs them, and the preprocessing never reads them
    if not all((shown & ~hidden)[rows].any() for rows in (problem.source, slice(len(problem.y), None))):
        raise UserError(f"--select bound needs rows beside those of {samples.target.origin} that have labels")
    return shown & ~hidden


def _weights(sources: list[Table], column: str) -> tuple[np.ndarray, float]:
    """The weights of the sources' rows, and their mean, which each labelled target row gets."""
    weights = np.concatenate([read_weights(table, table.find(column)) for table in sources])
    if not weights.any():
        raise UserError(f"--weight {column} is zero on all rows")
    return weights, weights.mean()


def _fit(estimator: BaseEstimator, learner: Classifier, problem: Problem) -> np.ndarray:
    """Fit in place, and return each source's weight. Sources are weighted here if the learner cannot do it."""
    shares = np.bincount(problem.domains[problem.source]) / problem.source.stop
    if len(shares) > 1 and estimator.supports("sample_weight") and not learner.supports("labelled_target"):
        unlabelled = problem.take(np.arange(problem.source.stop))
        shares, factors = weigh_sources(unlabelled.rows, unlabelled.domains)
        problem = problem.scaled(factors, np.average(factors, weights=problem.weights[problem.source]))
    fit_one(estimator, problem)
    return getattr(learner_of(estimator), "source_weights_", shares)


def _ledger(samples: Samples, weights: np.ndarray, encoder: Encoder, seen_by: np.ndarray) -> list[TrainingSample]:
    """Hashes of the training rows' cells. Unlike features, cells depend on no rounding or pretrained encoder."""
    problem, tables, schema = samples.problem, samples.problem.parts, samples.schema
    hashes = np.concatenate([cell_hashes(table, schema, encoder.positions) for table in tables])

    def entry(role: str, rows: np.ndarray | slice, table: Table, is_vouched: bool = True) -> TrainingSample:
        hashed = HashedRows(
            hashes[rows],
            None if role == TARGET else problem.y[rows],
            weights[rows] if samples.weight is not None and role == SOURCE else None,
            None if problem.groups is None or groups_in(table, schema, samples.group) is None else problem.groups[rows],
        )
        at = {} if encoder.matrix else schema.match(table)
        chance = chance_of_equal_rows(table.columns[at[own]] for own in encoder.positions)
        seen = seen_by[rows] if hashed.groups is not None else seen_through_copies(seen_by[rows], hashes[rows], chance)
        return TrainingSample.of(role, hashed, seen, is_vouched)

    ledger = [entry(SOURCE, np.flatnonzero(problem.domains == k), tables[k]) for k in range(problem.n_sources)]
    # Only a sheet says which of the target's rows the labelled ones are.
    are_located = len(samples.labelled_at) == problem.n_target_labels
    ledger.append(entry(TARGET, slice(len(problem.y), None), samples.target, are_located))
    if problem.n_target_labels:
        ledger.append(entry(LABELLED_TARGET, problem.labelled_target, tables[-2], samples.is_one_draw))
    return ledger
