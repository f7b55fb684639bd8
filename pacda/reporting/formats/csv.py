"""CSV at full precision: the errors, then the tests, then the notes, each block after an empty row."""

from collections.abc import Iterator, Sequence

from pacda.io.csv_text import as_csv
from pacda.reporting.table import Table
from pacda.reporting.wilcoxon import Comparison


def render(tables: Sequence[Table]) -> str:
    rows = [row for table in tables for row in [*_rows(table), []]][:-1]
    width = max(map(len, rows))
    return as_csv([[*row, *[""] * (width - len(row))] for row in rows])


def _rows(table: Table) -> Iterator[Sequence[object]]:
    ours, published = table.ours.columns, table.published.columns if table.published else []
    spread = [column for column in ours if column.deviations]
    yield [
        *("experiment", "task", "scored_on"),
        *(column.label for column in ours),
        *(f"{column.label} (std)" for column in spread),
        *(f"{column.label} (published)" for column in published),
    ]
    for row in table.rows:
        yield [
            *(table.name, row, table.scored_on.get(row)),
            *(column.errors.get(row) for column in ours),
            *(column.deviations.get(row) for column in spread),
            *(column.errors.get(row) for column in published),
        ]
    yield [
        *(table.name, table.average_label, table.overall_scored_on),
        *(column.average for column in ours),
        *(column.average_deviation for column in spread),
        *(column.average for column in published),
    ]
    yield from ([], ["experiment", "algorithm", "selection"])
    yield from ([table.name, column.label, column.mark] for column in ours)
    yield from ([], ["experiment", "figures", *Comparison._fields])
    for origin, columns in (("pacda", table.ours), ("published", table.published)):
        yield from ([table.name, origin, *test] for test in (columns.tests if columns else []))
    yield from ([], ["experiment", "note"])
    yield from ([table.name, note] for note in table.notes)
