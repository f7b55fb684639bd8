"""The files that a run leaves in `<out>/<name>/`: a plan of the table, and a record for each entry."""

import base64
import hashlib
import json
import re
import zlib
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError
from pydantic_core import from_json

from pacda.core.errors import UserError
from pacda.io.files import read_lines, replacing

_CLASS, _SCORE = np.dtype("<u2"), np.dtype("<f2")
VERSION = 3
"""Of both formats. Earlier versions lack only fields that are optional."""
PLAN_FILE = "experiment.json"
TARGET_LABELS_ALONE = "the column learned from the target's labels in place of the source's"
"""Why a column with `labels: target` has no guarantee."""


class ScoredRows(NamedTuple):
    """The true and the predicted class of each row that a final model was scored on, and any scores."""

    labels: np.ndarray
    predictions: np.ndarray
    scores: np.ndarray | None


class Scores(BaseModel):
    """`ScoredRows` as a record stores them: each array is deflated, and written in base 64."""

    labels: str
    predictions: str
    values: str | None = None
    """Half-precision scores over `scale`: for the second of two classes, or else a column for each class."""
    scale: PositiveFloat = 1.0
    n_columns: PositiveInt = 1

    @classmethod
    def of(cls, labels: np.ndarray, predictions: np.ndarray, values: np.ndarray | None) -> "Scores":
        scores = cls(labels=_packed(labels, _CLASS), predictions=_packed(predictions, _CLASS))
        if values is not None:
            # Scaling the largest to near half precision's maximum keeps small scores from underflowing.
            scores.scale = float(np.abs(values[np.isfinite(values)]).max(initial=0)) / 2**15 or 1.0
            scores.n_columns = values.size // len(labels)
            scores.values = _packed(np.clip(values / scores.scale, -60_000, 60_000), _SCORE)
        return scores

    def unpacked(self, n_rows: int) -> ScoredRows:
        """Raises ValueError if the arrays are damaged."""
        if n_rows < 1:
            raise ValueError("no rows")
        labels, predictions = (_unpacked(text, _CLASS, n_rows).astype(int) for text in (self.labels, self.predictions))
        if self.values is None:
            return ScoredRows(labels, predictions, None)
        values = _unpacked(self.values, _SCORE, n_rows * self.n_columns).astype(float) * self.scale
        if np.isnan(values).any() or labels.max() >= max(self.n_columns, 2):
            raise ValueError("a class has no score")
        return ScoredRows(labels, predictions, values if self.n_columns == 1 else values.reshape(n_rows, -1))


def _packed(array: np.ndarray, kind: np.dtype) -> str:
    return base64.b64encode(zlib.compress(array.astype(kind).tobytes(), 9)).decode()


def _unpacked(text: str, kind: np.dtype, size: int) -> np.ndarray:
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(text), size * kind.itemsize + 1)
    except (zlib.error, OverflowError) as error:
        raise ValueError(str(error)) from None
    return np.frombuffer(content, kind).reshape(size)


class CellResults(BaseModel):
    """Lists with an entry per cell. `n_iter` and `stop_reason` are those of each fold's forward fit.

    Under `select: bound` the risk is the bound, and under `select: oracle` the error. Both have one fit and no folds.
    """

    params: dict[str, list[Any]]
    risk: list[float | None]
    oracle: list[float | None]
    collapsed_folds: list[int]
    n_iter: list[list[int]]
    stop_reason: list[list[str]]
    failure: list[str | None]


class Record(BaseModel):
    """One algorithm on one task, in one repeat. It has either an `error` or a `failure`."""

    format: Literal["pacda-record"] = "pacda-record"
    version: int = VERSION
    key: str
    experiment: str
    task: str
    algorithm: str
    repeat: NonNegativeInt
    select: str
    scored_on: str
    n_scored: int
    error: float | None = Field(default=None, ge=0, le=1)
    gibbs_risk: float | None = Field(default=None, ge=0, le=1)
    failure: str | None = None
    selected: dict[str, Any] | None = None
    selected_cell: int | None = None
    n_iter: int | None = None
    stop_reason: str | None = None
    warnings: list[str] = []
    notes: list[str] = []
    seconds: dict[str, float] = {}
    config: dict[str, Any]
    checksums: dict[str, str]
    versions: dict[str, str]
    certificate: dict[str, Any] | None = None
    cells: CellResults | None = None
    scores: Scores | None = None

    @property
    def entry(self) -> dict[str, Any]:
        """The algorithm's part of the config."""
        return self.config.get("algorithm", {})

    @property
    def labels_given(self) -> str:
        """Whose labels the learner got. Older records do not say, and had the source's."""
        return str(self.entry.get("labels", "source"))

    def scored_rows(self) -> ScoredRows | None:
        try:
            return self.scores.unpacked(self.n_scored) if self.scores else None
        except ValueError as error:
            raise UserError(f"{record_name(self)} of {self.experiment}: damaged at scores ({error})") from None


class SweptColumn(BaseModel):
    """One point of an entry's `sweep`: the entry's label, and the parameter with its value in this column."""

    label: str
    key: str
    value: float | str


class Plan(BaseModel):
    """The results that the last run planned, so that a table can show its gaps and leave out older records."""

    format: Literal["pacda-experiment"] = "pacda-experiment"
    version: int = VERSION
    name: str
    description: str = ""
    task: str
    rows: list[str]
    columns: dict[str, str]
    """Each algorithm's label, and its selection rule."""
    repeats: PositiveInt
    keys: list[str]
    sweep: dict[str, dict[str, float | str]] = {}
    swept_columns: dict[str, SweptColumn] = {}


Stored = TypeVar("Stored", Record, Plan)


def record_name(record: Record) -> str:
    return entry_name(record.task, record.algorithm, record.repeat)


def entry_name(row: str, label: str, repeat: int) -> str:
    """A file name that is safe everywhere, and different for different tasks and labels."""
    plain = f"{row.replace('->', '-').removesuffix('°')}.{label}"
    safe = re.sub(r"[^A-Za-z0-9_.-]|^\.", "_", plain)[:100]
    if safe != plain:
        safe += "-" + hashlib.sha256(plain.encode()).hexdigest()[:8]
    return f"{safe}.{repeat}.json"


def write(path: Path, content: Record | Plan) -> None:
    with replacing(path, tidy=False) as temporary:
        temporary.write_text(_layout(content.model_dump()) + "\n", encoding="utf-8")


def _layout(value: object, indent: str = "") -> str:
    """JSON with a line per key. A line per list item would make a record thousands of lines long."""
    if not isinstance(value, dict) or not value or "guarantee" in value:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    inner = indent + " "
    lines = (f"{inner}{_layout(str(key))}: {_layout(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def read(path: Path, kind: type[Stored]) -> Stored | None:
    """The file's content, or None if it is JSON of another kind."""
    text = "\n".join(read_lines(path))
    try:
        # Unlike `json`, it limits nesting and the length of a number, and refuses half a surrogate pair.
        content = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        cause, _, place = str(error).rpartition(" at ")
        raise UserError(f"{path}, {place.partition(' column')[0]}: damaged JSON ({cause})") from None
    if not isinstance(content, dict) or content.get("format") != kind.model_fields["format"].default:
        return None
    if (version := content.get("version")) not in range(1, VERSION + 1):
        raise UserError(f"{path}: format version {version} needs a newer pacda; this one reads {VERSION}")
    try:
        stored = kind.model_validate(content)
    except ValidationError as errors:
        first = errors.errors()[0]
        raise UserError(f"{path}: damaged at {'.'.join(map(str, first['loc']))} ({first['msg']})") from None
    if isinstance(stored, Record) and (unsound := [key for key, holds in _conditions(stored).items() if not holds]):
        raise UserError(f"{path}: damaged at {unsound[0]} (no run writes such a value)")
    return stored


def read_folder(folder: Path) -> dict[Path, Record | UserError]:
    """The records in a folder, whatever their names, and the fault of each JSON file that cannot be read."""
    found: dict[Path, Record | UserError] = {}
    for path in sorted(set(folder.glob("[!.]*.json")) - {folder / PLAN_FILE}):
        try:
            if record := read(path, Record):
                found[path] = record
        except UserError as error:
            if path.is_file():  # a run may just have displaced it
                found[path] = error
    return found


def _conditions(stored: Record) -> dict[str, bool]:
    """Whether each field meets what tables and reports assume of it, beyond its type."""
    task, cells, selected = stored.config.get("task"), stored.cells, stored.selected_cell
    return {
        "scored_on": stored.scored_on in ("test", "target"),
        "config.task": isinstance(task, dict) and isinstance(task.get("name"), str),
        "config.algorithm": isinstance(stored.entry, dict),
        "cells": cells is None or {len(cells.risk)} == set(map(len, (cells.oracle, *cells.params.values()))),
        "selected_cell": cells is None or selected is None or 0 <= selected < len(cells.risk),
    }
