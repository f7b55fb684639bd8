"""An experiment's folder of records: one run at a time, and nothing left over from earlier ones."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pacda.errors import UserError
from pacda.experiment.locks import locked
from pacda.experiment.records import PLAN_FILE, Plan, Record, read, write

logger = logging.getLogger(__name__)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Have `folder` to oneself, once any other run has finished with it."""
    try:
        with locked(folder / ".lock", f"Another run is writing to {folder}. Waiting for it to end."):
            remove_partial_files(folder)
            yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise UserError(
            f"cannot write to {folder.parent}: {error.strerror}. "
            "Make room there, and the same command goes on from the finished work"
        ) from None


def remove_partial_files(folder: Path) -> None:
    """Those that a killed process was writing. The caller's lock must keep live writers out."""
    for path in folder.glob(".*.part"):
        path.unlink(missing_ok=True)


def record_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.*[0-9].json"))


def adopt_plan(folder: Path, plan: Plan) -> None:
    """Write the plan, and set aside the records that it has no place for."""
    # The plan goes first: from then on a table ignores the others, even if this run is killed.
    write(folder / PLAN_FILE, plan)
    keys, aside, n_moved = set(plan.keys), folder / ".replaced", 0
    for path in record_files(folder):
        with suppress(UserError):  # what cannot be read may be the user's own file
            if (record := read(path, Record)) and record.key not in keys:
                aside.mkdir(exist_ok=True)
                path.replace(aside / f"{path.stem}.{record.key[:8]}.json")
                n_moved += 1
    if n_moved:
        logger.info("Moved %d records of another config or other data to %s.", n_moved, aside)
