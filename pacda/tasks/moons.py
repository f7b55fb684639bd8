"""Two interleaved half circles, with the target rotated."""

import numpy as np
from pydantic import Field, StrictFloat
from sklearn.datasets import make_moons

from pacda.core.problem import Problem
from pacda.core.settings import OneOrMore
from pacda.tasks.task import Labelled, Places, Task, TaskFamily

_CENTRE = np.array([0.5, 0.25])


def rotated_moons(n_samples: int, noise: float, degrees: float, random: np.random.RandomState) -> Labelled:
    """Moons turned anticlockwise about their centre."""
    X, y = make_moons(n_samples, noise=noise, random_state=random)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return Labelled((X - _CENTRE) @ np.array([[cos, sin], [-sin, cos]]) + _CENTRE, y)


class Moons(TaskFamily):
    generated = True
    angles: OneOrMore[StrictFloat] = Field(default=[10.0, 20.0, 30.0, 40.0, 50.0])
    n_samples: int = Field(default=300, ge=2, le=10**7)
    n_test: int = Field(default=1000, ge=1, le=10**7)
    noise: float = Field(default=0.05, ge=0)

    def rows(self) -> list[str]:
        return list(dict.fromkeys(f"{angle:g}°" for angle in self.angles))

    def swept(self, row: str) -> dict[str, float | str]:
        return {"angle": _angle(row)}

    def load(self, row: str, seed: int, places: Places) -> Task:
        angle, random = _angle(row), np.random.RandomState(seed)
        source = rotated_moons(self.n_samples, self.noise, 0, random)
        target = rotated_moons(self.n_samples, self.noise, angle, random)
        return Task(Problem.of(*source, target.X), rotated_moons(self.n_test, self.noise, angle, random), "test")


def _angle(row: str) -> float:
    return float(row.removesuffix("°"))
