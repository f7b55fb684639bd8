"""What PBGD3, PBDA and DALC share. A subclass adds its hyperparameters and `make_objective`, as in docs/losses.md."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, softmax
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from pacda.core.arguments import several_classes, split_weights
from pacda.core.errors import UserError
from pacda.core.ledger import PRIOR, SeenBy, TrainingSample
from pacda.core.problem import Problem
from pacda.core.protocols import learner_of
from pacda.core.rows import check_rows, stack
from pacda.core.stored import stored
from pacda.core.types import Cell, Matrix, Rows, Seed
from pacda.estimators.checks import check_choice, check_class_weight, check_count, check_kernel, check_seed
from pacda.estimators.classifier import Classifier
from pacda.estimators.kernels import Classifiers, Kernel, KernelChoice
from pacda.estimators.training import OVERFLOW, prior_classifiers, shifted, train
from pacda.optim.lbfgs import Stop
from pacda.optim.objectives import Objective
from pacda.optim.solvers import SOLVERS


@dataclass(frozen=True)
class PACBayesBatch:
    """Models fitted together, one for each setting. With more than two classes, each has a classifier per class."""

    template: BaseEstimator
    """An estimator that knows the number and the names of the columns."""
    classes: np.ndarray
    classifiers: Classifiers
    shifts: Classifiers
    """w − w₀, which without a `prior` is w."""
    objectives: list[Objective]
    n_iter: list[int]
    stop_reason: list[str]

    @property
    def failures(self) -> list[str | None]:
        return [OVERFLOW if stop == "not_finite" else None for stop in self.stop_reason]

    def predict(self, X: Rows) -> np.ndarray:
        """Labels, with a row per model."""
        margins = self.classifiers.margins(check_rows(self.template, X))
        if len(self.classes) == 2:
            return self.classes[(margins > 0).astype(int)]
        # A model whose own labels lack a class never predicts it.
        margins[[objective.labels.max() < 0 for objective in self.objectives]] = -np.inf
        return self.classes[margins.reshape(len(self.n_iter), len(self.classes), -1).argmax(axis=1)]


@stored("PACBayesClassifier", "classifiers_ objective_ kl_ class_kl_ trained_on_ weighted_")
@dataclass(eq=False, repr=False, kw_only=True)
class PACBayesClassifier(Classifier):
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
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's source rows.
    prior : array, fitted model or None, default=None
        The prior's mean w₀, so that the regulariser is ½‖w − w₀‖². Give weights shaped like `coef_`, each row perhaps
        followed by an intercept, or a fitted linear model. With a kernel, give a learner that has the same one.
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
    classes_ : ndarray
        With more than two, the arrays below have a row per class, and `objective_` and `kl_` are sums.
    coef_, intercept_ : ndarray of shape (1, n_features), and of shape (1,)
        w, for the linear kernel.
    dual_coef_, X_fit_ : ndarray of shape (1, n_rows), and the training rows
        α and its rows, source first, for other kernels.
    objective_ : float
        The objective at the fitted weights, unscaled.
    kl_ : float
        ½‖w − w₀‖², the posterior's divergence from the prior N(w₀, I).
    trained_on_ : list
        Hashes of the source's and the target's rows, by which `certify` knows them.
    n_iter_ : int
    stop_reason_ : {"gradient", "decrease", "max_iter", "line_search"}

    References
    ----------
    Germain, Habrard, Laviolette and Morvant, "PAC-Bayes and Domain Adaptation", hal-01563152v2.
    """

    kernel: KernelChoice = "linear"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    fit_intercept: bool = False
    class_weight: Any = None
    prior: Any = None
    solver: str = "paper"
    max_iter: int | None = None
    n_restarts: int = 0
    random_state: Seed = None

    many_classes = True

    @abstractmethod
    def make_objective(self, labels: np.ndarray, n_target: int) -> Objective:
        """What to minimise, on source rows with these ±1 labels followed by so many target rows."""

    def _prepare(self, source: Matrix, target: Matrix) -> None:
        """A hook that sees the checked rows before `make_objective`, for an objective that depends on them."""

    def check_params(self) -> None:
        if shared := _SHARED.intersection(self.batch_params):
            raise UserError(f"{min(shared)} is a parameter of every learner, and cannot be among batch_params")
        check_kernel(self)
        check_class_weight(self.class_weight)
        check_choice("solver", self.solver, SOLVERS)
        check_count("n_restarts", self.n_restarts, least=0)
        if self.max_iter is not None:
            check_count("max_iter", self.max_iter, least=1)
        check_seed(self.random_state)

    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        X_target: Rows | None = None,
        sample_domain: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from a labelled source and, if there is one, an unlabelled target.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_rows, n_features)
        y : array of shape (n_rows,)
            Whole numbers, strings or booleans. More than two classes are each learned against the rest.
        X_target : like X, optional
            The target's rows.
        sample_domain : array of shape (n_rows,), optional
            In place of `X_target`: negative on the rows of X that belong to the target, where y is ignored.
        sample_weight : array of shape (n_rows,), optional
            How many times each row of X counts in the sums.
        """
        problem = Problem.of(X, y, X_target, sample_domain, sample_weight)
        y, X_target = problem.y, problem.X_target
        batch, rows = self._solve([{}], problem.X, y[None], X_target, problem.sample_weight)
        if batch.failures[0]:
            raise UserError(batch.failures[0])
        self.classes_, self.classifiers_ = batch.classes, batch.classifiers
        self.n_iter_, self.stop_reason_ = batch.n_iter[0], batch.stop_reason[0]
        hashed = problem.mapped(partial(check_rows, self)).hashed()
        # A given prior may have seen these rows too. It adds those that it is known to have seen.
        self.trained_on_ = [TrainingSample.of(*each, SeenBy.POSTERIOR, self.prior is None) for each in hashed.items()]
        self.trained_on_ += [each.as_prior(PRIOR) for each in getattr(learner_of(self.prior), "trained_on_", [])]

        # Recomputed, since the solver's running value may come from single-precision products.
        squared_norms = batch.shifts.squared_norms()
        parts = zip(batch.objectives, batch.shifts.margins(rows), squared_norms, strict=True)
        self.objective_ = float(sum(objective.value(margins, norm) for objective, margins, norm in parts))
        self.kl_, self.class_kl_ = float(squared_norms.sum()) / 2, squared_norms / 2
        self.weighted_ = sample_weight is not None

        if self.adapts and X_target is not None:
            self._warn_of_collapse(y, self.classifiers_.scores(rows[len(y) :]))
        if self.solver == "converged" and self.stop_reason_ == "max_iter":
            message = f"{type(self).__name__} did not converge in {self.n_iter_} iterations; raise max_iter"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_batch(
        self,
        settings: Sequence[Cell],
        X: Rows,
        labels: np.ndarray,
        X_target: Rows | None = None,
        prior_margins: np.ndarray | None = None,
        sample_weight: np.ndarray | None = None,
    ) -> PACBayesBatch:
        """Fit a model for each setting of `batch_params`, each on its own row of `labels`.

        `prior_margins` are those of a prior's mean w₀ on the source, then the target. The models are then w − w₀.
        """
        weights = split_weights(sample_weight, labels.shape[1])
        return copy(self)._solve(settings, X, labels, X_target, weights, prior_margins)[0]

    def decision_function(self, X: Rows) -> np.ndarray:
        """The normalised margin t = w·x/‖x‖ for `classes_[1]`, or with more classes one for each."""
        check_is_fitted(self, "classes_")
        return self.classifiers_.scores(check_rows(self, X))

    def predict_proba(self, X: Rows) -> np.ndarray:
        """The Gibbs vote: the share Φ(−t) of the posterior's voters for each class. It is not calibrated.

        With more than two classes, each one's share against the rest is scaled so that they sum to 1.
        """
        return gibbs_vote(self.decision_function(X))

    @property
    def free_params(self) -> tuple[str, ...]:
        """The parameters that a search may tune at no cost to a bound."""
        return (*self.batch_params, "class_weight", "solver", "max_iter", "n_restarts", "random_state")

    def votes(self, X: Rows, positive: int) -> tuple[np.ndarray, float]:
        """The share of the voters for class number `positive` against the rest, and the KL."""
        if (margins := self.decision_function(X)).ndim == 1:
            return ndtr(margins), self.kl_
        return ndtr(margins[:, positive]), float(self.class_kl_[positive])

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
    def X_fit_(self) -> Matrix:
        return self._fitted("X_fit_", linear=False).basis

    def _fitted(self, attribute: str, linear: bool) -> Classifiers:
        check_is_fitted(self, "classes_")
        if self.classifiers_.kernel.is_linear != linear:
            raise AttributeError(f"{attribute} exists only with a {'' if linear else 'non-'}linear kernel")
        return self.classifiers_

    def _solve(
        self,
        settings: Sequence[Cell],
        X: Rows,
        labels: np.ndarray,
        X_target: Rows,
        weights: np.ndarray | None,
        prior_margins: np.ndarray | None = None,
    ) -> tuple[PACBayesBatch, Matrix]:
        """The fitted batch, and the rows that it was fitted on."""
        self._variants(settings)  # refuses bad parameters before any work is done
        rows, m = check_rows(self, X, reset=True), labels.shape[1]
        if self.adapts and X_target is not None:
            rows = stack([rows, check_rows(self, X_target)])
        classes, (n_rows, n_features) = several_classes(labels), rows.shape
        positives = classes[1:] if len(classes) == 2 else classes
        self._prepare(rows[:m], rows[m:])
        kernel = Kernel(self.kernel, self.gamma, self.degree, self.coef0, self.fit_intercept)
        prior, centres = None, [0.0 if prior_margins is None else prior_margins[:n_rows]] * len(positives)
        if self.prior is not None:
            names = getattr(self, "feature_names_in_", None)
            prior = prior_classifiers(learner_of(self.prior), kernel, classes, n_features, names)
            centres = list(prior.margins(rows))

        objectives = []
        for variant, y in zip(self._variants(settings), labels, strict=True):
            counts = self._row_weights(y, weights, n_rows)
            for label, centre in zip(positives, centres, strict=True):
                objective = variant.make_objective(np.where(y == label, 1.0, -1.0), n_rows - m)
                objectives.append(replace(objective, prior_margins=centre, weights=counts))

        seed = check_random_state(self.random_state).randint(2**31) if self.n_restarts else 0
        shifts, solutions = train(kernel, rows, objectives, self.solver, self.max_iter, self.n_restarts, seed)
        # Of its classes' runs, a model reports one that failed, or else the longest.
        by_model = [solutions[k : k + len(positives)] for k in range(0, len(solutions), len(positives))]
        worst = [max(runs, key=lambda run: (run.stop == Stop.NOT_FINITE, run.n_iter)) for runs in by_model]
        n_iter, stops = [run.n_iter for run in worst], [run.stop.name.lower() for run in worst]
        classifiers = shifted(prior, shifts, n_features) if prior else shifts
        return PACBayesBatch(self, classes, classifiers, shifts, objectives, n_iter, stops), rows

    def _row_weights(self, y: np.ndarray, given: np.ndarray | None, n_rows: int) -> np.ndarray | None:
        """The given sample weights times the class weights, or None if there are neither."""
        if given is None and self.class_weight is None:
            return None
        weights = np.ones(n_rows) if given is None else np.r_[given, np.ones(n_rows)][:n_rows]
        classes, codes = np.unique(y, return_inverse=True)
        totals = np.bincount(codes, weights[: len(y)])
        if np.count_nonzero(totals) < 2:
            raise UserError("sample_weight leaves only one class; a classifier needs two")
        if self.class_weight == "balanced":
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        else:
            factors = compute_class_weight(self.class_weight, classes=classes, y=y)
        weights[: len(y)] *= factors[codes]
        return weights

    def __sklearn_clone__(self) -> Self:
        """As usual, except that a `prior` stays fitted."""
        bare = copy(self)
        bare.prior = None
        return super().__sklearn_clone__() if self.prior is None else clone(bare).set_params(prior=self.prior)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # A boundary through the origin leaves each class half of the plane, however the classes are weighted.
        tags.classifier_tags.poor_score = not self.fit_intercept
        return tags


_SHARED = {field.name for field in fields(PACBayesClassifier)} - {"class_weight"}
"""The parameters that all the models of a batch must have in common."""


def gibbs_vote(margins: np.ndarray) -> np.ndarray:
    """Each class's share of the voters, from `decision_function`'s normalised margins."""
    return np.c_[ndtr(-margins), ndtr(margins)] if margins.ndim == 1 else softmax(log_ndtr(margins), axis=1)
