"""Tree ensembles as members of the vote. scikit-learn fits them, and they are exported to plain arrays.

The export reads attributes that scikit-learn keeps private, so `checked_trees` compares it with the library's own
predictions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
import sklearn
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

from pacda.auto.thresholds import IDLE_SPLITS, LEAST_PROBABILITY, MOST_TREE_COLUMNS, ROWS_A_FIT, ROWS_A_TREE
from pacda.auto.vote import Member
from pacda.core.problem import Kind, Problem
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.optim.compiling import versioned

_MOST_LEAVES = 1000
_BLOCK = 256  # rows, which stay in the cache while they go down every tree
_ROWS_TO_CHECK, _TOLERANCE = 1000, 1e-4


class TreeExportError(Exception):
    """The installed scikit-learn does not keep its trees as this module expects."""


class TreeNodes(NamedTuple):
    """One tree, in which a node comes before its children."""

    features: np.ndarray
    """−1 in a leaf."""
    thresholds: np.ndarray
    children: np.ndarray
    """Where a row goes if its value is at most the threshold, and where if it is larger."""
    values: np.ndarray
    """What a leaf adds to each class."""


@stored("Trees", "columns roots features thresholds children values offsets are_votes")
@dataclass(frozen=True)
class Trees(Member):
    """Sums the leaves which a row reaches. The arrays are those of `TreeNodes`, one tree after another."""

    columns: np.ndarray
    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    values: np.ndarray
    offsets: np.ndarray
    are_votes: bool
    """Whether the sums are probabilities, as in a forest, and not logits, as in boosting."""

    def __post_init__(self) -> None:
        """The compiled loop trusts these arrays, and a model file could hold any."""
        n_nodes, inner = len(self.features), np.flatnonzero(self.features >= 0)
        shapes = self.features.shape, self.thresholds.shape, self.children.shape, self.values.shape
        if (
            shapes != ((n_nodes,), (n_nodes,), (n_nodes, 2), (n_nodes, len(self.offsets)))
            or self.features.max() >= len(self.columns)
            or not ((self.roots >= 0) & (self.roots < n_nodes)).all()
            or not ((inner[:, None] < self.children[inner]) & (self.children[inner] < n_nodes)).all()
        ):
            raise ValueError("the nodes of a tree do not fit together")

    @classmethod
    def of(cls, fitted: Sequence[BaseEstimator], columns: np.ndarray) -> "Trees":
        """The mean of these ensembles, which are of one kind and were fitted on these `columns`. It is unchecked."""
        are_votes, n_classes = isinstance(fitted[0], ExtraTreesClassifier), len(fitted[0].classes_)
        trees = [tree for each in fitted for tree in (_voting_trees if are_votes else _boosted_trees)(each)]
        roots = np.cumsum([0, *(len(tree.features) for tree in trees[:-1])])
        trees = [tree._replace(children=tree.children + root) for tree, root in zip(trees, roots, strict=True)]
        features, thresholds, children, values = map(np.concatenate, zip(*trees, strict=True))
        values = (values * (features < 0)[:, None] / len(fitted)).astype(np.float32)
        arrays = roots, features.astype(np.int32), thresholds, children.astype(np.int32), values
        return cls(columns, *arrays, np.zeros(n_classes), are_votes)

    def sums(self, X: Matrix) -> np.ndarray:
        rows = tree_rows(X, self.columns)
        return _leaf_sums(rows, self.roots, self.features, self.thresholds, self.children, self.values)

    def logits(self, X: Matrix) -> np.ndarray:
        sums = self.sums(X)
        return (np.log(sums + LEAST_PROBABILITY) if self.are_votes else sums) + self.offsets


def checked_trees(fitted: Sequence[BaseEstimator], columns: np.ndarray, X: Matrix) -> Trees:
    """`Trees.of`, if that predicts as the ensembles do on rows from all over X. Otherwise raises TreeExportError."""
    X, library = X[:: 1 + X.shape[0] // _ROWS_TO_CHECK], f"scikit-learn {sklearn.__version__}"
    try:
        trees = Trees.of(fitted, columns)
        theirs = np.array([each.predict_proba(tree_rows(X, columns)) for each in fitted])
        if trees.are_votes:
            gaps = trees.sums(X) - theirs.mean(axis=0)
        else:  # boosted ensembles are averaged as logits
            gaps = softmax(trees.sums(X), axis=1) - softmax(np.log(theirs + 1e-300).mean(axis=0), axis=1)
    except Exception as error:  # a private attribute may change in any way
        raise TreeExportError(f"those of {library} could not be read ({error!r})") from error
    if not np.abs(gaps).max() < _TOLERANCE:
        raise TreeExportError(f"pacda's copy of them did not predict as {library} does")
    return trees


def ensembles(n_rows: int, n_classes: int, seed: int) -> dict[str, BaseEstimator]:
    """Unfitted, and small, since one of each is fitted on each fold. Boosting grows a tree per class and round."""
    draws = n_rows > ROWS_A_FIT
    return {
        "boosting": HistGradientBoostingClassifier(
            learning_rate=0.15,
            max_iter=max(120 // n_classes, 10),
            max_depth=4,
            l2_regularization=1,
            early_stopping=False,
            random_state=seed,
        ),
        "forest": ExtraTreesClassifier(
            20,
            min_samples_leaf=max(3, (ROWS_A_TREE if draws else n_rows) // (2 * _MOST_LEAVES)),
            max_features=0.3,
            bootstrap=draws,
            max_samples=ROWS_A_TREE if draws else None,
            random_state=seed,
        ),
    }


def tree_columns(problem: Problem, numbers: np.ndarray) -> np.ndarray:
    """A table's numbers and its commonest categories. `numbers` is a guess, for columns whose kinds are unknown."""
    info = problem.feature_info
    numbers = numbers if info is None else np.flatnonzero(info.kinds == Kind.NUMBER)
    if len(numbers) > MOST_TREE_COLUMNS:  # no table, but perhaps an embedding
        return numbers[:0]
    if info is None:
        return numbers
    indicators = np.flatnonzero(info.kinds == Kind.INDICATOR)
    commonest = np.argsort(-problem.rows[problem.source][:, indicators].sum(axis=0), kind="stable")
    return np.sort(np.r_[numbers, indicators[commonest]][:MOST_TREE_COLUMNS])


def without_idle_indicators(columns: np.ndarray, sample: Problem, seed: int) -> np.ndarray:
    """The columns, less the indicators that boosting on a sample hardly splits on. They would take most of the time."""
    X, y, weights = tree_rows(sample.X, columns), sample.y, sample.weights
    if not (is_indicator := ((X == 0) | (X == 1)).all(axis=0)).any():
        return columns
    trial = ensembles(len(y), len(sample.classes), seed)["boosting"].fit(X, y, weights if np.ptp(weights) else None)
    features = checked_trees([trial], columns, sample.X).features
    splits = np.bincount(features[features >= 0], minlength=len(columns))
    fewest_first = np.flatnonzero(is_indicator)[np.argsort(splits[is_indicator], kind="stable")]
    return np.delete(columns, fewest_first[np.cumsum(splits[fewest_first]) < IDLE_SPLITS * splits.sum()])


def tree_rows(X: Matrix, columns: np.ndarray) -> np.ndarray:
    """These columns in single precision, which is how scikit-learn's forests compare values."""
    largest = np.finfo(np.float32).max
    rows = X.take(columns, axis=1) if isinstance(X, np.ndarray) else X[:, columns].toarray()
    return np.ascontiguousarray(np.clip(rows, -largest, largest, out=rows), np.float32)


def _voting_trees(forest: ExtraTreesClassifier) -> list[TreeNodes]:
    return [
        TreeNodes(
            np.maximum(tree.feature, -1),
            tree.threshold,
            np.c_[tree.children_left, tree.children_right],
            tree.value[:, 0] / forest.n_estimators,
        )
        for tree in (each.tree_ for each in forest.estimators_)
    ]


def _boosted_trees(boosting: HistGradientBoostingClassifier) -> list[TreeNodes]:
    outputs = np.eye(len(boosting.classes_))[-boosting.n_trees_per_iteration_ :]  # of two classes, only the second
    start = TreeNodes(np.array([-1]), np.zeros(1), np.zeros((1, 2), int), boosting._baseline_prediction @ outputs)
    return [start] + [
        TreeNodes(
            np.where(nodes["is_leaf"], -1, nodes["feature_idx"]),
            nodes["num_threshold"],
            np.c_[nodes["left"], nodes["right"]].astype(int),
            np.outer(nodes["value"], output),
        )
        for trees in boosting._predictors
        for nodes, output in zip((tree.nodes for tree in trees), outputs, strict=True)
    ]


@numba.njit(cache=True)
@versioned
def _leaf_sums(
    X: np.ndarray,
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """A block of rows goes down a tree level by level, so that the processor can follow many of them at once."""
    sums, nodes, going = np.zeros((len(X), values.shape[1])), np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    for start in range(0, len(X), _BLOCK):
        rows, block_sums = X[start : start + _BLOCK], sums[start : start + _BLOCK]
        for root in roots:
            for row in range(len(rows)):
                nodes[row], going[row] = root, row
            n_going = len(rows) if features[root] >= 0 else 0
            while n_going:
                n_before, n_going = n_going, 0
                for k in range(n_before):
                    at = going[k]
                    node = nodes[at]
                    is_larger = rows[at, np.uint32(features[node])] > thresholds[node]
                    nodes[at] = child = np.uint32(children[node, np.uint32(is_larger)])
                    going[np.uint32(n_going)] = at
                    n_going += features[child] >= 0
            for label in range(values.shape[1]):
                for row in range(len(rows)):
                    block_sums[row, label] += values[nodes[row], label]
    return sums
