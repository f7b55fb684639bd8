"""GitHub's Markdown."""

import re
from collections.abc import Sequence

from tabulate import tabulate

from pacda.core.words import one_line
from pacda.reporting.layout import Grid, Style, error_grid, significance_grids
from pacda.reporting.table import Table


def _escape(text: str) -> str:
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"([\\`*_|\[\]~$#])", r"\\\1", text)


def _heading(label: str, mark: str) -> str:
    return f"{label} <sup>{mark}</sup>" if mark else label


_STYLE = Style(_escape, "**{}**".format, "*{}*".format, _heading)


def render(tables: Sequence[Table]) -> str:
    parts = []
    for table in tables:
        parts += [
            f"## {_escape(table.name)}",
            *filter(None, [_escape(table.experiment.plan.description)]),
            _pipes(error_grid(table, _STYLE), 1),
            "\n".join(map(_escape, table.notes)),
        ]
        for caption, grid, n_names in significance_grids(table, _STYLE):
            parts += [_escape(caption), _pipes(grid, n_names)]
    return "\n\n".join(parts)


def _pipes(grid: Grid, n_names: int) -> str:
    align = ["left"] * n_names + ["right"] * (len(grid[0]) - n_names)
    return tabulate(grid[1:], grid[0], tablefmt="pipe", disable_numparse=True, colalign=align)
