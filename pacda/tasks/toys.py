"""The small data sets of the figures: rotated moons, two Gaussians, and a labelled table."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field, StrictFloat
from sklearn.datasets import load_digits, make_moons

from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.core.settings import OneOrMore
from pacda.encoding.columns import holds_numbers
from pacda.io.labels import Classes
from pacda.io.readers import read_table
from pacda.tasks.task import DataLocations, Labelled, RowFacts, Task, TaskFamily

_CENTRE = np.array([0.5, 0.25])
# The paper prints other means, but only these have its stated best angles, 0 and π/4.
POSITIVES = (1.0, 1.0)
SOURCE_NEGATIVES = (-1.0, 1.0)
TARGET_NEGATIVES = (-1.0, -1.0)
_FEWEST_ROWS = 20


def rotated_moons(n_samples: int, noise: float, degrees: float, random: np.random.RandomState) -> Labelled:
    """Moons turned anticlockwise about their centre."""
    X, y = make_moons(n_samples, noise=noise, random_state=random)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return Labelled((X - _CENTRE) @ np.array([[cos, sin], [-sin, cos]]) + _CENTRE, y)


class Moons(TaskFamily):
    """Two interleaved half circles, with the target rotated."""

    generated = True
    angles: OneOrMore[StrictFloat] = Field(default=[10.0, 20.0, 30.0, 40.0, 50.0])
    n_samples: int = Field(default=300, ge=2, le=10**7)
    n_test: int = Field(default=1000, ge=1, le=10**7)
    noise: float = Field(default=0.05, ge=0)

    def rows(self) -> list[str]:
        return list(dict.fromkeys(f"{angle:g}°" for angle in self.angles))

    def row_facts(self, row: str) -> RowFacts:
        return super().row_facts(row)._replace(swept={"angle": float(row.removesuffix("°"))})

    def load(self, row: str, seed: int, locations: DataLocations) -> Task:
        angle, random = float(row.removesuffix("°")), np.random.RandomState(seed)
        source = rotated_moons(self.n_samples, self.noise, 0, random)
        target = rotated_moons(self.n_samples, self.noise, angle, random)
        return Task(Problem.of(*source, target.X), rotated_moons(self.n_test, self.noise, angle, random), "test")


def two_gaussians(n_samples: int, negatives: tuple[float, float], random: np.random.RandomState) -> Labelled:
    y = np.arange(n_samples) % 2
    return Labelled(np.array([negatives, POSITIVES])[y] + random.standard_normal((n_samples, 2)), y)


class Gaussians(TaskFamily):
    """Two Gaussian classes in the plane, of which the negative one moves."""

    generated = True
    n_samples: int = Field(default=200, ge=2, le=10**7)
    n_test: int = Field(default=2000, ge=1, le=10**7)

    def rows(self) -> list[str]:
        return ["gaussians"]

    def load(self, row: str, seed: int, locations: DataLocations) -> Task:
        random = np.random.RandomState(seed)
        source = two_gaussians(self.n_samples, SOURCE_NEGATIVES, random)
        target = two_gaussians(self.n_samples, TARGET_NEGATIVES, random)
        return Task(Problem.of(*source, target.X), two_gaussians(self.n_test, TARGET_NEGATIVES, random), "test")


class LabelledColumns(NamedTuple):
    """Features as columns of floats or of categories, and ±1 labels."""

    name: str
    features: list[np.ndarray]
    y: np.ndarray


def digits() -> LabelledColumns:
    X, digit = load_digits(return_X_y=True)
    return LabelledColumns("Digits, odd against even", list(X.T), 2 * (digit % 2) - 1)


def read_labelled_csv(path: Path) -> LabelledColumns:
    """A table with two classes in its first column, as Mushroom has. `digits` is its bundled stand-in."""
    table = read_table(path)
    if len(table) < _FEWEST_ROWS or len(table.names) < 2:
        raise UserError(f"{path}: expected at least {_FEWEST_ROWS} rows, each with a label and then features")
    y = Classes.of(table, 0).codes(table, 0)
    if set(y) != {0, 1}:
        raise UserError(f"{path}: the first column must hold one of two classes in every row")
    features = [
        table.numbers(k) if holds_numbers([(table, k)]) else np.array(table.categories(k))
        for k in range(1, len(table.names))
    ]
    return LabelledColumns(path.name, features, 2 * y - 1)
