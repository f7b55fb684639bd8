"""Bounds on the disagreement, the joint error and the majority vote's risk, from i.i.d. examples.

Disagreement and joint error are Gibbs risks of pairs of voters, so their bounds have 2·KL in place of KL.
"""

from scipy.optimize import minimize_scalar
from scipy.special import rel_entr

from pacda.bounds import checks
from pacda.bounds.divergences import binary_kl, kl_lower, kl_radius, kl_upper, xi
from pacda.bounds.empirical import c_bound
from pacda.bounds.gibbs import seeger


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


def c_bound_of_limits(highest_risk: float, lowest_disagreement: float) -> float:
    """C(r⁺, d⁻). If no posterior could meet both limits, one of them is wrong, and this gives 2r⁺."""
    if lowest_disagreement > 2 * highest_risk * (1 - highest_risk):
        return min(1.0, 2 * highest_risk)
    return c_bound(highest_risk, lowest_disagreement)


def c_bound_1(risk: float, disagreement: float, n: int, kl: float, delta: float = 0.05) -> float:
    """The C-bound of an upper limit on the Gibbs risk and a lower limit on the disagreement, at δ/2 each."""
    checks.compatible(risk, disagreement)
    return semi_supervised(risk, disagreement, n, n, kl, delta)


def semi_supervised(risk: float, disagreement: float, n: int, n_all: int, kl: float, delta: float = 0.05) -> float:
    """C-bound 1, with the disagreement measured on all `n_all` examples, labelled or not."""
    checks.confidence(kl, delta, n=n, n_all=n_all)
    checks.within(n, float("inf"), n_all=n_all)
    lowest, _ = disagreement_interval(disagreement, n_all, kl, delta / 2)
    return c_bound_of_limits(seeger(risk, n, kl, delta / 2), lowest)


def sum_bound(risk: float, disagreement: float, n: int, n_all: int, kl: float, delta: float = 0.05) -> float:
    """The vote's risk is at most r⁺ + min(r⁺, d⁺), at δ/2 each, since [W ≥ ½] ≤ W + 2W(1 − W).

    It is pacda's own, for voters that mostly agree. The disagreement is measured on `n_all` examples, labelled or not.
    """
    highest = seeger(risk, n, kl, delta / 2)
    return min(1.0, highest + min(highest, disagreement_interval(disagreement, n_all, kl, delta / 2)[1]))


def c_bound_2(risk: float, disagreement: float, n: int, kl: float, delta: float = 0.05) -> float:
    """The highest C-bound over one confidence region for the disagreement and the joint error together."""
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
