"""Ctrl-C while workers start."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker


@contextmanager
def deferring_interrupts() -> Iterator[None]:
    """Ctrl-C takes effect after the block, and never in the processes that it starts.

    They inherit the signal mask, which spares the user a traceback from each one that was still importing.
    """
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    resource_tracker.ensure_running()  # starting it clears the mask
    caught: list[int] = []
    # The mask is this thread's alone, so a handler must catch what another thread receives.
    handler = signal.signal(signal.SIGINT, lambda number, frame: caught.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    if caught:
        signal.raise_signal(signal.SIGINT)
