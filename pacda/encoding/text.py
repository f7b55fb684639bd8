"""Columns of free text, in any script."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize

from pacda.core.problem import Kind
from pacda.core.stored import stored
from pacda.encoding.features import SPARSE_NORM
from pacda.io.cells import is_missing, plain
from pacda.io.table import Table

WORDS, CHARACTERS, LETTER_RUNS = "words", "characters", "letter runs"
"""What a term is made of. Models of version 1 have the last, which splits a word at a vowel sign, as in Hindi."""
_WORDS_SERVE = 0.6


@stored("Text", "position terms idf unit")
@dataclass(frozen=True)
class Text:
    """Sublinear tf-idf of the terms in two training texts or more: words and word pairs, or 1 to 4 characters."""

    position: int
    terms: list[str]
    idf: np.ndarray
    unit: str = WORDS

    @classmethod
    def fit(cls, position: int, source: Sequence[str], target: Sequence[str]) -> list["Text"]:
        """Words, and characters too where much of the target is in words that the source lacks.

        That happens in scripts without spaces, in languages with many forms of a word, and between related languages.
        """
        source, target, found = _documents(source), _documents(target), []
        for unit in [WORDS] if _share_in_known_words(source, target) >= _WORDS_SERVE else [WORDS, CHARACTERS]:
            try:
                vectorizer = TfidfVectorizer(min_df=2, **_options(unit)).fit([*source, *target])
            except ValueError:  # no two texts share a term
                continue
            found.append(cls(position, vectorizer.get_feature_names_out().tolist(), vectorizer.idf_, unit))
        return found

    @cached_property
    def _counter(self) -> CountVectorizer:
        return CountVectorizer(vocabulary=self.terms, dtype=float, **_options(self.unit))

    def encode(self, table: Table, position: int) -> sparse.csr_array:
        counts = self._counter.transform(_documents(table.texts(position)))
        counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
        return SPARSE_NORM * normalize(counts)

    def outputs(self, column: str) -> list[tuple[str, Kind]]:
        return [(f"{column}: {term.strip()}", Kind.TERM) for term in self.terms]

    @property
    def order(self) -> tuple[object, ...]:
        return 2, self.terms


def _documents(texts: Sequence[str]) -> list[str]:
    return ["" if is_missing(text) else plain(text) for text in texts]


@cache
def _options(unit: str) -> dict[str, Any]:
    if unit == CHARACTERS:
        return {"analyzer": "char_wb", "ngram_range": (1, 4), "lowercase": False}
    # Python's \w lacks the combining marks. Those of the living scripts come before the CJK blocks.
    marks = (character for character in map(chr, range(0x2000)) if unicodedata.category(character).startswith("M"))
    letters = {WORDS: rf"[\w{''.join(marks)}]+", LETTER_RUNS: r"\w+"}[unit]
    return {"token_pattern": letters, "ngram_range": (1, 2), "lowercase": False}


def _share_in_known_words(source: Sequence[str], target: Sequence[str]) -> float:
    """Of the letters of the target, the share that is in words which the source has."""
    split = CountVectorizer(**_options(WORDS)).build_tokenizer()
    known = {word for text in source for word in split(text)}
    lengths = np.array([(len(word), word in known) for text in target[:5000] for word in split(text)]).reshape(-1, 2)
    return float(lengths[:, 0] @ lengths[:, 1] / max(lengths[:, 0].sum(), 1))
