"""Learning from batch after batch: a Bayesian layer on a frozen model, whose posterior is the next batch's prior.

The layer adds θ·(1, log-odds, features) to the frozen model's log-odds of each class. θ has a Gaussian posterior, by
Laplace's approximation, and between batches it relaxes towards 0, which is the frozen model. How far and how fast θ
moves is not known, so several filters run side by side, and are averaged by their recent evidence. That is dynamic
model averaging.
"""

from copy import copy
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, logit, softmax
from sklearn.base import BaseEstimator

from pacda.core.rows import dense
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.encoding.encoder import CODE_LENGTH
from pacda.estimators.spectral import principal_directions

# These were set on the bank, electricity and Beijing streams.
_PERSISTENCE = 0.99, 0.93, 0.8, 0.4
"""The correlation of θ from one batch to the next."""
_SPREADS = (0.1, 0.05, 0.1), (0.5, 0.2, 0.7), (1, 0.4, 2), (2, 1.5, 4)
"""Prior standard deviations: of the intercept, of the factor on the log-odds, and of the features' sum."""
_DISCOUNT = 0.9
"""Of a filter's log-evidence, with each batch."""
_MOST_FEATURES, _N_WAVES = 96, 48
"""Each is shared among the classes. More features are reduced to the first batch's principal directions."""
_FREQUENCY = 1.5
"""Of the waves, which are random Fourier features that let the layer bend."""
_MOST_RIVALS = 16
_LEAST_PROBABILITY = 1e-3
_NEWTON_STEPS, _TOLERANCE = 50, 1e-4


@stored("Filters", "persistence prior means covariances log_weights")
@dataclass(frozen=True)
class Filters:
    """Arrays by filter, then by class, then by coordinate of θ. With two classes, only the second has a θ."""

    persistence: np.ndarray
    prior: np.ndarray
    """The variances that θ relaxes to."""
    means: np.ndarray
    covariances: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def start(cls, n_layers: int, n_features: int) -> "Filters":
        persistence, spreads = map(np.array, zip(*product(_PERSISTENCE, _SPREADS), strict=True))
        prior = np.repeat(spreads, [1, 1, n_features], axis=1)[:, None].repeat(n_layers, axis=1) ** 2
        return cls(persistence, prior, np.zeros(prior.shape), _diagonal(prior), np.zeros(len(prior)))

    def updated(self, design: np.ndarray, labels: np.ndarray) -> "Filters":
        """`design` is by class, row and coordinate, and `labels` marks each class's rows."""
        rho = self.persistence[:, None, None]
        centre = rho * self.means
        precision = np.linalg.inv(rho[..., None] ** 2 * self.covariances + _diagonal((1 - rho**2) * self.prior))
        signs, theta = np.where(labels, 1.0, -1.0), centre

        def log_posterior(theta: np.ndarray) -> np.ndarray:
            penalty = np.sum((theta - centre) * _times(precision, theta - centre), axis=2) / 2
            return log_expit(signs * _log_odds(design, theta)).sum(axis=2) - penalty

        for _ in range(_NEWTON_STEPS):
            p, before = expit(_log_odds(design, theta)), log_posterior(theta)
            hessian = precision + (design.mT * (p * (1 - p))[:, :, None]) @ design
            gradient = _times(design.mT, labels - p) - _times(precision, theta - centre)
            step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
            if np.sum(step * gradient, axis=2).max() < _TOLERANCE:
                break
            while (overshoots := log_posterior(theta + step) < before - _TOLERANCE).any():
                step[overshoots] /= 2
            theta = theta + step
        evidence = log_posterior(theta) + (np.linalg.slogdet(precision)[1] - np.linalg.slogdet(hessian)[1]) / 2
        log_weights = _DISCOUNT * self.log_weights + evidence.sum(axis=1)
        return replace(
            self, means=theta, covariances=np.linalg.inv(hessian), log_weights=log_weights - log_weights.max()
        )

    def chances(self, design: np.ndarray) -> np.ndarray:
        """Of each class against the rest, by class and row."""
        return np.tensordot(softmax(self.log_weights), expit(_log_odds(design, self.means)), 1)


def _log_odds(design: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return design[..., 1] + _times(design, theta)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def _diagonal(values: np.ndarray) -> np.ndarray:
    return values[..., None] * np.eye(values.shape[-1])


@stored("Updated", "classes_ basis_ centre_ scale_ waves_ filters_")
@dataclass(eq=False, repr=False)
class Updated(BaseEstimator):
    """A `frozen` classifier of class numbers, with the layer on top.

    The first `n_frozen` columns of X are the frozen classifier's. They are the layer's features too, unless it
    `is_wrapped`, and then the features follow. With `has_codes`, the last columns are `Encoder.constant_codes`.
    """

    frozen: Any
    n_frozen: int
    is_wrapped: bool
    has_codes: bool

    def fit(self, X: Matrix) -> Self:
        """Chooses the layer's features from a batch's rows. Until `learned`, it predicts as the frozen model does."""
        self.classes_, features = self.frozen.classes_, self._features(X)
        n_classes, most = len(self.classes_), max(_MOST_FEATURES // len(self.classes_), 2)
        self.basis_ = principal_directions(features, most, 0)[0] if features.shape[1] > most else None
        linear, codes = self._linear(X)
        self.centre_ = np.r_[linear.mean(axis=0), codes.mean(axis=0)]
        self.scale_ = float(np.sqrt(linear.var(axis=0).sum())) or 1.0
        random, n_waves = np.random.RandomState(0), _N_WAVES // n_classes * bool(linear.shape[1])
        frequencies = _FREQUENCY * random.standard_normal((linear.shape[1], n_waves))
        self.waves_ = np.vstack([random.uniform(0, 2 * np.pi, n_waves), frequencies])
        self.filters_ = Filters.start(1 if n_classes == 2 else n_classes, len(self.centre_) + n_waves + self._n_rivals)
        return self

    def learned(self, X: Matrix, y: np.ndarray) -> "Updated":
        """A copy that has learned from one batch's labelled rows."""
        design, taught = self._design(X), copy(self)
        labels = y == self.classes_[-len(design) :, None]
        taught.filters_ = self.filters_.updated(design, labels)
        return taught

    def predict_proba(self, X: Matrix) -> np.ndarray:
        chances = self.filters_.chances(self._design(X)).T.clip(1e-12, 1 - 1e-12)
        return np.c_[1 - chances, chances] if chances.shape[1] == 1 else chances / chances.sum(axis=1, keepdims=True)

    def decision_function(self, X: Matrix) -> np.ndarray:
        logits = np.log(self.predict_proba(X))
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict(self, X: Matrix) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)

    def _features(self, X: Matrix) -> Matrix:
        return X[:, self.n_frozen * self.is_wrapped : X.shape[1] - CODE_LENGTH * self.has_codes]

    def _linear(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """The features in the layer's basis, and the codes."""
        features, codes = self._features(X), dense(X[:, X.shape[1] - CODE_LENGTH * self.has_codes :])
        return np.asarray(dense(features) if self.basis_ is None else features @ self.basis_, float), codes

    def _design(self, X: Matrix) -> np.ndarray:
        theirs = X[:, : self.n_frozen]
        if hasattr(self.frozen, "predict_proba"):
            probabilities = self.frozen.predict_proba(theirs)
        else:
            scores = self.frozen.decision_function(theirs).clip(-2, 2)
            probabilities = softmax(np.c_[-scores, scores] if scores.ndim == 1 else scores, axis=1)
        odds = logit((probabilities + _LEAST_PROBABILITY) / (1 + 2 * _LEAST_PROBABILITY)).T
        linear, codes = self._linear(X)
        linear, codes = np.hsplit(np.c_[linear, codes] - self.centre_, [linear.shape[1]])
        linear = linear / self.scale_
        waves = np.cos(self.waves_[0] + linear @ self.waves_[1:]) * np.sqrt(2 / max(self.waves_.shape[1], 1))
        n_layers = self.filters_.means.shape[1]
        shared = np.c_[linear, codes, waves, probabilities[:, : self._n_rivals]]
        return np.array([np.c_[np.ones(len(each)), each, shared] for each in odds[-n_layers:]])

    @property
    def _n_rivals(self) -> int:
        """With a few classes, each layer also reads their probabilities, so that one can take over another's rows."""
        return len(self.classes_) if 2 < len(self.classes_) <= _MOST_RIVALS else 0
