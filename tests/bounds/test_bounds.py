import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate
from scipy.stats import binom, norm

from pacda import bounds as b
from pacda.bounds import calculator
from pacda.core.errors import UserError


@pytest.mark.parametrize("n", [1, 2, 10**7])
@pytest.mark.parametrize("kl", [0, 3, math.inf])
@pytest.mark.parametrize(("risk", "d"), [(0, 0), (1, 0), (0.5, 0.5), (0.2, 0.32), (0.2, 0)])
def test_edge_values_give_bounds(risk, d, kl, n):
    samples = calculator.TwoSamples(risk, d, d, n, n, kl)
    found = calculator.gibbs_bounds(risk, n, kl, 0.05) | calculator.disagreement_bounds(risk, d, n, kl, 0.05)
    found |= samples.given_lambda(0.05, 0) | samples.given_beta(0.05, 1, 0)
    if n < 100:
        found |= calculator.unlabelled_bounds(risk, n, 3, d, kl, 0.05)
    for name, bound in found.items():
        assert (risk if "Gibbs" in bound.of and "whole" not in bound.of else 0) <= bound.value <= 1, name
        assert bound.vacuous or kl < math.inf or name in ("disagreement", "transductive", "transductive_c_bound")
    if n == 10**7 and kl < math.inf:
        assert found["seeger"].value == pytest.approx(risk, abs=2e-3)
    assert samples.given_beta(0.05, math.inf, 0)["theorem_8"].vacuous


@given(st.floats(0, 1), st.integers(1, 10**5), st.floats(0, 100), st.floats(1e-9, 1))
def test_the_bounds_are_ordered_as_theory_says(risk, n, kl, delta):
    given = risk, n, kl, delta
    assert risk <= b.seeger(*given) <= b.seeger(*given, exact_xi=False) <= b.mcallester(*given) + 1e-12
    exact, linear, simple = (b.catoni(*given, c=0.7, form=form) for form in ("exact", "linear", "simple"))
    assert exact <= linear <= simple
    assert b.seeger(*given) <= b.seeger(risk, n, kl + 1, delta / 2)


@pytest.mark.parametrize("n", [1, 7, 300])
def test_the_general_theorem_gives_the_closed_forms(n):
    def catoni(q, p):
        return -np.log1p(np.expm1(-0.6) * p) - 0.6 * q

    given = 0.2, n, 0.5, 0.1
    assert b.xi(n) == pytest.approx(sum(binom.pmf(k, n, k / n) for k in range(n + 1)))
    assert b.general_theorem(b.binary_kl, *given) == pytest.approx(b.seeger(*given))
    assert b.general_theorem(catoni, *given) == pytest.approx(b.catoni(*given, c=0.6))
    assert b.general_theorem(lambda q, p: 0.9 * (p - q), *given) == pytest.approx(b.alquier(*given, lambda_=0.9 * n))


@pytest.mark.parametrize(("n", "N"), [(1, 2), (3, 50), (170, 200)])
def test_the_convolution_gives_the_plain_sum(n, N):
    plain = b.log_transductive_moment(n, N, lambda q, p: b.delta_beta(q, p, n / N))
    assert b.log_transductive_moment(n, N) == pytest.approx(plain)


def test_the_transductive_bound_takes_a_large_set():
    assert (
        0.2 < b.transductive(0.2, 50_000, 100_000, 5) <= b.transductive(0.2, 50_000, 100_000, 5, shortcut=True) < 0.21
    )


@pytest.mark.parametrize(("risk", "d", "kl"), [(0.2, 0.3, 2), (0.1, 0.18, 1), (0.3, 0.4, 0), (0.05, 0.01, 9)])
def test_c_bound_2_is_the_highest_c_bound_in_its_region(risk, d, kl):
    ds, es = np.meshgrid(np.linspace(1e-6, 0.49, 1500), np.linspace(1e-6, 0.2, 1500))
    e = risk - d / 2
    divergence = d * np.log(d / ds) + e * np.log(e / es) + (1 - d - e) * np.log((1 - d - e) / (1 - ds - es))
    inside = divergence <= (2 * kl + math.log((b.xi(1000) + 1000) / 0.05)) / 1000
    brute_force = (1 - (1 - 2 * es - ds) ** 2 / (1 - 2 * ds))[inside].max()
    assert brute_force <= b.c_bound_2(risk, d, 1000, kl) <= brute_force + 1e-3


@given(st.floats(0, 0.5), st.floats(0, 0.1), st.floats(0, 0.3))
def test_the_joint_c_bound_is_the_highest_over_the_disagreements_limits(low, width, joint_error):
    limits = b.TargetLimits(low, min(low + width, 0.499), joint_error)
    d = np.linspace(low, limits.highest_disagreement, 2001)
    if (
        low < 0.499
        and limits.gibbs_risk < 0.5
        and (top := (1 - (1 - d - 2 * joint_error) ** 2 / (1 - 2 * d)).max()) > 1e-6
    ):
        assert limits.joint_c_bound == pytest.approx(top, abs=1e-6)
        assert limits.joint_c_bound <= limits.c_bound + 1e-12


@given(st.floats(1e-3, 20), st.floats(1e-3, 20), st.booleans())
def test_constants_and_weights_are_inverses(x, y, sharp):
    assert b.pbda_constants(*b.pbda_weights(x, y)) == pytest.approx((x, y), rel=1e-6)
    sizes, options = (1000, 300), {"beta": 2.5, "sharp": sharp}
    assert b.dalc_constants(*b.dalc_weights(x, y, *sizes, **options), *sizes, **options) == pytest.approx(
        (x, y), rel=1e-6
    )


def test_the_gaussians_beta_matches_integration():
    def ratio(x):
        return norm.pdf(x, 0.7, math.sqrt(0.5)) / norm.pdf(x)

    for q in (1, 2, 5):
        integral, _ = integrate.quad(lambda x, q=q: norm.pdf(x) * ratio(x) ** q, -12, 12)
        assert b.gaussian_beta_q([0.7, -0.7], 0.5, q) == pytest.approx(integral ** (2 / q))
    assert b.gaussian_beta_q([0.7], 0.5) == pytest.approx(ratio(np.linspace(-5, 5, 10001)).max())
    assert b.gaussian_beta_q([0, 2], 1) == math.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: b.c_bound_2(0.1, 0.3, 100, 1), r"at most 2r\(1 − r\) = 0.18"),
        (lambda: b.seeger(1.2, 100, 1), "risk must be between 0 and 1"),
        (lambda: b.seeger(math.nan, 100, 1), "risk must be"),
        (lambda: b.seeger(0.1, 0, 1), "n must be a whole number"),
        (lambda: b.mcallester(0.1, 100, -1), "kl must be at least 0"),
        (lambda: b.alquier(0.1, 100, 1, 0, lambda_=1), "delta must be above 0"),
        (lambda: b.catoni(0.1, 100, 1, c=2, form="simple"), "needs c < 2"),
        (lambda: b.general_theorem(b.binary_kl, 0.1, 10**5, 1), "n ≤ 10,000"),
        (lambda: b.general_theorem(lambda q, p: q * np.log(q / p), 0.1, 10, 1), "gave NaN"),
        (lambda: b.transductive(0.1, 100, 100, 1), "must be larger"),
        (lambda: b.transductive(0.1, 10, 100, 1, shortcut=True), "20 ≤ n"),
        (lambda: b.theorem5(0.1, 0.1, beta=1, eta=0, q=0.5), "q must be at least 1"),
        (lambda: b.theorem5(0.1, 0.1, beta=0.5, eta=0), "beta . eta ≥ 1"),
        (lambda: b.vote_errors([[1, 0]], [0.5, 0.5]), "votes must be"),
        (lambda: b.vote_kl([0.5, 0.6]), "sum to 1"),
    ],
)
def test_impossible_inputs_are_named(call, message):
    with pytest.raises(UserError, match=message):
        call()


def test_the_calculator_gives_every_bound_that_applies(pacda):
    def bounds(*more):
        return json.loads(pacda("bound", "--n", "1e3", "--risk", 0.2, "--kl", 5, "--format", "json", *more).stdout)[
            "bounds"
        ]

    assert bounds()["seeger"] == pytest.approx(0.265542481609)
    assert bounds()["mcallester"] == pytest.approx(0.277919051244)
    assert "c_bound_1" not in bounds()
    assert bounds("--c", 0.3)["catoni"] == pytest.approx(0.253627162446)
    assert bounds()["catoni"] == min(b.catoni(0.2, 1000, 5, 0.05 / 12, c=c) for c in calculator.CONSTANTS)
    assert bounds("--disagreement", 0.3)["c_bound_1"] == pytest.approx(0.614405045553)
    assert bounds("--n-unlabelled", 2000, "--pooled-disagreement", 0.3)["semi_supervised"] == pytest.approx(
        0.565012840338
    )
    target = bounds("--disagreement", 0.3, "--n-target", 2000, "--target-disagreement", 0.2, "--beta", 1.5)
    assert target["target_gibbs_risk"] == pytest.approx(
        b.target_limits(0.2, 0.05, 1000, 2000, 5, beta=1.5, eta=0).gibbs_risk
    )


def test_the_calculator_speaks_plainly(pacda):
    assert "vacuous" in pacda("bound", "--n", 10, "--risk", 0.4, "--kl", 50).stdout
    common = "bound", "--n", 100, "--risk", 0.1, "--kl", 1
    assert "impossible" in pacda(*common, "--disagreement", 0.3, status=2).stderr
    assert "--beta needs --n-target" in pacda(*common, "--beta", 2, status=2).stderr
