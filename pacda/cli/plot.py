"""`pacda plot`."""

from functools import partial
from pathlib import Path

import click

from pacda.cli import options
from pacda.cli.table import metric_and_columns
from pacda.reporting import FIGURES


@click.command()
@click.argument("figure", type=click.Choice(FIGURES, case_sensitive=False))
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("-o", "--output", type=options.FILE, required=True, help="A .png, .svg or .pdf file to write.")
@click.option("--task", help="For grid: the search's task, such as 'books->dvd'.")
@click.option("--algorithm", help="For grid: the search's column.")
@metric_and_columns
@click.option("--key", help="For curve: the swept key along the axis (default: the one with most values).")
def plot(
    figure: str,
    paths: tuple[Path, ...],
    output: Path,
    task: str | None,
    algorithm: str | None,
    metric: str,
    columns: list[str],
    key: str | None,
) -> None:
    """Draw one of the paper's figures, or stored results.

    losses, gaussians, reverse-validation and moons are the paper's Figures 1 to 4.

    grid draws a search from PATH, which is a record or a folder of results (default: results).

    ranks draws a critical-difference diagram, and curve the metric against a swept key. Both take the folder of an
    experiment, or several to join, and --metric and --columns.

    bounds draws the bounds over AdaBoost's rounds. PATH is a CSV file with the label first, such as Mushroom
    (default: scikit-learn's digits).
    """
    from pacda.reporting.figures.canvas import save

    path, of_table = paths[0] if paths else None, figure in ("ranks", "curve")
    if not of_table and (len(paths) > 1 or columns or metric != "error"):
        raise click.UsageError("several PATHs, --metric and --columns are for ranks and curve")
    if key and figure != "curve":
        raise click.UsageError("--key is for curve")
    if figure != "grid" and (task or algorithm):
        raise click.UsageError("--task and --algorithm are for grid")
    if figure == "grid":
        from pacda.reporting.figures.results import draw_grid, find_search

        record = find_search(path or Path("results"), task, algorithm)
        click.echo(f"Drawing {record.algorithm} on {record.task}, from {record.experiment}", err=True)
        save(partial(draw_grid, record), output)
    elif of_table:
        from pacda.reporting.figures.results import draw_curve, draw_ranks
        from pacda.reporting.metrics import METRICS
        from pacda.reporting.request import one_table
        from pacda.reporting.table import View

        table = one_table(paths or [Path("results")], View(METRICS[metric], columns))
        save(partial(draw_curve, table, key) if figure == "curve" else partial(draw_ranks, table), output)
    elif figure == "bounds":
        from pacda.reporting.figures.toys import draw_bounds
        from pacda.tasks.toys import digits, read_labelled_csv

        save(partial(draw_bounds, read_labelled_csv(path) if path else digits()), output)
    elif path:
        raise click.UsageError(f"{figure} takes no PATH")
    else:
        from pacda.reporting.figures import toys

        save(getattr(toys, f"draw_{figure.replace('-', '_')}"), output)
    click.echo(f"Wrote {output}")
