"""`pacda score` and `certify`, which use a model file."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pacda.cli import options
from pacda.core.errors import UserError

if TYPE_CHECKING:
    from pacda.io.table import Table
    from pacda.model.model import Model

logger = logging.getLogger(__name__)
model_file = click.argument("model_path", metavar="MODEL", type=options.FILE)
label = click.option("--label", metavar="COLUMN", help="The labels' column.  [default: as in the source]")


def _beta(context: click.Context, option: click.Parameter, value: str) -> float | str:
    try:
        return "estimate" if value.lower() == "estimate" else float(value)
    except ValueError:
        raise click.BadParameter(f"expected a number or the word estimate, not {value!r}") from None


def load_model(path: Path) -> "Model":
    from pacda.model.model import Model
    from pacda.model.storage import load

    if not isinstance(model := load(path), Model):
        raise UserError(
            f"{path} is a bare {type(model).__name__}, with no way to read a file; use pacda.load in Python"
        )
    return model


def _read(model: "Model", path: Path, decimal: str | None) -> "Table":
    table = model.table(path, decimal)
    for notice in table.notices:
        logger.info("%s", notice)
    return table


def _labelled(model: "Model", table: "Table", column: str | None) -> tuple["Table", Any]:
    y = model.labels(table, column)
    if (y < 0).any():
        logger.info("%d of the %d rows of %s have no label, and are left out.", (y < 0).sum(), len(y), table.origin)
    return table.take((y >= 0).nonzero()[0]), y[y >= 0]


@click.command()
@model_file
@click.argument("file", type=options.FILE)
@label
@options.text_or_json
@options.decimal
def score(model_path: Path, file: Path, label: str | None, style: str, decimal: str | None) -> None:
    """Measure the model's error on the labelled FILE."""
    from tabulate import tabulate

    from pacda.model import scoring
    from pacda.reporting.layout import one_line

    model = load_model(model_path)
    table, y = _labelled(model, _read(model, file, decimal), label)
    classes = model.classes.names
    if strangers := int((y == len(classes)).sum()):
        first = table.where(int(y.argmax()))
        logger.warning(
            "%d rows have a label that the source lacked, and count as errors; the first is at %s", strangers, first
        )
    found = scoring.score(y, model.estimator.predict(model.transform(table)), len(classes))
    if style == "json":
        click.echo(json.dumps({**found._asdict(), "classes": classes}))
        return
    names = [*map(one_line, classes), "(other)"]
    rows = [[name, *counts] for name, counts in zip(names, found.confusion, strict=False)]
    low, high = found.interval
    click.echo(f"Error           {found.error:.4f} on {found.n:,} rows (95% interval: {low:.4f} to {high:.4f})")
    click.echo(f"Balanced error  {found.balanced_error:.4f}\n")
    align = ["left", *["right"] * len(classes)]
    click.echo(tabulate(rows, ["True \\ predicted", *names[:-1]], disable_numparse=True, colalign=align))


@click.command()
@model_file
@click.argument("source", type=options.FILE)
@click.argument("target", type=options.FILE, required=False)
@label
@click.option("--delta", type=float, default=0.05, show_default=True, help="The chance that a bound may fail.")
@click.option(
    "--beta", metavar="FLOAT|estimate", default="1", callback=_beta, show_default=True, help="The β_∞ to assume."
)
@click.option("--eta", type=float, default=0.0, show_default=True, help="The η to assume.")
@click.option("--lambda-rho", type=float, default=0.0, show_default=True, help="The λ_ρ to assume.")
@click.option(
    "--class", "positive", metavar="LABEL", help="With more than two classes: certify this one against the rest."
)
@click.option("--fresh", is_flag=True, help="Your word that nothing in the model was fitted on these rows.")
@options.text_or_json
@options.decimal
def certify(
    model_path: Path,
    source: Path,
    target: Path | None,
    label: str | None,
    style: str,
    decimal: str | None,
    **given: Any,
) -> None:
    """Bound the model's risks, from the labelled SOURCE and the unlabelled TARGET."""
    from pacda.guarantees.certificate import certify

    model = load_model(model_path)
    table, y = _labelled(model, _read(model, source, decimal), label)
    if y.max() == len(model.classes.names):
        raise UserError(
            f"{table.where(int(y.argmax()))}: this label is none of the model's, {', '.join(model.classes.names)}"
        )
    found = certify(model, table, model.classes_[y], target and _read(model, target, decimal), **given)
    click.echo(json.dumps(found.as_dict(), indent=1) if style == "json" else found)
