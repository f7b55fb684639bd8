"""An experiment's folder of records: one run at a time, and no half-written file left over."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pacda.core.errors import UserError
from pacda.experiment.locks import locked
from pacda.io.files import remove_partial_files

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
