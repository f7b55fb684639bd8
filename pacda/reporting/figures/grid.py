"""Heat maps of a stored search: the selection rule's risk, beside the oracle's target error."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from pacda.core.words import describe_params, one_line, short_number
from pacda.experiment.records import Record
from pacda.reporting.figures.canvas import WIDTH

_MOST_TICKS = 5
_WORST_SHOWN = 0.5  # collapsed cells would otherwise use up half of the colours
_DOTS: Any = {"markersize": 5, "markerfacecolor": "white", "markeredgecolor": "black", "markeredgewidth": 0.4}


def draw(record: Record) -> Figure:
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
    risk = {"cv": "Cross-validation risk", "importance": "Weighted risk", "bound": "Bound"}.get(
        record.select, "Reverse risk"
    )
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
