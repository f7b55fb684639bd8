"""Excel workbooks."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO

from openpyxl import load_workbook
from openpyxl.worksheet._read_only import ReadOnlyWorksheet

from pacda.io.cells import Unreadable
from pacda.io.limits import Allowance, check_padding
from pacda.io.readers.layout import Row, find_table
from pacda.io.readers.parts import Parts
from pacda.io.readers.records import as_text

_EXCEL_ROWS = 2**20
_UNCOMPUTED = Unreadable("the formula has no stored value; open and save the workbook")


def read_xlsx(origin: str, stream: IO[bytes], names: Sequence[str] | None, allowance: Allowance) -> Parts:
    """The largest visible sheet, since notes and cover sheets are small."""
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no data
        # Otherwise openpyxl makes an object for every cell of a sheet's rectangle, and of each merged range.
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
    parts = find_table(origin, lambda: (Row(line, (cells + padding)[margin:width]) for line, cells in rows), names)
    chosen = [f"{origin}: read the largest sheet, {title!r}"] if sum(map(bool, sizes.values())) > 1 else []
    return lambda: (replace(part, notices=(*chosen, *part.notices)) for part in parts())


def _filled_rows(sheet: ReadOnlyWorksheet, formulas: ReadOnlyWorksheet, allowance: Allowance) -> Iterator[Row]:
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
            yield Row(number, cells)
