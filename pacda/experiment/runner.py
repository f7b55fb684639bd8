"""Runs an experiment's trials, and writes each record as soon as it is complete."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from pacda.core.errors import UserError
from pacda.experiment.config import Config
from pacda.experiment.folder import adopt_plan
from pacda.experiment.planning import make_plan, recognise
from pacda.experiment.records import Record, record_name, write
from pacda.experiment.trial import AlgorithmTrial
from pacda.experiment.units import Cache, Fitted, Outcome, Unit
from pacda.experiment.workers import Lost, Workers
from pacda.selection.validation import Validation

logger = logging.getLogger(__name__)

_MOST_TRIES = 3


class Schedule:
    """Which units can start, and which trials are waiting for them.

    A unit that several trials need is queued once. A trial's outcomes are held only until its record is made.
    """

    def __init__(self, trials: Sequence[AlgorithmTrial]) -> None:
        self.queue: deque[Unit] = deque()
        self.waiting: dict[str, list[AlgorithmTrial]] = {}
        self._missing: dict[AlgorithmTrial, int] = {}
        self._outcomes: dict[AlgorithmTrial, dict[str, Outcome]] = defaultdict(dict)
        self._validations: dict[AlgorithmTrial, list[Validation]] = {}
        for trial in trials:
            units: dict[str, Unit] = {unit.key: unit for unit in trial.validation_units}
            self._missing[trial] = len(units)
            for unit in units.values() or [trial.final_unit([])]:
                if self._is_first_to_need(trial, unit):
                    self.queue.append(unit)

    def is_final(self, unit: Unit) -> bool:
        """Whether the unit ends a trial. Another trial may yet turn out to end with the same one."""
        return any(self._missing[trial] == 0 for trial in self.waiting[unit.key])

    def advance(self, unit: Unit, outcome: Outcome) -> Iterator[tuple[AlgorithmTrial, Record]]:
        """Take in a unit's outcome, and yield the records of the trials for which it was the last."""
        for trial in self.waiting.pop(unit.key):
            if self._missing[trial] == 0:
                assert isinstance(outcome, Fitted | str)
                yield trial, trial.record(self._validations.pop(trial, []), outcome)
                continue
            self._outcomes[trial][unit.key] = outcome
            self._missing[trial] -= 1
            if self._missing[trial] == 0 and (failure := self._queue_final(trial)) is not None:
                yield trial, trial.record(self._validations.pop(trial, []), failure)

    def _is_first_to_need(self, trial: AlgorithmTrial, unit: Unit) -> bool:
        self.waiting.setdefault(unit.key, []).append(trial)
        return len(self.waiting[unit.key]) == 1

    def _queue_final(self, trial: AlgorithmTrial) -> str | None:
        """Put the trial's refit at the head of the queue, or return the reason why it has none."""
        by_key = self._outcomes.pop(trial)
        outcomes = [by_key[unit.key] for unit in trial.validation_units]
        if failures := [outcome for outcome in outcomes if isinstance(outcome, str)]:
            return failures[0]
        self._validations[trial] = [outcome for outcome in outcomes if isinstance(outcome, Validation)]
        try:
            unit = trial.final_unit(self._validations[trial])
        except UserError as error:
            return str(error)
        if self._is_first_to_need(trial, unit):
            self.queue.appendleft(unit)
        return None


def run_trials(
    config: Config,
    trials: Sequence[AlgorithmTrial],
    folder: Path,
    cache: Cache,
    workers: Workers,
    on_computed: Callable[[Unit], None],
) -> Generator[tuple[AlgorithmTrial, Record], None, None]:
    """Yield each trial with its record, once that is in `folder`. A failed trial does not stop the others.

    `workers` are closed at the end. To keep other runs out, hold `claimed(folder)`.
    """
    with closing(workers):
        cache.prepare()
        trials = recognise(trials, folder)
        adopt_plan(folder, make_plan(config, trials))
        schedule = Schedule(trials)
        trials_left = Counter(trial.inputs.digest for trial in trials)
        for unit, outcome in _outcomes(schedule, cache, workers, on_computed):
            for trial, record in schedule.advance(unit, outcome):
                write(folder / record_name(record), record)
                trials_left[trial.inputs.digest] -= 1
                if trials_left[trial.inputs.digest] == 0:
                    workers.forget(trial.inputs)
                yield trial, record


def dask_workers(scheduler: str | None, n_jobs: int, own_code: Path, patience: float) -> Workers:
    """The workers of `scheduler`, or else those of a new local cluster of `n_jobs`.

    They are sent the modules that were imported from the folder `own_code`. The run gives up after `patience` seconds
    without a worker.
    """
    if find_spec("distributed") is None:
        raise UserError("the Dask backend needs the `dask` extra: in pacda's folder, pip install '.[dask]'")
    from pacda.experiment.dask import DaskWorkers, join_cluster, start_cluster

    return DaskWorkers(start_cluster(n_jobs) if scheduler is None else join_cluster(scheduler), own_code, patience)


def _outcomes(
    schedule: Schedule, cache: Cache, workers: Workers, on_computed: Callable[[Unit], None]
) -> Iterator[tuple[Unit, Outcome]]:
    """Each unit that the schedule queues, with its outcome from the cache or from a worker."""
    queue, tries = schedule.queue, Counter[str]()
    uncached: dict[str, Outcome] = {}  # the cache keeps no failure, yet a later trial may ask for the same unit
    while schedule.waiting:
        known = (uncached.get(queue[0].key) or cache.load(queue[0].key)) if queue else None
        if known is not None:
            yield queue.popleft(), known
        elif queue and not workers.full:
            workers.submit(queue.popleft())
        else:
            for unit, outcome in workers.wait():
                if isinstance(outcome, Lost):
                    tries[unit.key] += 1
                    if tries[unit.key] < _MOST_TRIES:
                        logger.warning("a worker died (%s), and its unit will be tried again", outcome.cause)
                        queue.appendleft(unit)
                        continue
                    outcome = f"its worker died {_MOST_TRIES} times ({outcome.cause}), from a crash or a lack of memory"
                saved = not isinstance(outcome, str) and cache.save(unit.key, outcome)
                if not saved and schedule.is_final(unit):
                    uncached[unit.key] = outcome
                on_computed(unit)
                yield unit, outcome
