"""Units computed by joblib's worker processes, on this machine."""

import re
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from multiprocessing import Pipe

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from pacda.core.errors import describe
from pacda.experiment.backends.interrupts import deferring_interrupts
from pacda.experiment.backends.remote import start_worker
from pacda.experiment.units import Unit
from pacda.experiment.workers import ONE_THREAD, Finished, Lost, Outcome, Workers, attempt

_FILES_A_POOL = 8


class LokyWorkers(Workers):
    """A pool of one for each worker, because a death fails every unit in its pool."""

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


def _allow_open_files(count: int) -> None:
    """The usual soft limit is too low for the pipes of a few hundred workers."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with suppress(ValueError):  # above the hard limit
                resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
