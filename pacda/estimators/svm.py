"""The baseline: scikit-learn's SVM, on the source alone."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.validation import check_is_fitted

from pacda.core.arguments import several_classes
from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.core.rows import check_rows
from pacda.core.stored import stored
from pacda.core.types import Matrix, Rows, Seed
from pacda.estimators.checks import check_count, check_kernel, check_number, check_seed
from pacda.estimators.classifier import Classifier
from pacda.estimators.kernels import Kernel, KernelChoice
from pacda.estimators.nystroem import Nystroem, needs_landmarks


@stored("Machine", "kernel coefficients intercepts basis")
@dataclass(frozen=True)
class Machine:
    """Fitted SVMs as plain arrays, which can be stored. A row of `coefficients` is w, or α over `basis`."""

    kernel: Kernel
    coefficients: np.ndarray
    intercepts: np.ndarray
    basis: Any = None

    @classmethod
    def of(cls, svms: Sequence[LinearSVC | SVC], kernel: Kernel, rows: Matrix, nystroem: Nystroem | None) -> "Machine":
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
        As for the other learners.
    fit_intercept : bool, default=True
        libsvm cannot do without one.
    max_iter : int, default=10_000
        liblinear's limit. libsvm has none.
    random_state : int, RandomState or None, default=0
        Seeds the order in which liblinear visits the rows.

    Attributes
    ----------
    machine_ : Machine
    """

    C: float = 1.0
    _: KW_ONLY
    kernel: KernelChoice = "linear"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    fit_intercept: bool = True
    max_iter: int = 10_000
    random_state: Seed = 0

    default_grid: ClassVar = {"C": {"log": [1e-3, 1e3, 20]}}
    default_rule = "cv"
    adapts = False
    many_classes = True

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
        kernel = Kernel(self.kernel, self.gamma, self.degree, self.coef0, intercept=False)
        nystroem = Nystroem(kernel, X) if needs_landmarks(kernel, X) else None
        rows = nystroem.features if nystroem else normalize(X) if kernel.is_linear else X
        positives = self.classes_[len(self.classes_) == 2 :]
        svms = [self.solver(on_features=bool(nystroem)).fit(rows, y == label) for label in positives]
        self.machine_ = Machine.of(svms, kernel, X, nystroem)
        self.n_iter_ = int(max(np.max(svm.n_iter_) for svm in svms))
        return self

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
