"""All domains' rows in one matrix, labelled rows first."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from pacda.core.rows import (
    check_rows,
    several_classes,
    source_numbers,
    split_domains,
    split_labelled,
    split_weights,
    stack,
)
from pacda.shift.sources import weigh_sources

TARGET = -1
_RARE_CLASS = 1000


@dataclass(frozen=True)
class Problem:
    """The sources' rows, then any labelled rows of the target, then its unlabelled ones."""

    rows: Any
    classes: np.ndarray
    y: np.ndarray
    """The labelled rows' class numbers."""
    weights: np.ndarray
    """How much each labelled row counts."""
    domains: np.ndarray
    """Each row's source, numbered from 0, or `TARGET`."""

    @classmethod
    def of(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: Any,
        X_target: Any = None,
        sample_domain: Any = None,
        sample_weight: Any = None,
        labelled_target: Any = None,
    ) -> "Problem":
        """From the arguments of `fit`, checked."""
        X, y, X_target = split_domains(X, y, X_target, sample_domain)
        parts, classes = [check_rows(estimator, X, reset=True)], several_classes(y)
        weights = split_weights(sample_weight, len(y), sample_domain)
        weights, sources = (
            np.ones(len(y)) if weights is None else weights[: len(y)],
            source_numbers(sample_domain, len(y)),
        )
        if not np.bincount(np.searchsorted(classes, y), weights).all():
            raise ValueError("sample_weight is zero on all rows of a class; drop those rows, or give one a weight")
        if labelled_target is not None:
            rows, labels = split_labelled(labelled_target, classes)
            parts.append(check_rows(estimator, rows))
            y, weights = np.r_[y, labels], np.r_[weights, np.full(len(labels), weights.mean())]
        if X_target is not None:
            parts.append(check_rows(estimator, X_target))
        rows = stack(parts)
        domains = np.r_[sources, np.full(rows.shape[0] - len(sources), TARGET)]
        return cls(rows, classes, np.searchsorted(classes, y), weights / weights.mean(), domains)

    @cached_property
    def source(self) -> slice:
        return slice(0, int(np.count_nonzero(self.domains != TARGET)))

    @property
    def target(self) -> slice:
        return slice(self.source.stop, len(self.domains))

    @property
    def labelled_target(self) -> slice:
        return slice(self.source.stop, len(self.y))

    @property
    def n_target(self) -> int:
        return len(self.domains) - self.source.stop

    @property
    def n_target_labels(self) -> int:
        return len(self.y) - self.source.stop

    @cached_property
    def one_hot(self) -> np.ndarray:
        return np.eye(len(self.classes))[self.y]

    @cached_property
    def source_shares(self) -> np.ndarray:
        return np.average(self.one_hot[self.source], axis=0, weights=self.weights[self.source])

    def source_weights_at(self, shares: np.ndarray) -> np.ndarray:
        """Weights under which the source's classes have these shares."""
        return self.weights[self.source] * (shares / self.source_shares)[self.y[self.source]]

    def source_error(self, scores: np.ndarray) -> float:
        wrong = scores[self.source].argmax(axis=1) != self.y[self.source]
        return float(np.average(wrong, weights=self.weights[self.source]))

    def with_rows(self, rows: Any) -> "Problem":
        return replace(self, rows=rows)

    def thinned(self, n_rows: int, seed: int) -> "Problem":
        """About `n_rows` random rows of the sources, and as many of the target. Rare classes are spared."""
        chances = np.full(len(self.domains), n_rows / max(self.n_target, 1))
        y, labelled = self.y[self.source], slice(len(self.y))
        chances[self.source] = np.maximum(n_rows / len(y), _RARE_CLASS / np.bincount(y)[y])
        chances[self.labelled_target] = 1
        if (kept := np.random.default_rng(seed).random(len(chances)) < chances).all():
            return self
        weights = (self.weights / np.minimum(chances[labelled], 1))[kept[labelled]]
        return Problem(
            self.rows[kept], self.classes, self.y[kept[labelled]], weights / weights.mean(), self.domains[kept]
        )

    def scaled(self, source: Any = 1.0, labelled_target: float = 1.0) -> "Problem":
        """With the weights of these rows multiplied."""
        parts = self.weights[self.source] * source, self.weights[self.labelled_target] * labelled_target
        return replace(self, weights=np.concatenate(parts))

    def with_sources_weighed(self) -> tuple["Problem", np.ndarray]:
        """Also returns each source's share of the weight."""
        shares, factors = weigh_sources(self.rows, self.domains)
        return self.scaled(source=factors), shares
