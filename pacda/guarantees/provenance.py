"""What a fitted model says about its posterior, and about the rows that its prior depends on.

A posterior may depend on the bound's sample in any way. The prior may not, and the voters and the
preprocessing are part of the prior.
"""

from collections import Counter
from collections.abc import Iterator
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
from pacda.core.rows import n_rows
from pacda.core.types import Matrix, Rows
from pacda.guarantees.bound_search import count_priors
from pacda.guarantees.overlap import copies, n_repeats, seen_rows
from pacda.guarantees.weights import Weighting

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

    def weighted_rows(self, data: object) -> tuple[Matrix, Weighting]: ...

    def transform(self, data: object) -> Matrix: ...


class Usable(NamedTuple):
    """A sample's values of W, the posterior's KL, the rows that may be used, and why a bound is void, if it is."""

    errors: np.ndarray
    kl: float
    unseen: np.ndarray
    void: str | None = None
    n_repeats: int = 0


@dataclass(frozen=True)
class Unwrapped:
    """The learner inside any searches and pipelines."""

    learner: Any
    steps: list[BaseEstimator] = field(default_factory=list)
    n_priors: int = 1
    preprocessed: list[Memory] = field(default_factory=list)

    @classmethod
    def of(cls, model: BaseEstimator) -> "Unwrapped":
        if isinstance(model, Preprocessed):
            return replace(cls.of(model.estimator), preprocessed=model.preprocessed)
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

    def measure(self, X: Rows, y: np.ndarray | None, weights: np.ndarray | None, positive: int, fresh: bool) -> Usable:
        """W on the source, with class numbers y, or on the target, with None."""
        X, signs = self.transform(X), 1 if y is None else np.where(y == positive, 1, -1)
        every = np.ones(n_rows(X), bool)
        if isinstance(self.learner, _ENSEMBLES):
            votes, rho = ensemble_votes(self.learner, X)
            # An ensemble learns from labelled rows only, and keeps no record of which.
            void = None if fresh or (y is None and not self.fitted_steps) else _UNKNOWN.format("voters were", "")
            return Usable(vote_errors(votes, rho, signs), vote_kl(rho), every, void)
        errors, kl = self.learner.gibbs_errors(X, signs, positive)
        given = Memory.of(rows := self.learner.checked_rows(X), y, weights=weights)
        if isinstance(unseen := self._unseen(given, rows, "target" if y is None else "source", fresh), str):
            return Usable(errors, kl, every, unseen)
        return Usable(errors, kl, unseen, n_repeats=n_repeats(given.labelled))

    def _unseen(self, given: Memory, X: Matrix, sample: str, fresh: bool) -> np.ndarray | str:
        """The rows that no part of the prior saw, or why they cannot be found."""
        if times := copies(given.labelled):
            return _COPIES.format(sample, times)
        unseen = np.ones(len(given), bool)
        for part, samples, _ in self._prior_parts(given):
            seen = seen_rows(samples or [], given, X, fresh)
            traceable = samples is not None and all(map(_transforms_repeatably, self.fitted_steps))
            if seen.doubt and (fresh or seen.recognised):
                return f"these {sample} rows are not new to the model's {part}: {seen.doubt}"
            if seen.doubt or not (traceable or seen.recognised or fresh):
                return _UNKNOWN.format(f"{part} was", f": {seen.doubt}" if seen.doubt else "")
            if not (unseen := unseen & ~seen.rows).any():
                return f"the model's {part} was fitted on these very {sample} rows; use others, or hold some out"
        return unseen

    def _prior_parts(self, given: Memory) -> Iterator[PriorPart]:
        for name, samples, labelled_target in self.learner.prior_parts():
            if samples and self.preprocessed and _seen(samples) <= _seen(self.preprocessed):
                samples = self.preprocessed  # which also has each file's held-out rows
            known = [labelled_target] if labelled_target else []
            if samples and given.has_labels and any(given.is_copy_of(each) and each.has_labels for each in samples):
                yield PriorPart(name, samples + known)  # a source, from which the target's rows were drawn apart
            else:
                yield from (PriorPart(name, samples), PriorPart(name, known))[: 1 + len(known)]
        if self.fitted_steps or self.preprocessed:
            # A pipeline's steps were fitted on the rows that its learner was given, in either domain.
            yield PriorPart("preprocessing", self.preprocessed or self.learner.trained_on_)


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
