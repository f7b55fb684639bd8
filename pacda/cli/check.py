"""`pacda check`."""

import json
import logging
from pathlib import Path

import click

from pacda.cli import options
from pacda.cli.use import model_file
from pacda.core.preloading import preload

logger = logging.getLogger(__name__)


@click.command()
@model_file
@click.argument("file", type=options.FILE)
@click.option("-o", "--output", type=options.FILE, help="An HTML page to write, with the distributions side by side.")
@click.option(
    "--fail-on",
    type=click.Choice(["doubtful", "unsafe"], case_sensitive=False),
    help="Exit with status 1 on this verdict or a worse one.",
)
@options.text_or_json
@options.decimal
def check(
    model_path: Path, file: Path, output: Path | None, fail_on: str | None, style: str, decimal: str | None
) -> None:
    """Estimate the model's error on the unlabelled FILE, and say what has shifted."""
    preload("pacda.model.use")
    from pacda.io.files import check_output
    from pacda.model.use import check
    from pacda.reporting.check_page import write_page

    if output:
        check_output(output, [model_path, file])
    found = check(model_path, file, decimal=decimal)
    if output:
        write_page(found, output, f"{model_path.name} on {file.name}")
        logger.info("Wrote %s", output)
    click.echo(json.dumps(found.as_dict(), indent=1) if style == "json" else str(found))
    if fail_on and found.verdict in (fail_on, "unsafe"):
        raise click.exceptions.Exit(1)
