"""The formats of `pacda table`. Each is a module here with `render(tables) -> str`."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pacda.reporting.table import Table

FORMATS = ("text", "markdown", "latex", "csv", "json", "tidy")


def render(tables: Sequence["Table"], name: str) -> str:
    return import_module(f"{__name__}.{name}").render(tables)
