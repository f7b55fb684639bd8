"""Two baselines of the paper: scikit-learn's SVM on the source alone, and DASVM, which adapts it by self-labelling."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import config_context
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.validation import check_is_fitted

from pacda.core.arguments import several_classes, two_classes
from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.core.rows import check_rows
from pacda.core.stored import stored
from pacda.core.types import Matrix, Rows, Seed
from pacda.estimators.checks import check_count, check_kernel, check_number, check_seed, check_share
from pacda.estimators.classifier import Classifier
from pacda.estimators.kernels import Kernel, KernelChoice
from pacda.estimators.nystroem import Nystroem, needs_landmarks

_LIBLINEAR_MAX_ITER = 10_000


@stored("Machine", "kernel coefficients intercepts basis")
@dataclass(frozen=True)
class FittedSVMs:
    """Fitted SVMs as plain arrays, which can be stored. A row of `coefficients` is w, or α over `basis`."""

    kernel: Kernel
    coefficients: np.ndarray
    intercepts: np.ndarray
    basis: Any = None

    @classmethod
    def of(cls, svms: Sequence[LinearSVC | SVC], kernel: Kernel, rows: Matrix, nystroem: Nystroem | None) -> Self:
        """From SVMs that were fitted on `rows`, or on `nystroem`'s features of them."""
        intercepts = np.hstack([svm.intercept_ for svm in svms])
        if kernel.is_linear or nystroem:
            weights = np.vstack([svm.coef_ for svm in svms])
            if nystroem:
                return cls(kernel, nystroem.dual_coefficients(weights), intercepts, nystroem.landmarks)
            return cls(kernel, weights, intercepts)
        coefficients = np.zeros((len(svms), rows.shape[0]))
        for alpha, svm in zip(coefficients, svms, strict=True):
            alpha[svm.support_] = sparse.csr_array(svm.dual_coef_).toarray()[0]
        support = np.flatnonzero(coefficients.any(axis=0))
        return cls(kernel, coefficients[:, support], intercepts, rows[support])

    def scores(self, X: Matrix) -> np.ndarray:
        if self.kernel.is_linear:
            scores = normalize(X) @ self.coefficients.T + self.intercepts
        else:
            scores = self.kernel.outputs(X, self.basis, self.coefficients) + self.intercepts
        return scores[:, 0] if len(self.intercepts) == 1 else scores


@stored("SVM", "machine_")
@dataclass(eq=False, repr=False)
class SVM(Classifier):
    """A support vector machine with the hinge loss, which ignores the target.

    The linear kernel is liblinear's, on rows scaled to unit length, because the PAC-Bayesian learners also
    see only a row's direction. Other kernels are libsvm's, on the rows as given. Past 8,000 rows they are
    liblinear's, on Nyström features.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the hinge loss.
    kernel, gamma, degree, coef0
        As for `pacda.estimators.base.PACBayesClassifier`.
    fit_intercept : bool, default=True
        libsvm cannot do without one.
    max_iter : int, default=10_000
        liblinear's limit. libsvm has none.
    random_state : int, RandomState or None, default=0
        Seeds the order in which liblinear visits the rows.

    Attributes
    ----------
    machine_ : FittedSVMs

    Examples
    --------
    >>> X, y = [[2, 1], [1, 2], [-2, -1], [-1, -2]], ["yes", "yes", "no", "no"]
    >>> X_target = [[3, -1], [3, 0], [-3, 1], [-3, 0]]
    >>> model = SVM(C=1).fit(X, y)
    >>> model.predict(X_target).tolist()
    ['yes', 'yes', 'no', 'no']
    """

    C: float = 1.0
    _: KW_ONLY
    kernel: KernelChoice = "linear"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    fit_intercept: bool = True
    max_iter: int = _LIBLINEAR_MAX_ITER
    random_state: Seed = 0

    default_grid: ClassVar[Mapping[str, object]] = {"C": {"log": [1e-3, 1e3, 20]}}
    default_rule: ClassVar[str] = "cv"
    adapts: ClassVar[bool] = False
    many_classes: ClassVar[bool] = True

    def check_params(self) -> None:
        check_number("C", self.C)
        check_kernel(self)
        check_count("max_iter", self.max_iter, least=1)
        check_seed(self.random_state)
        if self.kernel != "linear" and not self.fit_intercept:
            raise UserError("an SVM can do without an intercept only with the linear kernel")

    def fit(self, X: Rows, y: ArrayLike, X_target: Rows | None = None, sample_domain: ArrayLike | None = None) -> Self:
        """Learn from the source rows. More than two classes are each learned against the rest."""
        self.check_params()
        problem = Problem.of(X, y, X_target, sample_domain)
        X, y, self.classes_ = check_rows(self, problem.X, reset=True), problem.y, several_classes(problem.y)
        kernel, nystroem, features = self._features(X)
        rows = X if features is None else features
        positives = self.classes_[len(self.classes_) == 2 :]
        svms = [self.solver(on_features=bool(nystroem)).fit(rows, y == label) for label in positives]
        self.machine_ = FittedSVMs.of(svms, kernel, X, nystroem)
        self.n_iter_ = int(max(np.max(svm.n_iter_) for svm in svms))
        return self

    def _features(self, rows: Matrix) -> tuple[Kernel, Nystroem | None, Matrix | None]:
        """The kernel, any approximation of it, and what liblinear learns from. That is None where libsvm is needed."""
        kernel = Kernel(self.kernel, self.gamma, self.degree, self.coef0, intercept=False)
        nystroem = Nystroem(kernel, rows) if needs_landmarks(kernel, rows) else None
        return kernel, nystroem, nystroem.features if nystroem else normalize(rows) if kernel.is_linear else None

    def solver(self, on_features: bool = False) -> LinearSVC | SVC:
        """The unfitted scikit-learn estimator that does the work, on the rows or on the kernel's features."""
        if self.kernel != "linear" and not on_features:
            return SVC(C=self.C, kernel=self.kernel, gamma=self.gamma, degree=self.degree, coef0=self.coef0)
        return LinearSVC(
            C=self.C,
            loss="hinge",
            fit_intercept=self.fit_intercept,
            max_iter=self.max_iter,
            random_state=self.random_state,
        )

    def decision_function(self, X: Rows) -> np.ndarray:
        check_is_fitted(self, "machine_")
        return self.machine_.scores(check_rows(self, X))


@stored("DASVMRound", "n_source n_target source_cost added returned removed")
class DASVMRound(NamedTuple):
    """How many rows a round's SVM learned from, and how many were then added, taken back and removed."""

    n_source: int
    n_target: int
    source_cost: float
    added: int
    returned: int
    removed: int


@stored("DASVM", "history_")
@dataclass(eq=False, repr=False)
class DASVM(SVM):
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
    history_ : list of DASVMRound
    n_iter_ : int
    stop_reason_ : {"stable", "one_class", "max_iter", "no_target"}
        With "one_class", the next round would have lost a class, and the last valid SVM is kept.

    References
    ----------
    Bruzzone and Marconcini, IEEE TPAMI 32(5), 2010.

    Examples
    --------
    >>> X, y = [[2, 1], [1, 2], [-2, -1], [-1, -2]], ["yes", "yes", "no", "no"]
    >>> X_target = [[3, -1], [3, 0], [-3, 1], [-3, 0]]
    >>> model = DASVM(C=1).fit(X, y, X_target)
    >>> model.predict(X_target).tolist()
    ['yes', 'yes', 'no', 'no']
    """

    _: KW_ONLY
    C_star: float | None = None
    tau: float = 0.5
    n_steps: int = 10
    rho: float = 0.05
    beta: float = 0.03
    max_iter: int = 100

    default_grid: ClassVar = {"C": [0.1, 1, 10, 100]}
    default_rule = "reverse_cv"
    adapts = True
    many_classes = False

    def check_params(self) -> None:
        super().check_params()
        for name in ("tau", "rho", "beta"):
            check_share(name, getattr(self, name))
        check_count("n_steps", self.n_steps, least=2)
        if self.C_star is not None:
            check_number("C_star", self.C_star)
            if self.C_star > self.tau * self.C:
                raise UserError(f"C_star must be at most tau·C = {self.tau * self.C:g}, not {self.C_star!r}")

    def fit(self, X: Rows, y: ArrayLike, X_target: Rows | None = None, sample_domain: ArrayLike | None = None) -> Self:
        """Learn from a labelled source and an unlabelled target, given as to `DALC.fit`."""
        self.check_params()
        problem = Problem.of(X, y, X_target, sample_domain).checked(self)
        rows, y, self.classes_ = problem.rows, problem.y, two_classes(problem.y)
        kernel, nystroem, features = self._features(rows)
        svm = self.solver(on_features=True).set_params(max_iter=_LIBLINEAR_MAX_ITER)
        if features is None:  # all rounds share one Gram matrix
            svm, features = SVC(C=self.C, kernel="precomputed"), kernel.gram(rows, rows)
        with config_context(assume_finite=True, skip_parameter_validation=True):  # both were checked above
            used, scores = self._adapt(svm, features, np.where(y == self.classes_[1], 1, -1))
        self.machine_ = FittedSVMs.of([svm], kernel, rows[used], nystroem)
        self.n_iter_ = len(self.history_)
        self._warn_of_collapse(y, scores[len(y) :])
        return self

    def _adapt(
        self, svm: LinearSVC | SVC, features: Matrix, source_labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run the rounds. Returns the rows that `svm` was last fitted on, and its scores on all rows."""
        n_target = features.shape[0] - len(source_labels)
        in_target = np.arange(features.shape[0]) >= len(source_labels)
        labels = np.r_[source_labels, np.zeros(n_target, int)]  # 0 for a row that is not in use
        ages = np.zeros(len(labels), int)
        per_side, tolerance = math.ceil(self.rho * n_target), math.ceil(self.beta * n_target)
        self.history_: list[DASVMRound] = []
        self.stop_reason_ = "max_iter"

        for step in range(self.max_iter):
            source, target, free = ((labels != 0) & ~in_target, (labels != 0) & in_target, (labels == 0) & in_target)
            source_cost, target_costs = self._costs(step, ages)
            f = self._fit_svm(svm, features, labels, np.where(in_target, target_costs, source_cost))

            returned = np.flatnonzero(target & ((f >= 0) != (labels > 0)))
            order = np.argsort(-np.abs(f), kind="stable")
            added = _farthest(f, order, free & (np.abs(f) <= 1), per_side, per_side)
            quotas = map(len, added) if any(map(len, added)) else (per_side, per_side)
            removed = np.concatenate(_farthest(f, order, source, *quotas))
            labels[returned] = labels[removed] = 0
            labels[added[0]], labels[added[1]] = 1, -1
            ages = np.where(labels != 0, np.minimum(ages + 1, self.n_steps), 0)

            moved = sum(map(len, added)), len(returned), len(removed)
            self.history_.append(DASVMRound(int(source.sum()), int(target.sum()), source_cost, *moved))
            if not len(removed) and max(moved) <= tolerance:
                self.stop_reason_ = "stable" if n_target else "no_target"
                break
            if not (labels > 0).any() or not (labels < 0).any():
                self.stop_reason_ = "one_class"
                break
        return np.flatnonzero(source | target), f

    def _costs(self, step: int, ages: np.ndarray) -> tuple[float, np.ndarray]:
        """A source row's cost in this round, and the costs of target rows that have had labels for `ages` rounds."""
        low = min(0.01, self.tau) * self.C if self.C_star is None else self.C_star
        source = max(self.C - (self.C - low) * (step / self.n_steps) ** 2, low)
        return source, low + (self.tau * self.C - low) * ((ages - 1) / (self.n_steps - 1)) ** 2

    def _fit_svm(self, svm: LinearSVC | SVC, features: Matrix, labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """Fit on the rows in use, and return the scores of all rows."""
        used, linear = np.flatnonzero(labels), isinstance(svm, LinearSVC)  # libsvm mishandles weights of 0
        features = features if linear else features[:, used]
        svm.fit(features[used], labels[used], sample_weight=costs[used] / self.C)
        return features @ svm.coef_[0] + svm.intercept_ if linear else svm.decision_function(features)


def _farthest(
    f: np.ndarray, order: np.ndarray, eligible: np.ndarray, n_positive: int, n_negative: int
) -> tuple[np.ndarray, np.ndarray]:
    """The eligible rows farthest from the boundary, on each side. `order` lists all rows, farthest first."""
    order = order[eligible[order]]
    return order[f[order] >= 0][:n_positive], order[f[order] < 0][:n_negative]
