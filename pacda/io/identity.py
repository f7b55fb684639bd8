"""Recognising a table, or some of its rows, by what the cells mean and not by how a file spells them."""

import hashlib
import zlib
from collections.abc import Iterable, Sequence

import numpy as np

from pacda.core.groups import group_hashes
from pacda.core.ledger import mix, row_hashes
from pacda.io.cells import category, name_key, to_number
from pacda.io.matching import Schema
from pacda.io.table import Table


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


def cell_hashes(table: Table, schema: Schema, columns: Sequence[int]) -> np.ndarray:
    """64 bits for each row, from its cells in these columns of the source, or from a sparse format's values."""
    if table.matrix is not None:
        return row_hashes(table.matrix)
    positions, hashes = schema.match(table), np.zeros(len(table), np.uint64)
    for own in columns:
        hashes += mix(np.uint64(own << 32) | _codes(table.columns[positions[own]]).astype(np.uint64))
    return hashes


def groups_in(table: Table, schema: Schema, column: int | None) -> np.ndarray | None:
    """The hash of each row's group, if the table has this column of the source."""
    at = None if column is None else schema.match(table).get(column)
    return None if at is None else group_hashes(table.names_in(at))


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
