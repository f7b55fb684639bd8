"""`pacda score`, `certify`, `check` and `audit`, which say how good a model is."""

import json
import logging
import shlex
from pathlib import Path
from typing import Any

import click

from pacda.cli import options
from pacda.core.preloading import preload

label = click.option("--label", metavar="COLUMN", help="The labels' column.  [default: as in the source]")
fresh = click.option("--fresh", is_flag=True, help="Your word that these rows are new, independent draws.")
_REPEATED = "positive", "threshold", "max-error"
logger = logging.getLogger(__name__)


def _beta(context: click.Context, option: click.Parameter, value: str | None) -> float | str | None:
    try:
        return None if value is None else "estimate" if value.lower() == "estimate" else float(value)
    except ValueError:
        raise click.BadParameter(f"expected a number or the word estimate, not {value!r}") from None


@click.command(cls=options.OnModel)
@options.model_file
@click.argument("file", type=options.ROWS)
@label
@options.positive
@options.threshold
@options.text_or_json
@options.decimal
def score(model_path: Path, file: Path, style: str, **given: Any) -> None:
    """Measure the model's error on the labelled FILE."""
    preload("pacda.model.evidence")
    from pacda.evidence.score import describe_score
    from pacda.model.evidence import load_model, score

    model = load_model(model_path)
    found, classes = score(model, file, **given), model.classes.names
    about = None if (number := model.with_rule(given["positive"]).positive_class()) is None else classes[number]
    if style == "json":
        click.echo(json.dumps({**found._asdict(), "classes": classes, "positive": about}))
    else:
        click.echo(describe_score(found, classes, about))


@click.command(cls=options.OnModel)
@options.model_file
@click.argument("source", type=options.ROWS)
@click.argument("target", type=options.ROWS, required=False)
@options.more_sheets
@label
@click.option(
    "--target-labels",
    type=options.ROWS,
    multiple=True,
    help="A sheet of `audit` that you filled in for TARGET, or with --fresh new labelled rows. May be repeated.",
)
@options.delta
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


@click.command(cls=options.OnModel)
@options.model_file
@click.argument("files", metavar="FILE...", type=options.ROWS, nargs=-1, required=True)
@click.option("-o", "--output", type=options.FILE, help="An HTML page to write, with charts.")
@click.option(
    "--fail-on",
    type=click.Choice(["doubtful", "unsafe"], case_sensitive=False),
    help="Exit with status 1 on this verdict or a worse one, in a batch that has not updated the model.",
)
@options.positive
@options.threshold
@options.text_or_json
@options.decimal
def check(
    model_path: Path, files: tuple[Path, ...], output: Path | None, fail_on: str | None, style: str, **given: Any
) -> None:
    """Estimate the model's error on each unlabelled FILE, and say what has shifted."""
    preload("pacda.model.evidence")
    from pacda.io.files import check_output
    from pacda.model.evidence import check
    from pacda.reporting.check_page import write_page

    if output:
        check_output(output, [model_path, *files])
    found = check(model_path, files if files[1:] else files[0], **given)
    checks = found if files[1:] else [found]
    if output:
        write_page(found, output, f"{model_path.name} on {f'{len(files)} batches' if files[1:] else files[0].name}")
        logger.info("Wrote %s", output)
    plain = [each.as_dict() for each in checks]
    click.echo(json.dumps(plain if files[1:] else plain[0], indent=1) if style == "json" else str(found))
    if fail_on and any(each.verdict in (fail_on, "unsafe") and not each.audited for each in checks):
        raise click.exceptions.Exit(1)


@click.command(cls=options.OnModel)
@options.model_file
@click.argument("target", type=options.ROWS)
@options.more_sheets
@click.option("--rows", metavar="N", type=click.IntRange(min=1), help="Draw a sheet of this many rows to label.")
@click.option("-o", "--output", type=options.FILE, help="The sheet or the decisions to write, as CSV.")
@click.option(
    "--metric",
    type=click.Choice(["error", "precision", "recall", "cost"], case_sensitive=False),
    default="error",
    show_default=True,
    help="What the draw should be best for.",
)
@click.option("--compare", is_flag=True, help="Draw where the model and the source-only model disagree.")
@options.seed
@click.option("--labels", metavar="SHEET...", type=options.FILE, multiple=True, help="Every sheet that you filled in.")
@click.option("--by", metavar="COLUMN", help="Also give the metrics for each value of this column.")
@click.option(
    "--max-error", metavar="E", type=float, help="Pick the rows that need no review, with at most this error."
)
@options.positive
@options.threshold
@options.delta
@fresh
@options.text_or_json
@options.decimal
def audit(
    model_path: Path, target: Path, labels: tuple[Path, ...], more: tuple[Path, ...], style: str, **given: Any
) -> None:
    """Prove the model's error, precision, recall and cost on TARGET with a few labels.

    It assumes nothing about the shift. First draw a sheet with --rows and -o. Fill in its empty column, and give it
    back with --labels. With both options, the new sheet continues those. Without a guarantee, the exit status is 1.
    """
    preload("pacda.model.evidence")
    from pacda.core.words import one_line
    from pacda.evidence.audit_report import Audit
    from pacda.io.files import check_output
    from pacda.model.evidence import audit, load_model

    if more and not labels:
        raise click.UsageError(f"Got an unexpected argument ({more[0]}). A filled sheet comes after --labels.")
    if given["rows"] and not given["output"]:
        raise click.UsageError("--rows needs -o, the sheet to write.")
    if given["output"]:
        check_output(given["output"], [model_path])
    found = audit(model := load_model(model_path), target, labels=[*labels, *more], **given)
    if isinstance(found, Audit):
        click.echo(json.dumps(found.as_dict(), indent=1) if style == "json" else found)
        if given["output"] and found.decisions is not None:
            logger.info("Wrote the decisions to %s", given["output"])
        if not found.guarantee:
            raise click.exceptions.Exit(1)
    elif style == "json":
        click.echo(json.dumps({"n": len(found), "label": found.attrs["label"], "outlook": found.attrs["cases"]}))
    else:
        rule = [f"--{name}={value}" for name in _REPEATED if (value := given[name.replace("-", "_")]) is not None]
        command = shlex.join(map(str, [model_path, target, "--labels", *labels, *more, given["output"], *rule]))
        lines = [
            f"Wrote {len(found):,} rows to {given['output']}.",
            f"Fill in {found.attrs['label']!r} on every row, with one of: {', '.join(model.classes.names)}.",
            f"Then run: pacda audit {command}",
        ]
        click.echo("\n".join([*map(one_line, lines), "", found.attrs["outlook"]]))
