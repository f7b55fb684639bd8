"""Which units can start, and which trials are waiting for them."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from pacda.core.errors import UserError
from pacda.experiment.records import Record
from pacda.experiment.trial import Trial
from pacda.experiment.units import Fitted, Unit
from pacda.experiment.workers import Outcome
from pacda.selection.validation import Validation


class Schedule:
    """A unit that several trials need is queued once. A trial's outcomes are held only until its record is made."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.queue: deque[Unit] = deque()
        self._waiting: dict[str, list[Trial]] = {}
        self._missing: dict[Trial, int] = {}
        self._validations: dict[Trial, dict[str, Outcome]] = defaultdict(dict)
        for trial in trials:
            units: dict[str, Unit] = {unit.key: unit for unit in trial.validation_units}
            self._missing[trial] = len(units)
            for unit in units.values() or [trial.final_unit([])]:
                if self._is_first_to_need(trial, unit):
                    self.queue.append(unit)

    @property
    def unfinished(self) -> bool:
        return bool(self._waiting)

    def is_final(self, unit: Unit) -> bool:
        """Whether the unit ends a trial. Another trial may yet turn out to end with the same one."""
        return any(self._missing[trial] == 0 for trial in self._waiting[unit.key])

    def advance(self, unit: Unit, outcome: Outcome) -> Iterator[tuple[Trial, Record]]:
        """Take in a unit's outcome, and yield the records of the trials for which it was the last."""
        for trial in self._waiting.pop(unit.key):
            if self._missing[trial] == 0:
                yield trial, self._record(trial, outcome)
                continue
            self._validations[trial][unit.key] = outcome
            self._missing[trial] -= 1
            if self._missing[trial] == 0 and (failure := self._queue_final(trial)) is not None:
                yield trial, self._record(trial, failure)

    def _is_first_to_need(self, trial: Trial, unit: Unit) -> bool:
        self._waiting.setdefault(unit.key, []).append(trial)
        return len(self._waiting[unit.key]) == 1

    def _queue_final(self, trial: Trial) -> str | None:
        """Put the trial's refit at the head of the queue, or return the reason why it has none."""
        validations = self._validated(trial)
        if isinstance(validations, str):
            return validations
        try:
            unit = trial.final_unit(validations)
        except UserError as error:
            return str(error)
        if self._is_first_to_need(trial, unit):
            self.queue.appendleft(unit)
        return None

    def _validated(self, trial: Trial) -> list[Validation] | str:
        """The results of the trial's validation units, or the first failure among them."""
        validations = []
        for unit in trial.validation_units:
            outcome = self._validations[trial][unit.key]
            if isinstance(outcome, str):
                return outcome
            assert isinstance(outcome, Validation)
            validations.append(outcome)
        return validations

    def _record(self, trial: Trial, final: Outcome) -> Record:
        assert isinstance(final, Fitted | str)
        validations = self._validated(trial)
        self._validations.pop(trial, None)
        return trial.record([] if isinstance(validations, str) else validations, final)
