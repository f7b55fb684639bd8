"""PBGD3, the learner that does not adapt."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pacda.core.stored import stored
from pacda.estimators.base import LOW_WEIGHTS, PACBayesClassifier
from pacda.estimators.checks import check_flag, check_number
from pacda.optim.objectives import Objective, PBGD3Objective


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
