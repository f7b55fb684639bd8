"""Two Gaussian classes in the plane, of which the negative one moves."""

import numpy as np
from pydantic import Field

from pacda.core.problem import Problem
from pacda.tasks.task import Labelled, Places, Task, TaskFamily

# The paper prints other means, but only these have its stated best angles, 0 and π/4.
POSITIVES = (1.0, 1.0)
SOURCE_NEGATIVES = (-1.0, 1.0)
TARGET_NEGATIVES = (-1.0, -1.0)


def two_gaussians(n_samples: int, negatives: tuple[float, float], random: np.random.RandomState) -> Labelled:
    y = np.arange(n_samples) % 2
    return Labelled(np.array([negatives, POSITIVES])[y] + random.standard_normal((n_samples, 2)), y)


class Gaussians(TaskFamily):
    generated = True
    n_samples: int = Field(default=200, ge=2, le=10**7)
    n_test: int = Field(default=2000, ge=1, le=10**7)

    def rows(self) -> list[str]:
        return ["gaussians"]

    def load(self, row: str, seed: int, places: Places) -> Task:
        random = np.random.RandomState(seed)
        source = two_gaussians(self.n_samples, SOURCE_NEGATIVES, random)
        target = two_gaussians(self.n_samples, TARGET_NEGATIVES, random)
        return Task(Problem.of(*source, target.X), two_gaussians(self.n_test, TARGET_NEGATIVES, random), "test")
