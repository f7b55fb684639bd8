"""A table laid out as rows of text, for the formats that people read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pacda.reporting.table import Column, Table


@dataclass(frozen=True)
class Style:
    """How a format writes plain text, emphasis, and a column's name with its mark."""

    escape: Callable[[str], str]
    best: Callable[[str], str]
    second: Callable[[str], str]
    heading: Callable[[str, str], str]


Grid = list[list[str]]
"""A header, then rows."""


def error_grid(table: Table, style: Style) -> Grid:
    """The paper's layout, with any published columns to the right of ours."""
    published = table.published.columns if table.published else []
    columns = table.ours.columns + published
    grid = [["Task", *(style.heading(style.escape(column.label), column.mark) for column in columns)]]
    for row in [*table.rows, None]:
        ours = [_figure(column, row) for column in table.ours.columns]
        # Ranked as printed, so that figures that look equal are marked alike.
        ranking = sorted({text[:5] for text in ours if text}) if sum(map(bool, ours)) > 1 else []
        emphasis = dict(zip(ranking, (style.best, style.second), strict=False))
        grid.append(
            [
                style.escape(table.average_label if row is None else row),
                *(emphasis.get(text[:5], str)(style.escape(text or "–")) for text in ours),
                *(style.escape(_figure(column, row) or "–") for column in published),
            ]
        )
    return grid


def _figure(column: Column, row: str | None) -> str:
    if row is None:
        error, deviation = column.average, column.average_deviation
    else:
        error, deviation = column.errors.get(row), column.deviations.get(row)
    if error is None:
        return ""
    return _three_places(error) if deviation is None else f"{_three_places(error)} ± {_three_places(deviation)}"


def _three_places(value: float) -> str:
    # 0.2125 and 0.2135 both round up, whichever side of them the nearest float is on.
    return f"{value + 1e-12:.3f}"


def significance_grids(table: Table, style: Style) -> Iterator[tuple[str, Grid]]:
    """The Wilcoxon tests with their caption: ours, then the published columns'."""
    for columns, among in ((table.ours, ""), (table.published, " among the published columns")):
        if columns and columns.tests:
            caption = f"Exact two-sided Wilcoxon signed-rank tests{among}. A win is a lower error for A."
            rows = [
                [style.escape(a), style.escape(b), str(n), str(wins), str(losses), f"{p:.5f}", f"{p_holm:.5f}"]
                for a, b, n, wins, losses, p, p_holm in columns.tests
            ]
            yield caption, [["A", "B", "Tasks", "Wins", "Losses", "p", "p (Holm)"], *rows]


def one_line(text: str) -> str:
    """Text without line breaks or control characters, which would break a row or act as terminal escape codes."""
    return "".join(character if character.isprintable() else " " for character in text)
