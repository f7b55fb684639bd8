"""Pairs of domains that a config defines: several files, or the parts of one."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field, PositiveInt, ValidationInfo, field_validator

from pacda.core.errors import UserError, unknown
from pacda.core.settings import OneOrMore, Settings, lower_keys
from pacda.io.cells import category, name_key, to_number
from pacda.io.files import expand_home
from pacda.io.matching import find_label
from pacda.io.table import Table, checked_names, text_column
from pacda.tasks.store import DataFile, catalogue
from pacda.tasks.task import DataLocations, RowFacts, Task, shuffled
from pacda.tasks.user_files import FileTask, Value, by_role, stem

logger = logging.getLogger(__name__)

_MOST_DOMAINS = 300  # the pairs of many more would pass a config's limit on results


class Pairs:
    """The rows that some domains can give: `a->b`, with `pooled` also `rest->b`, and with `alone` also `a->a`."""

    def __init__(self, domains: Sequence[str], pooled: bool = True, alone: bool = False) -> None:
        ordered = {"->".join(pair): list(pair) for pair in permutations(domains, 2)}
        rest = {f"rest->{b}": [*(a for a in domains if a != b), b] for b in domains if pooled}
        self.groups = {"all": list(ordered), "rest": list(rest)}
        self.members = rest | ordered | {f"{a}->{a}": [a, a] for a in domains if alone}
        """Each pair's sources, and then its target."""

    def find(self, given: str) -> str:
        wanted = "->".join(map(str.strip, re.split("->|→", given))).casefold()
        if found := next((pair for pair in self.members if pair.casefold() == wanted), None):
            return found
        raise UserError(unknown("pair", given, self.members))

    def choose(self, given: Sequence[str]) -> list[str]:
        """The pairs that a config's `pairs` stand for, each once."""
        found = (self.groups.get(each.strip().lower()) or [self.find(each)] for each in given)
        return list(dict.fromkeys(pair for pairs in found for pair in pairs))


class DomainSettings(Settings):
    """One domain: a file, or some of its rows."""

    file: str
    column: str | None = None
    values: OneOrMore[Value] | None = None
    rows: tuple[PositiveInt, PositiveInt] | None = None
    """The first and the last, from 1."""
    rename: dict[str, str] | None = None
    classes: dict[Value, Value] | None = None
    """Other spellings for this file's labels."""

    def renamed(self, table: Table) -> Table:
        new = {table.find(old): name for old, name in (self.rename or {}).items()}
        names = checked_names(table.origin, [new.get(k, name) for k, name in enumerate(table.names)])
        return replace(table, names=names, whole=table.notations) if new else table

    def members(self, table: Table) -> np.ndarray:
        """The positions of its rows in the file's table."""
        first, last = self.rows or (1, len(table))
        if not first <= last <= len(table):
            raise UserError(f"{table.origin} has rows 1 to {len(table):,}, so it has none from {first:,} to {last:,}")
        rows = np.arange(first - 1, last)
        if self.column is None or self.values is None:
            return rows
        cells = text_column(table.categories(table.find(self.column)))
        for value in self.values:
            if category(value) not in cells:
                known = values_of(table, self.column)[:30]
                raise UserError(f"{table.origin}, column {self.column!r}: {unknown('value', value, known)}")
        return rows[np.isin(cells[rows], text_column(map(category, self.values)))]

    def relabelled(self, table: Table, position: int, above: float | None) -> Table:
        """The table with its labels renamed by `classes`, and with `above`, cut into 1 over that value and else 0."""
        columns = list(table.columns)
        if self.classes:
            new = {category(old): name for old, name in self.classes.items()}
            columns[position] = text_column(map(new.get, table.categories(position), table.texts(position)))
        if above is not None:
            numbers = replace(table, columns=columns).numbers(position)
            columns[position] = np.where(np.isnan(numbers), np.nan, numbers > above)
        return replace(table, columns=columns)


def values_of(table: Table, column: str) -> list[str]:
    """The column's distinct values, each as it is first spelled. Numbers come first, in order, and then words."""
    texts = dict.fromkeys(table.texts(table.find(column)))
    spellings = {key: text.strip() for text in reversed(texts) if (key := category(text))}
    return [spellings[key] for key in sorted(spellings, key=lambda k: (to_number(k) is None, to_number(k) or 0, k))]


class _DomainRows(NamedTuple):
    """A domain's positions in its file, and a table of those rows that the task uses."""

    path: Path
    rows: np.ndarray
    table: Table
    checksum: str
    column: str | None
    """The column whose values picked these rows."""


class RowsOfFiles(FileTask):
    """The keys of the tasks that cut their samples out of whole files."""

    dataset: str | None = None
    names: OneOrMore[str] | None = None
    positive_above: float | None = None
    max_rows: int | None = Field(default=None, ge=2)

    def _check_keys(self) -> None:
        if self.positive is not None and self.positive_above is not None:
            raise self.mistake("give `positive` or `positive_above`, not both", "positive")
        if self.dataset and self.dataset not in catalogue():
            raise self.mistake(unknown("data set", self.dataset, catalogue()), "dataset")

    def _read(self, path: Path, cut_by: str | None) -> tuple[Table, str]:
        if not self.names:
            named = [self.label, cut_by, self.group]
            named += [name for names in (self.text, self.drop, self.categorical) for name in names or ()]
            return self._tables.read(path, [n for n in named if n and not n.lstrip("-").isdecimal()], self.mark)
        table, checksum = self._tables.read(path, None, self.mark)
        if len(self.names) != len(table.names):
            raise UserError(f"{path} has {len(table.names)} columns, but `names` lists {len(self.names)}")
        names = checked_names("names", self.names)
        return replace(table, names=names, has_header=True, whole=table.notations), checksum


class Domains(RowsOfFiles):
    """The task `domains`, whose keys docs/experiments.md describes."""

    file: str | None = None
    files: dict[str, object] | None = None
    domain: str | None = None
    domains: dict[str, object] | None = None
    pairs: OneOrMore[str] = Field(default=["all"])
    row_names: dict[str, str] | None = None

    @field_validator("files", "domains", mode="before")
    @classmethod
    def _named_after_themselves(cls, given: object, info: ValidationInfo) -> object:
        if not isinstance(given, list):
            return given
        named = {stem(str(each)) if info.field_name == "files" else str(each): each for each in given}
        if len(named) < len(given):
            raise ValueError("two of these would have one name; write them as {name: …, other name: …}")
        return named

    def rows(self) -> list[str]:
        return list(self._rows)

    def row_facts(self, row: str) -> RowFacts:
        return super().row_facts(row)._replace(seed_name=self._rows[row])

    def data_files(self, row: str) -> list[DataFile]:
        names = dict.fromkeys(self._domains[name].file for name in self._pairs.members[self._rows[row]])
        return [catalogue()[self.dataset].files[name] for name in names] if self.dataset else []

    def load(self, row: str, seed: int, locations: DataLocations) -> Task:
        names, random = self._pairs.members[self._rows[row]], np.random.default_rng([seed, 3])
        public = self.data_files(row)
        paths = dict(zip((file.name for file in public), locations.store.present(public), strict=True))
        try:
            *sources, target = parts = [self._domain_rows(name, paths, random) for name in names]
            for name, source in zip(names, sources, strict=False):
                if source.path.samefile(target.path) and len(shared := np.intersect1d(source.rows, target.rows)):
                    raise UserError(f"{len(shared):,} of the target's rows are also in {name}, with their labels")
            columns = filter(None, (part.column for part in parts))
            cut_by = [column for column in columns if name_key(column) in parts[0].table.positions]
            task = self.task_of([source.table for source in sources], target.table, seed, cut_by=cut_by)
        except UserError as error:
            raise UserError(f"{row}: {error}") from None
        return replace(task, checksums=by_role((part.checksum for part in parts), len(sources)) | task.checksums)

    def _domain_rows(self, name: str, public: dict[str, Path], random: np.random.Generator) -> _DomainRows:
        domain = self._domains[name]
        path = public.get(domain.file) or self._tables.folder / expand_home(domain.file)
        whole, checksum = self._read(path, self.domain)
        whole = domain.renamed(whole)
        label, rows = find_label(whole, whole, self.label), domain.members(whole)
        column = domain.column and whole.names[whole.find(domain.column)]
        if column == whole.names[label]:
            raise UserError(f"{column!r} cannot both be the label and cut the file into domains")
        table = domain.relabelled(whole.take(rows), label, self.positive_above)
        kept = np.flatnonzero(list(map(bool, table.categories(label))))
        if not len(kept):
            raise UserError(f"{path} has no labelled row in the domain {name}")
        if missing := len(rows) - len(kept):
            logger.info("%s: %d of the %d rows of %s have no label, and are left out.", path, missing, len(rows), name)
        if self.max_rows and len(kept) > self.max_rows:
            kept = np.sort(random.permutation(kept)[: self.max_rows])
        return _DomainRows(path, rows, table.take(kept[shuffled(len(kept))]), checksum, column)

    @cached_property
    def _domains(self) -> dict[str, DomainSettings]:
        if self.files and (self.file or self.domain or self.domains):
            raise self.mistake("give either `files`, or one `file` to cut by `domain` or `domains`", "files")
        self._check_keys()
        given, key = self.files or self.domains, "files" if self.files else "domains" if self.domains else "domain"
        if not given:
            if not self.file or not self.domain or self.dataset:
                raise self.mistake("give `files`, or `domains`, or a `file` of your own and its `domain` column")
            table, _ = self._read(self._tables.folder / expand_home(self.file), self.domain)
            given = {value: value for value in values_of(table, self.domain)}
            if n_empty := table.categories(table.find(self.domain)).count(""):
                logger.info("%s: %d rows have no %r, and are in no domain.", table.origin, n_empty, self.domain)
        if not 2 <= len(given) <= _MOST_DOMAINS:
            raise self.mistake(f"a task takes from 2 to {_MOST_DOMAINS} domains, and this gives {len(given):,}", key)
        return {name: self._domain(each, key, name) for name, each in given.items()}

    def _domain(self, given: object, *keys: str) -> DomainSettings:
        own = lower_keys(given) if isinstance(given, dict) else {"file" if self.files else "values": given}
        shared = {"file": self.file, "column": self.domain if "values" in own else None}
        domain = DomainSettings.parse(shared | own, (*self._location, *keys))
        if (domain.column is None) != (domain.values is None):
            raise self.mistake("give `values` with their `column`, or a range as {rows: [first, last]}", *keys)
        if self.dataset and domain.file not in (published := catalogue()[self.dataset].files):
            raise self.mistake(unknown("file", domain.file, published), *keys)
        return domain

    @cached_property
    def _pairs(self) -> Pairs:
        return Pairs(list(self._domains))

    @cached_property
    def _rows(self) -> dict[str, str]:
        """Each row's pair."""
        known, key = self._pairs, "pairs"
        try:
            pairs, key = known.choose(self.pairs), "row_names"
            names = {known.find(given): name for given, name in (self.row_names or {}).items()}
        except UserError as error:
            raise self.mistake(str(error), key) from None
        rows = {names.get(pair, pair): pair for pair in pairs}
        if len(set(map(str.casefold, rows))) < len(pairs):
            raise self.mistake("two rows would have one name", "row_names")
        return rows
