"""Plain text. Emphasis is the terminal's own, or Markdown's marks where there is no terminal."""

import sys
import textwrap
from collections.abc import Sequence

from tabulate import SEPARATING_LINE, tabulate

from pacda.reporting.layout import Style, error_grid, one_line, significance_grids
from pacda.reporting.table import Table


def render(tables: Sequence[Table]) -> str:
    best, second = ("\x1b[1m{}\x1b[0m", "\x1b[3m{}\x1b[0m") if sys.stdout.isatty() else ("**{}**", "_{}_")
    style = Style(one_line, best.format, second.format, "{1}\n{0}".format)
    return "\n\n\n".join(_render(table, style) for table in tables)


def _render(table: Table, style: Style) -> str:
    (first, *header), *rows, average = error_grid(table, style)
    header = [f"\n{first}", *header]
    if all(name.startswith("\n") for name in header):
        header = [name[1:] for name in header]
    align = ["left", *["center"] * (len(header) - 1)]
    parts = [
        f"{one_line(table.name)}\n{'=' * len(table.name)}",
        tabulate([*rows, SEPARATING_LINE, average], header, disable_numparse=True, colalign=align),
        "\n".join(
            textwrap.fill(one_line(note), 100, break_long_words=False, break_on_hyphens=False) for note in table.notes
        ),
    ]
    for caption, (header, *rows) in significance_grids(table, style):
        align = ["left", "left", *["right"] * 5]
        parts += [caption, tabulate(rows, header, disable_numparse=True, colalign=align)]
    return "\n\n".join(parts)
