"""Where units are computed: in this process, or in a pool of joblib's workers."""

import signal
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Generic, TypeVar

from joblib.externals.loky import get_reusable_executor

from pacda.experiment.units import Arrays, Unit, compute
from pacda.selection.fitting import describe

Tag = TypeVar("Tag")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


class Workers(Generic[Tag]):
    """Takes tagged units, and gives back each tag with the unit's arrays or the reason why it failed."""

    def __init__(self, n_jobs: int) -> None:
        self._n_jobs = n_jobs
        self._executor: Any = None
        self._running: dict[Future[Arrays | str], Tag] = {}

    @property
    def busy(self) -> bool:
        return bool(self._running)

    @property
    def full(self) -> bool:
        # A unit in reserve for each worker keeps it fed. More would only pile up pickled data.
        return len(self._running) >= (1 if self._n_jobs == 1 else 2 * self._n_jobs)

    def submit(self, unit: Unit, tag: Tag) -> None:
        if self._n_jobs == 1:
            future: Future[Arrays | str] = Future()
            future.set_result(_attempt(unit))
        else:
            # Asking each time replaces a pool in which a worker has died.
            self._executor = get_reusable_executor(
                self._n_jobs, timeout=300, initializer=_leave_interrupts, env=dict.fromkeys(_THREAD_VARIABLES, "1")
            )
            future = self._executor.submit(_attempt, unit)
        self._running[future] = tag

    def next_finished(self) -> tuple[Tag, Arrays | str]:
        future = wait(self._running, return_when=FIRST_COMPLETED).done.pop()
        error = future.exception()
        return self._running.pop(future), describe(error).splitlines()[0] if error else future.result()

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=self.busy)


def _attempt(unit: Unit) -> Arrays | str:
    try:
        return compute(unit)
    except Exception as error:
        return describe(error)


def _leave_interrupts() -> None:
    """Ctrl-C reaches the whole process group. The parent answers it, by ending the workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
