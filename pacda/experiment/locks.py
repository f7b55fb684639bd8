"""Locks between processes. The system releases them, so not even `kill -9` leaves one behind."""

import errno
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

logger = logging.getLogger(__name__)


@contextmanager
def locked(path: Path, notice: str | None = None) -> Iterator[None]:
    """Lock the file `path`, if its file system has locks. `notice` is logged if that takes a wait."""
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
