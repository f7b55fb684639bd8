"""What the runner asks of its workers, and the workers on this machine."""

import re
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import Pipe, resource_tracker

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from joblib.parallel import ParallelBackendBase

from pacda.core.errors import describe
from pacda.experiment.remote import start_worker
from pacda.experiment.units import Outcome, Unit, attempt
from pacda.tasks.task import Inputs

ONE_THREAD = dict.fromkeys(ParallelBackendBase.MAX_NUM_THREADS_VARS, "1")
"""The environment of a worker process that pacda starts."""
_FILES_A_POOL = 8


@dataclass(frozen=True)
class Lost:
    """In place of an outcome, when the worker died. The unit may or may not be to blame."""

    cause: str


Finished = tuple[Unit, Outcome | Lost]


class Workers(ABC):
    """Each worker has one unit at a time, so that its death casts suspicion on no other unit."""

    @property
    @abstractmethod
    def full(self) -> bool:
        """Whether no worker is free to take a unit."""

    @abstractmethod
    def submit(self, unit: Unit) -> None:
        """Give the unit to a free worker."""

    @abstractmethod
    def wait(self) -> list[Finished]:
        """Wait for news, and return the units that have ended. There may be none."""

    def forget(self, inputs: Inputs) -> None:  # noqa: B027
        """No more units will need these data."""

    def close(self) -> None:  # noqa: B027
        """Abandon the running units, and end the processes that were started for them. Safe to repeat."""


class InlineWorker(Workers):
    """Computes units in this very process."""

    def __init__(self) -> None:
        self._units: list[Unit] = []

    @property
    def full(self) -> bool:
        return bool(self._units)

    def submit(self, unit: Unit) -> None:
        self._units.append(unit)

    def wait(self) -> list[Finished]:
        unit = self._units.pop()
        return [(unit, attempt(unit))]


class LokyWorkers(Workers):
    """joblib's processes on this machine. Each has a pool of its own, because a death fails every unit in its pool."""

    def __init__(self, n_jobs: int) -> None:
        _allow_open_files(256 + _FILES_A_POOL * n_jobs)
        self._n_jobs = n_jobs
        self._idle: list[ProcessPoolExecutor] = []
        self._running: dict[Future[Outcome], tuple[Unit, ProcessPoolExecutor]] = {}
        self._lifeline, self._held_end = Pipe(duplex=False)

    @property
    def full(self) -> bool:
        return len(self._running) >= self._n_jobs

    def submit(self, unit: Unit) -> None:
        pool = self._idle.pop() if self._idle else self._new_pool()
        try:
            with deferring_interrupts():  # a new pool starts its process here
                self._running[pool.submit(attempt, unit)] = unit, pool
        except BrokenProcessPool:  # its worker has died since the last unit was sent
            pool.shutdown()
            self.submit(unit)

    def wait(self) -> list[Finished]:
        future = wait(self._running, return_when=FIRST_COMPLETED).done.pop()
        unit, pool = self._running.pop(future)
        self._idle.append(pool)
        error = future.exception()
        if isinstance(error, BrokenProcessPool):
            status = re.search(r"exit codes of the workers are \{(.+)\}", str(error))
            return [(unit, Lost(status[1] if status else str(error).partition(". ")[0]))]
        return [(unit, describe(error) if error else future.result())]

    def close(self) -> None:
        with ThreadPoolExecutor(self._n_jobs) as threads:  # each shutdown waits for a process to exit
            for _, pool in self._running.values():
                threads.submit(pool.shutdown, kill_workers=True)
            for pool in self._idle:
                threads.submit(pool.shutdown)
        self._lifeline.close()
        self._held_end.close()

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, initializer=start_worker, initargs=(self._lifeline,), env=ONE_THREAD)


def local_workers(n_jobs: int) -> Workers:
    return InlineWorker() if n_jobs == 1 else LokyWorkers(n_jobs)


def _allow_open_files(count: int) -> None:
    """The usual soft limit is too low for the pipes of a few hundred workers."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with suppress(ValueError):  # above the hard limit
                resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))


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
