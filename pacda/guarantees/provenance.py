"""What a fitted model says about its posterior, and about the rows that its prior depends on.

A posterior may depend on the bound's sample in any way. The prior may not, and the voters and the
preprocessing are part of the prior.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from pacda.auto.estimator import AutoAdapt
from pacda.bounds.empirical import gaussian_errors, vote_errors, vote_kl
from pacda.bounds.ensembles import ensemble_votes, is_ensemble
from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.core.rows import check_rows
from pacda.estimators.base import PACBayesClassifier
from pacda.guarantees.bound_search import BoundSearch, count_priors
from pacda.guarantees.overlap import copies, n_repeats, seen_rows
from pacda.model.model import Model

_UNKNOWN = (
    "the model cannot tell whether its {} fitted on these rows{}. Give a whole training file of a model with held-out "
    "rows, or give only new rows and say so (fresh=True, --fresh)"
)
_COPIES = (
    "too many {} rows occur exactly {} times for them to be independent draws. Remove the copies, and fit the model "
    "again if it was fitted on them"
)


@dataclass
class Usable:
    """A sample's values of W, the rows that may be used, and why a bound on them is void, if it is."""

    errors: np.ndarray
    unseen: np.ndarray
    void: str | None = None
    n_repeats: int = 0


@dataclass
class Unwrapped:
    """The learner inside any searches and pipelines."""

    learner: Any
    steps: list[Any] = field(default_factory=list)
    n_priors: int = 1
    preprocessed: list[Memory] = field(default_factory=list)
    """Each source, then the target, of a preprocessing outside `steps`."""

    @classmethod
    def of(cls, model: Any) -> "Unwrapped":
        if isinstance(model, Model):
            return replace(cls.of(model.estimator), preprocessed=model.preprocessed)
        check_is_fitted(model)
        if isinstance(model, Pipeline):
            inner = cls.of(model[-1])
            inner.steps[:0] = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
            return inner
        if hasattr(model, "best_estimator_") and hasattr(model, "cv_results_"):
            inner, cells = cls.of(model.best_estimator_), model.cv_results_["params"]
            last = f"{model.best_estimator_.steps[-1][0]}__" if isinstance(model.best_estimator_, Pipeline) else ""
            prefix = last + "estimator__" * isinstance(inner.learner, BoundSearch)
            inner.n_priors *= len(cells) if is_ensemble(inner.learner) else count_priors(cells, prefix)
            return inner
        if not isinstance(model, AutoAdapt | PACBayesClassifier | BoundSearch) and not is_ensemble(model):
            raise UserError(
                f"{type(model).__name__} has no posterior to certify. AutoAdapt, PBGD3, PBDA, DALC, BoundSearch, "
                "AdaBoost, bagging and forests have, also inside a search or a pipeline."
            )
        return cls(model, n_priors=getattr(model, "n_priors_", 1))

    @property
    def fitted_steps(self) -> list[Any]:
        return [step for step in self.steps if not _stateless(step)]

    def measure(self, X: Any, y: np.ndarray | None, positive: int, fresh: bool) -> tuple[Usable, float]:
        """W on the source (with class numbers y) or on the target (with None), and the posterior's KL."""
        for step in self.steps:
            X = step.transform(X)
        signs = 1 if y is None else np.where(y == positive, 1, -1)
        if is_ensemble(self.learner):
            votes, rho = ensemble_votes(self.learner, X)
            # An ensemble learns from labelled rows only, and keeps no record of which.
            void = None if fresh or (y is None and not self.fitted_steps) else _UNKNOWN.format("voters were", "")
            return Usable(vote_errors(votes, rho, signs), np.ones(len(votes), bool), void), vote_kl(rho)
        if isinstance(self.learner, AutoAdapt):
            # The vote is its own prior: a voter is a random threshold on its probability.
            share = self.learner.predict_proba(X)[:, positive]
            return self._unseen(np.where(signs > 0, 1 - share, share), check_rows(self.learner, X), y, fresh), 0.0
        margins, kl = self.learner.decision_function(X), self.learner.kl_
        if margins.ndim == 2:
            learner = self.learner
            kls = learner.classifiers_.squared_norms() / 2 if learner.prior is None else learner.class_kl_
            margins, kl = margins[:, positive], float(kls[positive])
        return self._unseen(gaussian_errors(margins, signs), check_rows(self.learner, X), y, fresh), kl

    def _unseen(self, errors: np.ndarray, X: Any, y: np.ndarray | None, fresh: bool) -> Usable:
        given, sample = Memory.of(X, y), "target" if y is None else "source"
        every = np.ones(len(errors), bool)
        if times := copies(given.labelled):
            return Usable(errors, every, _COPIES.format(sample, times))
        unseen = every
        for part, memories in self._fitted_parts(given):
            seen = seen_rows(memories or [], given, X, fresh)
            traceable = memories is not None and all(map(_transforms_repeatably, self.fitted_steps))
            if seen.doubt and fresh:
                return Usable(errors, every, f"these {sample} rows are not new to the model's {part}: {seen.doubt}")
            if seen.doubt or not (traceable or seen.recognised or fresh):
                return Usable(errors, every, _UNKNOWN.format(f"{part} was", f": {seen.doubt}" if seen.doubt else ""))
            if not (unseen := unseen & ~seen.rows).any():
                void = f"the model's {part} was fitted on these very {sample} rows; use others, or hold some out"
                return Usable(errors, every, void)
        return Usable(errors, unseen, n_repeats=n_repeats(given.labelled))

    def _fitted_parts(self, given: Memory) -> Iterator[tuple[str, list[Memory] | None]]:
        """What belongs to the prior, with the samples that each part was fitted on, or None if those are not known."""
        learner = self.learner
        if isinstance(learner, AutoAdapt):
            # `pacda fit` shows it the preprocessing's rows, and only that memory has the held-out ones as well.
            same_rows = sum(map(len, learner.trained_on_)) == sum(each.seen.sum() for each in self.preprocessed)
            samples = self.preprocessed if same_rows else learner.trained_on_
            labelled_target = [learner.labelled_rows_] if learner.labelled_rows_ else []
            yield "vote", [*samples, *labelled_target]
            is_source = given.has_labels and any(
                each.has_labels and each.positions(given) is not None for each in samples
            )
            if labelled_target and not is_source:
                yield "vote", labelled_target  # they may have been picked from the target's own rows
        if self.fitted_steps or self.preprocessed:
            # A pipeline's steps were fitted on the rows that its learner was given, in either domain.
            yield "preprocessing", self.preprocessed or learner.trained_on_
        elif getattr(learner, "prior_rows_", None):
            yield "prior", [learner.prior_rows_]
        if getattr(learner, "prior", None) is not None:
            if learner.prior_trained_on_ is None:
                yield "prior", None
            yield from (("prior", [memory]) for memory in learner.prior_trained_on_ or [])


def _stateless(step: Any) -> bool:
    if isinstance(step, Pipeline):
        return all(part in (None, "passthrough") or _stateless(part) for _, part in step.steps)
    # A frozen step was fitted elsewhere, on rows that nobody recorded.
    return (
        not isinstance(step, FrozenEstimator) and hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit
    )


def _transforms_repeatably(step: Any) -> bool:
    """Whether the learner saw what `transform` gives now. A step's own `fit_transform` may give something else."""
    return (
        not isinstance(step, FrozenEstimator)
        and getattr(type(step), "fit_transform", None) is TransformerMixin.fit_transform
    )
