"""PBDA, which adapts by making the voters disagree equally on both domains."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pacda.core.stored import stored
from pacda.estimators.base import HIGH_WEIGHTS, LOW_WEIGHTS, PACBayesClassifier
from pacda.estimators.checks import check_number
from pacda.optim.objectives import Objective, PBDAObjective, PBGD3Objective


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
