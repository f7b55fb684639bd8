"""Pseudo-labels for embeddings, such as an image encoder's, in which each class is a cluster.

A new domain moves all the clusters and turns them a little, but a row's nearest neighbours stay in its class. So each
domain is centred, and self-training alternates with label propagation among the target's rows. Nothing here assumes
the target's class shares, which is where aligning its scores to the source's goes wrong.
"""

import math

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from pacda.auto import thresholds
from pacda.auto.baseline import SourceModels
from pacda.auto.self_training import ramp
from pacda.core.problem import Problem
from pacda.shift import calibration
from pacda.shift.ridge import Ridge

_PROPAGATION_STEPS = 10


def recognised(models: SourceModels) -> tuple[bool, bool]:
    """Whether the rows are embeddings, and whether the classes are clusters among them.

    Within a class, embeddings spread over many directions, unlike a table's correlated columns. Clusters explain much
    of the variance, unlike the sentiment of a text.
    """
    n_free = len(models.problem.distinct(models.problem.source)) - len(models.problem.classes)
    if models.n_counts or n_free < 1:
        return False, False
    problem = models.without_rbf()
    rows, labels = problem.rows[problem.source], problem.one_hot[problem.source]
    residuals = (rows - labels @ _class_means(problem, rows))[:: -(-len(rows) // thresholds.MOST_GRAPH_ROWS)]
    gram = residuals @ residuals.T if len(residuals) < rows.shape[1] else residuals.T @ residuals
    n_directions = np.trace(gram) ** 2 / (np.sum(gram**2) or 1)  # the participation ratio
    # As in an adjusted R², since the means of a few rows differ by chance.
    within = np.trace(gram) / len(residuals) * (1 + labels.shape[1] / n_free)
    is_explained = within < (1 - thresholds.LEAST_BETWEEN_CLASSES) * rows.var(axis=0).sum()
    are_embeddings = bool(n_directions >= thresholds.FEWEST_DIRECTIONS)
    return are_embeddings, are_embeddings and bool(is_explained)


def propagated_labels(models: SourceModels, explained: float, n_rounds: int) -> tuple[np.ndarray, float]:
    """The target's one-hot labels, and the evidence for them. `explained` is how far class shares explain the shift."""
    problem = _centred(models.without_rbf(), models.seed)
    rows, target = problem.rows, problem.target
    graph, solver = _neighbours(rows[target], models.seed), Ridge(problem, models.seed)
    logits = models.logistic.logits - models.logistic.logits.mean(axis=1, keepdims=True)
    lean, is_offset = _lean_and_offset(problem, logits)
    lean = max(lean, explained)

    def propagated(scores: np.ndarray) -> np.ndarray:
        labels = own = softmax(thresholds.SHARPNESS * scores + lean * logits[target].mean(axis=0), axis=1)
        for _ in range(_PROPAGATION_STEPS):
            labels = thresholds.FROM_NEIGHBOURS * (graph @ labels) + (1 - thresholds.FROM_NEIGHBOURS) * own
            labels[: problem.n_target_labels] = problem.one_hot[problem.labelled_target]
        return labels

    # The nearest class mean is coarse, and so survives a large shift better than a discriminative model does.
    means = _class_means(problem, rows[problem.source])
    labels = propagated(rows[target] @ normalize(means - means.mean(axis=0)).T)
    for _ in range(2 * n_rounds):  # a label moves only a few edges in a round
        scores = solver.fit(*with_pseudo_labels(problem, labels), thresholds.EMBEDDING_PENALTY).scores[target]
        # Scores are measured from the mean of the classes' means, or a large class would lose its fringe to a rare one.
        evenly = labels @ (1 / (labels.sum(axis=0) + thresholds.FEW_ROWS))
        labels = propagated(scores - np.average(scores, axis=0, weights=evenly))

    # Labels that part about as many neighbours as the source-only model's do have found no clusters that it missed.
    found, plain = (np.eye(len(means))[each.argmax(axis=1)] for each in (labels, logits[target]))
    cut, plain_cut = (1 + np.sum((1 - each) * (graph @ each)) for each in (found, plain))
    return found, max(ramp(cut / plain_cut, thresholds.CUT_RATIO), is_offset)


def _lean_and_offset(problem: Problem, logits: np.ndarray) -> tuple[float, float]:
    """From 0 to 1: whether the target leans to few classes, which centring would hide, and whether it is offset.

    Either makes the mean score large beside the scores' spread, but only an offset leaves that as wide as the source's.
    """
    usual_mean, usual_spread = calibration.moments(logits[problem.source], problem.weights[problem.source])
    mean, spread = calibration.moments(logits[problem.target])
    lean, moved = (ramp(math.hypot(*each) / (spread or 1), thresholds.LEAN) for each in (mean, mean - usual_mean))
    is_offset = moved * ramp(spread / (usual_spread or 1), thresholds.SPREAD_KEPT)
    return lean * (1 - is_offset), is_offset


def with_pseudo_labels(problem: Problem, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every row's class probabilities and weight, given the target's probabilities."""
    weights = problem.scaled(1.0, thresholds.TARGET_LABEL_WEIGHT).sample_weight
    assert weights is not None
    return np.r_[problem.one_hot[problem.source], labels], weights


def _class_means(problem: Problem, source_rows: np.ndarray) -> np.ndarray:
    members = problem.one_hot[problem.source] * problem.weights[problem.source, None]
    return (members / members.sum(axis=0)).T @ source_rows


def _centred(problem: Problem, seed: int) -> Problem:
    """Each row as its direction from the centre of its domain.

    A large class would draw a plain mean towards itself, so rows count inversely to the density around them.
    """
    rows, random = problem.rows.copy(), np.random.default_rng(seed)
    for domain in np.unique(problem.domains):
        sample = rows[random.permutation(np.flatnonzero(problem.domains == domain))[: thresholds.MOST_GRAPH_ROWS]]
        densities = np.sum(np.maximum(cosine_similarity(sample - sample.mean(axis=0)), 0) ** 2, axis=1)
        rows[problem.domains == domain] -= np.average(sample, axis=0, weights=1 / np.maximum(densities, 1))
    return problem.with_rows(normalize(rows, copy=False))


def _neighbours(rows: np.ndarray, seed: int) -> sparse.csr_array:
    """A graph whose rows sum to 1. Mutual neighbours count most, so that a large class does not absorb a rare one."""
    order = np.random.default_rng(seed).permutation(len(rows))
    groups = np.array_split(order, -(-len(order) // thresholds.MOST_GRAPH_ROWS))
    blocks = [kneighbors_graph(rows[group], thresholds.N_NEIGHBOURS) for group in groups]
    for block in blocks:  # each row's neighbours are stored nearest first
        block.data /= np.resize(np.arange(1, thresholds.N_NEIGHBOURS + 1), block.nnz)
    graph = sparse.csr_array(sparse.block_diag(blocks))[np.argsort(order)][:, np.argsort(order)]
    return normalize((graph * graph.T).sqrt() + thresholds.ONE_WAY_EDGE * (graph + graph.T), "l1")
