"""Checks of the arguments that every `fit` takes: the domains, the labels and the weights."""

import warnings
from collections import Counter

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import column_or_1d
from sklearn.utils.extmath import row_norms
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_consistent_length

from pacda.core.errors import AdaptationWarning, UserError
from pacda.core.rows import canonical, n_rows, take, with_names
from pacda.core.types import Matrix, Rows

NEW_CLASS = "A new class needs two rows or more, beside rows of a known one"
_SCALE_RATIO = 3.0  # by how much the domains' typical entries must differ for the target to count as unscaled
_ROWS_COMPARED = 1000  # of each domain, so that the comparison costs little


def split_domains(
    X: Rows, y: ArrayLike, X_target: Rows | None, sample_domain: ArrayLike | None
) -> tuple[Rows, np.ndarray, Rows | None]:
    """Source rows, their labels and target rows (or None), from either way of calling `fit`."""
    X, X_target = with_names(X), None if X_target is None else with_names(X_target)
    if y is None:
        raise UserError("fit requires y to be passed, but the target y is None")
    if sample_domain is not None:
        check_consistent_length(X, y, sample_domain)
        domains = column_or_1d(sample_domain)
        if domains.dtype.kind not in "iuf":
            raise UserError("sample_domain must hold numbers: ≥ 0 on source rows and < 0 on target rows")
        in_target = domains < 0
        if X_target is not None and in_target.any():
            raise UserError("give the target either as X_target or through sample_domain, not both")
        if in_target.all():
            raise UserError("sample_domain marks no source row: source rows need a value ≥ 0")
        source, target = np.flatnonzero(~in_target), np.flatnonzero(in_target)
        X, y, X_target = take(X, source), take(y, source), take(X, target) if len(target) else X_target
    if X_target is not None and not n_rows(X_target):
        raise UserError("X_target has no row; leave it out")
    labels = column_or_1d(typed_labels(column_or_1d(y, warn=True)))
    check_consistent_length(X, labels)
    if pd.isna(labels).any() or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise UserError("y contains NaN, None or infinity: every source row needs a label")
    if (kind := type_of_target(labels, input_name="y")) not in ("binary", "multiclass"):
        raise UserError(f"Unknown label type: {kind}. pacda classifies, so y must hold classes and not measurements.")
    if X_target is not None and sample_domain is None and _only_source_is_scaled(X, X_target):
        warnings.warn(
            "X looks scaled, but X_target does not. A Pipeline does not transform X_target: stack the domains and "
            "give sample_domain, or use ReverseSearchCV or pacda.fit.",
            AdaptationWarning,
            stacklevel=4,
        )
    return X, labels, X_target


@np.errstate(all="ignore")
def _only_source_is_scaled(X: Rows, X_target: Rows) -> bool:
    """Whether X is exactly as one of scikit-learn's scalers leaves it, and the target is plainly on another scale."""
    try:
        source, target = (_numbers(take(rows, slice(0, _ROWS_COMPARED))) for rows in (X, X_target))
        if source.shape[1] != target.shape[1]:  # which is reported later
            return False
        if _has_unit_rows(source, 1e-5) and 0 < _typical_entry(source) < 1:  # one-hot rows have length 1 too
            return not _has_unit_rows(target, 0.1)
        small, large = sorted(map(_typical_entry, (source, target)))
        scalers = StandardScaler(with_mean=False), MaxAbsScaler()
        return large > _SCALE_RATIO * small > 0 and any(np.allclose(s.fit(_numbers(X)).scale_, 1) for s in scalers)
    except (TypeError, ValueError, IndexError):  # texts or categories, which a later step encodes
        return False


def _numbers(X: Matrix) -> Matrix:
    return canonical(X).astype(float) if sparse.issparse(X) else np.asarray(X, dtype=float)


def _typical_entry(X: Matrix) -> float:
    """The root mean square of the non-zero entries, so that longer documents do not count as larger."""
    return float(np.sqrt(row_norms(X, squared=True).sum() / max((X != 0).sum(), 1)))


def _has_unit_rows(X: Matrix, tolerance: float) -> bool:
    lengths = row_norms(X)
    return np.allclose(lengths[lengths > 0], 1, atol=tolerance)


def typed_labels(y: ArrayLike) -> ArrayLike:
    """Booleans or numbers in an array of Python objects, as `dropna` leaves them, converted to their own type."""
    if getattr(y, "dtype", None) != np.dtype(object) or any(isinstance(label, str) for label in np.ravel(y)):
        return y
    return np.array(np.asarray(y).tolist())


def source_numbers(sample_domain: ArrayLike | None, n_source: int) -> np.ndarray:
    """Each source row's source, numbered from 0."""
    if sample_domain is None:
        return np.zeros(n_source, int)
    domains = column_or_1d(sample_domain)
    return np.unique(domains[domains >= 0], return_inverse=True)[1]


def split_labelled(labelled_target: object, classes: np.ndarray) -> tuple[Rows, np.ndarray]:
    """The rows and the labels of `labelled_target`, checked."""
    if not isinstance(labelled_target, tuple | list) or len(labelled_target) != 2:
        raise UserError("labelled_target must be a pair: some rows of the target, and their labels")
    rows, labels = labelled_target[0], column_or_1d(labelled_target[1])
    check_consistent_length(rows, labels)
    if not len(labels):
        raise UserError("labelled_target has no row; leave it out")
    known = dict(zip(classes.tolist(), classes, strict=True))
    new = Counter(label for label in labels.tolist() if label not in known)
    if doubtful := [label for label, count in new.items() if is_doubtful_class(count, new.total(), len(labels))]:
        raise UserError(
            f"labelled_target has the label {doubtful[0]!r}, but the source's are {classes.tolist()}. {NEW_CLASS}"
        )
    spelled = [known.get(label, label) for label in labels.tolist()]
    return with_names(rows), np.array(spelled, None if new else classes.dtype)


def is_doubtful_class(n_rows: int, n_new: int, n_labels: int) -> bool:
    """Whether a class that only the target's labels have is more likely a typo, or a known class spelled otherwise."""
    return n_rows < 2 or n_new == n_labels


def split_weights(
    sample_weight: ArrayLike | None, n_source: int, sample_domain: ArrayLike | None = None
) -> np.ndarray | None:
    """Checked weights: the source's, followed by the target's if `sample_domain` marks any."""
    if sample_weight is None:
        return None
    n_given = n_source if sample_domain is None else n_rows(sample_domain)
    weights = np.array(sample_weight, dtype=float)
    weights = np.full(n_given, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_given,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise UserError(f"sample_weight must be {n_given} finite numbers ≥ 0, one for each row of X")
    if sample_domain is not None:
        weights = weights[np.argsort(column_or_1d(sample_domain) < 0, kind="stable")]
    if not weights[:n_source].any():
        raise UserError("sample_weight is zero on all source rows; it needs at least one non-zero weight")
    if not weights[n_source:].any():  # as skada's adapters give them, when they weight the source alone
        weights[n_source:] = 1
    return weights


def several_classes(y: np.ndarray) -> np.ndarray:
    classes = np.unique(y)
    if len(classes) < 2:
        raise UserError(f"the source has only one class ({classes[0]}); a classifier needs two")
    return classes


def two_classes(y: np.ndarray) -> np.ndarray:
    if len(classes := several_classes(y)) > 2:
        raise UserError(f"Only binary classification is supported. The source has {len(classes)} classes.")
    return classes
