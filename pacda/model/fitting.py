"""From a user's files to a tuned model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.utils import get_tags
from threadpoolctl import threadpool_limits

from pacda.auto.estimator import AutoAdapt
from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.core.rows import stack
from pacda.encoding.encoder import Encoder, fit_encoder
from pacda.guarantees.bound_search import BoundSearch, split_rows
from pacda.guarantees.weights import read_weights
from pacda.io.cells import category
from pacda.io.samples import Pair
from pacda.io.table import Table
from pacda.model.model import Model
from pacda.selection.search import ReverseSearchCV
from pacda.shift.sources import weigh_sources

_MOST_ROWS_TO_COMPARE = 2000


class Adapted(NamedTuple):
    model: Model
    notices: list[str]
    separability: float | None
    """The balanced accuracy of telling the domains apart."""
    target_shares: np.ndarray
    source_weights: np.ndarray


def adapt(
    pair: Pair,
    estimator: Any,
    holdout: float = 0.0,
    weight: str | None = None,
    seed: int = 0,
    target_shares: Mapping[str, float] | None = None,
) -> Adapted:
    """Fit the preprocessing, then a copy of `estimator`, which may be a search.

    The share `holdout` of each domain is kept from the preprocessing and from any prior, but not from the learner.
    The whole of AutoAdapt counts as a prior, so it does not see those rows either.
    """
    y, sources, tables = pair.y, pair.source_numbers, [sample.table for sample in pair.sources]
    estimator = _fitting(clone(estimator), pair, holdout, seed, target_shares)
    weights = None if weight is None else _weights(tables, weight, estimator)
    all_prior = isinstance(getattr(estimator, "estimator", estimator), AutoAdapt)
    # BoundSearch makes this very split, so its prior sees the same source rows as the preprocessing.
    shown, shown_target = (
        np.isin(np.arange(n), split_rows(n, 1 - holdout, seed)[0]) for n in (len(y), len(pair.target))
    )
    if len(np.unique(sources[shown])) < len(tables) or not shown_target.any():
        raise UserError(f"--holdout {holdout:g} leaves no row to fit the preprocessing on; lower it")
    if all_prior and len(np.unique(y[shown])) < len(pair.classes.names):
        raise UserError(f"--holdout {holdout:g} leaves no row of one class to learn from; lower it")

    weight_column = None if weight is None else pair.source.find(weight)
    encoder, notices = _encoder(pair, shown, shown_target, weight_column)
    X, X_target = stack([encoder.encode(table) for table in tables]), encoder.encode(pair.target)
    memories = [Memory.of(X[own], y[own], ~shown[own]) for own in sources == np.arange(len(tables))[:, None]]
    memories.append(Memory.of(X_target, held_out=~shown_target))
    known = pair.labelled_target
    extras: dict[str, Any] = {"labelled_target": (encoder.encode(known.table), known.y)} if known else {}
    given = X, y, X_target, sources, weights
    if all_prior and holdout:
        given = X[shown], y[shown], X_target[shown_target], sources[shown], None if weights is None else weights[shown]
    with threadpool_limits(1):  # so that the model does not depend on the number of cores
        try:
            if isinstance(estimator, AutoAdapt):
                source_weights = estimator.fit(*given, **extras).source_weights_
            else:
                source_weights = _fit_pooled(estimator, *given, extras)
        except ValueError as error:
            raise UserError(str(error)) from None
        separability = domain_separability(X, X_target, seed)
    shares = np.bincount(estimator.predict(X_target), minlength=len(pair.classes.names)) / len(pair.target)
    model = Model(encoder, pair.classes, estimator, memories, weight_column)
    return Adapted(model, notices, separability, shares, source_weights)


def _encoder(pair: Pair, shown: np.ndarray, shown_target: np.ndarray, weight: int | None) -> tuple[Encoder, list[str]]:
    """`shown` marks the sources' rows one after another."""
    sources = pair.source_numbers
    first, *others = (table.take(np.flatnonzero(shown[sources == k])) for k, (table, _) in enumerate(pair.sources))
    target, ignored = pair.target.take(np.flatnonzero(shown_target)), [] if weight is None else [weight]
    return fit_encoder(first, target, pair.label, pair.texts, ignored, others)


def _fit_pooled(
    estimator: Any, X: Any, y: np.ndarray, X_target: Any, sources: np.ndarray, weights: Any, extras: Any
) -> np.ndarray:
    """Fit a learner that knows of one source only, and return each source's share of the weight."""
    shares = np.bincount(sources) / len(y)
    if len(shares) > 1 and _takes_weights(estimator):
        shares, factors = weigh_sources(stack([X, X_target]), np.r_[sources, np.full(X_target.shape[0], -1)])
        weights = factors if weights is None else weights * factors
    estimator.fit(X, y, X_target=X_target, **extras, **({} if weights is None else {"sample_weight": weights}))
    return shares


def _fitting(estimator: Any, pair: Pair, holdout: float, seed: int, target_shares: Mapping[str, float] | None) -> Any:
    """The estimator, set to what the data allow."""
    counts, learner = np.bincount(pair.y), getattr(estimator, "estimator", estimator)
    if len(counts) > 2 and not get_tags(estimator).classifier_tags.multi_class:
        name = "--select bound" if isinstance(estimator, BoundSearch) else type(learner).__name__
        raise UserError(f"{name} takes two classes, and the source has {len(counts)}; the default takes any number")
    if pair.labelled_target and not isinstance(estimator, AutoAdapt | ReverseSearchCV):
        raise UserError("--target-labels works with AutoAdapt or with a search of a grid, and not with --select bound")
    if target_shares is not None:
        if not isinstance(estimator, AutoAdapt):
            raise UserError("--target-shares works only with AutoAdapt")
        estimator.set_params(target_shares=_shares_in_order(target_shares, pair.classes.names))
    if isinstance(estimator, BoundSearch):
        return estimator.set_params(prior_share=1 - holdout, random_state=seed)
    if isinstance(estimator, AutoAdapt | ReverseSearchCV):
        if counts.min() < 2:
            table, y = next(sample for sample in pair.sources if counts.argmin() in sample.y)
            place = table.where(int(np.argmax(y == counts.argmin())), pair.label if table is pair.source else None)
            name = pair.classes.names[counts.argmin()]
            raise UserError(f"{place}: this is the only row of the class {name!r}. Correct it, drop it or add another.")
        if len(pair.target) < 2:
            raise UserError(f"{pair.target.origin} has one row, and adapting needs a sample of the target; add more")
    if isinstance(estimator, ReverseSearchCV):
        estimator.set_params(cv=int(min(estimator.cv, counts.min(), len(pair.target))), random_state=seed)
    return estimator


def _shares_in_order(given: Mapping[str, float], names: list[str]) -> list[float]:
    """One class may be left out, and gets the rest."""
    shares, keys = {category(name): share for name, share in given.items()}, list(map(category, names))
    if len(shares) < len(given) or not shares.keys() <= set(keys) or len(shares) < len(keys) - 1:
        raise UserError(
            f"--target-shares needs one share for each of the classes {', '.join(names)}, or for all but one"
        )
    rest = 1 - sum(shares.values())
    if rest < -0.02 or (len(shares) == len(keys) and rest > 0.02):
        raise UserError(f"--target-shares add up to {1 - rest:g}, and must add up to 1 or to 100%")
    return [shares.get(key, max(rest, 0.0)) for key in keys]


def _takes_weights(estimator: Any) -> bool:
    learner = getattr(estimator, "estimator", estimator)
    return isinstance(estimator, AutoAdapt) or (
        hasattr(learner, "class_weight") and not isinstance(estimator, BoundSearch)
    )


def _weights(tables: list[Table], column: str, estimator: Any) -> np.ndarray:
    if not _takes_weights(estimator):
        raise UserError("--weight works with AutoAdapt, PBGD3, PBDA and DALC, and not with --select bound")
    return np.concatenate([read_weights(table, table.find(column)) for table in tables])


def domain_separability(X: Any, X_target: Any, seed: int) -> float | None:
    """The cross-validated balanced accuracy of a linear model that guesses each row's domain."""
    random = np.random.default_rng(seed)
    samples = [rows[random.permutation(rows.shape[0])[:_MOST_ROWS_TO_COMPARE]] for rows in (X, X_target)]
    sizes = [rows.shape[0] for rows in samples]
    if min(sizes) < 5:
        return None
    judge = LogisticRegression(class_weight="balanced", solver="liblinear", random_state=seed)
    scores = cross_val_score(
        judge, stack(samples), np.repeat([0, 1], sizes), scoring="balanced_accuracy", cv=StratifiedKFold(5)
    )
    return float(scores.mean())
