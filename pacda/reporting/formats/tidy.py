"""CSV with one header and a row for each result, with every metric."""

from collections.abc import Sequence

from pacda.reporting.formats.csv import as_csv
from pacda.reporting.table import Table
from pacda.reporting.tidy import result_rows


def render(tables: Sequence[Table]) -> str:
    rows = [row for table in tables for row in result_rows(table.name, table.experiment)]
    header = list(dict.fromkeys(key for row in rows for key in row))
    return as_csv([header, *([row.get(key) for key in header] for row in rows)])
