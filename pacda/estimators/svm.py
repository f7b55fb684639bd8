"""The baseline: scikit-learn's SVM, on the source alone."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pacda.domains import canonical, check_rows, split_domains
from pacda.estimators.checks import check_count, check_kernel, check_number, check_seed


class SVM(ClassifierMixin, BaseEstimator):
    """A support vector machine with the hinge loss, which ignores the target.

    The linear kernel is liblinear's, on rows scaled to unit length, because the PAC-Bayesian learners also
    see only a row's direction. Other kernels are libsvm's, on the rows as given.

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
    svm_ : LinearSVC or SVC
    """

    __metadata_request__fit: ClassVar = {"sample_domain": True}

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
        """Raise ValueError if a parameter has a value that `fit` would refuse."""
        check_number("C", self.C)
        check_kernel(self)
        check_count("max_iter", self.max_iter, least=1)
        check_seed(self.random_state)
        if self.kernel != "linear" and not self.fit_intercept:
            raise ValueError("an SVM can do without an intercept only with the linear kernel")

    def fit(self, X: Any, y: Any, X_target: Any = None, sample_domain: Any = None) -> Self:
        """Learn from the source rows. The arguments are those of the other learners."""
        self.check_params()
        X, y, _ = split_domains(X, y, X_target, sample_domain)
        X = check_rows(self, X, reset=True)
        self._sparse = not isinstance(X, np.ndarray)
        self.svm_ = self.solver().fit(self._prepared(X), y)
        self.classes_, self.n_iter_ = self.svm_.classes_, int(np.max(self.svm_.n_iter_))
        return self

    def solver(self) -> LinearSVC | SVC:
        """The unfitted scikit-learn estimator that does the work."""
        if self.kernel != "linear":
            return SVC(C=self.C, kernel=self.kernel, gamma=self.gamma, degree=self.degree, coef0=self.coef0)
        return LinearSVC(
            C=self.C,
            loss="hinge",
            fit_intercept=self.fit_intercept,
            max_iter=self.max_iter,
            random_state=self.random_state,
        )

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "svm_")
        return self.svm_.decision_function(self._prepared(check_rows(self, X)))

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "svm_")
        return self.svm_.predict(self._prepared(check_rows(self, X)))

    def _prepared(self, X: Any) -> Any:
        if self.kernel == "linear":
            return normalize(X)
        # libsvm predicts only on the kind of matrix that it was fitted on.
        if self._sparse:
            return canonical(X)
        return X if isinstance(X, np.ndarray) else X.toarray()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
