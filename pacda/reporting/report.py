"""One self-contained HTML page for a folder of results."""

import base64
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from pacda.io.files import replacing
from pacda.reporting import searches
from pacda.reporting.certificates import certificate_tables
from pacda.reporting.figures import canvas, grid
from pacda.reporting.layout import Style, error_grid, one_line, significance_grids
from pacda.reporting.results import Experiment
from pacda.reporting.table import make_table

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
    beside = make_table(name, experiment, with_published=True)
    table = beside if beside.published else make_table(name, experiment)
    maps: dict[str, list[tuple[str, str]]] = {}
    for record in searches.searched(experiment):
        if record.repeat == 0 and searches.n_axes(record) > 1:
            image = canvas.render(partial(grid.draw, record), "png", dpi=120)
            maps.setdefault(record.algorithm, []).append((record.task, base64.b64encode(image).decode()))
    return {
        "name": name,
        "errors": error_grid(table, _STYLE),
        "n_ours": len(table.ours.columns),
        "notes": table.notes,
        "tests": list(significance_grids(table, _STYLE)),
        "losses": searches.selection_losses(experiment),
        "maps": maps,
        "certificates": certificate_tables(experiment),
        "times": searches.times(experiment),
        "config": _config(experiment),
        "versions": experiment.records[0].versions if experiment.records else {},
    }


def _config(experiment: Experiment) -> str:
    """The resolved config, put back together from the records."""
    if not experiment.records:
        return ""
    entries = {record.algorithm: record.config.get("algorithm") for record in experiment.records}
    shared = {key: value for key, value in experiment.records[0].config.items() if key != "algorithm"}
    algorithms = [entries[label] for label in experiment.plan.columns if label in entries]
    return yaml.safe_dump(
        {**shared, "algorithms": algorithms}, sort_keys=False, default_flow_style=None, allow_unicode=True
    )
