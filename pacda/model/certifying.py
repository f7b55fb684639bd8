"""`pacda.certify`: a certificate for a model from `pacda fit` on files, or for any fitted classifier on arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_consistent_length

from pacda.bounds import checks
from pacda.core.arguments import split_weights
from pacda.core.errors import UserError
from pacda.core.groups import checked_groups
from pacda.core.ledger import LABELLED_TARGET, SOURCE, chance_of_equal_rows, row_hashes
from pacda.core.rows import n_rows, stack
from pacda.core.types import Rows
from pacda.encoding.features import Category
from pacda.evidence.certificate import AssumedShift, Certificate, Certifier
from pacda.evidence.predictions import Predictions
from pacda.evidence.voters import Voters
from pacda.io.cells import category, decimal_mark
from pacda.io.readers.parts import joined
from pacda.io.samples import several
from pacda.io.sheets import RANDOM, Sheet, filled_rows, n_listed, other_file, stamps_of
from pacda.io.table import Table
from pacda.model.evidence import audited_file, load_model
from pacda.model.model import Model, read_weights
from pacda.model.reading import labelled_parts, read_parts, sheet_or_parts, with_labels
from pacda.shift.density_ratio import estimate_beta

Features = list[Rows] | None
"""Where to keep each part's features, if they are wanted."""
Labelled = Sequence[tuple[Rows, ArrayLike | None]]
_SEVERAL_SOURCES = "The model has several sources. Here, the source is the domain of the labelled rows that were given."
_MANY_VALUES = (
    "Rows that share a value of {!r} count as independent, so the bounds are for more rows of those same values. If it "
    "names customers or the like, and you want to know about new ones, fit with --group."
)
_UNWEIGHTED = (
    "The model was fitted with weights, but these rows have none. The bounds count each row once; for the weighted "
    "risk, {}."
)


def certify(
    model: BaseEstimator | str | Path,
    X: Rows,
    y: ArrayLike | None = None,
    X_target: Rows | None = None,
    *,
    delta: float = 0.05,
    beta: float | str | None = None,
    eta: float | None = None,
    lambda_rho: float | None = None,
    n_priors: int = 1,
    fresh: bool = False,
    positive: object = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    labelled_target: tuple[Rows, ArrayLike] | None = None,
    target_labels: object = None,
    label: str | None = None,
    decimal: str | None = None,
) -> Certificate:
    """Bound a fitted model's risks on the source and, from its labels or under stated assumptions, on the target.

    A guarantee needs a whole training sample, of which the rows that no prior or preprocessing saw are used; or a
    sheet from `pacda.audit`; or `fresh=True`. Otherwise the certificate gives the reason and the remedy.

    Parameters
    ----------
    model : a `Model` or its path, or any fitted classifier
        AutoAdapt, PBGD3, PBDA, DALC, SpectralDALC, BoundSearch, AdaBoost, bagging and forests also get PAC-Bayesian
        bounds, even inside a Pipeline or a grid search.
    X, y : the labelled source
        For a `Model`, X may be a path, and may hold the labels.
    X_target : the unlabelled target, optional
    delta : float, default=0.05
        The chance that a bound may fail.
    beta, eta, lambda_rho : float, optional
        The β_∞, η and λ_ρ that you assume. A bound that rests on one is given only if you state it; `beta` alone
        means that η is 0. `beta="estimate"` takes the value of `estimate_beta`, which gives no guarantee.
    n_priors : int, default=1
        How many kernels or preprocessings you compared by hand. Those that a search compared are counted for you.
    fresh : bool, default=False
        Your word that any rows which pacda cannot vouch for are new, independent draws.
    positive : label, optional
        With more than two classes, one to certify against the rest.
    sample_weight : array of shape (n_rows,), optional
        The source rows' weights, for bounds on the weighted risk. A `Model` reads them from its `--weight` column.
    groups : array, optional
        A value for each row of X, and perhaps then for each of `X_target`. The bounds count rows that share one as
        one draw. A `Model` reads them from its `--group` column.
    labelled_target : (rows, labels), optional
        Random rows of the target. Its risks are then bounded directly, and only Theorems 7 and 8 assume a shift.
    target_labels : path or DataFrame, or a list of them, optional
        For a `Model`, the same as labelled tables or as every sheet that was filled in for `X_target`.
    label, decimal : optional
        For a `Model`, the labels' column if it is not the source's, and the decimal mark of a file that needs one.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(2000, centers=[[-2, 0], [2, 0]], random_state=0)
    >>> certificate = pacda.certify(pacda.PBGD3().fit(X, y), X, y)
    >>> certificate.bounds["source_gibbs_risk"].value < 0.1
    True
    """
    model = load_model(model) if isinstance(model, str | Path) else model
    if labelled_target is not None and (not isinstance(labelled_target, tuple | list) or len(labelled_target) != 2):
        raise UserError("labelled_target must be a pair: some rows of the target, and their labels")
    if (estimated := isinstance(beta, str)) and (beta != "estimate" or X_target is None):
        raise UserError(f'beta must be a number or, if there is a target, "estimate"; not {beta!r}')
    if X_target is None and (beta, eta, lambda_rho) != (None, None, None):
        raise UserError("β, η and λ are assumptions about a target; give its unlabelled rows too")
    if eta is not None and beta is None:
        raise UserError("η bounds nothing without β; state that too (--beta)")
    checks.within(0, 1, lambda_rho=lambda_rho or 0)

    voters = Voters.of(model.estimator if isinstance(model, Model) else model)
    voters = replace(voters, is_overruled=isinstance(model, Model) and model.rule.overrides)
    classes = (model.classes.values if isinstance(model, Model) else model.classes_).tolist()
    against_rest = str(positive) if positive is not None and len(classes) > 2 else None
    ledger = model.ledger if isinstance(model, Model) else voters.ledger
    certifier = Certifier(voters, ledger, delta, fresh, n_priors, _positive_number(classes, positive), against_rest)
    labelled = [*([labelled_target] if labelled_target else []), *((each, None) for each in several(target_labels))]
    if isinstance(model, Model):
        reader: _ArraySamples | _TableSamples = _TableSamples(model, certifier, labelled, label, decimal_mark(decimal))
        certifier.notes += _notes(model)
    elif y is None or target_labels is not None:
        raise UserError("only a model from pacda.fit reads labels from a table; give y, and any labelled_target")
    else:
        reader = _ArraySamples(model, certifier, labelled)

    # To estimate β it keeps the features, since a file may be a pipe and is read only once.
    features: tuple[Features, Features] = ([], []) if estimated else (None, None)
    source = reader.source(X, y, features[0])
    target = None if X_target is None else reader.target(X_target, features[1])
    if (weights := split_weights(sample_weight, len(source))) is not None:
        source = replace(source, weights=weights)
    elif source.weights is None and (remedy := reader.remedy_for_weights()):
        certifier.notes.append(_UNWEIGHTED.format(remedy))
    if groups is not None:
        ours, theirs = np.split(checked_groups(groups, len(source), len(source) + len(target or ())), [len(source)])
        source, target = replace(source, groups=ours), target and replace(target, groups=theirs)

    certifier.on_source(source)
    if target:
        stated = float(f"{estimate_beta(*(stack(each) for each in features if each)):.3g}") if estimated else beta
        certifier.on_shift(target, AssumedShift(None if stated is None else float(stated), eta, lambda_rho, estimated))
    reader.certify_labels()
    return certifier.certificate()


def _positive_number(classes: list[object], positive: object) -> int | None:
    spellings = [category(str(label)) for label in classes]
    if positive is not None and category(str(positive)) not in spellings:
        raise UserError(f"{positive!r} is none of the model's classes, {classes} (positive=…, --class)")
    return 1 if len(classes) == 2 else None if positive is None else spellings.index(category(str(positive)))


def _notes(model: Model) -> list[str]:
    notes = [_SEVERAL_SOURCES] * (sum(sample.role == SOURCE for sample in model.ledger) > 1)
    categories = (each for each in model.encoder.features if isinstance(each, Category) and model.group is None)
    names = (
        model.encoder.schema.names[each.position] for each in categories if len(each.levels) ** 2 > sum(each.counts)
    )
    return [*notes, *map(_MANY_VALUES.format, names)]


class _ArraySamples:
    """Turns arrays into `Predictions`, for a bare classifier."""

    def __init__(self, model: BaseEstimator, certifier: Certifier, labelled: Labelled) -> None:
        self.model, self.certifier, self.labelled = model, certifier, labelled

    def source(self, X: Rows, y: ArrayLike | None, kept: Features = None) -> Predictions:
        check_consistent_length(X, y)
        voters, features = self.certifier.voters, self.certifier.voters.features(X)
        if kept is not None:
            kept.append(features)
        votes, kl = voters.votes(X, self.certifier.positive)
        labels = None if y is None else self._numbers(y)
        chance = (
            0.0 if sparse.issparse(features) or np.ndim(features) != 2 else chance_of_equal_rows(np.asarray(features).T)
        )
        predicted = self._numbers(self.model.predict(X))
        return Predictions(predicted, row_hashes(features), labels, votes=votes, kl=kl, chance_of_equal=chance)

    def target(self, X: Rows, kept: Features) -> Predictions:
        return self.source(X, None, kept)

    def remedy_for_weights(self) -> str | None:
        return "pass sample_weight" if getattr(self.certifier.voters.learner, "weighted_", False) else None

    def certify_labels(self) -> None:
        for X, y in self.labelled:
            is_grouped = any(sample.groups is not None for sample in self.certifier.ledger)
            found = self.source(X, y)  # a random draw of rows, which `groups` does not cover
            self.certifier.on_labels(replace(found, groups=np.zeros(n_rows(X), np.uint64)) if is_grouped else found)

    def _numbers(self, y: ArrayLike) -> np.ndarray:
        classes, labels = self.model.classes_.tolist(), column_or_1d(y).tolist()
        numbers = {label: number for number, label in enumerate(classes)}
        if others := set(labels) - numbers.keys():
            raise UserError(f"y has the label {others.pop()!r}, but the model's are {classes}")
        return np.array([numbers[label] for label in labels])


class _TableSamples:
    """Turns files and tables into `Predictions`, a part at a time, for a `Model`."""

    def __init__(
        self, model: Model, certifier: Certifier, labelled: Labelled, label: str | None, decimal: str | None
    ) -> None:
        self.model, self.certifier, self.label, self.decimal = model, certifier, label, decimal
        found = [self._read(*each) for each in labelled]
        self.sheets = [each for each in found if isinstance(each, Sheet)]
        self.new_rows = [each for each in found if not isinstance(each, Sheet)]
        if self.sheets and self.new_rows:
            raise UserError("sheets are evidence about their file, and other rows about a domain; certify them in turn")
        self.whole_target: tuple[Table, Predictions] | None = None

    def source(self, X: object, y: ArrayLike | None, kept: Features) -> Predictions:
        if not isinstance(found := self._read(X, y), Sheet):
            return self._predictions(self._labelled(found), kept, with_weights=True)
        sample = self._predictions(self._labelled([found.as_sample()]), kept, with_weights=True)
        return replace(sample, n_blank=max(n_listed([found]) - len(sample), 0))

    def target(self, X: object, kept: Features) -> Predictions:
        if isinstance(parts := sheet_or_parts(self.model, X, self.decimal), Sheet):
            raise UserError(f"{parts.cells.origin} is a sheet, and not the target; give each its own --target-labels")
        if not self.sheets:
            return self._predictions(((part, None, 0) for part in parts), kept)
        table = joined(list(parts))
        parts = read_parts(self.model, table, None, announce=False)
        self.whole_target = table, self._predictions(((part, None, 0) for part in parts), kept)
        return self.whole_target[1]

    def remedy_for_weights(self) -> str | None:
        return None if self.model.weight is None else f"add {self.model.encoder.schema.names[self.model.weight]!r}"

    def certify_labels(self) -> None:
        if self.sheets:
            self._certify_sheets()
        elif self.new_rows:
            found = [self._predictions(self._labelled(parts)) for parts in self.new_rows]
            self.certifier.on_labels(Predictions.joined(found))

    def _certify_sheets(self) -> None:
        """Audits the sheets. If the model's posterior learned from them, they get a PAC-Bayesian bound instead."""
        if not any(stamp.kind == RANDOM for stamp in stamps_of(self.sheets)):
            self.sheets[0].check_random()
        if self.whole_target is None:
            self.certifier.refuse_labels("a sheet is evidence about the file that it was drawn from. Give that as well")
            return
        (table, predictions), schema = self.whole_target, self.model.encoder.schema
        file = audited_file(self.model, table, predictions)
        learned = [each for each in self.model.ledger if each.role == LABELLED_TARGET]
        if learned and file.mismatch(self.sheets) and not other_file(self.sheets, table, schema):
            tables = [table for table, _ in filled_rows(self.sheets, table, schema)]
            found = self._predictions(self._labelled(tables))
            if learned[0].recognised(found.hashed) is not None:
                self.certifier.on_labels(replace(found, n_blank=max(n_listed(self.sheets) - len(found), 0)))
                return
        self.certifier.on_sheets(file, self.sheets)

    def _read(self, X: object, y: ArrayLike | None) -> Sheet | Iterable[Table]:
        if y is None:
            return sheet_or_parts(self.model, X, self.decimal)
        return with_labels(self.model, self.model.table(X, self.decimal), y, self.label)

    def _labelled(self, parts: Iterable[Table]) -> Iterable[tuple[Table, np.ndarray, int]]:
        return labelled_parts(self.model, parts, self.label, only_known=True)

    def _predictions(
        self, parts: Iterable[tuple[Table, np.ndarray | None, int]], kept: Features = None, with_weights: bool = False
    ) -> Predictions:
        """Each part is a table, its labels, and the number of unlabelled rows that were left out of it."""
        found = []
        for table, labels, n_blank in parts:
            X = self.model.inputs(table)
            if kept is not None:
                kept.append(X)
            votes, kl = self.certifier.voters.votes(X, self.certifier.positive)
            weights = self._weights(table) if with_weights else None
            part = self.model.predictions(table, X, *["source_only"] * bool(self.sheets))
            found.append(replace(part, labels=labels, weights=weights, votes=votes, kl=kl, n_blank=n_blank))
        n_unweighted = sum(len(part) for part in found if part.weights is None)
        if n_unweighted and any(part.weights is not None for part in found):
            name = self.model.encoder.schema.names[self.model.weight or 0]
            raise UserError(f"{n_unweighted:,} labelled rows have no {name!r}; a weight must be a number ≥ 0")
        return Predictions.joined(found)

    def _weights(self, table: Table) -> np.ndarray | None:
        at = None if self.model.weight is None else self.model.encoder.schema.match(table).get(self.model.weight)
        return None if at is None or table.is_empty(at) else read_weights(table, at)
