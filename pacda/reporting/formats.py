"""A table laid out as grids of text, and the formats of `pacda table`."""

import json
import re
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import ceil
from typing import NamedTuple

from tabulate import SEPARATING_LINE, tabulate

from pacda.core.words import one_line
from pacda.io.cells import as_csv
from pacda.reporting.guarantees import guarantee, measured
from pacda.reporting.paired import Interval
from pacda.reporting.request import result_rows
from pacda.reporting.table import BOUND_VALUE, FEWEST_FOR_SIGNIFICANCE, LEFT_OUT, ColumnGroup, ResultTable, three_places
from pacda.selection import ORACLE

_WILCOXON_KEYS = ("a", "b", "n", "wins", "losses", "p_value", "p_holm")
_DIFFERENCE_KEYS = ("a", "b", "n", "difference", "interval")
_TEXT_WIDTH, _WIDEST_NAME = 100, 38
_TEXT_GAP = 2  # tabulate leaves this between columns, and as much again around a heading
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After `\\`, LaTeX would read a leading [ or * as an option.
    **{character: f"{{{character}}}" for character in "[*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "->": r"$\rightarrow$",
    "±": r"$\pm$",
    "°": r"$^\circ$",
    "–": "--",
    "−": "$-$",
    "→": r"$\rightarrow$",
    "²": "$^2$",
    **{letter: rf"$\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεηθμπρστφχω"},
    "λ": r"$\lambda$",
    "Ω": r"$\Omega$",
}
_LATEX_SPECIAL = re.compile("|".join(map(re.escape, _LATEX_ESCAPES)))
_PAGE_WIDTH, _NAMES_WIDTH, _LATEX_GAP = 345, 190, 6  # points
_PAGE_LINES = 48
_CAPTION_LINE = 55  # the characters of a caption that take as much height as a row
_LONGEST_CAPTION = 900


def render(tables: Sequence[ResultTable], name: str) -> str:
    writers = {"text": _text, "markdown": _markdown, "latex": _latex, "csv": _csv, "json": _json, "tidy": _tidy}
    return writers[name](tables)


class TableStyle(NamedTuple):
    """How a format writes plain text, emphasis, and a column's name with its mark."""

    escape: Callable[[str], str]
    best: Callable[[str], str]
    second: Callable[[str], str]
    heading: Callable[[str, str], str]


Grid = list[list[str]]
"""A header, then rows."""


def error_grid(table: ResultTable, style: TableStyle) -> Grid:
    """The paper's layout, with any published columns to the right of ours."""
    published = table.published.columns if table.published else []
    columns = table.ours.columns + published
    grid = [["Task", *(style.heading(style.escape(column.label), style.escape(column.mark)) for column in columns)]]
    for row in [*table.rows, None]:
        ours = [column.printed(row, table.view.metric is BOUND_VALUE) for column in table.ours.columns]
        # Ranked as printed, so that figures that look equal are marked alike. An oracle does not compete.
        rivals = [text[:5] * (column.mark != ORACLE) for text, column in zip(ours, columns, strict=False)]
        ranking = sorted(set(rivals) - {""}, reverse=table.view.metric.higher_is_better)
        emphasis = dict(zip(ranking, (style.best, style.second), strict=False)) if sum(map(bool, rivals)) > 1 else {}
        grid.append(
            [
                style.escape(table.average_label if row is None else row),
                *(emphasis.get(key, str)(style.escape(text or "–")) for key, text in zip(rivals, ours, strict=True)),
                *(style.escape(column.printed(row) or "–") for column in published),
            ]
        )
    return grid


def bounds_grid(table: ResultTable, which: str) -> Grid:
    """Each guarantee of the first repeat, by name, beside the risks that were measured."""
    grid: Grid = []
    for label, row in product(table.experiment.plan.columns, table.rows):
        for record in table.experiment.entries.get((label, row), [])[:1]:
            if bound := guarantee(record, which):
                risks = measured(record)
                grid = grid or [["Column", "Task", "Bound", "At most", *risks]]
                figures = ["–" if risk is None else three_places(risk) for risk in risks.values()]
                at_most = three_places(bound.value, is_bound=True)
                grid.append([table.experiment.marked(label), row, bound.name, at_most, *figures])
    return grid


def significance_grids(table: ResultTable, style: TableStyle, intervals: bool = False) -> list[tuple[str, Grid, int]]:
    """A grid for each kind of test, with its caption and the number of its first columns that hold names.

    A table of bounds first gets a grid that sets them beside the true risks.
    """
    found = list(_tests(table, intervals or bool(table.view.against))) if table.view.tests else []
    if table.view.metric is BOUND_VALUE and (grid := bounds_grid(table, table.bound)):
        when = ", in the first repeat," if table.experiment.plan.repeats > 1 else ""
        found.insert(0, (f"Each bound{when} beside the measured risks.", grid, 3))
    return [(caption, [list(map(style.escape, row)) for row in grid], n_names) for caption, grid, n_names in found]


def _tests(table: ResultTable, intervals: bool) -> Iterator[tuple[str, Grid, int]]:
    metric, against, marked = table.view.metric, table.view.against, table.experiment.marked
    win = f"A win is a {'higher' if metric.higher_is_better else 'lower'} {metric.noun} for A."
    for columns, among in ((table.ours, ""), (table.published, " among the published columns")):
        if columns and columns.tests:
            rows = [
                [marked(test.a), marked(test.b), *map(str, test[2:5]), _p(test.p_value), _p(test.p_holm)]
                for test in columns.tests
                if test.n >= FEWEST_FOR_SIGNIFICANCE
            ]
            header = ["A", "B", "Tasks", "Wins", "Losses", "p", "p (Holm)"]
            if rows:
                yield f"Exact two-sided Wilcoxon signed-rank tests{among}. {win}", [header, *rows], 2
            if intervals and any(test.interval for test in columns.tests):
                rows = [
                    [marked(a), marked(b), str(n), *_difference(gap, bounds)]
                    for a, b, n, *_, gap, bounds in columns.tests
                ]
                caption = f"Mean differences in {metric.noun}{among}, with paired t intervals over the tasks."
                yield caption, [["A", "B", "Tasks", "A − B", "95% interval"], *rows], 2
    if ranks := table.ranks:
        rows = [["Column", *ranks.means], ["Mean rank", *(f"{mean:.2f}" for mean in ranks.means.values())]]
        yield table.ranks_caption, rows, 1
    if against and (tests := table.task_tests):
        rows = []
        for task, _, b, gap, bounds, _, only_a, only_b, p in tests:
            mcnemar = ["–"] * 3 if p is None else [str(only_a), str(only_b), _p(p)]
            rows.append([marked(b), task, *_difference(gap, bounds), *mcnemar])
        caption = (
            f"A is {marked(against)}. Each task's difference in {metric.noun}, with a paired interval over the "
            f"{' or '.join(sorted({test.interval_over for test in tests}))}, and McNemar's exact test, uncorrected, of "
            f"the rows that only A or only B gets wrong{' in the first repeat' * (table.experiment.plan.repeats > 1)}."
        )
        caption += " That test compares two fitted models, and not two methods."
        if any(test.p_value is None for test in tests):
            caption += " A dash needs predictions, which records lack if they are older or had keep_scores: false."
        yield caption, [["B", "Task", "A − B", "95% interval", "Only A", "Only B", "p"], *rows], 2


def _p(value: float) -> str:
    return f"{value:.5f}" if value >= 1e-5 else f"{value:.1e}"


def _difference(gap: float, bounds: Interval | None) -> list[str]:
    return [f"{gap:+z.4f}", "[{:+z.4f}, {:+z.4f}]".format(*bounds) if bounds else "–"]


def split(grid: Grid, n_names: int, width: Callable[[str], float], room: float) -> list[Grid]:
    """Cut a wide grid into several that fit in `room`. Each repeats the first `n_names` columns."""
    widths = [max(map(width, column)) for column in zip(*grid, strict=True)]
    parts: list[list[int]] = [[]]
    for k in range(n_names, len(widths)):
        if parts[-1] and sum(widths[:n_names]) + sum(widths[parts[-1][0] : k + 1]) > room:
            parts.append([])
        parts[-1].append(k)
    return [[[*row[:n_names], *(row[k] for k in part)] for row in grid] for part in parts]


def _text(tables: Sequence[ResultTable]) -> str:
    """Emphasis is the terminal's own, or Markdown's marks where there is no terminal."""
    best, second = ("\x1b[1m{}\x1b[0m", "\x1b[3m{}\x1b[0m") if sys.stdout.isatty() else ("**{}**", "_{}_")
    style = TableStyle(_text_name, best.format, second.format, "{1}\n{0}".format)
    return "\n\n\n".join(_text_table(table, style) for table in tables)


def _text_name(text: str) -> str:
    return textwrap.fill(one_line(text), _WIDEST_NAME) if len(text) > _WIDEST_NAME else one_line(text)


def _wrapped(text: str) -> str:
    return textwrap.fill(one_line(text), _TEXT_WIDTH, break_on_hyphens=False)


def _text_table(table: ResultTable, style: TableStyle) -> str:
    (first, *header), *rows = error_grid(table, style)
    header = [f"\n{first}", *header]
    if all(name.startswith("\n") for name in header):
        header = [name[1:] for name in header]
    heading = [table.name, "=" * min(len(table.name), _TEXT_WIDTH), table.experiment.plan.description]
    parts = [
        "\n".join(map(_wrapped, filter(None, heading))),
        _text_grid([header, *rows], 1, "center", ruled_last=True),
        "\n".join(map(_wrapped, table.notes)),
    ]
    for caption, grid, n_names in significance_grids(table, style):
        parts += [_wrapped(caption), _text_grid(grid, n_names, "right")]
    return "\n\n".join(parts)


def _text_grid(grid: Grid, n_names: int, align: str, ruled_last: bool = False) -> str:
    def width(cell: str) -> int:
        return max(map(len, re.sub("\x1b...", "", cell).split("\n"))) + _TEXT_GAP * (1 + (cell in grid[0]))

    parts = []
    for header, *rows in split(grid, n_names, width, _TEXT_WIDTH + _TEXT_GAP):
        body = [*rows[:-1], SEPARATING_LINE, rows[-1]] if ruled_last else rows
        aligns = ["left"] * n_names + [align] * (len(header) - n_names)
        parts.append(tabulate(body, header, disable_numparse=True, colalign=aligns))
    return "\n\n".join(parts)


def _escape_markdown(text: str) -> str:
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"([\\`*_|\[\]~$#])", r"\\\1", text)


def _markdown(tables: Sequence[ResultTable]) -> str:
    """GitHub's Markdown."""

    def heading(label: str, mark: str) -> str:
        return f"{label} <sup>{mark}</sup>" if mark else label

    style, parts = TableStyle(_escape_markdown, "**{}**".format, "*{}*".format, heading), []
    for table in tables:
        parts += [
            f"## {_escape_markdown(table.name)}",
            *filter(None, [_escape_markdown(table.experiment.plan.description)]),
            _markdown_grid(error_grid(table, style), 1),
            "\n".join(map(_escape_markdown, table.notes)),
        ]
        for caption, grid, n_names in significance_grids(table, style):
            parts += [_escape_markdown(caption), _markdown_grid(grid, n_names)]
    return "\n\n".join(parts)


def _markdown_grid(grid: Grid, n_names: int) -> str:
    align = ["left"] * n_names + ["right"] * (len(grid[0]) - n_names)
    return tabulate(grid[1:], grid[0], tablefmt="pipe", disable_numparse=True, colalign=align)


def _csv(tables: Sequence[ResultTable]) -> str:
    """At full precision: the errors, then the tests, then the notes, each block after an empty row."""
    rows = [row for table in tables for row in [*_csv_rows(table), []]][:-1]
    width = max(map(len, rows))
    return as_csv([[*row, *[""] * (width - len(row))] for row in rows])


def _csv_rows(table: ResultTable) -> Iterator[Sequence[object]]:
    ours, published = table.ours.columns, table.published.columns if table.published else []
    spread, marked = [column for column in ours if column.deviations], table.experiment.marked
    yield [
        *("experiment", "task", "scored_on"),
        *(marked(column.label) for column in ours),
        *(f"{marked(column.label)} (std)" for column in spread),
        *(f"{column.label} (published)" for column in published),
    ]
    for row in [*table.rows, None]:
        task = (table.average_label, table.overall_scored_on) if row is None else (row, table.scored_on.get(row))
        figures, deviations = [each.at(row)[0] for each in ours], [each.at(row)[1] for each in spread]
        yield [table.name, *task, *figures, *deviations, *(each.at(row)[0] for each in published)]
    yield from ([], ["experiment", "algorithm", "selection"])
    yield from ([table.name, column.label, column.mark] for column in ours)
    yield from ([], ["experiment", "figures", *_WILCOXON_KEYS])
    for origin, columns in (("pacda", table.ours), ("published", table.published)):
        for test in columns.tests if columns else []:
            yield [table.name, origin, marked(test.a), marked(test.b), *test[2 : len(_WILCOXON_KEYS)]]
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
        "friedman": ranks.friedman if ranks else None,
        "mcnemar": [test._asdict() for test in table.task_tests],
        "sweep": table.experiment.plan.sweep,
    }
    if table.experiment.plan.swept_columns:
        content["swept_columns"] = table.experiment.plan.model_dump()["swept_columns"]
    if table.view.metric is BOUND_VALUE:
        content["bounds"] = [row for row in result_rows(table.name, table.experiment, table.bound) if row["bound_name"]]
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
        "wilcoxon": [{key: getattr(test, key) for key in _WILCOXON_KEYS} for test in group.tests],
        "differences": [{key: getattr(test, key) for key in _DIFFERENCE_KEYS} for test in group.tests],
    }


def _tidy(tables: Sequence[ResultTable]) -> str:
    """CSV with one header and a row for each result, with every metric."""
    rows = [row for table in tables for row in result_rows(table.name, table.experiment, table.bound)]
    header = list(dict.fromkeys(key for row in rows for key in row))
    return as_csv([header, *([row.get(key) for key in header] for row in rows)])


def _escape_latex(text: str) -> str:
    text = re.sub(r"(?<![^[ ])-(?=\d\.\d{4})", "−", text)
    return _LATEX_SPECIAL.sub(lambda match: _LATEX_ESCAPES[match[0]], one_line(text))


def _latex(tables: Sequence[ResultTable]) -> str:
    """Tables that fit a page of the article class, and need no package unless booktabs is asked for."""

    def heading(label: str, mark: str) -> str:
        return rf"\shortstack{{\scriptsize {mark}\\\strut {label}}}" if mark else label

    style = TableStyle(_escape_latex, r"\textbf{{{}}}".format, r"\textit{{{}}}".format, heading)
    parts, labels = [], set()
    for table in tables:
        label = "tab:" + re.sub(r"[^A-Za-z0-9]+", "-", f"{table.name} {table.view.metric.name}").strip("-")
        while label in labels:
            label += "+"
        labels.add(label)
        caption, after = table.experiment.plan.description or table.name, []
        caption += "" if caption.endswith(".") else "."
        # Long notes follow as paragraphs, since TeX fails on a long caption.
        for note in table.notes:
            if note.startswith(LEFT_OUT) or len(caption + note) > _LONGEST_CAPTION:
                after.append(rf"{{\raggedright {_escape_latex(f'{table.name}. {note}')}\par}}")
            else:
                caption += f" {note}"
        parts += [*_floats(error_grid(table, style), caption, label, 1, table.view.booktabs, ruled_last=True), *after]
        for k, (caption, grid, n_names) in enumerate(significance_grids(table, style), 1):
            parts += _floats(grid, f"{table.name}. {caption}", f"{label}:tests{k}", n_names, table.view.booktabs)
    return "\n\n".join(parts)


def _latex_width(cell: str) -> float:
    """An upper estimate of the cell's width in points, in 8-point type."""
    text = re.sub(r"\$.*?\$", "M", cell.rpartition(r"\strut ")[2])
    text = re.sub(r"\\[a-z]+|[\\{}]", "", text)
    widths = (7.2 if c.isupper() or c in "mw+%" else 2.9 if c in " .,il[]" else 4.4 for c in text)
    return sum(widths) * (1.15 if r"\textbf" in cell else 1) + _LATEX_GAP


def _floats(grid: Grid, caption: str, label: str, n_names: int, booktabs: bool, ruled_last: bool = False) -> list[str]:
    """A wide grid becomes several, one under another, and a long one goes on in further floats."""
    top, middle, bottom = (r"\toprule", r"\midrule", r"\bottomrule") if booktabs else [r"\hline"] * 3
    widest = _NAMES_WIDTH // n_names
    name_widths = [max(_latex_width(row[k]) for row in grid) for k in range(n_names)]
    names = "".join("l" if width <= widest else f"p{{{widest - _LATEX_GAP}pt}}" for width in name_widths)
    row_lines = ceil(max(name_widths) / widest)
    room = _PAGE_WIDTH + sum(max(width - widest, 0) for width in name_widths)
    pages: list[list[str]] = [[]]
    used, most_rows = len(caption) // _CAPTION_LINE, max(1, (_PAGE_LINES - len(caption) // _CAPTION_LINE) // row_lines)
    for part in split(grid, n_names, _latex_width, room):
        header, *rows = (" & ".join(row) + r" \\" for row in part)
        if ruled_last:
            rows[-1] = f"{middle}\n{rows[-1]}"
        begin = rf"\begin{{tabular}}{{{names}{'c' * (len(part[0]) - n_names)}}}"
        for start in range(0, len(rows), most_rows):
            body = rows[start : start + most_rows]
            if pages[-1] and used + row_lines * len(body) > _PAGE_LINES:
                pages.append([])
                used = 0
            pages[-1].append("\n".join([begin, top, header, middle, *body, bottom, r"\end{tabular}"]))
            used += row_lines * len(body) + 4
    captions = [rf"\caption{{{_escape_latex(caption)}}}\label{{{label}}}"]
    captions += [rf"\caption{{Table~\ref{{{label}}}, continued.}}"] * (len(pages) - 1)
    small = rf"\smallskip\centering\footnotesize\setlength{{\tabcolsep}}{{{_LATEX_GAP // 2}pt}}"
    return [
        "\n".join([r"\begin{table}[htbp]", each, small, "\n\\par\\medskip\n".join(page), r"\end{table}"])
        for each, page in zip(captions, pages, strict=True)
    ]
