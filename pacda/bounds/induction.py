"""Bounds on the Gibbs risk and the majority vote's, from means on `n` i.i.d. examples and `kl` = KL(ρ‖π).

Each holds with probability at least 1 − δ, for all posteriors at once, if the prior and the bound's own
constants were fixed without the sample. A vacuous bound is returned as 1. Disagreement and joint error are Gibbs
risks of pairs of voters, so their bounds have 2·KL in place of KL.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from scipy.optimize import minimize_scalar
from scipy.special import rel_entr

from pacda.bounds import checks
from pacda.bounds.divergences import binary_kl, g, kl_lower, kl_radius, kl_upper, xi
from pacda.bounds.empirical import c_bound_of_limits
from pacda.core.errors import UserError, unknown

Constant = TypeVar("Constant")


def seeger(risk: float, n: int, kl: float, delta: float = 0.05, *, exact_xi: bool = True) -> float:
    """kl⁺(r̂, (KL + ln(ξ(n)/δ))/n), or with the looser 2√n for ξ(n).

    Examples
    --------
    >>> round(seeger(risk=0.2, n=1000, kl=5), 3)
    0.266
    """
    checks.sample(risk, n, kl, delta)
    return kl_upper(risk, kl_radius(n, kl, delta) if exact_xi else _loose_radius(n, kl, delta))


def mcallester(risk: float, n: int, kl: float, delta: float = 0.05) -> float:
    """r̂ + √((KL + ln(2√n/δ))/2n)."""
    checks.sample(risk, n, kl, delta)
    return min(1.0, risk + math.sqrt(_loose_radius(n, kl, delta) / 2))


def _loose_radius(n: int, kl: float, delta: float) -> float:
    return (kl + math.log(2 * math.sqrt(n)) - math.log(delta)) / n


def catoni(risk: float, n: int, kl: float, delta: float = 0.05, *, c: float, form: str = "exact") -> float:
    """Catoni's bound with the constant c > 0. With z = c·r̂ + (KL + ln(1/δ))/n, the forms are:

    - "exact": (1 − e^−z)/(1 − e^−c);
    - "linear", the paper's Theorem 3: z/(1 − e^−c);
    - "simple", its Equation 9, for c < 2: z/(c(1 − c/2)).

    Examples
    --------
    >>> round(catoni(risk=0.2, n=1000, kl=5, c=0.3), 3)
    0.254
    """
    checks.sample(risk, n, kl, delta)
    checks.positive(c=c)
    z = c * risk + (kl - math.log(delta)) / n
    if form == "simple":
        if c >= 2:
            raise UserError(f"Catoni's simple form needs c < 2, not {c:g}")
        return min(1.0, z / (c * (1 - c / 2)))
    if form not in ("exact", "linear"):
        raise UserError(unknown("form", form, ("exact", "linear", "simple")))
    return min(1.0, (-math.expm1(-z) if form == "exact" else z) / -math.expm1(-c))


def theorem6(loss: float, n: int, kl: float, delta: float = 0.05, *, c: float) -> float:
    """Catoni's linear form, which holds for the posterior's mean of any loss with values in [0, 1]."""
    return catoni(loss, n, kl, delta, c=c, form="linear")


def alquier_f(lambda_: float, n: int) -> float:
    """The exact f(λ, n) of Alquier's bound for the 0-1 loss. It is below Hoeffding's λ²/8n."""
    checks.positive(lambda_=lambda_)
    checks.counts(n=n)
    x = lambda_ / n
    if x < 1e-4:  # the exact form would cancel to nothing, and Hoeffding's is as good here
        return lambda_ * x / 8
    return n * (g(x) - 1 - math.log(g(x)))


def alquier(risk: float, n: int, kl: float, delta: float = 0.05, *, lambda_: float) -> float:
    """r̂ + (KL + ln(1/δ) + f(λ, n))/λ."""
    checks.sample(risk, n, kl, delta)
    return min(1.0, risk + (kl - math.log(delta) + alquier_f(lambda_, n)) / lambda_)


def best_on_grid(
    bound: Callable[[Constant, float], float], constants: Sequence[Constant], delta: float = 0.05
) -> float:
    """The least of `bound(constant, δ/G)` over G constants that were fixed in advance."""
    return min(bound(constant, delta / len(constants)) for constant in constants)


def disagreement_interval(disagreement: float, n: int, kl: float, delta: float = 0.05) -> tuple[float, float]:
    """Limits on the true disagreement, both for one δ."""
    checks.disagreements(disagreement=disagreement)
    low, high = joint_error_interval(disagreement, n, kl, delta)
    return low, min(high, 0.5)


def joint_error_interval(joint_error: float, n: int, kl: float, delta: float = 0.05) -> tuple[float, float]:
    """Limits on the true joint error, both for one δ."""
    checks.within(0, 1, joint_error=joint_error)
    checks.confidence(kl, delta, n=n)
    radius = kl_radius(n, 2 * kl, delta)
    return kl_lower(joint_error, radius), kl_upper(joint_error, radius)


def factor_two(risk: float, n: int, kl: float, delta: float = 0.05) -> float:
    """The vote's risk is at most twice Seeger's bound on the Gibbs risk."""
    return min(1.0, 2 * seeger(risk, n, kl, delta))


def c_bound_1(risk: float, disagreement: float, n: int, kl: float, delta: float = 0.05) -> float:
    """The C-bound of an upper limit on the Gibbs risk and a lower limit on the disagreement, at δ/2 each."""
    checks.compatible(risk, disagreement)
    return semi_supervised(risk, disagreement, n, n, kl, delta)


def semi_supervised(risk: float, disagreement: float, n: int, n_all: int, kl: float, delta: float = 0.05) -> float:
    """C-bound 1, with the disagreement measured on all `n_all` examples, labelled or not."""
    checks.confidence(kl, delta, n=n, n_all=n_all)
    checks.within(n, math.inf, n_all=n_all)
    lowest, _ = disagreement_interval(disagreement, n_all, kl, delta / 2)
    return c_bound_of_limits(seeger(risk, n, kl, delta / 2), lowest)


def sum_bound(risk: float, disagreement: float, n: int, n_all: int, kl: float, delta: float = 0.05) -> float:
    """The vote's risk is at most r⁺ + min(r⁺, d⁺), at δ/2 each, since [W ≥ ½] ≤ W + 2W(1 − W).

    It is pacda's own, for voters that mostly agree. The disagreement is measured on `n_all` examples, labelled or not.
    """
    highest = seeger(risk, n, kl, delta / 2)
    return min(1.0, highest + min(highest, disagreement_interval(disagreement, n_all, kl, delta / 2)[1]))


def c_bound_2(risk: float, disagreement: float, n: int, kl: float, delta: float = 0.05) -> float:
    """The highest C-bound over one confidence region for the disagreement and the joint error together.

    Examples
    --------
    >>> round(c_bound_2(risk=0.2, disagreement=0.3, n=1000, kl=5), 3)
    0.412
    """
    checks.compatible(risk, disagreement)
    checks.confidence(kl, delta, n=n)
    d_hat, e_hat = disagreement, max(0.0, risk - disagreement / 2)
    radius = kl_radius(n, 2 * kl, delta * xi(n) / (xi(n) + n))
    half = (1 - d_hat) / 2
    if risk >= 0.5 or rel_entr(e_hat, half) + rel_entr(1 - d_hat - e_hat, half) <= radius:
        return 1.0  # the region reaches a Gibbs risk of ½

    def bound_at(d: float) -> float:
        """The C-bound at the highest joint error that the region allows with this disagreement."""
        e = (1 - d) * kl_upper(e_hat / (1 - d_hat), max(0.0, radius - binary_kl(d_hat, d)) / (1 - d_hat))
        return 1 - (1 - 2 * e - d) ** 2 / (1 - 2 * d)

    ends = kl_lower(d_hat, radius), min(kl_upper(d_hat, radius), 0.5 - 1e-12)
    peak = minimize_scalar(lambda d: -bound_at(d), bounds=ends, options={"xatol": 1e-12})  # it is concave
    return float(min(1.0, max(0.0, -peak.fun, *map(bound_at, ends))))
