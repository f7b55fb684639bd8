"""One self-contained HTML page for a folder of results, and the summaries that only it shows."""

import base64
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from pacda.bounds.calculator import rounded_up
from pacda.core.words import one_line
from pacda.io.files import replacing
from pacda.reporting.figures import render
from pacda.reporting.figures.results import draw_curve, draw_grid, draw_ranks, has_search, n_axes, swept_keys
from pacda.reporting.formats import Grid, TableStyle, error_grid, significance_grids, split
from pacda.reporting.results import Experiment
from pacda.reporting.table import ResultTable, View

_ROOM = 150  # characters across the page
_STYLE = TableStyle(
    escape=lambda text: escape(one_line(text)),
    best=Markup("<strong>{}</strong>").format,
    second=Markup("<em>{}</em>").format,
    heading=lambda label, mark: Markup("<small>{}</small>{}").format(mark, label),
)
_QUANTITIES = {"kl": "KL", "source_gibbs_risk": "r_S", "source_joint_error": "e_S", "target_disagreement": "d_T"}
_BOUNDS = {
    "source_gibbs_risk": "r_S at most",
    "target_gibbs_risk": "r_T at most, if β",
    "target_theorem_7": "Theorem 7, if λ",
    "target_theorem_8": "Theorem 8, if β",
    "target_joint_c_bound": "Target error at most, if β",
}


def write_report(experiments: Mapping[str, Experiment], path: Path) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    sections = [_section(name, experiment) for name, experiment in experiments.items()]
    with replacing(path) as temporary:
        temporary.write_text(environment.get_template("report.html").render(sections=sections), encoding="utf-8")


def _section(name: str, experiment: Experiment) -> dict[str, object]:
    beside = ResultTable(name, experiment, View(published=True))
    table = beside if beside.published else ResultTable(name, experiment, View())
    maps: dict[str, list[tuple[str, str]]] = {}
    for record in filter(has_search, experiment.records):
        if record.repeat == 0 and n_axes(record) > 1:
            maps.setdefault(record.algorithm, []).append((record.task, _png(partial(draw_grid, record), 120)))
    pictures = {f"The error against {key}": _png(partial(draw_curve, table, key)) for key in swept_keys(table)}
    if table.ranks:
        pictures["Mean ranks and their critical difference"] = _png(partial(draw_ranks, table))
    return {
        "name": name,
        "errors": _split_wide(error_grid(table, _STYLE), 1),
        "description": experiment.plan.description,
        "pictures": pictures,
        "notes": table.notes,
        "tests": [(caption, _split_wide(rows, n), n) for caption, rows, n in significance_grids(table, _STYLE, True)],
        "losses": selection_losses(experiment),
        "maps": maps,
        "certificates": list(_certificate_tables(experiment)),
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


class SelectionLoss(NamedTuple):
    """Mean target errors of forward models: the chosen cell's, and the oracle's best cell's."""

    label: str
    n_searches: int
    chosen: float
    oracle: float


def selection_losses(experiment: Experiment) -> list[SelectionLoss]:
    errors: dict[str, list[tuple[float, float]]] = {}
    for record in filter(has_search, experiment.records):
        assert record.cells is not None
        found = {k: error for k, error in enumerate(record.cells.oracle) if error is not None}
        errors.setdefault(record.algorithm, []).append((found[record.selected_cell or 0], min(found.values())))
    return [SelectionLoss(label, len(pairs), *map(fmean, zip(*pairs, strict=True))) for label, pairs in errors.items()]


def _times(experiment: Experiment) -> Iterator[tuple[str, int, float, float, float]]:
    """Each column's label, cells and seconds on one core: a search's mean, a refit's median, and the total."""
    for label in experiment.plan.columns:
        if records := [record for record in experiment.records if record.algorithm == label and record.seconds]:
            search, refit = ([record.seconds[part] for record in records] for part in ("search", "refit"))
            n_cells = len(records[0].cells.risk) if records[0].cells else 1
            yield label, n_cells, fmean(search), median(refit), sum(search) + sum(refit)


def _certificate_tables(experiment: Experiment) -> Iterator[tuple[str, Grid, list[str]]]:
    """For each column that has certificates: its label, their table, and its notes."""
    for label in experiment.plan.columns:
        records = [record for record in experiment.records if record.algorithm == label and record.repeat == 0]
        found = [(record, record.certificate) for record in records if record.certificate]
        if found:
            # A bound that rests on an assumption is there only if the config states that.
            names = [name for name in _BOUNDS if all(name in certificate["bounds"] for _, certificate in found)]
            rows = [
                [record.task, *_certificate_cells(certificate, names, record.error or 0), f"{record.error:.3f}"]
                for record, certificate in found
            ]
            notes = [note for _, certificate in found for note in _certificate_notes(certificate, names)]
            notes += ["These are from the first repeat."] * (experiment.plan.repeats > 1)
            header = ["Task", *_QUANTITIES.values(), *map(_BOUNDS.__getitem__, names), "Guarantee", "Target error"]
            yield label, [header, *rows], list(dict.fromkeys(notes))


def _certificate_cells(certificate: dict[str, Any], names: list[str], error: float) -> list[str]:
    bounds, values = [certificate["bounds"][name] for name in names], certificate["bounds"]
    verdict = "as assumed" if names[1:] else "source only"
    if "target_gibbs_risk" in names and error > min(bounds[-1]["value"], 2 * values["target_gibbs_risk"]["value"]):
        verdict = "source only: the error refutes β"
    return [
        *(f"{certificate['quantities'][name]:{'.4g' if name == 'kl' else '.3f'}}" for name in _QUANTITIES),
        *("vacuous" if bound["vacuous"] else rounded_up(bound["value"]) for bound in bounds),
        verdict if all(bound["guarantee"] for bound in bounds) else "none",
    ]


def _certificate_notes(certificate: dict[str, Any], names: list[str]) -> list[str]:
    assumptions = {name: certificate["bounds"][name]["assumes"] for name in names}
    notes = [*certificate["notes"], f"Each bound, on its own, may fail with probability {certificate['delta']:g}."]
    for text in dict.fromkeys(text for texts in assumptions.values() for text in texts):
        users = [f"“{_BOUNDS[name]}”" for name, texts in assumptions.items() if text in texts]
        notes.append(f"Assumed for {'every bound' if len(users) == len(names) else ', '.join(users)}: {text}.")
    return notes
