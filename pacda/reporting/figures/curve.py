"""A metric against a swept key, with 95% intervals. Rows that also differ in other ways get panels of their own."""

from itertools import cycle
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pacda.core.errors import UserError, unknown
from pacda.core.words import one_line
from pacda.reporting.figures.canvas import BLUE, DASH_DOTS, GREEN, GREY, ORANGE, PINK, RED, WIDTH
from pacda.reporting.paired import interval
from pacda.reporting.table import Table

_COLOURS, _DASHES = (BLUE, RED, GREEN, ORANGE, PINK, GREY), ("-", "--", "-.", ":", DASH_DOTS)
_LOG_SPAN = 30  # values that span this factor get a log axis


def swept_keys(table: Table) -> list[str]:
    """The keys that take several values, with the one that takes most first."""
    levels: dict[str, set[float | str]] = {}
    for row in table.rows:
        for key, level in table.experiment.plan.sweep.get(row, {}).items():
            levels.setdefault(key, set()).add(level)
    return sorted((key for key in levels if len(levels[key]) > 1), key=lambda key: -len(levels[key]))


def draw(table: Table, key: str | None = None) -> Figure:
    if not (keys := swept_keys(table)):
        raise UserError(f"{table.name} has no sweep; give a key of its task a list of values, and run the config again")
    if (key := key or keys[0]) not in keys:
        raise UserError(unknown("swept key", key, keys))
    panels: dict[str, dict[str, float | str]] = {}
    for row in table.rows:
        if key in (swept := table.experiment.plan.sweep.get(row, {})):
            # A row's name has the key as `key=value`, or else begins with the value, as in "10°".
            parts = row.split(", ")
            rest = [part for part in parts if not part.startswith(f"{key}=")]
            panels.setdefault(", ".join(parts[1:] if rest == parts else rest), {})[row] = swept[key]

    across = min(len(panels), 2 if len(panels) == 4 else 3)
    down = ceil(len(panels) / across)
    figure = Figure(figsize=(WIDTH, 3.3 if down == 1 else 0.8 + 1.7 * down))
    grid = list(figure.subplots(down, across, sharey=True, squeeze=False).flat)
    for axes, (title, levels) in zip(grid, panels.items(), strict=False):
        _panel(axes, table, levels)
        axes.set_title(one_line(title), parse_math=False)
        axes.set_xlabel(one_line(key), parse_math=False)
    for axes in grid[len(panels) :]:
        axes.remove()
    labels = [one_line(column.label) for column in table.ours.columns]
    legend = figure.legend(grid[0].containers, labels, loc="outside lower center", ncols=min(len(labels), 4))
    for text in legend.get_texts():
        text.set_parse_math(False)
    over = sorted({sample.over for sample in table.samples.values() if sample.draws is not None})
    bars = f", with 95% intervals over the {' or '.join(over)}" if over else ""
    figure.supylabel(table.view.metric.title, fontsize=8)
    figure.suptitle(one_line(table.name) + bars, fontsize=8.5, parse_math=False)
    return figure


def _panel(axes: Axes, table: Table, levels: dict[str, float | str]) -> None:
    places = {row: level for row, level in levels.items() if not isinstance(level, str)}
    if len(places) < len(levels):
        places = {row: place for place, row in enumerate(levels)}
    elif 0 < _LOG_SPAN * min(places.values()) <= max(places.values()):
        axes.set_xscale("log")
    for column, colour, dashes, marker in zip(table.ours.columns, cycle(_COLOURS), cycle(_DASHES), cycle("os^Dv<>")):
        rows = sorted((row for row in places if row in column.errors), key=places.__getitem__)
        bounds = [interval(0, table.samples[column.label, row].draws) for row in rows]
        x, y = [places[row] for row in rows], [column.errors[row] for row in rows]
        halves = [each[1] if each else np.nan for each in bounds]
        axes.errorbar(x, y, halves, color=colour, linestyle=dashes, marker=marker, markersize=3.5, capsize=2)
    if len(levels) <= 8 or any(isinstance(level, str) for level in levels.values()):
        names = [one_line(level) if isinstance(level, str) else f"{level:g}" for level in levels.values()]
        axes.set_xticks(list(places.values()), names, parse_math=False)
        axes.minorticks_off()
