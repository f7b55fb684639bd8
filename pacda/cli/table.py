"""`pacda table` and `report`."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from pacda.cli import options
from pacda.reporting import FORMATS, METRIC_NAMES

if TYPE_CHECKING:
    from pacda.reporting.table import View

Command = TypeVar("Command", bound=Callable[..., None])
folders = click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))


def _names(option: str, what: str) -> Callable[[Command], Command]:
    return click.option(
        option,
        metavar="A,B",
        callback=lambda context, option, text: next(csv.reader((text or "").splitlines(), skipinitialspace=True), []),
        help=f"Only these {what}, in this order. A name with a comma goes in double quotes.",
    )


def what_to_show(command: Command) -> Command:
    metric = click.option("--metric", type=click.Choice(METRIC_NAMES, case_sensitive=False), help="[default: error]")
    bound = click.option(
        "--bound",
        metavar="NAME",
        help="--metric bound, for this bound of the certificates, or for the headline of the source or target.",
    )
    return metric(bound(_names("--columns", "columns")(_names("--tasks", "rows")(command))))


def view_of(metric: str | None, bound: str | None, **others: Any) -> "View":
    """From the options that are named as the fields of `View` are. --bound implies --metric bound."""
    from pacda.reporting.table import METRICS, View

    if bound and metric not in (None, "bound"):
        raise click.UsageError(f"--bound shows a bound, so it cannot go with --metric {metric}")
    return View(METRICS["bound" if bound else metric or "error"], bound=bound, **others)


@click.command()
@folders
@click.option("--format", "style", type=click.Choice(FORMATS, case_sensitive=False), default="text", show_default=True)
@what_to_show
@click.option("--against", metavar="COLUMN", help="Test only this column against the others, also task by task.")
@click.option("--published", is_flag=True, help="Put the published errors beside ours.")
@click.option("--no-tests", is_flag=True, help="Leave the tests and ranks out of text, Markdown and LaTeX.")
@click.option("--booktabs", is_flag=True, help="For LaTeX: use the rules of the booktabs package.")
def table(folders: tuple[Path, ...], style: str, no_tests: bool, **shown: Any) -> None:
    """Print results and tests for the experiments in DIR.

    Several DIRs are joined into one table, if they agree on data and scoring.
    """
    from pacda.reporting.formats import render
    from pacda.reporting.request import make_tables

    click.echo(render(make_tables(folders, view_of(tests=not no_tests, **shown)), style))


@click.command()
@folders
@click.option("-o", "--output", type=options.FILE, required=True, help="The HTML file to write.")
def report(folders: tuple[Path, ...], output: Path) -> None:
    """Write the experiments in DIR as one self-contained HTML page. Several DIRs are joined."""
    from pacda.reporting.report import write_report
    from pacda.reporting.request import gather

    write_report(gather(folders), output)
    click.echo(f"Wrote {output}")
