"""The tuned source-only model that an adapted one is compared with, and the scaling of pixels that it decides."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.preprocessing import normalize

from pacda.auto import members
from pacda.auto.features import DomainFeatures
from pacda.auto.vote import Member
from pacda.core.problem import FeatureInfo, Kind, Problem
from pacda.core.rows import array_output, dense
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.estimators.kernels import only_columns, used_columns

_FEWEST_COLUMNS = 40
_AT_FLOOR = 0.05, 0.75
"""Of a typical column's values. With fewer at its least value it has no true zero, and with more it holds counts."""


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


@stored("UnitRows", "floors")
@dataclass(frozen=True)
class UnitRows:
    """Measures each column from its least value, which need not be 0, and scales each row to length 1."""

    floors: np.ndarray

    def __call__(self, X: Matrix) -> np.ndarray:
        return normalize(dense(X) - self.floors)

    def applied(self, problem: Problem) -> Problem:
        names = problem.feature_info.names if problem.feature_info else []
        return replace(problem.mapped(self), feature_info=FeatureInfo(names, np.full(len(self.floors), Kind.INTENSITY)))


def unit_rows(problem: Problem, seed: int) -> tuple[UnitRows | None, Baseline | None]:
    """For intensities whose scale does not help on the source: the scaling, and the baseline without it."""
    info, (n_rows, n_columns) = problem.feature_info, problem.rows.shape
    if n_columns < _FEWEST_COLUMNS or (info and (info.kinds != Kind.NUMBER).any()):
        return None, None
    if problem.rows.size < (1 - _AT_FLOOR[1]) * n_rows * n_columns:  # sparse
        return None, None
    rows = dense(problem.rows)
    scaling = UnitRows(rows.min(axis=0))
    at_floor = (rows == scaling.floors).mean(axis=0)
    is_binary = ((rows == scaling.floors) | (rows == rows.max(axis=0))).all(axis=0)
    if np.median(at_floor) < _AT_FLOOR[0] or at_floor.mean() > _AT_FLOOR[1] or is_binary.mean() > 0.5:
        return None, None
    plain, scaled = (Baseline.of(each, seed) for each in (problem, scaling.applied(problem)))
    if plain.error is None or scaled.error is None:
        return None, None
    noise = np.sqrt(plain.error / len(problem.distinct(problem.source)))
    return (scaling, plain) if scaled.error <= plain.error + noise else (None, None)
