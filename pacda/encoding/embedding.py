"""Columns of free text or of images: a text's words, and a pretrained encoder's vectors."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pacda.core.errors import UserError
from pacda.core.problem import Kind
from pacda.core.stored import stored
from pacda.encoding.features import SPARSE_NORM
from pacda.encoding.pretrained import IMAGE_ENCODER, Pretrained
from pacda.encoding.text import Text
from pacda.io.cells import is_missing
from pacda.io.images import ImageCell
from pacda.io.table import Table

logger = logging.getLogger(__name__)


@stored("Embedding", "position encoder centre scale")
@dataclass(frozen=True)
class Embedding:
    """Vectors of unit length, centred on all domains together and scaled like the words. A missing cell is 0."""

    position: int
    encoder: Pretrained
    centre: np.ndarray
    scale: float

    @classmethod
    def fit(cls, position: int, cells: Sequence[str], encoder: Pretrained, centred: bool = True) -> list["Embedding"]:
        """The feature, or none if every cell is missing. Uncentred, it learns nothing, so a bound may use every row."""
        if not (documents := list(filter(None, _documents(cells, encoder)))):
            return []
        vectors = _vectors(encoder, documents, report_cached=True)
        if not centred:
            return [cls(position, encoder, np.zeros(vectors.shape[1]), 1.0)]
        return [cls(position, encoder, vectors.mean(axis=0), SPARSE_NORM / (np.sqrt(vectors.var(axis=0).sum()) or 1))]

    def encode(self, table: Table, position: int) -> np.ndarray:
        documents, X = _documents(table.texts(position), self.encoder), np.zeros((len(table), len(self.centre)))
        if not any(documents):
            return X
        vectors = _vectors(self.encoder, list(filter(None, documents)))
        if vectors.shape[1] != len(self.centre):
            raise UserError(f"the model does not match its encoder {self.encoder.name}; fit it again")
        X[list(map(bool, documents))] = self.scale * (vectors - self.centre)
        return X

    def outputs(self, column: str) -> list[tuple[str, Kind]]:
        return [(f"{column}: embedding {k}", Kind.EMBEDDING) for k in range(len(self.centre))]

    def average(self) -> np.ndarray:
        return np.zeros(len(self.centre))

    @property
    def order(self) -> tuple[object, ...]:
        return 4, self.centre.tolist()


def _documents(cells: Sequence[str], encoder: Pretrained) -> list[str]:
    """What the encoder and its cache are given, or '' for a missing cell. An image goes by its checksum."""
    if encoder.for_images:
        return [ImageCell(cell.content, cell.file) if isinstance(cell, ImageCell) else "" for cell in cells]
    # A text keeps its letter case, and loses any lone surrogate, which a tokeniser would refuse.
    return ["" if is_missing(text) else text.strip().encode(errors="replace").decode() for text in cells]


def _vectors(encoder: Pretrained, documents: list[str], report_cached: bool = False) -> np.ndarray:
    """A row for each document. Only those that the cache lacks are encoded."""
    found = encoder.cached(documents)
    if new := [text for text in dict.fromkeys(documents) if text not in found]:
        found |= encoder.encode(new)
    if reported := list(found) if report_cached else new:
        n_cut = sum(found[text].is_cut for text in reported)
        cut = {0: "none was", 1: "1 was"}.get(n_cut, f"{n_cut:,} were") + " cut short"
        why = ", being longer than it reads" if n_cut else ""
        remark = "" if encoder.for_images else f"; {cut}{why}"
        logger.info("Encoded %s distinct %s with %s%s.", f"{len(reported):,}", encoder.reads, encoder, remark)
    return np.array([found[text].vector for text in documents], float)


@dataclass(frozen=True)
class FreeText:
    """How free text is encoded: by its words, by a pretrained encoder, or by both.

    If the encoder is one for images, it encodes those, and a text has only its words.
    """

    encoder: Pretrained | None = None
    encoder_only: bool = False
    """No words, and the vectors as the encoder gives them, so that nothing is fitted on the texts."""

    @classmethod
    def of(
        cls, encoder: object, encoder_only: bool = False, base: Path = Path(), for_images: bool = False
    ) -> "FreeText":
        """From what a user gave. A folder may be relative to `base`."""
        if not isinstance(encoder, str | Path | None):
            raise UserError(f"encoder must be a model's name or its folder, not a {type(encoder).__name__}")
        name = IMAGE_ENCODER if encoder is None and for_images else encoder
        return cls(None if name is None else Pretrained.find(name, base, for_images), encoder_only)

    def fit(self, position: int, source: Sequence[str], target: Sequence[str]) -> list[Text | Embedding]:
        words = [] if self.encoder_only else Text.fit(position, source, target)
        if not self.encoder or self.encoder.for_images:
            return [*words]
        return [*words, *Embedding.fit(position, [*source, *target], self.encoder, centred=not self.encoder_only)]

    def fit_images(self, position: int, cells: Sequence[str]) -> list[Embedding]:
        if not self.encoder or not self.encoder.for_images:
            raise UserError("in a config, folders of images need the task `images`")
        return Embedding.fit(position, cells, self.encoder)


WORDS_ALONE = FreeText()
