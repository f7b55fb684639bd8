"""What each of a user's columns holds: features, an identifier, or the groups of rows, such as a customer's."""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np
import pandas as pd

from pacda.core.errors import UserError
from pacda.core.groups import first_of_group
from pacda.encoding.embedding import WORDS_ALONE, FreeText
from pacda.encoding.encoder import Encoder, Feature
from pacda.encoding.features import Category, SparseScaling
from pacda.encoding.numbers import Date, Duration, Number, extremes, unit_factor
from pacda.io.cells import LabelledNumber, is_no_number, is_number, name_key, show_number, to_date, to_seconds
from pacda.io.images import has_image_suffix
from pacda.io.matching import group_names, groups_in
from pacda.io.samples import Samples
from pacda.io.table import Table

logger = logging.getLogger(__name__)
FileColumns = list[tuple[Table, int]]
"""One column, as its table and position in the source, in the target, and in any other sources."""
_IDENTIFIER = re.compile(r"(.* )?(id|idx|index|key|uuid|no|nr|number)\.?|row|#|unnamed: \d+")
_CONSTANT = "the same in every row"
_MOST_NAMED = 10  # columns or values in one message

_MOST_DISTINCT = 0.9  # a column is an identifier if more of its cells than this differ,
_FEWEST_TO_JUDGE = 8  # or, with fewer rows than this, if all do
_TIME_SHARE = 0.8  # a column holds dates or durations if more of its cells than this are such
_MOST_WORDS = 0.2  # a column holds numbers if at most this share of its cells are words,
_FEWEST_NUMBERS = 10  # and, beside several words, it has more different numbers than this

_FEWEST_GROUPS = 5  # as many as a search has folds
_FEWEST_GUESSED_GROUPS = 10  # fewer values, such as regions, more likely describe the domain than are drawn from it
_FEWEST_CODES = 50  # fewer whole numbers, such as years or degrees, are more likely a measurement that has moved
_MEMBERS = re.compile(r"customer|client|user|member|account|patient|subject|person|household|device|session")


def fit_encoder(
    samples: Samples, shown: np.ndarray | None = None, free_text: FreeText = WORDS_ALONE, may_be_empty: bool = False
) -> Encoder:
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
    warnings: list[str] = []
    left_out: dict[str, list[int]] = {}
    for own in (own for own in (samples.weight, samples.group) if own is not None):
        source.check_name(own)
    distinct = cache(lambda: _without_copies(source))
    unused = {schema.label, samples.weight, samples.group, *samples.dropped} - set(schema.images)
    for own in sorted(set(range(len(source.names))) - unused):
        columns = [(source, own), *((table, at[own]) for table, at in zip(others, matches, strict=True) if own in at)]
        if source.name_clash(own):
            found: Sequence[Feature] | str = "named like another column"
        elif len(columns) <= len(others):
            found = "not in every source" if own in matches[0] else "not in the target"
        elif any(table.is_empty(at) for table, at in columns):
            found = "empty in one of the files"
        elif own in schema.images:
            found = free_text.fit_images(own, [cell for table, at in columns for cell in table.texts(at)])
        elif own in samples.texts:
            target, *sources = (table.texts(at) for table, at in (columns[1], columns[0], *columns[2:]))
            found = free_text.fit(own, list(chain(*sources)), target) or "without any word that two rows share"
        else:
            found = _categories(columns) if own in samples.categorical else _guess_features(columns, distinct, warnings)
        if not isinstance(found, str):
            features += found
        elif own in (*samples.texts, *schema.images):
            kind = "image" if own in schema.images else "text"
            raise UserError(f"the {kind} column {source.names[own]!r} cannot be used: it is {found}")
        else:
            left_out.setdefault(found, []).append(own)

    notices = [f"Left out {_listed([repr(source.names[at]) for at in each])}: {why}." for why, each in left_out.items()]
    if not features and not may_be_empty:
        raise UserError(" ".join(["no column is left to learn from.", *notices]))
    for notice in notices:
        logger.info("%s", notice)
    for warning in warnings[:_MOST_NAMED]:
        logger.warning("%s", warning)
    if warnings[_MOST_NAMED:]:
        logger.warning(
            "%d more columns have extreme values, or seem to be in another unit", len(warnings) - _MOST_NAMED
        )
    # In an order that names and positions do not affect, because the solver's rounding depends on it.
    return Encoder(schema, sorted(features, key=lambda feature: feature.order), constants=left_out.get(_CONSTANT, []))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)


def _without_copies(table: Table) -> Table:
    """The distinct rows, since copies would hide an identifier. A few categories repeat by chance, and stay whole."""
    first = np.flatnonzero(~pd.DataFrame(dict(enumerate(table.columns))).duplicated())
    return table.take(first) if len(first) >= math.sqrt(len(table)) and len(table.names) > 2 else table


def _guess_features(
    columns: FileColumns, distinct: Callable[[], Table], warnings: list[str]
) -> Sequence[Feature] | str:
    """How to encode a column, or why not to. What looks wrong in it is added to `warnings`."""
    source, position = columns[0]
    if holds_dates(columns):
        date = Date.fit(position, columns)
        return [date] if date.cycles or date.span else "dates, in which nothing recurs in both files"
    if kind := Number if holds_numbers(columns) else Duration if _holds_durations(columns) else None:
        parts = [kind.read(table, at) for table, at in columns]
        name = source.names[position] if source.has_header else ""
        if kind is Number and _are_whole(parts[0]) and _is_identifier(name, distinct().numbers(position)):
            return "row numbers or identifiers"
        if np.isnan(values := np.concatenate(parts)).all() or (values == values[0]).all():
            return _CONSTANT
        number = kind.fit(position, parts, extreme := extremes(parts))
        warnings += _warnings(columns, parts, number, extreme)
        return [number]

    filled = [value for value in distinct().categories(position) if value]
    if len(set(filled)) > (_MOST_DISTINCT * len(filled) if len(filled) >= _FEWEST_TO_JUDGE else len(filled) - 1):
        if filled and all(map(has_image_suffix, filled)):
            return "paths of images, which are used only if named with --image"
        # A script without spaces has long words.
        wordy = np.mean([len(value.split()) >= 3 or (len(value) > 8 and not value.isascii()) for value in filled]) > 0.5
        return "free text, which is used only if named with --text" if wordy else "identifiers"
    return _categories(columns)


def _categories(columns: FileColumns) -> Sequence[Feature] | str:
    values = [value for table, at in columns for value in table.categories(at)]
    if not (category := Category.fit(columns[0][1], values)).levels:
        return "without any value that two rows share"
    return [category] if len(set(values)) > 1 else _CONSTANT


def _warnings(columns: FileColumns, parts: Sequence[np.ndarray], number: Number, extreme: np.ndarray) -> list[str]:
    """Warnings of a column's extreme values, and of files in which it seems to have another unit."""
    warnings = []
    for (table, at), values in zip(columns, parts, strict=True):
        if len(rows := np.flatnonzero(np.isin(values, extreme))):
            counts = Counter(values[rows].tolist())
            named = [show_number(value) + f" ({count:,} times)" * (count > 1) for value, count in counts.most_common()]
            treatments = {"missing" if value in number.codes else "the nearest usual value" for value in counts}
            warnings.append(
                f"{table.where(int(rows[0]), at)}: far from all other values: {_listed(named)}. "
                f"Taken as {' or '.join(sorted(treatments))}."
            )
    source, *others = (np.where(np.isin(values, extreme), np.nan, values) for values in parts)
    for (table, at), values in zip(columns[1:], others, strict=True):
        if factor := unit_factor(source, values):
            size = f"{_round_factor(max(factor, 1 / factor)):g} times as {'large' if factor > 1 else 'small'}"
            warnings.append(
                f"{table.origin}, column {table.names[at]!r}: its values are about {size} as in "
                f"{columns[0][0].origin}. If that is another unit, convert it and fit again."
            )
    return list(dict.fromkeys(warnings))


def _round_factor(factor: float) -> float:
    """Most units differ by a power of ten, which sampling blurs."""
    power = 10.0 ** round(math.log10(factor))
    return power if math.isclose(factor, power, rel_tol=0.1) else float(f"{factor:.2g}")


def _holds(columns: FileColumns, parse: Callable[[str], object]) -> bool:
    """Whether `parse` reads nearly all of a sample of the cells. Any others are mistakes, to be named later."""
    arrays = [table.columns[at] for table, at in columns]
    filled = [array[array == array if array.dtype.kind == "f" else array != ""] for array in arrays]
    sample = (cell for column in filled for cell in column[:: len(column) // 100 + 1].tolist())
    cells = [cell for cell in sample if not (isinstance(cell, str) and is_no_number(cell))]
    texts = (
        cell if isinstance(cell, str) else show_number(cell) for cell in cells if isinstance(cell, str) or cell % 1 == 0
    )
    return sum(parse(text) is not None for text in texts) > _TIME_SHARE * len(cells) > 0


def holds_dates(columns: FileColumns) -> bool:
    return _holds(columns, lambda text: to_date(text) or to_date(text, day_first=False))


def _holds_durations(columns: FileColumns) -> bool:
    return _holds(columns, to_seconds)


def _are_whole(values: np.ndarray) -> bool:
    return np.array_equal(values, values.round())


def holds_numbers(columns: FileColumns) -> bool:
    """Whether a column is numeric. A few words among many numbers are typos; among few, all are categories."""
    floats = [column for table, at in columns if (column := table.columns[at]).dtype.kind == "f"]
    texts = Counter(chain(*(table.texts(at) for table, at in columns if table.columns[at].dtype.kind != "f")))
    labels = [text for text in texts if isinstance(text, LabelledNumber)]
    verdicts = {text: is_number(text) for text in texts.keys() - labels if not is_no_number(text)}
    n_numbers, words = sum(verdicts.values()), sum(texts[text] for text, verdict in verdicts.items() if not verdict)
    if labels and not floats and n_numbers <= sum(not math.isnan(label) for label in labels):
        return False  # most values have a label, so they are codes
    if not words:
        return bool(verdicts or floats)
    n_filled = sum(texts[text] for text in verdicts) + sum(np.count_nonzero(column == column) for column in floats)
    return words <= _MOST_WORDS * n_filled and n_numbers > (_FEWEST_NUMBERS if words > 1 else 0)


def _names_an_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def _is_identifier(name: str, values: np.ndarray) -> bool:
    """Whether a column of numbers only numbers or identifies its rows."""
    if not _are_whole(values) or len(np.unique(values)) < len(values):
        return False
    if _names_an_identifier(name) or name_key(name).startswith("column "):
        return True
    # Whole numbers that never repeat, in a range so tight that measurements would.
    return len(values) >= _FEWEST_TO_JUDGE and (np.ptp(values) < len(values) ** 2 / 20 or np.ptp(values) < len(values))


def with_groups(samples: Samples) -> Samples:
    """Find which rows belong together, and leave out the categories whose values the target hardly shares.

    Unless the user named the group, it is the coarsest of those categories that has enough values.
    """
    source, group = samples.sources[0], samples.group
    unshared = _unshared(samples)
    if group is None and (enough := [own for own, n_values in unshared.items() if n_values >= _FEWEST_GUESSED_GROUPS]):
        group = min(enough, key=unshared.__getitem__)
    # Unlike a new category, a new image has features.
    unshared = {own: n_values for own, n_values in unshared.items() if own not in samples.schema.images}
    for own in (own for own in unshared if own == group or own in samples.schema.match(samples.target)):
        treatment = " Rows with the same value are treated as one group, as with --group." * (own == group)
        logger.info("Left out %r: the target hardly shares its values.%s", source.names[own], treatment)
    samples = samples._replace(
        dropped=[*samples.dropped, *unshared.keys() & samples.schema.match(samples.target)], group=group
    )
    if group is None:
        return samples

    found = [groups_in(table, samples.schema, group) for table in samples.problem.parts]
    for table, groups in zip(samples.sources, found, strict=False):
        if groups is None:
            raise UserError(f"{table.origin} has no groups in {source.names[group]!r}; every source needs them")
    tables = zip(samples.problem.parts, found, strict=True)
    groups = np.concatenate([np.zeros(len(table), np.uint64) if each is None else each for table, each in tables])
    if (n_groups := len(np.unique(first_of_group(groups[samples.problem.source])))) < _FEWEST_GROUPS:
        raise UserError(
            f"{source.names[group]!r} makes only {n_groups} groups, too few to validate on. Leave out --group, and "
            "perhaps give each as a source of its own."
        )
    return samples._replace(problem=replace(samples.problem, groups=groups))


def is_unshared(source: Mapping[str, int], target: Mapping[str, int]) -> bool:
    """Whether the target hardly shares a category's values, from the counts of each in both domains.

    That is so if under a tenth of its cells have a value of the source. A category with over √n values, which a model
    could memorise, is also unshared if the target has under half the share of known values that new source rows would.
    """
    n_rows, shared = sum(source.values()), sum(count for value, count in target.items() if value in source)
    if not source or len(source) > _MOST_DISTINCT * n_rows:  # an identifier, which is no feature anyway
        return False
    if len(source) ** 2 > n_rows:
        coverage = 1 - sum(count == 1 for count in source.values()) / n_rows  # Good and Turing's estimate
        return shared <= coverage / 2 * sum(target.values())
    return shared < sum(target.values()) / 10


def _unshared(samples: Samples) -> dict[int, int]:
    """The position of each unshared category, with its number of values in the sources. The target may lack it."""
    schema, tables = samples.schema, [*samples.sources, samples.target]
    if any(table.matrix is not None for table in tables) or not samples.problem.n_unlabelled:
        return {}
    matches, found = list(map(schema.match, tables)), {}
    taken = {schema.label, samples.group, samples.weight, *samples.dropped, *samples.texts}
    for own in sorted(set.intersection(*map(set, matches[:-1])) - taken):
        columns = [(table, at[own]) for table, at in zip(tables, matches, strict=True) if own in at]
        if own in (*samples.categorical, *schema.images) or _holds_names(columns):
            counts = [Counter(filter(None, group_names(table, at, own in schema.images))) for table, at in columns]
            source = sum(counts[: len(samples.sources)], Counter[str]())
            if is_unshared(source, counts[-1] if own in matches[-1] else {}):
                found[own] = len(source)
    return found


def _holds_names(columns: FileColumns) -> bool:
    """Whether a column holds words, or whole numbers that only name things."""
    if holds_dates(columns):
        return False
    if not holds_numbers(columns):
        return not _holds_durations(columns)
    # Unless the name says so, codes must fill a quarter of their range, which measurements that differ would not.
    name = columns[0][0].names[columns[0][1]] if columns[0][0].has_header else ""
    for table, at in columns:
        values = np.unique((numbers := table.numbers(at))[~np.isnan(numbers)])
        is_named = _MEMBERS.fullmatch(name_key(name)) or _names_an_identifier(name)
        if (values % 1).any() or not (is_named or _FEWEST_CODES <= len(values) > np.ptp(values) / 4):
            return False
    return True
