"""`pacda report`."""

from pathlib import Path

import click

from pacda.cli import options
from pacda.cli.table import folders


@click.command()
@folders
@click.option("-o", "--output", type=options.FILE, required=True, help="The HTML file to write.")
def report(folders: tuple[Path, ...], output: Path) -> None:
    """Write the experiments in DIR as one self-contained HTML page. Several DIRs are joined."""
    from pacda.reporting.report import write_report
    from pacda.reporting.request import gather

    write_report(gather(folders), output)
    click.echo(f"Wrote {output}")
