"""A task with a list in place of a single value, which gives a row for each."""

import math
from itertools import product
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import PrivateAttr
from pydantic.fields import FieldInfo

from pacda.core.settings import Location, SettingError
from pacda.io.cells import show_number
from pacda.tasks.composite import Composite, Parts
from pacda.tasks.shelf import Shelf
from pacda.tasks.task import TaskFamily

_SCALARS = (int, float, str, bool)
_MOST_COMBINATIONS = 10_000


class Sweep(Composite):
    _families: list[TaskFamily] = PrivateAttr()
    _lists: dict[str, list[object]] = PrivateAttr()

    def find_parts(self) -> Parts:
        # One pair's rows stay together, as the points of one curve.
        rows = dict.fromkeys(row for family in self._families for row in family.rows())
        owners = [(family, set(family.rows())) for family in self._families]
        return {self._name(family, row): (family, row) for row in rows for family, own in owners if row in own}

    def seed_name(self, row: str) -> str:
        family, own_row = self.parts[row]
        return family.seed_name(own_row)  # so a row is the very task that its value alone would give

    def swept(self, row: str) -> dict[str, float | str]:
        return super().swept(row) | self._values(self.parts[row][0])

    def recorded(self) -> dict[str, object]:
        return {**self._families[0].recorded(), **self._lists}

    def _values(self, family: TaskFamily) -> dict[str, float | str]:
        values = {key: getattr(family, key) for key in self._lists}
        return {key: value if type(value) in (int, float) else str(value) for key, value in values.items()}

    def _name(self, family: TaskFamily, row: str) -> str:
        shown = {key: v if isinstance(v, str) else show_number(v) for key, v in self._values(family).items()}
        return ", ".join([row, *(f"{key}={value}" for key, value in shown.items())])


def swept_family(kind: type[TaskFamily], settings: dict[str, object], location: Location, shelf: Shelf) -> TaskFamily:
    """A `Sweep` over every combination of the lists that are given for single values, or else a plain `kind`."""
    lists = {
        key: values
        for key, values in settings.items()
        if isinstance(values, list) and values and key in kind.model_fields and _takes_one(kind.model_fields[key])
    }
    if not lists:
        return kind.of(settings, location, shelf)
    if (count := math.prod(map(len, lists.values()))) > _MOST_COMBINATIONS:
        raise SettingError(location, f"{count:,} combinations are more than the limit of {_MOST_COMBINATIONS:,}")
    changes = [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]
    sweep = Sweep(name=str(settings["name"]))
    sweep._families = [kind.of(settings | change, location, shelf) for change in changes]
    sweep._lists, sweep._shelf = lists, shelf
    return sweep


def is_scalar(annotation: object) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return all(map(is_scalar, arguments[:1] if origin is Annotated else arguments))
    return origin is Literal or annotation in (*_SCALARS, NoneType)


def _takes_one(field: FieldInfo) -> bool:
    return isinstance(field.default, _SCALARS) if field.annotation is object else is_scalar(field.annotation)
