"""The posterior inside a fitted classifier, and its ledger.

A posterior may depend on the bound's sample in any way. The prior may not, and the voters and the
preprocessing are part of the prior.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from pacda.auto.bound_search import count_priors
from pacda.bounds.empirical import ensemble_votes, vote_errors, vote_kl
from pacda.core.ledger import TrainingSample
from pacda.core.protocols import Certifiable
from pacda.core.types import Rows

_AVERAGES = BaggingClassifier, RandomForestClassifier, ExtraTreesClassifier


@dataclass(frozen=True)
class Voters:
    """The learner inside any searches and pipelines, with the steps before it and the priors it was chosen among."""

    learner: Any
    steps: list[BaseEstimator] = field(default_factory=list)
    n_priors: int = 1
    is_overruled: bool = False
    """True if costs or a threshold make the decisions."""

    @classmethod
    def of(cls, model: BaseEstimator) -> "Voters":
        check_is_fitted(model)
        if isinstance(model, Pipeline):
            inner, steps = cls.of(model[-1]), [step for _, step in model.steps[:-1]]
            return replace(inner, steps=[step for step in steps if step not in (None, "passthrough")] + inner.steps)
        if hasattr(model, "best_estimator_") and hasattr(model, "cv_results_"):
            inner = cls.of(best := model.best_estimator_)
            prefix = f"{best.steps[-1][0]}__" if isinstance(best, Pipeline) else ""
            free = [prefix + name for name in getattr(inner.learner, "free_params", ())]
            return replace(inner, n_priors=inner.n_priors * count_priors(model.cv_results_["params"], free))
        return cls(model, n_priors=getattr(model, "n_priors_", 1))

    @property
    def ledger(self) -> list[TrainingSample]:
        """The learner's ledger, if it has one. A pipeline's fitted steps saw all of its rows, and count as prior."""
        samples = getattr(self.learner, "trained_on_", [])
        return samples if all(map(_stateless, self.steps)) else [sample.as_prior() for sample in samples]

    @property
    def is_all_prior(self) -> bool:
        return getattr(self.learner, "is_all_prior", False)

    @property
    def majority_predicts(self) -> bool:
        """Whether the voters' majority is what `predict` gives. With a vote for each class of many, it is not."""
        is_one_vote = len(self.learner.classes_) == 2 or getattr(self.learner, "is_one_vote", False)
        return is_one_vote and not self.is_overruled

    def features(self, X: Rows) -> Rows:
        """The rows as the learner computes with them, and as its ledger has them."""
        X = self._transformed(X)
        return self.learner.checked_rows(X) if isinstance(self.learner, Certifiable) else X

    def votes(self, X: Rows, positive: int | None) -> tuple[np.ndarray | None, float]:
        """The share of the voters for this class on each row, if there is a posterior, and its KL."""
        if positive is None or not (isinstance(self.learner, Certifiable) or len(self.learner.classes_) == 2):
            return None, 0.0
        if isinstance(self.learner, Certifiable):
            return self.learner.votes(self._transformed(X), positive)
        if isinstance(self.learner, AdaBoostClassifier):
            votes, rho = ensemble_votes(self.learner, self._transformed(X))
            return vote_errors(votes, rho, -1), vote_kl(rho)
        if isinstance(self.learner, _AVERAGES):  # a voter draws a member, and then a class from its probabilities
            return self.learner.predict_proba(self._transformed(X))[:, 1].clip(0, 1), 0.0
        return None, 0.0

    def _transformed(self, X: Rows) -> Rows:
        for step in self.steps:
            X = step.transform(X)
        return X


def _stateless(step: BaseEstimator) -> bool:
    if isinstance(step, Pipeline):
        return all(part in (None, "passthrough") or _stateless(part) for _, part in step.steps)
    # A frozen step was fitted elsewhere, on rows that nobody recorded.
    return (
        not isinstance(step, FrozenEstimator) and hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit
    )
