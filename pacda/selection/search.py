"""A grid search that needs no target label."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from pacda.core.errors import unknown
from pacda.core.frames import matched_to, with_names
from pacda.core.rows import canonical_if_sparse, split_domains, split_labelled, split_weights, stack, typed_labels
from pacda.selection.committee import Committee
from pacda.selection.fitting import configured, fit_one, grid_cells, make_blocks
from pacda.selection.folds import Fold, Splits, make_folds
from pacda.selection.halving import halving
from pacda.selection.rules import RULES
from pacda.selection.validation import Search, Validation, validate


def _delegates(method: str) -> Any:
    return available_if(lambda search: hasattr(getattr(search, "best_estimator_", search.estimator), method))


class ReverseSearchCV(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Tunes a classifier by reverse validation, then refits the best cell on all rows.

    On each fold, a forward model learns from the source and labels the target. A reverse model with the
    same parameters learns from those labels, and its errors on the held-out source are the reverse risk.

    Parameters
    ----------
    estimator : classifier
        It gets the unlabelled rows if its `fit` takes `X_target` or `sample_domain`.
    param_grid : dict or list of dicts
        As for scikit-learn's GridSearchCV. A tie goes to the first cell in `ParameterGrid`'s order.
    cv : int, splitter or list of splits, default=5
        The number of folds, or how to split the source, as for GridSearchCV. The target gets as many random folds.
    n_jobs : int or None, default=1
        Worker processes. The result does not depend on them.
    random_state : int, RandomState or None, default=0
        Seeds the folds.
    select : {"reverse_cv", "cv", "importance", "smoothed", "vote", "halving"}, default="reverse_cv"
        "cv" counts the forward model's errors on the held-out source, as does a fit with no target, and "importance"
        weights those by a density ratio. The rest use reverse risks: "smoothed" averages each with its neighbours',
        "vote" refits the best five cells to vote, and "halving" drops the worse half of the cells after each fold.

    Attributes
    ----------
    best_estimator_, best_params_, best_index_, best_risk_
    cv_results_ : dict
        With an entry per cell: `params`, `param_<name>`, `reverse_risk` (`cv_risk` under cross-validation)
        and `failure`. With an entry per cell and fold: `fold_risks`, `collapsed`, `n_iter` and `stop_reason`.
        A cell that failed or was dropped has a risk of NaN. One that put the whole target in one class has a risk of 1.
    """

    __metadata_request__fit: ClassVar = {"sample_domain": True}

    def __init__(
        self,
        estimator: BaseEstimator,
        param_grid: Any,
        *,
        cv: Any = 5,
        n_jobs: int | None = 1,
        random_state: Any = 0,
        select: str = "reverse_cv",
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.select = select

    def fit(
        self,
        X: Any,
        y: Any,
        X_target: Any = None,
        sample_domain: Any = None,
        sample_weight: Any = None,
        labelled_target: Any = None,
        groups: Any = None,
    ) -> Self:
        """Search the grid. The arguments are those of the learners' `fit`.

        The source's `sample_weight` counts in the forward fits, in the held-out errors and in the refit.
        `labelled_target` is a pair of a few target rows and their labels. They join the source's rows, and the errors
        on them, held out in turn, make up the share n/(n + 100) of each cell's risk. `groups` has a value for each row
        of X, for a splitter such as GroupKFold. Tables with named columns are matched to X by name.
        """
        cells = self._checked_cells()
        X, y, X_target = split_domains(X, y, X_target, sample_domain)
        X, X_target = canonical_if_sparse(X), matched_to(X, canonical_if_sparse(X_target), "X_target")
        cv = self._source_splits(X, y, groups, sample_domain)
        weights = split_weights(sample_weight, len(y), sample_domain)
        weights, n_source = None if weights is None else weights[: len(y)], len(y)
        if labelled_target is not None:
            rows, labels = split_labelled(labelled_target, np.unique(y))
            X, y = stack([X, matched_to(X, rows, "labelled_target")]), np.r_[y, labels]
            weights = None if weights is None else np.pad(weights, (0, len(labels)), "mean")
        weighted = {} if weights is None else {"sample_weight": weights}
        n_target = 0 if X_target is None else np.shape(X_target)[0]
        if X_target is not None and (not n_target or np.shape(X_target)[1:] != np.shape(X)[1:]):
            raise ValueError(f"X_target needs rows like those of X {np.shape(X)}, but has shape {np.shape(X_target)}")
        measure = RULES[self.select].measure if n_target else "cv"

        def validated(some: list[dict[str, Any]], folds: list[Fold]) -> Search:
            blocks = make_blocks(self.estimator, some)
            validations = Parallel(self.n_jobs)(
                delayed(_validate_on_one_thread)(
                    self.estimator, [some[k] for k in block], measure, fold, X, y, X_target, **weighted
                )
                for fold in folds
                for block in blocks
            )
            return Search.gather(blocks, validations)

        folds = make_folds(y, n_target, cv, self.random_state, len(y) - n_source)
        search = halving(validated, cells, folds) if self.select == "halving" else validated(cells, folds)
        picks = search.picks(self.select, cells)
        self.best_index_ = picks[0]
        for message in search.warnings():
            warnings.warn(message, stacklevel=2)

        self.best_params_, self.best_risk_ = cells[self.best_index_], float(search.risks[self.best_index_])
        final = (
            Committee(self.estimator, [cells[k] for k in picks])
            if picks[1:]
            else configured(self.estimator, self.best_params_)
        )
        self.best_estimator_ = fit_one(final, X, y, X_target, **weighted)
        self.classes_ = np.unique(y)
        self.cv_results_ = {
            "params": cells,
            **{f"param_{name}": [cell.get(name) for cell in cells] for name in sorted(set().union(*cells))},
            "reverse_risk" if measure == "reverse_cv" else "cv_risk": search.risks,
            "failure": search.failures,
            **{name: list(getattr(search, name)) for name in ("fold_risks", "collapsed", "n_iter", "stop_reason")},
        }
        return self

    def _checked_cells(self) -> list[dict[str, Any]]:
        if self.select not in RULES:
            raise ValueError(unknown("select", self.select, RULES))
        return grid_cells(self.estimator, self.param_grid)

    def _source_splits(self, X: Any, y: np.ndarray, groups: Any, sample_domain: Any) -> int | Splits:
        if isinstance(self.cv, Integral) and int(self.cv) >= 2:
            if groups is not None:
                raise ValueError("groups need a splitter that heeds them, such as cv=GroupKFold()")
            return int(self.cv)
        if groups is not None and sample_domain is not None:
            groups = np.asarray(groups)[np.ravel(sample_domain) >= 0]
        if self.cv is None or np.isscalar(self.cv) or not (splits := list(check_cv(self.cv).split(X, y, groups))):
            raise ValueError(f"cv must be a whole number of folds ≥ 2, a splitter or a list of splits, not {self.cv!r}")
        rows = np.arange(len(y))
        try:
            return [(rows[kept], rows[held_out]) for kept, held_out in splits]
        except IndexError:
            raise ValueError(f"the splits of cv must number the source's {len(y)} rows alone") from None

    def predict(self, X: Any) -> np.ndarray:
        return self._best().predict(with_names(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that it gets right."""
        return super().score(X, typed_labels(y), sample_weight)

    @_delegates("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        return self._best().decision_function(with_names(X))

    @_delegates("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._best().predict_proba(with_names(X))

    @property
    def n_features_in_(self) -> int:
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._best().feature_names_in_

    def _best(self) -> BaseEstimator:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags, tags.classifier_tags = inner.input_tags, inner.classifier_tags
        return tags


def _validate_on_one_thread(*arguments: Any, **options: Any) -> Validation:
    # BLAS rounds differently with different numbers of threads, and early stopping magnifies that.
    with threadpool_limits(1):
        return validate(*arguments, **options)
