"""LaTeX tables that need no package."""

import re
import unicodedata
from collections.abc import Sequence

from pacda.reporting.layout import Grid, Style, error_grid, one_line, significance_grids
from pacda.reporting.table import LEFT_OUT, Table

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
    **{letter: rf"$\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεηθμπρστφω"},
    "λ": r"$\lambda$",
    "Ω": r"$\Omega$",
}
_SPECIAL = re.compile("|".join(map(re.escape, _REPLACEMENTS)))


def _escape(text: str) -> str:
    return _SPECIAL.sub(lambda match: _REPLACEMENTS[match[0]], one_line(text))


def _heading(label: str, mark: str) -> str:
    return rf"\shortstack{{\scriptsize {mark}\\\strut {label}}}" if mark else label


_STYLE = Style(_escape, r"\textbf{{{}}}".format, r"\textit{{{}}}".format, _heading)


def render(tables: Sequence[Table]) -> str:
    parts = []
    for table in tables:
        # These follow as paragraphs, since TeX fails on a long caption.
        left_out = [note for note in table.notes if note.startswith(LEFT_OUT)]
        caption = _escape(" ".join([f"{table.name}.", *(note for note in table.notes if note not in left_out)]))
        parts.append(_float(error_grid(table, _STYLE), caption, n_names=1, ruled_last=True))
        parts += [_escape(f"{table.name}. {note}") for note in left_out]
        parts += [
            _float(grid, _escape(f"{table.name}. {caption}"), n_names=2, ruled_last=False)
            for caption, grid in significance_grids(table, _STYLE)
        ]
    return "\n\n".join(parts)


def _float(grid: Grid, caption: str, n_names: int, ruled_last: bool) -> str:
    header, *rows = (" & ".join(row) + r" \\" for row in grid)
    if ruled_last:
        rows.insert(-1, r"\hline")
    columns = "l" * n_names + "c" * (len(grid[0]) - n_names)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
    return "\n".join([*lines, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}"])
