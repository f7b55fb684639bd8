"""The rows that AutoAdapt learns from, and the features that it learns from the unlabelled rows of all domains."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize
from sklearn.utils import Tags, gen_batches, resample
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from pacda.auto import thresholds
from pacda.core.arguments import several_classes
from pacda.core.errors import UserError
from pacda.core.problem import FeatureInfo, Kind, Problem
from pacda.core.rows import canonical, check_rows, dense, stack
from pacda.core.stored import stored
from pacda.core.types import Matrix, Rows, Seed
from pacda.estimators.checks import check_count, check_seed
from pacda.estimators.kernels import only_columns
from pacda.optim.spaces import inverse_root, squared_norms

_ROWS_A_BATCH, _NUMBERS_A_BATCH = 2000, 2**21
_GAMMAS = (0.5, 2.0, 8.0)


def numbered(problem: Problem) -> tuple[np.ndarray, Problem]:
    """A checked problem's classes, and the problem with class numbers for labels, groups, and a mean weight of 1."""
    classes = several_classes(problem.y)
    if not problem.source_shares.all():
        raise UserError("sample_weight is zero on all rows of a class; drop those rows, or give one a weight")
    return classes, _with_unit_weights(replace(problem.grouped(), y=np.searchsorted(classes, problem.y)))


def subsampled(problem: Problem, most: int, seed: int) -> Problem:
    """About `most` random rows of the sources, and as many of the target. Rare classes keep more of theirs."""
    y = problem.y[problem.source]
    chances = np.full(len(problem.domains), most / max(problem.n_target, 1))
    chances[problem.source] = np.minimum(np.maximum(most / len(y), thresholds.RARE_CLASS_ROWS / np.bincount(y)[y]), 1)
    chances[problem.labelled_target] = 1
    if (kept := np.random.default_rng(seed).random(len(chances)) < chances).all():
        return problem
    labelled, unlabelled = map(np.flatnonzero, np.split(kept, [len(problem.y)]))
    fewer = problem.scaled(source=1 / chances[problem.source]).take(labelled, unlabelled)
    return _with_unit_weights(replace(fewer, parts=(fewer.rows,)))


def _with_unit_weights(problem: Problem) -> Problem:
    weights = np.pad(problem.weights / problem.weights.mean(), (0, problem.n_unlabelled), constant_values=1)
    return replace(problem, sample_weight=weights)


@stored(
    "DomainFeatures",
    "n_features_in_ feature_names_in_ counts_ numbers_ floors_ damped_ rarity_ centre_ spread_ "
    "topic_terms_ topics_ topic_centre_",
    output="_sklearn_output_config",
)
@dataclass(eq=False, repr=False)
class DomainFeatures(TransformerMixin, BaseEstimator):
    """Puts counts and numbers on one scale, and adds topics that tie one domain's words to the other's.

    In a bare matrix, a column is a count if many rows share its floor: 0, or else its least value. That holds of words
    and histograms, also after standardising. Where at least 100 columns are mostly at their floor, the counts are
    damped by a square root and weighted by rarity. With `feature_info`, a text's terms are counts that are weighted
    already, and categories join any counts. Rows of counts are scaled to unit length, and topics are their leading
    singular vectors, as in latent semantic analysis. Other columns are standardised.

    Parameters
    ----------
    n_topics : int, default=30
        The most topics. There is at most one for every 20 rows.
    random_state : int, RandomState or None, default=0
        Seeds the singular vectors.

    Attributes
    ----------
    counts_, numbers_ : ndarray
        The columns of each kind. The output has the counts, then the numbers, then the topics.
    topics_ : ndarray of shape (n_topic_terms, n_topics)
    """

    n_topics: int = 30
    _: KW_ONLY
    random_state: Seed = 0

    keeps_float32 = True

    def fit(
        self, X: Rows, y: object = None, X_target: Rows | None = None, feature_info: FeatureInfo | None = None
    ) -> Self:
        """Learn from the rows of X and of `X_target` alike. y is ignored."""
        check_count("n_topics", self.n_topics, least=0)
        check_seed(self.random_state)
        X = check_rows(self, X, reset=True)
        X = X if X_target is None else stack([X, check_rows(self, X_target)])
        self._sort_columns(X, feature_info)

        self.centre_, self.spread_ = np.empty((2, len(self.numbers_)))
        for batch, numbers in self._numbers(X):
            size = np.abs(numbers).max(axis=0, initial=np.finfo(float).tiny)  # keeps the squares finite
            self.centre_[batch] = (numbers / size).mean(axis=0) * size
            self.spread_[batch] = (numbers / size).std(axis=0) * size * np.sqrt(len(self.numbers_))

        counts = self._above_floors(X)
        frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
        self.rarity_ = np.sqrt(np.log((1 + X.shape[0]) / (1 + frequencies)) + 1)
        self.topic_terms_ = np.sort(np.argsort(-frequencies, kind="stable")[: thresholds.MOST_TOPIC_TERMS])
        self.topics_, self.topic_centre_ = self._find_topics(self._damped(counts)[:, self.topic_terms_])
        return self

    def transform(self, X: Rows) -> Matrix:
        """Sparse if there are counts, and otherwise dense."""
        check_is_fitted(self, "topics_")
        X = check_rows(self, X)
        numbers = np.empty((X.shape[0], len(self.numbers_)), X.dtype)
        for batch, given in self._numbers(X):
            numbers[:, batch] = given / self.spread_[batch] - self.centre_[batch] / self.spread_[batch]
        if not len(self.counts_):
            return numbers if numbers.size else np.zeros((X.shape[0], 1))
        counts = self._damped(self._above_floors(X))
        topics = counts[:, self.topic_terms_] @ self.topics_ - self.topic_centre_
        return canonical(sparse.hstack([counts, sparse.csr_array(np.c_[numbers, topics])], format="csr"))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The counts' and the numbers' own names, then topic0, topic1 and so on."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        own = names[np.r_[self.counts_, self.numbers_]].tolist() or ["constant"]
        return np.array(own + [f"topic{k}" for k in range(self.topics_.shape[1])], dtype=object)

    @property
    def n_own_features_(self) -> int:
        """The number of output columns before the topics."""
        return max(1, len(self.counts_) + len(self.numbers_))

    def _numbers(self, X: Matrix) -> Iterator[tuple[slice, np.ndarray]]:
        """The columns of numbers in double precision, a few at a time to save memory."""
        for batch in gen_batches(len(self.numbers_), 1 + _NUMBERS_A_BATCH // X.shape[0]) if len(self.numbers_) else ():
            yield batch, dense(only_columns(X, self.numbers_[batch])).astype(float, copy=False)

    def _sort_columns(self, X: Matrix, info: FeatureInfo | None) -> None:
        """Find the counts and the numbers. Constant columns are neither."""
        used = np.arange(X.shape[1]) if isinstance(X, np.ndarray) else np.unique(X.indices)
        kinds = np.full(len(used), Kind.NUMBER) if info is None else info.kinds[used]
        if len(used) < X.shape[1]:
            X = only_columns(X, used) if len(used) else np.empty((X.shape[0], 0))
        lowest, highest = (dense(extreme(axis=0)).ravel() for extreme in (X.min, X.max))
        most_off_floor = (1 - thresholds.FLOOR_SHARE) * X.shape[0]
        floors = np.where((X != 0).sum(axis=0) <= most_off_floor, 0, lowest)
        off_floor = (minus(X, floors) != 0).sum(axis=0)
        varies = (lowest < highest) & (off_floor > 0)

        def are_many(kind: Kind) -> bool:
            return int(np.sum(varies & (kinds == kind) & (2 * off_floor < X.shape[0]))) >= thresholds.FEWEST_COUNTS

        is_count = (kinds == Kind.TERM) | (
            (kinds == Kind.NUMBER) & (off_floor <= most_off_floor) & are_many(Kind.NUMBER)
        )
        is_count |= (kinds == Kind.INDICATOR) & (is_count.any() or are_many(Kind.INDICATOR))
        self.counts_, self.numbers_ = used[varies & is_count], used[varies & ~is_count]
        self.floors_, self.damped_ = floors[varies & is_count], kinds[varies & is_count] != Kind.TERM

    def _above_floors(self, X: Matrix) -> sparse.csr_array:
        if not len(self.counts_):
            return sparse.csr_array((X.shape[0], 0))
        counts = sparse.csr_array(minus(only_columns(X, self.counts_), self.floors_), dtype=float, copy=True)
        counts.eliminate_zeros()
        return counts

    def _damped(self, counts: sparse.csr_array) -> sparse.csr_array:
        damped = np.sign(counts.data) * np.sqrt(np.abs(counts.data)) * self.rarity_[counts.indices]
        counts.data = np.where(self.damped_[counts.indices], damped, counts.data)
        return sparse.csr_array(normalize(counts)) if counts.shape[1] else counts

    def _find_topics(self, counts: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        n_topics = min(self.n_topics, counts.shape[0] // thresholds.ROWS_A_TOPIC, counts.shape[1] - 1)
        if n_topics < 1:
            return np.empty((counts.shape[1], 0)), np.empty(0)
        if counts.shape[0] > (most := thresholds.MOST_TOPIC_ROWS):
            counts = resample(counts, replace=False, n_samples=most, random_state=self.random_state)
        # With columns of one length, rare words count as much as common ones.
        scales = inverse_root(squared_norms(counts.T))
        scaled = counts @ sparse.diags_array(scales)
        directions = randomized_svd(scaled, n_topics + 1, n_oversamples=70, n_iter=8, random_state=self.random_state)[2]
        topics = scales[:, None] * directions[1:].T  # the first is only the mean row
        projected = counts @ topics
        factor = thresholds.TOPIC_LENGTH / (np.sqrt(projected.var(axis=0).sum()) or 1)
        return factor * topics, factor * projected.mean(axis=0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def minus(X: Matrix, floors: np.ndarray) -> Matrix:
    """X − floors. A sparse X stays sparse, since only its full columns have a floor other than 0."""
    if not sparse.issparse(X):
        return X - floors
    if not floors.any():
        return X
    return X - sparse.kron(np.ones((X.shape[0], 1)), sparse.csr_array(floors[None]), format="csr")


@stored("UnitRows", "floors")
@dataclass(frozen=True)
class UnitRows:
    """Measures each column from its least value, which need not be 0, and scales each row to length 1."""

    floors: np.ndarray

    @classmethod
    def of(cls, problem: Problem) -> "UnitRows | None":
        """None unless the columns look like intensities, such as pixels: many numbers that have a true zero."""
        info, (n_rows, n_columns) = problem.feature_info, problem.rows.shape
        is_sparse = problem.rows.size < (1 - thresholds.MOST_AT_FLOOR) * n_rows * n_columns
        if is_sparse or n_columns < thresholds.FEWEST_INTENSITIES or (info and (info.kinds != Kind.NUMBER).any()):
            return None
        rows = dense(problem.rows)
        is_floor = rows == (floors := rows.min(axis=0))
        at_floor, is_binary = is_floor.mean(axis=0), (is_floor | (rows == rows.max(axis=0))).all(axis=0)
        has_zeros = np.median(at_floor) >= thresholds.LEAST_AT_FLOOR and at_floor.mean() <= thresholds.MOST_AT_FLOOR
        return cls(floors) if has_zeros and is_binary.mean() <= 0.5 else None

    def __call__(self, X: Matrix) -> np.ndarray:
        return normalize(dense(X) - self.floors)

    def applied(self, problem: Problem) -> Problem:
        names = problem.feature_info.names if problem.feature_info else []
        return replace(problem.mapped(self), feature_info=FeatureInfo(names, np.full(len(self.floors), Kind.INTENSITY)))


@stored("Landmarks", "rows gamma whitening")
@dataclass(frozen=True)
class Landmarks:
    """Adds Nyström features of an RBF kernel to dense rows."""

    rows: np.ndarray
    gamma: float
    whitening: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, gamma: float) -> "Landmarks":
        values, vectors = linalg.eigh(rbf_kernel(rows, gamma=gamma))
        return cls(rows, gamma, vectors / np.sqrt(np.maximum(values, 1e-12)) @ vectors.T)

    def extend(self, X: np.ndarray) -> np.ndarray:
        rows = np.pad(X, [(0, 0), (0, len(self.rows))])
        for batch in gen_batches(len(X), _ROWS_A_BATCH):
            rows[batch, X.shape[1] :] = rbf_kernel(X[batch].astype(float), self.rows, gamma=self.gamma) @ self.whitening
        return rows


def landmark_options(problem: Problem, seed: int) -> list[Landmarks]:
    """One set of landmarks for each width of the kernel, or none if the rows are too wide or too few."""
    if problem.rows.shape[1] >= thresholds.N_LANDMARKS or not len(centres := _neighbourhood_means(problem, seed)):
        return []
    return [Landmarks.of(centres, gamma) for gamma in _GAMMAS]


def _neighbourhood_means(problem: Problem, seed: int) -> np.ndarray:
    """The means of disjoint sets of near rows, as in microaggregation. No set has two rows of one group."""
    order = np.random.default_rng(seed).permutation(problem.distinct(slice(0, len(problem.domains))))
    rows = problem.rows[order[: 2 * thresholds.ROWS_A_LANDMARK * thresholds.N_LANDMARKS]].astype(float)
    means: list[np.ndarray] = []
    free, lengths = np.arange(len(rows)), np.sum(rows**2, axis=1)
    while len(free) >= thresholds.ROWS_A_LANDMARK and len(means) < thresholds.N_LANDMARKS:
        distances = (lengths - rows @ (2 * rows[free[0]]))[free]
        nearest = np.argsort(distances, kind="stable")[: thresholds.ROWS_A_LANDMARK]
        means.append(rows[free[nearest]].mean(axis=0))
        free = np.delete(free, nearest)
    return np.array(means)
