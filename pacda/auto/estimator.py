"""AutoAdapt, the estimator that needs no settings."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from pacda.auto.members import PAC_BAYES
from pacda.auto.recipe import Recipe
from pacda.auto.vote import LogitClassifier
from pacda.core.memory import Memory
from pacda.core.problem import Problem
from pacda.core.rows import array_output, check_rows
from pacda.estimators.checks import check_choice, check_count, check_flag, check_seed
from pacda.estimators.classifier import AdaptationWarning
from pacda.estimators.kernels import only_columns

_MOST_ROWS = 100_000


class AutoAdapt(LogitClassifier):
    """Adapts to an unlabelled target with no settings, on text, tables or embeddings, with any number of classes.

    It learns `DomainFeatures` from all domains, estimates the target's class shares, self-trains, and lets the result
    vote with a source-only logistic regression. Where it sees that this cannot work or has gone wrong, it falls back on
    the source alone and gives an `AdaptationWarning`. The parameters after `target_shares` are for ablations.

    Parameters
    ----------
    target_shares : sequence, mapping, "source" or None, default=None
        The target's class shares, if you know them: by label, or in the order of the sorted labels.
        "source" says that they are the source's, and None has them estimated.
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
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    notes_ : list of str
        What it did, and why.
    vote_ : Vote
        The members and their weights.
    target_shares_ : ndarray of shape (n_classes,)
        Stated or estimated, in the order of `classes_`.
    source_weights_ : ndarray of shape (n_sources,)
    features_ : DomainFeatures
    trained_on_ : list of Memory
        Hashes of the rows, which `certify` must leave out.
    """

    def __init__(
        self,
        target_shares: Any = None,
        *,
        n_topics: int = 30,
        n_rounds: int = 4,
        curved: bool = True,
        weigh_sources: bool = True,
        vote: bool = True,
        pac_bayes: Sequence[str] = (),
        random_state: Any = 0,
    ) -> None:
        self.target_shares = target_shares
        self.n_topics = n_topics
        self.n_rounds = n_rounds
        self.curved = curved
        self.weigh_sources = weigh_sources
        self.vote = vote
        self.pac_bayes = pac_bayes
        self.random_state = random_state

    def check_params(self) -> None:
        for name in ("n_topics", "n_rounds"):
            check_count(name, getattr(self, name), least=0)
        for name in ("curved", "weigh_sources", "vote"):
            check_flag(name, getattr(self, name))
        if not isinstance(self.pac_bayes, list | tuple):
            raise ValueError(f"pac_bayes must be a list of names from {list(PAC_BAYES)}, not {self.pac_bayes!r}")
        for name in self.pac_bayes:
            check_choice("pac_bayes", name, PAC_BAYES)
        check_seed(self.random_state)

    @array_output
    def fit(
        self,
        X: Any,
        y: Any,
        X_target: Any = None,
        sample_domain: Any = None,
        sample_weight: Any = None,
        labelled_target: Any = None,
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
        """
        self.check_params()
        given = Problem.of(self, X, y, X_target, sample_domain, sample_weight, labelled_target)
        rows, self.classes_ = given.rows, given.classes
        self.trained_on_ = [Memory.of(rows[given.source], given.y[given.source])]
        if rows.shape[0] > len(given.y):
            self.trained_on_.append(Memory.of(rows[len(given.y) :]))
        self.weighted_ = sample_weight is not None
        self.labelled_rows_ = Memory.of(rows[given.labelled_target]) if given.n_target_labels else None
        self.columns_ = np.unique(rows.indices) if sparse.issparse(rows) and 0 < rows.nnz < rows.shape[1] else None

        seed = check_random_state(self.random_state).randint(2**31)
        n_given, given = len(given.domains), given.thinned(_MOST_ROWS, seed)
        del rows  # so that their memory is free for the fit
        recipe = Recipe(self, given.with_rows(only_columns(given.rows, self.columns_)), seed)
        if len(given.domains) < n_given:
            recipe.notes.insert(0, f"Learned from {len(given.domains):,} random rows of the {n_given:,}.")
        self.features_, self.landmarks_, self.vote_ = recipe.features, recipe.landmarks, recipe.vote
        self.target_shares_, self.source_weights_ = recipe.shares, recipe.source_weights
        self.notes_ = [*recipe.notes, *recipe.doubts]
        for doubt in recipe.doubts:
            warnings.warn(doubt, AdaptationWarning, stacklevel=2)
        return self

    @array_output
    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "vote_")
        X = only_columns(check_rows(self, X), self.columns_)
        features = self.features_.transform(X)
        return self.vote_.logits(X, self.landmarks_.extend(features) if self.landmarks_ else features)
