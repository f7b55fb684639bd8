"""The vectors that an encoder has given, kept on disk so that each text is encoded once."""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import cache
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


class VectorCache:
    """An SQLite file with each text's hash and vector. If it cannot be used, the vectors stay in memory."""

    def __init__(self, path: Path) -> None:
        self.path, self._has_failed = path, False
        self._unsaved: dict[str, Encoded] = {}

    def get(self, texts: Iterable[str]) -> dict[str, Encoded]:
        keys = {text: [_key(text)] for text in texts}
        rows = self._execute("SELECT vector, cut FROM texts WHERE key = ?", keys)
        found = {text: Encoded(np.frombuffer(vector, "<f4"), bool(cut)) for text, (vector, cut) in rows.items()}
        return found | {text: self._unsaved[text] for text in keys if text in self._unsaved}

    def put(self, encoded: Mapping[str, Encoded]) -> None:
        rows = {text: [_key(text), vector.astype("<f4").tobytes(), cut] for text, (vector, cut) in encoded.items()}
        self._execute("INSERT OR IGNORE INTO texts VALUES (?, ?, ?)", rows)
        if self._has_failed:
            self._unsaved |= encoded

    def _execute(self, statement: str, values: Mapping[str, list[Any]]) -> dict[str, Any]:
        """Run it for each text, in one transaction, and return any row that it gives."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=_SECONDS_TO_WAIT)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS texts (key BLOB PRIMARY KEY, vector BLOB, cut INTEGER)")
                return {text: row for text, given in values.items() for row in database.execute(statement, given)}
        except (OSError, sqlite3.Error) as error:
            if not self._has_failed:
                advice = "Delete it if it is damaged, or set PACDA_EMBEDDINGS to another folder."
                logger.warning("%s cannot keep embeddings (%s). %s", self.path, error, advice)
            self._has_failed = True
            return {}


def cache_for(*identity: str) -> VectorCache:
    """`identity` is all that decides a text's vector."""
    folder = os.environ.get("PACDA_EMBEDDINGS") or pooch.os_cache("pacda") / "embeddings"
    name = _key("\n".join(identity)).hex()[:32]
    return _cache_at(expand_home(folder) / f"{name}.sqlite")


_cache_at = cache(VectorCache)


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
