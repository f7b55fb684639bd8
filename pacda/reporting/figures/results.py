"""Figures of stored results: a search's heat maps, mean ranks, and a metric against a swept key."""

from itertools import cycle
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from scipy.stats import studentized_range

from pacda.core.errors import UserError, unknown
from pacda.core.words import describe_params, one_line, short_number
from pacda.experiment.records import Record, read
from pacda.reporting.figures import BLUE, DASH_DOTS, GREEN, GREY, ORANGE, PINK, RED, WIDTH
from pacda.reporting.paired import interval
from pacda.reporting.results import load_experiments
from pacda.reporting.table import ResultTable

_RISKS = {"cv": "Cross-validation risk", "importance": "Weighted risk", "bound": "Bound"}
_MOST_TICKS = 5
_WORST_SHOWN = 0.5  # collapsed cells would otherwise use up half of the colours
_DOTS: Any = {"markersize": 5, "markerfacecolor": "white", "markeredgecolor": "black", "markeredgewidth": 0.4}
_COLOURS, _DASHES = (BLUE, RED, GREEN, ORANGE, PINK, GREY), ("-", "--", "-.", ":", DASH_DOTS)
_LOG_SPAN = 30  # values that span this factor get a log axis


def has_search(record: Record) -> bool:
    return record.cells is not None and record.selected_cell is not None


def n_axes(record: Record) -> int:
    """The number of parameters that took more than one value."""
    return sum(len(set(map(repr, values))) > 1 for values in record.cells.params.values()) if record.cells else 0


def find_search(path: Path, task: str | None, algorithm: str | None) -> Record:
    """The search in a record's file, or the first match in a folder, preferring grids with two axes."""
    if path.is_file():
        records = list(filter(None, [read(path, Record)]))
    else:
        records = [record for experiment in load_experiments(path).values() for record in experiment.records]
    if not (records := list(filter(has_search, records))):
        raise UserError(f"{path} holds no finished grid search")
    for field, wanted in (("task", task), ("algorithm", algorithm)):
        if wanted is not None:
            known = dict.fromkeys(getattr(record, field) for record in records)
            records = [record for record in records if getattr(record, field).lower() == wanted.lower()]
            if not records:
                raise UserError(f"{path}: {unknown(field, wanted, known)}")
    return max(records, key=lambda record: min(n_axes(record), 2))


def draw_grid(record: Record) -> Figure:
    """Heat maps of a stored search: the selection rule's risk, beside the oracle's target error."""
    cells, chosen = record.cells, record.selected_cell
    assert cells is not None
    assert chosen is not None
    texts = {name: list(map(repr, values)) for name, values in cells.params.items()}
    levels = {name: list(dict.fromkeys(values)) for name, values in texts.items()}
    # The two longest axes are drawn. Any others are held at the chosen cell.
    drawn = sorted(sorted(levels, key=lambda name: -len(levels[name]))[:2])
    across, up = (*drawn, None, None)[:2]
    held = [name for name in levels if name not in drawn]
    shown = [k for k in range(len(cells.risk)) if all(texts[name][k] == texts[name][chosen] for name in held)]

    def place(k: int) -> tuple[int, ...]:
        return tuple(levels[name].index(texts[name][k]) if name else 0 for name in (up, across))

    maps = np.full((2, *(len(levels[name]) if name else 1 for name in (up, across))), np.nan)
    for k in shown:
        row, column = place(k)
        maps[:, row, column] = np.array([cells.risk[k], cells.oracle[k]], dtype=float)
    low = float(np.nanmin(maps))
    high = max(min(float(np.nanmax(maps)), 1.0 if record.select == "bound" else _WORST_SHOWN), low + 0.01)

    figure = Figure(figsize=(WIDTH, 3.5 if up else 1.9))
    panels = figure.subplots(1, 2, sharey=True)
    risk = _RISKS.get(record.select, "Reverse risk")
    colours = colormaps["viridis_r"].with_extremes(bad="lightgrey")
    outline = [withStroke(linewidth=3.2, foreground="white")]
    best = min((k for k in shown if cells.oracle[k] is not None), key=lambda k: cells.oracle[k] or 0)
    # An estimator that reports no iterations has no stop reason either.
    fits = enumerate(zip(cells.n_iter, cells.stop_reason, strict=False))
    unmoved = [place(k) for k, (n_iter, reasons) in fits if k in shown and any(reasons) and not any(n_iter)]
    for axes, values, title in zip(panels, maps, (risk, "Target error (oracle)"), strict=True):
        image = axes.imshow(values, origin="lower", aspect="auto", cmap=colours, vmin=low, vmax=high)
        for k, marker, label in ((chosen, "o", "Chosen"), (best, "x", "Lowest target error (oracle)")):
            style: Any = {"color": "black", "fillstyle": "none", "markeredgewidth": 1.4, "path_effects": outline}
            axes.plot(*place(k)[::-1], marker, markersize=8, label=label, clip_on=False, **style)
        if unmoved:
            axes.plot(*np.transpose(unmoved)[::-1], ".", label="The solver never moved", **_DOTS)
        axes.set_title(title)
        _label_axis(axes.xaxis, across, cells.params)
    _label_axis(panels[0].yaxis, up, cells.params)
    figure.colorbar(image, ax=panels, extend="max" if np.nanmax(maps) > high else "neither", aspect=25 if up else 10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    title = f"{record.algorithm} on {record.task}: chose {describe_params(record.selected)}"
    figure.suptitle(one_line(title), parse_math=False)
    return figure


def _label_axis(axis: Axis, name: str | None, params: dict[str, list]) -> None:
    values = list({repr(value): value for value in params[name]}.values()) if name else []
    axis.set_label_text(name or "", parse_math=False)
    if values and all(type(value) in (int, float) and value > 0 for value in values):
        logs = np.log10(np.array(values, float)).round(6)
        powers = np.arange(np.ceil(logs.min()), np.floor(logs.max()) + 1, dtype=int)
        if len(powers) > 2 and (np.diff(logs) > 0).all():
            powers = powers[:: -(-len(powers) // _MOST_TICKS)]
            axis.set_ticks(np.interp(powers, logs, range(len(logs))), [f"$10^{{{power}}}$" for power in powers])
            return
    labels = [short_number(value) if type(value) in (int, float) else str(value) for value in values]
    ticks = np.unique(np.linspace(0, len(values) - 1, min(len(values), _MOST_TICKS)).round().astype(int))
    axis.set_ticks(ticks, [labels[tick] for tick in ticks], parse_math=False)


def critical_difference(n_columns: int, n_tasks: int) -> float:
    """The smallest difference in mean ranks that Nemenyi's test finds significant at 5%."""
    return float(studentized_range.ppf(0.95, n_columns, np.inf) * np.sqrt(n_columns * (n_columns + 1) / (12 * n_tasks)))


def draw_ranks(table: ResultTable) -> Figure:
    """A critical-difference diagram (Demšar, 2006), with bars over the columns that Nemenyi's test finds alike."""
    if (ranks := table.ranks) is None:
        raise UserError(f"{table.name}: ranks need two columns with the {table.view.metric.noun} of the same two tasks")
    labels = sorted(ranks.means, key=ranks.means.__getitem__)
    means, k = np.array([ranks.means[label] for label in labels]), len(labels)
    critical = critical_difference(k, ranks.n)
    reach = means.searchsorted(means + critical, "right") - 1
    # A group that lies within the one before gets no bar.
    groups = [(first, last) for first, last in enumerate(reach) if last > first and last not in reach[:first]]

    top, half = 1 + 0.5 * len(groups), (k + 1) // 2
    figure = Figure(figsize=(WIDTH, 1.1 + 0.19 * (top + half)))
    axes = figure.subplots()
    for place, (label, mean) in enumerate(zip(labels, means, strict=True)):
        edge, depth, side = (1, top + place, -1) if place < half else (k, top + k - 1 - place, 1)
        axes.plot([mean, mean, edge], [0, depth, depth], color=GREY, linewidth=0.8, clip_on=False)
        text, align = f"{one_line(label)} ({mean:.2f})", "right" if side < 0 else "left"
        end, offset = (edge, depth), (4 * side, 0)
        axes.annotate(text, end, offset, textcoords="offset points", ha=align, va="center", parse_math=False)
    for depth, (first, last) in enumerate(groups, 1):
        axes.plot(means[[first, last]], [0.5 * depth] * 2, color=BLUE, linewidth=3, clip_on=False, gid="group")
    axes.set(xlim=(1, k), ylim=(top + half - 0.5, 0), xticks=range(1, k + 1), yticks=[])
    axes.xaxis.tick_top()
    axes.spines[:].set_visible(False)
    axes.spines["top"].set_visible(True)
    figure.suptitle(table.ranks_caption, fontsize=8.5)
    note = f"A bar joins columns within the critical difference of {critical:.2f} (Nemenyi's test at 5%)."
    figure.supxlabel(note, fontsize=8)
    return figure


def swept_keys(table: ResultTable) -> list[str]:
    """The keys that take several values, with the one that takes most first."""
    levels: dict[str, set[float | str]] = {}
    for row in table.rows:
        for key, level in table.experiment.plan.sweep.get(row, {}).items():
            levels.setdefault(key, set()).add(level)
    return sorted((key for key in levels if len(levels[key]) > 1), key=lambda key: -len(levels[key]))


def draw_curve(table: ResultTable, key: str | None = None) -> Figure:
    """A metric against a swept key, with 95% intervals. Rows that differ in other ways too get their own panels."""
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
    over = sorted({entry.over for entry in table.draws.values() if entry.draws is not None})
    bars = f", with 95% intervals over the {' or '.join(over)}" if over else ""
    figure.supylabel(table.view.metric.title, fontsize=8)
    figure.suptitle(one_line(table.name) + bars, fontsize=8.5, parse_math=False)
    return figure


def _panel(axes: Axes, table: ResultTable, levels: dict[str, float | str]) -> None:
    places = {row: level for row, level in levels.items() if not isinstance(level, str)}
    if len(places) < len(levels):
        places = {row: place for place, row in enumerate(levels)}
    elif 0 < _LOG_SPAN * min(places.values()) <= max(places.values()):
        axes.set_xscale("log")
    for column, colour, dashes, marker in zip(table.ours.columns, cycle(_COLOURS), cycle(_DASHES), cycle("os^Dv<>")):
        rows = sorted((row for row in places if row in column.errors), key=places.__getitem__)
        bounds = [interval(0, table.draws[column.label, row].draws) for row in rows]
        x, y = [places[row] for row in rows], [column.errors[row] for row in rows]
        halves = [each[1] if each else np.nan for each in bounds]
        axes.errorbar(x, y, halves, color=colour, linestyle=dashes, marker=marker, markersize=3.5, capsize=2)
    if len(levels) <= 8 or any(isinstance(level, str) for level in levels.values()):
        names = [one_line(level) if isinstance(level, str) else f"{level:g}" for level in levels.values()]
        axes.set_xticks(list(places.values()), names, parse_math=False)
        axes.minorticks_off()
