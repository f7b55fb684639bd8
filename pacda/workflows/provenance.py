"""What a fitted model says about its posterior, and about the rows that its prior depends on.

A posterior may depend on the bound's sample in any way. The prior may not, and the voters and the
preprocessing are part of the prior.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from pacda.bounds.empirical import gaussian_errors, vote_errors, vote_kl
from pacda.bounds.ensembles import ensemble_votes, is_ensemble
from pacda.domains import check_rows
from pacda.errors import UserError
from pacda.estimators.base import PACBayesClassifier
from pacda.fingerprints import already_seen, row_hashes
from pacda.workflows.bound_search import BoundSearch, count_priors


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

    @classmethod
    def of(cls, model: Any) -> "Unwrapped":
        check_is_fitted(model)
        if isinstance(model, Pipeline):
            inner = cls.of(model[-1])
            inner.steps[:0] = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
            return inner
        if hasattr(model, "best_estimator_") and hasattr(model, "cv_results_"):
            inner = cls.of(model.best_estimator_)
            last = f"{model.best_estimator_.steps[-1][0]}__" if isinstance(model.best_estimator_, Pipeline) else ""
            cells = [
                {name.removeprefix(last): value for name, value in cell.items()} for cell in model.cv_results_["params"]
            ]
            inner.n_priors *= len(cells) if is_ensemble(inner.learner) else count_priors(cells)
            return inner
        if not isinstance(model, PACBayesClassifier | BoundSearch) and not is_ensemble(model):
            raise UserError(
                f"{type(model).__name__} has no posterior to certify. PBGD3, PBDA, DALC, BoundSearch, AdaBoost, "
                "bagging and forests have, also inside a search or a pipeline."
            )
        return cls(model, n_priors=getattr(model, "n_priors_", 1))

    def measure(self, X: Any, signs: np.ndarray | None, fresh: bool) -> tuple[Usable, float]:
        """W on the source (with its ±1 labels) or on the target (with None), and the posterior's KL."""
        for step in self.steps:
            X = step.transform(X)
        y = 1 if signs is None else signs
        if is_ensemble(self.learner):
            votes, rho = ensemble_votes(self.learner, X)
            # An ensemble learns from labelled rows only, and keeps no record of which.
            void = None if fresh or (signs is None and not self._fitted_steps) else _UNKNOWN.format("its voters were")
            return Usable(vote_errors(votes, rho, y), void=void), vote_kl(rho)
        errors = gaussian_errors(self.learner.decision_function(X), y)
        return Usable(errors) if fresh else self._unseen(errors, check_rows(self.learner, X), signs), self.learner.kl_

    @property
    def _fitted_steps(self) -> list[Any]:
        return [step for step in self.steps if not _stateless(step)]

    def _unseen(self, errors: np.ndarray, X: Any, signs: np.ndarray | None) -> Usable:
        if self._fitted_steps:
            # The steps before the learner were fitted on the rows that it was given, in either domain.
            culprit, trained_on = "preprocessing", self.learner.row_hashes_
            seen = already_seen(row_hashes(X), np.concatenate(trained_on))
            all_found = seen.sum() >= len(trained_on[signs is None]) > 0
            if not all_found and not all(map(_transforms_repeatably, self._fitted_steps)):
                return Usable(errors, void=_UNKNOWN.format("its preprocessing was"))
        elif signs is not None and hasattr(self.learner, "prior_hashes_"):
            culprit, seen = "prior", already_seen(row_hashes(X, signs > 0), self.learner.prior_hashes_)
        else:
            return Usable(errors)
        if seen.all():
            sample = "target" if signs is None else "source"
            return Usable(
                errors, void=f"the model's {culprit} was fitted on these very {sample} rows; certify on others"
            )
        return Usable(errors[~seen], int(seen.sum()))


_UNKNOWN = "the model cannot tell whether {} fitted on these rows; if they are new, pass fresh=True"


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
