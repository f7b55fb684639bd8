"""The base class of every learner."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import has_fit_parameter

from pacda.core.arguments import typed_labels
from pacda.core.errors import AdaptationWarning, UserError
from pacda.core.protocols import Ability
from pacda.core.rows import check_rows
from pacda.core.stored import stored
from pacda.core.types import Cell, Matrix, Rows

# A fit has collapsed if the classes other than its commonest get under this fraction of their share of the source,
# and a target with the source's shares would give so few with under this probability.
_COLLAPSED, _BY_CHANCE = 0.1, 1e-3


class FittedBatch(NamedTuple):
    """What a search needs of the models that `fit_batch` made, one for each setting."""

    n_iter: list[int]
    stop_reason: list[str]
    failures: list[str | None]
    predict: Callable[[Rows], np.ndarray]
    """Gives labels, with a row per model. The row of a failed model means nothing."""


@stored("Classifier", "classes_ n_features_in_ feature_names_in_ n_iter_ stop_reason_")
class Classifier(ClassifierMixin, BaseEstimator, ABC):
    """Predicts from `decision_function`, on dense or sparse rows. A learner describes itself in these attributes.

    Attributes
    ----------
    default_grid : dict
        What is searched when a config or `pacda fit` gives only the learner's name. It is written as in a config.
    default_rule : str
        The rule that selects in a grid, unless another is named.
    batch_params : tuple of str
        If it has a `fit_batch`, the parameters that may differ within one call.
    many_classes : bool
        Whether it takes more than two classes.
    adapts : bool
        Whether it learns from the target's rows.
    is_all_prior : bool
        Whether a bound must leave out every row that it was fitted on. `--holdout` then keeps rows from it.
    """

    __metadata_request__fit: ClassVar = {"sample_domain": True}
    default_grid: ClassVar[Mapping[str, object]] = {}
    default_rule: ClassVar[str] = "reverse_cv"
    batch_params: ClassVar[tuple[str, ...]] = ()
    many_classes: ClassVar[bool] = False
    adapts: ClassVar[bool] = True
    is_all_prior: ClassVar[bool] = False
    classes_: np.ndarray

    @abstractmethod
    def check_params(self) -> None:
        """Raise ValueError if a parameter has a value that `fit` would refuse."""

    @abstractmethod
    def decision_function(self, X: Rows) -> np.ndarray:
        """A score for each row that is positive for `classes_[1]`, or with more classes a score for each."""

    def grid_left(self, fixed: Mapping[str, object]) -> dict[str, object]:
        """The part of the default grid that these fixed parameters leave to search."""
        return {name: axis for name, axis in self.default_grid.items() if name not in fixed}

    def supports(self, ability: Ability) -> bool:
        """Whether it takes `many_classes`, `sample_weight` or `labelled_target`."""
        return self.many_classes if ability == "many_classes" else has_fit_parameter(self, ability)

    def summary(self) -> str:
        """What the fit chose, in one line."""
        return f"{type(self).__name__} with the given parameters, and no search"

    def checked_rows(self, X: Rows) -> Matrix:
        """X as the matrix that the fitted model computes with. Its training rows are hashed in this form."""
        return check_rows(self, X)

    def predict(self, X: Rows) -> np.ndarray:
        numbers = _class_numbers(self.decision_function(X))  # which says so if the model is not fitted
        return self.classes_[numbers]

    def score(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows that it gets right."""
        return super().score(X, typed_labels(y), sample_weight)

    def _variants(self, settings: Sequence[Cell]) -> list[Self]:
        """A checked, shallow copy for each setting of `batch_params`."""
        if unshared := set().union(*settings) - set(self.batch_params):
            raise UserError(f"only {self.batch_params} can differ within a batch, not {sorted(unshared)}")
        variants = [copy(self) for _ in settings]
        for variant, setting in zip(variants, settings, strict=True):
            for name, value in setting.items():  # `set_params` would take as long as a small fit
                setattr(variant, name, value)
            variant.check_params()
        return variants

    def _warn_of_collapse(self, y: np.ndarray, target_scores: np.ndarray) -> None:
        """Warn if adapting has drawn more of the target into one class than chance could explain."""
        counts, n = np.bincount(_class_numbers(target_scores), minlength=1), len(target_scores)
        n_others, usual = n - counts.max(), np.mean(y != self.classes_[counts.argmax()])
        if n_others <= _COLLAPSED * usual * n and bdtr(n_others, n, usual) < _BY_CHANCE:
            rows = f"all but {n_others:,} rows of the target" if n_others else "the whole target"
            warnings.warn(
                f"{type(self).__name__} puts {rows} in the class {self.classes_[counts.argmax()]}. Unless you "
                "expect that, try other hyperparameters, or compare with a learner that does not adapt.",
                AdaptationWarning,
                stacklevel=3,
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = self.many_classes
        return tags


def _class_numbers(scores: np.ndarray) -> np.ndarray:
    return (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
