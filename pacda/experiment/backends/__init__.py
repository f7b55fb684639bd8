"""Where units are computed. Each backend is imported only when it is chosen."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from pacda.core.errors import UserError

if TYPE_CHECKING:
    from pacda.experiment.workers import Workers


def local_workers(n_jobs: int) -> "Workers":
    from pacda.experiment.backends.inline import InlineWorker
    from pacda.experiment.backends.loky import LokyWorkers

    return InlineWorker() if n_jobs == 1 else LokyWorkers(n_jobs)


def dask_workers(scheduler: str | None, n_jobs: int, own_code: Path, patience: float) -> "Workers":
    """The workers of `scheduler`, or else those of a new local cluster of `n_jobs`.

    They are sent the modules that were imported from the folder `own_code`. The run gives up after `patience` seconds
    without a worker.
    """
    if find_spec("distributed") is None:
        raise UserError("the Dask backend needs the `dask` extra: in pacda's folder, pip install '.[dask]'")
    from pacda.experiment.backends.cluster import join_cluster, start_cluster
    from pacda.experiment.backends.dask import DaskWorkers

    return DaskWorkers(start_cluster(n_jobs) if scheduler is None else join_cluster(scheduler), own_code, patience)
