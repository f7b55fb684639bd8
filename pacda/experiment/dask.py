"""Units computed by the workers of a Dask cluster: a new one on this machine, or one that is running.

Each unit is pinned to a worker. Left to itself, Dask would run several in one process, blame them all if it died, and
use workers whose code differs from ours.
"""

import asyncio
import logging
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from distributed import Client, Future, LocalCluster, Security, rpc
from sklearn import get_config

from pacda.core.errors import UserError, describe
from pacda.experiment.units import Unit
from pacda.experiment.workers import (
    ONE_THREAD,
    Finished,
    WorkerDeath,
    Workers,
    attempt_pickled,
    deferring_interrupts,
    software,
)

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_POLLS = 0.5
_SECONDS_TO_CONNECT, _SECONDS_TO_ANSWER, _SECONDS_TO_FETCH = 5, 30, 120
_LEFT = WorkerDeath("it left the cluster")
_LOOPBACK = "127.0.0.1"


@dataclass
class _DaskWorker:
    address: str
    future: Future | None = None
    """What it is busy with: `unit`, or on arrival the question of which software it has."""
    unit: Unit | None = None
    refused: bool = False
    data: dict[str, Future] = field(default_factory=dict)
    """The inputs that it has been sent, by digest."""


class DaskWorkers(Workers):
    """The workers of `scheduler`, or else those of a new local cluster of `n_jobs`.

    They are sent the modules that were imported from the folder `own_code`. The run gives up after `patience` seconds
    without a worker.
    """

    def __init__(self, scheduler: str | None, n_jobs: int, own_code: Path, patience: float) -> None:
        self._own_modules, self._patience = _modules_from(own_code), patience
        self._workers: dict[str, _DaskWorker] = {}
        self._finished: Finished = []
        self._any_done = threading.Event()
        self._alone_since: float | None = None
        self._ever_accepted = False
        with ExitStack() as stack:
            client = _start_cluster(n_jobs, stack) if scheduler is None else _join_cluster(scheduler)
            self._client, self._exit = stack.enter_context(client), stack.pop_all()
        self._scheduler = self._client.scheduler.address

    def compute(self, units: Iterator[Unit]) -> Finished:
        free = [worker for worker in self._workers.values() if worker.future is None and not worker.refused]
        for worker, unit in zip(free, units, strict=False):
            self._send(worker, unit)
        if not self._finished:
            self._any_done.wait(_SECONDS_BETWEEN_POLLS)
        self._any_done.clear()
        self._refresh_workers()
        for worker in list(self._workers.values()):
            if worker.future is not None and worker.future.done():
                self._collect(worker, worker.future)
        finished, self._finished = self._finished, []
        if not finished:
            self._require_workers()
        return finished

    def forget(self, digest: str) -> None:
        for worker in self._workers.values():
            worker.data.pop(digest, None)  # Dask frees what no future refers to

    def close(self) -> None:
        self._workers.clear()
        self._exit.close()

    def _send(self, worker: _DaskWorker, unit: Unit) -> None:
        try:
            pickled = _pickle_unit(unit, self._own_modules)
        except Exception as error:
            self._finished.append((unit, f"this estimator cannot be sent to a worker: {describe(error)}"))
            return
        worker.unit, digest = unit, unit.inputs.digest
        try:
            if digest not in worker.data:
                data = pickle.dumps(unit.inputs, pickle.HIGHEST_PROTOCOL)
                worker.data[digest] = self._client.scatter(data, workers=[worker.address], hash=False, direct=False)
            self._submit(worker, attempt_pickled, pickled, worker.data[digest], get_config())
        except Exception as error:  # Dask has many names for a worker or a scheduler that has just gone
            self._drop(worker, WorkerDeath(describe(error)))

    def _submit(self, worker: _DaskWorker, function: Callable[..., Any], *arguments: Any) -> None:
        worker.future = self._client.submit(function, *arguments, workers=[worker.address], pure=False)
        worker.future.add_done_callback(lambda future: self._any_done.set())

    def _refresh_workers(self) -> None:
        """Drop the workers that have left, and ask the new ones what software they have."""
        threads = None
        if self._client.status == "running":
            with suppress(OSError, CancelledError):  # a timeout is an OSError
                threads = self._client.nthreads(callback_timeout=max(self._patience, _SECONDS_TO_ANSWER))
        if threads is None:
            raise UserError(f"lost the scheduler at {self._scheduler}. The same command goes on from the finished work")
        for address in self._workers.keys() - threads.keys():
            self._drop(self._workers[address], _LEFT)
        for address in threads.keys() - self._workers.keys():
            self._workers[address] = _DaskWorker(address)
            self._submit(self._workers[address], software)

    def _collect(self, worker: _DaskWorker, future: Future) -> None:
        try:
            result = future.result(_SECONDS_TO_FETCH)
        except (CancelledError, TimeoutError):
            self._drop(worker, _LEFT)
        except Exception as error:
            if worker.unit is None:
                self._refuse(worker, f"it, or the scheduler, cannot run pacda ({describe(error)})")
            else:
                self._drop(worker, WorkerDeath(describe(error)))
        else:
            if worker.unit is not None:
                self._finished.append((worker.unit, result))
            elif name := next((name for name, ours in software().items() if result.get(name) != ours), None):
                self._refuse(worker, f"it has {name} {result.get(name)}, and this run has {software()[name]}")
            else:
                self._ever_accepted = True
        worker.future = worker.unit = None

    def _refuse(self, worker: _DaskWorker, reason: str) -> None:
        worker.refused = True
        logger.warning("worker %s is not used: %s", worker.address, reason)

    def _drop(self, worker: _DaskWorker, death: WorkerDeath) -> None:
        """If the worker turns out to be alive, the next refresh takes it for a new one."""
        del self._workers[worker.address]
        if worker.unit is not None:
            self._finished.append((worker.unit, death))

    def _require_workers(self) -> None:
        if not all(worker.refused for worker in self._workers.values()):
            self._alone_since = None
        elif self._workers and not self._ever_accepted:
            raise UserError(f"no worker at {self._scheduler} can be used; start them from this run's environment")
        elif self._alone_since is None:
            self._alone_since = time.monotonic()
            logger.info("Waiting up to %g s for a worker to join %s.", self._patience, self._scheduler)
        elif time.monotonic() - self._alone_since > self._patience:
            raise UserError(
                f"the scheduler at {self._scheduler} has had no worker for {self._patience:g} s; "
                f"start one with `dask worker {self._scheduler}`, or raise --wait"
            )


def _start_cluster(n_jobs: int, stack: ExitStack) -> Client:
    with deferring_interrupts():
        cluster = LocalCluster(
            n_workers=n_jobs,
            threads_per_worker=1,
            host=_LOOPBACK,
            dashboard_address=None,
            # Without a dashboard the scheduler still serves HTTP, by default on a fixed port.
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
            # An equal share of the memory for each worker would kill units that the other backends can compute.
            memory_limit=0,
            env=ONE_THREAD,
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
    return Client(cluster, set_as_default=False)


def _join_cluster(address: str) -> Client:
    host, _, port = address.rpartition("://")[2].rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise UserError(f"{address!r} is not a scheduler's address, which has the form tcp://HOST:PORT")
    # Dask would log the loss of the scheduler as a page of traceback, and pacda reports it anyway.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        asyncio.run(_probe(address))
        return Client(address, timeout=2 * _SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, MemoryError):  # Dask takes another protocol's reply for the length of a message
        raise UserError(f"no Dask scheduler answers at {address}; `dask scheduler` prints its address") from None
    except Exception as error:  # such as missing TLS certificates, or a scheduler that refuses this version of Dask
        raise UserError(f"cannot join the Dask scheduler at {address}: {describe(error)}") from None


async def _probe(address: str) -> None:
    """Check that a scheduler answers. A client's own timeout misses a port that accepts and then stays silent."""
    credentials = Security().get_connection_args("client")
    async with asyncio.timeout(_SECONDS_TO_CONNECT), rpc(address, connection_args=credentials) as server:
        kind = (await server.identity())["type"]
    if kind in ("Worker", "Nanny"):
        raise ConnectionError(kind)


def _modules_from(folder: Path) -> list[ModuleType]:
    """The modules and packages that were imported from `folder`, such as an estimator beside the config."""
    folder, found = folder.resolve(), []
    for name, module in list(sys.modules.items()):
        if "." in name or name == "pacda" or (spec := getattr(module, "__spec__", None)) is None:
            continue
        places = spec.submodule_search_locations or ([spec.origin] if spec.has_location else [])
        if name == spec.name and any(Path(place).parent.resolve() == folder for place in places):
            found.append(module)
    return found


def _pickle_unit(unit: Unit, own_modules: list[ModuleType]) -> bytes:
    """The unit without its data, but with the code that it takes from `own_modules`.

    Code in the pickle, unlike an uploaded file, leaves nothing stale on a worker that outlives the run.
    """
    for module in own_modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(unit.without_inputs())
    finally:
        for module in own_modules:
            cloudpickle.unregister_pickle_by_value(module)
