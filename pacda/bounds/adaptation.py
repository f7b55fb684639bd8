"""Bounds on the target's risk, numbered as in the paper.

`lambda_rho`, `beta` and `eta` cannot be estimated without target labels, so they have no defaults: the caller
assumes them, and each result is conditional on that. Theorems 4 and 5 take true values. The functions with
a `delta` take sample means, and hold with probability at least 1 − δ.
"""

import math
from typing import Any, NamedTuple

from scipy.optimize import brentq

from pacda.bounds import checks
from pacda.bounds.divergences import g
from pacda.bounds.empirical import c_bound_of_limits
from pacda.bounds.induction import disagreement_interval, joint_error_interval, theorem6
from pacda.core.errors import UserError


def theorem4(source_risk: float, domain_disagreement: float, *, lambda_rho: float) -> float:
    """r_T ≤ r_S + dis/2 + λ_ρ."""
    checks.within(0, 1, source_risk=source_risk, lambda_rho=lambda_rho)
    checks.disagreements(domain_disagreement=domain_disagreement)
    return min(1.0, source_risk + domain_disagreement / 2 + lambda_rho)


def theorem5(
    target_disagreement: float, source_joint_error: float, *, beta: float, eta: float, q: float = math.inf
) -> float:
    """r_T ≤ d_T/2 + β_q·e_S^(1 − 1/q) + η. The paper allows q > 0, but Hölder's inequality needs q ≥ 1."""
    checks.disagreements(target_disagreement=target_disagreement)
    return min(1.0, target_disagreement / 2 + _target_joint_error(source_joint_error, beta, eta, q))


def _target_joint_error(source_joint_error: float, beta: float, eta: float, q: float) -> float:
    checks.within(0, 1, source_joint_error=source_joint_error)
    checks.within(1, math.inf, q=q)
    check_shift(beta, eta)
    return math.inf if beta == math.inf else beta * source_joint_error ** (1 - 1 / q) + eta


def check_shift(beta: float, eta: float) -> None:
    """Check that some pair of domains could have this β and this η."""
    checks.within(0, 1, eta=eta)
    checks.within(0, math.inf, beta=beta)
    if beta + eta < 1 - checks.ROUNDING:
        raise UserError(f"beta = {beta:g} is impossible with eta = {eta:g}: the target's mass is 1, so beta + eta ≥ 1")


def corollary2(source_risk: float, domain_disagreement: float, *, lambda_rho: float) -> float:
    """The risk of sign(w·x) on the target is at most twice Theorem 4."""
    return min(1.0, 2 * theorem4(source_risk, domain_disagreement, lambda_rho=lambda_rho))


def corollary3(target_disagreement: float, source_joint_error: float, *, beta: float, eta: float) -> float:
    """The risk of sign(w·x) on the target is at most twice Theorem 5, at q = ∞."""
    return min(1.0, 2 * theorem5(target_disagreement, source_joint_error, beta=beta, eta=eta))


def corollary1_disagreement(disagreement: float, n: int, kl: float, delta: float = 0.05, *, c: float) -> float:
    """d ≤ g(c)·(d̂ + (2KL + ln(1/δ))/(n·c))."""
    checks.disagreements(disagreement=disagreement)
    return theorem6(disagreement, n, 2 * kl, delta, c=c)


def corollary1_joint_error(joint_error: float, n: int, kl: float, delta: float = 0.05, *, b: float) -> float:
    """e ≤ g(b)·(ê + (2KL + ln(1/δ))/(n·b))."""
    checks.positive(b=b)
    return theorem6(joint_error, n, 2 * kl, delta, c=b)


def corollary1_domain_disagreement(
    domain_disagreement: float, m: int, kl: float, delta: float = 0.05, *, a: float
) -> float:
    """dis ≤ g(2a)·(|d̂_S − d̂_T| + (2KL + ln(2/δ))/(m·a) + 1) − 1, where m is the smaller sample's size."""
    checks.disagreements(domain_disagreement=domain_disagreement)
    checks.confidence(kl, delta, m=m)
    checks.positive(a=a)
    return min(1.0, g(2 * a) * (domain_disagreement + (2 * kl + math.log(2 / delta)) / (m * a) + 1) - 1)


def theorem7(
    source_risk: float,
    domain_disagreement: float,
    m_source: int,
    m_target: int,
    kl: float,
    delta: float = 0.05,
    *,
    omega: float,
    a: float,
    lambda_rho: float,
    sharp: bool = False,
) -> float:
    """PBDA's bound on the target's Gibbs risk. `sharp` keeps a factor ½ that the paper's proof drops.

    The paper has samples of one size. For others, the disagreements' term uses the smaller.

    Examples
    --------
    >>> round(theorem7(0.1, 0.02, m_source=5000, m_target=5000, kl=5, omega=0.2, a=0.05, lambda_rho=0.05), 3)
    0.245
    """
    theorem4(source_risk, domain_disagreement, lambda_rho=lambda_rho)  # checks its arguments
    checks.confidence(kl, delta, m_source=m_source, m_target=m_target)
    checks.positive(omega=omega, a=a)
    log, m = math.log(3 / delta), min(m_source, m_target)
    risk = g(omega) * (source_risk + (kl + log) / (m_source * omega))
    gap = g(2 * a) * (domain_disagreement / 2 + (kl + (log / 2 if sharp else log)) / (m * a) + 0.5) - 0.5
    return min(1.0, risk + gap + lambda_rho)


def theorem8(
    target_disagreement: float,
    source_joint_error: float,
    m_source: int,
    m_target: int,
    kl: float,
    delta: float = 0.05,
    *,
    b: float,
    c: float,
    beta: float,
    eta: float,
    sharp: bool = False,
) -> float:
    """DALC's bound on the target's Gibbs risk, with β = β_∞. `sharp` keeps a factor ½ that the paper's proof drops.

    Examples
    --------
    >>> round(theorem8(0.1, 0.02, m_source=5000, m_target=5000, kl=5, b=0.5, c=0.5, beta=2, eta=0), 3)
    0.135
    """
    theorem5(target_disagreement, source_joint_error, beta=beta, eta=eta)  # checks its arguments
    checks.confidence(kl, delta, m_source=m_source, m_target=m_target)
    checks.positive(b=b, c=c)
    complexity = 2 * kl + math.log(2 / delta)
    disagreement = g(c) * (target_disagreement / 2 + complexity / (m_target * c) / (2 if sharp else 1))
    joint_error = g(b) * (source_joint_error + complexity / (m_source * b))
    return min(1.0, disagreement + (beta * joint_error if beta else 0.0) + eta)


def corollary4(
    source_risk: float,
    domain_disagreement: float,
    m_source: int,
    m_target: int,
    squared_norm: float,
    delta: float = 0.05,
    **constants: Any,
) -> float:
    """The risk of sign(w·x) on the target: twice Theorem 7, with its constants and KL = ½‖w‖² (misprinted as ‖w‖²)."""
    gibbs = theorem7(source_risk, domain_disagreement, m_source, m_target, squared_norm / 2, delta, **constants)
    return min(1.0, 2 * gibbs)


def corollary5(
    target_disagreement: float,
    source_joint_error: float,
    m_source: int,
    m_target: int,
    squared_norm: float,
    delta: float = 0.05,
    **constants: Any,
) -> float:
    """The risk of sign(w·x) on the target: twice Theorem 8, with its constants and KL = ½‖w‖²."""
    gibbs = theorem8(target_disagreement, source_joint_error, m_source, m_target, squared_norm / 2, delta, **constants)
    return min(1.0, 2 * gibbs)


class TargetLimits(NamedTuple):
    """Limits on the target's disagreement and joint error, and the bounds that follow. They all share one δ.

    These forms are pacda's own, and are derived in docs/bounds.md.
    """

    lowest_disagreement: float
    highest_disagreement: float
    highest_joint_error: float

    @property
    def gibbs_risk(self) -> float:
        """Theorem 5 with kl limits, which leaves no constant to choose."""
        return min(1.0, self.highest_disagreement / 2 + self.highest_joint_error)

    @property
    def factor_two(self) -> float:
        """The vote's risk is at most twice the Gibbs risk."""
        return min(1.0, 2 * self.gibbs_risk)

    @property
    def c_bound(self) -> float:
        """The vote's risk is at most C(r⁺, d⁻)."""
        return c_bound_of_limits(self.gibbs_risk, self.lowest_disagreement)

    @property
    def joint_c_bound(self) -> float:
        """The highest C(d/2 + e⁺, d) over the limits of d. It is tighter, since d cannot be at both ends at once."""
        if self.gibbs_risk >= 0.5:
            return min(1.0, 4 * self.highest_joint_error)
        d = min(max(2 * self.highest_joint_error, self.lowest_disagreement), self.highest_disagreement)
        return c_bound_of_limits(d / 2 + self.highest_joint_error, d)


def target_limits(
    target_disagreement: float,
    source_joint_error: float,
    m_source: int,
    m_target: int,
    kl: float,
    delta: float = 0.05,
    *,
    beta: float,
    eta: float,
    q: float = math.inf,
) -> TargetLimits:
    """Confidence limits at δ/2 for the target's disagreement (two-sided), and at δ/2 for the source's joint error.

    Examples
    --------
    >>> round(target_limits(0.1, 0.02, m_source=5000, m_target=5000, kl=5, beta=2, eta=0).gibbs_risk, 3)
    0.132
    """
    checks.confidence(kl, delta, m_source=m_source, m_target=m_target)
    _, joint_error = joint_error_interval(source_joint_error, m_source, kl, delta / 2)
    return TargetLimits(
        *disagreement_interval(target_disagreement, m_target, kl, delta / 2),
        min(1.0, _target_joint_error(joint_error, beta, eta, q)),
    )


# The learners' hyperparameters, and the constants of the bound that has the same minimiser. The correspondence takes
# Φ for Φ̃ and ignores λ_ρ. For PBGD3 it is simply Ω = c in Theorem 3. Constants derived from hyperparameters rarely
# give a useful bound: Ω = A = 1 gives a ≈ 3.06, for which Theorem 7 is vacuous. Choose a bound's constants separately.
def pbda_weights(omega: float, a: float) -> tuple[float, float]:
    """PBDA's (Ω, A) for Theorem 7's (ω, a)."""
    checks.positive(omega=omega, a=a)
    kappa = g(omega) / omega + g(2 * a) / a
    return g(omega) / kappa, g(2 * a) / (2 * kappa)


def pbda_constants(Omega: float, A: float) -> tuple[float, float]:
    """Theorem 7's (ω, a) for PBDA's (Ω, A)."""
    checks.positive(Omega=Omega, A=A)
    omega, twice_a = _solve_constants((Omega, Omega), (2 * A, 4 * A))
    return omega, twice_a / 2


def dalc_weights(
    b: float, c: float, m_source: int, m_target: int, *, beta: float, sharp: bool = False
) -> tuple[float, float]:
    """DALC's (B, C) for Theorem 8's (b, c)."""
    checks.positive(b=b, c=c, beta=beta)
    checks.counts(m_source=m_source, m_target=m_target)
    source, target = beta * g(b) / m_source, g(c) / m_target
    kappa = source / b + target / c / (2 if sharp else 1)
    return source / (2 * kappa), target / (4 * kappa)


def dalc_constants(
    B: float, C: float, m_source: int, m_target: int, *, beta: float, sharp: bool = False
) -> tuple[float, float]:
    """Theorem 8's (b, c) for DALC's (B, C)."""
    checks.positive(B=B, C=C, beta=beta)
    checks.counts(m_source=m_source, m_target=m_target)
    return _solve_constants((2 * m_source * B / beta, 2 * B), (4 * m_target * C, (2 if sharp else 4) * C))


def _solve_constants(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    """x and y with g(x) : g(y) = first[0] : second[0], and first[1]/x + second[1]/y = 1."""
    if first[0] > second[0]:
        y, x = _solve_constants(second, first)
        return x, y

    def partner(x: float) -> float:
        level = g(x) * (second[0] / first[0])
        return x if level <= g(x) else brentq(lambda y: g(y) - level, x, level + 1, xtol=1e-300)

    # The partner is at least x, so these ends bracket the root.
    low, high = first[1], math.nextafter(first[1] + second[1], math.inf) * 1.001
    x = brentq(lambda x: first[1] / x + second[1] / partner(x) - 1, low, high, xtol=1e-300)
    return x, partner(x)
