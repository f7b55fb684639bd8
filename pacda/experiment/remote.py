"""What runs in a worker's process.

Heavy imports wait until they are needed, because a Dask scheduler imports this module merely to pass a task on.
"""

import os
import pickle
import signal
import threading
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING, Any

from pacda.core.errors import describe
from pacda.core.preloading import preload

if TYPE_CHECKING:
    from pacda.experiment.units import Outcome
# Thread limits and warning filters belong to the process, and another run may be using this worker's other threads.
_ONE_AT_A_TIME = threading.Lock()


def start_worker(lifeline: Connection) -> None:
    """Prepare a local worker, which exits when the parent's end of `lifeline` closes, which even `kill -9` does."""

    def watch() -> None:
        wait([lifeline])
        os._exit(1)

    # Ctrl-C reaches the whole process group. The parent answers it, by ending the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    preload("pacda.experiment.units")


def software() -> dict[str, str]:
    """What a cache key assumes of the process that computes the unit."""
    from pacda.experiment.units import code_fingerprint, versions

    return {**versions(), "pacda's code": code_fingerprint()[:8]}


def attempt_pickled(unit: bytes, inputs: bytes, sklearn_config: dict[str, Any]) -> "Outcome":
    """Unpickling here spares the scheduler the user's modules, and gives each unit its own copy of the data."""
    from sklearn import config_context

    from pacda.experiment.units import attempt

    # scikit-learn's settings belong to a thread, so those that importing skada makes would miss the other threads.
    with _ONE_AT_A_TIME, config_context(**sklearn_config):
        try:
            whole = replace(pickle.loads(unit), inputs=pickle.loads(inputs))
        except Exception as error:
            return f"the worker cannot load this estimator: {describe(error)}"
        return attempt(whole)
