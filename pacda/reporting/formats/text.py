"""Plain text. Emphasis is the terminal's own, or Markdown's marks where there is no terminal."""

import re
import sys
import textwrap
from collections.abc import Sequence

from tabulate import SEPARATING_LINE, tabulate

from pacda.core.words import one_line
from pacda.reporting.layout import Grid, Style, error_grid, significance_grids, split
from pacda.reporting.table import Table

_WIDTH, _WIDEST_NAME = 100, 38
_GAP = 2  # tabulate leaves this between columns, and as much again around a heading


def render(tables: Sequence[Table]) -> str:
    best, second = ("\x1b[1m{}\x1b[0m", "\x1b[3m{}\x1b[0m") if sys.stdout.isatty() else ("**{}**", "_{}_")
    style = Style(_name, best.format, second.format, "{1}\n{0}".format)
    return "\n\n\n".join(_render(table, style) for table in tables)


def _name(text: str) -> str:
    return textwrap.fill(one_line(text), _WIDEST_NAME) if len(text) > _WIDEST_NAME else one_line(text)


def _wrapped(text: str) -> str:
    return textwrap.fill(one_line(text), _WIDTH, break_on_hyphens=False)


def _render(table: Table, style: Style) -> str:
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
