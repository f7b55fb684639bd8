"""AutoAdapt, the estimator that needs no settings."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, ndtr, ndtri, softmax
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted, validate_data

from pacda.auto import adaptation, thresholds
from pacda.auto.baseline import (
    Baseline,
    SourceModels,
    TunedRidge,
    source_only_vote,
    try_unit_rows,
    tuned_logistic,
    tuned_ridge,
)
from pacda.auto.features import DomainFeatures, numbered, subsampled
from pacda.auto.self_training import FeatureHalves, beats_chance
from pacda.auto.vote import Linear, LogitClassifier, Member, Vote, by_class
from pacda.core.errors import AdaptationWarning, UserError, collected
from pacda.core.ledger import SeenBy, TrainingSample
from pacda.core.problem import FeatureInfo, Kind, Problem
from pacda.core.rows import array_output, check_rows, dense, unusable_column
from pacda.core.stored import stored
from pacda.core.types import Matrix, Rows, Seed
from pacda.core.words import percents
from pacda.encoding.columns import fit_encoder, with_groups
from pacda.encoding.encoder import Encoder
from pacda.encoding.features import SPARSE_NORM
from pacda.estimators.checks import check_choice, check_class_weight, check_count, check_flag, check_seed
from pacda.estimators.kernels import only_columns, used_columns
from pacda.io.labels import Classes
from pacda.io.matching import Schema
from pacda.io.readers.in_memory import as_table
from pacda.io.samples import Samples
from pacda.selection.fitting import fit_one
from pacda.shift import calibration
from pacda.shift.density_ratio import weigh_sources
from pacda.shift.ridge import Ridge

_ROWS_A_BATCH = 4000
_VIEWS = {"words": Kind.EMBEDDING, "encoder": Kind.TERM}
"""The two views of a text, and the kind of column that each leaves out. A table's other columns are in both."""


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
    pac_bayes : sequence of {"PBDA", "DALC", "SpectralDALC"}, default=()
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

    Examples
    --------
    The target's classes have moved across the source's boundary, and AutoAdapt follows them without their labels:

    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(80, centers=[[-2, 0], [2, 0]], cluster_std=0.4, random_state=0)
    >>> X_target = X + [4, 0]
    >>> model = AutoAdapt().fit(X, y, X_target)
    >>> model.score(X_target, y), float((model.baseline_.predict(X_target) == y).mean())
    (1.0, 0.5)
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

    is_all_prior = is_one_vote = keeps_float32 = True
    free_params = ("random_state",)
    is_text_view = False  # a text's embedding clusters by its topic, which need not be its class

    def check_params(self) -> None:
        for name in ("n_topics", "n_rounds"):
            check_count(name, getattr(self, name), least=0)
        for name in ("curved", "weigh_sources", "vote", "trees", "cautious"):
            check_flag(name, getattr(self, name))
        names, members = self.pac_bayes, self.members
        if not isinstance(names, list | tuple):
            raise UserError(f"pac_bayes must be a list of names from {list(adaptation.PAC_BAYES)}, not {names!r}")
        for name in names:
            check_choice("pac_bayes", name, adaptation.PAC_BAYES)
        if not isinstance(members, list | tuple) or not all(hasattr(each, "predict_proba") for each in members):
            raise UserError(f"members must be a list of classifiers that have predict_proba, not {members!r}")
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
        self.weighted_ = sample_weight is not None
        for warning in self._adapt(problem):
            warnings.warn(warning, stacklevel=3)
        return self

    def _adapt(self, problem: Problem) -> list[Any]:
        """The method, step by step. Sets the fitted attributes, and returns the warnings to give."""
        self.notes_: list[str] = []
        problem, seed = self._prepared(problem), check_random_state(self.random_state).randint(2**31)
        if problem.feature_info and np.isin(list(_VIEWS.values()), problem.feature_info.kinds).all():
            return self._adapt_each_view(problem, seed)

        # 1. Scale the rows, if they are intensities such as pixels.
        n_given, problem = len(problem.domains), subsampled(problem, thresholds.MOST_ROWS, seed)
        if len(problem.domains) < n_given:
            self.notes_.insert(0, f"Learned from {len(problem.domains):,} random rows of the {n_given:,}.")
        problem = problem.mapped(lambda rows: only_columns(rows, self.columns_))
        stated = None
        if self.target_shares is not None:
            stated = calibration.stated_shares(self.target_shares, problem, self.classes_)
        self.unit_rows_, unscaled_baseline = try_unit_rows(problem, seed)
        if self.unit_rows_:
            problem = self.unit_rows_.applied(problem)
            self.notes_.append("Scaled each row to length 1, since the columns look like intensities, such as pixels.")

        # 2. Learn features from all domains, weight the sources, and fit two linear models to their labels.
        models = self._source_models(problem, seed)
        problem, halves = models.problem, FeatureHalves.of(models)
        baseline = unscaled_baseline or Baseline(models.logistic.member, None, models.logistic_error)
        self.baseline_ = replace(baseline, columns=self.columns_)

        # 3. Let the source-only models vote. Trees join them unless very many features mark the classes, as in a text.
        vote = source_only_vote(models, self.trees and halves.redundancy < 1, self.members, self.notes_)
        if stated is not None:
            vote.shift(np.log(stated / problem.source_shares))

        # 4. Correct for label shift, and add the members that learn from the unlabelled target.
        if min(problem.n_target, problem.source.stop) < (fewest := thresholds.FEWEST_ADAPTING_ROWS):
            self.notes_.append(f"Did not self-train, which takes {fewest} rows or more of each domain.")
        elif not any(beats_chance(problem, each.logits) for each in vote.members.values()):
            vote.warn_of_no_transfer("even on the source, the labels are predicted no better than by chance")
        else:
            shares, explained = adaptation.correct_label_shift(vote, models) if stated is None else (stated, 0.0)
            shift = adaptation.TargetShift(shares, stated is not None, explained, halves)
            for add_members in adaptation.ADAPTED_MEMBERS:
                if not vote.is_closed:
                    add_members(vote, models, shift, self)

        # 5. Use what the user knows: target labels, class shares, and the cost of each kind of error.
        if problem.n_target_labels:
            adaptation.learn_from_target_labels(vote, models)
        self.target_shares_ = adaptation.final_shares(vote, problem, stated)
        self.adapted_ = vote.adapted
        vote.shift(self._log_costs())
        self.vote_, self.notes_ = vote.build(), list(dict.fromkeys(self.notes_ + vote.warnings))
        return list(map(AdaptationWarning, vote.warnings))

    def _source_models(self, given: Problem, seed: int) -> SourceModels:
        features = DomainFeatures(self.n_topics, random_state=seed).fit(given.rows, feature_info=given.feature_info)
        if (n_counts := len(features.counts_)) and not given.feature_info:
            self.notes_.append(f"Read {n_counts:,} columns as counts.")
        if n_topics := features.topics_.shape[1]:
            self.notes_.append(f"Learned {n_topics} topics from all domains: groups of features that occur together.")
        shares = np.bincount(given.domains[given.source]) / given.source.stop
        if self.weigh_sources and len(shares) > 1:
            shares, factors = weigh_sources(features.transform(given.rows), given.domains)
            given = given.scaled(source=factors)
            self.notes_.append(f"Weighted the sources {percents(shares)}, by how much they resemble the target.")
        logistic = tuned_logistic(given, features, seed)  # first, so that its copy of the rows is gone before the next
        problem = given.with_rows(features.transform(given.rows))
        ridge, landmarks = tuned_ridge(problem, self.curved and not n_counts, seed, self.notes_)
        self.features_: DomainFeatures | None = features
        self.landmarks_, self.source_weights_ = landmarks, shares
        return SourceModels(given, features, ridge, landmarks, *logistic, seed)

    def _log_costs(self) -> np.ndarray:
        if self.class_weight == "balanced":
            return -np.log(np.maximum(self.target_shares_, 1e-12))
        costs = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        return np.log(np.maximum(costs, 1e-12))

    def _prepared(self, problem: Problem) -> Problem:
        """As one matrix with class numbers. Records the classes, the columns in use and the rows' hashes."""
        self.encoder_, checked = self._as_matrix(problem)
        self.classes_, problem = numbered(checked)
        hashed = replace(problem, groups=checked.groups).hashed()
        self.trained_on_ = [TrainingSample.of(*each, SeenBy.PRIOR) for each in hashed.items()]
        self.columns_ = None if problem.feature_info else used_columns(problem.rows)
        return problem

    def _as_matrix(self, problem: Problem) -> tuple[Encoder | None, Problem]:
        """Tables with strings, missing values or dates get the encoder of `pacda.fit`, and the groups that it finds."""
        if not any(map(unusable_column, problem.parts)):
            return None, problem.checked(self)
        tables = problem.mapped(as_table)
        pooled = replace(tables, domains=np.minimum(problem.domains, 0))  # the sources are all in the first table
        with collected(self.notes_, AdaptationWarning):
            samples = with_groups(Samples(pooled, Schema.of(tables.parts[0], None), [], Classes([])))
            encoder = fit_encoder(samples)
        validate_data(self, problem.parts[0], skip_check_array=True)
        encoded, groups = encoder.encoded(tables), samples.problem.groups if problem.groups is None else problem.groups
        return encoder, replace(encoded, parts=(encoded.rows,), groups=groups)

    def _adapt_each_view(self, problem: Problem, seed: int) -> list[Any]:
        """Adapt a text's words and its embedding apart, and let the two vote. Returns the heavier view's warnings.

        In one linear model the embedding would drown the words, since it fits the source better, even where only the
        words carry over to the target.
        """
        views, caught = {}, {}
        for name in _VIEWS:
            with warnings.catch_warnings(record=True, action="always") as caught[name]:
                views[name] = TextView.fitted(self, problem, name)
        fits = {name: view.estimator for name, view in views.items()}

        weight, why = _encoder_weight(problem, [fit.baseline_.error for fit in fits.values()], seed)
        if problem.n_target_labels > 1:
            weight, why = _weight_by_labels(self, problem, weight, seed), "by how they predict the target's labels"
        self.unit_rows_ = self.features_ = self.landmarks_ = None  # each view has its own
        self.vote_ = Vote(dict(views), {"words": 1 - weight, "encoder": weight})
        self.baseline_ = replace(fits["encoder"].baseline_, columns=views["encoder"].columns)
        self.target_shares_ = np.dot([1 - weight, weight], [fit.target_shares_ for fit in fits.values()])
        self.source_weights_ = np.dot([1 - weight, weight], [fit.source_weights_ for fit in fits.values()])
        self.adapted_ = any(fit.adapted_ for fit in fits.values())
        self.notes_.append(f"Gave the encoder {weight:.0%} of the vote and the words {1 - weight:.0%}, {why}.")
        is_teacher = weight > thresholds.CLEAR_LEAD and "self_training" in fits["encoder"].vote_.weights
        if is_teacher and not problem.n_target_labels:
            kept = weight * (1 - thresholds.CO_TRAINED_SHARE)
            words = _co_trained(problem, self.vote_, views["words"].columns, seed)
            self.vote_ = Vote({"words": words, "encoder": views["encoder"]}, {"words": 1 - kept, "encoder": kept})
            self.notes_.append(f"That vote then taught the target's words to a new model, which got {1 - kept:.0%}.")
            del fits["words"]
        self.notes_ += [f"With the {name}: {note}" for name, fit in fits.items() for note in fit.notes_]
        return [each.message for each in caught["encoder" if weight >= 0.5 else "words"] or ()]

    def summary(self) -> str:
        return "AutoAdapt"

    def checked_rows(self, X: Rows) -> Matrix:
        return self.encoder_.encode(as_table(X)) if self.encoder_ else check_rows(self, X)

    def votes(self, X: Rows, positive: int) -> tuple[np.ndarray, float]:
        """For a bound: a voter picks this class or the likeliest other one by their odds, so their majority predicts.

        The model is fixed before the bound sees any row, so the KL is 0.
        """
        logits = self._logits(X)
        return expit(logits[:, positive] - np.delete(logits, positive, axis=1).max(axis=1)), 0.0

    @array_output
    def _logits(self, X: Rows) -> np.ndarray:
        check_is_fitted(self, "vote_")
        X = only_columns(self.checked_rows(X), self.columns_)
        batches = gen_batches(X.shape[0], _ROWS_A_BATCH)
        return np.vstack([self._batch_logits(X[rows].astype(float)) for rows in batches])

    def _batch_logits(self, X: Matrix) -> np.ndarray:
        X = self.unit_rows_(X) if self.unit_rows_ else X
        features = self.features_.transform(X) if self.features_ else X
        return self.vote_.logits(X, self.landmarks_.extend(features) if self.landmarks_ else features)


@stored("View", "columns is_dense estimator offsets")
@dataclass(frozen=True)
class TextView(Member):
    """A whole AutoAdapt, fitted on a text's words or on its embedding."""

    columns: np.ndarray
    is_dense: bool
    estimator: AutoAdapt
    offsets: np.ndarray | float = 0.0

    @classmethod
    def fitted(cls, parent: AutoAdapt, problem: Problem, name: str) -> "TextView":
        assert problem.feature_info is not None
        names, kinds = problem.feature_info
        view = cls(columns := np.flatnonzero(kinds != _VIEWS[name]), name == "encoder", clone(parent))
        info = FeatureInfo([names[k] for k in columns], kinds[columns])
        view.estimator.is_text_view = True
        fit_one(view.estimator, replace(problem.mapped(view.rows), y=parent.classes_[problem.y], feature_info=info))
        return view

    def rows(self, X: Matrix) -> Matrix:
        return dense(only_columns(X, self.columns)) if self.is_dense else only_columns(X, self.columns)

    def logits(self, X: Matrix) -> np.ndarray:
        return by_class(np.atleast_2d(self.estimator.decision_function(self.rows(X)).T)).T + self.offsets


def _co_trained(problem: Problem, teacher: Vote, columns: np.ndarray, seed: int) -> Linear:
    """A ridge model of these columns, from the teacher's labels on the target (co-training; Blum and Mitchell, 1998).

    It knows the target's vocabulary far better than words that taught themselves, and still errs on other rows than
    the encoder does.
    """
    target = problem.rows[problem.target]
    batches = (target[rows].astype(float) for rows in gen_batches(problem.n_target, _ROWS_A_BATCH))
    labels = softmax(np.vstack([teacher.logits(batch, batch) for batch in batches]), axis=1)
    weights = np.r_[thresholds.FADED_SOURCE_WEIGHT * problem.weights, np.ones(len(labels))]
    ridge = Ridge(problem.with_rows(only_columns(problem.rows, columns) / SPARSE_NORM), seed)
    model = ridge.fit(np.r_[problem.one_hot, labels], weights, thresholds.CO_TRAINED_PENALTY)
    slope, offsets = calibration.platt(model.scores[problem.target], labels)
    coef = np.zeros((len(offsets), target.shape[1]))
    coef[:, columns] = slope * model.coef / SPARSE_NORM
    return Linear(coef, offsets, reads_features=False)


def _encoder_weight(problem: Problem, source_errors: list[float | None], seed: int) -> tuple[float, str]:
    """The encoder's share of the vote, and why. Its odds are the square of the lower of two ratios.

    The first is the words' expected error on the target over the encoder's, for Gaussian scores whose class means draw
    together as variance is lost. The second is the variance that the encoder's scores keep over what they lose. So the
    words, which can learn the target's own vocabulary, are the fallback.
    """
    kept = np.array([_variance_kept(problem, kind, seed) for kind in (Kind.TERM, Kind.EMBEDDING)])
    errors = np.clip([error or 0 for error in source_errors], 1 / (problem.source.stop + 2), 0.5)
    words, encoder = ndtr(ndtri(errors) * np.sqrt(kept))
    share, why = min(
        (words / (words + encoder), "by their errors on the source and how much of their scores' variance they keep"),
        (kept[1], f"since the encoder's scores keep only {kept[1]:.0%} of their variance on the target"),
    )
    return float(share**2 / (share**2 + (1 - share) ** 2)), why


def _variance_kept(problem: Problem, kind: Kind, seed: int) -> float:
    """The variance of a source-only model's scores on the target, over that on held-out source rows. At most 1.

    Most of that variance lies between the classes. If the target loses it, its classes differ in other directions.
    """
    assert problem.feature_info is not None
    if problem.n_target < 2:
        return 1.0
    rows = only_columns(problem.rows, np.flatnonzero(problem.feature_info.kinds == kind))
    rows = (dense(rows) if kind == Kind.EMBEDDING else rows) / SPARSE_NORM
    scores = TunedRidge.of(problem.with_rows(rows), seed).model.scores
    # Uneven classes lower the variance too, so the source is given the shares that the target seems to have.
    shares = calibration.shares_by_em(problem, scores)
    expected = calibration.moments(scores[problem.source], problem.source_weights_at(shares))[1]
    return min(calibration.moments(scores[problem.target])[1] / expected, 1.0) ** 2 if expected else 1.0


def _weight_by_labels(parent: AutoAdapt, problem: Problem, weight: float, seed: int) -> float:
    """The posterior mean of the encoder's weight, given out-of-fold predictions. Half of the prior is on `weight`."""
    source, labelled = np.split(np.arange(len(problem.y)), [problem.source.stop])
    halves = np.array_split(np.random.default_rng(seed).permutation(labelled), 2)
    weights = np.r_[weight, np.linspace(0, 1, 11)]
    log_posterior = np.r_[np.log(len(weights) - 1), np.zeros(len(weights) - 1)]
    for seen, held_out in (halves, halves[::-1]):
        with warnings.catch_warnings(action="ignore", category=AdaptationWarning):
            fewer = problem.take(np.r_[source, np.sort(seen)])
            logits = [TextView.fitted(parent, fewer, name).logits(problem.rows[held_out]) for name in _VIEWS]
        mixed = np.tensordot(np.c_[1 - weights, weights], logits, 1)
        log_posterior += adaptation.log_likelihoods(mixed, problem.one_hot[held_out])
    return float(softmax(log_posterior) @ weights)
