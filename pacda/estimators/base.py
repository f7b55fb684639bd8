"""What PBGD3, PBDA and DALC share: everything but their objective."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from pacda.domains import check_rows, split_domains, stack, two_classes
from pacda.estimators.binary import BinaryClassifier
from pacda.estimators.checks import check_choice, check_count, check_kernel, check_seed
from pacda.estimators.kernels import Classifiers, Kernel, only_columns
from pacda.fingerprints import row_hashes
from pacda.optim.batch import run_together
from pacda.optim.lbfgs import Stop
from pacda.optim.objectives import Objective
from pacda.optim.solvers import SOLVERS, solve
from pacda.optim.spaces import Dual, FactoredGram, Primal, Space, product

_OVERFLOW = "the objective overflowed; scale the features or lower the hyperparameters"


@dataclass(frozen=True)
class Batch:
    """Models fitted together, one for each setting."""

    template: BaseEstimator
    classes: np.ndarray
    classifiers: Classifiers
    objectives: list[Objective]
    n_iter: list[int]
    stop_reason: list[str]

    @property
    def failures(self) -> list[str | None]:
        return [_OVERFLOW if stop == Stop.NOT_FINITE else None for stop in self.stop_reason]

    def predict(self, X: Any) -> np.ndarray:
        """Labels, with a row per model."""
        return self.classes[(self.classifiers.margins(check_rows(self.template, X)) > 0).astype(int)]


class PACBayesClassifier(BinaryClassifier):
    """The majority vote sign(w·x) of a Gaussian posterior N(w, I) that minimises a PAC-Bayesian bound.

    These parameters and attributes are common to PBGD3, PBDA and DALC.

    Parameters
    ----------
    kernel : {"linear", "rbf", "poly"} or callable, default="linear"
        A callable takes two matrices of rows and returns their Gram matrix.
    gamma, degree, coef0 : default=1.0, 3, 1.0
        The RBF kernel is exp(−gamma·‖x − x′‖²), and the polynomial one (gamma·x·x′ + coef0)^degree.
    fit_intercept : bool, default=False
        Add a constant feature, which counts in ‖x‖ and ‖w‖.
    solver : {"paper", "converged"}, default="paper"
        "paper" stops early, as the authors' code does. "converged" finds a minimum of the objective.
    max_iter : int or None, default=None
        None means 100 for "paper" and 2,000 for "converged". Only "converged" warns on reaching it.
    n_restarts : int, default=0
        Further runs from random starts. The lowest objective wins.
    random_state : int, RandomState or None, default=None
        Seeds the restarts. Nothing else is random.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    coef_, intercept_ : ndarray of shape (1, n_features), and of shape (1,)
        w, for the linear kernel.
    dual_coef_, X_fit_ : ndarray of shape (1, n_rows), and the training rows
        α and its rows, source first, for other kernels.
    objective_ : float
        The objective at the fitted weights, unscaled.
    kl_ : float
        ½‖w‖², the posterior's divergence from the prior N(0, I).
    row_hashes_ : list of two ndarrays
        Hashes of the source's and the target's rows, which `certify` needs after fitted preprocessing.
    n_iter_ : int
    stop_reason_ : {"gradient", "decrease", "max_iter", "line_search"}
    """

    batch_params: ClassVar[tuple[str, ...]]
    """The parameters that may differ within one call of `fit_batch`."""
    _adapts: ClassVar[bool] = True

    kernel: str | Callable[[Any, Any], Any]
    gamma: float
    degree: int
    coef0: float
    fit_intercept: bool
    solver: str
    max_iter: int | None
    n_restarts: int
    random_state: Any

    @abstractmethod
    def _objective(self, labels: np.ndarray, n_target: int) -> Objective: ...

    def check_params(self) -> None:
        check_kernel(self)
        check_choice("solver", self.solver, SOLVERS)
        check_count("n_restarts", self.n_restarts, least=0)
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter, least=1)
        check_seed(self.random_state)

    def fit(self, X: Any, y: Any, X_target: Any = None, sample_domain: Any = None) -> Self:
        """Learn from a labelled source and, if there is one, an unlabelled target.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_rows, n_features)
        y : array of shape (n_rows,)
            Two classes, as whole numbers, strings or booleans.
        X_target : like X, optional
            The target's rows.
        sample_domain : array of shape (n_rows,), optional
            In place of `X_target`: negative on the rows of X that belong to the target, where y is ignored.
        """
        X, y, X_target = split_domains(X, y, X_target, sample_domain)
        batch, rows = self._solve([{}], X, y[None], X_target)
        if batch.failures[0]:
            raise ValueError(batch.failures[0])
        self.classes_, self.classifiers_ = batch.classes, batch.classifiers
        target_hashes = np.zeros(0, np.uint64) if X_target is None else row_hashes(check_rows(self, X_target))
        self.row_hashes_ = [row_hashes(rows[: len(y)]), target_hashes]
        self.n_iter_, self.stop_reason_ = batch.n_iter[0], batch.stop_reason[0]

        # Recomputed, since the solver's running value may come from single-precision products.
        self.kl_ = float(self.classifiers_.squared_norms()[0]) / 2
        self.objective_ = batch.objectives[0].value(self.classifiers_.margins(rows)[0], 2 * self.kl_)

        if self.solver == "converged" and self.stop_reason_ == Stop.MAX_ITER:
            message = f"{type(self).__name__} did not converge in {self.n_iter_} iterations; raise max_iter"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_batch(
        self,
        settings: Sequence[Mapping[str, Any]],
        X: Any,
        labels: np.ndarray,
        X_target: Any = None,
        prior_margins: np.ndarray | None = None,
    ) -> Batch:
        """Fit a model for each setting of `batch_params`, each on its own row of `labels`.

        `prior_margins` are those of a prior's mean w₀ on the source, then the target. The models are then w − w₀.
        """
        if unshared := set().union(*settings) - set(self.batch_params):
            raise ValueError(f"only {self.batch_params} can differ within a batch, not {sorted(unshared)}")
        return copy(self)._solve(settings, X, labels, X_target, prior_margins)[0]

    def decision_function(self, X: Any) -> np.ndarray:
        """The normalised margin t = w·x/‖x‖. The share of voters for `classes_[1]` is Φ(−t)."""
        check_is_fitted(self, "classes_")
        return self.classifiers_.margins(check_rows(self, X))[0]

    @property
    def coef_(self) -> np.ndarray:
        return self._fitted("coef_", linear=True).weights(self.n_features_in_)[0]

    @property
    def intercept_(self) -> np.ndarray:
        return self._fitted("intercept_", linear=True).weights(self.n_features_in_)[1]

    @property
    def dual_coef_(self) -> np.ndarray:
        return self._fitted("dual_coef_", linear=False).coefficients

    @property
    def X_fit_(self) -> Any:
        return self._fitted("X_fit_", linear=False).basis

    def _fitted(self, attribute: str, linear: bool) -> Classifiers:
        check_is_fitted(self, "classes_")
        if self.classifiers_.kernel.is_linear != linear:
            raise AttributeError(f"{attribute} exists only with a {'' if linear else 'non-'}linear kernel")
        return self.classifiers_

    def _solve(
        self,
        settings: Sequence[Mapping[str, Any]],
        X: Any,
        labels: np.ndarray,
        X_target: Any,
        prior_margins: np.ndarray | None = None,
    ) -> tuple[Batch, Any]:
        """The fitted batch, and the rows that it was fitted on."""
        cells = [copy(self).set_params(**setting) for setting in settings]
        for cell in cells:
            cell.check_params()
        rows = check_rows(self, X, reset=True)
        if self._adapts and X_target is not None:
            rows = stack([rows, check_rows(self, X_target)])
        classes = two_classes(labels)
        objectives = [
            cell._objective(np.where(y == classes[1], 1.0, -1.0), rows.shape[0] - len(y))
            for cell, y in zip(cells, labels, strict=True)
        ]
        if prior_margins is not None:
            objectives = [replace(objective, prior_margins=prior_margins[: rows.shape[0]]) for objective in objectives]

        kernel = Kernel(self.kernel, self.gamma, self.degree, self.coef0, self.fit_intercept)
        # Hashed features may be millions wide, and the columns in use are all that a batch has room for.
        mostly_unused = kernel.is_linear and sparse.issparse(rows) and 0 < rows.nnz < rows.shape[1]
        columns = np.unique(rows.indices) if mostly_unused else None
        seed = check_random_state(self.random_state).randint(2**31) if self.n_restarts else 0
        with np.errstate(over="ignore", invalid="ignore"):  # reported as a failure of that cell
            space = self._space(kernel, used := only_columns(rows, columns))
            solutions = run_together(
                solve(space, objective, self.solver, self.max_iter, self.n_restarts, seed) for objective in objectives
            )
            coefficients = np.array([solution.x for solution in solutions])
            if isinstance(space, FactoredGram):
                coefficients = space.dual_coefficients(coefficients)
            elif isinstance(space, Dual) and kernel.is_linear:
                coefficients = product(kernel.features(used).T)(coefficients)

        classifiers = Classifiers(kernel, coefficients, None if kernel.is_linear else rows.copy(), columns)
        n_iter, stops = [run.n_iter for run in solutions], [run.stop.value for run in solutions]
        return Batch(self, classes, classifiers, objectives, n_iter, stops), rows

    def _space(self, kernel: Kernel, rows: Any) -> Space:
        diagonal = kernel.diagonal(rows)
        if not np.isfinite(diagonal).all():
            raise ValueError(_OVERFLOW)
        if (diagonal < 0).any():
            raise ValueError("the kernel is not positive semi-definite on these rows")
        if kernel.is_linear:
            features = kernel.features(rows)
            return Dual.of_features(features) if self.solver == "paper" else Primal(features)
        gram = kernel.gram(rows, rows)
        if self.solver == "converged":
            return FactoredGram(gram)
        if callable(self.kernel):
            FactoredGram(gram)  # refuses an indefinite kernel, for which the objective has no minimum
        return Dual.of_gram(gram)
