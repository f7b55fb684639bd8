"""Objectives, each ½‖w‖² plus a function of a few sums of losses: the base class, and those of PBGD3, PBDA and DALC.

`check_own_code` tests those that users write, as in docs/losses.md.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numba import float64

from pacda.core.errors import UserError
from pacda.optim.compiling import (
    VECTOR,
    BoundMethod,
    CompiledMethod,
    compiled,
    forget_compiled,
    inlined,
    is_built_in,
    reraising,
)
from pacda.optim.losses import ConvexJointError, ConvexRisk, Disagreement, GibbsRisk, JointError, Loss, loss_values

_KINK_TOLERANCE = 1e-7  # the relative duality gap at which PBDA's method of multipliers ends
# A user's loss is tested at these margins, which are irregular so that none is a kink.
_TEST_MARGINS = -6.91, -2.37, -1.13, -0.617, -0.173, -0.0311, 0.0293, 0.211, 0.577, 0.913, 1.19, 2.71, 7.13
_STEP, _SLOPE_TOLERANCE = 1e-5, 1e-3  # of the finite differences, and the relative error that a derivative may have


class Term(NamedTuple):
    """weight·Σ loss(t), over the objective's `source` or `target` rows."""

    weight: float
    loss: Loss
    rows: slice


@dataclass(frozen=True)
class Objective(ABC):
    """An objective on the source rows, which have the ±1 `labels`, followed by `n_target` target rows.

    A subclass is a frozen dataclass that gives its `terms`. Everything else has a default.
    With a prior N(w₀, I), the variables stand for w − w₀, and `prior_margins` are w₀'s normalised margins.
    """

    labels: np.ndarray
    n_target: int
    prior_margins: np.ndarray | float = field(default=0.0, kw_only=True)
    weights: np.ndarray | None = field(default=None, kw_only=True)
    """How many times each row counts. None means once."""

    starts_at_zero: ClassVar[bool] = True
    """Otherwise `converged` starts from 1/d in each of the d weights, or with a kernel where `paper` does."""

    @abstractmethod
    def terms(self) -> list[Term]:
        """The sums that the objective is made of. A loss gets y·t on the source, and t on the target."""

    def combine(self, sums: np.ndarray, slopes: np.ndarray) -> float:
        """The objective without its regulariser, from the terms' values. Its derivative in each goes in `slopes`.

        numba compiles this, and `self` has only the fields that are numbers.
        """
        total = 0.0
        for k in range(len(sums)):
            total += sums[k]
            slopes[k] = 1.0
        return total

    def scale(self) -> float:
        """The factor on the objective that `paper` minimises. Its tolerances are absolute, so this moves its stop."""
        return 1.0

    def warm_up(self) -> "Objective | None":
        """An easier objective, from whose minimum `converged` starts."""
        return None

    def smoothed(self) -> "Objective":
        """What `converged` minimises first. An objective with a kink gives a smooth stand-in."""
        return self

    def tightened(self, smooth: Any, sums: np.ndarray, value: float) -> "Objective | None":
        """A closer stand-in than `smooth`, given this objective's sums and value at its minimum. None to stop."""
        return None

    @property
    def source(self) -> slice:
        return slice(0, len(self.labels))

    @property
    def target(self) -> slice:
        return slice(len(self.labels), None)

    @cached_property
    def sizes(self) -> tuple[float, float]:
        """The source's size m and the target's size n, with each row counted by its weight."""
        if self.weights is None:
            return len(self.labels), self.n_target
        return float(self.weights[self.source].sum()), float(self.weights[self.target].sum())

    def signs(self) -> np.ndarray:
        """The sign of t in each row's loss."""
        return np.concatenate([self.labels, np.ones(self.n_target)])

    def sums(self, margins: np.ndarray) -> np.ndarray:
        """Each term's value, given the normalised margins t of all rows."""
        signed = self.signs() * (self.prior_margins + margins)
        counts = np.ones(len(margins)) if self.weights is None else self.weights
        return np.array(
            [weight * counts[rows] @ loss_values(loss, signed[rows]) for weight, loss, rows in self.terms()]
        )

    def value(self, margins: np.ndarray, squared_norm: float) -> float:
        """The whole objective, unscaled."""
        sums = self.sums(margins)
        return self.combine(sums, np.empty(len(sums))) + squared_norm / 2


def _combining(method: Callable) -> Callable:
    def combine(objective: Any, sums: np.ndarray, slopes: np.ndarray) -> float:
        return method(objective, sums, slopes)

    return combine


COMBINE = CompiledMethod("combine", _combining, float64(VECTOR, VECTOR))
combine = COMBINE.call


@dataclass(frozen=True)
class PBGD3Objective(Objective):
    """Ω·Σ_S Φ(yt) + ½‖w‖², with Φ̃ for Φ if `convex`."""

    omega: float
    convex: bool = True

    def terms(self) -> list[Term]:
        return [Term(self.omega, ConvexRisk() if self.convex else GibbsRisk(), self.source)]


@dataclass(frozen=True)
class PBDAObjective(Objective):
    """Ω·Σ_S Φ̃(yt) + A·|gap| + ½‖w‖², where gap = Σ_S Φ_d(t) − (m/n)·Σ_T Φ_d(t).

    The minimum usually lies on the kink of |gap|, where L-BFGS stalls, so `converged` uses the method of multipliers.
    A·|gap| is the maximum of λ·gap over |λ| ≤ A. A finite `penalty` smooths its kink, by subtracting
    (λ − multiplier)²/(2·penalty) inside that maximum.
    """

    omega: float
    A: float
    multiplier: float = 0.0
    penalty: float = np.inf

    def terms(self) -> list[Term]:
        m, n = self.sizes
        return [
            Term(self.omega, ConvexRisk(), self.source),
            Term(1.0, Disagreement(), self.source),
            Term(m / n, Disagreement(), self.target),
        ]

    def combine(self, sums: np.ndarray, slopes: np.ndarray) -> float:
        gap = sums[1] - sums[2]
        best = _best_multiplier(self, gap)
        moved = best - self.multiplier
        slopes[0], slopes[1], slopes[2] = 1.0, best, -best
        return sums[0] + best * gap - moved / self.penalty * moved / 2

    def warm_up(self) -> Objective:
        return PBGD3Objective(
            self.labels, self.n_target, self.omega, prior_margins=self.prior_margins, weights=self.weights
        )

    def smoothed(self) -> Objective:
        # This first penalty curves the objective about as much as the source risk does.
        return replace(self, penalty=100 * self.omega / self.sizes[0])

    def tightened(self, smooth: "PBDAObjective", sums: np.ndarray, value: float) -> Objective | None:
        gap = sums[1] - sums[2]
        multiplier = _best_multiplier(smooth, gap)
        if self.A * abs(gap) - multiplier * gap <= _KINK_TOLERANCE * value:
            return None
        return replace(smooth, multiplier=multiplier, penalty=10 * smooth.penalty)


@inlined
def _best_multiplier(objective: PBDAObjective, gap: float) -> float:
    """The λ that reaches the maximum."""
    return min(max(objective.multiplier + (objective.penalty * gap if gap else 0.0), -objective.A), objective.A)


@dataclass(frozen=True)
class DALCObjective(Objective):
    """B·Σ_S Φ_e(yt) + C·Σ_T Φ_d(t) + ½‖w‖², with Φ_e made convex if `convex`."""

    B: float
    C: float
    convex: bool = False

    starts_at_zero = False

    def terms(self) -> list[Term]:
        joint_error = ConvexJointError() if self.convex else JointError()
        return [Term(self.B, joint_error, self.source), Term(self.C, Disagreement(), self.target)]

    def scale(self) -> float:
        """The authors divide by B·C."""
        return 1 / self.B / (self.C if self.C and self.n_target else 1)


def check_own_code(objectives: Iterable[Objective]) -> None:
    """Test any loss or `combine` that a user wrote, since the solver would accept a wrong one quietly.

    Each derivative must match finite differences, and the compiled code must give the values that Python gives.
    """
    losses: list[Loss] = []
    for objective in objectives:
        terms = objective.terms()
        for term in terms:
            if not isinstance(term.loss, Loss):
                raise UserError(f"a Term takes an instance of a Loss, such as GibbsRisk(), and not {term.loss!r}")
            if not is_built_in(term.loss, "at") and term.loss not in losses:
                losses.append(term.loss)
        if not is_built_in(objective, "combine"):
            _check_combine(objective, len(terms))
    for loss in losses:
        _check_loss(loss)


def _check_loss(loss: Loss) -> None:
    name, values = f"{type(loss).__name__}.at", {}

    def at(t: float) -> tuple[float, float]:
        pair = loss.at(t)
        if not (isinstance(pair, tuple) and len(pair) == 2 and all(isinstance(each, Real) for each in pair)):
            raise UserError(f"{name}({t:g}) gave {pair!r}, and must give the loss and its derivative as a tuple")
        return pair

    for t in _TEST_MARGINS:
        try:
            values[t], slope = at(t)
            _check_slope(f"{name}({t:g})", lambda t: at(t)[0], t, slope)
        except ArithmeticError:  # where compiled code gives infinity
            continue
    _check_compiled(name, lambda: loss_values(loss, np.array(list(values))), list(values.values()))


def _check_combine(objective: Objective, n_terms: int) -> None:
    name, sums = f"{type(objective).__name__}.combine", 1.37 + 0.71 * np.cos(np.arange(n_terms))
    value = objective.combine(sums.copy(), slopes := np.full(n_terms, np.nan))
    if not isinstance(value, Real) or np.isnan(slopes).any():
        raise UserError(f"{name} must return a number, and put its derivative in each of the sums in `slopes`")

    def along(k: int) -> Callable[[float], float]:
        return lambda x: objective.combine(np.where(np.arange(n_terms) == k, x, sums), np.empty(n_terms))

    def when_compiled() -> list[float]:
        bound = BoundMethod(COMBINE, objective)
        with reraising():
            return [_combined(*bound.handle, sums, np.empty(n_terms))]

    for k in range(n_terms):
        _check_slope(f"{name}, for term {k},", along(k), sums[k], slopes[k])
    _check_compiled(name, when_compiled, [float(value)])


def _check_slope(name: str, function: Callable[[float], float], x: float, slope: float) -> None:
    above, below = function(x + _STEP), function(x - _STEP)
    expected, rounding = (above - below) / (2 * _STEP), 1e-6 * max(abs(above), 1)
    if math.isfinite(expected) and not abs(slope - expected) <= _SLOPE_TOLERANCE * abs(expected) + rounding:
        raise UserError(f"{name} gives the derivative {slope:.6g}, but its values have a slope of {expected:.6g}")


def _check_compiled(name: str, evaluate: Callable[[], Iterable[float]], expected: list[float]) -> None:
    """numba fixes the globals that a function reads when it compiles it, and a notebook may have changed them since."""
    for _ in range(2):
        if np.allclose(list(evaluate()), expected, rtol=1e-6, atol=1e-9, equal_nan=True):
            return
        forget_compiled()
    raise UserError(f"{name} gives other values when compiled. Define again any function that it calls.")


@compiled
def _combined(code: int, fields: int, sums: np.ndarray, slopes: np.ndarray) -> float:
    return combine(code, fields, (sums, slopes))
