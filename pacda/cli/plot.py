"""`pacda plot`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from pacda.cli import options
from pacda.cli.table import view_of, what_to_show

_OF_A_TABLE = "PATH", "second PATH", "--bound", "--columns", "--tasks"
_FIGURES = {
    **dict.fromkeys(("losses", "gaussians", "moons", "reverse-validation"), ()),
    "grid": ("PATH", "--task", "--algorithm"),
    "bounds": ("PATH",),
    "ranks": (*_OF_A_TABLE, "--metric"),
    "curve": (*_OF_A_TABLE, "--metric", "--key"),
    "certificates": _OF_A_TABLE,
}
"""Each figure, with the arguments that it takes."""


@click.command()
@click.argument("figure", metavar="FIGURE", type=click.Choice(list(_FIGURES), case_sensitive=False))
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("-o", "--output", type=options.FILE, required=True, help="A .png, .svg or .pdf file to write.")
@click.option("--task", help="For grid: the search's task, such as 'books->dvd'.")
@click.option("--algorithm", help="For grid: the search's column.")
@what_to_show
@click.option("--key", help="For curve: the swept key along the axis (default: the one with most values).")
def plot(figure: str, paths: tuple[Path, ...], output: Path, **given: Any) -> None:
    """Draw one of the paper's figures, or stored results.

    The FIGUREs losses, gaussians, reverse-validation and moons are the paper's Figures 1 to 4.

    grid draws a search from PATH, which is a record or a folder of results (default: results).

    ranks draws a critical-difference diagram, curve the metric against a swept key, a swept parameter or a stream's
    batches, and certificates the bounds beside the measured risks. They take the folder of an experiment, or several
    to join.

    bounds draws the bounds over AdaBoost's rounds. PATH is a CSV file with the label first, such as Mushroom
    (default: scikit-learn's digits).
    """
    arguments = {"PATH": paths, "second PATH": paths[1:]} | {f"--{name}": value for name, value in given.items()}
    for name, value in arguments.items():
        if value and name not in _FIGURES[figure]:
            takers = ", ".join(other for other, taken in _FIGURES.items() if name in taken)
            raise click.UsageError(f"{figure} takes no {name}, which is for {takers}")

    from pacda.reporting.figures import results, save
    from pacda.reporting.request import one_table

    task, algorithm, key = map(given.pop, ("task", "algorithm", "key"))
    folders = paths or [Path("results")]
    if figure == "grid":
        draw = partial(results.draw_grid, results.find_search(folders[0], task, algorithm))
    elif figure == "ranks":
        draw = partial(results.draw_ranks, one_table(folders, view_of(**given)))
    elif figure == "curve":
        draw = partial(results.draw_curve, one_table(folders, view_of(**given)), key)
    elif figure == "certificates":
        draw = partial(results.draw_certificates, one_table(folders, view_of(**given | {"metric": "bound"})))
    else:
        from pacda.reporting.figures import toys  # the others need not wait for the learners

        draw = partial(getattr(toys, f"draw_{figure.replace('-', '_')}"), *paths)
    save(draw, output)
    click.echo(f"Wrote {output}")
