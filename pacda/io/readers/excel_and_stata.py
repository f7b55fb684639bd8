"""Excel workbooks and Stata's dta files, each read whole by its library."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import IO, Any

import pandas as pd
from pandas.io.stata import StataReader

from pacda.io.cells import LabelledNumber, UnreadableCell, is_missing, is_number
from pacda.io.files import Allowance, check_padding
from pacda.io.readers.in_memory import as_text, of_frame
from pacda.io.readers.layout import GridRow, find_table
from pacda.io.readers.parts import Parts
from pacda.io.table import Table

_EXCEL_ROWS = 2**20
_UNCOMPUTED = UnreadableCell("the formula has no stored value; open and save the workbook")

_STATA_SIZES = {
    114: (109, 33, 49),
    109: (109, 33, 12),
    106: (109, 9, 12),
    105: (60, 9, 12),
    103: (42, 9, 7),
    0: (40, 9, 7),
}
"""From each version of the format on, the bytes of the header, of a name, and of a display format."""
_NO_ANSWER = re.compile(r"refus|declin|n.t know|unknown|^missing|applicable|no (answer|response)|\b(dk|iap)\b", re.I)


def read_xlsx(origin: str, stream: IO[bytes], names: Sequence[str] | None, allowance: Allowance) -> Parts:
    """The largest visible sheet, since notes and cover sheets are small."""
    from openpyxl import load_workbook  # which is optional

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no data
        # Unless it is read-only, openpyxl makes an object for every empty or merged cell.
        values, formulas = (
            load_workbook(stream, read_only=True, data_only=flag, keep_links=False) for flag in (True, False)
        )
        visible = (sheet.title for sheet in values.worksheets if sheet.sheet_state == "visible")
        sheets = {title: list(_filled_rows(values[title], formulas[title], allowance)) for title in visible}

    sizes = {title: sum(len(row.filled) for row in rows) for title, rows in sheets.items()}
    rows = sheets[title := max(sizes, key=sizes.__getitem__)]
    margin = min((next(k for k, cell in enumerate(row.cells) if cell.strip()) for row in rows), default=0)
    width = max((len(row.cells) for row in rows), default=0)
    check_padding(origin, len(rows), width, sizes[title])
    padding = [""] * width
    parts = find_table(origin, lambda: (GridRow(line, (cells + padding)[margin:width]) for line, cells in rows), names)
    chosen = [f"{origin}: read the largest sheet, {title!r}"] if sum(map(bool, sizes.values())) > 1 else []
    return lambda: (part.noting(*chosen) for part in parts())


def _filled_rows(sheet: Any, formulas: Any, allowance: Allowance) -> Iterator[GridRow]:
    """The non-empty rows, each cut after its last filled cell."""
    sheet.reset_dimensions()  # some programs state them wrongly
    formulas.reset_dimensions()
    for number, (row, written) in enumerate(zip(sheet.rows, formulas.rows, strict=True), start=1):
        if number > _EXCEL_ROWS:
            raise ValueError(f"a row is numbered above Excel's limit of {_EXCEL_ROWS:,}")
        cells = [
            _UNCOMPUTED if (cell.value, cell.data_type, own.data_type) == (None, "n", "f") else as_text(cell.value)
            for cell, own in zip(row, written, strict=True)
        ]
        allowance.spend(8 * len(cells) + sum(map(len, cells)))  # gaps and repeated texts take no room in the file
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield GridRow(number, cells)


def read_stata(origin: str, stream: IO[bytes], allowance: Allowance) -> Table:
    """A value that has a label is spelled as the label, as Stata shows it."""
    with (
        warnings.catch_warnings(action="ignore"),  # of old encodings
        pd.option_context("future.infer_string", False),  # so that a long text is not copied to each cell that uses it
        # Unlike a file's, this stream's `read` allocates only what there is, whatever size the header claims.
        StataReader(io.BytesIO(content := stream.read())) as reader,
    ):
        frame = reader.read(convert_categoricals=False)  # pandas would refuse two values that share a label
        label_sets, notices = reader.value_labels(), []
        for name, set_name in zip(frame.columns, _label_set_names(content, frame.shape[1]), strict=True):
            if labels := label_sets.get(set_name):
                frame[name], readings = _with_labels(frame[name], labels)
                if readings:
                    notices.append(f"{origin}, column {name!r}: where it is used as a number, read {readings}.")
            allowance.spend(sum(len(cell) for cell in frame[name] if isinstance(cell, str)))
    return of_frame(origin, frame).noting(*notices)


def _label_set_names(content: bytes, n_columns: int) -> list[str]:
    """The name of each column's set of value labels. pandas has no public call for it, so this reads the header."""
    if content.startswith(b"<"):  # from format 117 on, each section has tags
        version = int(content[:100].partition(b"<release>")[2][:3])
        start = content.index(b"</formats><value_label_names>") + len(b"</formats><value_label_names>")
        width = 33 if version == 117 else 129
    else:  # they follow the header, and each column's type, name, place in the sort order and display format
        version = content[0]
        header, width, display = next(sizes for first, sizes in _STATA_SIZES.items() if version >= first)
        start = header + n_columns * (1 + width + 2 + display) + 2
    names = (content[start + k * width : start + (k + 1) * width].partition(b"\0")[0] for k in range(n_columns))
    return [name.decode("utf-8" if version >= 118 else "latin-1") for name in names]


def _with_labels(column: pd.Series, labels: dict[int, str]) -> tuple[pd.Series, str]:
    """The column with labels in place of their values. If it mostly holds numbers, also what each label counts as."""
    present = set(column.dropna())
    labelled, unlabelled = sorted(present & labels.keys()), present - labels.keys()
    numbers = unlabelled if len(unlabelled) > len(labelled) else set()
    cells = {value: _labelled_cell(value, as_text(label), numbers) for value, label in labels.items()}
    coded = [cells[value] for value in labelled if numbers and isinstance(cells[value], LabelledNumber)][:10]
    readings = (f"{cell[:40]!r} as {'missing' if math.isnan(float(cell)) else f'{float(cell):g}'}" for cell in coded)
    return pd.Series([cells.get(value, value) for value in column], dtype=object), ", ".join(readings)


def _labelled_cell(value: int, label: str, numbers: set[float]) -> str:
    """The value is NaN if the label means no answer, or has no digit and lies apart from the unlabelled `numbers`."""
    if is_number(label) or is_missing(label):
        return label
    is_apart = bool(numbers) and not min(numbers) - 1 <= value <= max(numbers) + 1 and not re.search(r"\d", label)
    return LabelledNumber(label, math.nan if is_apart or _NO_ANSWER.search(label) else value)
