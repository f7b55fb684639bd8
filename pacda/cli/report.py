"""`pacda report`."""

from pathlib import Path

import click

from pacda.cli import options


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=options.FILE, required=True, help="The HTML file to write.")
def report(folder: Path, output: Path) -> None:
    """Write the experiments in DIR as one self-contained HTML page."""
    from pacda.reporting.report import write_report
    from pacda.reporting.results import load_experiments

    write_report(load_experiments(folder), output)
    click.echo(f"Wrote {output}")
