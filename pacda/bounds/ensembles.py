"""scikit-learn's AdaBoost, bagging and forests, seen as weighted votes.

Bagging and forests predict by averaging probabilities. The vote here is of the members' labels, which is the
same when each member is sure, as fully grown trees are.
"""

from typing import Any

import numpy as np
from scipy import sparse

from pacda.core.errors import UserError


def is_ensemble(model: Any) -> bool:
    kinds = {"AdaBoostClassifier", "BaggingClassifier", "RandomForestClassifier", "ExtraTreesClassifier"}
    return any(cls.__name__ in kinds for cls in type(model).__mro__)


def ensemble_votes(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """A fitted two-class ensemble's votes on X, with +1 for `classes_[1]`, and its members' weights ρ."""
    if not is_ensemble(model) or len(getattr(model, "classes_", ())) != 2:
        raise UserError("expected a fitted AdaBoost, bagging or forest classifier with two classes")
    model.predict(X[:1])  # checks the columns and their names
    X = X.tocsr() if sparse.issparse(X) else np.asarray(X)
    members, boosted = model.estimators_, hasattr(model, "estimator_weights_")
    features = getattr(model, "estimators_features_", [slice(None)] * len(members))
    positive = model.classes_[1] if boosted else 1  # the others fit their members on class numbers
    votes = [member.predict(X[:, used]) == positive for member, used in zip(members, features, strict=True)]
    weights = model.estimator_weights_[: len(members)] if boosted else np.ones(len(members))
    return np.where(np.transpose(votes), 1, -1), weights / weights.sum()
