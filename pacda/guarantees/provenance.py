"""What a fitted model says about its posterior, and about the rows that its prior depends on.

A posterior may depend on the bound's sample in any way. The prior may not, and the voters and the
preprocessing are part of the prior.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from pacda.bounds.empirical import vote_errors, vote_kl
from pacda.bounds.ensembles import ensemble_votes
from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.core.protocols import Certifiable, PriorPart
from pacda.core.types import Matrix, Rows
from pacda.guarantees.bound_search import count_priors
from pacda.guarantees.overlap import copies, n_repeats, seen_rows, share_rows
from pacda.guarantees.weights import Weighting
from pacda.io.identity import DISTINCT
from pacda.io.sheets import Sheet
from pacda.io.table import Table

_ENSEMBLES = AdaBoostClassifier, BaggingClassifier, RandomForestClassifier, ExtraTreesClassifier
_UNKNOWN = (
    "the model cannot tell whether its {} fitted on these rows{}. Give a whole training file of a model with held-out "
    "rows, or give only new rows and say so (fresh=True, --fresh)"
)
_COPIES = (
    "too many {} rows occur exactly {} times for them to be independent draws. Remove the copies, and fit the model "
    "again if it was fitted on them"
)


@runtime_checkable
class Preprocessed(Protocol):
    """An estimator behind a preprocessing of its own, as `pacda fit` makes."""

    @property
    def estimator(self) -> BaseEstimator: ...

    @property
    def preprocessed(self) -> list[Memory]:
        """Each source, then the target, with the rows that were held out from the preprocessing."""

    @property
    def target_labels(self) -> Memory | None:
        """The labelled target rows that it learned from. They are held out if no prior saw them, even unlabelled."""

    def sheet(self, data: object) -> Sheet | None: ...

    def table(self, data: object) -> Table: ...

    def weight_columns(self, table: Table) -> dict[str, np.ndarray]: ...

    def weighting(self, columns: dict[str, np.ndarray]) -> Weighting: ...

    def transform(self, data: object) -> Matrix: ...


class Measured(NamedTuple):
    """All that a certificate needs of some rows, which is a few numbers for each."""

    errors: np.ndarray
    """The values of W."""
    kl: float
    memory: Memory | None
    """None for an ensemble, which remembers no rows to compare with."""

    @classmethod
    def joined(cls, parts: Sequence["Measured"]) -> "Measured":
        memories = [part.memory for part in parts if part.memory is not None]
        errors = np.concatenate([part.errors for part in parts])
        return cls(errors, parts[0].kl, Memory.joined(memories) if memories else None)


class Usable(NamedTuple):
    """A sample's values of W, the posterior's KL, the rows that may be used, and why a bound is void, if it is."""

    errors: np.ndarray
    kl: float
    unseen: np.ndarray
    void: str | None = None
    n_repeats: int = 0
    is_new: bool = False
    """Whether not even the posterior depends on the rows that may be used."""


@dataclass(frozen=True)
class Unwrapped:
    """The learner inside any searches and pipelines."""

    learner: Any
    steps: list[BaseEstimator] = field(default_factory=list)
    n_priors: int = 1
    preprocessed: list[Memory] = field(default_factory=list)
    target_labels: Memory | None = None

    @classmethod
    def of(cls, model: BaseEstimator) -> "Unwrapped":
        if isinstance(model, Preprocessed):
            return replace(cls.of(model.estimator), preprocessed=model.preprocessed, target_labels=model.target_labels)
        check_is_fitted(model)
        if isinstance(model, Pipeline):
            inner, steps = (
                cls.of(model[-1]),
                [step for _, step in model.steps[:-1] if step not in (None, "passthrough")],
            )
            return replace(inner, steps=steps + inner.steps)
        if hasattr(model, "best_estimator_") and hasattr(model, "cv_results_"):
            inner = cls.of(best := model.best_estimator_)
            prefix = f"{best.steps[-1][0]}__" if isinstance(best, Pipeline) else ""
            free = [prefix + name for name in getattr(inner.learner, "free_params", ())]
            return replace(inner, n_priors=inner.n_priors * count_priors(model.cv_results_["params"], free))
        if not isinstance(model, (Certifiable, *_ENSEMBLES)):
            raise UserError(
                f"{type(model).__name__} has no posterior to certify. AutoAdapt, the PAC-Bayesian learners, "
                "BoundSearch, AdaBoost, bagging and forests have, also inside a search or a pipeline."
            )
        return cls(model, n_priors=getattr(model, "n_priors_", 1))

    @property
    def fitted_steps(self) -> list[BaseEstimator]:
        return [step for step in self.steps if not _stateless(step)]

    def transform(self, X: Rows) -> Rows:
        for step in self.steps:
            X = step.transform(X)
        return X

    def features(self, X: Rows) -> Rows:
        X = self.transform(X)
        return X if isinstance(self.learner, _ENSEMBLES) else self.learner.checked_rows(X)

    def measure(self, X: Rows, y: np.ndarray | None, positive: int) -> Measured:
        """Rows with the class numbers y, or unlabelled ones."""
        X, signs = self.transform(X), 1 if y is None else np.where(y == positive, 1, -1)
        if isinstance(self.learner, _ENSEMBLES):
            votes, rho = ensemble_votes(self.learner, X)
            return Measured(vote_errors(votes, rho, signs), vote_kl(rho), None)
        errors, kl = self.learner.gibbs_errors(X, signs, positive)
        return Measured(errors, kl, Memory.in_full(self.learner.checked_rows(X), y))

    def usable(self, sample: str, rows: Measured, fresh: bool, weights: np.ndarray | None = None) -> Usable:
        """`sample` says which they are: "source", "target" or "labelled target"."""
        (errors, kl, given), every, has_labels = rows, np.ones(len(rows.errors), bool), sample != "target"
        if given is None:
            # An ensemble learns from labelled rows only, and keeps no record of which.
            void = None if fresh or not (has_labels or self.fitted_steps) else _UNKNOWN.format("voters were", "")
            return Usable(errors, kl, every, void, is_new=fresh)
        given = replace(given, weights=weights)
        if isinstance(unseen := self._unseen(self._prior_parts(given), given, sample, fresh), str):
            return Usable(errors, kl, every, unseen)
        new = self._unseen(self._posterior_parts(given), given, sample, fresh) if has_labels else sample
        return Usable(
            errors, kl, unseen, None, n_repeats(given.labelled), not isinstance(new, str) and new[unseen].all()
        )

    def had_no_label(self, rows: Measured) -> np.ndarray:
        """Marks the rows that equal none whose label the model had. `pacda audit` draws among no fewer."""
        sources = [each for each in self.preprocessed or self.learner.trained_on_ if each.has_labels]
        samples = [each for each in sources if len(np.unique(each.hashes)) > DISTINCT * len(each)]
        known = [each.hashes for each in filter(None, [*samples, self._labelled_target])]
        assert rows.memory is not None
        return ~np.isin(rows.memory.hashes, np.concatenate([np.zeros(0, np.uint64), *known]))

    def drawn_from(self, labelled: Measured, unlabelled: Measured) -> bool:
        """Whether labelled rows are all among the target's, and nothing shows that the model had their labels."""
        given, target = labelled.memory, unlabelled.memory
        if not (given and target and _seen([given]) <= _seen([target])):
            return False
        if (known := self._labelled_target) and np.isin(given.hashes, known.hashes).any():
            return False
        return not any(
            given.is_copy_of(each)
            or share_rows(given.hashes, each.hashes)
            or (not n_repeats(each.hashes) and np.isin(given.labelled, each.labelled).any())
            for each in self.preprocessed or self.learner.trained_on_
            if each.has_labels
        )

    def rounded_from(self, labelled: Measured, unlabelled: Measured) -> bool:
        """Whether rows look like some of a target that the model saw, in other rounding, so that they pass as new."""
        given, target = labelled.memory, unlabelled.memory
        if not (given and target):
            return False
        was_seen = any(map(target.is_copy_of, self.preprocessed or self.learner.trained_on_))
        return was_seen and not np.isin(given.hashes, target.hashes).all() and given.is_rounded_in(target)

    def _unseen(self, parts: Iterable[PriorPart], given: Memory, sample: str, fresh: bool) -> np.ndarray | str:
        """The rows that none of the parts saw, or why they cannot be found."""
        if times := copies(given.labelled):
            return _COPIES.format(sample, times)
        unseen = np.ones(len(given), bool)
        for part, samples, _ in parts:
            seen = seen_rows(samples or [], given, fresh)
            traceable = samples is not None and all(map(_transforms_repeatably, self.fitted_steps))
            if seen.doubt and (fresh or seen.recognised):
                return f"these {sample} rows are not new to the model's {part}: {seen.doubt}"
            if seen.doubt or not (traceable or seen.recognised or fresh):
                return _UNKNOWN.format(f"{part} was", f": {seen.doubt}" if seen.doubt else "")
            if not (unseen := unseen & ~seen.rows).any():
                return f"the model's {part} was fitted on these very {sample} rows; use others, or hold some out"
        return unseen

    def _prior_parts(self, given: Memory) -> Iterator[PriorPart]:
        hidden = [self.target_labels] if self.target_labels and not self.target_labels.seen.any() else []
        for name, samples, labelled_target in self.learner.prior_parts():
            if self._only_shown(samples):
                samples = self.preprocessed + hidden  # which also has each file's held-out rows
            yield from _drawn_apart(PriorPart(name, samples, labelled_target), given)
        if self.fitted_steps or self.preprocessed:
            # A pipeline's steps were fitted on the rows that its learner was given, in either domain.
            yield PriorPart("preprocessing", self.preprocessed + hidden or self.learner.trained_on_)

    def _posterior_parts(self, given: Memory) -> Iterator[PriorPart]:
        samples = self.learner.trained_on_
        if self._only_shown(samples):
            samples = self.preprocessed
        elif self.preprocessed:
            samples = [each.all_seen() for each in self.preprocessed]
        return _drawn_apart(PriorPart("posterior", samples, self._labelled_target), given)

    def _only_shown(self, samples: list[Memory] | None) -> bool:
        """Whether a fit saw no more than the preprocessing did."""
        return bool(samples and self.preprocessed and _seen(samples) <= _seen(self.preprocessed))

    @property
    def _labelled_target(self) -> Memory | None:
        known = self.target_labels or getattr(self.learner, "labelled_rows_", None)
        return known and known.all_seen()


def _drawn_apart(part: PriorPart, given: Memory) -> Iterator[PriorPart]:
    """The part's samples, in groups of which the given rows can belong to one only."""
    name, samples, known = part.name, part.samples, [part.labelled_target] if part.labelled_target else []
    if samples and given.has_labels and any(given.is_copy_of(each) and each.has_labels for each in samples):
        yield PriorPart(name, samples + known)  # a source, from which the target's rows were drawn apart
    else:
        yield from (PriorPart(name, samples), PriorPart(name, known))[: 1 + len(known)]


def _seen(samples: list[Memory]) -> Counter[int]:
    return Counter(np.concatenate([each.hashes[each.seen] for each in samples]).tolist())


def _stateless(step: BaseEstimator) -> bool:
    if isinstance(step, Pipeline):
        return all(part in (None, "passthrough") or _stateless(part) for _, part in step.steps)
    # A frozen step was fitted elsewhere, on rows that nobody recorded.
    return (
        not isinstance(step, FrozenEstimator) and hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit
    )


def _transforms_repeatably(step: BaseEstimator) -> bool:
    """Whether the learner saw what `transform` gives now. A step's own `fit_transform` may give something else."""
    return (
        not isinstance(step, FrozenEstimator)
        and getattr(type(step), "fit_transform", None) is TransformerMixin.fit_transform
    )
