"""The baseline: scikit-learn's SVM, on the source alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.validation import check_is_fitted

from pacda.core.rows import check_rows, several_classes, split_domains
from pacda.estimators.checks import check_count, check_kernel, check_number, check_seed
from pacda.estimators.classifier import Classifier
from pacda.estimators.kernels import Kernel
from pacda.estimators.nystroem import Nystroem, needs_landmarks


@dataclass(frozen=True)
class Machine:
    """Fitted SVMs as plain arrays, which can be stored. A row of `coefficients` is w, or α over `basis`."""

    kernel: Kernel
    coefficients: np.ndarray
    intercepts: np.ndarray
    basis: Any = None

    @classmethod
    def of(cls, svms: Sequence[LinearSVC | SVC], kernel: Kernel, rows: Any, nystroem: Nystroem | None) -> "Machine":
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

    def scores(self, X: Any) -> np.ndarray:
        if self.kernel.is_linear:
            scores = normalize(X) @ self.coefficients.T + self.intercepts
        else:
            scores = self.kernel.outputs(X, self.basis, self.coefficients) + self.intercepts
        return scores[:, 0] if len(self.intercepts) == 1 else scores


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

    _many_classes = True

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str | Callable[[Any, Any], Any] = "linear",
        gamma: float = 1.0,
        degree: int = 3,
        coef0: float = 1.0,
        fit_intercept: bool = True,
        max_iter: int = 10_000,
        random_state: Any = 0,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.random_state = random_state

    def check_params(self) -> None:
        check_number("C", self.C)
        check_kernel(self)
        check_count("max_iter", self.max_iter, least=1)
        check_seed(self.random_state)
        if self.kernel != "linear" and not self.fit_intercept:
            raise ValueError("an SVM can do without an intercept only with the linear kernel")

    def fit(self, X: Any, y: Any, X_target: Any = None, sample_domain: Any = None) -> Self:
        """Learn from the source rows. More than two classes are each learned against the rest."""
        self.check_params()
        X, y, _ = split_domains(X, y, X_target, sample_domain)
        X, self.classes_ = check_rows(self, X, reset=True), several_classes(y)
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

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "machine_")
        return self.machine_.scores(check_rows(self, X))
