"""Locks between processes. The system releases them, so not even `kill -9` leaves one behind."""

import errno
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_TRIES = 0.05


@contextmanager
def locked(path: Path, notice: str | None = None) -> Iterator[None]:
    """Hold the lock that the file `path` stands for. `notice` is logged if that takes a wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        while _is_taken(file.fileno()):
            if notice:
                logger.info("%s", notice)
                notice = None
            time.sleep(_SECONDS_BETWEEN_TRIES)
        yield


def _is_taken(descriptor: int) -> bool:
    """Take the lock, unless another has it. On a file system without locks, nobody ever has."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno in (errno.EAGAIN, errno.EACCES)
    return False
