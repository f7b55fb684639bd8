"""A table laid out as rows of text, for the formats that people read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pacda.reporting.paired import Interval
from pacda.reporting.table import SMALLEST_SHOWN, ResultColumn, ResultTable


@dataclass(frozen=True)
class Style:
    """How a format writes plain text, emphasis, and a column's name with its mark."""

    escape: Callable[[str], str]
    best: Callable[[str], str]
    second: Callable[[str], str]
    heading: Callable[[str, str], str]


Grid = list[list[str]]
"""A header, then rows."""


def error_grid(table: ResultTable, style: Style) -> Grid:
    """The paper's layout, with any published columns to the right of ours."""
    published = table.published.columns if table.published else []
    columns = table.ours.columns + published
    grid = [["Task", *(style.heading(style.escape(column.label), column.mark) for column in columns)]]
    for row in [*table.rows, None]:
        ours = [_figure(column, row) for column in table.ours.columns]
        # Ranked as printed, so that figures that look equal are marked alike.
        ranking = sorted({text[:5] for text in ours if text}, reverse=table.view.metric.higher_is_better)
        emphasis = dict(zip(ranking, (style.best, style.second), strict=False)) if sum(map(bool, ours)) > 1 else {}
        grid.append(
            [
                style.escape(table.average_label if row is None else row),
                *(emphasis.get(text[:5], str)(style.escape(text or "–")) for text in ours),
                *(style.escape(_figure(column, row) or "–") for column in published),
            ]
        )
    return grid


def _figure(column: ResultColumn, row: str | None) -> str:
    error, deviation = column.at(row)
    if error is None:
        return ""
    spread = f" ± {_three_places(deviation)}" if deviation and deviation >= SMALLEST_SHOWN else ""
    return _three_places(error) + spread


def _three_places(value: float) -> str:
    # 0.2125 and 0.2135 both round up, whichever side of them the nearest float is on.
    return f"{value + 1e-12:.3f}"


def significance_grids(table: ResultTable, style: Style, intervals: bool = False) -> Iterator[tuple[str, Grid, int]]:
    """The tests, each with its caption and its number of columns of names."""
    if table.view.tests:
        for caption, grid, n_names in _tests(table, intervals or bool(table.view.against)):
            yield caption, [list(map(style.escape, row)) for row in grid], n_names


def _tests(table: ResultTable, intervals: bool) -> Iterator[tuple[str, Grid, int]]:
    metric, against = table.view.metric, table.view.against
    win = f"A win is a {'higher' if metric.higher_is_better else 'lower'} {metric.noun} for A."
    for columns, among in ((table.ours, ""), (table.published, " among the published columns")):
        if columns and columns.tests:
            rows = [[*map(str, test[:5]), _p(test.p_value), _p(test.p_holm)] for test in columns.tests]
            header = ["A", "B", "Tasks", "Wins", "Losses", "p", "p (Holm)"]
            yield f"Exact two-sided Wilcoxon signed-rank tests{among}. {win}", [header, *rows], 2
            if intervals and any(each.interval for each in columns.differences):
                rows = [[a, b, str(n), *_difference(gap, bounds)] for a, b, n, gap, bounds in columns.differences]
                caption = f"Mean differences in {metric.noun}{among}, with paired t intervals over the tasks."
                yield caption, [["A", "B", "Tasks", "A − B", "95% interval"], *rows], 2
    if ranks := table.ranks:
        rows = [["Column", *ranks.means], ["Mean rank", *(f"{mean:.2f}" for mean in ranks.means.values())]]
        yield ranks_caption(table), rows, 1
    if against and (tests := table.task_tests):
        rows = [
            [b, task, *_difference(gap, bounds), *(["–"] * 3 if p is None else [str(only_a), str(only_b), _p(p)])]
            for task, _, b, gap, bounds, _, only_a, only_b, p in tests
        ]
        caption = (
            f"A is {against}. Each task's difference in {metric.noun}, with a paired interval over the "
            f"{' or '.join(sorted({test.interval_over for test in tests}))}, and McNemar's exact test, uncorrected, of "
            f"the rows that only A or only B gets wrong{' in the first repeat' * (table.experiment.plan.repeats > 1)}."
        )
        if any(test.p_value is None for test in tests):
            caption += " A dash needs predictions, which records lack if they are older or had keep_scores: false."
        yield caption, [["B", "Task", "A − B", "95% interval", "Only A", "Only B", "p"], *rows], 2


def _p(value: float) -> str:
    return f"{value:.5f}" if value >= 1e-5 else f"{value:.1e}"


def _difference(gap: float, bounds: Interval | None) -> list[str]:
    return [f"{gap:+z.4f}", "[{:+z.4f}, {:+z.4f}]".format(*bounds) if bounds else "–"]


def ranks_caption(table: ResultTable) -> str:
    test = table.ranks and table.ranks.friedman
    verdict = f" Friedman's test: χ² = {test.statistic:.2f}, p = {test.p_value:.2g}." if test else ""
    return f"Mean ranks by {table.view.metric.noun} over {len(table.averaged)} tasks; 1 is the best.{verdict}"


def split(grid: Grid, n_names: int, width: Callable[[str], float], room: float) -> list[Grid]:
    """Grids that fit the room, each with the columns of names and some of the others."""
    widths = [max(map(width, column)) for column in zip(*grid, strict=True)]
    parts: list[list[int]] = [[]]
    for k in range(n_names, len(widths)):
        if parts[-1] and sum(widths[:n_names]) + sum(widths[parts[-1][0] : k + 1]) > room:
            parts.append([])
        parts[-1].append(k)
    # Equal parts look better than a last one with the remainder.
    size = -(-(len(widths) - n_names) // len(parts)) or 1
    even = [list(range(len(widths))[k : k + size]) for k in range(n_names, len(widths), size)]
    if even and all(sum(widths[:n_names]) + sum(widths[k] for k in part) <= room for part in even):
        parts = even
    return [[[*row[:n_names], *(row[k] for k in part)] for row in grid] for part in parts]
