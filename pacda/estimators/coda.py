"""CODA, a baseline of the paper: co-training that learns its own two views, the sparse logistic models u and v.

Each round solves

    minimise    ln(exp ℓ(u) + exp ℓ(v)) + Σ_j cost_j·(|u_j| + |v_j|)
    subject to  Σ_j u_j²·v_j² = 0                                                    (disjoint views)
                exactly one view confident ≥ ε·min(both confident, neither confident)   (ε-expansion)

The constraints enter an augmented Lagrangian, which accelerated proximal gradient steps minimise.
Several models on the same rows take their steps in lockstep, so that one pass over the data serves them all.
"""

import math
from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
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
from pacda.estimators.classifier import Classifier
from pacda.estimators.kernels import only_columns, used_columns, with_constant
from pacda.optim.compiling import allocating, compiled
from pacda.optim.products import dot, product
from pacda.optim.spaces import inverse_root, precision, squared_norms
from pacda.optim.special import decay

_STEEPNESS = 5.0  # of the sigmoid that stands in for "the view is confident"
_MULTIPLIER_STEPS = 3  # updates of the multipliers in a round
_TOLERANCE = 1e-3  # the relative change of the margins at which the gradient steps stop
_FAR = 200.0  # the end of `decay`'s range
_FACTORS = 1000  # a product of this many numbers up to 2 cannot overflow, so one logarithm replaces 1,000


@stored("CODARound", "n_features overlap expansion added")
class CODARound(NamedTuple):
    """A round's features in use, how far each constraint was from holding, and the target rows then labelled."""

    n_features: int
    overlap: float
    """Σ u_j²·v_j², before each feature is assigned to the view where its weight is larger."""
    expansion: float
    """The share of unlabelled rows by which the smoothed ε-expansion falls short, after that assignment."""
    added: int


class CODABatch(NamedTuple):
    """Models fitted together, one for each setting."""

    models: list["CODA"]
    n_iter: list[int]
    stop_reason: list[str]
    failures: list[str | None]

    def predict(self, X: Rows) -> np.ndarray:
        """Labels, with a row per model."""
        return np.array([model.predict(X) for model in self.models])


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
    ) -> CODABatch:
        """Fit a model for each setting of `batch_params`, each on its own row of `labels`."""
        template = copy(self)
        problem = Problem.of(X, labels[0], X_target).checked(template)
        models = [deepcopy(model) for model in template._variants(settings)]  # each needs its own random_state
        self._fit_together(models, problem, labels)
        n_iter, stops = [model.n_iter_ for model in models], [model.stop_reason_ for model in models]
        return CODABatch(models, n_iter, stops, [None] * len(models))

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

    def _start(self, design: "DesignMatrix", rows: Matrix, y: np.ndarray) -> "ViewPair":
        """A source-only model's weights, split at random between the views, since equal views would stay equal."""
        self.classes_ = two_classes(y)
        self.history_: list[CODARound] = []
        labels = np.r_[np.where(y == self.classes_[1], 1.0, -1.0), np.zeros(rows.shape[0] - len(y))]
        w = LogisticRegression(fit_intercept=False, max_iter=1000).fit(rows[: len(y)], labels[: len(y)]).coef_[0]
        in_first = check_random_state(self.random_state).permutation(len(w)) % 2 == 0
        return ViewPair(
            design, np.array([w * in_first, w * ~in_first]), labels, logit(self.tau), self.epsilon, self.gamma
        )

    def _costs(self, correlations: "Correlations", views: "ViewPair", n_source: int) -> np.ndarray:
        """Each feature's cost in the next round."""
        free, n_target = views.labels == 0, len(views.labels) - n_source
        predictions = np.sign(views.margins.sum(axis=0))
        costs = 1 - correlations(views.labels, ~free) * correlations(predictions, free)
        costs = np.maximum(costs, 1e-6) * self.gamma * self.decay ** (1 - free.sum() / n_target if n_target else 0)
        costs[len(costs) - self.fit_intercept :] = 0
        return costs

    def _label(self, views: "ViewPair", residuals: tuple[float, float], n_source: int) -> bool:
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


@dataclass
class _Multiplier:
    """A constraint's Lagrange multiplier and quadratic penalty."""

    value: float
    penalty: float

    def pull(self, residual: float) -> float:
        """The augmented Lagrangian's derivative in the residual."""
        return max(0.0, self.value + self.penalty * residual)


class DesignMatrix:
    """The rows, and their products with several pairs of views at once."""

    def __init__(self, rows: Matrix) -> None:
        self.dtype = precision(rows, squared_norms(rows)) if sparse.issparse(rows) else np.float64
        self._outputs, self._combination = product(rows, self.dtype), product(rows.T, self.dtype)
        # Rare features have little curvature, and would hardly move with the step that frequent ones allow.
        curvatures = squared_norms(rows.T) / rows.shape[0]
        self.unit_steps = 1 / np.maximum(curvatures, 1e-3 * curvatures.mean() + np.finfo(float).eps)

    def margins(self, weights: Sequence[np.ndarray]) -> np.ndarray:
        return self._outputs(np.concatenate(weights, dtype=self.dtype)).reshape(len(weights), 2, -1).astype(float)

    def gradients(self, slopes: Sequence[np.ndarray]) -> np.ndarray:
        return self._combination(np.concatenate(slopes, dtype=self.dtype)).reshape(len(slopes), 2, -1)


class ViewPair:
    """One model: its two views' `weights`, as rows, and their `margins`.

    The weights and the multipliers carry over from one `solve` to the next, and `labels` and `costs` may change.
    `labels` are ±1, and 0 on unlabelled rows. A feature with no cost may be in both views.
    """

    def __init__(
        self,
        design: DesignMatrix,
        weights: np.ndarray,
        labels: np.ndarray,
        threshold: float,
        epsilon: float,
        scale: float,
    ) -> None:
        self.weights, self.labels, self.costs = weights.astype(float), labels, np.zeros(weights.shape[1])
        self.margins = design.margins([self.weights])[0]
        self._unit_steps, self._threshold, self._epsilon = design.unit_steps, float(threshold), float(epsilon)
        self._step = 1.0
        self._disjoint, self._expanding = _Multiplier(scale, scale), _Multiplier(0.0, 1.0)
        self._new = np.empty_like(self.weights)
        self._move: np.ndarray = np.empty_like(self.weights, design.dtype)

    def smooth_part(self, margins: np.ndarray) -> tuple[float, np.ndarray]:
        """The soft maximum of the views' losses plus the expansion's term, and its gradient in the margins."""
        expanding = self._expanding
        return _smooth_part(margins, self.labels, self._threshold, self._epsilon, expanding.value, expanding.penalty)

    def shortfall(self) -> float:
        return expansion_shortfall(self.margins.compress(self.labels == 0, axis=1), self._threshold, self._epsilon)[0]

    def restart(self) -> None:
        """Drop the momentum, and try a longer step."""
        self._ahead, self._ahead_margins = self.weights.copy(), self.margins
        self._step = 2 * min(self._step, 1e3)  # a flat objective never shrinks it

    def slopes(self) -> np.ndarray:
        """The gradient in the margins, at the point from which the next step is taken."""
        self._value, slopes = self.smooth_part(self._ahead_margins)
        self._pull = self._disjoint.pull(_overlap(self.weights, self.costs))
        return slopes

    def propose(self, gradient: np.ndarray) -> np.ndarray:
        """The move of a proximal step."""
        rise, distance = _proximal_step(
            self._ahead, gradient, self._unit_steps, self._step, self.costs, self._pull, self._new, self._move
        )
        self._ceiling = self._value + rise + distance / 2 + 1e-12
        return self._move

    def accept(self, change: np.ndarray) -> bool:
        """Whether the move, which changes the margins by so much, is short enough. If not, the step is halved."""
        # A product of the move is rounded in proportion to it, and cannot upset this test.
        self._new_margins = self._ahead_margins + change
        if too_long := self.smooth_part(self._new_margins)[0] > self._ceiling:
            self._step /= 2
        return not too_long

    def advance(self, momentum: float) -> bool:
        """Make the move, and say if the margins have settled. They are linear, so the momentum costs no product."""
        change, self.margins = self._new_margins - self.margins, self._new_margins
        self._ahead_margins = self.margins + momentum * change
        _advance(self.weights, self._ahead, self._new, momentum)
        return bool(np.vdot(change, change) <= _TOLERANCE**2 * np.vdot(self.margins, self.margins))

    def update_multipliers(self) -> float:
        """Move each multiplier by its constraint's residual, and return that of the overlap."""
        overlap = _overlap(self.weights, self.costs)
        self._disjoint.value = self._disjoint.pull(overlap)
        self._expanding.value = self._expanding.pull(self.shortfall())
        return overlap

    def separate(self) -> None:
        """Leave each feature to the view where its weight is larger."""
        weaker = np.argmin(np.abs(self.weights), axis=0)
        self.weights[weaker, np.arange(len(self.costs))] *= self.costs == 0


def solve(design: DesignMatrix, models: Sequence[ViewPair], max_iter: int) -> list[tuple[float, float]]:
    """The method of multipliers, for each model with its own labels and costs. Returns both constraints' residuals."""
    for _ in range(_MULTIPLIER_STEPS):
        _minimise(design, models, max_iter)
        _recompute_margins(design, models)
        overlaps = [views.update_multipliers() for views in models]
    for views in models:
        views.separate()
    _recompute_margins(design, models)
    return [(overlap, max(0.0, views.shortfall())) for views, overlap in zip(models, overlaps, strict=True)]


def _minimise(design: DesignMatrix, models: Sequence[ViewPair], max_iter: int) -> None:
    """FISTA with backtracking."""
    for views in models:
        views.restart()
    for k in range(max_iter):
        trying = list(zip(models, design.gradients([views.slopes() for views in models]), strict=True))
        while trying:
            changes = design.margins([views.propose(gradient) for views, gradient in trying])
            trying = [pair for pair, change in zip(trying, changes, strict=True) if not pair[0].accept(change)]
        if not (models := [views for views in models if not (views.advance(k / (k + 3)) and k > 2)]):
            break


def _recompute_margins(design: DesignMatrix, models: Sequence[ViewPair]) -> None:
    for views, margins in zip(models, design.margins([views.weights for views in models]), strict=True):
        views.margins = margins


@allocating
def expansion_shortfall(margins: np.ndarray, threshold: float, epsilon: float) -> tuple[float, np.ndarray]:
    """ε·min(both, neither) − exactly one, as shares of the rows, with its gradient in the two views' margins."""
    n_rows, odds = margins.shape[1], math.exp(_STEEPNESS * threshold)
    confident, slopes = np.empty(margins.shape), np.empty(margins.shape)
    if not n_rows:
        return 0.0, slopes
    for view in range(2):
        for i in range(n_rows):
            # A sigmoid at each of ±threshold. The near one is on the margin's own side.
            falloff = decay(min(_STEEPNESS * abs(margins[view, i]), _FAR))
            near, far = 1 / (1 + falloff * odds), falloff / (falloff + odds)
            confident[view, i] = near + far
            slopes[view, i] = math.copysign(_STEEPNESS, margins[view, i]) * (near * (1 - near) - far * (1 - far))
    both = dot(confident[0], confident[1]) / n_rows
    neither = 1 - confident.sum() / n_rows + both
    for view in range(2):
        for i in range(n_rows):
            other = confident[1 - view, i]
            slopes[view, i] *= (epsilon * (other if both < neither else other - 1) - (1 - 2 * other)) / n_rows
    return epsilon * min(both, neither) - (1 - both - neither), slopes


@compiled
def _logistic_loss(margins: np.ndarray, labels: np.ndarray, slopes: np.ndarray) -> float:
    """The mean of ln(1 + exp(−y·margin)) over the labelled rows. Its gradient goes in `slopes`."""
    total, share = 0.0, 1 / dot(labels, labels)
    for start in range(0, len(labels), _FACTORS):
        rows = slice(start, start + _FACTORS)
        some_margins, some_labels, some_slopes, factors = margins[rows], labels[rows], slopes[rows], 1.0
        for i in range(len(some_labels)):
            signed = some_labels[i] * some_margins[i]
            falloff = decay(min(abs(signed), _FAR)) * abs(some_labels[i])
            total += max(-signed, 0.0)
            factors *= 1 + falloff
            some_slopes[i] = -share * some_labels[i] * (falloff if signed > 0 else 1.0) / (1 + falloff)
        total += math.log(factors)
    return share * total


@allocating
def _smooth_part(
    margins: np.ndarray, labels: np.ndarray, threshold: float, epsilon: float, multiplier: float, penalty: float
) -> tuple[float, np.ndarray]:
    slopes, free = np.empty(margins.shape), np.flatnonzero(labels == 0)
    losses = _logistic_loss(margins[0], labels, slopes[0]), _logistic_loss(margins[1], labels, slopes[1])
    value = np.logaddexp(*losses)
    shortfall, shortfall_slopes = expansion_shortfall(
        np.stack((margins[0][free], margins[1][free])), threshold, epsilon
    )
    pull = max(0.0, multiplier + penalty * shortfall)
    for view in range(2):
        slopes[view] *= math.exp(losses[view] - value)
        if pull:
            slopes[view][free] = pull * shortfall_slopes[view]
    return value + pull**2 / (2 * penalty), slopes


@compiled
def _advance(weights: np.ndarray, ahead: np.ndarray, new: np.ndarray, momentum: float) -> None:
    """FISTA's update: set the weights to `new`, and `ahead` to the extrapolated point."""
    for view in range(2):
        for j in range(weights.shape[1]):
            ahead[view, j] = new[view, j] + momentum * (new[view, j] - weights[view, j])
            weights[view, j] = new[view, j]


@compiled
def _overlap(weights: np.ndarray, costs: np.ndarray) -> float:
    """Σ u_j²·v_j², over the features that have a cost."""
    total = 0.0
    for j in range(len(costs)):
        total += (weights[0, j] * weights[1, j]) ** 2 * (costs[j] > 0)
    return total


@compiled
def _proximal_step(
    weights: np.ndarray,
    gradient: np.ndarray,
    unit_steps: np.ndarray,
    step: float,
    costs: np.ndarray,
    pull: float,
    new: np.ndarray,
    move: np.ndarray,
) -> tuple[float, float]:
    """A gradient step, shrunk by the costs and then by pull·u²v², which is too stiff for a gradient step.

    Fills `new` and `move`. Returns the gradient's product with the move, and its squared length in units of the step.
    """
    rise = distance = 0.0
    for j in range(len(costs)):
        size = step * unit_steps[j]
        u, v = weights[0, j] - size * gradient[0, j], weights[1, j] - size * gradient[1, j]
        limit = size * costs[j]
        u, v = u - min(max(u, -limit), limit), v - min(max(v, -limit), limit)
        stiffness = 2 * size * pull * (costs[j] > 0)
        if abs(u) < abs(v):
            u /= 1 + stiffness * v * v
            v /= 1 + stiffness * u * u
        else:
            v /= 1 + stiffness * u * u
            u /= 1 + stiffness * v * v
        new[0, j], new[1, j] = u, v
        u, v = u - weights[0, j], v - weights[1, j]
        move[0, j], move[1, j] = u, v
        rise += gradient[0, j] * u + gradient[1, j] * v
        distance += (u * u + v * v) / size
    return rise, distance
