"""The user's columns that a model reads, what it keeps of each, and how a batch's column differs from that."""

import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import bdtrc

from pacda.core.problem import Kind
from pacda.core.stored import stored
from pacda.encoding.embedding import Embedding
from pacda.encoding.encoder import Encoder, Feature
from pacda.encoding.features import Category
from pacda.encoding.numbers import Date, Number, unit_factor
from pacda.io.cells import is_missing
from pacda.io.table import Table

FEWEST_ROWS = 30
"""In a smaller batch, ranks and quantiles are mostly noise."""
_FEWEST_TO_SHOW = 5
"""A word or a category that fewer rows have could identify them, and is never named."""
_BROKEN, _BY_CHANCE = 0.25, 1e-4
"""A column is broken if this share of it has gone bad, at this level of significance."""
_MOST_COMPARED, _MOST_DRAWN, _MOST_NAMED = 100, 10, 5
NOT_COMPARED = "images are not compared, so their shift shows only in the estimate and the predictions"
_UNCHANGED = "it is much as in the source"
_WORD = re.compile(rf"[^\s{re.escape(string.punctuation)}‘’“”…–—¿¡«»。、，！？।\ufeff\u200b]+")


class Bar(NamedTuple):
    label: str
    source: float
    batch: float


class Difference(NamedTuple):
    shift: float
    """From 0 to 1: a distance between the two distributions, less what sampling alone would give."""
    finding: str
    fault: float
    """The share of the column that looks broken, or 0 if it has only moved."""
    bars: list[Bar]


class Tokens(NamedTuple):
    """A column of categories, words or sparse features: how many rows have each."""

    noun: str
    counts: Counter[str]
    n_rows: int
    n_missing: int


Values = np.ndarray | Tokens


@stored("NumberSummary", "edges counts median sizes n_sizes")
@dataclass(frozen=True)
class NumberSummary:
    edges: list[float]
    """The distinct deciles, with the least and the greatest value."""
    counts: list[int]
    """Below the first edge, up to each edge, above the last, and missing."""
    median: float
    sizes: list[float]
    n_sizes: int
    """Quantiles of the values other than 0, which a change of unit scales, and how many those values are."""

    def __post_init__(self) -> None:
        numbers = np.array([*self.edges, *self.sizes, self.median], float)
        if len(self.counts) != len(self.edges) + 3 or not self.edges or not np.isfinite(numbers).all():
            raise ValueError("a column's summary has the wrong bins")
        _check_counts(self.counts)
        _check_counts([self.n_sizes, 1])

    @classmethod
    def of(cls, values: np.ndarray) -> "NumberSummary":
        filled = values[~np.isnan(values)]
        deciles = _quantiles(filled, 10) or [0.0] * 11
        edges, nonzero = sorted(set(deciles)), filled[filled != 0]
        return cls(edges, _binned(values, edges).tolist(), deciles[5], _quantiles(nonzero, 20), len(nonzero))

    def compare(self, values: np.ndarray) -> Difference:
        ours, theirs, filled = np.array(self.counts), _binned(values, self.edges), values[~np.isnan(values)]
        edges = list(map(_number, self.edges))
        labels = [f"below {edges[0]}", edges[0], *(f"over {a}, to {b}" for a, b in pairwise(edges))]
        bars = _bars([*labels, f"above {edges[-1]}", "missing"], ours, theirs)
        missing = _missing(ours[-1], ours.sum(), theirs[-1], len(values))
        n, m = ours[:-1].sum(), len(filled)
        if missing.fault or not m or not n:
            return missing._replace(bars=bars)

        below = np.cumsum(ours[:-2]) / n, np.cumsum(theirs[:-2]) / m
        at = int(np.abs(below[0] - below[1]).argmax())  # Kolmogorov and Smirnov's distance
        shift = float(max(abs(below[0][at] - below[1][at]) - np.sqrt(1 / n + 1 / m), 0))
        n_outside = theirs[0] + theirs[-2]
        fault = _fault(2, n, n_outside, m)  # of n + 1 random values, two are the extremes
        if rescaled := self._rescaled(filled, fault):
            finding, fault = rescaled
        elif fault or not at or at == len(edges):
            finding = f"{n_outside / m:.0%} of its values lie outside the source's range, {edges[0]} to {edges[-1]}"
        elif (median := _number(_quantiles(filled, 2)[1])) != _number(self.median):
            finding = f"its median is {median}, against {_number(self.median)} in the source"
        else:
            finding = f"it is above {edges[at - 1]} in " + _against(1 - below[1][at], 1 - below[0][at])
        return _larger(Difference(shift, finding, fault, bars), missing)

    def _rescaled(self, filled: np.ndarray, outside: float) -> tuple[str, float] | None:
        """Any fault in the values other than 0, which may be too few to show in the whole column."""
        if not self.sizes or len(filled) < FEWEST_ROWS:
            return None
        if not len(nonzero := filled[filled != 0]):
            return (
                (f"it is 0 in every row, and the source's median is {_number(self.median)}", 1) if self.median else None
            )
        if len(nonzero) >= FEWEST_ROWS and (factor := unit_factor(np.array(self.sizes), nonzero)):
            size = f"{_number(float(f'{max(factor, 1 / factor):.2g}'))} times as {'large' if factor > 1 else 'small'}"
            return f"its values are about {size} as the source's, as if in another unit", 1
        low, high = self.sizes[0], self.sizes[-1]
        n_outside = int(np.sum((nonzero < low) | (nonzero > high)))
        if outside or not (fault := _fault(2, self.n_sizes, n_outside, len(nonzero))):
            return None
        span = f"{_number(low)} to {_number(high)}"
        return f"{n_outside / len(nonzero):.0%} of its values other than 0 lie outside the source's {span}", fault


@stored("TokenSummary", "counts n_tokens n_rows n_missing")
@dataclass(frozen=True)
class TokenSummary:
    counts: dict[str, int]
    """How many rows have each token, commonest first. A token of a single row is left out, and so counts as new."""
    n_tokens: int
    n_rows: int
    n_missing: int

    def __post_init__(self) -> None:
        if not all(isinstance(token, str) for token in self.counts):
            raise ValueError("a category is not a text")
        _check_counts([self.n_rows - self.n_missing, self.n_missing])
        _check_counts([*self.counts.values(), self.n_tokens - sum(self.counts.values()), 1])

    @classmethod
    def of(cls, values: Tokens) -> "TokenSummary":
        repeated = sorted(((t, n) for t, n in values.counts.items() if n > 1), key=lambda pair: (-pair[1], pair[0]))
        return cls(dict(repeated), values.counts.total(), values.n_rows, values.n_missing)

    def compare(self, values: Tokens) -> Difference:
        missing = _missing(self.n_missing, self.n_rows, values.n_missing, values.n_rows)
        if values.noun == "images" and missing.finding == _UNCHANGED:
            return missing._replace(finding=NOT_COMPARED)
        if missing.fault or not (m := values.counts.total()) or not (n := self.n_tokens):
            return missing
        new = sorted(values.counts.keys() - self.counts.keys(), key=lambda token: (-values.counts[token], token))
        # As in Good and Turing's estimate: a token that two rows have would be new to either of them.
        usual, n_new = n - sum(k for k in self.counts.values() if k > 2), sum(values.counts[token] for token in new)
        common = [token for token, k in self.counts.items() if k > 2][:_MOST_COMPARED]
        ours, theirs = (
            np.array([*(found := [counts[token] for token in common]), total - sum(found) - rest, rest])
            for counts, total, rest in ((self.counts, n, usual), (values.counts, m, n_new))
        )
        gaps, pooled = theirs / m - ours / n, (ours + theirs) / (n + m)
        noise = np.sqrt(pooled * (1 - pooled) * (1 / n + 1 / m)).sum()
        shift = float(max(np.abs(gaps).sum() - noise, 0) / 2)  # total variation

        fault, new = _fault(usual, n, n_new, m), [token for token in new if values.counts[token] >= _FEWEST_TO_SHOW]
        changed = [
            k
            for k in np.argsort(-np.abs(gaps[:-2]), kind="stable")
            if max(self.counts[common[k]], values.counts[common[k]]) >= _FEWEST_TO_SHOW
        ]
        if fault or not changed or gaps[-1] > abs(gaps[changed[0]]):
            finding = f"{n_new / m:.0%} of its {values.noun} are new, where {usual / n:.0%} is usual"
            finding += f": {', '.join(repr(token[:30]) for token in new[:_MOST_NAMED])}" * bool(new)
        else:
            token = common[changed[0]]
            shares = values.counts[token] / values.n_rows, self.counts[token] / self.n_rows
            finding = f"{token[:30]!r} is in {_against(*shares)}"

        drawn = [common[k] for k in sorted(changed[:_MOST_DRAWN])]
        bars = [
            Bar(token, self.counts.get(token, 0) / self.n_rows, values.counts[token] / values.n_rows)
            for token in drawn + new[:_MOST_NAMED]
        ]
        return _larger(Difference(shift, finding, fault, bars + missing.bars[1:]), missing)


def summary(values: Values) -> NumberSummary | TokenSummary:
    return TokenSummary.of(values) if isinstance(values, Tokens) else NumberSummary.of(values)


def _check_counts(counts: list[int]) -> None:
    if not all(type(count) is int and 0 <= count < 2**40 for count in counts) or not any(counts):
        raise ValueError("a column's summary has impossible counts")


def _quantiles(values: np.ndarray, n_steps: int) -> list[float]:
    return np.sort(values)[np.arange(n_steps + 1) * (len(values) - 1) // n_steps].tolist() if len(values) else []


def _binned(values: np.ndarray, edges: list[float]) -> np.ndarray:
    bins = np.searchsorted(edges, values) + (values >= edges[0])
    return np.bincount(np.where(np.isnan(values), len(edges) + 2, bins), minlength=len(edges) + 3)


def _bars(labels: list[str], ours: np.ndarray, theirs: np.ndarray) -> list[Bar]:
    shares = (ours / ours.sum()).tolist(), (theirs / theirs.sum()).tolist()
    return [bar for bar in map(Bar, labels, *shares) if bar.source or bar.batch]


def _fault(usual: int, n: int, found: int, m: int) -> float:
    """The share of a column that has gone bad, if large and significant: `found` of m, against `usual` of n."""
    rate = (usual + 1) / (n + 3)
    lost = (found / m - rate) / (1 - rate) if rate < 1 else 0
    return float(lost) if lost >= _BROKEN and bdtrc(found - 1, m, rate) < _BY_CHANCE else 0.0


def _missing(usual: int, n: int, found: int, m: int) -> Difference:
    shift = float(max(abs(found / m - usual / n) - np.sqrt(1 / n + 1 / m), 0))
    bars = _bars(["filled", "missing"], np.array([n - usual, usual]), np.array([m - found, found]))
    fault = _fault(usual, n, found, m)
    finding = f"it is empty in {_against(found / m, usual / n)}" if shift or fault else _UNCHANGED
    return Difference(shift, finding, fault, bars)


def _larger(values: Difference, missing: Difference) -> Difference:
    """Which to report: the change in a column's values, or the change in how many are missing."""
    return values if values.fault or values.shift > missing.shift else missing._replace(bars=values.bars)


def _against(batch: float, source: float) -> str:
    return f"{batch:.0%} of the rows, against {source:.0%} in the source"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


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
    if isinstance(feature, Embedding) and feature.encoder.for_images:  # the words of a path may be its label
        return Tokens("images", Counter(), len(cells), len(cells) - len(texts))
    found = (set(_WORD.findall(text.casefold())) for text in texts if words)
    return Tokens("words", Counter(chain.from_iterable(found)), len(cells), len(cells) - len(texts))
