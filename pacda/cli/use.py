"""`pacda score` and `certify`, which use a model file."""

import json
from pathlib import Path
from typing import Any

import click

from pacda.cli import options
from pacda.core.preloading import preload

model_file = click.argument("model_path", metavar="MODEL", type=options.FILE)
label = click.option("--label", metavar="COLUMN", help="The labels' column.  [default: as in the source]")
positive = click.option("--positive", metavar="CLASS", help="The class that scores are about.  [default: as at `fit`]")
delta = click.option("--delta", type=float, default=0.05, show_default=True, help="The chance that a bound may fail.")
fresh = click.option("--fresh", is_flag=True, help="Your word that nothing in the model was fitted on these rows.")


def _beta(context: click.Context, option: click.Parameter, value: str) -> float | str:
    try:
        return "estimate" if value.lower() == "estimate" else float(value)
    except ValueError:
        raise click.BadParameter(f"expected a number or the word estimate, not {value!r}") from None


@click.command()
@model_file
@click.argument("file", type=options.FILE)
@label
@positive
@options.text_or_json
@options.decimal
def score(model_path: Path, file: Path, style: str, **given: Any) -> None:
    """Measure the model's error on the labelled FILE."""
    preload("pacda.model.use")
    from pacda.model.use import load_model, score_file
    from pacda.reporting.scores import describe_score

    model = load_model(model_path)
    found, classes = score_file(model, file, **given), model.classes.names
    about = None if (number := model.positive_class(given["positive"])) is None else classes[number]
    if style == "json":
        click.echo(json.dumps({**found._asdict(), "classes": classes, "positive": about}))
    else:
        click.echo(describe_score(found, classes, about))


@click.command()
@model_file
@click.argument("source", type=options.FILE)
@click.argument("target", type=options.FILE, required=False)
@label
@click.option(
    "--target-labels", type=options.FILE, help="Random rows of the target with their labels, as from `audit`."
)
@delta
@click.option(
    "--beta", metavar="FLOAT|estimate", default="1", callback=_beta, show_default=True, help="The β_∞ to assume."
)
@click.option("--eta", type=float, default=0.0, show_default=True, help="The η to assume.")
@click.option("--lambda-rho", type=float, default=0.0, show_default=True, help="The λ_ρ to assume.")
@click.option(
    "--class", "positive", metavar="LABEL", help="With more than two classes: certify this one against the rest."
)
@fresh
@options.text_or_json
@options.decimal
def certify(model_path: Path, style: str, **given: Any) -> None:
    """Bound the model's risks, from the labelled SOURCE, the unlabelled TARGET and any --target-labels."""
    preload("pacda.model.use")
    from pacda.model.use import certify_files, load_model

    found = certify_files(load_model(model_path), **given)
    click.echo(json.dumps(found.as_dict(), indent=1) if style == "json" else found)
