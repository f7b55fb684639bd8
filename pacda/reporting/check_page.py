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
    """A point is a name, a check and a line of the history. Files keep their order, and the history fills the gaps."""
    points: list[tuple[object, ...]] = []
    waiting = [record for record in found.history if all(record is not each.audited for each in found)]
    for k, each in enumerate(found):
        if each.audited or not any(later.audited for later in found[k:]):
            earlier = found.history[: found.history.index(each.audited)] if each.audited else found.history
            points += [(record.name, None, record) for record in waiting if record in earlier]
            waiting = [record for record in waiting if record not in earlier]
        points.append((each.audited.name if each.audited else each.file, each, each.audited))
    points += [(record.name, None, record) for record in waiting]
    errors = [each.estimated_error for each in found]
    errors += [error for each in found.history for error in (each.estimated_error, each.error, *(each.interval or ()))]
    by_shift = sorted((column for each in found for column in each.columns), key=lambda column: -column.shift)
    columns = list(dict.fromkeys(column.name for column in by_shift))[:_MOST_OVER_TIME]
    highest = math.ceil(max(filter(None, errors), default=1) * 5) / 5
    return {"found": found, "points": points, "columns": columns, "highest": highest}
