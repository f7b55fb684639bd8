"""PBDA, which adapts by making the voters disagree equally on both domains."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pacda.estimators.base import PACBayesClassifier
from pacda.estimators.checks import check_number
from pacda.optim.objectives import Objective, PBDAObjective, PBGD3Objective


class PBDA(PACBayesClassifier):
    """Trades the source risk against the domain disagreement. With m source and n target rows, it minimises

        omega·Σ_S Φ̃(y·t) + A·|Σ_S Φ_d(t) − (m/n)·Σ_T Φ_d(t)| + ½‖w‖²

    Parameters
    ----------
    omega : float, default=1.0
        The weight Ω of the source risk.
    A : float, default=1.0
        The weight of the domain disagreement.

    Notes
    -----
    The other parameters and the attributes are those of `pacda.estimators.base.PACBayesClassifier`.

    References
    ----------
    Germain, Habrard, Laviolette and Morvant, "PAC-Bayes and Domain Adaptation", hal-01563152v2.
    """

    batch_params = ("omega", "A")

    def __init__(
        self,
        omega: float = 1.0,
        A: float = 1.0,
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
        self.A = A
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
        check_number("A", self.A, zero=True)
        super().check_params()

    def _objective(self, labels: np.ndarray, n_target: int) -> Objective:
        if not n_target:
            return PBGD3Objective(labels, n_target, float(self.omega))
        return PBDAObjective(labels, n_target, float(self.omega), float(self.A))
