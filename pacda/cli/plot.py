"""`pacda plot`."""

from pathlib import Path
from typing import Any

import click

from pacda.cli import options
from pacda.reporting.figures import FIGURES


@click.command()
@click.argument("figure", type=click.Choice(FIGURES, case_sensitive=False))
@click.argument("path", required=False, type=click.Path(path_type=Path))
@click.option("-o", "--output", type=options.FILE, required=True, help="A .png, .svg or .pdf file to write.")
@click.option("--task", help="For grid: the search's task, such as 'books->dvd'.")
@click.option("--algorithm", help="For grid: the search's column.")
def plot(figure: str, path: Path | None, output: Path, task: str | None, algorithm: str | None) -> None:
    """Draw one of the paper's figures, or a stored search.

    losses, gaussians, reverse-validation and moons are the paper's Figures 1 to 4.

    grid draws a search from PATH, which is a record or a folder of results (default: results).

    bounds draws the bounds over AdaBoost's rounds. PATH is a CSV file with the label first, such as Mushroom
    (default: scikit-learn's digits).
    """
    from pacda.reporting.figures.canvas import save

    arguments: list[Any] = []
    if figure == "grid":
        from pacda.reporting.searches import find_search

        arguments = [record := find_search(path or Path("results"), task, algorithm)]
        click.echo(f"Drawing {record.algorithm} on {record.task}, from {record.experiment}", err=True)
    elif task or algorithm:
        raise click.UsageError("--task and --algorithm are for grid")
    elif figure == "bounds":
        from pacda.tasks.labelled_csv import digits, read_labelled_csv

        arguments = [read_labelled_csv(path) if path else digits()]
    elif path:
        raise click.UsageError(f"{figure} takes no PATH")
    save(figure, output, *arguments)
    click.echo(f"Wrote {output}")
