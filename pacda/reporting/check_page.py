"""One self-contained HTML page for the check of a batch, or of several."""

import math
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pacda.core.words import one_line
from pacda.evidence.check import CAVEAT, Check
from pacda.evidence.history import Checks
from pacda.io.files import replacing

_MOST_DRAWN, _MOST_LISTED, _MOST_OVER_TIME = 12, 200, 8


def write_page(found: Check | Checks, path: str | Path, title: str = "a batch") -> None:
    """Write what `pacda.check` found, with each column's distribution beside the source's, or a course over time."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: one_line(value) if type(value) is str else value,
    )
    if isinstance(found, Checks):
        page = environment.get_template("batches.html").render(_over_time(found), title=title, caveat=CAVEAT)
    else:
        limits = {"n_drawn": _MOST_DRAWN, "n_listed": _MOST_LISTED}
        page = environment.get_template("check.html").render(limits, found=found, title=title, caveat=CAVEAT)
    with replacing(Path(path)) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _over_time(found: Checks) -> dict[str, object]:
    """A point is a name, a check and a line of the history. The history comes first, and then the other batches."""
    checks = {id(each.audited): each for each in found}
    points: list[tuple[object, ...]] = [(each.name, checks.get(id(each)), each) for each in found.history]
    points += [(each.file, each, None) for each in found if not each.audited]
    errors = [each.estimated_error for each in found]
    errors += [error for each in found.history for error in (each.estimated_error, each.error, *(each.interval or ()))]
    by_shift = sorted((column for each in found for column in each.columns), key=lambda column: -column.shift)
    columns = list(dict.fromkeys(column.name for column in by_shift))[:_MOST_OVER_TIME]
    highest = math.ceil(max(filter(None, errors), default=1) * 5) / 5
    return {"found": found, "points": points, "columns": columns, "highest": highest}
