"""PBGD3, the learner that does not adapt."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pacda.estimators.base import PACBayesClassifier
from pacda.estimators.checks import check_flag, check_number
from pacda.optim.objectives import Objective, PBGD3Objective


class PBGD3(PACBayesClassifier):
    """Minimises a bound on the source's Gibbs risk, and ignores the target.

        omega·Σ_S Φ(y·t) + ½‖w‖²

    Parameters
    ----------
    omega : float, default=1.0
        The weight Ω of the source risk.
    convex : bool, default=True
        Use the convex surrogate Φ̃ for Φ. Without it there are local minima, so set `n_restarts`.

    Notes
    -----
    The other parameters and the attributes are those of `pacda.estimators.base.PACBayesClassifier`.

    References
    ----------
    Germain, Habrard, Laviolette and Morvant, "PAC-Bayes and Domain Adaptation", hal-01563152v2.
    """

    batch_params = ("omega", "convex")
    _adapts = False

    def __init__(
        self,
        omega: float = 1.0,
        convex: bool = True,
        *,
        kernel: str | Callable[[Any, Any], Any] = "linear",
        gamma: float = 1.0,
        degree: int = 3,
        coef0: float = 1.0,
        fit_intercept: bool = False,
        class_weight: Any = None,
        prior: Any = None,
        solver: str = "paper",
        max_iter: int | None = None,
        n_restarts: int = 0,
        random_state: Any = None,
    ) -> None:
        self.omega = omega
        self.convex = convex
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.prior = prior
        self.solver = solver
        self.max_iter = max_iter
        self.n_restarts = n_restarts
        self.random_state = random_state

    def check_params(self) -> None:
        check_number("omega", self.omega)
        check_flag("convex", self.convex)
        super().check_params()

    def _objective(self, labels: np.ndarray, n_target: int) -> Objective:
        return PBGD3Objective(labels, n_target, float(self.omega), self.convex)
