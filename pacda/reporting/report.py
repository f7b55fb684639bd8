"""One self-contained HTML page for a folder of results, and the summaries that only it shows."""

import base64
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import fmean, median

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from pacda.core.words import one_line
from pacda.io.files import replacing
from pacda.reporting.figures import render, results
from pacda.reporting.formats import Grid, TableStyle, bounds_grid, error_grid, significance_grids, split
from pacda.reporting.guarantees import DOMAINS, describe_bounds, guarantee
from pacda.reporting.results import Experiment
from pacda.reporting.table import ResultTable, View, three_places

_ROOM = 150  # characters across the page
_STYLE = TableStyle(
    escape=lambda text: escape(one_line(text)),
    best=Markup("<strong>{}</strong>").format,
    second=Markup("<em>{}</em>").format,
    heading=lambda label, mark: Markup("<small>{}</small>{}").format(mark, label),
)


def write_report(experiments: Mapping[str, Experiment], path: Path) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["three_places"] = three_places
    sections = [_section(name, experiment) for name, experiment in experiments.items()]
    with replacing(path) as temporary:
        temporary.write_text(environment.get_template("report.html").render(sections=sections), encoding="utf-8")


def _section(name: str, experiment: Experiment) -> dict[str, object]:
    beside = ResultTable(name, experiment, View(published=True))
    table = beside if beside.published else ResultTable(name, experiment, View())
    maps: dict[str, list[tuple[str, str]]] = {}
    for record in filter(results.has_search, experiment.records):
        if record.repeat == 0 and results.n_axes(record) > 1:
            picture = _png(partial(results.draw_grid, record), 120)
            maps.setdefault(experiment.marked(record.algorithm), []).append((record.task, picture))
    keys = results.swept_keys(table)
    pictures = {f"The error against {key}": _png(partial(results.draw_curve, table, key)) for key in keys}
    # With a larger critical difference, no two columns could be told apart.
    if (ranks := table.ranks) and results.critical_difference(len(ranks.means), ranks.n) < len(ranks.means) - 1:
        pictures["Mean ranks and their critical difference"] = _png(partial(results.draw_ranks, table))
    return {
        "name": name,
        "errors": _split_wide(error_grid(table, _STYLE), 1),
        "description": experiment.plan.description,
        "pictures": pictures,
        "notes": table.notes,
        "tests": [(caption, _split_wide(rows, n), n) for caption, rows, n in significance_grids(table, _STYLE, True)],
        "losses": list(selection_losses(experiment)),
        "maps": maps,
        "certificates": list(_certificate_tables(table)),
        "times": list(_times(experiment)),
        "config": _config(experiment),
        "versions": experiment.records[0].versions if experiment.records else {},
    }


def _png(draw: Callable[[], Figure], dpi: int = 160) -> str:
    return base64.b64encode(render(draw, "png", dpi)).decode()


def _split_wide(rows: Grid, n_names: int) -> list[Grid]:
    return split(rows, n_names, lambda cell: len(Markup(cell.rpartition("</small>")[2]).striptags()) + 4, _ROOM)


def _config(experiment: Experiment) -> str:
    """The resolved config, put back together from the records. Joined runs have no one config."""
    if not experiment.records or experiment.origins:
        return ""
    entries = {record.algorithm: record.config.get("algorithm") for record in experiment.records}
    shared = {key: value for key, value in experiment.records[0].config.items() if key != "algorithm"}
    algorithms = [entries[label] for label in experiment.plan.columns if label in entries]
    config = {**shared, "algorithms": algorithms}
    return yaml.safe_dump(config, sort_keys=False, default_flow_style=None, allow_unicode=True)


def selection_losses(experiment: Experiment) -> Iterator[tuple[str, int, float, float]]:
    """Each column's label and searches, and the mean target error of the chosen cell's and the best cell's folds."""
    for label in experiment.plan.columns:
        searches = [record for record in experiment.records if record.algorithm == label and results.has_search(record)]
        if found := [(record.cells.oracle, record.selected_cell or 0) for record in searches if record.cells]:
            chosen = fmean(errors[cell] or 0 for errors, cell in found)
            best = fmean(min(error for error in errors if error is not None) for errors, _ in found)
            yield experiment.marked(label), len(found), chosen, best


def _times(experiment: Experiment) -> Iterator[tuple[str, int, float, float, float]]:
    """Each column's label, cells and seconds on one core: a search's mean, a refit's median, and the total."""
    for label in experiment.plan.columns:
        if records := [record for record in experiment.records if record.algorithm == label and record.seconds]:
            search, refit = ([record.seconds[part] for record in records] for part in ("search", "refit"))
            n_cells = len(records[0].cells.risk) if records[0].cells else 1
            yield experiment.marked(label), n_cells, fmean(search), median(refit), sum(search) + sum(refit)


def _certificate_tables(table: ResultTable) -> Iterator[tuple[str, Grid, list[str]]]:
    """For each domain whose headlines guarantee something: its name, the bounds, and their conditions."""
    records = [record for record in table.experiment.records if record.repeat == 0]
    for domain in DOMAINS:
        found = [(record, bound) for record in records if (bound := guarantee(record, domain))]
        if labels := list(dict.fromkeys(record.algorithm for record, bound in found if bound.value < 1)):
            part = ResultTable(table.name, table.experiment.part(labels), View())
            notes = list(describe_bounds(part.experiment, domain))
            notes += ["These are from the first repeat."] * (table.experiment.plan.repeats > 1)
            yield domain, bounds_grid(part, domain), notes
