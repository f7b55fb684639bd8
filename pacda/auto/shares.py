"""The target's class shares, as a user states them or asks for them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from pacda.auto.features import DomainFeatures
from pacda.auto.preparation import prepared
from pacda.auto.start import Start
from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.core.rows import array_output
from pacda.core.types import Rows, Seed
from pacda.shift.shares import estimate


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
