"""What the runner asks of the workers, wherever they are. Each kind is a file in `backends`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from joblib.parallel import ParallelBackendBase

from pacda.core.errors import describe
from pacda.experiment.units import Result, Unit, compute
from pacda.tasks.task import Inputs

Outcome = Result | str
"""A unit's result, or the reason why it failed."""

ONE_THREAD = dict.fromkeys(ParallelBackendBase.MAX_NUM_THREADS_VARS, "1")
"""The environment of a worker process that pacda starts."""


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


def attempt(unit: Unit) -> Outcome:
    try:
        return compute(unit)
    except (Exception, SystemExit) as error:  # an estimator that calls sys.exit must not end the run
        return describe(error)
