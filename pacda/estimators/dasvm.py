"""DASVM, a baseline of the paper: an SVM that trades its source rows for self-labelled target rows."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted

from pacda.core.arguments import two_classes
from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.core.rows import check_rows
from pacda.core.stored import stored
from pacda.core.types import Matrix, Rows, Seed
from pacda.estimators.checks import check_count, check_number, check_share
from pacda.estimators.classifier import Classifier
from pacda.estimators.kernels import Kernel, KernelChoice
from pacda.estimators.nystroem import Nystroem, needs_landmarks
from pacda.estimators.svm import SVM, Machine
from pacda.optim import spaces


@stored("DASVMRound", "n_source n_target source_cost added returned removed")
class Round(NamedTuple):
    """The rows that a round's SVM learned from, and how many then moved."""

    n_source: int
    n_target: int
    source_cost: float
    added: int
    returned: int
    removed: int


@stored("DASVM", "machine_ history_")
@dataclass(eq=False, repr=False)
class DASVM(Classifier):
    """A reimplementation of the domain adaptation SVM.

    Each round fits an SVM, takes back the self-labelled target rows whose sign has changed, labels the
    target rows just inside the margin, and drops as many source rows, farthest from the boundary first.
    Over `n_steps` rounds a source row's cost falls from C to C*, and a target row's rises from C* to τC.

    Parameters
    ----------
    C : float, default=1.0
    C_star : float or None, default=None
        At most τC. None means C/100, or τC if that is less.
    tau : float, default=0.5
    n_steps : int, default=10
        The publication's γ.
    rho : float, default=0.05
        The share of the target that a round may label on each side.
    beta : float, default=0.03
        It stops when no source row leaves, and at most this share of the target is added or taken back.
    max_iter : int, default=100
        The most rounds.
    kernel, gamma, degree, coef0, fit_intercept, random_state
        As for `SVM`. With the linear kernel, rows are scaled to unit length.

    Attributes
    ----------
    history_ : list of Round
    n_iter_ : int
    stop_reason_ : {"stable", "one_class", "max_iter", "no_target"}
        With "one_class", the next round would have lost a class, and the last valid SVM is kept.

    References
    ----------
    Bruzzone and Marconcini, IEEE TPAMI 32(5), 2010.
    """

    C: float = 1.0
    _: KW_ONLY
    C_star: float | None = None
    tau: float = 0.5
    n_steps: int = 10
    rho: float = 0.05
    beta: float = 0.03
    max_iter: int = 100
    kernel: KernelChoice = "linear"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    fit_intercept: bool = True
    random_state: Seed = 0

    default_grid: ClassVar = {"C": [0.1, 1, 10, 100]}

    def check_params(self) -> None:
        self._baseline().check_params()
        for name in ("tau", "rho", "beta"):
            check_share(name, getattr(self, name))
        check_count("n_steps", self.n_steps, least=2)
        check_count("max_iter", self.max_iter, least=1)
        if self.C_star is not None:
            check_number("C_star", self.C_star)
            if self.C_star > self.tau * self.C:
                raise UserError(f"C_star must be at most tau·C = {self.tau * self.C:g}, not {self.C_star!r}")

    def fit(self, X: Rows, y: ArrayLike, X_target: Rows | None = None, sample_domain: ArrayLike | None = None) -> Self:
        """The arguments are those of the other learners."""
        self.check_params()
        problem = Problem.of(X, y, X_target, sample_domain).checked(self)
        rows, y, self.classes_ = problem.rows, problem.y, two_classes(problem.y)
        kernel = Kernel(self.kernel, self.gamma, self.degree, self.coef0, intercept=False)
        nystroem = Nystroem(kernel, rows) if needs_landmarks(kernel, rows) else None
        # Once, for all rounds.
        features = nystroem.features if nystroem else normalize(rows) if kernel.is_linear else kernel.gram(rows, rows)
        with config_context(assume_finite=True, skip_parameter_validation=True):  # both were checked above
            self.stop_reason_ = self._adapt(features, np.where(y == self.classes_[1], 1, -1))
        svm, used, scores = self._last_fit
        del self._last_fit
        self.machine_ = Machine.of([svm], kernel, rows[used], nystroem)
        self.n_iter_ = len(self.history_)
        self._warn_of_collapse(y, scores[len(y) :])
        return self

    def _adapt(self, features: Matrix, source_labels: np.ndarray) -> str:
        """Run the rounds, and say why they stopped."""
        n_target = features.shape[0] - len(source_labels)
        in_target = np.arange(features.shape[0]) >= len(source_labels)
        labels = np.r_[source_labels, np.zeros(n_target, int)]  # 0 for a row that is not in use
        ages = np.zeros(len(labels), int)
        per_side, tolerance = math.ceil(self.rho * n_target), math.ceil(self.beta * n_target)
        self.history_: list[Round] = []

        for step in range(self.max_iter):
            source, target, free = ((labels != 0) & ~in_target, (labels != 0) & in_target, (labels == 0) & in_target)
            source_cost, target_costs = self._costs(step, ages)
            f = self._fit_svm(features, labels, np.where(in_target, target_costs, source_cost))

            returned = np.flatnonzero(target & ((f >= 0) != (labels > 0)))
            order = np.argsort(-np.abs(f), kind="stable")
            added = _farthest(f, order, free & (np.abs(f) <= 1), per_side, per_side)
            quotas = map(len, added) if any(map(len, added)) else (per_side, per_side)
            removed = np.concatenate(_farthest(f, order, source, *quotas))
            labels[returned] = labels[removed] = 0
            labels[added[0]], labels[added[1]] = 1, -1
            ages = np.where(labels != 0, np.minimum(ages + 1, self.n_steps), 0)

            moved = sum(map(len, added)), len(returned), len(removed)
            self.history_.append(Round(int(source.sum()), int(target.sum()), source_cost, *moved))
            if not len(removed) and max(moved) <= tolerance:
                return "stable" if n_target else "no_target"
            if not (labels > 0).any() or not (labels < 0).any():
                return "one_class"
        return "max_iter"

    def _costs(self, step: int, ages: np.ndarray) -> tuple[float, np.ndarray]:
        low = min(0.01, self.tau) * self.C if self.C_star is None else self.C_star
        source = max(self.C - (self.C - low) * (step / self.n_steps) ** 2, low)
        return source, low + (self.tau * self.C - low) * ((ages - 1) / (self.n_steps - 1)) ** 2

    def _fit_svm(self, features: Matrix, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """Fit on the rows in use, and return f on all rows."""
        used = np.flatnonzero(labels)  # libsvm mishandles weights of 0
        linear = self.kernel == "linear" or features.shape[0] > spaces.MOST_GRAM_ROWS
        svm = self._baseline().solver(on_features=True) if linear else SVC(C=self.C, kernel="precomputed")
        features = features if linear else features[:, used]
        svm.fit(features[used], labels[used], sample_weight=costs[used] / self.C)
        scores = features @ svm.coef_[0] + svm.intercept_ if linear else svm.decision_function(features)
        self._last_fit = svm, used, scores
        return scores

    def _baseline(self) -> SVM:
        shared = ("kernel", "gamma", "degree", "coef0", "fit_intercept", "random_state")
        return SVM(self.C, **{name: getattr(self, name) for name in shared})

    def decision_function(self, X: Rows) -> np.ndarray:
        check_is_fitted(self, "machine_")
        return self.machine_.scores(check_rows(self, X))


def _farthest(
    f: np.ndarray, order: np.ndarray, eligible: np.ndarray, n_positive: int, n_negative: int
) -> tuple[np.ndarray, np.ndarray]:
    """The eligible rows farthest from the boundary, on each side. `order` lists all rows, farthest first."""
    order = order[eligible[order]]
    return order[f[order] >= 0][:n_positive], order[f[order] < 0][:n_negative]
