"""`pacda predict`."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from pacda.cli import options
from pacda.cli.use import load_model, model_file

if TYPE_CHECKING:
    from pacda.io.table import Table
    from pacda.model.model import Model

logger = logging.getLogger(__name__)
_OWN_COLUMNS = ["prediction", "score"]
_HELD = 2**22  # characters of output that wait in memory, before the rest waits on disk


@click.command()
@model_file
@click.argument("file", type=options.FILE)
@click.option("-o", "--output", type=options.FILE, help="The CSV file to write.  [default: standard output]")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy this column of FILE. May be repeated.")
@options.decimal
def predict(model_path: Path, file: Path, output: Path | None, keep: tuple[str, ...], decimal: str | None) -> None:
    """Write a prediction and a score for each row of FILE, in order, as CSV."""
    from pacda.io.files import check_output
    from pacda.reporting.formats.csv import as_csv

    if output:
        check_output(output, [model_path, file])
    model, n_rows, said = load_model(model_path), 0, set[str]()
    with _whole_or_nothing(output) as written:
        for part in model.encoder.schema.read_parts(file, decimal):
            kept = list(dict.fromkeys(map(part.find, keep)))
            for notice in part.notices:
                if notice not in said:
                    logger.info("%s", notice)
            said.update(part.notices)
            if not n_rows:
                names = (part.names[position] for position in kept)
                header = [f"{name} (kept)" if name.lower() in _OWN_COLUMNS else name for name in names]
                print(as_csv([header + _OWN_COLUMNS]), file=written)
            print(as_csv(_rows(model, part, kept)), file=written)
            n_rows += len(part)
    if output:
        logger.info("Wrote %s predictions to %s", f"{n_rows:,}", output)


def _rows(model: "Model", table: "Table", kept: list[int]) -> Iterable[Sequence[Any]]:
    scores = model.decision_function(table)
    codes, scores = (
        ((scores > 0).astype(int), scores) if scores.ndim == 1 else (scores.argmax(axis=1), scores.max(axis=1))
    )
    labels = [model.classes.names[code] for code in codes]
    return zip(*map(table.texts, kept), labels, scores.round(6).tolist(), strict=True)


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
