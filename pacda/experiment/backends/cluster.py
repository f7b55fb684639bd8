"""A client of a Dask cluster: a new one on this machine, or one that is running."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from distributed import Client, LocalCluster, Security, rpc
from distributed.comm import get_address_host_port

from pacda.core.errors import UserError, describe
from pacda.experiment.backends.interrupts import deferring_interrupts
from pacda.experiment.workers import ONE_THREAD

_SECONDS_TO_CONNECT = 5
_LOOPBACK = "127.0.0.1"


@contextmanager
def start_cluster(n_jobs: int) -> Iterator[Client]:
    with ExitStack() as stack:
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
        yield stack.enter_context(Client(cluster, set_as_default=False))


@contextmanager
def join_cluster(address: str) -> Iterator[Client]:
    _check_address(address)
    # It would log the loss of the scheduler, which is reported anyway, as a page of traceback.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        asyncio.run(_probe(address))
        client = Client(address, timeout=2 * _SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, MemoryError):  # Dask takes another protocol's reply for the length of a message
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


async def _probe(address: str) -> None:
    """Check that a scheduler answers. A client's own timeout misses a port that accepts and then stays silent."""
    credentials = Security().get_connection_args("client")
    async with asyncio.timeout(_SECONDS_TO_CONNECT), rpc(address, connection_args=credentials) as server:
        kind = (await server.identity())["type"]
    if kind in ("Worker", "Nanny"):
        raise ConnectionError(kind)
