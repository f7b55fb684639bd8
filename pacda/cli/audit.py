"""`pacda audit`."""

import json
import shlex
from pathlib import Path
from typing import Any

import click

from pacda.cli import options
from pacda.cli.use import delta, fresh, model_file
from pacda.core.preloading import preload


@click.command()
@model_file
@click.argument("target", type=options.FILE)
@click.argument("more", metavar="", type=options.FILE, nargs=-1)  # an option of click's takes one value
@click.option("--rows", metavar="N", type=click.IntRange(min=1), help="Draw a sheet of this many rows to label.")
@click.option("-o", "--output", type=options.FILE, help="The sheet to write, as CSV.")
@click.option("--compare", is_flag=True, help="Draw where the model and the source-only model disagree.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@click.option("--labels", metavar="SHEET...", type=options.FILE, multiple=True, help="Every sheet that you filled in.")
@delta
@fresh
@options.text_or_json
@options.decimal
def audit(
    model_path: Path, target: Path, labels: tuple[Path, ...], more: tuple[Path, ...], style: str, **given: Any
) -> None:
    """Prove the model's error on TARGET with a few labels, and no assumption about the shift.

    First draw a sheet with --rows and -o. Fill in its empty column, and give it back with --labels. With both options,
    the new sheet continues those that you have. Without a guarantee, the exit status is 1.
    """
    preload("pacda.model.use")
    from pacda.core.words import one_line
    from pacda.evidence.audit import Audit
    from pacda.io.files import check_output
    from pacda.model.use import audit, load_model

    if more and not labels:
        raise click.UsageError(f"Got an unexpected argument ({more[0]}). A filled sheet comes after --labels.")
    if given["rows"] and not given["output"]:
        raise click.UsageError("--rows needs -o, the sheet to write.")
    if given["output"]:
        check_output(given["output"], [model_path])
    found = audit(model := load_model(model_path), target, labels=[*labels, *more], **given)
    if isinstance(found, Audit):
        click.echo(json.dumps(found.as_dict(), indent=1) if style == "json" else found)
        if not found.guarantee:
            raise click.exceptions.Exit(1)
    elif style == "json":
        click.echo(json.dumps({"n": len(found), "label": found.attrs["label"], "outlook": found.attrs["cases"]}))
    else:
        command = shlex.join(map(str, [model_path, target, "--labels", *labels, *more, given["output"]]))
        lines = [
            f"Wrote {len(found):,} rows to {given['output']}.",
            f"Fill in {found.attrs['label']!r} on every row, with one of: {', '.join(model.classes.names)}.",
            f"Then run: pacda audit {command}",
        ]
        click.echo("\n".join([*map(one_line, lines), "", found.attrs["outlook"]]))
