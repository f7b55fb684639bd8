"""An objective along a line. Margins are linear in the step, so a whole line search needs no matrix product."""

from typing import Any, NamedTuple

import numpy as np

from pacda.optim.compiling import jitable
from pacda.optim.losses import sum_along
from pacda.optim.objectives import combine
from pacda.optim.vectors import add_scaled

TERM = np.dtype((np.record, [("code", "p"), ("fields", "p"), ("start", "p"), ("stop", "p"), ("weight", "d")]))
"""The handle of a term's loss, its rows and its weight."""


class Scratch(NamedTuple):
    """Room for one line, which the cells use in turn."""

    change: np.ndarray
    """How far a step of 1 moves each margin."""
    row_slopes: np.ndarray
    """For each term, its derivative in each margin, at the last step probed."""
    by_term: np.ndarray
    """Three rows: the terms' values, their derivatives in the step, and the objective's derivative in each."""
    total: np.ndarray
    """The objective's derivative in each margin."""


class Line(NamedTuple):
    """x + step·direction, where ‖w‖² is squared_norm + 2·step·overlap + step²·curvature."""

    status: Any
    terms: np.ndarray
    margins: np.ndarray
    weights: np.ndarray
    scratch: Scratch
    overlap: float
    curvature: float


@jitable
def probe(line: Line, step: float) -> tuple[float, float]:
    """The scaled objective at this step, and its derivative in the step."""
    status, terms, margins, weights, (change, row_slopes, by_term, _), overlap, curvature = line
    sums, derivatives, slopes = by_term[0], by_term[1], by_term[2]
    for k in range(len(terms)):
        term = terms[k]
        rows = slice(term.start, term.stop)
        total, derivative = sum_along(
            term.code, term.fields, (margins[rows], change[rows], step, weights[rows], row_slopes[k][rows])
        )
        sums[k], derivatives[k] = term.weight * total, term.weight * derivative

    value = combine(status.code, status.fields, (sums[: len(terms)], slopes[: len(terms)]))
    value += (status.squared_norm + step * (2 * overlap + step * curvature)) / 2
    derivative = overlap + step * curvature
    for k in range(len(terms)):
        derivative += slopes[k] * derivatives[k]
    return status.scale * value, status.scale * derivative


@jitable
def add_up_slopes(terms: np.ndarray, scratch: Scratch) -> None:
    """Fill `scratch.total`, for the last step probed."""
    for i in range(len(scratch.total)):
        scratch.total[i] = 0.0
    for k in range(len(terms)):
        rows = slice(terms[k].start, terms[k].stop)
        add_scaled(scratch.total[rows], scratch.by_term[2, k] * terms[k].weight, scratch.row_slopes[k][rows])
