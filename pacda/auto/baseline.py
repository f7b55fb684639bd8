"""The tuned source-only model that an adapted one is compared with."""

from dataclasses import dataclass, replace

import numpy as np

from pacda.auto import members
from pacda.auto.features import DomainFeatures
from pacda.auto.vote import Member
from pacda.core.problem import Problem
from pacda.core.rows import array_output
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.estimators.kernels import only_columns, used_columns


@stored("Baseline", "model columns error")
@dataclass(frozen=True)
class Baseline:
    """A logistic regression."""

    model: Member
    columns: np.ndarray | None
    """Of a very wide matrix, those that it reads."""
    error: float | None
    """Cross-validated on the source, unless a class has too few rows for that."""

    @classmethod
    @array_output
    def of(cls, problem: Problem, seed: int) -> "Baseline":
        """For a problem whose labels are class numbers."""
        columns = None if problem.feature_info else used_columns(problem.rows)
        problem = replace(problem.grouped(), parts=(only_columns(problem.rows, columns),))
        features = DomainFeatures(n_topics=0).fit(problem.rows, feature_info=problem.feature_info)
        logistic, error = members.source_only(problem, features, seed)
        return cls(logistic.member, columns, error)

    def predict(self, X: Matrix) -> np.ndarray:
        return self.model.logits(only_columns(X, self.columns)).argmax(axis=1)
