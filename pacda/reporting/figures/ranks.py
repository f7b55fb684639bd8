"""A critical-difference diagram (Demšar, 2006): mean ranks, with bars over columns that Nemenyi's test cannot part."""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import studentized_range

from pacda.core.errors import UserError
from pacda.core.words import one_line
from pacda.reporting.figures.canvas import BLUE, GREY, WIDTH
from pacda.reporting.layout import ranks_caption
from pacda.reporting.table import Table


def critical_difference(n_columns: int, n_tasks: int) -> float:
    """Nemenyi's, at 5%."""
    return float(studentized_range.ppf(0.95, n_columns, np.inf) * np.sqrt(n_columns * (n_columns + 1) / (12 * n_tasks)))


def draw(table: Table) -> Figure:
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
        axes.annotate(
            text, (edge, depth), (4 * side, 0), textcoords="offset points", ha=align, va="center", parse_math=False
        )
    for depth, (first, last) in enumerate(groups, 1):
        axes.plot(means[[first, last]], [0.5 * depth] * 2, color=BLUE, linewidth=3, clip_on=False, gid="group")
    axes.set(xlim=(1, k), ylim=(top + half - 0.5, 0), xticks=range(1, k + 1), yticks=[])
    axes.xaxis.tick_top()
    axes.spines[:].set_visible(False)
    axes.spines["top"].set_visible(True)
    figure.suptitle(ranks_caption(table), fontsize=8.5)
    figure.supxlabel(
        f"A bar joins columns within the critical difference of {critical:.2f} (Nemenyi's test at 5%).", fontsize=8
    )
    return figure
