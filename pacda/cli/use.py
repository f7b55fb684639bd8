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
fresh = click.option("--fresh", is_flag=True, help="Your word that these rows are new, independent draws.")


def _beta(context: click.Context, option: click.Parameter, value: str | None) -> float | str | None:
    try:
        return None if value is None else "estimate" if value.lower() == "estimate" else float(value)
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
    from pacda.model.use import load_model, score
    from pacda.reporting.scores import describe_score

    model = load_model(model_path)
    found, classes = score(model, file, **given), model.classes.names
    about = None if (number := model.positive_class(given["positive"])) is None else classes[number]
    if style == "json":
        click.echo(json.dumps({**found._asdict(), "classes": classes, "positive": about}))
    else:
        click.echo(describe_score(found, classes, about))


@click.command()
@model_file
@click.argument("source", type=options.FILE)
@click.argument("target", type=options.FILE, required=False)
@click.argument("more", metavar="", type=options.FILE, nargs=-1)  # an option of click's takes one value
@label
@click.option(
    "--target-labels",
    type=options.FILE,
    multiple=True,
    help="A sheet of `audit` that you filled in for TARGET, or with --fresh new labelled rows. May be repeated.",
)
@delta
@click.option("--beta", metavar="FLOAT|estimate", callback=_beta, help="Assume this β_∞, for bounds without labels.")
@click.option("--eta", type=float, help="Assume this η, with --beta.  [default: 0]")
@click.option("--lambda-rho", type=float, help="Assume this λ_ρ, for Theorem 7.")
@click.option(
    "--class", "positive", metavar="LABEL", help="With more than two classes: certify this one against the rest."
)
@fresh
@options.text_or_json
@options.decimal
def certify(
    model_path: Path, source: Path, target: Path | None, more: tuple[Path, ...], style: str, **given: Any
) -> None:
    """Bound the model's risks, from the labelled SOURCE, the unlabelled TARGET and any --target-labels."""
    preload("pacda.model.certifying")
    from pacda.model.certifying import certify

    if more and not given["target_labels"]:
        raise click.UsageError(f"Got an unexpected argument ({more[0]}). A filled sheet comes after --target-labels.")
    given["target_labels"] += more
    found = certify(model_path, source, None, target, **given)
    click.echo(json.dumps(found.as_dict(), indent=1) if style == "json" else found)
