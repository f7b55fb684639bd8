"""The vectors that an encoder has given, kept on disk so that each text is encoded once."""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pooch

from pacda.io.files import expand_home

logger = logging.getLogger(__name__)
_SECONDS_TO_WAIT = 60  # for another process that is writing


class Encoded(NamedTuple):
    vector: np.ndarray
    is_cut: bool
    """Whether the text was longer than the encoder reads."""


_unsaved: dict[Path, dict[str, Encoded]] = {}
"""For each file that could not be used, its vectors, which then stay in memory."""


def get(identity: str, texts: Iterable[str]) -> dict[str, Encoded]:
    """`identity` is all that decides a text's vector. It has an SQLite file, with each text's hash and vector."""
    path, keys = _path(identity), {text: [_key(text)] for text in texts}
    rows = _execute(path, "SELECT vector, cut FROM texts WHERE key = ?", keys)
    found = {text: Encoded(np.frombuffer(vector, "<f4"), bool(cut)) for text, (vector, cut) in rows.items()}
    return found | {text: _unsaved[path][text] for text in keys if text in _unsaved.get(path, ())}


def put(identity: str, encoded: Mapping[str, Encoded]) -> None:
    rows = {text: [_key(text), vector.astype("<f4").tobytes(), cut] for text, (vector, cut) in encoded.items()}
    _execute(path := _path(identity), "INSERT OR IGNORE INTO texts VALUES (?, ?, ?)", rows)
    if path in _unsaved:
        _unsaved[path] |= encoded


def _execute(path: Path, statement: str, values: Mapping[str, list[Any]]) -> dict[str, Any]:
    """Run it for each text, in one transaction, and return any row that it gives."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=_SECONDS_TO_WAIT)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS texts (key BLOB PRIMARY KEY, vector BLOB, cut INTEGER)")
            return {text: row for text, given in values.items() for row in database.execute(statement, given)}
    except (OSError, sqlite3.Error) as error:
        if path not in _unsaved:
            advice = "Delete it if it is damaged, or set PACDA_EMBEDDINGS to another folder."
            logger.warning("%s cannot keep embeddings (%s). %s", path, error, advice)
            _unsaved[path] = {}
        return {}


def _path(identity: str) -> Path:
    folder = os.environ.get("PACDA_EMBEDDINGS") or pooch.os_cache("pacda") / "embeddings"
    return expand_home(folder) / f"{_key(identity).hex()[:32]}.sqlite"


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
