"""The learners' hyperparameters, and the constants of the bound that has the same minimiser.

The correspondence takes Φ for Φ̃ and ignores λ_ρ. For PBGD3 it is simply Ω = c in Theorem 3. Constants
derived from hyperparameters rarely give a useful bound: Ω = A = 1 gives a ≈ 3.06, for which Theorem 7 is vacuous.
Choose a bound's constants separately.
"""

import math

from scipy.optimize import brentq

from pacda.bounds import checks
from pacda.bounds.divergences import g


def pbda_weights(omega: float, a: float) -> tuple[float, float]:
    """PBDA's (Ω, A) for Theorem 7's (ω, a)."""
    checks.positive(omega=omega, a=a)
    kappa = g(omega) / omega + g(2 * a) / a
    return g(omega) / kappa, g(2 * a) / (2 * kappa)


def pbda_constants(Omega: float, A: float) -> tuple[float, float]:
    """Theorem 7's (ω, a) for PBDA's (Ω, A)."""
    checks.positive(Omega=Omega, A=A)
    omega, twice_a = _solve((Omega, Omega), (2 * A, 4 * A))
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
    return _solve((2 * m_source * B / beta, 2 * B), (4 * m_target * C, (2 if sharp else 4) * C))


def _solve(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    """x and y with g(x) : g(y) = first[0] : second[0], and first[1]/x + second[1]/y = 1."""
    if first[0] > second[0]:
        y, x = _solve(second, first)
        return x, y

    def partner(x: float) -> float:
        level = g(x) * (second[0] / first[0])
        return x if level <= g(x) else brentq(lambda y: g(y) - level, x, level + 1, xtol=1e-300)

    # The partner is at least x, so these ends bracket the root.
    low, high = first[1], math.nextafter(first[1] + second[1], math.inf) * 1.001
    x = brentq(lambda x: first[1] / x + second[1] / partner(x) - 1, low, high, xtol=1e-300)
    return x, partner(x)
