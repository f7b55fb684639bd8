"""Which columns and words pushed each prediction most.

A push is how much the score for the predicted class falls when a column is given its average value, or a word is
taken out. This is occlusion. It needs only the model's scores, so it works for any learner.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, zip_longest

import numpy as np
from scipy import sparse

from pacda.core.rows import canonical, dense
from pacda.core.types import Matrix
from pacda.encoding.embedding import Embedding
from pacda.encoding.encoder import Feature
from pacda.encoding.text import Text, without_word, words_of
from pacda.io.table import Table, text_column
from pacda.model.model import Model

_SPARE_WORDS = 5
_LEAST_PUSH = 1e-6
Occlusion = tuple[Sequence[str | None], sparse.csr_array]
"""For each row, the name of what is taken out, if anything is, and the change that this makes in its features."""
Placed = list[tuple[Feature, slice]]
"""A column's encodings, and where the features of each lie."""


def explain(model: Model, table: Table, predicted: np.ndarray, n_reasons: int) -> list[list[tuple[str, float]]]:
    """For each row, up to `n_reasons` names with their push towards its `predicted` class, the strongest first."""
    occlusions = _Occlusions(model, table, predicted, n_reasons + _SPARE_WORDS)
    reasons: list[dict[str, float]] = [{} for _ in predicted]
    for names, change in occlusions:
        for found, name, push in zip(reasons, names, occlusions.pushes(change).tolist(), strict=True):
            if name and push > _LEAST_PUSH:
                found[name] = push
    return [sorted(found.items(), key=lambda reason: -reason[1])[:n_reasons] for found in reasons]


class _Occlusions:
    """The occlusions to try, each on all rows at once. For speed, only the words that weigh most alone are tried."""

    def __init__(self, model: Model, table: Table, predicted: np.ndarray, n_words: int) -> None:
        self.model, self.table, self.predicted, self.n_words = model, table, predicted, n_words
        self.X = model.inputs(table)
        self.usual = self._scores(self.X)
        self.rival = np.where(np.eye(self.usual.shape[1], dtype=bool)[predicted], -np.inf, self.usual).argmax(axis=1)

    def pushes(self, change: sparse.csr_array) -> np.ndarray:
        fall, rows = self.usual - self._scores(self.X + change), np.arange(len(self.table))
        return fall[rows, self.predicted] - fall[rows, self.rival]

    def __iter__(self) -> Iterator[Occlusion]:
        if (encoder := self.model.encoder).matrix:
            yield from self._of_matrix()
            return
        ends, columns = np.cumsum([0, *(len(each.outputs("")) for each in encoder.features)]), dict[int, Placed]()
        for feature, (start, stop) in zip(encoder.features, pairwise(ends), strict=True):
            columns.setdefault(feature.position, []).append((feature, slice(start, stop)))
        positions = encoder.schema.match(self.table)
        for own, placed in columns.items():
            name, cells = encoder.schema.names[own], self.table.texts(positions[own])
            if terms := [each for each in placed if isinstance(each[0], Text)]:
                yield from self._of_text(name, cells, terms)
            for feature, place in placed:
                if not isinstance(feature, Text):
                    now = self.X[:, place]
                    change = average - dense(now) if (average := feature.average()).any() else -now
                    values = (f"= {cell.strip() or 'missing'}" for cell in cells)
                    is_whole = isinstance(feature, Embedding)
                    yield [f"{name} {'as a whole' if is_whole else value}" for value in values], self._at(place, change)

    def _of_text(self, name: str, texts: list[str], placed: Placed) -> Iterator[Occlusion]:
        def encoded(cells: Sequence[str]) -> sparse.csr_array:
            table = Table("", [name], [text_column(cells)], np.arange(len(cells)))
            return sum(self._at(place, feature.encode(table, 0)) for feature, place in placed)

        words = list(map(words_of, texts))
        known = {word: k for k, word in enumerate(dict.fromkeys(chain(*words)))}
        effects, now = self._effects(encoded(["", *known])), encoded(texts)
        weighed = (self._likeliest(row, effects[[known[word] for word in own]]) for row, own in enumerate(words))
        for chosen in zip_longest(*([own[k] for k in order] for own, order in zip(words, weighed, strict=True))):
            yield [word and f"{name}: {word}" for word in chosen], encoded(list(map(without_word, texts, chosen))) - now

    def _of_matrix(self) -> Iterator[Occlusion]:
        X, name = canonical(self.X), self.model.encoder.feature_name
        used, places = np.unique(X.indices, return_inverse=True)
        alone = sparse.csr_array((np.ones(len(used)), used, np.r_[0, 0 : len(used) + 1]), (len(used) + 1, X.shape[1]))
        effects = self._effects(alone)[places] * X.data[:, None]
        orders = (a + self._likeliest(row, effects[a:b]) for row, (a, b) in enumerate(pairwise(X.indptr)))
        for chosen in zip_longest(*orders):
            change, entries = X * 0, [k for k in chosen if k is not None]
            change.data[entries] = -X.data[entries]
            yield [None if k is None else name(X.indices[k]) for k in chosen], change

    def _effects(self, alone: sparse.csr_array) -> np.ndarray:
        """How the scores of these rows differ from those of the first, which is empty."""
        return (scores := self._scores(alone))[1:] - scores[0]

    def _likeliest(self, row: int, effects: np.ndarray) -> np.ndarray:
        return np.argsort(effects[:, self.rival[row]] - effects[:, self.predicted[row]], kind="stable")[: self.n_words]

    def _at(self, place: slice, block: Matrix) -> sparse.csr_array:
        rows = canonical(block)
        return sparse.csr_array((rows.data, rows.indices + place.start, rows.indptr), (rows.shape[0], self.X.shape[1]))

    def _scores(self, X: Matrix) -> np.ndarray:
        found = self.model.estimator.decision_function(canonical(X) if sparse.issparse(self.X) else dense(X))
        return np.c_[np.zeros(len(found)), found] if found.ndim == 1 else found
