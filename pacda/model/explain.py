"""Which columns and words pushed each prediction most.

A push is how much the score for the predicted class falls when a column is given its average value, or a word is
taken out. That needs only the model's scores, so it works for any learner.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from scipy import sparse

from pacda.core.rows import canonical, dense
from pacda.encoding.embedding import Embedding
from pacda.encoding.text import Text
from pacda.io.table import Table
from pacda.model.model import Model

_SPARE_WORDS = 5


def explain(model: Model, table: Table, predicted: np.ndarray, n_reasons: int) -> list[list[tuple[str, float]]]:
    """For each row, up to `n_reasons` names with their push towards its `predicted` class, the strongest first."""
    encoded, rows = model.transform(table), np.arange(len(table))
    X, encoder = canonical(encoded), model.encoder

    def scores(changed: sparse.csr_array) -> np.ndarray:
        found = model.estimator.decision_function(dense(changed) if isinstance(encoded, np.ndarray) else changed)
        return np.c_[np.zeros(len(found)), found] if found.ndim == 1 else found

    usual = scores(X)
    rival = np.where(np.eye(usual.shape[1], dtype=bool)[predicted], -np.inf, usual).argmax(axis=1)

    def push(change: sparse.csr_array) -> np.ndarray:
        fall = usual - scores(canonical(X + change))
        return fall[rows, predicted] - fall[rows, rival]

    names, pushes, is_word = [], [], np.ones(X.shape[1], bool)
    outputs = [feature.outputs(encoder.schema.names[feature.position]) for feature in encoder.features]
    for feature, (start, stop) in zip(encoder.features, pairwise(np.cumsum([0, *map(len, outputs)])), strict=True):
        if not isinstance(feature, Text):
            is_word[start:stop] = False
            change = (
                canonical(feature.average() - X[:, start:stop].toarray())
                if feature.average().any()
                else -X[:, start:stop]
            )
            pushes.append(push(sparse.csr_array((change.data, change.indices + start, change.indptr), X.shape)))
            if isinstance(feature, Embedding):
                names.append([f"{encoder.schema.names[feature.position]} as a whole"] * len(table))
                continue
            cells = table.texts(encoder.schema.match(table)[feature.position])
            names.append([f"{encoder.schema.names[feature.position]} = {cell.strip() or 'missing'}" for cell in cells])

    words = [name for made in outputs for name, _ in made]
    for change in _likeliest_words(X, is_word, scores, predicted, rival, n_reasons + _SPARE_WORDS):
        pushes.append(push(change) * (np.diff(change.indptr) > 0))
        features = np.r_[change.indices, 0][change.indptr[:-1]].tolist()
        names.append([words[k] if words else encoder.feature_name(k) for k in features])

    reasons = []
    for row, found in enumerate(np.transpose(pushes).reshape(len(table), -1)):
        strongest: dict[str, float] = {}
        for k in np.argsort(-found, kind="stable"):
            if found[k] > 1e-9:
                strongest.setdefault(names[k][row], float(found[k]))
        reasons.append(list(strongest.items())[:n_reasons])
    return reasons


def _likeliest_words(
    X: sparse.csr_array,
    is_word: np.ndarray,
    scores: Callable[[sparse.csr_array], np.ndarray],
    predicted: np.ndarray,
    rival: np.ndarray,
    n_words: int,
) -> Iterator[sparse.csr_array]:
    """Changes that each take one word out of every row. Trying all would be slow, so words are ranked on their own."""
    entries = X.tocoo()
    row, feature, value = (part[is_word[entries.col]] for part in (entries.row, entries.col, entries.data))
    if not len(row):
        return
    used, places = np.unique(feature, return_inverse=True)
    alone = scores(sparse.csr_array((np.ones(len(used)), (np.arange(len(used)), used)), (len(used) + 1, X.shape[1])))
    effects = alone[:-1] - alone[-1]  # the last row is empty
    order = np.lexsort((value * (effects[places, rival[row]] - effects[places, predicted[row]]), row))
    ranks = np.arange(len(row)) - np.searchsorted(row[order], row[order])
    for rank in range(min(n_words, ranks.max() + 1)):
        chosen = order[ranks == rank]
        yield sparse.csr_array((-value[chosen], (row[chosen], feature[chosen])), X.shape)
