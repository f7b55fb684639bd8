"""The task that an import path in a config stands for: a `TaskFamily`, or a function that returns the data."""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from types import NoneType, UnionType
from typing import Annotated, ClassVar, Literal, Union, get_args, get_origin

import numpy as np
import pandas as pd
from pydantic import create_model
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from pacda.core.errors import UserError, describe
from pacda.core.problem import Problem
from pacda.core.rows import canonical, n_rows
from pacda.core.settings import Location, SettingError
from pacda.core.types import Rows
from pacda.io.readers.in_memory import as_table
from pacda.io.readers.records import as_text
from pacda.io.samples import read_samples
from pacda.io.table import Table, text_column
from pacda.tasks.task import DataLocations, Labelled, Task, TaskFamily, shuffled
from pacda.tasks.user_files import task_of_samples

_LABEL = "(label)"
SCALARS = (int, float, str, bool)


class FunctionTask(TaskFamily):
    """One row. The function's parameters are the task's keys, except that `seed` comes from the run."""

    function: ClassVar[Callable[..., object]]
    seeded: ClassVar[bool] = False

    def is_drawn(self, row: str) -> bool:
        return self.seeded or super().is_drawn(row)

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
                    return _task_of(X, column_or_1d(y), X_target, column_or_1d(y_target))
            raise UserError("it must return X_source, y_source, X_target, y_target")
        except (Exception, SystemExit) as error:
            raise UserError(f"{self.name}: {error if isinstance(error, UserError) else describe(error)}") from None


def imported_kind(path: str, location: Location) -> type[TaskFamily]:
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
        name.lower(): (p.annotation if is_scalar(p.annotation) else object, ... if p.default is p.empty else p.default)
        for name, p in parameters.items()
        if name != "seed"
    }
    if taken := fields.keys() & {*dir(FunctionTask), *FunctionTask.model_fields, "function"} - {"n_samples"}:
        raise SettingError(location, f"every task has its own `{min(taken)}`; rename that parameter of {path}")
    kind = create_model("FunctionTask", __base__=FunctionTask, **fields)  # type: ignore[call-overload]
    kind.function, kind.generated = found, "n_samples" in parameters
    kind.seeded = "seed" in parameters
    return kind


def _parameters(function: Callable[..., object]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters
    return {name: p for name, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _task_of(X: Rows, y: np.ndarray, X_target: Rows, y_target: np.ndarray) -> Task:
    """DataFrames get the preprocessing of `pacda fit`, and matrices are features already."""
    for role, rows, labels in (("source", X, y), ("target", X_target, y_target)):
        if n_rows(rows) != len(labels):
            raise UserError(f"the {role} has {n_rows(rows):,} rows and {len(labels):,} labels")
    order = shuffled(len(y_target))
    if isinstance(X, pd.DataFrame):
        return task_of_samples(read_samples([_table(X, y)], _table(X_target, y_target).take(order), _LABEL))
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


def _table(X: Rows, y: np.ndarray) -> Table:
    table = as_table(X)
    columns = [*table.columns, text_column(map(as_text, y))]
    return replace(table, names=[*table.names, _LABEL], columns=columns, has_header=True)


def is_scalar(annotation: object) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return all(map(is_scalar, arguments[:1] if origin is Annotated else arguments))
    return origin is Literal or annotation in (*SCALARS, NoneType)
