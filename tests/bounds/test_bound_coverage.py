"""Simulations on finite domains, where every true risk is a sum."""

from functools import cache

import numpy as np
import pytest
from scipy.special import softmax

from pacda import bounds as b
from pacda.bounds.calculator import TwoSamples, gibbs_bounds

DELTA, DRAWS, N = 0.1, 50, 400


def learner(random):
    """A posterior over 30 noisy voters, on 50 points. The bounds say something here."""
    y = random.choice([-1, 1], 50)
    votes = np.where(random.random((50, 30)) < random.uniform(0.01, 0.3, 30), -y[:, None], y[:, None])

    def fit(labelled, unlabelled):
        rho = softmax(-25 * (votes[labelled] != y[labelled, None]).mean(axis=0))
        return b.vote_errors(votes, rho, y), b.vote_kl(rho)

    return 50, fit


def memoriser(random):
    """Labels are noise, and the voters are all functions on 20,000 points. It is sure only of what it has seen."""

    def fit(labelled, unlabelled):
        errors = np.full(20_000, 0.5)
        errors[unlabelled] = random.choice([0.001, 0.999], len(unlabelled))  # sure, but only guessing
        errors[labelled] = 0.001
        return errors, np.count_nonzero(errors != 0.5) * b.binary_kl(0.001, 0.5)

    return 20_000, fit


@cache
def failures(scenario, with_kl):
    """For each bound, the share of draws on which it failed, and its mean value."""
    random = np.random.default_rng(0)
    size, fit = scenario(random)
    masses = random.uniform(0.8, 1.2, size)
    masses /= masses.sum()
    beta, found = b.beta_q(np.full(size, 1 / size), masses), {}
    for _ in range(DRAWS):
        pool = random.integers(size, size=3 * N)
        labelled, in_target = pool[:N], random.choice(size, N, p=masses)
        W, kl = fit(labelled, in_target)
        common = N, kl * with_kl, DELTA
        (r, d, e, _), S, T = b.quantities(W[labelled]), b.quantities(W), b.quantities(W, masses)
        whole, d_T, lambda_rho = b.quantities(W[pool]), b.disagreement(W[in_target]), b.lambda_rho(S, T)
        pooled, shift = (N, 3 * N, *common[1:]), {"beta": beta, "eta": 0}
        first, second = (r, abs(d - d_T), N, *common), (d_T, e, N, *common)
        limits, samples = b.target_limits(*second, **shift), TwoSamples(r, d, d_T, N, N, common[1])
        norm = 2 * common[1], DELTA
        pairs = {
            **{
                f"best {name}": (bound.value, S.gibbs_risk)
                for name, bound in gibbs_bounds(r, *common).items()
                if name != "factor_two"
            },
            "catoni linear": (b.catoni(r, *common, c=0.5, form="linear"), S.gibbs_risk),
            "catoni simple": (b.catoni(r, *common, c=0.5, form="simple"), S.gibbs_risk),
            "disagreement": (b.disagreement_interval(d, *common)[1], S.disagreement),
            "joint error": (b.joint_error_interval(e, *common)[1], S.joint_error),
            "factor two": (b.factor_two(r, *common), S.vote_risk),
            "c-bound 1": (b.c_bound_1(r, d, *common), S.vote_risk),
            "c-bound 2": (b.c_bound_2(r, d, *common), S.vote_risk),
            "semi-supervised": (b.semi_supervised(r, whole.disagreement, *pooled), S.vote_risk),
            "transductive": (b.transductive(r, *pooled), whole.gibbs_risk),
            "transductive kl": (b.transductive(r, *pooled, divergence=b.binary_kl), whole.gibbs_risk),
            "transductive shortcut": (b.transductive(r, *pooled, shortcut=True), whole.gibbs_risk),
            "transductive rest": (b.transductive_unlabelled(r, *pooled), W[pool[N:]].mean()),
            "transductive c-bound": (b.transductive_c_bound(r, whole.disagreement, *pooled), whole.vote_risk),
            "corollary 1 d": (b.corollary1_disagreement(d_T, *common, c=0.5), T.disagreement),
            "corollary 1 e": (b.corollary1_joint_error(e, *common, b=0.5), S.joint_error),
            "theorem 7": (b.theorem7(*first, omega=0.5, a=0.1, lambda_rho=lambda_rho, sharp=True), T.gibbs_risk),
            "theorem 8": (b.theorem8(*second, b=0.5, c=0.5, **shift, sharp=True), T.gibbs_risk),
            "best theorem 7": (samples.given_lambda(DELTA, lambda_rho)["theorem_7"].value, T.gibbs_risk),
            "best theorem 8": (samples.given_beta(DELTA, beta, 0)["theorem_8"].value, T.gibbs_risk),
            "corollary 4": (b.corollary4(*first[:4], *norm, omega=0.5, a=0.1, lambda_rho=lambda_rho), T.vote_risk),
            "corollary 5": (b.corollary5(*second[:4], *norm, b=0.5, c=0.5, **shift), T.vote_risk),
            "theorem 5 kl": (limits.gibbs_risk, T.gibbs_risk),
            "target c-bound": (limits.c_bound, T.vote_risk),
            "target joint c-bound": (limits.joint_c_bound, T.vote_risk),
        }
        # A posterior that ignores the target is sure of one sample only, which tests the bound on their gap.
        W, kl = fit(labelled, [])
        gap = abs(b.disagreement(W[labelled]) - b.disagreement(W[in_target]))
        true_gap = b.domain_disagreement(b.quantities(W), b.quantities(W, masses))
        pairs["corollary 1 dis"] = b.corollary1_domain_disagreement(gap, N, kl * with_kl, DELTA, a=0.1), true_gap
        for name, (bound, truth) in pairs.items():
            found.setdefault(name, []).append((bound < truth, bound))
    return {name: np.mean(draws, axis=0) for name, draws in found.items()}


@pytest.mark.parametrize("scenario", [learner, memoriser])
@pytest.mark.slow
def test_no_bound_fails_more_often_than_delta(scenario):
    assert {name for name, (share, _) in failures(scenario, True).items() if share > DELTA} == set()


@pytest.mark.slow
def test_the_bounds_do_not_pass_by_being_vacuous():
    assert {name for name, (_, mean) in failures(learner, True).items() if mean > 0.8} == set()


@pytest.mark.slow
def test_the_simulation_catches_a_dropped_kl():
    survivors = {name for name, (share, _) in failures(memoriser, False).items() if share <= DELTA}
    # The true gap between these two domains is about 0, so no upper bound on it can fail.
    assert survivors == {"corollary 1 dis"}


@pytest.mark.parametrize("seed", range(30))
def test_theorems_1_2_4_and_5_by_brute_force(seed):
    random = np.random.default_rng(seed)
    y, votes = random.choice([-1, 1], 6), random.choice([-1, 1], (6, 4))
    S, T = random.dirichlet(np.ones(6), 2)
    S[0] *= seed % 2  # half of the targets reach outside the source
    S /= S.sum()
    for voter in range(4):
        truth = sum(T[i] for i in range(6) if votes[i, voter] != y[i])
        for theorem in (b.theorem1, b.theorem2):
            assert truth <= theorem(b.Domain(votes, y, S), b.Domain(votes, y, T), voter) + 1e-12

    rho = random.dirichlet(np.ones(4))
    truth = sum(T[i] * rho[j] for i in range(6) for j in range(4) if votes[i, j] != y[i])
    apart = sum(
        T[i] * rho[j] * rho[k] for i in range(6) for j in range(4) for k in range(4) if votes[i, j] != votes[i, k]
    )
    source, target = (b.quantities(b.vote_errors(votes, rho, y), masses) for masses in (S, T))
    assert (target.gibbs_risk, target.disagreement) == pytest.approx((truth, apart))
    first, second = (source.gibbs_risk, b.domain_disagreement(source, target)), (apart, source.joint_error)
    lambda_rho, eta = b.lambda_rho(source, target), b.mass_outside(S, T)
    assert truth <= b.theorem4(*first, lambda_rho=lambda_rho) + 1e-12
    assert all(truth <= b.theorem5(*second, beta=b.beta_q(S, T, q), eta=eta, q=q) + 1e-12 for q in (1, 2, 7, np.inf))
    assert target.vote_risk <= b.corollary2(*first, lambda_rho=lambda_rho) + 1e-12
    assert target.vote_risk <= b.corollary3(*second, beta=b.beta_q(S, T), eta=eta) + 1e-12
    assert b.theorem5(apart, target.joint_error, beta=1, eta=0) == pytest.approx(truth)
