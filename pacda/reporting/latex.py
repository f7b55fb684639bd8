"""LaTeX tables that fit a page of the article class, and need no package unless booktabs is asked for."""

import re
import unicodedata
from collections.abc import Sequence
from math import ceil

from pacda.core.words import one_line
from pacda.reporting.layout import Grid, Style, error_grid, significance_grids, split
from pacda.reporting.table import LEFT_OUT, ResultTable

_REPLACEMENTS = {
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
_SPECIAL = re.compile("|".join(map(re.escape, _REPLACEMENTS)))
_TEXT_WIDTH, _NAMES_WIDTH, _GAP = 345, 190, 6  # points
_MOST_LINES = 48
_CAPTION_LINE = 55  # the characters of a caption that take as much height as a row
_LONGEST_CAPTION = 900


def _escape(text: str) -> str:
    text = re.sub(r"(?<![^[ ])-(?=\d\.\d{4})", "−", text)
    return _SPECIAL.sub(lambda match: _REPLACEMENTS[match[0]], one_line(text))


def _heading(label: str, mark: str) -> str:
    return rf"\shortstack{{\scriptsize {mark}\\\strut {label}}}" if mark else label


_STYLE = Style(_escape, r"\textbf{{{}}}".format, r"\textit{{{}}}".format, _heading)


def render(tables: Sequence[ResultTable]) -> str:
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
                after.append(rf"{{\raggedright {_escape(f'{table.name}. {note}')}\par}}")
            else:
                caption += f" {note}"
        parts += [*_floats(table, error_grid(table, _STYLE), caption, label, n_names=1, ruled_last=True), *after]
        for k, (caption, grid, n_names) in enumerate(significance_grids(table, _STYLE), 1):
            parts += _floats(table, grid, f"{table.name}. {caption}", f"{label}:tests{k}", n_names)
    return "\n\n".join(parts)


def _width(cell: str) -> float:
    """About as wide as it is set in 8-point type, and no less."""
    text = re.sub(r"\$.*?\$", "M", cell.rpartition(r"\strut ")[2])
    text = re.sub(r"\\[a-z]+|[\\{}]", "", text)
    widths = (7.2 if c.isupper() or c in "mw+%" else 2.9 if c in " .,il[]" else 4.4 for c in text)
    return sum(widths) * (1.15 if r"\textbf" in cell else 1) + _GAP


def _floats(
    table: ResultTable, grid: Grid, caption: str, label: str, n_names: int, ruled_last: bool = False
) -> list[str]:
    """A wide grid becomes several, one under another, and a long one goes on in further floats."""
    top, middle, bottom = (r"\toprule", r"\midrule", r"\bottomrule") if table.view.booktabs else [r"\hline"] * 3
    widest = _NAMES_WIDTH // n_names
    name_widths = [max(_width(row[k]) for row in grid) for k in range(n_names)]
    names = "".join("l" if width <= widest else f"p{{{widest - _GAP}pt}}" for width in name_widths)
    row_lines = ceil(max(name_widths) / widest)
    room = _TEXT_WIDTH + sum(max(width - widest, 0) for width in name_widths)
    pages: list[list[str]] = [[]]
    used, most_rows = len(caption) // _CAPTION_LINE, max(1, (_MOST_LINES - len(caption) // _CAPTION_LINE) // row_lines)
    for part in split(grid, n_names, _width, room):
        header, *rows = (" & ".join(row) + r" \\" for row in part)
        if ruled_last:
            rows[-1] = f"{middle}\n{rows[-1]}"
        begin = rf"\begin{{tabular}}{{{names}{'c' * (len(part[0]) - n_names)}}}"
        for start in range(0, len(rows), most_rows):
            body = rows[start : start + most_rows]
            if pages[-1] and used + row_lines * len(body) > _MOST_LINES:
                pages.append([])
                used = 0
            pages[-1].append("\n".join([begin, top, header, middle, *body, bottom, r"\end{tabular}"]))
            used += row_lines * len(body) + 4
    captions = [rf"\caption{{{_escape(caption)}}}\label{{{label}}}"]
    captions += [rf"\caption{{Table~\ref{{{label}}}, continued.}}"] * (len(pages) - 1)
    small = rf"\smallskip\centering\footnotesize\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}"
    return [
        "\n".join([r"\begin{table}[htbp]", each, small, "\n\\par\\medskip\n".join(page), r"\end{table}"])
        for each, page in zip(captions, pages, strict=True)
    ]
