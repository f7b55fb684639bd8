"""PAC-Bayesian quantities and bounds, as pure functions. docs/bounds.md says which to use."""

# ruff: noqa: F401

from pacda.bounds.adaptation import (
    TargetLimits,
    corollary1_disagreement,
    corollary1_domain_disagreement,
    corollary1_joint_error,
    corollary2,
    corollary3,
    corollary4,
    corollary5,
    dalc_constants,
    dalc_weights,
    pbda_constants,
    pbda_weights,
    target_limits,
    theorem4,
    theorem5,
    theorem7,
    theorem8,
)
from pacda.bounds.distances import (
    Domain,
    beta_q,
    discrepancy,
    gaussian_beta_q,
    mass_outside,
    mu,
    nu,
    theorem1,
    theorem2,
)
from pacda.bounds.divergences import binary_kl, kl_lower, kl_upper, xi
from pacda.bounds.empirical import (
    Quantities,
    c_bound,
    disagreement,
    domain_disagreement,
    gaussian_errors,
    gaussian_kl,
    kernel_margins,
    lambda_rho,
    linear_margins,
    quantities,
    vote_errors,
    vote_kl,
)
from pacda.bounds.ensembles import ensemble_votes
from pacda.bounds.exact import binomial, hypergeometric
from pacda.bounds.gibbs import (
    alquier,
    alquier_f,
    best_on_grid,
    catoni,
    general_theorem,
    log_moment,
    mcallester,
    seeger,
    theorem6,
)
from pacda.bounds.transduction import (
    delta_beta,
    log_transductive_moment,
    transductive,
    transductive_c_bound,
    transductive_unlabelled,
)
from pacda.bounds.votes import (
    c_bound_1,
    c_bound_2,
    c_bound_of_limits,
    disagreement_interval,
    factor_two,
    joint_error_interval,
    semi_supervised,
    sum_bound,
)

__all__ = [name for name, value in list(globals().items()) if callable(value)]
