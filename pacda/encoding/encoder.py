"""From a user's tables to features: what each column is, and what is left out."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy import sparse

from pacda.core.errors import UserError
from pacda.core.problem import FeatureInfo, Problem
from pacda.core.rows import canonical
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.encoding.features import Category, Number, SparseScaling, Text
from pacda.io.cells import is_no_number, is_number, name_key
from pacda.io.matching import Schema
from pacda.io.samples import Samples
from pacda.io.table import Table

logger = logging.getLogger(__name__)
Feature = Number | Category | Text
_IDENTIFIER = re.compile(r"(.* )?(id|idx|index|key|uuid|no|nr|number)\.?|row|#|unnamed: \d+")
_FEWEST_TO_JUDGE = 8


@stored("Encoder", "schema features matrix")
@dataclass(frozen=True)
class Encoder:
    schema: Schema
    features: list[Feature]
    matrix: SparseScaling | None = None

    def encode(self, table: Table) -> Matrix:
        if self.matrix:
            return self.matrix.encode(table)
        if table.matrix is not None:
            raise UserError(f"{table.origin} is a sparse matrix, but the source was a table; give both in one format")
        positions = self.schema.match(table)
        if missing := [self.schema.names[each.position] for each in self.features if each.position not in positions]:
            raise UserError(
                f"{table.origin} lacks columns that the model needs: {', '.join(missing[:10])}; add them, with a header"
            )
        blocks = [feature.encode(table, positions[feature.position]) for feature in self.features]
        if any(map(sparse.issparse, blocks)):
            return canonical(sparse.hstack([sparse.csr_array(block) for block in blocks]))
        return np.hstack(blocks)

    def encoded(self, problem: Problem) -> Problem:
        """From a problem whose parts are tables."""
        return replace(problem.mapped(self.encode).pooled(), feature_info=self.feature_info)

    @property
    def feature_info(self) -> FeatureInfo | None:
        """None for a sparse format, which does not say what its features are."""
        made = [pair for each in self.features for pair in each.outputs(self.schema.names[each.position])]
        return FeatureInfo([name for name, _ in made], np.array([kind for _, kind in made], np.int8)) if made else None

    def describe(self) -> str:
        if self.matrix:
            scaling = "rows scaled to one length" if self.matrix.centre is None else "standardised"
            return f"{self.matrix.width:,} features, {scaling}"
        parts = []
        for kind, word in ((Number, "numbers"), (Category, "categories"), (Text, "text")):
            used = sorted(each.position for each in self.features if isinstance(each, kind))
            names = [self.schema.names[position] for position in used]
            if names:
                listed = self.schema.has_header and len(names) <= 12
                parts.append(f"{word}: {', '.join(names) if listed else f'{len(names):,} columns'}")
        return "; ".join(parts)


def fit_encoder(samples: Samples, shown: np.ndarray | None = None, ignored: Sequence[int] = ()) -> Encoder:
    """An encoder fitted on the sources' and the target's features, or on the rows marked `shown`. It reads no label."""
    problem, schema, texts = samples.problem, samples.schema, samples.texts
    marks = np.split(
        np.ones(len(problem.domains)) if shown is None else shown, np.cumsum(list(map(len, problem.parts)))
    )
    tables = [table.take(np.flatnonzero(marked)) for table, marked in zip(problem.parts, marks, strict=False)]
    source, others = tables[0], [tables[-1], *tables[1 : problem.n_sources]]
    for table in others:
        if (source.matrix is None) != (table.matrix is None):
            raise UserError(
                f"one of {source.origin} and {table.origin} is sparse and the other a table; give both in one format"
            )
        if table.matrix is None:
            schema.check_overlap(source.origin, table)
    if source.matrix is not None:
        return Encoder(schema, [], SparseScaling.fit([source, *others]))

    matches, features = list(map(schema.match, others)), []
    left_out: dict[str, list[str]] = {}
    for own in (
        own for own in range(len(source.names)) if own != schema.label and own not in (*ignored, *samples.dropped)
    ):
        places = [(source, own), *((table, at[own]) for table, at in zip(others, matches, strict=True) if own in at)]
        if len(places) <= len(others):
            found: Feature | str = "not in every source" if own in matches[0] else "not in the target"
        elif any(table.is_empty(at) for table, at in places):
            found = "empty in one of the files"
        else:
            found = _feature(own, places, own in texts, own in samples.categorical)
        if not isinstance(found, str):
            features.append(found)
        elif own in texts:
            raise UserError(f"the text column {source.names[own]!r} cannot be used: it is {found}")
        else:
            left_out.setdefault(found, []).append(source.names[own])

    notices = [
        f"Left out {', '.join(map(repr, names[:10]))}{', …' * (len(names) > 10)}: {why}."
        for why, names in left_out.items()
    ]
    if not features:
        raise UserError(" ".join(["no column is left to learn from.", *notices]))
    for notice in notices:
        logger.info("%s", notice)
    # In an order that names and positions do not affect, because the solver's rounding depends on it.
    return Encoder(schema, sorted(features, key=lambda feature: feature.order))


def _feature(position: int, places: list[tuple[Table, int]], is_text: bool, is_category: bool) -> Feature | str:
    """How to encode a column, or why not to."""
    if is_text:
        try:
            return Text.fit(position, [text for table, at in places for text in table.texts(at)])
        except ValueError:
            return "without any word that two rows share"
    source = places[0][0]
    if not is_category and holds_numbers(places):
        parts = [table.numbers(at) for table, at in places]
        if is_identifier(source.names[position] if source.has_header else "", parts[0]):
            return "row numbers or identifiers"
        values = np.concatenate(parts)
        return "the same in every row" if len(np.unique(values)) == 1 else Number.fit(position, values)

    in_source, *elsewhere = (table.categories(at) for table, at in places)
    filled = [value for value in in_source if value]
    if not is_category and len(set(filled)) > (
        0.9 * len(filled) if len(filled) >= _FEWEST_TO_JUDGE else len(filled) - 1
    ):
        wordy = np.mean([len(value.split()) for value in filled]) >= 3
        return "free text, which is used only if named with --text" if wordy else "identifiers or dates"
    everywhere = list(chain(in_source, *elsewhere))
    return Category.fit(position, everywhere) if len(set(everywhere)) > 1 else "the same in every row"


def holds_numbers(places: list[tuple[Table, int]]) -> bool:
    """A few words among many numbers are mistakes, to be named later. Among a few numbers, they are categories."""
    texts = [text for table, at in places if table.columns[at].dtype.kind != "f" for text in table.columns[at]]
    verdicts = {text: is_number(text) for text in set(texts) if not is_no_number(text)}
    words = sum(not verdicts.get(text, True) for text in texts)
    if not words:
        return bool(verdicts) or len(texts) < sum(len(table) for table, _ in places)
    few_numbers = sum(verdicts.values()) <= 10 and words > 1
    return words <= 0.2 * sum(len(table) for table, _ in places) and not few_numbers and any(verdicts.values())


def is_identifier(name: str, values: np.ndarray) -> bool:
    if np.isnan(values).any() or (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    if _IDENTIFIER.fullmatch(name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))) or name_key(name).startswith(
        "column "
    ):
        return True
    # Whole numbers that never repeat, in a range so tight that measurements would.
    return len(values) >= _FEWEST_TO_JUDGE and (np.ptp(values) < len(values) ** 2 / 20 or np.ptp(values) < len(values))
