"""The tables that a config's tasks share, so that each file is read once."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pacda.io.files import checksum
from pacda.io.readers import read_table
from pacda.io.samples import announced
from pacda.io.table import Table


class Shelf:
    def __init__(self, folder: Path = Path()) -> None:
        self.folder = folder
        """What the user's paths are relative to."""
        self._read: dict[tuple[object, ...], tuple[Table, str]] = {}

    def read(self, path: Path, names: Sequence[str] | None, decimal: str | None) -> tuple[Table, str]:
        """What `read_table` gives, and the file's checksum."""
        key = path.resolve(), names if names is None else tuple(names), decimal
        if key not in self._read:
            table = announced(read_table(path, names, decimal))
            self._read[key] = replace(_compact(table), notices=()), checksum(path)
        return self._read[key]

    def clear(self) -> None:
        self._read.clear()


def _compact(table: Table) -> Table:
    """With one string for all equal cells of a column, since a whole benchmark's files are held at once."""
    if not table.separator:  # elsewhere, equal cells may differ in type
        return table
    return replace(table, columns=[cells[codes] for codes, cells in map(pd.factorize, table.columns)])
