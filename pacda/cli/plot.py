"""`pacda plot`."""

from pathlib import Path

import click

from pacda.cli import options
from pacda.cli.table import metric_shown, what_to_show
from pacda.reporting import FIGURES


@click.command()
@click.argument("figure", metavar="FIGURE", type=click.Choice(list(FIGURES), case_sensitive=False))
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("-o", "--output", type=options.FILE, required=True, help="A .png, .svg or .pdf file to write.")
@click.option("--task", help="For grid: the search's task, such as 'books->dvd'.")
@click.option("--algorithm", help="For grid: the search's column.")
@what_to_show
@click.option("--key", help="For curve: the swept key along the axis (default: the one with most values).")
def plot(
    figure: str,
    paths: tuple[Path, ...],
    output: Path,
    task: str | None,
    algorithm: str | None,
    metric: str,
    bound: str | None,
    columns: list[str],
    tasks: list[str],
    key: str | None,
) -> None:
    """Draw one of the paper's figures, or stored results.

    The FIGUREs losses, gaussians, reverse-validation and moons are the paper's Figures 1 to 4.

    grid draws a search from PATH, which is a record or a folder of results (default: results).

    ranks draws a critical-difference diagram, curve the metric against a swept key, a swept parameter or a stream's
    batches, and certificates the bounds beside the measured risks. They take the folder of an experiment, or several
    to join.

    bounds draws the bounds over AdaBoost's rounds. PATH is a CSV file with the label first, such as Mushroom
    (default: scikit-learn's digits).
    """
    from pacda.reporting import request
    from pacda.reporting.table import METRICS, View

    view = View(METRICS[metric_shown(metric, bound)], columns, tasks=tasks, bound=bound)
    request.plot(figure, paths, output, view, task, algorithm, key)
    click.echo(f"Wrote {output}")
