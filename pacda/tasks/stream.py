"""The task `stream`: one file cut into batches in order, of which the first are the source and each other is a row."""

import logging
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import Field, PrivateAttr

from pacda.core.errors import UserError, unknown
from pacda.core.rows import stack
from pacda.io.cells import is_ambiguous, is_number, to_date
from pacda.io.files import expand_home
from pacda.io.matching import find_label
from pacda.io.table import Table
from pacda.tasks.domains import DomainSettings, RowsOfFiles
from pacda.tasks.store import DataFile, catalogue
from pacda.tasks.task import DataLocations, LaterBatches, RowFacts, Task

logger = logging.getLogger(__name__)

_DEFAULT_BATCHES = 20
_MOST_PERIODS = 100  # more distinct times than this are taken for moments, and not for names of batches
_MOST_BATCHES = 1000


class Stream(RowsOfFiles):
    """The task `stream`, whose keys docs/experiments.md describes."""

    file: str
    time: str | None = None
    batches: int | None = Field(default=None, ge=2, le=_MOST_BATCHES)
    source_batches: int = Field(default=1, ge=1)
    labels_per_batch: int = Field(default=0, ge=0)
    _tasks: dict[int, dict[str, Task]] = PrivateAttr(default_factory=dict)
    """By seed. A stream's rows are made together, since they share what a frozen model is fitted on."""

    def rows(self) -> list[str]:
        return list(self._numbers)

    def row_facts(self, row: str) -> RowFacts:
        """All the batches have one seed, since they are drawn together."""
        return RowFacts(self.name, True, bool(self.labels_per_batch), 0, {"batch": self._numbers[row]}, is_stream=True)

    def data_files(self, row: str) -> list[DataFile]:
        return [catalogue()[self.dataset].files[self.file]] if self.dataset else []

    def load(self, row: str, seed: int, locations: DataLocations) -> Task:
        if seed not in self._tasks:
            [path] = locations.store.present(self.data_files(row)) or [self._own_path]
            self._tasks[seed] = dict(zip(self._numbers, self._all_tasks(path, seed), strict=True))
        return self._tasks[seed][row]

    def _all_tasks(self, path: Path, seed: int) -> list[Task]:
        table, label, checksum = self._labelled_rows(path)
        times = _times(table, table.find(self.time)) if self.time else np.arange(len(table))
        if (n_times := len(np.unique(times))) < (n_batches := self.source_batches + len(self._numbers)):
            what = "different times" if self.time else "labelled rows"
            raise UserError(f"{path} has only {n_times:,} {what}, too few for {n_batches} batches; lower `batches`")
        # Each batch is shuffled by a generator of its own, and its first rows are those whose labels are handed out.
        parts = enumerate(_cut(times, n_batches))
        drawn = [np.random.default_rng([seed, 3, k]).permutation(rows)[: self.max_rows] for k, rows in parts]
        source, count = table.take(np.concatenate(drawn[: self.source_batches])), self.labels_per_batch
        tasks, batches, start = [], [], 0
        for row, batch in zip(self._numbers, map(table.take, drawn[self.source_batches :]), strict=True):
            try:
                if count >= len(batch):
                    raise UserError(f"labels_per_batch must leave some of its {len(batch):,} rows to score on")
                task = self.task_of([source], batch, seed, cut_by=[self.time] if self.time else [])
                columns = list(batch.columns)
                columns[label] = np.r_[task.evaluation.y[:count], np.full(len(batch) - count, np.nan)]
                task = replace(task, stream_rows=start + np.arange(len(batch)), samples=None)
                tasks.append(task.with_target_labels(count, None) if count else task)
            except UserError as error:
                raise UserError(f"{path.name}, {row}: {error}") from None
            batches.append(replace(batch, columns=columns))
            start += len(batch)
        first, encoder = tasks[0].inputs_with("source"), tasks[0].encoder
        assert encoder is not None
        later = LaterBatches(encoder, source, batches, count)
        shared = replace(first, scored=stack(list(map(encoder.encode, batches))), stream=later)
        return [replace(task, stream=shared, checksums={"source": checksum, **task.checksums}) for task in tasks]

    def _labelled_rows(self, path: Path) -> tuple[Table, int, str]:
        """The file's rows that have a label, the label's position, and the file's checksum."""
        whole, checksum = self._read(path, self.time)
        if whole.matrix is not None:
            raise UserError(f"{path} is a sparse matrix, and a stream is cut from a table")
        label = find_label(whole, whole, self.label)
        table = DomainSettings(file=self.file).relabelled(whole.as_written(), label, self.positive_above)
        kept = np.flatnonzero(list(map(bool, table.names_in(label))))
        if not len(kept):
            raise UserError(f"{path} has no labels in {table.names[label]!r}")
        if missing := len(table) - len(kept):
            logger.info("%s: %d of %d rows have no label, and are left out.", path, missing, len(table))
        return table.take(kept), label, checksum

    @property
    def _own_path(self) -> Path:
        return self._tables.folder / expand_home(self.file)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """Each row's batch, from 1."""
        self._check_keys()
        if self.dataset and self.file not in (published := catalogue()[self.dataset].files):
            raise self.mistake(unknown("file", self.file, published), "file")
        n_batches = self.batches or _DEFAULT_BATCHES
        if self.time and not self.batches:
            if self.dataset:
                raise self.mistake("give `batches`, since a public file is read only after the rows are named", "time")
            table, _, _ = self._labelled_rows(self._own_path)
            if (n_times := len(np.unique(_times(table, table.find(self.time))))) <= _MOST_PERIODS:
                n_batches = n_times
        if self.source_batches >= n_batches:
            raise self.mistake(f"this leaves none of the {n_batches} batches to score on", "source_batches")
        return {f"batch {number}": number for number in range(self.source_batches + 1, n_batches + 1)}


def _times(table: Table, position: int) -> np.ndarray:
    """A column of numbers or of dates, as its first cell shows. A row with no time would have no batch."""
    texts, day_first = table.texts(position), table.day_first(position)
    if are_numbers := is_number(texts[0]):
        times = table.numbers(position)
    else:
        if day_first is None and (unclear := next(filter(is_ambiguous, texts), None)):
            place = table.where(texts.index(unclear), position)
            raise UserError(f"{place}: {unclear!r} could have its day or its month first; write dates as 2021-01-31")
        dates = {text: to_date(text, day_first is not False) for text in set(texts)}
        times = np.array([dates[text] for text in texts], "datetime64[us]")
    if len(unread := np.flatnonzero(np.isnan(times))):
        row, kind = int(unread[0]), "number" if are_numbers else "date, such as 2021-01-31"
        raise UserError(f"{table.where(row, position)}: every row needs a time, and {texts[row][:40]!r} is no {kind}")
    return times


def _cut(times: np.ndarray, n_batches: int) -> list[np.ndarray]:
    """The rows of each batch. The batches are about equal in size, none is empty, and equal times stay together."""
    order, k = np.argsort(times, kind="stable"), np.arange(n_batches)
    starts = np.unique(times[order], return_index=True)[1]
    nearest = np.rint(np.interp(k * len(times) / n_batches, starts, range(len(starts)))).astype(int)
    # One long run of equal times is nearest to several borders, so each keeps at least one time from the next.
    distinct = k + np.minimum(np.maximum.accumulate(nearest - k), len(starts) - n_batches)
    return np.split(order, starts[distinct[1:]])
