"""The user's columns that a model reads: their names, their features and their values."""

import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from scipy import sparse

from pacda.core.problem import Kind
from pacda.encoding.encoder import Encoder, Feature
from pacda.encoding.features import Category
from pacda.encoding.numbers import Date, Number
from pacda.evidence.summaries import Tokens, Values
from pacda.io.cells import is_missing
from pacda.io.table import Table

_WORD = re.compile(rf"[^\s{re.escape(string.punctuation)}‘’“”…–—¿¡«»。、，！？।\ufeff\u200b]+")


def column_names(encoder: Encoder) -> list[str]:
    """In a sparse format, mostly filled features each count as a column. Otherwise they are one column's words."""
    if not encoder.matrix:
        return [encoder.schema.names[position] for position in encoder.positions]
    if encoder.matrix.centre is None:
        return ["features"]
    return list(map(encoder.feature_name, range(encoder.matrix.width)))


def kinds_and_columns(encoder: Encoder, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's kind, and the number of its column in `column_names`."""
    if info := encoder.feature_info:
        columns = np.searchsorted(encoder.positions, [each.position for each in encoder.features])
        return info.kinds, np.repeat(columns, [len(each.outputs("")) for each in encoder.features])
    if encoder.matrix and encoder.matrix.centre is None:
        return np.full(n_features, Kind.TERM), np.zeros(n_features, int)
    return np.full(n_features, Kind.NUMBER), np.arange(n_features)


def column_values(encoder: Encoder, tables: Sequence[Table], words: bool = True) -> Iterator[Values]:
    """Each column's values, over all these tables. Without `words`, only a text's missing cells are counted."""
    if encoder.matrix:
        X = sparse.vstack(list(map(encoder.matrix.resized, tables)), format="csr")
        if encoder.matrix.centre is not None:
            yield from X.toarray().T
            return
        X.eliminate_zeros()
        counts = {encoder.feature_name(k): n for k, n in Counter(X.indices.tolist() if words else ()).items()}
        yield Tokens("entries", Counter(counts), X.shape[0], int(np.sum(np.diff(X.indptr) == 0)))
        return
    features, matches = {each.position: each for each in encoder.features}, list(map(encoder.schema.match, tables))
    for position in encoder.positions:
        places = [(table, at[position]) for table, at in zip(tables, matches, strict=True)]
        yield _values(features[position], places, words)


def _values(feature: Feature, places: list[tuple[Table, int]], words: bool) -> Values:
    if isinstance(feature, Number):
        values = np.concatenate([feature.read(*place) for place in places])
        return np.where(np.isin(values, feature.codes), np.nan, values)
    if isinstance(feature, Category):
        cells = [cell for table, at in places for cell in table.categories(at)]
        return Tokens("values", Counter(filter(None, cells)), len(cells), cells.count(""))
    if isinstance(feature, Date):  # a later batch is expected to have other days, but the same hours
        hours = np.concatenate([feature.read(*place).hour.to_numpy(float) for place in places])
        known = hours[~np.isnan(hours)] if "hour" in feature.cycles else []
        return Tokens("hours", Counter(f"{hour:.0f}:00" for hour in known), len(hours), int(np.isnan(hours).sum()))
    cells = [cell for table, at in places for cell in table.texts(at)]
    texts = [cell for cell in cells if len(cell.strip()) > 20 or not is_missing(cell)]
    found = (set(_WORD.findall(text.casefold())) for text in texts if words)
    return Tokens("words", Counter(chain.from_iterable(found)), len(cells), len(cells) - len(texts))
