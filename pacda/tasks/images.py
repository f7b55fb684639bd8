"""Pairs of domains from a folder of images, laid out as FOLDER/domain/class/file, as PACS and Office-Home are."""

import hashlib
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import Field

from pacda.core.errors import UserError
from pacda.core.settings import OneOrMore
from pacda.encoding.embedding import FreeText
from pacda.encoding.pretrained import IMAGE_ENCODER
from pacda.io.files import expand_home
from pacda.io.images import LABEL, PATH, contents, is_hidden, read_folder
from pacda.io.samples import read_samples
from pacda.io.table import Table
from pacda.tasks.domains import Pairs
from pacda.tasks.task import DataLocations, Task, TaskFamily
from pacda.tasks.user_files import by_role, task_of_samples


class Images(TaskFamily):
    """The task `images`, whose keys docs/images.md describes."""

    folder: str
    domains: OneOrMore[str] | None = None
    pairs: OneOrMore[str] = Field(default=["all"])
    encoder: str = IMAGE_ENCODER
    max_rows: int | None = Field(default=None, ge=2)

    def rows(self) -> list[str]:
        pairs = self._pairs
        try:
            return pairs.choose(self.pairs)
        except UserError as error:
            raise self.mistake(str(error), "pairs") from None

    def load(self, row: str, seed: int, locations: DataLocations) -> Task:
        random = np.random.default_rng([seed, 3])
        places = [self._root, *(folder / expand_home(self.folder) for folder in locations.store.folders)]
        if not (root := next(filter(Path.is_dir, places), None)):
            raise UserError(f"there is no folder {self.folder} in {locations.folder}, nor in --data-dir or $PACDA_DATA")
        *sources, target = tables = [self._domain(root / name, random) for name in self._pairs.members[row]]
        samples = read_samples(sources, target, LABEL, images=[PATH])
        encoding = FreeText.of(self.encoder, base=self._tables.folder, for_images=True)
        task = task_of_samples(samples, free_text=encoding, holdout=self.holdout_at(seed))
        return replace(task, checksums=by_role(map(_checksum, tables), len(sources)) | task.checksums)

    def _domain(self, folder: Path, random: np.random.Generator) -> Table:
        table = read_folder(folder, PATH, LABEL)
        return table.take(np.sort(random.permutation(len(table))[: self.max_rows]))

    @property
    def _root(self) -> Path:
        return self._tables.folder / expand_home(self.folder)

    @cached_property
    def _pairs(self) -> Pairs:
        found = sorted(path.name for path in self._root.glob("*") if path.is_dir() and not is_hidden(path.name))
        if len(names := list(dict.fromkeys(self.domains or found))) < 2:
            raise self.mistake(f"{self._root} needs a subfolder for each of two or more domains", "folder")
        return Pairs(names)


def _checksum(table: Table) -> str:
    """Of a domain's images with their labels, whatever their names."""
    rows = sorted(zip(contents(table.columns[0]), table.columns[1], strict=True))
    return hashlib.sha256(repr(rows).encode()).hexdigest()
