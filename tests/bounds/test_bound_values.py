"""The 52 reference values, which were computed with plain loops and exact binomials."""

import json
import math
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from pacda import bounds as b

CASES = json.loads((Path(__file__).parent / "bound_values.json").read_text())


def quadratic(q, p):
    return 2 * (q - p) ** 2


def both_domains(source_errors, target_errors, kl):
    source, target = b.quantities(source_errors), b.quantities(target_errors)
    dis, lambda_rho = b.domain_disagreement(source, target), b.lambda_rho(source, target)
    return {
        **{f"source_{name}": value for name, value in source._asdict().items()},
        **{f"target_{name}": value for name, value in target._asdict().items()},
        "domain_disagreement": dis,
        "lambda_rho": lambda_rho,
        "kl": kl,
        "source_c_bound": b.c_bound(source.gibbs_risk, source.disagreement),
        "theorem4": b.theorem4(source.gibbs_risk, dis, lambda_rho=lambda_rho),
    }


def linear(i):
    samples = (i.X_source, i.y_source), (i.X_target, i.y_target)
    return both_domains(*(b.gaussian_errors(b.linear_margins(X, i.w), y) for X, y in samples), b.gaussian_kl(i.w))


def rbf(i):
    gram = rbf_kernel(i.X_source + i.X_target, gamma=i.gamma)
    errors = b.gaussian_errors(b.kernel_margins(gram, gram.diagonal(), i.alpha), i.y_source + i.y_target)
    return both_domains(*np.split(errors, [len(i.y_source)]), b.gaussian_kl(i.alpha, gram=gram))


def finite(i):
    samples = (i.votes_source, i.y_source), (i.votes_target, i.y_target)
    return both_domains(*(b.vote_errors(votes, i.rho, y) for votes, y in samples), b.vote_kl(i.rho))


def voters(i):
    pair = b.Domain(i.votes_source, i.y_source), b.Domain(i.votes_target, i.y_target)
    theorems = {theorem.__name__: theorem(*pair, i.voter_index) for theorem in (b.theorem1, b.theorem2)}
    return {"disc": b.discrepancy(*pair), "mu": b.mu(*pair), "nu": b.nu(*pair), **theorems}


def betas(i):
    found = {f"beta_{q}": b.beta_q(i.source_mass, i.target_mass, q) for q in (1, 2, math.inf)}
    return {**found, "mass_outside_source": b.mass_outside(i.source_mass, i.target_mass)}


def forms(bound, *arguments, **constants):
    return {form: bound(*arguments, **constants, sharp=form == "sharp") for form in ("published", "sharp")}


def first_kind(bound, i, complexity):
    return forms(bound, i.r_source, i.dis, i.m, i.m, complexity, i.delta, omega=i.omega, a=i.a, lambda_rho=i.lambda_rho)


def second_kind(bound, i, complexity):
    measured = i.d_target, i.e_source, i.m_source, i.m_target, complexity, i.delta
    return forms(bound, *measured, b=i.b, c=i.c, beta=i.beta, eta=i.eta)


def named(names, values):
    return dict(zip(names.split(), values, strict=True))


# A case is computed by the longest entry that its name starts with.
COMPUTE = {
    "gaussian_linear": linear,
    "gaussian_rbf": rbf,
    "finite_vote": finite,
    "c_bound": lambda i: b.c_bound(i.r, i.d),
    "kl_upper": lambda i: b.kl_upper(i.q, i.eps),
    "kl_lower": lambda i: b.kl_lower(i.q, i.eps),
    "xi": lambda i: b.xi(i.n),
    "log_I_quadratic": lambda i: b.log_moment(quadratic, i.n),
    "alquier_f": lambda i: b.alquier_f(vars(i)["lambda"], i.n),
    "seeger_exact_xi": lambda i: b.seeger(i.r, i.n, i.kl, i.delta),
    "seeger_two_sqrt_n": lambda i: b.seeger(i.r, i.n, i.kl, i.delta, exact_xi=False),
    "mcallester": lambda i: b.mcallester(i.r, i.n, i.kl, i.delta),
    "general_theorem": lambda i: b.general_theorem(quadratic, i.r, i.n, i.kl, i.delta),
    "catoni": lambda i: b.catoni(i.r, i.n, i.kl, i.delta, c=i.c, form=i.name.removeprefix("catoni_")),
    "catoni_exact_best": lambda i: b.best_on_grid(lambda c, d: b.catoni(i.r, i.n, i.kl, d, c=c), i.c_grid, i.delta),
    "alquier": lambda i: b.alquier(i.r, i.n, i.kl, i.delta, lambda_=vars(i)["lambda"]),
    "disagreement_kl": lambda i: named("lower upper", b.disagreement_interval(i.d, i.n, i.kl, i.delta)),
    "joint_error_kl": lambda i: b.joint_error_interval(i.e, i.n, i.kl, i.delta)[1],
    "pac_factor_two": lambda i: b.factor_two(i.r, i.n, i.kl, i.delta),
    "pac_c_bound_1": lambda i: b.c_bound_1(i.r, i.d, i.n, i.kl, i.delta),
    "pac_c_bound_semi": lambda i: b.semi_supervised(i.r, i.d, i.n, i.n_disagreement, i.kl, i.delta),
    "pac_c_bound_2": lambda i: b.c_bound_2(i.r, i.d, i.n, i.kl, i.delta),
    "delta_beta": lambda i: b.delta_beta(i.q, i.p, i.beta),
    "log_T_kl": lambda i: b.log_transductive_moment(i.n, i.N, b.binary_kl),
    "log_T_delta_beta": lambda i: b.log_transductive_moment(i.n, i.N),
    "transductive_kl": lambda i: b.transductive(i.r, i.n, i.N, i.kl, i.delta, divergence=b.binary_kl),
    "transductive_delta": lambda i: b.transductive(i.r, i.n, i.N, i.kl, i.delta, shortcut="shortcut" in i.name),
    "transductive_c_bound": lambda i: b.transductive_c_bound(i.r, i.d_all, i.n, i.N, i.kl, i.delta),
    "theorems_1_and_2": voters,
    "beta_q": betas,
    "theorem5_q2": lambda i: b.theorem5(i.d_target, i.e_source, beta=i.beta, eta=i.eta, q=i.q),
    "corollary1_disagreement": lambda i: b.corollary1_disagreement(i.d, i.n, i.kl, i.delta, c=i.c),
    "corollary1_joint_error": lambda i: b.corollary1_joint_error(i.e, i.n, i.kl, i.delta, b=i.b),
    "corollary1_domain": lambda i: b.corollary1_domain_disagreement(i.dis, i.m, i.kl, i.delta, a=i.a),
    "theorem7": lambda i: first_kind(b.theorem7, i, i.kl),
    "corollary4": lambda i: first_kind(b.corollary4, i, i.w_norm_squared),
    "theorem8": lambda i: second_kind(b.theorem8, i, i.kl),
    "corollary5": lambda i: second_kind(b.corollary5, i, i.w_norm_squared),
    "theorem5_kl_form": lambda i: (
        b.target_limits(
            i.d_target, i.e_source, i.m_source, i.m_target, i.kl, i.delta, beta=i.beta, eta=i.eta
        ).gibbs_risk
    ),
    "pbda_weights": lambda i: named("Omega A", b.pbda_weights(i.omega, i.a)),
    "pbda_constants": lambda i: named("omega a", b.pbda_constants(i.Omega, i.A)),
    "dalc_weights": lambda i: named("B C", b.dalc_weights(i.b, i.c, i.m_source, i.m_target, beta=i.beta)),
}


@pytest.mark.parametrize("number", range(52), ids=[case["name"] for case in CASES])
def test_reference_value(number):
    name, inputs, value, tolerance = CASES[number].values()
    compute = COMPUTE[max((start for start in COMPUTE if name.startswith(start)), key=len)]
    assert compute(SimpleNamespace(name=name, **inputs)) == pytest.approx(value, abs=tolerance, rel=0)
