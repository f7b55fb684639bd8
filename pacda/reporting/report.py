"""One self-contained HTML page for a folder of results."""

import base64
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from pacda.core.words import one_line
from pacda.io.files import replacing
from pacda.reporting import searches
from pacda.reporting.certificates import certificate_tables
from pacda.reporting.figures import canvas, curve, grid, ranks
from pacda.reporting.layout import Grid, Style, error_grid, significance_grids, split
from pacda.reporting.results import Experiment
from pacda.reporting.table import View, make_table

_ROOM = 150  # characters across the page
_STYLE = Style(
    escape=lambda text: escape(one_line(text)),
    best=Markup("<strong>{}</strong>").format,
    second=Markup("<em>{}</em>").format,
    heading=lambda label, mark: Markup("<small>{}</small>{}").format(mark, label),
)


def write_report(experiments: Mapping[str, Experiment], path: Path) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    sections = [_section(name, experiment) for name, experiment in experiments.items()]
    page = environment.get_template("report.html").render(sections=sections)
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _section(name: str, experiment: Experiment) -> dict[str, object]:
    beside = make_table(name, experiment, View(published=True))
    table = beside if beside.published else make_table(name, experiment, View())
    maps: dict[str, list[tuple[str, str]]] = {}
    for record in searches.searched(experiment):
        if record.repeat == 0 and searches.n_axes(record) > 1:
            maps.setdefault(record.algorithm, []).append((record.task, _png(partial(grid.draw, record), 120)))
    pictures = {f"The error against {key}": _png(partial(curve.draw, table, key)) for key in curve.swept_keys(table)}
    if table.ranks:
        pictures["Mean ranks and their critical difference"] = _png(partial(ranks.draw, table))
    return {
        "name": name,
        "errors": _fitted(error_grid(table, _STYLE), 1),
        "description": experiment.plan.description,
        "pictures": pictures,
        "notes": table.notes,
        "tests": [(caption, _fitted(rows, n), n) for caption, rows, n in significance_grids(table, _STYLE, True)],
        "losses": searches.selection_losses(experiment),
        "maps": maps,
        "certificates": certificate_tables(experiment),
        "times": searches.times(experiment),
        "config": _config(experiment),
        "versions": experiment.records[0].versions if experiment.records else {},
    }


def _png(draw: Callable[[], Figure], dpi: int = 160) -> str:
    return base64.b64encode(canvas.render(draw, "png", dpi)).decode()


def _fitted(rows: Grid, n_names: int) -> list[Grid]:
    return split(rows, n_names, lambda cell: len(Markup(cell.rpartition("</small>")[2]).striptags()) + 4, _ROOM)


def _config(experiment: Experiment) -> str:
    """The resolved config, put back together from the records. Joined runs have no one config."""
    if not experiment.records or experiment.origins:
        return ""
    entries = {record.algorithm: record.config.get("algorithm") for record in experiment.records}
    shared = {key: value for key, value in experiment.records[0].config.items() if key != "algorithm"}
    algorithms = [entries[label] for label in experiment.plan.columns if label in entries]
    return yaml.safe_dump(
        {**shared, "algorithms": algorithms}, sort_keys=False, default_flow_style=None, allow_unicode=True
    )
