"""The sheet of rows to label that `pacda audit` writes, and reading it back."""

import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pacda.core.errors import UserError
from pacda.io.cells import name_key, unescaped
from pacda.io.images import ImageCell
from pacda.io.matching import Schema, fingerprint, row_keys
from pacda.io.table import Notation, Table, text_column

ROW, STAMP = "row", "audit_sheet"
RANDOM, COMPARE = "random", "compare"
_KEPT = " (kept)"
_STRATIFIED = re.compile(r"(?:precision|recall|cost)(\d{1,6})p(\d{1,3})", re.ASCII)
_STAMP = re.compile(
    r"([a-z\d]+)-([1-9]\d{0,8})x([1-9]\d{0,3})-seed(\d{1,10})-(\d{1,9})rows-([\da-f]{8})-([\da-f]{8})", re.ASCII
)


class Stamp(NamedTuple):
    """How a sheet was drawn. It stands in every row, so that it survives sorting."""

    kind: str
    """`RANDOM`, `COMPARE`, or a `stratified_kind`."""
    size: int
    n_draws: int
    """Each draw has `size` rows. A follow-up sheet counts the earlier draws too, but lists only the new rows."""
    seed: int
    n_rows: int
    file: str
    model: str

    def __str__(self) -> str:
        return "{}-{}x{}-seed{}-{}rows-{}-{}".format(*self)


def stratified_kind(metric: str, positive: int, share: float) -> str:
    """The kind of a draw that takes this share of its rows from the predictions of class number `positive`."""
    return f"{metric}{positive}p{round(100 * share)}"


def stratification(kind: str) -> tuple[int, int]:
    """The class number and the percentage in a stratified kind."""
    positive, percent = _STRATIFIED.findall(kind)[0]
    return int(positive), int(percent)


def draws_of(stamps: Sequence[Stamp], kind: str, pool: np.ndarray, *more: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Marks the rows of `pool` that the stamps' draws of this kind picked, and gives each draw's size.

    The rows are drawn again, so one that was deleted from a sheet or added to it is known.
    """
    rows, draws = np.zeros(len(pool), bool), single_draws(stamps, kind, pool, *more)
    for each in draws:
        rows[each] = True
    return rows, list(map(len, draws))


def single_draws(
    stamps: Sequence[Stamp],
    kind: str,
    pool: np.ndarray,
    predicted: np.ndarray | None = None,
    shuffled: np.ndarray | None = None,
) -> list[np.ndarray]:
    """The numbers of the rows in each of those draws.

    The rows that are `shuffled` may be more than the pool, so that a pool with a few other rows gets nearly the same.
    """
    code, draws = {RANDOM: 0, COMPARE: 1}.get(kind, zlib.crc32(kind.encode())), []
    sizes = {
        (int(each.file, 16), int(each.model, 16), code, each.size, each.seed, k): each.size
        for each in stamps
        if each.kind == kind
        for k in range(each.n_draws)
    }
    for key, size in sizes.items():
        # NumPy promises never to change the numbers of RandomState, unlike those of its newer generators.
        random = np.random.RandomState(np.random.SeedSequence(key).generate_state(4))
        order = random.permutation(np.flatnonzero(pool if shuffled is None else shuffled))
        order = order[pool[order]]
        if kind not in (RANDOM, COMPARE):  # if a stratum is too small for its share, the other gives more
            positive, percent = stratification(kind)
            above, below = (order[(np.asarray(predicted)[order] == positive) == side] for side in (True, False))
            n_above = math.ceil(size * percent / 100)
            order = np.r_[above[:n_above], below, above[n_above:]]
        draws.append(order[:size].copy())
    return draws


def sheet_columns(
    target: Table, rows: np.ndarray, schema: Schema, stamp: Stamp, hidden: Sequence[int] = ()
) -> dict[str, list[str]]:
    """The rows' numbers and cells, an empty column for their labels, and the stamp. `hidden` columns are left out."""
    rows = rows[schema.blind_order(target.take(rows))]
    owns, drawn = {at: own for own, at in schema.match(target).items()}, target.take(rows)
    columns = {ROW: [str(row + 1) for row in rows]}
    for position, name in enumerate(target.names):
        if (own := owns.get(position)) not in (schema.label, *hidden):
            texts = [re.sub(r"\r\n?", "\n", text) for text in drawn.texts(position)]
            columns[_heading(name if own is None else schema.names[own])] = texts
    return columns | {label_heading(schema): [""] * len(rows), STAMP: [str(stamp)] * len(rows)}


def label_heading(schema: Schema) -> str:
    return _heading(schema.names[schema.label or 0])


def _heading(name: str) -> str:
    """A column's name on the sheet, which must differ from those of the sheet's own two columns."""
    return name + _KEPT * (name_key(name.replace(_KEPT, "")) in (ROW, name_key(STAMP)))


def is_sheet(table: Table) -> bool:
    return name_key(STAMP) in table.positions


@dataclass(frozen=True)
class Sheet:
    """A filled sheet, or several that were pasted together."""

    cells: Table
    """The target's columns, under their original names, and then the labels."""
    rows: np.ndarray
    """Each row's place in the target, from 0."""
    stamps: list[Stamp]

    @classmethod
    def of(cls, table: Table, schema: Schema) -> "Sheet":
        names = [unescaped(name) for name in table.names]
        table = replace(table.as_written(), names=names, whole=None)
        for name in (ROW, label_heading(schema), STAMP):
            if name_key(name) not in table.positions:
                raise UserError(f"{table.origin} has no column {name!r}; keep every column that `pacda audit` wrote")
        row, label, stamp = map(table.find, (ROW, label_heading(schema), STAMP))
        numbers = table.numbers(row)
        if not (whole := (numbers >= 1) & (numbers < 2**53) & (numbers % 1 == 0)).all():
            raise UserError(f"{table.where(int(whole.argmin()), row)}: this is not the number of a row")
        stamps = table.parsed(stamp, _parse, "what `pacda audit` wrote there")
        if not any(stamps):
            raise UserError(f"{table.origin}: the column {STAMP!r} was emptied; copy it from the sheet as it was drawn")
        kept = [at for at in range(len(names)) if at not in (row, label, stamp)]
        if not schema.has_header:  # so columns will be matched by position, and the user may have moved or added some
            kept = [at for name in schema.names if (at := table.positions.get(name_key(name), label)) != label]
        kept.append(label)
        cells = replace(
            table,
            names=[names[at].removesuffix(_KEPT) if _heading(names[at]) != names[at] else names[at] for at in kept],
            columns=[_unescaped_column(table.columns[at]) for at in kept],
            label=len(kept) - 1,
        )
        return cls(cells, numbers.astype(int) - 1, list(dict.fromkeys(filter(None, stamps))))

    def filled_from(self, target: Table, schema: Schema) -> Table:
        """The sheet's labels beside the target's own cells, since a spreadsheet may have rounded those on the sheet."""
        if (last := self.rows.max()) >= len(target):
            raise UserError(f"{self.cells.where(int(self.rows.argmax()))}: {target.origin} has no row {last + 1}")
        rows, labels, positions = target.take(self.rows).as_written(), self.cells.columns[-1], schema.match(target)
        if target.matrix is None:
            self._check_order(*row_keys(schema, self.cells, rows))
        owns = sorted({*positions, label := schema.label or 0})
        notation = Notation.of(labels, self.cells.lines)
        return replace(
            rows,
            origin=self.cells.origin,
            lines=self.cells.lines,
            names=[schema.names[own] for own in owns],
            columns=[labels if own == label else rows.columns[positions[own]] for own in owns],
            whole=[notation if own == label else rows.notations[positions[own]] for own in owns],
            label=owns.index(label),
            is_folder=False,
        )

    def _check_order(self, ours: list[bytes], theirs: list[bytes]) -> None:
        others = set(theirs)
        moved = [row for row, key in enumerate(ours) if key != theirs[row] and key in others]
        if len(moved) > 1:
            raise UserError(
                f"{self.cells.where(moved[0])}: these are the cells of another row than row {self.rows[moved[0]] + 1}. "
                "Was part of the sheet sorted without the rest?"
            )

    def check_random(self) -> None:
        if any(stamp.kind == COMPARE for stamp in self.stamps):
            raise UserError(
                f"{self.cells.origin} was drawn with --compare. It holds only rows on which two models disagree, so it "
                "is no random sample of the target; give it to `pacda audit --labels`, or draw one without --compare"
            )
        if any(stamp.kind != RANDOM for stamp in self.stamps):
            raise UserError(
                f"{self.cells.origin} was drawn with --metric. It is stratified by the predictions, so it is no random "
                "sample of the target; give it to `pacda audit` or `pacda update`, or draw one without --metric"
            )

    def as_sample(self) -> Table:
        """Its own cells, with each row once, for use without the file that it was drawn from."""
        self.check_random()
        if any(isinstance(cell, ImageCell) for column in self.cells.columns for cell in column):
            raise UserError(
                f"{self.cells.origin} is a sheet, whose paths are relative to the target that it was drawn from. "
                "Give both, to `pacda audit --labels` or to `pacda certify --target-labels`."
            )
        once = np.argsort(np.array(self.cells.categories(-1)) == "", kind="stable")  # a label comes before a blank
        is_of_one_file = len({stamp.file for stamp in self.stamps}) == 1
        return self.cells.take(once[np.unique(self.rows[once], return_index=True)[1]]) if is_of_one_file else self.cells


def stamps_of(sheets: Sequence[Sheet]) -> list[Stamp]:
    return [stamp for sheet in sheets for stamp in sheet.stamps]


def n_listed(sheets: Sequence[Sheet]) -> int:
    """How many rows the sheets had when they were drawn."""
    return sum(stamp.n_rows for stamp in set(stamps_of(sheets)))


def other_file(sheets: Sequence[Sheet], target: Table, schema: Schema) -> str | None:
    """A message if a sheet was not drawn from the target."""
    own = fingerprint(target, schema)
    for sheet in sheets:
        if any(stamp.file != own for stamp in sheet.stamps):
            return f"{sheet.cells.origin} was drawn from another file than {target.origin}, or that has changed since"
    return None


def filled_rows(sheets: Sequence[Sheet], target: Table, schema: Schema) -> list[tuple[Table, np.ndarray]]:
    """The target's rows that the sheets label, each once: a table for each sheet that adds some, with their places."""
    found, labels = [], dict[int, str]()
    for sheet in sheets:
        table, given, new = sheet.filled_from(target, schema), sheet.cells.categories(-1), []
        if not any(given):
            raise UserError(f"{table.origin} has no labels yet; fill in its column {label_heading(schema)!r}")
        for line in np.argsort(sheet.rows, kind="stable").tolist():
            if given[line] and (row := int(sheet.rows[line])) not in labels:
                labels[row] = given[line]
                new.append(line)
            elif given[line] and labels[row] != given[line]:
                raise UserError(f"{table.where(line)}: row {row + 1} already has another label; keep the right one")
        found += [(table.take(np.array(new)), sheet.rows[new])] if new else []
    return found


def _parse(text: str) -> Stamp | None:
    if not (match := _STAMP.fullmatch(text.strip().lower())):
        return None
    kind, size, n_draws, seed, n_rows, file, model = match.groups()
    is_known = kind in (RANDOM, COMPARE) or _STRATIFIED.fullmatch(kind)
    return Stamp(kind, int(size), int(n_draws), int(seed), int(n_rows), file, model) if is_known else None


def _unescaped_column(column: np.ndarray) -> np.ndarray:
    return column if column.dtype.kind == "f" else text_column(map(unescaped, column))
