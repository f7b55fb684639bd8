"""`pacda fit`."""

import re
import warnings
from pathlib import Path
from typing import Any

import click

from pacda.cli import options
from pacda.core.preloading import preload
from pacda.estimators.registry import LEARNERS
from pacda.selection import BOUND, RULES

_ENGLISH = "intfloat/e5-small-v2"


def _shares(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, float] | None:
    shares = {}
    for entry in (entry for text in given for entry in re.findall(r".*?=[^,]*|.+", text)):
        name, _, number = entry.lstrip(",").rpartition("=")
        if not (match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", number)) or not name.strip() or name in shares:
            raise click.BadParameter(f"expected each class once, as in yes=0.2,no=0.8 or yes=20%, not {entry!r}")
        shares[name] = float(match[1]) / (100 if match[2] else 1)
    return shares or None


@click.command()
@click.argument("files", metavar="SOURCE... TARGET", type=options.FILE, nargs=-1, required=True)
@click.option("-o", "--output", type=options.FILE, required=True, help="The model file to write.")
@click.option("--label", metavar="COLUMN", help="The source's labels: a name, or a number from 1.  [default: inferred]")
@click.option("--text", metavar="COLUMN", multiple=True, help="A column of free text. May be repeated.")
@click.option(
    "--encoder",
    metavar="NAME|FOLDER",
    help=f"A sentence-transformers model for the text, such as {_ENGLISH}. Needs the extra `text`.",
)
@click.option("--drop", metavar="COLUMN", multiple=True, help="A column to leave out. May be repeated.")
@click.option("--categorical", metavar="COLUMN", multiple=True, help="A column of codes. May be repeated.")
@click.option("--positive", metavar="CLASS", help="The class that scores are about.  [default: the second of two]")
@click.option("--weight", metavar="COLUMN", help="How many times each source row counts.")
@click.option("--group", metavar="COLUMN", help="Rows that share its value, such as a customer's, stay together.")
@click.option(
    "--target-shares",
    metavar="CLASS=SHARE,...",
    multiple=True,
    callback=_shares,
    help="The target's class shares, if known.",
)
@click.option(
    "--target-labels",
    type=options.FILE,
    multiple=True,
    help="A few labelled rows of the target, to learn and select with. May be repeated.",
)
@click.option("--algorithm", help=f"One of {', '.join(LEARNERS)}.  [default: AutoAdapt]")
@click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True, help="Fix a parameter, or give a [list] to search."
)
@click.option(
    "--select", type=click.Choice([*RULES, BOUND]), help="How to choose in a grid. With no --algorithm, it is DALC's."
)
@click.option(
    "--holdout",
    metavar="SHARE",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Keep this share of the rows from the preprocessing and the prior, so that `certify` can guarantee.",
)
@options.seed
@click.option("--jobs", type=click.IntRange(min=1), help="Worker processes.  [default: all cores, for large files]")
@options.decimal
def fit(files: tuple[Path, ...], output: Path, settings: tuple[str, ...], **given: Any) -> None:
    """Learn from one or more labelled SOURCE files a classifier for the unlabelled TARGET."""
    *sources, target = files
    if not sources:
        raise click.UsageError("Missing argument 'TARGET'. It is the file without labels, and comes after SOURCE.")
    preload("pacda.model.fitting")
    from pacda.core.errors import AdaptationWarning
    from pacda.core.words import one_line
    from pacda.experiment.document import parse_setting
    from pacda.io.files import check_output
    from pacda.model.fitting import fit
    from pacda.model.storage import save

    check_output(output, [*sources, target, *given["target_labels"]])
    with warnings.catch_warnings(action="ignore", category=AdaptationWarning):  # the log has shown them
        model = fit(sources, target, params=dict(map(parse_setting, settings)), **given)
    save(model, output)
    click.echo(f"{model.report_}\nSaved     {one_line(str(output))}")
    if given["text"] and given["encoder"] is None:
        tip = f"A pretrained encoder often lowers the error on text. For English, try --encoder {_ENGLISH}"
        click.echo(tip, err=True)
