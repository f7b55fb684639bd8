"""`pacda.fit`: from a user's files or DataFrames to a tuned model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

import pacda
from pacda.auto.bound_search import BoundSearch
from pacda.core.errors import AdaptationWarning, UserError, collected, unknown
from pacda.core.settings import SettingError
from pacda.encoding.columns import with_groups
from pacda.encoding.embedding import FreeText
from pacda.estimators.checks import check_count
from pacda.estimators.registry import LEARNERS, learner_name
from pacda.evidence.decisions import class_costs
from pacda.io.cells import decimal_mark
from pacda.io.images import is_folder
from pacda.io.samples import read_samples, several
from pacda.model.model import Model
from pacda.model.training import FitOptions, fit_model, suited_to_data
from pacda.selection import BOUND, NONE
from pacda.selection.search import ReverseSearchCV
from pacda.selection.tuning import Tuning, accepts, full_name

Column = str | int

_BOUND_HOLDOUT = 0.5  # the share of the rows that `select="bound"` keeps from its prior
_BOUND_HOLDOUT_WITH_LABELS = 0.2  # the same, when labelled target rows certify the model
_VALUES_PER_AXIS = 5  # of a default grid's log scale, in place of the paper's 20
_DEFAULT, _DEFAULT_TO_SEARCH = "AutoAdapt", "DALC"


def fit(
    source: object,
    target: object,
    *,
    label: Column | None = None,
    text: Column | Sequence[Column] = (),
    image: Column | Sequence[Column] = (),
    drop: Column | Sequence[Column] = (),
    categorical: Column | Sequence[Column] = (),
    encoder: str | Path | None = None,
    weight: Column | None = None,
    group: Column | None = None,
    positive: object = None,
    cost: Mapping[Any, float] | None = None,
    target_shares: Mapping[Any, float] | None = None,
    target_labels: object = None,
    algorithm: str | None = None,
    params: Mapping[str, object] | None = None,
    select: str | None = None,
    holdout: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    decimal: str | None = None,
) -> Model:
    """Learn a classifier for the unlabelled `target` from the labelled `source`, as the command `pacda fit` does.

    What looks wrong in the data or in the fit is given as an `AdaptationWarning`, and kept in the model's `notes_`.

    Parameters
    ----------
    source : path or DataFrame, or a list of them
        A DataFrame may be of pandas, polars or Arrow. The labels are one of its columns. A folder of images has a
        subfolder for each class.
    target : path or DataFrame
        Its columns are matched to the source's by name. Any labels in it are ignored.
    label : str or int, optional
        A column's name, or its number from 1. It is inferred where only one column can be the label.
    text, image, drop, categorical : a column or a list of columns
        Those that hold free text, paths of images, nothing of use, and numbers or dates that are only codes.
    encoder : str or path, optional
        A sentence-transformers model, by its name or its folder, whose embeddings of each `text` join the words.
        It needs the extra `text`. With images it is their encoder, by default facebook/dinov2-small, and needs the
        extra `images`.
    weight : column, optional
        How many times each source row counts.
    group : column, optional
        Rows that share its value, such as a customer's, stay together in folds and held-out parts, and bounds count
        them as one. By default it is a category whose values the target hardly shares, if there is one.
    positive : class, optional
        The one that `pacda predict` and `pacda score` report on.
    cost : mapping, optional
        What it costs to misclassify a row of each class, by default 1. Predictions then have the least expected cost.
    target_shares : mapping, optional
        The target's share of each class, or of all but one.
    target_labels : path or DataFrame, or a list of them, optional
        A few random rows of the target with their labels, or filled sheets that `pacda.audit` drew from it.
    algorithm : str, default="AutoAdapt"
    params : mapping, optional
        The learner's parameters, as for `--set`. A list of values is searched.
    select : str, optional
        A rule of `ReverseSearchCV`, or "bound".
    holdout : float, optional
        The share of the rows to keep from the preprocessing and any prior, so that `certify` can guarantee.
    seed : int, default=0
    jobs : int, optional
        Worker processes. By default large files get all cores.
    decimal : {"point", "comma"}, optional
        The decimal mark, for a file that leaves it in doubt.

    Examples
    --------
    >>> source = pandas.DataFrame({"size": [k / 7 for k in range(40)], "kind": ["small"] * 20 + ["large"] * 20})
    >>> model = pacda.fit(source, source[["size"]] + 0.1, label="kind")
    >>> list(map(str, model.predict(pandas.DataFrame({"size": [0.5, 5.0]}))))
    ['small', 'large']
    """
    if holdout is not None and not 0 < holdout < 1:
        raise UserError(f"holdout must lie between 0 and 1, not {holdout!r}")
    mark = decimal_mark(decimal)
    if encoder is not None and not (column_list(text) or column_list(image) or any(map(is_folder, several(source)))):
        raise UserError("--encoder is for columns of free text or of images; name one with --text or --image")
    check_count("seed", seed, least=0)
    choice = algorithm, params or {}, select, seed
    choose_estimator(*choice)  # so that a mistyped option is named before the files are read
    shares = None if target_shares is None else {str(name): share for name, share in dict(target_shares).items()}
    if holdout is None and select == BOUND:
        holdout = _BOUND_HOLDOUT_WITH_LABELS if several(target_labels) else _BOUND_HOLDOUT
    options = FitOptions(_name(weight), shares, select, holdout or 0, seed, jobs)

    notes: list[str] = []
    with collected(notes, AdaptationWarning):
        sources = list(source) if isinstance(source, list | tuple) else [source]
        if any(isinstance(each, Mapping) for each in sources):  # the rows of one table
            sources = [source]
        if not sources:
            raise UserError("there is no source; give a labelled file or DataFrame")
        roles = column_list(drop), column_list(categorical), _name(group), _name(weight), column_list(image)
        samples = read_samples(sources, target, _name(label), column_list(text), mark, several(target_labels), *roles)
        samples = with_groups(samples)
        positive_class = None if positive is None else samples.classes.number(positive)
        options = options._replace(positive=positive_class, costs=class_costs(cost, samples.classes))
        estimator = suited_to_data(choose_estimator(*choice, samples.classes.names), samples, options)
        free_text = FreeText.of(encoder, for_images=bool(samples.schema.images))
        model, report = fit_model(estimator, samples, options._replace(free_text=free_text))
    model.report_, model.figures_ = str(report), report.as_dict()
    model.notes_ = list(dict.fromkeys([*notes, *getattr(estimator, "notes_", []), f"Adapted: {report.adaptation()}."]))
    return model


def _name(column: Column | None) -> str | None:
    if not isinstance(column, Column | np.integer | None):
        raise UserError(f"a column is given by its name or its number, and not as a {type(column).__name__}")
    return None if column is None else str(column)


def column_list(columns: Column | Sequence[Column] | None) -> list[str]:
    return [str(columns)] if isinstance(columns, Column) else list(map(str, () if columns is None else columns))


def choose_estimator(
    name: str | None, settings: Mapping[str, object], select: str | None, seed: int, classes: Sequence[str] = ()
) -> BaseEstimator:
    """An unfitted search, or a plain learner if `settings` leave nothing to choose.

    `classes` are the names that a `class_weight` may use.
    """
    if (known := learner_name(name or _default_name(settings, select))) is None:
        raise UserError(unknown("algorithm", name, LEARNERS))
    learner = getattr(pacda, known)()
    given = {full_name(learner, key): value for key, value in settings.items()}
    # A list is an axis to search, unless the parameter itself is a list.
    params = {key: value for key, value in given.items() if not isinstance(value, list) or accepts(learner, key, value)}
    if "fit_intercept" in learner.get_params() and "fit_intercept" not in given:
        params["fit_intercept"] = True
    coarse = {
        key: {"log": [*axis["log"][:2], _VALUES_PER_AXIS]} if isinstance(axis, dict) else axis
        for key, axis in learner.grid_left(params).items()
    }
    grid = {key: axis for key, axis in (coarse | given).items() if key not in params}
    try:
        tuning = Tuning.of(learner, params, grid, select, default_rule=learner.default_rule).for_classes(classes)
    except SettingError as error:
        raise UserError(f"--set: {error}") from None
    return tuned(tuning, seed)


def tuned(tuning: Tuning, seed: int, **options: Any) -> BaseEstimator:
    """The unfitted search that carries out `tuning`, with these `options`, or with no grid the learner itself."""
    learner = tuning.seeded(seed)
    if tuning.select == NONE:
        return learner
    if tuning.select == BOUND:
        (search := BoundSearch(learner, tuning.grid, random_state=seed, **options)).check_params()
        return search
    return ReverseSearchCV(learner, tuning.grid, select=tuning.select, random_state=seed, **options)


def _default_name(settings: Mapping[str, object], select: str | None) -> str:
    """AutoAdapt, or DALC if there is a selection rule or a parameter that DALC has and AutoAdapt lacks."""
    own, other = (
        {key.lower() for key in getattr(pacda, name)().get_params()} for name in (_DEFAULT, _DEFAULT_TO_SEARCH)
    )
    return _DEFAULT_TO_SEARCH if select or any(key.lower() in other - own for key in settings) else _DEFAULT
