"""Self-training on the target, and measures of whether its unlabelled rows justify it.

Self-training can only find classes that show in unlabelled rows: as many features that occur together, which is the
assumption of co-training, or as a gap between clusters. Elsewhere it follows whatever else varies most. Each measure
runs from 0, for no evidence, to 1.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import cg
from scipy.special import softmax
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import kneighbors_graph
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from pacda.auto import thresholds
from pacda.auto.baseline import SourceModels, TunedRidge
from pacda.auto.features import numbered
from pacda.auto.vote import Linear, LogitClassifier
from pacda.core.problem import Problem
from pacda.core.rows import check_rows, times
from pacda.core.stored import stored
from pacda.core.types import Matrix, Rows, Seed
from pacda.estimators.checks import check_count, check_seed
from pacda.optim.spaces import inverse_root, squared_norms
from pacda.shift import calibration
from pacda.shift.ridge import Scored

_N_HALVINGS = 8


@stored("SelfTraining", "model_ penalty_")
@dataclass(eq=False, repr=False)
class SelfTraining(LogitClassifier):
    """Ridge regression that learns from the source's labels and from its own soft pseudo-labels for the target.

    A row's pseudo-label comes from models that did not train on that row. Each round gives the target's scores the
    mean and spread that the source's would have at `target_shares`, so no class can take over. Features that go with
    the classes in both domains are penalised less. Rows should be of about unit length, as `DomainFeatures` makes them.

    Parameters
    ----------
    n_rounds : int, default=4
        With 0, only the source is learned from, and the scores are then aligned.
    target_shares : sequence, mapping or None, default=None
        The target's class shares, as `estimate_shares` gives them. None means the source's.
    random_state : int, RandomState or None, default=0
        Seeds the folds.

    Attributes
    ----------
    model_ : Linear
    penalty_ : float
        Chosen by cross-validation on the source.
    """

    n_rounds: int = 4
    _: KW_ONLY
    target_shares: Any = None
    random_state: Seed = 0

    def check_params(self) -> None:
        check_count("n_rounds", self.n_rounds, least=0)
        check_seed(self.random_state)

    def fit(self, X: Rows, y: ArrayLike, X_target: Rows | None = None, sample_domain: ArrayLike | None = None) -> Self:
        """The arguments are those of the learners' `fit`."""
        self.check_params()
        self.classes_, problem = numbered(Problem.of(X, y, X_target, sample_domain).checked(self))
        ridge = TunedRidge.of(problem, check_random_state(self.random_state).randint(2**31))
        self.penalty_, model = ridge.penalty, ridge.model
        shares = calibration.stated_shares(self.target_shares, problem, self.classes_)
        if problem.n_target:
            model = self_train(ridge, problem, pseudo_labels(problem, model, shares), shares, self.n_rounds)
        self.model_ = Linear.calibrated(model.coef, calibration.on_target(problem, model.scores, shares))
        return self

    def _logits(self, X: Rows) -> np.ndarray:
        check_is_fitted(self, "model_")
        return self.model_.logits(check_rows(self, X))


def pseudo_labels(problem: Problem, model: Scored, shares: np.ndarray) -> np.ndarray:
    """The target rows' class probabilities."""
    return softmax(calibration.on_target(problem, model.scores, shares).logits(model.scores[problem.target]), axis=1)


def self_train(ridge: TunedRidge, problem: Problem, labels: np.ndarray, shares: np.ndarray, n_rounds: int) -> Scored:
    """Refit `ridge` on its own `problem`, perhaps reweighted, from these first pseudo-labels for the target."""
    model, weights = ridge.model, np.pad(problem.weights, (0, len(problem.domains) - len(problem.y)), constant_values=1)
    for _ in range(n_rounds):
        targets = np.r_[problem.one_hot, labels[problem.n_target_labels :]]
        model = ridge.solver.fit(targets, weights, ridge.penalty / _relevance(problem, targets, weights))
        labels = pseudo_labels(problem, model, shares)
    return model


def _relevance(problem: Problem, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """√(1 + z²) for each feature's correlation with the classes, scaled so that rows keep their mean length."""
    centred = targets.copy()
    for domain in np.unique(problem.domains):
        rows = problem.domains == domain
        centred[rows] -= np.average(targets[rows], axis=0, weights=weights[rows] + 1e-12)
    centred *= weights[:, None]
    squares = squared_norms(problem.rows.T)
    z = times(problem.rows.T, centred).T * inverse_root(squares) * inverse_root(np.mean(centred**2, axis=0))[:, None]
    relevance = np.sqrt(1 + np.mean(z**2, axis=0))
    return relevance / (np.average(relevance, weights=squares) if squares.any() else 1)


class FeatureHalves(NamedTuple):
    """A test of co-training's assumption: the features are halved at random, and each half scores the rows alone."""

    redundancy: float
    """Whether so many features mark the classes that each half has enough of them."""
    agreement: float
    """Whether the halves' scores are as correlated on the target as on the source."""

    @classmethod
    def of(cls, models: SourceModels) -> "FeatureHalves":
        """One number would outweigh any word. So counts are tested alone, and matter as far as they set the scores."""
        problem, coef, n_counts = models.counts_and_numbers(), models.ridge.model.coef, models.n_counts
        if not 0 < n_counts < problem.rows.shape[1]:
            return cls._of_all(problem, models.seed)
        redundancy, agreement = cls._of_all(problem.with_rows(problem.rows[:, :n_counts]), models.seed)
        rows, numbers = models.problem.rows[problem.source], slice(n_counts, problem.rows.shape[1])
        from_numbers = rows[:, numbers] @ coef[:, numbers].T
        own, other = (calibration.moments(scores)[1] for scores in (rows @ coef.T - from_numbers, from_numbers))
        return cls(redundancy * ramp(own / (other or own or 1), thresholds.COUNTS_OVER_NUMBERS), agreement)

    @classmethod
    def _of_all(cls, problem: Problem, seed: int) -> "FeatureHalves":
        random, rows = np.random.default_rng(seed), problem.rows
        learning, judging = np.array_split(random.permutation(problem.distinct(problem.source)), 2)
        labels, weights = problem.one_hot[learning], problem.weights[learning, None] + 1e-12
        # A feature's cue is its covariance with each class.
        cues = ((weights * (labels - np.average(labels, axis=0, weights=weights[:, 0]))).T @ rows[learning]).T
        strengths = np.sum(cues**2, axis=1)
        n_cues = strengths.sum() ** 2 / (np.sum(strengths**2) or 1)  # the effective number, as Kish counts a sample
        if not (redundancy := ramp(n_cues, thresholds.N_CUES)) or not problem.n_target:
            return cls(redundancy, 0.0)
        splits = random.random((_N_HALVINGS, len(cues), 1)) < 0.5
        on_source, on_target = (
            np.mean([_correlation(times(sample, cues * half), times(sample, cues * ~half)) for half in splits])
            for sample in (rows[judging], rows[problem.target])
        )
        ratio = float(on_target / max(on_source, 2 / np.sqrt(len(judging))))
        return cls(redundancy, ramp(ratio, thresholds.AGREEMENT))


def informedness(problem: Problem, logits: np.ndarray) -> float:
    """Whether pseudo-labels would be right well above chance, by Youden's J. A rare class counts as much as any."""
    n_classes, right = len(problem.classes), logits[problem.source].argmax(axis=1) == problem.y[problem.source]
    balanced_accuracy = np.average(right, weights=problem.source_weights_at(np.ones(n_classes)))
    return ramp((n_classes * balanced_accuracy - 1) / (n_classes - 1), thresholds.INFORMEDNESS)


def beats_chance(problem: Problem, logits: np.ndarray) -> bool:
    """Whether the probabilities correlate with the source's labels by more than two standard errors."""
    rows = problem.distinct(problem.source)
    weights, scores = problem.weights[rows], softmax(logits[rows], axis=1)
    return _correlation(scores, problem.one_hot[rows], weights) > 2 * np.linalg.norm(weights) / weights.sum()


def gap(logits: np.ndarray, weights: np.ndarray | None = None, y: np.ndarray | None = None) -> float:
    """Whether few rows are near the boundary, with a margin under a quarter of the mean margin.

    Given labels, a misclassified row counts as near too, since discrete columns leave gaps that part no classes.
    """
    margins = np.diff(np.sort(logits, axis=1)[:, -2:], axis=1)[:, 0]
    is_near = margins <= np.average(margins, weights=weights) / 4
    is_wrong = False if y is None else logits.argmax(axis=1) != y
    return ramp(np.average(is_near | is_wrong, weights=weights), thresholds.NEAR_BOUNDARY)


def classes_are_clusters(models: SourceModels, shares: np.ndarray) -> bool:
    """Whether the source's labels survive label propagation, while the RBF boundary cuts through the target."""
    if models.landmarks is None:
        return False
    problem, on_target = models.without_rbf(), models.aligned(models.ridge.model, shares).logits[models.problem.target]
    order = np.random.default_rng(models.seed).permutation(problem.distinct(problem.source))
    kept = order[: min(problem.n_target, thresholds.MOST_GRAPH_ROWS)]  # so that its graph is as dense as the target's
    if gap(on_target) == 1 or len(kept) <= thresholds.N_NEIGHBOURS * len(shares):
        return False
    smoothed = _propagated(problem.rows[kept], labels := problem.one_hot[kept], models.seed)
    return bool(np.mean(1 - (smoothed * labels).sum(axis=1)) < thresholds.MOST_LEAK)


def cluster_labels(rows: Matrix, probabilities: np.ndarray, seed: int) -> np.ndarray | None:
    """One-hot labels by label propagation, or None unless each class is clearly likeliest in a cluster of its own."""
    smoothed, one_hot = _propagated(rows, probabilities, seed), np.eye(probabilities.shape[1])
    centres = smoothed[smoothed.argmax(axis=0)]
    lead = centres.diagonal() - centres + one_hot
    return one_hot[pairwise_distances_argmin(smoothed, centres)] if lead.min() > thresholds.CLUSTER_LEAD else None


def _propagated(rows: Matrix, probabilities: np.ndarray, seed: int) -> np.ndarray:
    """The probabilities, smoothed over a graph of nearest neighbours until they are nearly constant on each cluster."""
    smoothed, order = probabilities.copy(), np.random.default_rng(seed).permutation(len(probabilities))
    for group in np.array_split(order, -(-len(order) // thresholds.MOST_GRAPH_ROWS)):
        graph = kneighbors_graph(rows[group], min(thresholds.N_NEIGHBOURS, len(group) - 1), mode="distance")
        # One long edge must not join two clusters.
        graph.data = np.exp(-((graph.data / (2 * np.median(graph.data) or 1)) ** 4))
        roughness = laplacian(sparse.csr_array(graph.maximum(graph.T)))
        system = sparse.eye_array(len(group)) + thresholds.SMOOTHING * roughness
        smoothed[group] = np.transpose([cg(system, column, rtol=1e-4)[0] for column in probabilities[group].T])
    return smoothed


def ramp(value: float, ends: tuple[float, float]) -> float:
    """0 at the first end, 1 at the second, and a straight line between."""
    return float(np.clip((value - ends[0]) / (ends[1] - ends[0]), 0, 1))


def _correlation(U: np.ndarray, V: np.ndarray, weights: np.ndarray | None = None) -> float:
    roots = 1 if weights is None else np.sqrt(weights)[:, None]
    U, V = (roots * (each - np.average(each, axis=0, weights=weights)) for each in (U, V))
    return float(np.sum(U * V) * inverse_root(np.array([np.sum(U**2) * np.sum(V**2)]))[0])
