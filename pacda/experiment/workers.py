"""Who computes the units: this process or joblib's workers, and the code that runs in any worker's process.

pacda's heavy modules are imported late, because a Dask scheduler imports this one merely to pass a task on.
"""

import os
import pickle
import re
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from multiprocessing import Pipe, connection, resource_tracker
from typing import TYPE_CHECKING, Any

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from joblib.parallel import ParallelBackendBase

from pacda.core.errors import describe
from pacda.core.preloading import preload

if TYPE_CHECKING:
    from pacda.experiment.units import Outcome, Unit
    from pacda.tasks.task import Inputs

ONE_THREAD = dict.fromkeys(ParallelBackendBase.MAX_NUM_THREADS_VARS, "1")
"""The environment of a worker process that pacda starts."""
_OPEN_FILES_PER_POOL = 8
# Thread limits and warning filters belong to the process, and another run may be using a Dask worker's other threads.
_ONE_UNIT_AT_A_TIME = threading.Lock()
_kept = bytearray()  # in a local worker, the pickled inputs that it was last sent


@dataclass(frozen=True)
class WorkerDeath:
    """Stands in for the outcome of a unit whose worker died. The unit may or may not be to blame."""

    cause: str


Finished = list[tuple["Unit", "Outcome | WorkerDeath"]]


class Workers:
    """The simplest backend, which computes in this very process. The others override it.

    A worker gets one unit at a time, so that its death can be blamed on no other unit.
    """

    def compute(self, units: Iterator["Unit"]) -> Finished:
        """Take a unit for each free worker, wait a while, and return the units that have ended, if any."""
        return [(unit, unit.attempt()) for unit in islice(units, 1)]

    def forget(self, digest: str) -> None:
        """Free the data with this digest, which no more units need."""

    def close(self) -> None:
        """Abandon the running units, and end the processes that were started for them."""


class LokyWorkers(Workers):
    """joblib's processes on this machine. Each has a pool of its own, because a death fails every unit in its pool.

    A worker keeps the data of its last unit, since sending them can take as long as a small unit.
    """

    def __init__(self, n_jobs: int) -> None:
        _allow_open_files(256 + _OPEN_FILES_PER_POOL * n_jobs)
        self._n_jobs = n_jobs
        self._idle: list[ProcessPoolExecutor] = []
        self._running: dict[Future[Outcome | None], tuple[Unit, ProcessPoolExecutor]] = {}
        self._sent: dict[ProcessPoolExecutor, Inputs] = {}
        self._workers_end, self._parents_end = Pipe(duplex=False)

    def compute(self, units: Iterator["Unit"]) -> Finished:
        for unit in islice(units, self._n_jobs - len(self._running)):
            self._submit(unit)
        future = wait(self._running, return_when=FIRST_COMPLETED).done.pop()
        unit, pool = self._running.pop(future)
        self._idle.append(pool)
        if isinstance(error := future.exception(), BrokenProcessPool):
            status = re.search(r"exit codes of the workers are \{(.+)\}", str(error))
            return [(unit, WorkerDeath(status[1] if status else str(error).partition(". ")[0]))]
        if not error and (outcome := future.result()):
            return [(unit, outcome)]
        del self._sent[pool]  # the unit never arrived, or loky has replaced a process that grew too large
        if error:
            return [(unit, describe(error))]
        self._submit(unit)
        return []

    def close(self) -> None:
        with ThreadPoolExecutor(self._n_jobs) as threads:  # each shutdown waits for a process to exit
            for _, pool in self._running.values():
                threads.submit(pool.shutdown, kill_workers=True)
            for pool in self._idle:
                threads.submit(pool.shutdown)
        self._workers_end.close()
        self._parents_end.close()

    def _submit(self, unit: "Unit") -> None:
        pool = self._idle.pop() if self._idle else self._new_pool()
        data = None if self._sent.get(pool) is unit.inputs else pickle.dumps(unit.inputs, pickle.HIGHEST_PROTOCOL)
        self._sent[pool] = unit.inputs
        try:
            with deferring_interrupts():  # a new pool starts its process here
                self._running[pool.submit(_attempt, unit.without_inputs(), data)] = unit, pool
        except BrokenProcessPool:  # its worker has died since the last unit was sent
            pool.shutdown()
            self._submit(unit)

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, initializer=_start_worker, initargs=(self._workers_end,), env=ONE_THREAD)


def _start_worker(pipe: connection.Connection) -> None:
    """Prepare a local worker, which exits when the parent's end of `pipe` closes, as it does even after `kill -9`."""

    def watch() -> None:
        connection.wait([pipe])
        os._exit(1)

    # Ctrl-C reaches the whole process group. The parent answers it, by ending the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    preload("pacda.experiment.units")


def _attempt(unit: "Unit", inputs: bytes | None) -> "Outcome | None":
    """Compute on a new copy of these inputs, or else of the last ones. None if this process has had none."""
    if inputs:
        _kept[:] = inputs
    return replace(unit, inputs=pickle.loads(_kept)).attempt() if _kept else None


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


def software() -> dict[str, str]:
    """The versions that a worker must share with the run, because cache keys record the run's."""
    from pacda.experiment.units import code_fingerprint, versions

    return {**versions(), "pacda's code": code_fingerprint()[:8]}


def attempt_pickled(unit: bytes, inputs: bytes, sklearn_config: dict[str, Any]) -> "Outcome":
    """A Dask task. It unpickles its own arguments, so that the scheduler never imports the user's modules."""
    from sklearn import config_context

    # scikit-learn's settings belong to a thread, so those that importing skada makes would miss the other threads.
    with _ONE_UNIT_AT_A_TIME, config_context(**sklearn_config):
        try:
            whole = replace(pickle.loads(unit), inputs=pickle.loads(inputs))
        except Exception as error:
            return f"the worker cannot load this estimator: {describe(error)}"
        return whole.attempt()
