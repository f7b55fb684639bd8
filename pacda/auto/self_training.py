"""Self-training on out-of-fold pseudo-labels, which are aligned to the class shares in each round."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from pacda.auto.preparation import prepared, stated_shares
from pacda.auto.start import Start
from pacda.auto.vote import Linear, LogitClassifier
from pacda.core.problem import Problem
from pacda.core.rows import check_rows, times
from pacda.core.stored import stored
from pacda.core.types import Rows, Seed
from pacda.estimators.checks import check_count, check_seed
from pacda.optim.spaces import inverse_root, squared_norms
from pacda.shift import calibration
from pacda.shift.ridge import Scored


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
        problem = prepared(self, Problem.of(X, y, X_target, sample_domain))
        start = Start.tuned(problem, check_random_state(self.random_state).randint(2**31))
        self.penalty_, model = start.penalty, start.model
        shares = stated_shares(self.target_shares, problem, self.classes_)
        if problem.n_target:
            model = self_train(start, problem, pseudo_labels(problem, model, shares), shares, self.n_rounds)
        self.model_ = Linear.calibrated(model.coef, calibration.on_target(problem, model.scores, shares))
        return self

    def _logits(self, X: Rows) -> np.ndarray:
        check_is_fitted(self, "model_")
        return self.model_.logits(check_rows(self, X))


def pseudo_labels(problem: Problem, model: Scored, shares: np.ndarray) -> np.ndarray:
    """The target rows' class probabilities."""
    return softmax(calibration.on_target(problem, model.scores, shares).logits(model.scores[problem.target]), axis=1)


def self_train(start: Start, problem: Problem, labels: np.ndarray, shares: np.ndarray, n_rounds: int) -> Scored:
    """`problem` is the start's, perhaps reweighted."""
    model, weights = start.model, np.pad(problem.weights, (0, len(problem.domains) - len(problem.y)), constant_values=1)
    for _ in range(n_rounds):
        targets = np.r_[problem.one_hot, labels[problem.n_target_labels :]]
        model = start.ridge.fit(targets, weights, start.penalty / _relevance(problem, targets, weights))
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
