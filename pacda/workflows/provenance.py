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
from pacda.domains import check_rows
from pacda.errors import UserError
from pacda.estimators.base import PACBayesClassifier
from pacda.fingerprints import Memory
from pacda.workflows.bound_search import BoundSearch, count_priors
from pacda.workflows.model import Model

_UNKNOWN = "the model cannot tell whether its {} fitted on these rows{}. If they are new, say so (fresh=True, --fresh)"


@dataclass
class Usable:
    """A sample's values of W on the rows that may be used, and why a bound on them is void, if it is."""

    errors: np.ndarray
    left_out: int = 0
    void: str | None = None


@dataclass
class Unwrapped:
    """The learner inside any searches and pipelines."""

    learner: Any
    steps: list[Any] = field(default_factory=list)
    n_priors: int = 1
    preprocessed: list[Memory] = field(default_factory=list)
    """The source's and the target's rows that a preprocessing outside `steps` was fitted on."""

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
            return Usable(vote_errors(votes, rho, signs), void=void), vote_kl(rho)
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
        left_out = np.zeros(len(errors), bool)
        for culprit, memories in self._fitted_parts():
            seen, doubt = self._seen(memories, X, y, fresh)
            if doubt is not None:
                return Usable(errors, void=_UNKNOWN.format(f"{culprit} was", doubt and f": {doubt}"))
            if (left_out := left_out | seen).all():
                sample = "target" if y is None else "source"
                void = f"the model's {culprit} was fitted on these very {sample} rows; use others, or hold some out"
                return Usable(errors, void=void)
        return Usable(errors[~left_out], int(left_out.sum()))

    def _fitted_parts(self) -> Iterator[tuple[str, list[Memory] | None]]:
        """What belongs to the prior, with the rows that each part was fitted on, or None if those are not known."""
        learner = self.learner
        if isinstance(learner, AutoAdapt):
            yield "vote", learner.trained_on_
            if learner.labelled_rows_:
                yield "vote", [learner.labelled_rows_]
        if self.fitted_steps or self.preprocessed:
            # A pipeline's steps were fitted on the rows that its learner was given, in either domain.
            yield "preprocessing", self.preprocessed or learner.trained_on_
        elif getattr(learner, "prior_rows_", None):
            yield "prior", [learner.prior_rows_]
        if getattr(learner, "prior", None) is not None:
            if learner.prior_trained_on_ is None:
                yield "prior", None
            yield from (("prior", [memory]) for memory in learner.prior_trained_on_ or [])

    def _seen(self, memories: list[Memory] | None, X: Any, y: np.ndarray | None, fresh: bool) -> tuple[Any, str | None]:
        """Which rows of a source and its target were seen. If that is in doubt, also a text with any reason."""
        recalls = [memory.recall(X, y) for memory in memories or []]
        if whole := [recall.seen for recall in recalls if recall.whole]:
            # Other matches are chance duplicates, unless the user has pooled the two samples.
            return np.any(whole, axis=0), None
        if fresh:
            return False, None
        if doubt := next((recall.doubt for recall in recalls if recall.doubt), None):
            return False, doubt
        if memories is None or not all(map(_transforms_repeatably, self.fitted_steps)):
            return False, ""
        return np.any([recall.seen for recall in recalls], axis=0), None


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
