"""SpectralDALC: DALC with a Gaussian prior whose covariance is learned from both domains.

With the prior N(0, Σ) and Σ = FFᵀ, a margin is w·x/√(xᵀΣx) and the KL is ½wᵀΣ⁻¹w. That is plain DALC on z = Fᵀx, so
this module only has to find F. docs/learners.md gives the reasons for each step.
"""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from pacda.core.arguments import several_classes
from pacda.core.errors import AdaptationWarning, UserError
from pacda.core.ledger import SeenBy, TrainingSample
from pacda.core.problem import Problem
from pacda.core.rows import canonical, canonical_if_sparse, check_rows, dense
from pacda.core.stored import stored
from pacda.core.types import Cell, Matrix, Rows, Seed
from pacda.estimators.base import gibbs_vote
from pacda.estimators.checks import check_choice, check_count, check_seed
from pacda.estimators.classifier import Classifier, FittedBatch
from pacda.estimators.kernels import only_columns, used_columns
from pacda.estimators.learners import DALC
from pacda.optim.products import product

# These were set on books→electronics, dvd→kitchen and kitchen→books.
_POWER_STEPS = 4
_ROW_LENGTH = 10
"""Rows are scaled to about this length, so that the intercept, whose feature is 1, cannot dominate."""
_POOLED_ROWS = 20
"""Each domain's covariance is mixed with the pooled one as if by so many rows, to keep it of full rank."""
_NOISE = 4
"""An offset between the domains is sampling noise up to this many times its expected squared length."""
_MOST_FILLED = 0.1
"""Columns are taken for a bag of words only if, together, at most this share of their entries is not 0."""


@stored("Subspace", "columns idf scales basis")
@dataclass(frozen=True)
class Subspace:
    """The leading principal directions of some rows, after any weighting of their columns."""

    columns: np.ndarray | None
    idf: np.ndarray | None
    scales: np.ndarray | None
    """A word has an idf and a scale of 0, and a number the reverse. Each is None where no column has one."""
    basis: np.ndarray | None
    """A column for each direction, or None if there are no more features than directions."""

    def coordinates(self, X: Matrix) -> np.ndarray:
        X = _weighted(only_columns(X, self.columns), self.idf, self.scales)
        if self.basis is None:
            return dense(X)
        return np.asarray((X.astype(np.float32) if sparse.issparse(X) else X) @ self.basis, float)  # spares a copy


@stored("SpectralDALC", "subspace_ centre_ factor_ dalc_ trained_on_ weighted_")
@dataclass(eq=False, repr=False)
class SpectralDALC(Classifier):
    """DALC with the prior N(0, Σ), which favours the directions along which both domains vary. It finds a minimum of

        B·Σ_S Φ(y·t)² + C·Σ_T Φ_d(t) + ½wᵀΣ⁻¹w,    where t = w·x/√(xᵀΣx)

    Σ is the harmonic mean of the two domains' covariances, within their leading principal directions. The prior depends
    on every training row, so `certify` needs other rows.

    Parameters
    ----------
    B, C : float, default=1.0, 0.3
        The weights of the source's joint error and of the target's disagreement.
    n_components : int, default=200
        The most principal directions to keep.
    weighting : {"auto", "idf", "none"}, default="auto"
        "idf" keeps only whether each word occurs, weights it by its idf in both domains, and scales rows to length 1.
        "auto" does that to the columns that are never negative and sometimes 0, if nine tenths of their entries are 0,
        and gives the others the spread of the strongest word. With "none", the prior follows the columns' own scales.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's source rows.
    random_state : int, RandomState or None, default=0
        Seeds the search for the principal directions.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (1, n_features), and of shape (1,)
        The linear classifier, unless words were weighted. With more than two classes, each has a row.
    dalc_ : DALC
        Fitted on `whitened(X)`, where the prior is N(0, I). It has the `objective_` and the `kl_`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(200, centers=[[-2, 0], [2, 0]], cluster_std=0.5, random_state=0)
    >>> SpectralDALC().fit(X, y, X + [0, 3]).score(X + [0, 3], y)
    1.0
    """

    B: float = 1.0
    C: float = 0.3
    _: KW_ONLY
    n_components: int = 200
    weighting: str = "auto"
    class_weight: Any = None
    random_state: Seed = 0

    batch_params, free_params = ("B", "C"), ()
    default_grid: ClassVar = {"B": [0.5, 1.0], "C": [0.3, 0.6]}
    many_classes = is_all_prior = True

    def check_params(self) -> None:
        self._dalc().check_params()
        check_count("n_components", self.n_components, least=1)
        check_choice("weighting", self.weighting, ["auto", "idf", "none"])
        check_seed(self.random_state)

    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        X_target: Rows | None = None,
        sample_domain: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the prior, and then the posterior. The arguments are those of `DALC.fit`."""
        self.check_params()
        problem = Problem.of(X, y, X_target, sample_domain, sample_weight).checked(self)
        self.classes_, weights = several_classes(problem.y), problem.sample_weight
        self.subspace_, coordinates = self._subspace(problem.rows, weights)
        prior = _Covariances.of(coordinates, len(problem.y), weights)
        self.centre_, self.factor_ = prior.centre, prior.factor(problem.y)
        y, domains = np.resize(problem.y, len(coordinates)), problem.domains
        with warnings.catch_warnings(action="ignore", category=AdaptationWarning):  # which would name DALC
            self.dalc_ = self._dalc().fit(z := (coordinates - self.centre_) @ self.factor_, y, None, domains, weights)
        if problem.n_target:
            self._warn_of_collapse(problem.y, self.dalc_.decision_function(z[problem.target]))
        self.dalc_.trained_on_, self.weighted_ = [], sample_weight is not None
        self.trained_on_ = [TrainingSample.of(*each, SeenBy.PRIOR) for each in problem.hashed().items()]
        self.n_iter_, self.stop_reason_ = self.dalc_.n_iter_, self.dalc_.stop_reason_
        return self

    def fit_batch(
        self,
        settings: Sequence[Cell],
        X: Rows,
        labels: np.ndarray,
        X_target: Rows | None = None,
        sample_weight: np.ndarray | None = None,
    ) -> FittedBatch:
        """Fit a model for each setting of B and C, each on its own row of `labels`. They share the subspace."""
        (template := clone(self)).check_params()
        problem = Problem.of(X, labels[0], X_target, None, sample_weight).checked(template)
        subspace, coordinates = self._subspace(problem.rows, problem.sample_weight)
        prior = _Covariances.of(coordinates, labels.shape[1], problem.sample_weight)
        centre, factors, batches = prior.centre, list(map(prior.factor, labels)), []
        for setting, y, factor in zip(settings, labels, factors, strict=True):
            source, target = np.split((coordinates - centre) @ factor, [len(y)])
            data = source, y[None], target if len(target) else None
            batches.append(self._dalc().fit_batch([setting], *data, sample_weight=sample_weight))

        def predict(X: Rows) -> np.ndarray:
            rows = subspace.coordinates(check_rows(template, X)) - centre
            return np.vstack([batch.predict(rows @ F) for F, batch in zip(factors, batches, strict=True)])

        n_iter, stops = [batch.n_iter[0] for batch in batches], [batch.stop_reason[0] for batch in batches]
        return FittedBatch(n_iter, stops, [batch.failures[0] for batch in batches], predict)

    def whitened(self, X: Rows) -> np.ndarray:
        """z, the rows in the coordinates in which the prior is N(0, I)."""
        check_is_fitted(self, "classes_")
        return (self.subspace_.coordinates(check_rows(self, X)) - self.centre_) @ self.factor_

    def decision_function(self, X: Rows) -> np.ndarray:
        """The normalised margin t for `classes_[1]`, or with more classes one for each."""
        z = self.whitened(X)
        return self.dalc_.decision_function(z)

    def predict_proba(self, X: Rows) -> np.ndarray:
        """The share of the posterior's voters for each class. It is not calibrated."""
        return gibbs_vote(self.decision_function(X))

    def votes(self, X: Rows, positive: int) -> tuple[np.ndarray, float]:
        """A bound's rows are unseen, so the posterior can be the prior, and the KL is 0."""
        return self.dalc_.votes(self.whitened(X), positive)[0], 0.0

    @property
    def coef_(self) -> np.ndarray:
        if (subspace := self.subspace_).idf is not None:
            raise AttributeError("coef_ exists only if no words were weighted")
        weights = self.factor_ @ self.dalc_.coef_.T
        weights = weights if subspace.basis is None else subspace.basis @ weights
        found = np.zeros((weights.shape[1], self.n_features_in_))
        used = slice(None) if subspace.columns is None else subspace.columns
        found[:, used] = weights.T * (1 if subspace.scales is None else subspace.scales)
        return found

    @property
    def intercept_(self) -> np.ndarray:
        return self.dalc_.intercept_ - self.dalc_.coef_ @ (self.centre_ @ self.factor_)

    def _dalc(self) -> DALC:
        return DALC(self.B, self.C, fit_intercept=True, class_weight=self.class_weight, solver="converged")

    def _subspace(self, X: Matrix, weights: np.ndarray | None) -> tuple[Subspace, np.ndarray]:
        """The subspace of both domains' rows, and their coordinates in it."""
        X = only_columns(X, columns := used_columns(X))
        idf, scales = _weighting(X, np.ones(X.shape[0]) if weights is None else weights, self.weighting)
        if (X := _weighted(X, idf, scales)).shape[1] <= self.n_components:
            return Subspace(columns, idf, scales, None), dense(X)
        basis, coordinates = principal_directions(X, self.n_components, self.random_state)
        if not basis.shape[1]:
            raise UserError("all rows are the same, so there is nothing to learn from")
        return Subspace(columns, idf, scales, basis), coordinates


def _weighting(X: Matrix, weights: np.ndarray, choice: str) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The `idf` and the `scales` of a `Subspace`."""
    if choice == "none":
        return None, None
    filled = weights @ (X != 0) / weights.sum()
    is_word = (weights @ (X < 0) == 0) & (filled < 1 - 1e-9)
    is_word = (is_word & (filled[is_word].sum() <= _MOST_FILLED * is_word.sum())) | (choice == "idf")
    idf = (1 + np.log((1 + weights.sum()) / (1 + filled * weights.sum()))) * is_word if is_word.any() else None
    if is_word.all():
        return idf, None
    scaler = StandardScaler(with_mean=False)
    strongest = 1 if idf is None else np.sqrt(scaler.fit(_weighted(X, idf, None), None, weights).var_.max()) or 1
    return idf, strongest / scaler.fit(X, None, weights).scale_ * ~is_word


def _weighted(X: Matrix, idf: np.ndarray | None, scales: np.ndarray | None) -> Matrix:
    numbers = X if scales is None else X * scales
    if idf is None:
        return canonical_if_sparse(numbers)
    words = normalize(canonical(canonical(X != 0) * idf))
    return words if scales is None else canonical(words + canonical(numbers))


def principal_directions(X: Matrix, n_components: int, seed: Seed) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis, and the rows' coordinates in it, by subspace iteration (Halko et al., 2011).

    It starts from random mixtures of the rows, so the order of the columns does not matter.
    """
    forward, backward = product(X, np.float32), product(X.T, np.float32)
    Z = check_random_state(seed).standard_normal((n_components, X.shape[0]))  # here a direction is a row
    for _ in range(_POWER_STEPS):
        Z = Z - Z.mean(axis=1, keepdims=True)  # which has the effect of centring X, and leaves it sparse
        mixtures = _inverse_root(Z @ Z.T).T @ Z
        directions = backward(mixtures)
        Z = np.asarray(forward(directions), float)
    orthonormal = _inverse_root(mixtures @ Z.T)
    return directions.T.astype(np.float32) @ orthonormal.astype(np.float32), Z.T @ orthonormal


def _inverse_root(gram: np.ndarray) -> np.ndarray:
    """T with Tᵀ·gram·T = I, without the directions that are only rounding errors."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-10 * values.max(initial=0)
    return vectors[:, kept] / np.sqrt(values[kept])


class _Covariances(NamedTuple):
    """All that the prior takes from the unlabelled rows."""

    centre: np.ndarray
    """The source's mean."""
    root: np.ndarray
    """Of the harmonic mean of the domains' covariances."""
    source: np.ndarray
    """Its centred rows, times their weights."""
    shift: np.ndarray
    """The target's mean minus the source's."""
    noise: float
    """The squared length that sampling alone would give `shift @ root`."""

    @classmethod
    def of(cls, rows: np.ndarray, n_source: int, weights: np.ndarray | None) -> "_Covariances":
        """The source's rows come first. Without others, the source stands for the target too."""
        weights = np.ones(len(rows)) if weights is None else weights
        source, target = slice(n_source), slice(n_source if n_source < len(rows) else 0, None)
        (centre, A), (target_mean, B) = (_moments(rows[each], weights[each]) for each in (source, target))
        m, n = weights[source].sum(), weights[target].sum()
        pooled = _POOLED_ROWS * (m * A + n * B) / (m + n)
        A, B = (m * A + pooled) / (m + _POOLED_ROWS), (n * B + pooled) / (n + _POOLED_ROWS)
        root = _root(A @ np.linalg.pinv(A + B, hermitian=True) @ B)
        root *= _ROW_LENGTH / (np.sqrt(np.sum(root * (A @ root))) or 1)
        noise = np.sum(root * ((A / m + B / n) @ root))
        return cls(centre, root, (rows[source] - centre) * weights[source, None], target_mean - centre, noise)

    def factor(self, y: np.ndarray) -> np.ndarray:
        """F, which all but ignores the part of the shift that no change of class shares explains.

        That offset would move every target row towards one class.
        """
        class_sums = ((y == np.unique(y)[:, None]) @ self.source @ self.root).T
        offset = self.shift @ self.root
        offset -= class_sums @ np.linalg.lstsq(class_sums, offset, rcond=1e-8)[0]
        if (length := offset @ offset) <= (noise := _NOISE * self.noise):
            return self.root
        return self.root - (1 - noise / length) * np.outer(self.root @ offset, offset) / length


def _moments(X: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred = (X - (mean := np.average(X, axis=0, weights=weights))) * np.sqrt(weights / weights.sum())[:, None]
    return mean, centred.T @ centred


def _root(covariance: np.ndarray) -> np.ndarray:
    """The symmetric square root, which unlike the eigenvectors has no arbitrary signs."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T
