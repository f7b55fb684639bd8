"""CODA, a baseline of the paper: co-training that learns its own two views, the sparse logistic models u and v."""

import math
from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from pacda.core.arguments import two_classes
from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.core.rows import check_rows
from pacda.core.stored import stored
from pacda.core.types import Cell, Matrix, Rows, Seed
from pacda.estimators.checks import check_count, check_flag, check_number, check_seed, check_share
from pacda.estimators.classifier import Classifier, FittedBatch
from pacda.estimators.coda_solver import DesignMatrix, ViewPair, solve
from pacda.estimators.kernels import only_columns, used_columns, with_constant
from pacda.optim.products import product
from pacda.optim.spaces import inverse_root, squared_norms


@stored("CODARound", "n_features overlap expansion added")
class CODARound(NamedTuple):
    """A round's features in use, how far each constraint was from holding, and the target rows then labelled."""

    n_features: int
    overlap: float
    """Σ u_j²·v_j², before each feature is assigned to the view where its weight is larger."""
    expansion: float
    """The share of unlabelled rows by which the smoothed ε-expansion falls short, after that assignment."""
    added: int


@stored("CODA", "views_ coef_ intercept_ self_labels_ history_")
@dataclass(eq=False, repr=False)
class CODA(Classifier):
    """A reimplementation of co-training for domain adaptation. The model is w = u + v, on unit rows.

    Each round fits two logistic models u and v on disjoint features, such that one is often confident where
    the other is not. A feature costs more the less its correlation with the labels carries over to the
    target. The most confident target rows are then labelled, for good.

    Parameters
    ----------
    gamma : float, default=1e-4
        The first weight of the features' costs.
    decay : float, default=0.1
        gamma is multiplied by this to the power of the target's labelled share, which lets in the target's features.
    tau : float, default=0.8
        A view is confident where its larger class probability is above this.
    epsilon : float, default=0.5
        The ε of ε-expansion.
    share : float, default=0.05
        The share of the target that a round may label, half in each class.
    fit_intercept : bool, default=True
        Each view gets its own, at no cost.
    max_iter : int, default=100
        The most rounds.
    max_steps : int, default=30
        The most gradient steps between two updates of the multipliers.
    random_state : int, RandomState or None, default=0
        Seeds the first split of the features.

    Attributes
    ----------
    views_ : ndarray of shape (2, n_features)
    coef_, intercept_
    self_labels_ : ndarray of shape (n_target,)
        +1 for `classes_[1]`, −1 for `classes_[0]`, and 0 for a row that was never labelled.
    history_ : list of CODARound
    n_iter_ : int
    stop_reason_ : {"all_labelled", "none_confident", "max_iter", "no_target"}

    References
    ----------
    Chen, Weinberger and Blitzer, "Co-Training for Domain Adaptation", NIPS 2011.

    Examples
    --------
    >>> X, y = [[2, 1], [1, 2], [-2, -1], [-1, -2]], ["yes", "yes", "no", "no"]
    >>> X_target = [[3, -1], [3, 0], [-3, 1], [-3, 0]]
    >>> model = CODA().fit(X, y, X_target)
    >>> model.predict(X_target).tolist()
    ['yes', 'yes', 'no', 'no']
    """

    gamma: float = 1e-4
    _: KW_ONLY
    decay: float = 0.1
    tau: float = 0.8
    epsilon: float = 0.5
    share: float = 0.05
    fit_intercept: bool = True
    max_iter: int = 100
    max_steps: int = 30
    random_state: Seed = 0

    batch_params = ("gamma",)
    default_grid: ClassVar = {"gamma": [1e-5, 3e-5, 1e-4]}

    def check_params(self) -> None:
        check_number("gamma", self.gamma)
        check_number("epsilon", self.epsilon, zero=True)
        for name in ("decay", "tau", "share"):
            check_share(name, getattr(self, name))
        if not 0.5 < self.tau < 1:
            raise UserError(f"tau must lie between 0.5 and 1, not {self.tau!r}")
        check_flag("fit_intercept", self.fit_intercept)
        check_count("max_iter", self.max_iter, least=1)
        check_count("max_steps", self.max_steps, least=1)
        check_seed(self.random_state)

    def fit(self, X: Rows, y: ArrayLike, X_target: Rows | None = None, sample_domain: ArrayLike | None = None) -> Self:
        """Learn from a labelled source and an unlabelled target, given as to `DALC.fit`."""
        self.check_params()
        problem = Problem.of(X, y, X_target, sample_domain).checked(self)
        [scores] = self._fit_together([self], problem, problem.y[None])
        self._warn_of_collapse(problem.y, scores)
        return self

    def fit_batch(
        self, settings: Sequence[Cell], X: Rows, labels: np.ndarray, X_target: Rows | None = None
    ) -> FittedBatch:
        """Fit a model for each setting of `batch_params`, each on its own row of `labels`."""
        template = copy(self)
        problem = Problem.of(X, labels[0], X_target).checked(template)
        models = [deepcopy(model) for model in template._variants(settings)]  # each needs its own random_state
        self._fit_together(models, problem, labels)
        n_iter, stops = [model.n_iter_ for model in models], [model.stop_reason_ for model in models]
        return FittedBatch(
            n_iter, stops, [None] * len(models), lambda X: np.array([each.predict(X) for each in models])
        )

    def _fit_together(self, models: Sequence["CODA"], problem: Problem, labels: np.ndarray) -> list[np.ndarray]:
        """Fit each model on its row of `labels`, and return its scores on the target."""
        rows, n_source = normalize(problem.rows), labels.shape[1]
        columns = used_columns(rows)
        rows = only_columns(rows, columns)
        rows = with_constant(rows) if self.fit_intercept else rows
        design, correlations = DesignMatrix(rows), Correlations(rows)
        all_views = [model._start(design, rows, y) for model, y in zip(models, labels, strict=True)]

        running = list(zip(models, all_views, strict=True))
        while running:
            for model, views in running:
                views.costs = model._costs(correlations, views, n_source)
            residuals = solve(design, [views for _, views in running], self.max_steps)
            rounds = zip(running, residuals, strict=True)
            running = [(model, views) for (model, views), left in rounds if model._label(views, left, n_source)]

        for model, views in zip(models, all_views, strict=True):
            weights, intercepts = np.hsplit(views.weights, [rows.shape[1] - self.fit_intercept])
            model.views_ = np.zeros((2, model.n_features_in_))
            model.views_[:, slice(None) if columns is None else columns] = weights
            model.coef_, model.intercept_ = model.views_.sum(axis=0, keepdims=True), np.array([intercepts.sum()])
            model.self_labels_, model.n_iter_ = views.labels[n_source:].astype(int), len(model.history_)
        return [views.margins.sum(axis=0)[n_source:] for views in all_views]

    def _start(self, design: DesignMatrix, rows: Matrix, y: np.ndarray) -> ViewPair:
        """A source-only model's weights, split at random between the views, since equal views would stay equal."""
        self.classes_ = two_classes(y)
        self.history_: list[CODARound] = []
        labels = np.r_[np.where(y == self.classes_[1], 1.0, -1.0), np.zeros(rows.shape[0] - len(y))]
        w = LogisticRegression(fit_intercept=False, max_iter=1000).fit(rows[: len(y)], labels[: len(y)]).coef_[0]
        in_first = check_random_state(self.random_state).permutation(len(w)) % 2 == 0
        views = np.array([w * in_first, w * ~in_first])
        return ViewPair(design, views, labels, logit(self.tau), self.epsilon, self.gamma)

    def _costs(self, correlations: "Correlations", views: ViewPair, n_source: int) -> np.ndarray:
        """Each feature's cost in the next round."""
        free, n_target = views.labels == 0, len(views.labels) - n_source
        predictions = np.sign(views.margins.sum(axis=0))
        costs = 1 - correlations(views.labels, ~free) * correlations(predictions, free)
        costs = np.maximum(costs, 1e-6) * self.gamma * self.decay ** (1 - free.sum() / n_target if n_target else 0)
        costs[len(costs) - self.fit_intercept :] = 0
        return costs

    def _label(self, views: ViewPair, residuals: tuple[float, float], n_source: int) -> bool:
        """End a round by labelling the most confident target rows, and say whether there were any."""
        labels, margins = views.labels, views.margins
        free, n_target = labels == 0, len(labels) - n_source
        # Each row is judged by whichever view is surer of it.
        surer = np.where(np.abs(margins[0]) >= np.abs(margins[1]), *margins)
        last = len(self.history_) + 1 == self.max_iter
        for sign in () if last else (1, -1):
            confident = np.flatnonzero(free & (sign * surer > logit(self.tau)))
            surest_first = confident[np.argsort(-sign * surer[confident], kind="stable")]
            labels[surest_first[: math.ceil(self.share * n_target / 2)]] = sign
        added = int(np.count_nonzero(labels[free]))
        n_features = int(np.count_nonzero(views.weights[:, : len(views.costs) - self.fit_intercept]))
        self.history_.append(CODARound(n_features, *residuals, added))
        if not added:
            if free.any():
                self.stop_reason_ = "max_iter" if last else "none_confident"
            else:
                self.stop_reason_ = "all_labelled" if n_target else "no_target"
        return added > 0

    def decision_function(self, X: Rows) -> np.ndarray:
        check_is_fitted(self, "coef_")
        return normalize(check_rows(self, X)) @ self.coef_[0] + self.intercept_[0]


class Correlations:
    """Each column's Pearson correlation with labels, on some of the rows. It is 0 where either is constant."""

    def __init__(self, X: Matrix) -> None:
        self._X, self._sums = X, product(X.T)
        # The squares of dense rows would take too much room to keep.
        self._sums_of_squares = None if isinstance(X, np.ndarray) else product(X.power(2).T)

    def __call__(self, y: np.ndarray, among: np.ndarray) -> np.ndarray:
        """On the rows where `among` is true."""
        if not among.any():
            return np.zeros(self._X.shape[1])
        centred = np.where(among, y - y[among].mean(), 0)
        sums, covariances = self._sums(np.array([among, centred]))
        squares = self._sums_of_squares(among[None])[0] if self._sums_of_squares else squared_norms(self._X[among].T)
        spreads = squares - sums**2 / among.sum()
        return covariances * inverse_root(np.where(spreads > 1e-10 * squares, spreads, 0) * (centred @ centred))
