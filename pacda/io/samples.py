"""A user's source and target files, read together as one problem."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pacda.core.arguments import NEW_CLASS, is_doubtful_class
from pacda.core.errors import UserError
from pacda.core.problem import Problem, domains_of
from pacda.io.cells import TypedNumber, category
from pacda.io.images import LABEL, PATH, is_folder, read_folder
from pacda.io.labels import Classes
from pacda.io.matching import Schema, find_label
from pacda.io.readers import read_table
from pacda.io.readers.in_memory import as_table
from pacda.io.sheets import RANDOM, STAMP, Sheet, draws_of, filled_rows, is_sheet, n_listed, other_file, stamps_of
from pacda.io.table import Table

logger = logging.getLogger(__name__)
_ROLES = {
    "--label": "the label",
    "--text": "a text",
    "--image": "an image",
    "--drop": "left out",
    "--categorical": "a category",
    "--group": "the group",
}
_COMPATIBLE_ROLES = {("--drop", "--group"), ("--categorical", "--group"), ("--image", "--group")}


class Samples(NamedTuple):
    """A problem whose parts are tables and whose labels are class numbers, and what its columns mean."""

    problem: Problem
    schema: Schema
    """The first source's columns."""
    texts: list[int]
    classes: Classes
    dropped: Sequence[int] = ()
    named_categorical: Sequence[int] = ()
    group: int | None = None
    weight: int | None = None
    labelled_at: Sequence[int] = ()
    """The target's rows that are also among the labelled ones, where sheets from `pacda audit` say so."""
    is_one_draw: bool = False
    """Whether the labelled target rows are verified to be one whole random draw from the target."""

    @property
    def categorical(self) -> list[int]:
        """The columns whose numbers are only codes, by the user's word or by their type in the source."""
        source = self.problem.parts[0]
        return [*self.named_categorical, *map(source.find, source.category_names)]

    @property
    def sources(self) -> list[Table]:
        return list(self.problem.parts[: self.problem.n_sources])

    @property
    def target(self) -> Table:
        return self.problem.parts[-1]


def read_samples(
    sources: Sequence[object],
    target: object,
    label: str | None = None,
    texts: Sequence[str] = (),
    decimal: str | None = None,
    target_labels: Sequence[object] = (),
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    group: str | None = None,
    weight: str | None = None,
    images: Sequence[str] = (),
) -> Samples:
    """Each sample is a file, a folder of images, a `Table`, or a table or a matrix in memory."""
    given = label, group, *texts, *images, *drop, *categorical
    named = [name for name in given if name and not name.lstrip("-").isdecimal()]
    if in_memory := not isinstance(first := sources[0], str | Path):
        source = announced(as_table(first, decimal, "the source"))
    elif is_folder(first):
        images = images or [PATH]
        if (source := announced(read_folder(Path(first), images[0], label or LABEL))).is_empty(1):
            raise UserError(f"{first} has no labels. The source comes first, and needs a subfolder for each class.")
    else:
        source = announced(read_table(Path(first), named, decimal, quick=True))
    # This schema has no label, so a target folder's subfolders are not read.
    unlabelled_schema = replace(Schema.of(source, None), images=list(map(source.find, images)) * is_folder(target))
    unlabelled = announced(unlabelled_schema.read(target, decimal, "the target"))
    roles = {"--text": texts, "--image": images, "--drop": drop, "--categorical": categorical}
    roles["--group"] = [group] if group else []
    found = {option: list(map(source.find, names)) for option, names in roles.items()}
    position = find_label(source, unlabelled, label, found["--drop"] + found["--group"])
    for (one, ours), (other, theirs) in combinations([("--label", [position]), *found.items()], 2):
        if (both := set(ours) & set(theirs)) and (one, other) not in _COMPATIBLE_ROLES:
            raise UserError(
                f"{source.names[min(both)]!r} cannot be both {_ROLES[one]} and {_ROLES[other]}; check {one} and {other}"
            )

    schema = replace(Schema.of(source, position), images=sorted(set(found["--image"])))
    source = announced(schema.with_images(replace(source, notices=()), first))
    unlabelled = announced(schema.with_images(replace(unlabelled, notices=()), target))
    columns = [(source, position)]
    columns += [_with_label(schema, each, decimal, f"source {k}") for k, each in enumerate(sources[1:], 2)]
    known, places, is_one_draw = _target_labels(target_labels, unlabelled, schema, decimal)
    order = schema.blind_order(unlabelled)
    unlabelled, places = unlabelled.take(order), np.argsort(order)[places].tolist()
    on_target = [_with_label(schema, each, decimal, "target_labels") for each in known]
    classes = Classes.of(source, position, columns[1:])
    if _has_new_class(on_target, classes):
        classes = Classes.of(source, position, [*columns[1:], *on_target])
    if in_memory and source.columns[position].dtype == object:
        are_text = any(not isinstance(cell, TypedNumber) for cell in source.columns[position] if cell)
        classes = replace(classes, are_text=are_text)
    labelled = [_labelled_rows(table, at, classes, "source") for table, at in columns]
    sizes = [len(y) for _, y in labelled]
    labelled += [_labelled_rows(table, at, classes, "file") for table, at in on_target]
    tables, labels = zip(*labelled, strict=True)
    y = np.concatenate(labels)
    problem = Problem((*tables, unlabelled), y, domains_of(sizes, len(y) - sum(sizes) + len(unlabelled)))
    samples = Samples(problem, schema, found["--text"], classes, found["--drop"], found["--categorical"])
    group_at, weight_at = (None if name is None else source.find(name) for name in (group, weight))
    return samples._replace(group=group_at, weight=weight_at, labelled_at=places, is_one_draw=is_one_draw)


def several(given: object) -> list[object]:
    """One sample or a list of them, as a list with no file twice. A list of dicts is the rows of one table."""
    if not isinstance(given, list | tuple) or any(isinstance(each, Mapping) for each in given):
        return [] if given is None else [given]
    return list({Path(each).resolve() if isinstance(each, str | Path) else id(each): each for each in given}.values())


def _target_labels(
    given: Sequence[object], target: Table, schema: Schema, decimal: str | None
) -> tuple[list[Table], list[int], bool]:
    """The tables of labelled target rows, then the values of `Samples.labelled_at` and `Samples.is_one_draw`."""
    tables = [schema.read(each, decimal, "target_labels") for each in given]
    others = [table for table in tables if not is_sheet(table)]
    if not (sheets := [Sheet.of(announced(table), schema) for table in tables if is_sheet(table)]):
        return others, [], False
    for sheet in sheets:
        sheet.check_random()
    if reason := other_file(sheets, target, schema):
        raise UserError(
            f"{reason}, so it is no sample of this target. Draw a new sheet. If its rows stand for this target all the "
            f"same, give a copy without the column {STAMP!r}."
        )
    filled = filled_rows(sheets, target, schema)
    places = [place for _, own in filled for place in own.tolist()]
    if (n_blank := n_listed(sheets) - len(places)) > 0:
        logger.info("%s rows of the sheets have no new label, and are left out.", f"{n_blank:,}")
    drawn, sizes = draws_of(stamps_of(sheets), RANDOM, np.ones(len(target), bool))
    is_one_draw = len(sizes) == 1 and not others and set(places) == set(np.flatnonzero(drawn).tolist())
    return [*(replace(table, notices=()) for table, _ in filled), *others], places, is_one_draw


def announced(table: Table) -> Table:
    """The table, after logging what its reader skipped or chose."""
    for notice in table.notices:
        logger.info("%s", notice)
    return table


def _with_label(schema: Schema, data: object, decimal: str | None, origin: str) -> tuple[Table, int]:
    table, label = announced(schema.read(data, decimal, origin)), schema.label or 0
    position = schema.match(table).get(label)
    if position is None or table.is_empty(position):
        raise UserError(
            f"{table.origin} has no labels in {schema.names[label]!r}. Only the last file needs none, and each "
            "--target-labels takes one file."
        )
    return table, position


def _has_new_class(columns: Sequence[tuple[Table, int]], classes: Classes) -> bool:
    """Whether the target's labels have a class that the sources lack. One that is likelier a typo is an error."""
    known, labels = set(map(category, classes.names)), [table.names_in(at) for table, at in columns]
    counts = Counter(label for each in labels for label in each if label)
    new = Counter({label: count for label, count in counts.items() if label not in known})
    for label, count in new.items():
        first = next(k for k, each in enumerate(labels) if label in each)
        (table, at), row = columns[first], labels[first].index(label)
        found = f"{table.where(row)}: no source has the label {table.texts(at)[row]!r}"
        if is_doubtful_class(count, new.total(), counts.total()):
            classes.codes(table, at)  # which refuses a label that can be no class
            raise UserError(f"{found}, only {', '.join(classes.names[:10])}. {NEW_CLASS}.")
        logger.warning(
            "%s. It is learned as a new class from %d rows, with the target's labels as a source.", found, count
        )
    return bool(new)


def _labelled_rows(table: Table, position: int, classes: Classes, role: str) -> tuple[Table, np.ndarray]:
    y = classes.codes(table, position)
    if len(unlabelled := np.flatnonzero(y < 0)):
        count = f"{len(unlabelled):,} of the {role}'s {len(y):,} rows"
        logger.info("%s have no label and are left out, the first at %s.", count, table.where(int(unlabelled[0])))
    return table.take(np.flatnonzero(y >= 0)), y[y >= 0]
