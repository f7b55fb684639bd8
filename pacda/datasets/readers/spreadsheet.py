"""Excel workbooks."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import replace

from pacda.datasets.readers.layout import Row, table_of_rows
from pacda.datasets.readers.records import as_text
from pacda.datasets.table import Table
from pacda.errors import UserError


def read_xlsx(origin: str, content: bytes, names: Sequence[str] | None) -> Table:
    """The largest visible sheet, since notes and cover sheets are small."""
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no data
        values, formulas = (load_workbook(io.BytesIO(content), data_only=flag) for flag in (True, False))
    sheets = {
        sheet.title: [Row(number, list(map(as_text, cells))) for number, cells in enumerate(sheet.values, start=1)]
        for sheet in values.worksheets
        if sheet.sheet_state == "visible"
    }
    sizes = {title: sum(len(row.filled) for row in rows) for title, rows in sheets.items()}
    title = max(sizes, key=sizes.__getitem__)
    for row in formulas[title].iter_rows():
        for cell in row:
            if (
                cell.data_type == "f"
                and values[title][cell.coordinate].value is None
                and values[title][cell.coordinate].data_type == "n"
            ):
                raise UserError(
                    f"{origin}, cell {cell.coordinate}: the formula has no stored value; open and save the workbook"
                )
    rows = sheets[title]
    margin = min((next(k for k, cell in enumerate(row.cells) if cell.strip()) for row in rows if row.filled), default=0)
    width = max((k + 1 for row in rows for k, cell in enumerate(row.cells) if cell.strip()), default=0)
    table = table_of_rows(origin, [Row(row.line, row.cells[margin:width]) for row in rows if row.filled], names)
    chosen = [f"{origin}: read the largest sheet, {title!r}"] if sum(map(bool, sizes.values())) > 1 else []
    return replace(table, notices=(*chosen, *table.notices))
