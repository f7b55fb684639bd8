"""scikit-learn's AdaBoost, bagging and forests, seen as weighted votes.

Bagging and forests predict by averaging probabilities. The vote here is of the members' labels, which is the
same when each member is sure, as fully grown trees are.
"""

from typing import Any

import numpy as np
from scipy import sparse

from pacda.core.errors import UserError
from pacda.core.types import Matrix


def ensemble_votes(model: Any, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """A fitted two-class ensemble's votes on X, with +1 for `classes_[1]`, and its members' weights ρ."""
    # Their members are copies of one `estimator_`. Gradient boosting and stacking, which are no votes, have none.
    is_vote = hasattr(model, "estimator_") and hasattr(model, "estimators_")
    if not is_vote or len(getattr(model, "classes_", ())) != 2:
        raise UserError("expected a fitted AdaBoost, bagging or forest classifier with two classes")
    model.predict(X[:1])  # checks the columns and their names
    X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    members, boosted = model.estimators_, hasattr(model, "estimator_weights_")
    features = getattr(model, "estimators_features_", [slice(None)] * len(members))
    positive = model.classes_[1] if boosted else 1  # the others fit their members on class numbers
    votes = [member.predict(X[:, used]) == positive for member, used in zip(members, features, strict=True)]
    weights = model.estimator_weights_[: len(members)] if boosted else np.ones(len(members))
    return np.where(np.transpose(votes), 1, -1), weights / weights.sum()
