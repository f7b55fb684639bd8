"""Blitzer's reviews as they were written, with the preprocessing of `pacda fit`."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from pacda.core.errors import UserError
from pacda.io.files import checksum
from pacda.io.samples import read_samples
from pacda.io.table import Table, text_column
from pacda.tasks.amazon import ReviewPairs
from pacda.tasks.store import DataFile, catalogue
from pacda.tasks.task import Task
from pacda.tasks.user_files import TextTask, task_of_samples


class AmazonText(ReviewPairs, TextTask):
    has_test_files = False
    folds_by_row = False
    pools_sources = True

    def pair_files(self, source: str, target: str) -> list[DataFile]:
        files, domains = catalogue()["amazon_text"].files, (*self.sources(source, target), target)
        return [files[f"{domain}/{label}.review"] for domain in domains for label in ("negative", "positive")]

    def load_pair(self, paths: list[Path], n_sources: int) -> Task:
        *sources, target = (reviews(paths[k : k + 2]) for k in range(0, len(paths), 2))
        task = task_of_samples(read_samples(sources, target, "label", ["text"]), free_text=self.free_text)
        checksums = {"/".join(path.parts[-2:]): checksum(path) for path in paths}
        return replace(task, checksums=checksums | task.checksums)


def reviews(paths: list[Path]) -> Table:
    """Each file's name is the label of its reviews. Their other fields name people, and are not read."""
    found = []
    for path in paths:
        if not (texts := re.findall(r"(?s)<review_text>(.*?)</review_text>", path.read_text("latin-1"))):
            raise UserError(f"{path}: the file has no review between <review_text> tags")
        found += [(text.strip(), path.stem) for text in texts]
    # In the files' order, a row's position would give its label away.
    found.sort(key=lambda review: hashlib.sha256(review[0].encode()).digest())
    columns = list(map(text_column, zip(*found, strict=True)))
    return Table(str(paths[0].parent), ["text", "label"], columns, np.arange(1, len(found) + 1))
