"""Columns of free text, in any script."""

import re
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
_KNOWN_SHARE = 0.6  # characters are added if less of the target's text is in words that the source has
_UNSPACED = {r"[\u3040-\u30ff\u3400-\u9fff]": 2, r"[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]": 4}
"""About the length of a word: in Chinese and Japanese, and in Thai, Lao, Tibetan, Burmese and Khmer."""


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
        for unit in [WORDS] if _share_in_known_words(source, target) >= _KNOWN_SHARE else [WORDS, CHARACTERS]:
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
        return [(f"{column}: {repr(term) if self.unit == CHARACTERS else term}", Kind.TERM) for term in self.terms]

    @property
    def order(self) -> tuple[object, ...]:
        return 2, self.terms


def words_of(text: str) -> list[str]:
    """A text's different words and symbols. In a script without spaces, every few characters in a row count as one."""
    found = []
    for word in _word_pattern().findall(_documents([text])[0]):
        size = next((size for script, size in _UNSPACED.items() if re.search(script, word)), len(word))
        found += [word[k : k + size] for k in range(max(len(word) - size, 0) + 1)]
    return list(dict.fromkeys(found))


def without_word(text: str, word: str | None) -> str:
    if word is None:
        return text
    if any(re.search(script, word) for script in _UNSPACED):
        return plain(text).replace(word, " ")
    return _word_pattern().sub(lambda found: " " if found[0] == word else found[0], plain(text))


@cache
def _word_pattern() -> re.Pattern[str]:
    return re.compile(_options(WORDS)["token_pattern"] + r"|[!?$€£\u2600-\u27bf\U0001f300-\U0001faff]")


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
