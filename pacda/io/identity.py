"""Recognising a table, or some of its rows, by what the cells mean and not by how a file spells them."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from pacda.core.memory import row_hashes
from pacda.io.cells import category, name_key, to_number
from pacda.io.matching import Schema
from pacda.io.table import Table

DISTINCT = 0.9
"""Where fewer of a sample's rows are distinct, an equal row is no sign of the same row."""


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:8]


def fingerprint(table: Table, schema: Schema) -> str:
    """Of the rows in their order. The labels and the order of the columns do not count."""
    positions = set(range(len(table.names))) - {schema.match(table).get(schema.label or 0)}
    return digest(_keys(table, sorted(positions, key=lambda position: name_key(table.names[position]))))


def row_keys(schema: Schema, *tables: Table) -> list[list[bytes]]:
    """For each table, a key for each row, which is equal for rows that agree in the features that all tables have."""
    matches = list(map(schema.match, tables))
    common = sorted(set.intersection(*map(set, matches)) - {schema.label})
    return [_keys(table, [match[own] for own in common]) for table, match in zip(tables, matches, strict=True)]


def places_in(target: Table, rows: Table, schema: Schema) -> np.ndarray | None:
    """Where `rows` are in the target. Empty if they are not a part of it, and None if that cannot be told."""
    keys, wanted = row_keys(schema, target, rows)
    places = defaultdict(list)
    for place in np.random.default_rng(0).permutation(len(keys)).tolist():  # any of equal rows is as likely
        places[keys[place]].append(place)
    n_distinct = len(places)
    found = [places[key].pop() for key in wanted if places[key]]
    if len(found) < len(wanted):
        return np.zeros(0, int)
    return np.array(found) if n_distinct > DISTINCT * len(keys) else None


def _keys(table: Table, positions: list[int]) -> list[bytes]:
    if table.matrix is not None:
        return [key.tobytes() for key in row_hashes(table.matrix).astype("<u8")[:, None]]
    codes = np.array([_codes(table.columns[position]) for position in positions], "<u4").reshape(-1, len(table))
    return [row.tobytes() for row in codes.T]


def _codes(column: np.ndarray) -> np.ndarray:
    """32 bits for each cell. Numbers are in single precision, because readers differ in a double's last digit."""
    numbers, words = column, np.zeros(len(column), np.uint32)  # 0 is also the checksum of a missing value
    if column.dtype.kind != "f":
        meanings = {text: _meaning(text) for text in set(column)}
        numbers, words = np.array([meanings[text] for text in column]).T
    with np.errstate(over="ignore"):
        bits = (numbers.astype(np.float32) + 0).view(np.uint32)
    return np.where(np.isnan(numbers), ~words.astype(np.uint32), bits)


def _meaning(text: str) -> tuple[float, int]:
    if (number := to_number(text)) is not None or (number := to_number(word := category(text))) is not None:
        return number, 0
    return np.nan, zlib.crc32(word.encode())
