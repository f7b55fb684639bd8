"""Figures of stored results: a search's heat maps, mean ranks, a metric against a swept key, and bounds."""

import re
import textwrap
from collections.abc import Iterator
from itertools import cycle, product
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from scipy.stats import studentized_range

from pacda.core.errors import UserError, unknown
from pacda.core.words import describe_params, one_line, short_number
from pacda.experiment.records import Record, read
from pacda.reporting.figures import BLUE, DASH_DOTS, GREEN, GREY, ORANGE, PINK, RED, WIDTH
from pacda.reporting.guarantees import guarantee, measured
from pacda.reporting.paired import interval
from pacda.reporting.results import load_experiments
from pacda.reporting.table import ResultTable
from pacda.selection import BOUND, ORACLE

_RISKS = {"cv": "Cross-validation risk", "importance": "Weighted risk", ORACLE: "Its criterion (oracle)"}
_MOST_TICKS = 5
_WORST_SHOWN = 0.5  # collapsed cells would otherwise use up half of the colours
_DOTS: Any = {"markersize": 5, "markerfacecolor": "white", "markeredgecolor": "black", "markeredgewidth": 0.4}
_COLOURS, _DASHES = (BLUE, RED, GREEN, ORANGE, PINK, GREY), ("-", "--", "-.", ":", DASH_DOTS)
_NOTE_WIDTH = 120  # characters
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
    is_score = "." in record.select  # it has a scale of its own
    risks = maps[1:] if is_score else maps
    low = float(np.nanmin(risks))
    high = max(min(float(np.nanmax(risks)), 1.0 if record.select == BOUND else _WORST_SHOWN), low + 0.01)

    figure = Figure(figsize=(WIDTH, 3.5 if up else 1.9))
    panels = figure.subplots(1, 2, sharey=True)
    risk = "Minus the score" if is_score else _RISKS.get(record.select, "Reverse risk")
    if record.select == BOUND:
        risk = f"Criterion: {(record.entry.get('bound') or {}).get('minimise', 'source')}_gibbs_risk (no guarantee)"
    colours = colormaps["viridis_r"].with_extremes(bad="lightgrey")
    outline = [withStroke(linewidth=3.2, foreground="white")]
    best = min((k for k in shown if cells.oracle[k] is not None), key=lambda k: cells.oracle[k] or 0)
    # An estimator that reports no iterations has no stop reason either.
    fits = enumerate(zip(cells.n_iter, cells.stop_reason, strict=False))
    unmoved = [place(k) for k, (n_iter, reasons) in fits if k in shown and any(reasons) and not any(n_iter)]
    for axes, values, title in zip(panels, maps, (risk, "Target error (oracle)"), strict=True):
        image = axes.imshow(values, origin="lower", aspect="auto", cmap=colours, vmin=low, vmax=high)
        if is_score and axes is panels[0]:
            image.autoscale()
            figure.colorbar(image, ax=axes, location="left")
        for k, marker, label in ((chosen, "o", "Chosen"), (best, "x", "Lowest target error (oracle)")):
            style: Any = {"color": "black", "fillstyle": "none", "markeredgewidth": 1.4, "path_effects": outline}
            axes.plot(*place(k)[::-1], marker, markersize=8, label=label, clip_on=False, **style)
        if unmoved:
            axes.plot(*np.transpose(unmoved)[::-1], ".", label="The solver never moved", **_DOTS)
        axes.set_title(title)
        _label_axis(axes.xaxis, across, cells.params)
    _label_axis(panels[0].yaxis, up, cells.params)
    figure.colorbar(image, ax=panels, extend="max" if np.nanmax(risks) > high else "neither", aspect=25 if up else 10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    chooser = "an oracle chose" if record.select == ORACLE else "chose"
    title = f"{record.algorithm} on {record.task}: {chooser} {describe_params(record.selected)}"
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
        needed = f"two columns with the {table.view.metric.noun} of the same two tasks"
        raise UserError(f"{table.name}: ranks need {needed}, and an oracle does not count")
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
    return _with_notes(figure, [note, *table.bound_notes])


def _with_notes(figure: Figure, notes: list[str]) -> Figure:
    """The figure, made taller to hold these notes under it."""
    if lines := [line for note in notes for line in textwrap.wrap(one_line(note), _NOTE_WIDTH)]:
        figure.set_figheight(figure.get_figheight() + 0.125 * len(lines))
        figure.supxlabel("\n".join(lines), fontsize=7.5, parse_math=False)
    return figure


def swept_keys(table: ResultTable) -> list[str]:
    """The keys that take several values, with the one that takes most first."""
    levels: dict[str, set[float | str]] = {}
    for row in table.rows:
        for key, level in table.experiment.plan.sweep.get(row, {}).items():
            levels.setdefault(key, set()).add(level)
    for label in table.experiment.plan.columns:
        if point := table.experiment.plan.swept_columns.get(label):
            levels.setdefault(point.key, set()).add(point.value)
    return sorted((key for key in levels if len(levels[key]) > 1), key=lambda key: -len(levels[key]))


Level = float | str
Lines = dict[str, dict[Level, tuple[str, str]]]
"""A panel: for each line's name and each of its values of the swept key, the table's column and row."""


def _curves(table: ResultTable, key: str) -> Iterator[tuple[str, str, Level, tuple[str, str]]]:
    """Each point's panel, line, value of the key, and place in the table."""
    plan, marked = table.experiment.plan, table.experiment.marked
    points = {label: each for label in plan.columns if (each := plan.swept_columns.get(label)) and each.key == key}
    for row, label in product(table.rows, plan.columns):
        if point := points.get(label):
            yield row, point.label + marked(label).removeprefix(label), point.value, (label, row)
        elif points:  # a column without the parameter is a level line
            yield from ((row, marked(label), each.value, (label, row)) for each in points.values())
        elif key in (swept := plan.sweep.get(row, {})):
            # A row's name has `key=value`, or ends as "bank batch 3" does, or else begins with the value, as in "10°".
            parts, numbered = row.split(", "), re.compile(rf"(^| ){re.escape(key)} \d+$")
            rest = [numbered.sub("", part) for part in parts if not part.startswith(f"{key}=")]
            yield ", ".join(filter(None, parts[1:] if rest == parts else rest)), marked(label), swept[key], (label, row)


def draw_curve(table: ResultTable, key: str | None = None) -> Figure:
    """A metric against a swept key, with 95% intervals. Rows that differ in other ways too get their own panels."""
    if not (keys := swept_keys(table)):
        raise UserError(f"{table.name} has no sweep; give a key of its task a list of values, or a column a `sweep`")
    if (key := key or keys[0]) not in keys:
        raise UserError(unknown("swept key", key, keys))
    panels: dict[str, Lines] = {}
    for title, line, level, place in _curves(table, key):
        panels.setdefault(title, {}).setdefault(line, {})[level] = place

    figure, grid = _panels(list(panels))
    for axes, lines in zip(grid, panels.values(), strict=True):
        _panel(axes, table, lines)
        axes.set_xlabel(one_line(key), parse_math=False)
    over = sorted({entry.over for entry in table.draws.values() if entry.draws is not None})
    bars = f", with 95% intervals over the {' or '.join(over)}" if over else ""
    figure.supylabel(table.view.metric.title, fontsize=8)
    figure.suptitle(one_line(table.name) + bars, fontsize=8.5, parse_math=False)
    return _with_legend(figure, grid[0].containers, list(next(iter(panels.values()))), table.bound_notes)


def _panels(titles: list[str], height: float = 1.7) -> tuple[Figure, list[Axes]]:
    across = min(len(titles), 2 if len(titles) == 4 else 3)
    down = ceil(len(titles) / across)
    figure = Figure(figsize=(WIDTH, max(3.3, 0.8 + height * down)))
    grid = list(figure.subplots(down, across, sharey=True, squeeze=False).flat)
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(one_line(title), parse_math=False)
    for axes in grid[len(titles) :]:
        axes.remove()
    return figure, grid[: len(titles)]


def _with_legend(figure: Figure, handles: list[Any], labels: list[str], notes: list[str]) -> Figure:
    """The legend goes below, or to the right if notes take that place."""
    place: Any = {"loc": "outside right center"} if notes else {"loc": "outside lower center", "ncols": 4}
    for text in figure.legend(handles, list(map(one_line, labels)), **place).get_texts():
        text.set_parse_math(False)
    return _with_notes(figure, notes)


def _panel(axes: Axes, table: ResultTable, lines: Lines) -> None:
    levels = list(dict.fromkeys(level for points in lines.values() for level in points))
    places: dict[Level, float] = {level: level for level in levels if not isinstance(level, str)}
    if are_words := len(places) < len(levels):
        places = {level: place for place, level in enumerate(levels)}
    elif (np.diff(sorted(places.values())) == 1).all():  # a count, such as a stream's batches
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    elif 0 < _LOG_SPAN * (least := min(filter(None, places.values()), default=0)) <= max(places.values()):
        axes.set_xscale("symlog", linthresh=least) if 0 in places else axes.set_xscale("log")
    for points, colour, dashes, marker in zip(lines.values(), cycle(_COLOURS), cycle(_DASHES), cycle("os^Dv<>")):
        shown = sorted((places[level], place) for level, place in points.items() if place in table.draws)
        entries = [table.draws[place] for _, place in shown]
        y = np.array([entry.mean for entry in entries])
        halves = np.array([(interval(0, entry.draws) or (0, np.nan))[1] for entry in entries])
        bars = np.minimum(halves, [y, 1 - y])  # every metric lies between 0 and 1
        style: Any = {"color": colour, "linestyle": dashes, "marker": marker, "markersize": 3.5, "capsize": 2}
        axes.errorbar([x for x, _ in shown], y, bars, **style)
    if len(levels) <= 8 or are_words:
        names = [one_line(level) if isinstance(level, str) else f"{level:g}" for level in levels]
        axes.set_xticks(list(places.values()), names, parse_math=False)
        axes.minorticks_off()


def draw_certificates(table: ResultTable) -> Figure:
    """For each column, its bound on each task in the first repeat, beside the risks that were measured."""
    experiment, labels = table.experiment, [column.label for column in table.ours.columns if column.errors]
    if not labels:
        raise UserError(f"{table.name} has no finished result")
    figure, grid = _panels(list(map(experiment.marked, labels)), 0.5 + 0.17 * len(table.rows))
    styles = (BLUE, "o", "full"), (BLUE, "s", "none"), (RED, "^", "full"), (RED, "D", "none")
    handles: dict[str, Any] = {}
    domain = table.bound.partition("_")[0]
    for axes, label in zip(grid, labels, strict=True):
        for place, row in enumerate(table.rows):
            for record in experiment.entries.get((label, row), [])[:1]:
                if bound := guarantee(record, table.bound):
                    handles[f"Bound on the {domain}"] = axes.barh(place, bound.value, 0.7, color="lightgrey")
                for (name, risk), (colour, marker, fill) in zip(measured(record).items(), styles, strict=True):
                    if risk is not None:
                        [handles[name]] = axes.plot(risk, place, marker, color=colour, fillstyle=fill, markersize=4.5)
        axes.set_yticks(range(len(table.rows)), list(map(one_line, table.rows)), parse_math=False)
        axes.set(xlim=(0, 1), ylim=(len(table.rows) - 0.5, -0.5))
    figure.suptitle(f"{one_line(table.name)}: bounds beside the measured risks", fontsize=8.5, parse_math=False)
    notes = table.bound_notes + ["These are from the first repeat."] * (experiment.plan.repeats > 1)
    return _with_legend(figure, list(handles.values()), list(handles), notes)
