"""DALC, which adapts by making the voters agree on the target."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pacda.estimators.base import PACBayesClassifier
from pacda.estimators.checks import check_choice, check_flag, check_number
from pacda.optim.objectives import DALCObjective, Objective
from pacda.shift.density_ratio import estimate_beta


class DALC(PACBayesClassifier):
    """Trades the source's joint error against the target's disagreement. It minimises

        B·Σ_S Φ(y·t)² + C·Σ_T Φ_d(t) + ½‖w‖²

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

    Notes
    -----
    The other parameters and the attributes are those of `pacda.estimators.base.PACBayesClassifier`.

    References
    ----------
    Germain, Habrard, Laviolette and Morvant, "PAC-Bayes and Domain Adaptation", hal-01563152v2.
    """

    batch_params = ("B", "C", "convex")

    def __init__(
        self,
        B: float = 1.0,
        C: float = 1.0,
        convex: bool = False,
        *,
        beta: float | str | None = None,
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
        self.B = B
        self.C = C
        self.convex = convex
        self.beta = beta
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
        check_number("B", self.B)
        check_number("C", self.C, zero=True)
        check_flag("convex", self.convex)
        if isinstance(self.beta, str):
            check_choice("beta", self.beta, ["estimate"])
        elif self.beta is not None:
            check_number("beta", self.beta)
            if self.beta < 1:
                raise ValueError(f"beta must be at least 1, not {self.beta!r}")
        if self.beta is not None and (not self.C or self.B != 1):
            raise ValueError("beta sets B from C, so leave B out and keep C above 0")
        super().check_params()

    def _study(self, source: Any, target: Any) -> None:
        self.__dict__.pop("beta_", None)
        if self.beta is not None and target.shape[0]:
            self.beta_ = estimate_beta(source, target) if self.beta == "estimate" else self.beta

    def _objective(self, labels: np.ndarray, n_target: int) -> Objective:
        B = 2 * float(self.beta_) * self.C * n_target / len(labels) if hasattr(self, "beta_") else self.B
        return DALCObjective(labels, n_target, float(B), float(self.C), self.convex)
