"""From a user's two files to a tuned model."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.utils import get_tags
from threadpoolctl import threadpool_limits

from pacda.datasets.encoder import fit_encoder
from pacda.datasets.pair import Pair
from pacda.domains import stack
from pacda.errors import UserError
from pacda.fingerprints import Memory
from pacda.selection.search import ReverseSearchCV
from pacda.workflows.bound_search import BoundSearch, split_rows
from pacda.workflows.model import Model

_MOST_ROWS_TO_COMPARE = 2000
_MOST_KERNEL_ROWS = 30_000


class Adapted(NamedTuple):
    model: Model
    notices: list[str]
    separability: float | None
    """The balanced accuracy of telling the domains apart."""
    target_shares: np.ndarray


def adapt(pair: Pair, estimator: Any, holdout: float = 0.0, weight: str | None = None, seed: int = 0) -> Adapted:
    """Fit the preprocessing, then a copy of `estimator`, which may be a search.

    The share `holdout` of each domain is kept from the preprocessing and from any prior, but not from the learner.
    """
    source, target, y = pair.source, pair.target, pair.y
    estimator = _fitting(clone(estimator), pair, holdout, seed)
    weights = {} if weight is None else {"sample_weight": _weights(pair, weight, estimator)}
    # BoundSearch makes this very split, so its prior sees the same source rows as the preprocessing.
    shown = [np.sort(split_rows(len(table), 1 - holdout, seed)[0]) for table in (source, target)]
    if not all(map(len, shown)):
        raise UserError(f"--holdout {holdout:g} leaves no row to fit the preprocessing on; lower it")
    ignored = [] if weight is None else [source.find(weight)]
    encoder, notices = fit_encoder(source.take(shown[0]), target.take(shown[1]), pair.label, pair.texts, ignored)
    X, X_target = encoder.encode(source), encoder.encode(target)

    with threadpool_limits(1):  # so that the model does not depend on the number of cores
        try:
            estimator.fit(X, y, X_target=X_target, **weights)
        except ValueError as error:
            raise UserError(str(error)) from None
        separability = domain_separability(X, X_target, seed)
    memories = [Memory.of(X[shown[0]], y[shown[0]]), Memory.of(X_target[shown[1]])]
    shares = np.bincount(estimator.predict(X_target), minlength=len(pair.classes.names)) / len(target)
    return Adapted(Model(encoder, pair.classes, estimator, memories), notices, separability, shares)


def _fitting(estimator: Any, pair: Pair, holdout: float, seed: int) -> Any:
    """The estimator, set to what the data allow."""
    counts, learner = np.bincount(pair.y), getattr(estimator, "estimator", estimator)
    if len(counts) > 2 and not get_tags(estimator).classifier_tags.multi_class:
        name = "--select bound" if isinstance(estimator, BoundSearch) else type(learner).__name__
        raise UserError(f"{name} takes two classes, and the source has {len(counts)}; the default takes any number")
    if getattr(learner, "kernel", "linear") != "linear" and len(pair.y) + len(pair.target) > _MOST_KERNEL_ROWS:
        raise UserError(f"a kernel holds the square of the number of rows, so it takes {_MOST_KERNEL_ROWS:,} at most")
    if isinstance(estimator, BoundSearch):
        return estimator.set_params(prior_share=1 - holdout, random_state=seed)
    if isinstance(estimator, ReverseSearchCV):
        if counts.min() < 2:
            place = pair.source.where(int(np.argmax(pair.y == counts.argmin())), pair.label)
            name = pair.classes.names[counts.argmin()]
            raise UserError(f"{place}: this is the only row of the class {name!r}. Correct it, drop it or add another.")
        if len(pair.target) < 2:
            raise UserError(f"{pair.target.origin} has one row, and adapting needs a sample of the target; add more")
        estimator.set_params(cv=int(min(estimator.cv, counts.min(), len(pair.target))), random_state=seed)
    return estimator


def _weights(pair: Pair, column: str, estimator: Any) -> np.ndarray:
    if isinstance(estimator, BoundSearch) or not hasattr(getattr(estimator, "estimator", estimator), "class_weight"):
        raise UserError("--weight works with PBGD3, PBDA and DALC, and not with --select bound")
    weights = pair.source.numbers(position := pair.source.find(column))
    if not (weights >= 0).all():
        raise UserError(f"{pair.source.where(int(np.argmin(weights >= 0)), position)}: a weight must be a number ≥ 0")
    return weights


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
