"""What each of a user's columns holds, which are left out, and what looks wrong in the others."""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain

import numpy as np
import pandas as pd

from pacda.core.errors import UserError
from pacda.encoding.dates import Date
from pacda.encoding.embedding import WORDS_ALONE, FreeText
from pacda.encoding.encoder import Encoder, Feature
from pacda.encoding.features import Category, SparseScaling
from pacda.encoding.numbers import Duration, Number, extremes, unit_factor
from pacda.io.cells import LabelledNumber, is_no_number, is_number, name_key, show_number
from pacda.io.samples import Samples
from pacda.io.table import Table
from pacda.io.times import to_date, to_seconds

logger = logging.getLogger(__name__)
Places = list[tuple[Table, int]]
"""One column in each file: the source, the target, and any other sources."""
_IDENTIFIER = re.compile(r"(.* )?(id|idx|index|key|uuid|no|nr|number)\.?|row|#|unnamed: \d+")
_FEWEST_TO_JUDGE = 8
_MOST_NAMED = 10


def fit_encoder(samples: Samples, shown: np.ndarray | None = None, free_text: FreeText = WORDS_ALONE) -> Encoder:
    """An encoder fitted on the sources' and the target's features, or on the rows marked `shown`. It reads no label."""
    problem, schema = samples.problem, samples.schema
    ends = np.cumsum(list(map(len, problem.parts)))
    marks = np.split(np.ones(ends[-1]) if shown is None else shown, ends[:-1])
    tables = [table.take(np.flatnonzero(marked)) for table, marked in zip(problem.parts, marks, strict=True)]
    # With no target, the source stands in for it.
    source, others = tables[0], [tables[-1 if problem.n_unlabelled else 0], *tables[1 : problem.n_sources]]
    for table in others:
        if (source.matrix is None) != (table.matrix is None):
            raise UserError(
                f"one of {source.origin} and {table.origin} is sparse and the other a table; give both in one format"
            )
        if table.matrix is None:
            schema.check_overlap(source.origin, table)
    if source.matrix is not None:
        return Encoder(schema, [], SparseScaling.fit([source, *others]))

    matches = list(map(schema.match, others))
    features: list[Feature] = []
    doubts: list[str] = []
    left_out: dict[str, list[str]] = {}
    for own in (own for own in (samples.weight, samples.group) if own is not None):
        source.check_name(own)
    distinct = cache(lambda: _without_copies(source))
    for own in sorted(set(range(len(source.names))) - {schema.label, samples.weight, samples.group, *samples.dropped}):
        places = [(source, own), *((table, at[own]) for table, at in zip(others, matches, strict=True) if own in at)]
        if source.name_clash(own):
            found: Sequence[Feature] | str = "named like another column"
        elif len(places) <= len(others):
            found = "not in every source" if own in matches[0] else "not in the target"
        elif any(table.is_empty(at) for table, at in places):
            found = "empty in one of the files"
        elif own in samples.texts:
            target, *sources = (table.texts(at) for table, at in (places[1], places[0], *places[2:]))
            found = free_text.fit(own, list(chain(*sources)), target) or "without any word that two rows share"
        else:
            found = _categories(places) if own in samples.categorical else _guessed(places, distinct, doubts)
        if not isinstance(found, str):
            features += found
        elif own in samples.texts:
            raise UserError(f"the text column {source.names[own]!r} cannot be used: it is {found}")
        else:
            left_out.setdefault(found, []).append(source.names[own])

    notices = [f"Left out {_listed(list(map(repr, names)))}: {why}." for why, names in left_out.items()]
    if not features:
        raise UserError(" ".join(["no column is left to learn from.", *notices]))
    for notice in notices:
        logger.info("%s", notice)
    for doubt in doubts[:_MOST_NAMED]:
        logger.warning("%s", doubt)
    if doubts[_MOST_NAMED:]:
        logger.warning("%d more columns have extreme values, or seem to be in another unit", len(doubts) - _MOST_NAMED)
    # In an order that names and positions do not affect, because the solver's rounding depends on it.
    return Encoder(schema, sorted(features, key=lambda feature: feature.order))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)


def _without_copies(table: Table) -> Table:
    """Copies of whole rows would hide an identifier. A table of a few categories repeats by chance, and is kept."""
    first = np.flatnonzero(~pd.DataFrame(dict(enumerate(table.columns))).duplicated())
    return table.take(first) if len(first) >= math.sqrt(len(table)) and len(table.names) > 2 else table


def _guessed(places: Places, distinct: Callable[[], Table], doubts: list[str]) -> Sequence[Feature] | str:
    """How to encode a column, or why not to. What looks wrong in it is added to `doubts`."""
    source, position = places[0]
    if holds_dates(places):
        date = Date.fit(position, places)
        return [date] if date.cycles or date.span else "dates, in which nothing recurs in both files"
    if kind := Number if holds_numbers(places) else Duration if holds_durations(places) else None:
        parts = [kind.read(table, at) for table, at in places]
        name = source.names[position] if source.has_header else ""
        if kind is Number and _are_whole(parts[0]) and is_identifier(name, distinct().numbers(position)):
            return "row numbers or identifiers"
        if np.isnan(values := np.concatenate(parts)).all() or (values == values[0]).all():
            return "the same in every row"
        number = kind.fit(position, parts, extreme := extremes(parts))
        doubts += _doubts(places, parts, number, extreme)
        return [number]

    filled = [value for value in distinct().categories(position) if value]
    if len(set(filled)) > (0.9 * len(filled) if len(filled) >= _FEWEST_TO_JUDGE else len(filled) - 1):
        # A script without spaces has long words.
        wordy = np.mean([len(value.split()) >= 3 or (len(value) > 8 and not value.isascii()) for value in filled]) > 0.5
        return "free text, which is used only if named with --text" if wordy else "identifiers"
    return _categories(places)


def _categories(places: Places) -> Sequence[Feature] | str:
    values = [value for table, at in places for value in table.categories(at)]
    if not (category := Category.fit(places[0][1], values)).levels:
        return "without any value that two rows share"
    return [category] if len(set(values)) > 1 else "the same in every row"


def _doubts(places: Places, parts: Sequence[np.ndarray], number: Number, extreme: np.ndarray) -> list[str]:
    doubts = []
    for (table, at), values in zip(places, parts, strict=True):
        if len(rows := np.flatnonzero(np.isin(values, extreme))):
            counts = Counter(values[rows].tolist())
            named = [show_number(value) + f" ({count:,} times)" * (count > 1) for value, count in counts.most_common()]
            treatments = {"missing" if value in number.codes else "the nearest usual value" for value in counts}
            doubts.append(
                f"{table.where(int(rows[0]), at)}: far from all other values: {_listed(named)}. "
                f"Taken as {' or '.join(sorted(treatments))}."
            )
    source, *others = (np.where(np.isin(values, extreme), np.nan, values) for values in parts)
    for (table, at), values in zip(places[1:], others, strict=True):
        if factor := unit_factor(source, values):
            size = f"{_round_factor(max(factor, 1 / factor)):g} times as {'large' if factor > 1 else 'small'}"
            doubts.append(
                f"{table.origin}, column {table.names[at]!r}: its values are about {size} as in {places[0][0].origin}. "
                "If that is another unit, convert it and fit again."
            )
    return list(dict.fromkeys(doubts))


def _round_factor(factor: float) -> float:
    """Most units differ by a power of ten, which sampling blurs."""
    power = 10.0 ** round(math.log10(factor))
    return power if math.isclose(factor, power, rel_tol=0.1) else float(f"{factor:.2g}")


def _holds(places: Places, parse: Callable[[str], object]) -> bool:
    """Whether `parse` reads nearly all of a sample of the cells. Any others are mistakes, to be named later."""
    columns = [table.columns[at] for table, at in places]
    filled = [column[column == column if column.dtype.kind == "f" else column != ""] for column in columns]
    sample = (cell for column in filled for cell in column[:: len(column) // 100 + 1].tolist())
    cells = [cell for cell in sample if not (isinstance(cell, str) and is_no_number(cell))]
    texts = (
        cell if isinstance(cell, str) else show_number(cell) for cell in cells if isinstance(cell, str) or cell % 1 == 0
    )
    return sum(parse(text) is not None for text in texts) > 0.8 * len(cells) > 0


def holds_dates(places: Places) -> bool:
    return _holds(places, lambda text: to_date(text) or to_date(text, day_first=False))


def holds_durations(places: Places) -> bool:
    return _holds(places, to_seconds)


def _are_whole(values: np.ndarray) -> bool:
    return np.array_equal(values, values.round())


def holds_numbers(places: Places) -> bool:
    """A few words among many numbers are mistakes, to be named later. Among a few numbers, they are categories."""
    floats = [column for table, at in places if (column := table.columns[at]).dtype.kind == "f"]
    texts = Counter(text for table, at in places if table.columns[at].dtype.kind != "f" for text in table.texts(at))
    labels = [text for text in texts if isinstance(text, LabelledNumber)]
    verdicts = {text: is_number(text) for text in texts.keys() - labels if not is_no_number(text)}
    n_numbers, words = sum(verdicts.values()), sum(texts[text] for text, verdict in verdicts.items() if not verdict)
    if labels and not floats and n_numbers <= sum(not math.isnan(label) for label in labels):
        return False  # most values have a label, so they are codes
    if not words:
        return bool(verdicts or floats)
    n_filled = sum(texts[text] for text in verdicts) + sum(np.count_nonzero(column == column) for column in floats)
    return words <= 0.2 * n_filled and n_numbers > (10 if words > 1 else 0)


def names_an_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def is_identifier(name: str, values: np.ndarray) -> bool:
    if not _are_whole(values) or len(np.unique(values)) < len(values):
        return False
    if names_an_identifier(name) or name_key(name).startswith("column "):
        return True
    # Whole numbers that never repeat, in a range so tight that measurements would.
    return len(values) >= _FEWEST_TO_JUDGE and (np.ptp(values) < len(values) ** 2 / 20 or np.ptp(values) < len(values))
