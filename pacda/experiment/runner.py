"""Runs an experiment's trials, and writes each record as soon as it is complete."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path

from pacda.experiment.cache import Cache
from pacda.experiment.config import Config
from pacda.experiment.records import PLAN_FILE, Plan, Record, record_name, write
from pacda.experiment.trial import Trial
from pacda.experiment.units import Arrays, Unit, ValidationUnit
from pacda.experiment.workers import Workers


def run_trials(
    config: Config,
    trials: Sequence[Trial],
    folder: Path,
    cache: Cache,
    n_jobs: int,
    on_computed: Callable[[Unit], None],
) -> Generator[tuple[Trial, Record], None, None]:
    """Yield each trial with its record, once that is in `folder`. A failed trial does not stop the others."""
    cache.prepare()
    plan = Plan(
        name=config.name,
        task=config.task.name,
        rows=config.task.rows(),
        columns={algorithm.label: algorithm.select for algorithm in config.algorithms},
        repeats=config.repeats,
        keys=[trial.key for trial in trials],
    )
    write(folder / PLAN_FILE, plan)

    schedule = _Schedule(trials)
    with closing(Workers[tuple[Trial, Unit]](n_jobs)) as workers:
        while schedule.queue or workers.busy:
            outcome: Arrays | str | None
            if schedule.queue and not workers.full:
                trial, unit = schedule.queue.popleft()
                if (outcome := cache.load(unit.key)) is None:
                    workers.submit(unit, (trial, unit))
                    continue
            else:
                (trial, unit), outcome = workers.next_finished()
                if not isinstance(outcome, str):
                    cache.save(unit.key, outcome)
                on_computed(unit)
            if record := schedule.advance(trial, unit, outcome):
                write(folder / record_name(record), record)
                yield trial, record


class _Schedule:
    """The units that can start. A trial's refit jumps the queue once its validations are in."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.queue: deque[tuple[Trial, Unit]] = deque()
        for trial in trials:
            first: list[Unit] = [*trial.validation_units] or [trial.final_unit([])]
            self.queue.extend((trial, unit) for unit in first)
        self._outcomes: dict[Trial, dict[int, Arrays | str]] = defaultdict(dict)

    def advance(self, trial: Trial, unit: Unit, outcome: Arrays | str) -> Record | None:
        """Take in a unit's outcome, and return the trial's record if that was its last."""
        finished = self._outcomes[trial]
        if isinstance(unit, ValidationUnit):
            finished[id(unit)] = outcome
        if len(finished) < len(trial.validation_units):
            return None

        outcomes = [finished[id(each)] for each in trial.validation_units]
        validations = [arrays for arrays in outcomes if not isinstance(arrays, str)]
        if len(validations) < len(outcomes):
            validations, outcome = [], next(reason for reason in outcomes if isinstance(reason, str))
        elif isinstance(unit, ValidationUnit):
            try:
                self.queue.appendleft((trial, trial.final_unit(validations)))
                return None
            except ValueError as error:
                outcome = str(error)
        del self._outcomes[trial]
        return trial.record(validations, outcome)
