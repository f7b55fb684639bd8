"""Units computed in this very process."""

from pacda.experiment.units import Unit
from pacda.experiment.workers import Finished, Workers, attempt


class InlineWorker(Workers):
    def __init__(self) -> None:
        self._units: list[Unit] = []

    @property
    def full(self) -> bool:
        return bool(self._units)

    def submit(self, unit: Unit) -> None:
        self._units.append(unit)

    def wait(self) -> list[Finished]:
        unit = self._units.pop()
        return [(unit, attempt(unit))]
