"""The one type for a problem of domain adaptation, from the arguments of `fit` to a worker's input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from pacda.core import arguments, ledger
from pacda.core.groups import checked_groups, copy_groups, first_of_group
from pacda.core.ledger import HashedRows, row_hashes
from pacda.core.rows import check_rows, n_rows, row_range, stack, take
from pacda.core.types import Matrix, Rows

TARGET = -1


class Kind(IntEnum):
    """What a feature holds."""

    NUMBER = 0
    INDICATOR = 1
    """1 or 0, for a category or a missing value."""
    TERM = 2
    """A word's tf-idf, which needs no further weighting."""
    EMBEDDING = 3
    """A coordinate of a text's vector from a pretrained encoder."""
    INTENSITY = 4
    """A number in a row that was scaled to length 1, such as a pixel."""


class FeatureInfo(NamedTuple):
    names: list[str]
    kinds: np.ndarray


@dataclass(frozen=True, eq=False)
class Problem:
    """The sources' rows, then any labelled rows of the target, then its unlabelled ones."""

    parts: tuple[Any, ...]
    """The rows in that order, in consecutive blocks: a table for each file, or matrices, or a single matrix."""
    y: np.ndarray
    """The labelled rows' labels."""
    domains: np.ndarray
    """Each row's source, numbered from 0, or `TARGET`."""
    sample_weight: np.ndarray | None = None
    """How much each row counts, if they do not all count once."""
    feature_info: FeatureInfo | None = None
    """What the columns are, unless the rows came as a bare matrix."""
    groups: np.ndarray | None = None
    """Rows with the same number here, other than 0, stay in one fold. Without it, `grouped` finds the copies."""

    @classmethod
    def of(
        cls,
        X: Rows,
        y: ArrayLike,
        X_target: Rows | None = None,
        sample_domain: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        labelled_target: tuple[Rows, ArrayLike] | None = None,
        feature_info: FeatureInfo | None = None,
        groups: ArrayLike | None = None,
    ) -> "Problem":
        """From the arguments of `fit`. Rows keep their container, so that a DataFrame keeps its column names."""
        X, y, X_target = arguments.split_domains(X, y, X_target, sample_domain)
        weights = arguments.split_weights(sample_weight, len(y), sample_domain)
        parts, sources = [X], arguments.source_numbers(sample_domain, len(y))
        if labelled_target is not None:
            rows, labels = arguments.split_labelled(labelled_target, np.unique(y))
            parts, y = [X, rows], np.r_[y, labels]
            if weights is not None:
                weights = np.insert(weights, len(sources), np.full(len(labels), weights[: len(sources)].mean()))
        parts += [] if X_target is None else [X_target]
        domains = np.pad(sources, (0, sum(map(n_rows, parts)) - len(sources)), constant_values=TARGET)
        if weights is not None:
            weights = np.pad(weights, (0, len(domains) - len(weights)), constant_values=1)
        if groups is not None:
            if sample_domain is not None and np.shape(groups) == (n_rows(sample_domain),):
                groups = take(groups, np.argsort(np.ravel(sample_domain) < 0, kind="stable"))
            groups = checked_groups(groups, len(sources), len(domains) - len(y) + len(sources))
            groups = np.insert(groups, len(sources), np.zeros(len(y) - len(sources), groups.dtype))
        return cls(tuple(parts), y, domains, weights, feature_info, groups).with_every_class_in_a_source()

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
    def n_sources(self) -> int:
        return int(self.domains.max()) + 1

    @property
    def n_target(self) -> int:
        return len(self.domains) - self.source.stop

    @property
    def n_target_labels(self) -> int:
        return len(self.y) - self.source.stop

    @property
    def n_unlabelled(self) -> int:
        return len(self.domains) - len(self.y)

    def between(self, start: int, stop: int) -> Matrix:
        """These rows. They are copied only if they span several parts."""
        ends = np.cumsum([0, *map(n_rows, self.parts)]).tolist()
        pieces = [
            row_range(part, max(start - first, 0), min(stop, last) - first)
            for part, first, last in zip(self.parts, ends, ends[1:], strict=False)
            if first < stop and start < last
        ]
        return pieces[0] if len(pieces) == 1 else stack(pieces)

    @property
    def rows(self) -> Matrix:
        return self.between(0, len(self.domains))

    @property
    def X(self) -> Matrix:
        """The labelled rows."""
        return self.between(0, len(self.y))

    @property
    def X_target(self) -> Matrix | None:
        """The unlabelled rows."""
        return self.between(len(self.y), len(self.domains)) if self.n_unlabelled else None

    @cached_property
    def classes(self) -> np.ndarray:
        return np.unique(self.y)

    @cached_property
    def one_hot(self) -> np.ndarray:
        return (self.y[:, None] == self.classes).astype(float)

    @cached_property
    def weights(self) -> np.ndarray:
        """How much each labelled row counts."""
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight[: len(self.y)]

    @cached_property
    def source_shares(self) -> np.ndarray:
        return np.average(self.one_hot[self.source], axis=0, weights=self.weights[self.source])

    def source_weights_at(self, shares: np.ndarray) -> np.ndarray:
        """Weights under which the source's classes have these shares."""
        return self.weights[self.source] * (self.one_hot[self.source] @ (shares / self.source_shares))

    def source_error(self, scores: np.ndarray) -> float:
        wrong = self.classes[scores[self.source].argmax(axis=1)] != self.y[self.source]
        return float(np.average(wrong, weights=self.weights[self.source]))

    def grouped(self) -> "Problem":
        """The problem with groups. If it has none, each row is grouped with its copies."""
        if self.groups is not None:
            return self
        source = self.between(0, self.source.stop)
        if not self.n_target:
            return replace(self, groups=1 + copy_groups(source))
        target = self.between(self.source.stop, len(self.domains))
        copies = np.r_[copy_groups(source, target), self.source.stop + copy_groups(target, source)]
        return replace(self, groups=1 + copies)

    @cached_property
    def first_in_group(self) -> np.ndarray:
        """For each row, the number of the first of its group. The source's rows and the target's are kept apart."""
        source, target = np.split(np.asarray(self.grouped().groups), [self.source.stop])
        return np.r_[first_of_group(source), self.source.stop + first_of_group(target)]

    def distinct(self, rows: slice) -> np.ndarray:
        """The numbers of these rows, one for each group. A group of over √n rows is a population, and counts whole."""
        first = self.first_in_group[rows]
        is_large = np.bincount(first)[first] > np.sqrt(len(first))
        return np.unique(np.where(is_large, np.arange(rows.start, rows.stop), first))

    def hashed(self) -> dict[str, HashedRows]:
        """The sample of each role that it has, for a ledger. Its parts must be checked."""
        roles = {ledger.SOURCE: self.source, ledger.LABELLED_TARGET: self.labelled_target}
        roles[ledger.TARGET] = slice(len(self.y), len(self.domains))
        return {
            role: HashedRows(
                row_hashes(self.between(rows.start, rows.stop)),
                None if role == ledger.TARGET else np.searchsorted(self.classes, self.y[rows]),
                groups=self.groups[rows] if self.groups is not None and self.groups[rows].any() else None,
            )
            for role, rows in roles.items()
            if rows.start < rows.stop
        }

    def with_every_class_in_a_source(self) -> "Problem":
        """If the labelled target rows bring a class that the sources lack, they become one more source."""
        if not self.n_target_labels or np.isin(self.y[self.labelled_target], self.y[self.source]).all():
            return self
        domains = self.domains.copy()
        domains[self.labelled_target] = self.n_sources
        return replace(self, domains=domains)

    def with_rows(self, *parts: Rows) -> "Problem":
        """The same problem in other features."""
        return replace(self, parts=parts, feature_info=None)

    def mapped(self, function: Callable[[Any], Rows]) -> "Problem":
        """The problem with `function` applied to each part, which must keep its rows and its features."""
        return replace(self, parts=tuple(map(function, self.parts)))

    def checked(self, estimator: BaseEstimator) -> "Problem":
        """The problem with its rows as one finite matrix. The estimator records the columns' number and names."""
        first = check_rows(estimator, self.parts[0], reset=True)
        others = [check_rows(estimator, part) for part in self.parts[1:]]
        return replace(self, parts=(stack([first, *others]) if others else first,))

    def pooled(self) -> "Problem":
        """The problem with the labelled rows in one part, and the unlabelled ones in another."""
        return replace(self, parts=(self.X, self.X_target) if self.n_unlabelled else (self.X,))

    def take(self, labelled: np.ndarray, unlabelled: np.ndarray | None = None) -> "Problem":
        """Some of the labelled rows, in the order of their domains, and some or all of the unlabelled ones."""
        parts = [take(self.X, labelled)]
        if self.n_unlabelled:
            parts.append(self.X_target if unlabelled is None else take(self.X_target, unlabelled))
        rows = np.r_[labelled, len(self.y) + (np.arange(self.n_unlabelled) if unlabelled is None else unlabelled)]
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Problem(tuple(parts), self.y[labelled], self.domains[rows], weights, self.feature_info, groups)

    def scaled(self, source: np.ndarray | float = 1.0, labelled_target: float = 1.0) -> "Problem":
        """The problem with the weights of these rows multiplied."""
        weights = np.ones(len(self.domains)) if self.sample_weight is None else self.sample_weight.copy()
        weights[self.source] *= source
        weights[self.labelled_target] *= labelled_target
        return replace(self, sample_weight=weights)

    def reversed(self, pseudo_labels: np.ndarray) -> "Problem":
        """For reverse validation: from the target, with these labels, to the labelled rows without theirs."""
        domains = np.repeat([0, TARGET], [self.n_unlabelled, len(self.y)])
        return Problem((self.X_target, self.X), pseudo_labels, domains, None, self.feature_info)


def domains_of(source_sizes: Sequence[int], n_target: int) -> np.ndarray:
    return np.repeat([*range(len(source_sizes)), TARGET], [*source_sizes, n_target])
