"""`pacda predict`."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click

from pacda.cli import options
from pacda.core.preloading import preload

logger = logging.getLogger(__name__)
_HELD = 2**22  # characters of output that wait in memory, before the rest waits on disk


@click.command(cls=options.OnModel)
@options.model_file
@click.argument("file", type=options.ROWS)
@click.option("-o", "--output", type=options.FILE, help="The CSV file to write.  [default: standard output]")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy this column of FILE. May be repeated.")
@click.option("--probabilities", is_flag=True, help="Add each class's probability.")
@options.threshold
@click.option("--min-confidence", metavar="P", type=float, help="Mark rows below this for review, as `audit` did.")
@click.option(
    "--explain",
    metavar="N",
    type=click.IntRange(0, 100),
    default=0,
    help="Name the N columns or words that pushed most.",
)
@options.positive
@options.decimal
def predict(model_path: Path, file: Path, output: Path | None, decimal: str | None, **wanted: Any) -> None:
    """Write a prediction and a score for each row of FILE, in order, as CSV.

    FILE may be a folder of images, whose paths are then written too.
    """
    preload("pacda.model.evidence")
    from pacda.io.cells import as_csv
    from pacda.io.files import check_output
    from pacda.model.evidence import load_model
    from pacda.model.predicting import PredictOptions, predictions

    if output:
        check_output(output, [model_path, file])
    model, n_rows = load_model(model_path), -1  # the header is no prediction
    with _whole_or_nothing(output) as written:
        for rows in predictions(model, file, PredictOptions(**wanted), decimal):
            print(as_csv(rows), file=written)
            n_rows += len(rows)
    if output:
        logger.info("Wrote %s predictions to %s", f"{n_rows:,}", output)


@contextmanager
def _whole_or_nothing(output: Path | None) -> Iterator[IO[str]]:
    """Standard output is held back too, or a fault far down the file would leave a pipe with half an answer."""
    from pacda.io.files import replacing

    if output:
        with replacing(output) as temporary, temporary.open("w", encoding="utf-8") as written:
            yield written
        return
    with tempfile.SpooledTemporaryFile(_HELD, "w+", encoding="utf-8", newline="") as held:
        yield held
        held.seek(0)
        while lines := held.readlines(_HELD):
            click.echo("".join(lines), nl=False, color=True)  # or click would strip escape codes from the cells
