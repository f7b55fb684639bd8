"""One self-contained HTML page for the check of a batch."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pacda.core.words import one_line
from pacda.evidence.check import CAVEAT, Check
from pacda.io.files import replacing

_MOST_DRAWN, _MOST_LISTED = 12, 200


def write_page(found: Check, path: str | Path, title: str = "a batch") -> None:
    """Write what `pacda.check` found, with each column's distribution beside the source's."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: one_line(value) if type(value) is str else value,
    )
    page = environment.get_template("check.html").render(
        found=found, title=title, caveat=CAVEAT, n_drawn=_MOST_DRAWN, n_listed=_MOST_LISTED
    )
    with replacing(Path(path)) as temporary:
        temporary.write_text(page, encoding="utf-8")
