"""The formats of `pacda table`. LaTeX has a module of its own."""

import json
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence

from tabulate import SEPARATING_LINE, tabulate

from pacda.core.words import one_line
from pacda.io.csv_text import as_csv
from pacda.reporting import latex
from pacda.reporting.layout import Grid, Style, error_grid, significance_grids, split
from pacda.reporting.paired import Comparison
from pacda.reporting.request import result_rows
from pacda.reporting.table import ColumnGroup, ResultTable

_WIDTH, _WIDEST_NAME = 100, 38
_GAP = 2  # tabulate leaves this between columns, and as much again around a heading


def render(tables: Sequence[ResultTable], name: str) -> str:
    writers = {"text": _text, "markdown": _markdown, "latex": latex.render, "csv": _csv, "json": _json, "tidy": _tidy}
    return writers[name](tables)


def _text(tables: Sequence[ResultTable]) -> str:
    """Emphasis is the terminal's own, or Markdown's marks where there is no terminal."""
    best, second = ("\x1b[1m{}\x1b[0m", "\x1b[3m{}\x1b[0m") if sys.stdout.isatty() else ("**{}**", "_{}_")
    style = Style(_name, best.format, second.format, "{1}\n{0}".format)
    return "\n\n\n".join(_text_table(table, style) for table in tables)


def _name(text: str) -> str:
    return textwrap.fill(one_line(text), _WIDEST_NAME) if len(text) > _WIDEST_NAME else one_line(text)


def _wrapped(text: str) -> str:
    return textwrap.fill(one_line(text), _WIDTH, break_on_hyphens=False)


def _text_table(table: ResultTable, style: Style) -> str:
    (first, *header), *rows = error_grid(table, style)
    header = [f"\n{first}", *header]
    if all(name.startswith("\n") for name in header):
        header = [name[1:] for name in header]
    heading = [table.name, "=" * min(len(table.name), _WIDTH), table.experiment.plan.description]
    parts = [
        "\n".join(map(_wrapped, filter(None, heading))),
        _fitted([header, *rows], 1, "center", ruled_last=True),
        "\n".join(map(_wrapped, table.notes)),
    ]
    for caption, grid, n_names in significance_grids(table, style):
        parts += [_wrapped(caption), _fitted(grid, n_names, "right")]
    return "\n\n".join(parts)


def _fitted(grid: Grid, n_names: int, align: str, ruled_last: bool = False) -> str:
    def width(cell: str) -> int:
        return max(map(len, re.sub("\x1b...", "", cell).split("\n"))) + _GAP * (1 + (cell in grid[0]))

    parts = []
    for header, *rows in split(grid, n_names, width, _WIDTH + _GAP):
        body = [*rows[:-1], SEPARATING_LINE, rows[-1]] if ruled_last else rows
        aligns = ["left"] * n_names + [align] * (len(header) - n_names)
        parts.append(tabulate(body, header, disable_numparse=True, colalign=aligns))
    return "\n\n".join(parts)


def _escape_markdown(text: str) -> str:
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"([\\`*_|\[\]~$#])", r"\\\1", text)


def _markdown_heading(label: str, mark: str) -> str:
    return f"{label} <sup>{mark}</sup>" if mark else label


def _markdown(tables: Sequence[ResultTable]) -> str:
    """GitHub's Markdown."""
    style, parts = Style(_escape_markdown, "**{}**".format, "*{}*".format, _markdown_heading), []
    for table in tables:
        parts += [
            f"## {_escape_markdown(table.name)}",
            *filter(None, [_escape_markdown(table.experiment.plan.description)]),
            _pipes(error_grid(table, style), 1),
            "\n".join(map(_escape_markdown, table.notes)),
        ]
        for caption, grid, n_names in significance_grids(table, style):
            parts += [_escape_markdown(caption), _pipes(grid, n_names)]
    return "\n\n".join(parts)


def _pipes(grid: Grid, n_names: int) -> str:
    align = ["left"] * n_names + ["right"] * (len(grid[0]) - n_names)
    return tabulate(grid[1:], grid[0], tablefmt="pipe", disable_numparse=True, colalign=align)


def _csv(tables: Sequence[ResultTable]) -> str:
    """At full precision: the errors, then the tests, then the notes, each block after an empty row."""
    rows = [row for table in tables for row in [*_csv_rows(table), []]][:-1]
    width = max(map(len, rows))
    return as_csv([[*row, *[""] * (width - len(row))] for row in rows])


def _csv_rows(table: ResultTable) -> Iterator[Sequence[object]]:
    ours, published = table.ours.columns, table.published.columns if table.published else []
    spread = [column for column in ours if column.deviations]
    yield [
        *("experiment", "task", "scored_on"),
        *(column.label for column in ours),
        *(f"{column.label} (std)" for column in spread),
        *(f"{column.label} (published)" for column in published),
    ]
    for row in [*table.rows, None]:
        task = (table.average_label, table.overall_scored_on) if row is None else (row, table.scored_on.get(row))
        figures, deviations = [each.at(row)[0] for each in ours], [each.at(row)[1] for each in spread]
        yield [table.name, *task, *figures, *deviations, *(each.at(row)[0] for each in published)]
    yield from ([], ["experiment", "algorithm", "selection"])
    yield from ([table.name, column.label, column.mark] for column in ours)
    yield from ([], ["experiment", "figures", *Comparison._fields])
    for origin, columns in (("pacda", table.ours), ("published", table.published)):
        yield from ([table.name, origin, *test] for test in (columns.tests if columns else []))
    yield from ([], ["experiment", "note"])
    yield from ([table.name, note] for note in table.notes)


def _json(tables: Sequence[ResultTable]) -> str:
    """For scripts. Keys are only ever added."""
    return json.dumps({table.name: _json_table(table) for table in tables}, indent=1)


def _json_table(table: ResultTable) -> dict[str, object]:
    columns, ranks = table.ours.columns, table.ranks
    missing = [(row, column.label) for row in table.rows for column in columns if row not in column.errors]
    content = {
        "description": table.experiment.plan.description,
        "metric": table.view.metric.name,
        "scored_on": table.overall_scored_on,
        **_json_figures(table.ours, table.rows),
        "averaged_over": table.averaged,
        "missing": [{"task": row, "algorithm": label} for row, label in missing],
        "scored_on_by_task": table.scored_on,
        "selection": {column.label: column.mark or None for column in columns},
        "notes": table.notes,
        "mean_ranks": ranks.means if ranks else {},
        "friedman": ranks.friedman._asdict() if ranks and ranks.friedman else None,
        "mcnemar": [test._asdict() for test in table.task_tests],
        "sweep": table.experiment.plan.sweep,
    }
    if any(column.deviations for column in columns):
        content["std"] = _by_row(table.rows, {column.label: column.deviations for column in columns})
    if table.published:
        figures = _json_figures(table.published, table.rows)
        content["published"] = {"source": table.published.source, "scored_on": "test", **figures}
    return content


def _by_row(rows: list[str], columns: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    return {row: {label: figures[row] for label, figures in columns.items() if row in figures} for row in rows}


def _json_figures(group: ColumnGroup, rows: list[str]) -> dict[str, object]:
    columns = group.columns
    return {
        "errors": _by_row(rows, {column.label: column.errors for column in columns}),
        "average": {column.label: column.average for column in columns if column.average is not None},
        "wilcoxon": [test._asdict() for test in group.tests],
        "differences": [each._asdict() for each in group.differences],
    }


def _tidy(tables: Sequence[ResultTable]) -> str:
    """CSV with one header and a row for each result, with every metric."""
    rows = [row for table in tables for row in result_rows(table.name, table.experiment)]
    header = list(dict.fromkeys(key for row in rows for key in row))
    return as_csv([header, *([row.get(key) for key in header] for row in rows)])
