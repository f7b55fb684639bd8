"""The look that all figures share, and writing them to files.

Each figure is a function `draw_<name>` in one of the two modules here.
Colours are Okabe and Ito's, and colour is never the only cue: lines also differ in dashes, points in shape.
"""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from pacda.core.errors import UserError
from pacda.io.files import replacing

BLUE, ORANGE, GREEN, RED, PINK, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#777777"
DASH_DOTS = (0, (4, 1, 1, 1, 1, 1))
WIDTH = 7.0
"""Inches. A figure is drawn at a page's text width, so that its type is printed at the stated size."""

_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.3,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "pacda",
}
# Without dates, the same figure is the same file.
_METADATA: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def render(draw: Callable[[], Figure], suffix: str, dpi: int | None = None) -> bytes:
    with matplotlib.rc_context(_STYLE):
        content = io.BytesIO()
        draw().savefig(content, format=suffix, metadata=_METADATA[suffix], dpi=dpi)
    return content.getvalue()


def save(draw: Callable[[], Figure], path: Path) -> None:
    suffix = path.suffix.lower().removeprefix(".")
    if suffix not in _METADATA:
        raise UserError(f"{path}: the file's name must end in .png, .svg or .pdf")
    content = render(draw, suffix)
    with replacing(path) as temporary:
        temporary.write_bytes(content)
