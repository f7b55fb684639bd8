"""A client of a Dask cluster: a new one on this machine, or one that is running."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from distributed import Client, LocalCluster
from distributed.comm import get_address_host_port

from pacda.errors import UserError
from pacda.experiment.backends import remote
from pacda.experiment.workers import ONE_THREAD
from pacda.selection.fitting import describe

_SECONDS_TO_CONNECT = 5
_LOOPBACK = "127.0.0.1"


@contextmanager
def start_cluster(n_jobs: int) -> Iterator[Client]:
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
        preload=[f"from {remote.__name__} import leave_interrupts\nleave_interrupts()"],
        silence_logs=logging.CRITICAL,
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@contextmanager
def join_cluster(address: str) -> Iterator[Client]:
    _check_address(address)
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except OSError:
        raise UserError(f"no Dask scheduler answers at {address}; `dask scheduler` prints its address") from None
    except Exception as error:  # such as missing TLS certificates, or a scheduler that refuses this version of Dask
        raise UserError(f"cannot join the Dask scheduler at {address}: {describe(error)}") from None
    with client:
        yield client


def _check_address(address: str) -> None:
    with suppress(ValueError):
        host, port = get_address_host_port(address)
        if host and 0 < port < 2**16:
            return
    raise UserError(f"{address!r} is not a scheduler's address, which has the form tcp://HOST:PORT")
