"""The source and target samples that every `fit` takes, checked and in one form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, validate_data

from pacda.core.frames import as_frame, concatenated, with_names

array_output = config_context(transform_output="default")
"""Decorates what uses transformers inside, which `sklearn.set_config` could otherwise make return DataFrames."""


def split_domains(X: Any, y: Any, X_target: Any, sample_domain: Any) -> tuple[Any, np.ndarray, Any]:
    """Source rows, their labels and target rows (or None), from either way of calling `fit`.

    Rows keep their container, so that a DataFrame keeps its column names.
    """
    X, X_target = with_names(X), with_names(X_target)
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if sample_domain is not None:
        check_consistent_length(X, y, sample_domain)
        domains = column_or_1d(sample_domain)
        if domains.dtype.kind not in "iuf":
            raise ValueError("sample_domain must hold numbers: ≥ 0 on source rows and < 0 on target rows")
        in_target = domains < 0
        if X_target is not None and in_target.any():
            raise ValueError("give the target either as X_target or through sample_domain, not both")
        if in_target.all():
            raise ValueError("sample_domain marks no source row: source rows need a value ≥ 0")
        source, target = np.flatnonzero(~in_target), np.flatnonzero(in_target)
        X, y, X_target = take(X, source), take(y, source), take(X, target) if len(target) else X_target
    y = typed_labels(column_or_1d(y, warn=True))
    check_consistent_length(X, y)
    if pd.isna(y).any() or (y.dtype.kind == "f" and np.isinf(y).any()):
        raise ValueError("y contains NaN, None or infinity: every source row needs a label")
    check_classification_targets(y)
    return X, y, X_target


def typed_labels(y: Any) -> Any:
    """Booleans and numbers get their own type back. A missing value that was dropped leaves them as Python objects."""
    if getattr(y, "dtype", None) != np.dtype(object) or any(isinstance(label, str) for label in np.ravel(y)):
        return y
    return np.array(y.tolist())


def source_numbers(sample_domain: Any, n_source: int) -> np.ndarray:
    """Each source row's source, numbered from 0."""
    if sample_domain is None:
        return np.zeros(n_source, int)
    domains = column_or_1d(sample_domain)
    return np.unique(domains[domains >= 0], return_inverse=True)[1]


def split_labelled(labelled_target: Any, classes: np.ndarray) -> tuple[Any, np.ndarray]:
    """The rows and the labels of `labelled_target`, checked."""
    if not isinstance(labelled_target, tuple | list) or len(labelled_target) != 2:
        raise ValueError("labelled_target must be a pair: some rows of the target, and their labels")
    rows, labels = labelled_target[0], column_or_1d(labelled_target[1])
    check_consistent_length(rows, labels)
    known = dict(zip(classes.tolist(), classes, strict=True))
    if strangers := [label for label in labels.tolist() if label not in known]:
        raise ValueError(f"labelled_target has the label {strangers[0]!r}, but the source's are {classes.tolist()}")
    if not len(labels):
        raise ValueError("labelled_target has no row; leave it out")
    return canonical_if_sparse(rows), np.array([known[label] for label in labels.tolist()], dtype=classes.dtype)


def split_weights(sample_weight: Any, n_source: int, sample_domain: Any = None) -> np.ndarray | None:
    """Checked weights: the source's, followed by the target's if `sample_domain` marks any."""
    if sample_weight is None:
        return None
    n_rows = n_source if sample_domain is None else len(sample_domain)
    weights = np.array(sample_weight, dtype=float)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"sample_weight must be {n_rows} finite numbers ≥ 0, one for each row of X")
    if sample_domain is not None:
        weights = weights[np.argsort(column_or_1d(sample_domain) < 0, kind="stable")]
    if not weights[:n_source].any():
        raise ValueError("sample_weight is zero on all source rows; it needs at least one non-zero weight")
    if not weights[n_source:].any():  # as skada's adapters give them, when they weight the source alone
        weights[n_source:] = 1
    return weights


def check_rows(estimator: BaseEstimator, X: Any, *, reset: bool = False) -> Any:
    """Finite float64 rows, dense or canonical CSR, with the columns that `estimator` was fitted on."""
    X = validate_data(estimator, with_names(X), reset=reset, accept_sparse="csr", dtype=np.float64, order="C")
    return canonical_if_sparse(X)


def canonical_if_sparse(X: Any) -> Any:
    return canonical(X) if sparse.issparse(X) else X


def canonical(X: Any) -> sparse.csr_array:
    """A CSR array with sorted, unique, 32-bit indices.

    liblinear and libsvm refuse 64-bit indices, and SciPy sorts in place, which fails on read-only memory.
    """
    X = sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    X.indices, X.indptr = sparse.safely_cast_index_arrays(X, np.int32)
    return X


def several_classes(y: np.ndarray) -> np.ndarray:
    classes = np.unique(y)
    if len(classes) < 2:
        raise ValueError(f"the source has only one class ({classes[0]}); a classifier needs two")
    return classes


def two_classes(y: np.ndarray) -> np.ndarray:
    if len(classes := several_classes(y)) > 2:
        raise ValueError(f"Only binary classification is supported. The source has {len(classes)} classes.")
    return classes


def take(X: Any, rows: np.ndarray) -> Any:
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, rows)


def stack(parts: Sequence[Any]) -> Any:
    """One part's rows after another's. The result is sparse if any part is."""
    if any(sparse.issparse(part) for part in parts):
        return canonical(sparse.vstack([sparse.csr_array(part) for part in parts]))
    if all(hasattr(part, "iloc") for part in parts):
        return pd.concat(parts, ignore_index=True)
    frames = [frame for frame in map(as_frame, parts) if frame is not None]
    return concatenated(frames) if len(frames) == len(parts) else np.concatenate(parts)
