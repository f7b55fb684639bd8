"""`pacda table`."""

from pathlib import Path

import click

from pacda.reporting.formats import FORMATS, render


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--format", "style", type=click.Choice(FORMATS, case_sensitive=False), default="text", show_default=True)
@click.option("--published", is_flag=True, help="Put the published figures beside ours.")
def table(folder: Path, style: str, published: bool) -> None:
    """Print errors and Wilcoxon tests for the experiments in DIR."""
    from pacda.reporting.results import load_experiments
    from pacda.reporting.table import make_table

    experiments = load_experiments(folder)
    click.echo(render([make_table(name, experiment, published) for name, experiment in experiments.items()], style))
