"""Tasks made of the user's own data: files, or a function or `TaskFamily` that a config names by its import path."""

import inspect
import logging
import pkgutil
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, ClassVar, Literal, Union, get_args, get_origin

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, ValidationInfo, create_model, field_validator
from pydantic.fields import FieldInfo
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from pacda.core.errors import UserError, describe, unknown
from pacda.core.problem import Problem
from pacda.core.rows import canonical, n_rows
from pacda.core.settings import Location, OneOrMore, SettingError, as_list
from pacda.core.types import Rows
from pacda.encoding.columns import fit_encoder, with_groups
from pacda.encoding.embedding import WORDS_ALONE, Embedding, FreeText
from pacda.encoding.features import SparseScaling
from pacda.encoding.pretrained import BFLOAT16
from pacda.io.cells import category, decimal_mark
from pacda.io.files import checksum, expand_home
from pacda.io.labels import Classes
from pacda.io.matching import Schema, groups_in
from pacda.io.readers.in_memory import as_table, as_text
from pacda.io.samples import Samples, announced, read_samples
from pacda.io.table import Table, text_column
from pacda.tasks.task import DataLocations, Holdout, Labelled, RowFacts, Task, TaskFamily, originals_in, shuffled

logger = logging.getLogger(__name__)

Value = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)]
"""What a cell holds, which a config may write as a number or a boolean."""
_LABEL = "(label)"
_SCALARS = (int, float, str, bool)


class TextTask(TaskFamily):
    """The keys that say which features a text gets."""

    encoder: str | None = None
    encoder_only: bool = False

    @field_validator("encoder_only")
    @classmethod
    def _has_an_encoder(cls, given: bool, info: ValidationInfo) -> bool:
        if given and info.data.get("encoder") is None:
            raise ValueError("this needs an `encoder`")
        return given

    @cached_property
    def free_text(self) -> FreeText:
        return FreeText.of(self.encoder, self.encoder_only, self._tables.folder)


class FileTask(TextTask):
    """The keys that say how to read a table, as the options of `pacda fit` do."""

    label: str | None = None
    text: OneOrMore[str] | None = None
    decimal: Literal["point", "comma"] | None = None
    drop: OneOrMore[str] | None = None
    categorical: OneOrMore[str] | None = None
    group: str | None = None
    positive: Value | None = None

    @property
    def mark(self) -> str | None:
        return decimal_mark(self.decimal)

    def task_of(
        self, sources: Sequence[object], target: object, seed: int, test: Path | None = None, cut_by: Sequence[str] = ()
    ) -> Task:
        """From paths or tables. The columns `cut_by`, which cut a file into domains, are left out of the features."""
        if self.encoder is not None and not self.text:
            raise UserError("`encoder` is for columns of free text; name one with `text`")
        drop = [*(self.drop or ()), *cut_by]
        categories = [name for name in self.categorical or () if name not in cut_by]
        samples = read_samples(
            sources, target, self.label, self.text or (), self.mark, drop=drop, categorical=categories, group=self.group
        )
        if self.holdout and self.drop and self.group is None:
            # A dropped column still says which rows belong together, and a bound must not count them as independent.
            undropped = samples._replace(dropped=samples.dropped[len(self.drop) :])
            samples = samples._replace(group=with_groups(undropped).group)
        task = task_of_samples(
            samples, test, self.mark, self.free_text, self.positive is not None, self.holdout_at(seed)
        )
        return task if self.positive is None else _with_positive(task, self.positive)


class UserFiles(FileTask):
    """The task `files`, which has one row."""

    source: str | OneOrMore[str]
    target: str
    test: str | None = None

    def rows(self) -> list[str]:
        return [f"{'+'.join(map(stem, as_list(self.source)))}->{stem(self.target)}"]

    def row_facts(self, row: str) -> RowFacts:
        return super().row_facts(row)._replace(seed_name=self.name)  # renaming a file must not change the folds

    def load(self, row: str, seed: int, locations: DataLocations) -> Task:
        n_sources = len(sources := as_list(self.source))
        paths = [locations.folder / expand_home(name) for name in (*sources, self.target, self.test) if name]
        task = self.task_of(paths[:n_sources], paths[n_sources], seed, paths[-1] if self.test else None)
        return replace(task, checksums=by_role(map(checksum, paths), n_sources) | task.checksums)


def task_of_files(paths: Sequence[Path], n_sources: int = 1) -> Task:
    """From the sources, the target and perhaps a test file."""
    samples = read_samples(paths[:n_sources], paths[n_sources])
    task = task_of_samples(samples, paths[-1] if len(paths) > n_sources + 1 else None)
    return replace(task, checksums=by_role(map(checksum, paths), n_sources))


def by_role(checksums: Iterable[str], n_sources: int) -> dict[str, str]:
    """Name the checksums of the sources, the target and any test file, as a record does."""
    roles = ["source", *(f"source {k}" for k in range(2, n_sources + 1)), "target", "test"]
    return dict(zip(roles, checksums, strict=False))


def task_of_samples(
    samples: Samples,
    test: Path | None = None,
    decimal: str | None = None,
    free_text: FreeText = WORDS_ALONE,
    one_against_rest: bool = False,
    holdout: Holdout | None = None,
    originals: np.ndarray | None = None,
) -> Task:
    """With the preprocessing of `pacda fit`. Without a `test` file, models are scored on the target's labels."""
    given, samples = samples, with_groups(samples)
    marks = holdout.marks(samples.problem, originals) if holdout else None
    scored = announced(samples.schema.read(test, decimal)) if test else samples.target
    known, y = _scored_labels(scored, samples.schema, samples.classes, one_against_rest)
    tables = [*samples.problem.parts, scored.take(known)]

    if all(table.matrix is not None for table in tables):
        # A sparse format's rows are features already, as the paper's files are.
        shape = SparseScaling.spanning(tables)
        problem = samples.problem.mapped(lambda table: canonical(shape.resized(table))).pooled()
        X_scored, is_fitted, encoder = canonical(shape.resized(tables[-1])), False, None
    else:
        # Even which columns to leave out is decided without the held-out rows.
        shown = samples if marks is None else with_groups(_without(given._replace(group=samples.group), marks))
        encoder = fit_encoder(shown, free_text=free_text)
        problem = encoder.encoded(samples.problem)
        X_scored = problem.parts[-1] if tables[-1] is samples.target else encoder.encode(tables[-1])
        is_fitted = not (free_text.encoder_only and all(isinstance(each, Embedding) for each in encoder.features))
    scored_on, fitted = "test" if test else "target", "preprocessing" if is_fitted else None
    checksums = {"encoder": free_text.encoder.revision} if free_text.encoder else {}
    checksums |= {"precision": BFLOAT16} if free_text.encoder and free_text.encoder.allows_bfloat16 else {}
    groups = groups_in(tables[-1], samples.schema, samples.group)
    task = Task(problem, Labelled(X_scored, y), scored_on, checksums, fitted, samples.classes.names, samples, groups)
    task = replace(task, encoder=encoder)
    if marks is None:
        return task
    if originals is None:
        # Only the features show the copies, whose identifiers may differ. If the split parts any, it is made again.
        originals = originals_in(problem)
        if (marks[originals] != marks).any():
            return task_of_samples(given, test, decimal, free_text, one_against_rest, holdout, originals)
    return replace(task.holding_out(marks, originals), fitted_features=None)


def _without(samples: Samples, marks: np.ndarray) -> Samples:
    """The samples without their marked rows."""
    problem = samples.problem
    by_table = np.split(marks, np.cumsum(list(map(len, problem.parts)))[:-1])
    tables = tuple(table.take(np.flatnonzero(~own)) for table, own in zip(problem.parts, by_table, strict=True))
    return samples._replace(problem=Problem(tables, problem.y[~marks[problem.source]], problem.domains[~marks]))


def _scored_labels(
    table: Table, schema: Schema, classes: Classes, one_against_rest: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, and their classes."""
    position = schema.match(table).get(schema.label or 0)
    if position is None or table.is_empty(position):
        raise UserError(f"{table.origin}: there are no labels to score on; give a labelled `test` file")
    y = classes.codes(table, position)
    if len(new := np.flatnonzero(y == len(classes.names))) and not one_against_rest:
        label, known = table.texts(position)[new[0]], ", ".join(classes.names[:10])
        raise UserError(f"{table.where(int(new[0]))}: the source has no label {label!r}, only {known}")
    if (y < 0).any():
        logger.info("%s: %d of %d rows have no label, and are not scored.", table.origin, (y < 0).sum(), len(y))
    if len(set(y[y >= 0])) == 1 < len(y):
        logger.warning("%s has one label throughout. If that is a placeholder, the errors mean nothing.", table.origin)
    return np.flatnonzero(y >= 0), y[y >= 0]


def stem(name: str) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", name)).stem


def _with_positive(task: Task, name: str) -> Task:
    """A binary task: the named class becomes class 1, and all others class 0."""
    others, keys = list(task.classes), list(map(category, task.classes))
    if category(name) not in keys:
        raise UserError(f"positive: {unknown('class', name, task.classes)}")
    positive = others.pop(code := keys.index(category(name)))
    return replace(
        task,
        problem=replace(task.problem, y=(task.problem.y == code).astype(np.int64)),
        held_out=task.held_out and replace(task.held_out, y=(task.held_out.y == code).astype(np.int64)),
        evaluation=task.evaluation._replace(y=(task.evaluation.y == code).astype(np.int64)),
        classes=[others[0] if len(others) == 1 else f"not {positive}", positive],
    )


class FunctionTask(TaskFamily):
    """One row. The function's parameters are the task's keys, except that `seed` comes from the run."""

    function: ClassVar[Callable[..., object]]

    def row_facts(self, row: str) -> RowFacts:
        facts = super().row_facts(row)
        return facts._replace(is_drawn=facts.is_drawn or "seed" in _parameters(type(self).function))

    def recorded(self) -> dict[str, object]:
        return self.model_dump(mode="json", exclude_unset=True)  # a default may be any object

    def rows(self) -> list[str]:
        return [self.name.rpartition(".")[2]]

    def load(self, row: str, seed: int, locations: DataLocations) -> Task:
        function = type(self).function
        given = {name: getattr(self, name.lower(), seed) for name in _parameters(function)}
        try:
            match function(**given):
                case Task() as task:
                    return task
                case (X, y, X_target, y_target):
                    return _task_of_arrays(X, column_or_1d(y), X_target, column_or_1d(y_target), self.holdout_at(seed))
            raise UserError("it must return X_source, y_source, X_target, y_target")
        except (Exception, SystemExit) as error:
            raise UserError(f"{self.name}: {error if isinstance(error, UserError) else describe(error)}") from None


def imported_kind(path: str, location: Location) -> type[TaskFamily]:
    """The `TaskFamily` at an import path, or a new one whose keys are the parameters of the function there."""
    try:
        found = pkgutil.resolve_name(path)
        if inspect.isclass(found) and issubclass(found, TaskFamily):
            if inspect.isabstract(found):
                raise TypeError("a TaskFamily must define `rows` and `load`")
            return found
        parameters = _parameters(found)
    except (Exception, SystemExit) as error:
        raise SettingError(location, f"cannot use {path} as a task: {describe(error)}") from None
    fields = {
        name.lower(): (p.annotation if _is_scalar(p.annotation) else object, ... if p.default is p.empty else p.default)
        for name, p in parameters.items()
        if name != "seed"
    }
    if taken := fields.keys() & {*dir(FunctionTask), *FunctionTask.model_fields, "function"} - {"n_samples"}:
        raise SettingError(location, f"every task has its own `{min(taken)}`; rename that parameter of {path}")
    kind = create_model("FunctionTask", __base__=FunctionTask, **fields)  # type: ignore[call-overload]
    kind.function, kind.generated = found, "n_samples" in parameters
    return kind


def _parameters(function: Callable[..., object]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters
    return {name: p for name, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _task_of_arrays(X: Rows, y: np.ndarray, X_target: Rows, y_target: np.ndarray, holdout: Holdout | None) -> Task:
    """DataFrames get the preprocessing of `pacda fit`, and matrices are features already."""
    for role, rows, labels in (("source", X, y), ("target", X_target, y_target)):
        if n_rows(rows) != len(labels):
            raise UserError(f"the {role} has {n_rows(rows):,} rows and {len(labels):,} labels")
    order = shuffled(len(y_target))
    if isinstance(X, pd.DataFrame):
        samples = read_samples([_labelled_table(X, y)], _labelled_table(X_target, y_target).take(order), _LABEL)
        return task_of_samples(samples, holdout=holdout)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2 or not np.isin(y_target, classes).all():
        raise UserError("the source must have two classes or more, and all of the target's among them")
    source, target = (check_array(rows, accept_sparse="csr", dtype=float) for rows in (X, X_target))
    if source.shape[1] != target.shape[1]:
        raise UserError(f"the source has {source.shape[1]} features, and the target {target.shape[1]}")
    if sparse.issparse(source) or sparse.issparse(target):
        source, target = canonical(sparse.csr_array(source)), canonical(sparse.csr_array(target))
    scored = Labelled(target, np.searchsorted(classes, y_target)).take(order)
    return Task(Problem.of(source, codes, scored.X), scored, "target", classes=list(map(str, classes)))


def _labelled_table(X: Rows, y: np.ndarray) -> Table:
    table = as_table(X)
    columns = [*table.columns, text_column(map(as_text, y))]
    return replace(table, names=[*table.names, _LABEL], columns=columns, has_header=True)


def _is_scalar(annotation: object) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return all(map(_is_scalar, arguments[:1] if origin is Annotated else arguments))
    return origin is Literal or annotation in (*_SCALARS, NoneType)


def takes_one_value(field: FieldInfo) -> bool:
    """Whether a list for this key means a sweep."""
    return isinstance(field.default, _SCALARS) if field.annotation is object else _is_scalar(field.annotation)
