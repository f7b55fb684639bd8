"""The target's class shares, as a user asks for them."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from pacda.auto.baseline import TunedRidge
from pacda.auto.features import DomainFeatures, numbered
from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.core.rows import array_output
from pacda.core.types import Rows, Seed
from pacda.shift import calibration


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
    _, problem = numbered(Problem.of(X, y, X_target).checked(features))
    problem = problem.with_rows(features.fit_transform(problem.rows))
    return calibration.estimated_shares(problem, len(features.counts_), TunedRidge.of(problem, seed).model.scores, seed)
