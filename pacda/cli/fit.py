"""`pacda fit`, `wrap` and `update`, which make a model file."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

import click

from pacda.cli import options
from pacda.core.preloading import preload
from pacda.estimators.registry import LEARNERS
from pacda.selection import BOUND, RULES

_ENGLISH = "intfloat/e5-base-v2"


def _shares(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, float] | None:
    shares = {}
    for entry in (entry for text in given for entry in re.findall(r".*?=[^,]*|.+", text)):
        name, _, number = entry.lstrip(",").rpartition("=")
        if not (match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", number)) or not name.strip() or name in shares:
            raise click.BadParameter(f"expected each class once, as in yes=0.2,no=0.8 or yes=20%, not {entry!r}")
        shares[name] = float(match[1]) / (100 if match[2] else 1)
    return shares or None


@click.command()
@click.argument("files", metavar="SOURCE... TARGET", type=options.ROWS, nargs=-1, required=True)
@click.option("-o", "--output", type=options.FILE, required=True, help="The model file to write.")
@click.option("--label", metavar="COLUMN", help="The source's labels: a name, or a number from 1.  [default: inferred]")
@click.option("--text", metavar="COLUMN", multiple=True, help="A column of free text. May be repeated.")
@click.option("--image", metavar="COLUMN", multiple=True, help="A column of paths of images. May be repeated.")
@click.option(
    "--encoder",
    metavar="NAME|FOLDER",
    help=f"A pretrained model for the images, or else for the text, such as {_ENGLISH}. Needs the extra `images` or "
    "`text`.  [default for images: facebook/dinov2-small]",
)
@click.option("--drop", metavar="COLUMN", multiple=True, help="A column to leave out. May be repeated.")
@click.option("--categorical", metavar="COLUMN", multiple=True, help="A column of codes. May be repeated.")
@click.option("--positive", metavar="CLASS", help="The class that scores are about.  [default: the second of two]")
@options.cost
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
    type=options.ROWS,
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
@options.text_or_json
@options.decimal
def fit(files: tuple[Path, ...], output: Path, settings: tuple[str, ...], style: str, **given: Any) -> None:
    """Learn from one or more labelled SOURCE files a classifier for the unlabelled TARGET.

    Each may be a folder of images. A SOURCE then has a subfolder for each class.
    """
    *sources, target = files
    if not sources:
        raise click.UsageError("Missing argument 'TARGET'. It is the file without labels, and comes after SOURCE.")
    preload("pacda.model.fitting")
    from pacda.core.errors import AdaptationWarning
    from pacda.experiment.document import parse_setting
    from pacda.io.files import check_output
    from pacda.model.fitting import fit

    check_output(output, [*sources, target, *given["target_labels"]])
    with warnings.catch_warnings(action="ignore", category=AdaptationWarning):  # the log has shown them
        model = fit(sources, target, params=dict(map(parse_setting, settings)), **given)
    _save_and_report(model, output, style)
    if given["text"] and given["encoder"] is None and not given["image"]:
        tip = f"A pretrained encoder often lowers the error on text. For English, try --encoder {_ENGLISH}"
        click.echo(tip, err=True)


@click.command()
@click.argument("reference", type=options.FILE)
@click.option("-o", "--output", type=options.FILE, required=True, help="The model file to write.")
@click.option("--prediction", metavar="COLUMN", required=True, help="The classifier's predicted class.")
@click.option(
    "--probability",
    metavar="COLUMN",
    multiple=True,
    help="The positive class's probability. With more than two classes, give CLASS=COLUMN for each.",
)
@click.option("--label", metavar="COLUMN", help="The true class, for `check`'s estimate.  [default: `label`, if any]")
@click.option("--positive", metavar="CLASS", help="The class that scores are about.  [default: the second of two]")
@options.cost
@click.option("--text", metavar="COLUMN", multiple=True, help="A column of free text, to watch. May be repeated.")
@click.option("--drop", metavar="COLUMN", multiple=True, help="A column not to watch. May be repeated.")
@options.text_or_json
@options.decimal
def wrap(reference: Path, output: Path, probability: tuple[str, ...], style: str, **given: Any) -> None:
    """Make a model of any classifier's predictions, from a REFERENCE file that has them.

    The other commands then read the predictions from the same columns of the file that they are given.
    """
    preload("pacda.model.wrapping")
    from pacda.io.files import check_output
    from pacda.model.wrapping import wrap

    check_output(output, [reference])
    by_class = {name: column for name, _, column in (entry.partition("=") for entry in probability)}
    columns = by_class if probability[1:] or "=" in "".join(probability) else next(iter(probability), None)
    _save_and_report(wrap(reference, probability=columns, **given), output, style)


@click.command(cls=options.OnModel)
@options.model_file
@click.argument("batch", type=options.ROWS)
@options.more_sheets
@click.option(
    "--labels", metavar="SHEET...", type=options.ROWS, multiple=True, required=True, help="Every sheet of this batch."
)
@click.option("-o", "--output", type=options.FILE, required=True, help="The new model file to write.")
@click.option("--name", help="The batch's, in the history.  [default: the file's]")
@options.positive
@options.threshold
@options.delta
@options.text_or_json
@options.decimal
def update(
    model_path: Path,
    batch: Path,
    labels: tuple[Path, ...],
    more: tuple[Path, ...],
    output: Path,
    style: str,
    **given: Any,
) -> None:
    """Audit the model on a BATCH, and then let it learn from the same labels."""
    preload("pacda.model.updating")
    from pacda.io.files import check_output
    from pacda.model.updating import update

    check_output(output, [model_path, batch, *labels, *more])
    _save_and_report(update(model_path, batch, [*labels, *more], **given), output, style)


def _save_and_report(model: Any, output: Path, style: str) -> None:
    from pacda.core.words import one_line
    from pacda.model.storage import save

    save(model, output)
    if style == "json":
        click.echo(json.dumps(model.figures_ | {"notes": model.notes_, "model": str(output)}, indent=1))
    else:
        click.echo(f"{model.report_}\nSaved     {one_line(str(output))}")
