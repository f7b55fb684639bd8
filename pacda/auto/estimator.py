"""AutoAdapt, the estimator that needs no settings."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from pacda.auto.baseline import Baseline, unit_rows
from pacda.auto.basis import fit_basis
from pacda.auto.members import PAC_BAYES
from pacda.auto.preparation import encoder_for, prepared, stated_shares, thinned
from pacda.auto.recipe import Options, adapt
from pacda.auto.views import fit_views, has_two_views
from pacda.auto.vote import LogitClassifier
from pacda.core.errors import AdaptationWarning, UserError
from pacda.core.ledger import SeenBy, TrainingSample
from pacda.core.problem import FeatureInfo, Problem
from pacda.core.rows import array_output, check_rows
from pacda.core.stored import stored
from pacda.core.types import Matrix, Rows, Seed
from pacda.estimators.checks import check_choice, check_class_weight, check_count, check_flag, check_seed
from pacda.estimators.kernels import only_columns, used_columns
from pacda.io.readers.in_memory import as_table

_MOST_ROWS, _BATCH = 100_000, 4000
_LEAST = 1e-12


@stored(
    "AutoAdapt",
    "columns_ features_ landmarks_ vote_ target_shares_ source_weights_ notes_ trained_on_ weighted_ "
    "encoder_ unit_rows_ baseline_ adapted_",
)
@dataclass(eq=False, repr=False)
class AutoAdapt(LogitClassifier):
    """Adapts to an unlabelled target with no settings, on text, tables or embeddings, with any number of classes.

    It starts from a vote of source-only models: a logistic regression, and on tables trees too. It learns
    `DomainFeatures` from all domains, estimates the target's class shares and self-trains, and the result gets as much
    of the vote as the unlabelled rows give evidence for. Where nothing seems to transfer, it gives an
    `AdaptationWarning`. The parameters after `members` are for ablations.

    A DataFrame with strings, missing values or dates gets the preprocessing of `pacda.fit`.

    Parameters
    ----------
    target_shares : sequence, mapping, "source" or None, default=None
        The target's class shares, if you know them: by label, or in the order of the sorted labels.
        "source" says that they are the source's, and None has them estimated.
    class_weight : dict, "balanced" or None, default=None
        What it costs to miss each class. The probabilities are multiplied by it, so that the predictions have the least
        expected cost. "balanced" divides by the target's class shares, and so aims at the balanced error.
    members : sequence of classifiers, default=()
        Your own, to vote beside the source-only models and be weighted as they are. `pacda.save` cannot keep them.
    n_topics : int, default=30
        As for `DomainFeatures`.
    n_rounds : int, default=4
        As for `SelfTraining`.
    curved : bool, default=True
        On rows of numbers, use an RBF kernel if it is clearly better on the source.
    weigh_sources : bool, default=True
        Weight several sources as `source_weights` does.
    vote : bool, default=True
        Let the models that were not self-trained vote too.
    pac_bayes : sequence of {"PBDA", "DALC"}, default=()
        Further members of the vote, fitted on the learned features.
    trees : bool, default=True
        On tables, let boosted trees and a forest vote.
    cautious : bool, default=True
        Trust self-training only as far as the unlabelled rows give evidence for it.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    notes_ : list of str
        What it did, and why.
    adapted_ : bool
        Whether the model depends on the target by more than its preprocessing.
    baseline_ : Baseline
        The tuned source-only model, and its cross-validated `error`.
    vote_ : Vote
        The members and their weights.
    target_shares_ : ndarray of shape (n_classes,)
        Stated or estimated, in the order of `classes_`.
    source_weights_ : ndarray of shape (n_sources,)
    features_ : DomainFeatures
    trained_on_ : list
        Hashes of the rows, on which `certify` gives no guarantee.
    """

    target_shares: Any = None
    _: KW_ONLY
    class_weight: Any = None
    members: Sequence[BaseEstimator] = ()
    n_topics: int = 30
    n_rounds: int = 4
    curved: bool = True
    weigh_sources: bool = True
    vote: bool = True
    pac_bayes: Sequence[str] = ()
    trees: bool = True
    cautious: bool = True
    random_state: Seed = 0

    is_all_prior = keeps_float32 = True
    free_params = ("random_state",)

    def check_params(self) -> None:
        for name in ("n_topics", "n_rounds"):
            check_count(name, getattr(self, name), least=0)
        for name in ("curved", "weigh_sources", "vote", "trees", "cautious"):
            check_flag(name, getattr(self, name))
        if not isinstance(self.pac_bayes, list | tuple):
            raise UserError(f"pac_bayes must be a list of names from {list(PAC_BAYES)}, not {self.pac_bayes!r}")
        for name in self.pac_bayes:
            check_choice("pac_bayes", name, PAC_BAYES)
        if not isinstance(self.members, list | tuple) or not all(
            hasattr(each, "predict_proba") for each in self.members
        ):
            raise UserError(f"members must be a list of classifiers that have predict_proba, not {self.members!r}")
        check_class_weight(self.class_weight)
        check_seed(self.random_state)

    @array_output
    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        X_target: Rows | None = None,
        sample_domain: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        labelled_target: tuple[Rows, ArrayLike] | None = None,
        feature_info: FeatureInfo | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from one or more labelled sources, and an unlabelled target.

        Parameters
        ----------
        X, y, X_target
            As for the other learners.
        sample_domain : array of shape (n_rows,), optional
            A different number ≥ 0 for each source. Rows with a negative one are the target, and y is ignored there.
        sample_weight : array of shape (n_rows,), optional
            The source rows' relative weights.
        labelled_target : (rows, labels), optional
            A few rows drawn at random from the target. This is the only way for a target label to reach the model.
            A Pipeline does not transform them.
        feature_info : FeatureInfo, optional
            Each column's name and kind, as `pacda fit` knows them. Without it, the kinds are guessed.
        groups : array, optional
            A value for each row of X, and perhaps then for each of `X_target`. Rows that share one stay in one fold.
        """
        self.check_params()
        problem = Problem.of(X, y, X_target, sample_domain, sample_weight, labelled_target, feature_info, groups)
        notes: list[str] = []
        self.encoder_, problem = encoder_for(problem, notes)
        given_groups, problem = problem.groups, prepared(self, problem, self.encoder_)
        self.weighted_ = sample_weight is not None
        hashed = replace(problem, groups=given_groups).hashed()
        self.trained_on_ = [TrainingSample.of(*each, SeenBy.PRIOR) for each in hashed.items()]

        seed, n_given = check_random_state(self.random_state).randint(2**31), len(problem.domains)
        self.columns_ = None if problem.feature_info else used_columns(problem.rows)
        if has_two_views(problem):
            views, self.features_, self.landmarks_, self.unit_rows_ = fit_views(self, problem, seed), None, None, None
            self.vote_, self.baseline_, self.target_shares_, self.source_weights_, self.adapted_, self.notes_ = views
            return self
        problem = thinned(problem, _MOST_ROWS, seed).mapped(lambda rows: only_columns(rows, self.columns_))
        shares = None if self.target_shares is None else stated_shares(self.target_shares, problem, self.classes_)
        self.unit_rows_, unscaled = unit_rows(problem, seed)
        if self.unit_rows_:
            problem = self.unit_rows_.applied(problem)
            notes.append("Scaled each row to length 1, since the columns look like intensities, such as pixels.")
        basis = fit_basis(problem, self.n_topics, self.weigh_sources, self.curved, seed)
        outcome = adapt(
            basis, Options(shares, self.n_rounds, self.vote, self.pac_bayes, self.trees, self.members, self.cautious)
        )

        self.features_, self.landmarks_, self.source_weights_ = basis.features, basis.landmarks, basis.source_weights
        logistic = unscaled or Baseline(basis.source_only.member, None, basis.source_only_error)
        self.baseline_ = replace(logistic, columns=self.columns_)
        self.vote_ = outcome.vote.shifted(self._log_costs(outcome.shares))
        self.target_shares_, self.adapted_ = outcome.shares, outcome.adapted
        self.notes_ = list(dict.fromkeys([*notes, *basis.notes, *outcome.notes, *outcome.doubts]))
        if len(problem.domains) < n_given:
            self.notes_.insert(0, f"Learned from {len(problem.domains):,} random rows of the {n_given:,}.")
        for doubt in outcome.doubts:
            warnings.warn(doubt, AdaptationWarning, stacklevel=3)
        return self

    def _log_costs(self, shares: np.ndarray) -> np.ndarray:
        if self.class_weight == "balanced":
            return -np.log(np.maximum(shares, _LEAST))
        costs = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        return np.log(np.maximum(costs, _LEAST))

    def summary(self) -> str:
        return "AutoAdapt"

    def checked_rows(self, X: Rows) -> Matrix:
        return self.encoder_.encode(as_table(X)) if self.encoder_ else check_rows(self, X)

    def votes(self, X: Rows, positive: int) -> tuple[np.ndarray, float]:
        """A voter draws this class or its strongest rival, by their odds. So the majority is the prediction.

        The posterior is the prior, so the KL is 0.
        """
        logits = self._logits(X)
        return expit(logits[:, positive] - np.delete(logits, positive, axis=1).max(axis=1)), 0.0

    @array_output
    def _logits(self, X: Rows) -> np.ndarray:
        check_is_fitted(self, "vote_")
        X = only_columns(self.checked_rows(X), self.columns_)
        return np.vstack([self._batch_logits(X[rows].astype(float)) for rows in gen_batches(X.shape[0], _BATCH)])

    def _batch_logits(self, X: Matrix) -> np.ndarray:
        X = self.unit_rows_(X) if self.unit_rows_ else X
        features = self.features_.transform(X) if self.features_ else X
        return self.vote_.logits(X, self.landmarks_.extend(features) if self.landmarks_ else features)
