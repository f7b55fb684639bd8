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
from pacda.bounds.divergences import (
    binary_kl,
    delta_beta,
    general_theorem,
    kl_lower,
    kl_upper,
    log_moment,
    log_transductive_moment,
    transductive,
    transductive_c_bound,
    transductive_unlabelled,
    xi,
)
from pacda.bounds.empirical import (
    Domain,
    Quantities,
    beta_q,
    c_bound,
    c_bound_of_limits,
    disagreement,
    discrepancy,
    domain_disagreement,
    gaussian_beta_q,
    gaussian_errors,
    gaussian_kl,
    kernel_margins,
    lambda_rho,
    linear_margins,
    mass_outside,
    mu,
    nu,
    quantities,
    theorem1,
    theorem2,
    vote_errors,
    vote_kl,
)
from pacda.bounds.ensembles import ensemble_votes
from pacda.bounds.exact import binomial, hypergeometric
from pacda.bounds.induction import (
    alquier,
    alquier_f,
    best_on_grid,
    c_bound_1,
    c_bound_2,
    catoni,
    disagreement_interval,
    factor_two,
    joint_error_interval,
    mcallester,
    seeger,
    semi_supervised,
    sum_bound,
    theorem6,
)

__all__ = [name for name, value in list(globals().items()) if callable(value)]
