"""The paper's three learners: PBGD3, which does not adapt, and PBDA and DALC, which do."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from pacda.core.errors import UserError
from pacda.core.stored import stored
from pacda.core.types import Matrix
from pacda.estimators.base import PACBayesClassifier
from pacda.estimators.checks import check_choice, check_flag, check_number
from pacda.optim.objectives import DALCObjective, Objective, PBDAObjective, PBGD3Objective
from pacda.shift.density_ratio import estimate_beta

LOW_WEIGHTS, HIGH_WEIGHTS = {"log": [1e-2, 1e6, 20]}, {"log": [1, 1e8, 20]}
"""The two axes of the paper's grids."""


@stored("PBGD3")
@dataclass(eq=False, repr=False)
class PBGD3(PACBayesClassifier):
    """Minimises a bound on the source's Gibbs risk, and ignores the target.

        omega·Σ_S Φ(y·t) + ½‖w‖²

    The other parameters and the attributes are those of `pacda.estimators.base.PACBayesClassifier`.

    Parameters
    ----------
    omega : float, default=1.0
        The weight Ω of the source risk.
    convex : bool, default=True
        Use the convex surrogate Φ̃ for Φ. Without it there are local minima, so set `n_restarts`.

    Examples
    --------
    >>> X, y = [[2, 1], [1, 2], [-2, -1], [-1, -2]], ["yes", "yes", "no", "no"]
    >>> X_target = [[3, -1], [3, 0], [-3, 1], [-3, 0]]
    >>> model = PBGD3(omega=10).fit(X, y)
    >>> model.predict(X_target).tolist()
    ['yes', 'yes', 'no', 'no']
    """

    omega: float = 1.0
    convex: bool = True

    batch_params = ("omega", "convex")
    default_grid: ClassVar = {"omega": LOW_WEIGHTS}
    default_rule = "cv"
    adapts = False

    def check_params(self) -> None:
        check_number("omega", self.omega)
        check_flag("convex", self.convex)
        super().check_params()

    def make_objective(self, labels: np.ndarray, n_target: int) -> Objective:
        return PBGD3Objective(labels, n_target, float(self.omega), self.convex)


@stored("PBDA")
@dataclass(eq=False, repr=False)
class PBDA(PACBayesClassifier):
    """Trades the source risk against the domain disagreement. With m source and n target rows, it minimises

        omega·Σ_S Φ̃(y·t) + A·|Σ_S Φ_d(t) − (m/n)·Σ_T Φ_d(t)| + ½‖w‖²

    The other parameters and the attributes are those of `pacda.estimators.base.PACBayesClassifier`.

    Parameters
    ----------
    omega : float, default=1.0
        The weight Ω of the source risk.
    A : float, default=1.0
        The weight of the domain disagreement.

    Examples
    --------
    >>> X, y = [[2, 1], [1, 2], [-2, -1], [-1, -2]], ["yes", "yes", "no", "no"]
    >>> X_target = [[3, -1], [3, 0], [-3, 1], [-3, 0]]
    >>> model = PBDA(omega=10, A=1).fit(X, y, X_target)
    >>> model.predict(X_target).tolist()
    ['yes', 'yes', 'no', 'no']
    """

    omega: float = 1.0
    A: float = 1.0

    batch_params = ("omega", "A")
    default_grid: ClassVar = {"omega": LOW_WEIGHTS, "A": HIGH_WEIGHTS}

    def check_params(self) -> None:
        check_number("omega", self.omega)
        check_number("A", self.A, zero=True)
        super().check_params()

    def make_objective(self, labels: np.ndarray, n_target: int) -> Objective:
        if not n_target:
            return PBGD3Objective(labels, n_target, float(self.omega))
        return PBDAObjective(labels, n_target, float(self.omega), float(self.A))


@stored("DALC", "beta_")
@dataclass(eq=False, repr=False)
class DALC(PACBayesClassifier):
    """Trades the source's joint error against the target's disagreement. It minimises

        B·Σ_S Φ(y·t)² + C·Σ_T Φ_d(t) + ½‖w‖²

    The other parameters and the attributes are those of `pacda.estimators.base.PACBayesClassifier`.

    Parameters
    ----------
    B : float, default=1.0
        The weight of the source's joint error.
    C : float, default=1.0
        The weight of the target's disagreement. On text, C ≥ B tends to put the whole target in one class.
    convex : bool, default=False
        Continue Φ² by its tangent left of its inflection point. The disagreement stays non-convex.
    beta : float, "estimate" or None, default=None
        β_∞, to set the trade-off as the bound does: B becomes 2·beta·C·n/m, for m source and n target rows.
        "estimate" takes it from `estimate_beta`, and leaves it in `beta_`.

    Examples
    --------
    >>> X, y = [[2, 1], [1, 2], [-2, -1], [-1, -2]], ["yes", "yes", "no", "no"]
    >>> X_target = [[3, -1], [3, 0], [-3, 1], [-3, 0]]
    >>> model = DALC(B=10, C=1).fit(X, y, X_target)
    >>> model.predict(X_target).tolist()
    ['yes', 'yes', 'no', 'no']
    """

    B: float = 1.0
    C: float = 1.0
    convex: bool = False
    _: KW_ONLY
    beta: float | str | None = None

    batch_params = ("B", "C", "convex")
    default_grid: ClassVar = {"B": HIGH_WEIGHTS, "C": LOW_WEIGHTS}

    @property
    def free_params(self) -> tuple[str, ...]:
        return (*super().free_params, "beta")

    def grid_left(self, fixed: Mapping[str, object]) -> dict[str, object]:
        return super().grid_left(fixed if fixed.get("beta") is None else {**fixed, "B": None})

    def check_params(self) -> None:
        check_number("B", self.B)
        check_number("C", self.C, zero=True)
        check_flag("convex", self.convex)
        if isinstance(self.beta, str):
            check_choice("beta", self.beta, ["estimate"])
        elif self.beta is not None:
            check_number("beta", self.beta)
            if self.beta < 1:
                raise UserError(f"beta must be at least 1, not {self.beta!r}")
        if self.beta is not None and (not self.C or self.B != 1):
            raise UserError("beta sets B from C, so leave B out and keep C above 0")
        super().check_params()

    def _prepare(self, source: Matrix, target: Matrix) -> None:
        self.__dict__.pop("beta_", None)
        if self.beta is not None and target.shape[0]:
            self.beta_ = estimate_beta(source, target) if self.beta == "estimate" else self.beta

    def make_objective(self, labels: np.ndarray, n_target: int) -> Objective:
        B = 2 * float(self.beta_) * self.C * n_target / len(labels) if hasattr(self, "beta_") else self.B
        return DALCObjective(labels, n_target, float(B), float(self.C), self.convex)
