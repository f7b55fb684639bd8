"""An experiment's folder of records: one run at a time, and no half-written file left over.

An experiment that a run displaces is kept whole, in a numbered folder under `.replaced/`.
"""

import errno
import itertools
import logging
import shlex
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pacda.core.errors import UserError
from pacda.experiment.records import PLAN_FILE, Plan, Record, entry_name, read_folder, write
from pacda.io.files import remove_partial_files, replacing

logger = logging.getLogger(__name__)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_REPLACED = ".replaced"


@contextmanager
def locked(path: Path, notice: str | None = None) -> Iterator[None]:
    """Lock the file `path`, if its file system has locks. `notice` is logged if that takes a wait.

    The system releases the lock, so not even `kill -9` leaves one behind.
    """
    lock = FileLock(path, fallback_to_soft=False)  # a soft lock could outlive a killed process
    with ExitStack() as stack:
        try:
            stack.enter_context(lock.acquire(blocking=False))
        except Timeout:
            if notice:
                logger.info("%s", notice)
            stack.enter_context(lock)
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL):
                raise
        yield


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Lock `folder` for this run, waiting for any other run to finish."""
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


def displaced(folder: Path, plan: Plan) -> list[Path]:
    """The records that are not in `plan`, and the unreadable files that its records would overwrite."""
    keys = set(plan.keys)
    names = set(itertools.starmap(entry_name, itertools.product(plan.rows, plan.columns, range(plan.repeats))))
    return [
        path
        for path, found in read_folder(folder).items()
        if (found.key not in keys if isinstance(found, Record) else path.name in names)
    ]


def displacement_notice(folder: Path, leaving: Sequence[Path], before_download: bool) -> str:
    """What to tell the user before a run displaces these files. It is empty if there is nothing to tell."""
    found, kept, lines = read_folder(folder), _next_backup(folder), []
    if leaving:
        labels = Counter(getattr(found.get(path), "algorithm", "unreadable") for path in leaving)
        lines += [
            f"This run displaces {len(leaving)} of the {len(found)} records in {folder}, which are of another config "
            f"or other data ({', '.join(f'{label}: {count}' for label, count in labels.items())}).",
            f"It first keeps that experiment whole in {kept}. To leave it in place, give another --out.",
        ]
    if before_download and len(found) > len(leaving):
        lines.append(f"{len(found) - len(leaving)} records in {folder} stay only if the data turn out to be theirs.")
    return "\n".join(lines)


def adopt_plan(folder: Path, plan: Plan) -> None:
    """Write the plan and remove what it displaces, after saving a copy of the earlier experiment."""
    if leaving := displaced(folder, plan):
        _back_up(folder)
    # The plan is written first, so that tables leave out the displaced records even if this run is killed.
    write(folder / PLAN_FILE, plan)
    for path in leaving:
        path.unlink()


def restore(kept: Path) -> Path:
    """Copy a displaced experiment back to its folder, and return that. What was there is displaced in turn."""
    kept = kept if kept.parent.name == _REPLACED else kept.resolve()
    if kept.parent.name != _REPLACED or not (files := _files(kept)):
        raise UserError(f"{kept} is not a displaced experiment, which is a numbered folder in <out>/<name>/{_REPLACED}")
    with claimed(folder := kept.parent.parent):
        if _files(folder):
            _back_up(folder)
        (folder / PLAN_FILE).unlink(missing_ok=True)
        for path, found in read_folder(folder).items():
            if isinstance(found, Record):  # what cannot be read may be the user's own file
                path.unlink()
        _copy(files, folder)
    return folder


def _next_backup(folder: Path) -> Path:
    """Where the experiment in `folder` would be kept. The highest number is the latest."""
    numbers = [int(path.name) for path in folder.glob(f"{_REPLACED}/*") if path.name.isdecimal()]
    return folder / _REPLACED / str(max(numbers, default=0) + 1)


def _back_up(folder: Path) -> None:
    # The copy gets its number only when it is whole, and until then nothing else has changed.
    kept, partial = _next_backup(folder), folder / _REPLACED / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    _copy(_files(folder), partial)
    partial.rename(kept)
    path = shlex.quote(kept.as_posix())
    hint = f"To see it: pacda table {path}\nTo get it back: pacda restore {path}"
    logger.info("Kept the earlier experiment in %s.\n%s", kept, hint)


def _files(folder: Path) -> list[Path]:
    return [*folder.glob(PLAN_FILE), *read_folder(folder)]


def _copy(files: Iterable[Path], folder: Path) -> None:
    for path in files:
        with replacing(folder / path.name) as temporary:
            shutil.copyfile(path, temporary)
