"""Runs an experiment's trials, and writes each record as soon as it is complete."""

import logging
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from pacda.experiment.backends import local_workers
from pacda.experiment.cache import Cache
from pacda.experiment.config import Config
from pacda.experiment.earlier import recognise
from pacda.experiment.records import Plan, Record, record_name, write
from pacda.experiment.replaced import adopt_plan, displaced
from pacda.experiment.schedule import Schedule
from pacda.experiment.trial import Trial
from pacda.experiment.units import Unit
from pacda.experiment.workers import Lost, Outcome, Workers

logger = logging.getLogger(__name__)

_MOST_TRIES = 3


def run_trials(
    config: Config,
    trials: Sequence[Trial],
    folder: Path,
    cache: Cache,
    workers: Workers | int,
    on_computed: Callable[[Unit], None],
) -> Generator[tuple[Trial, Record], None, None]:
    """Yield each trial with its record, once that is in `folder`. A failed trial does not stop the others.

    `workers` may be a number of local ones, and are closed at the end. To keep other runs out, hold `claimed(folder)`.
    """
    with closing(local_workers(workers) if isinstance(workers, int) else workers) as pool:
        cache.prepare()
        trials = recognise(trials, folder)
        adopt_plan(folder, _plan(config, trials))
        schedule = Schedule(trials)
        trials_left = Counter(trial.inputs.digest for trial in trials)
        for unit, outcome in _outcomes(schedule, cache, pool, on_computed):
            for trial, record in schedule.advance(unit, outcome):
                write(folder / record_name(record), record)
                trials_left[trial.inputs.digest] -= 1
                if trials_left[trial.inputs.digest] == 0:
                    pool.forget(trial.inputs)
                yield trial, record


def would_displace(config: Config, trials: Sequence[Trial], folder: Path) -> list[Path]:
    return displaced(folder, _plan(config, recognise(trials, folder)))


def _plan(config: Config, trials: Sequence[Trial]) -> Plan:
    return Plan(
        name=config.name,
        description=config.description,
        task=config.task.name,
        rows=config.task.rows(),
        columns={algorithm.label: algorithm.select for algorithm in config.algorithms},
        repeats=config.repeats,
        keys=[trial.key for trial in trials],
        sweep={row: values for row in config.task.rows() if (values := config.task.swept(row))},
    )


def _outcomes(
    schedule: Schedule, cache: Cache, workers: Workers, on_computed: Callable[[Unit], None]
) -> Iterator[tuple[Unit, Outcome]]:
    """Each unit that the schedule queues, with its outcome from the cache or from a worker."""
    queue, tries = schedule.queue, Counter[str]()
    uncached: dict[str, Outcome] = {}  # the cache keeps no failure, yet a later trial may ask for the same unit
    while schedule.unfinished:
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
