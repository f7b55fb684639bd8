"""Blitzer's original reviews: as text, with the preprocessing of `pacda fit`, or as term counts, with the paper's."""

import hashlib
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import Binarizer

from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.core.rows import canonical
from pacda.io.files import checksum, read_lines
from pacda.io.samples import read_samples
from pacda.io.table import Table, text_column
from pacda.tasks.public import ReviewPairs
from pacda.tasks.task import Labelled, Task
from pacda.tasks.user_files import TextTask, task_of_samples

_LABEL = "#label#"
_MOST_DIGITS = 15  # a float holds such a count exactly
_CLASSES = {"negative": 0, "positive": 1}
_FILES = ("{domain}/negative.review", "{domain}/positive.review")


class AmazonText(ReviewPairs, TextTask):
    """The reviews as raw text."""

    dataset, domain_files = "amazon_text", _FILES
    folds_by_row, pools_sources = False, True

    def load_pair(self, paths: list[Path], n_sources: int) -> Task:
        *sources, target = (reviews(paths[k : k + 2]) for k in range(0, len(paths), 2))
        task = task_of_samples(read_samples(sources, target, "label", ["text"]), free_text=self.free_text)
        return replace(task, checksums=_checksums(paths) | task.checksums)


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


class Review(NamedTuple):
    counts: dict[str, int]
    label: int


def read_reviews(path: Path) -> list[Review]:
    """Lines of the form `term:count … #label#:positive`."""
    reviews = []
    for number, line in enumerate(read_lines(path), start=1):
        counts: Counter[str] = Counter()
        label = None
        # Only ASCII blanks separate terms, which may themselves hold a no-break space.
        for word in filter(None, line.replace("\t", " ").split(" ")):
            term, _, value = word.rpartition(":")
            if term.lower() == _LABEL:
                label = _CLASSES.get(value.lower())
            elif term and value.isdecimal() and len(value) <= _MOST_DIGITS:
                counts[term] += int(value)
            else:
                raise UserError(f"{path}, line {number}: expected term:count, not {word[:40]!r}")
        if label is not None:
            reviews.append(Review(counts, label))
        elif line.strip():
            raise UserError(f"{path}, line {number}: expected {_LABEL}:positive or {_LABEL}:negative")
    if not reviews:
        raise UserError(f"{path}: the file has no reviews")
    return reviews


class ProcessedACL(ReviewPairs):
    """The terms that occur `min_count` times or more in the pair's two training samples, as tf-idf.

    With every term kept and `binary` weights, no row's features depend on another's, as a bound requires.
    """

    min_count: int = Field(default=10, ge=1)
    weighting: Literal["tfidf", "binary"] = "tfidf"
    dataset, domain_files = "processed_acl", _FILES
    test_files = ("{target}/unlabeled.review",)  # it has labels, despite its name

    def load_pair(self, paths: list[Path], n_sources: int) -> Task:
        parts = list(map(read_reviews, paths))
        # Rows are sorted by content. In the files' order, a target row's position would give its label away.
        source, target, test = (
            sorted((review for part in group for review in part), key=_content)
            for group in (parts[:2], parts[2:4], parts[4:])
        )
        vectorizer = DictVectorizer()
        counts = vectorizer.fit_transform(review.counts for review in source + target)
        frequent = np.asarray(counts.sum(axis=0)).ravel() >= self.min_count
        if not frequent.any():
            raise UserError(f"no term occurs {self.min_count} times in this pair; lower `min_count`")
        weighting = (TfidfTransformer() if self.weighting == "tfidf" else Binarizer()).fit(counts[:, frequent])

        def labelled(reviews: list[Review]) -> Labelled:
            X = weighting.transform(vectorizer.transform(review.counts for review in reviews)[:, frequent])
            return Labelled(canonical(X), np.array([review.label for review in reviews], dtype=np.int64))

        hidden = labelled(target)
        fitted = " and ".join(["vocabulary"] * (self.min_count > 1) + ["tf-idf"] * (self.weighting == "tfidf"))
        evaluation, scored_on = (labelled(test), "test") if test else (hidden, "target")
        return Task(Problem.of(*labelled(source), hidden.X), evaluation, scored_on, _checksums(paths), fitted or None)


def _content(review: Review) -> bytes:
    return hashlib.sha256(repr(sorted(review.counts.items())).encode()).digest()


def _checksums(paths: list[Path]) -> dict[str, str]:
    return {"/".join(path.parts[-2:]): checksum(path) for path in paths}
