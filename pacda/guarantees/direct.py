"""Bounds from labelled rows of the very domain that they are about, which assume nothing about a shift."""

import numpy as np

from pacda.bounds import (
    Quantities,
    binomial,
    c_bound_2,
    c_bound_of_limits,
    factor_two,
    hypergeometric,
    quantities,
    seeger,
    semi_supervised,
    sum_bound,
    transductive,
)
from pacda.bounds.calculator import Bound
from pacda.guarantees.provenance import Usable

ON_FILE = "on the target's rows"
_NOT_CHOSEN = "the model was not picked for doing well on these rows"
_FIXED = "the target's labelled rows were drawn at random, in a number that was fixed before any label was seen"
_FROM_FILE = "those rows were drawn from the given target, and the model was not fitted with their labels"


def _n_wrong(errors: np.ndarray) -> int:
    return round(quantities(errors).vote_risk * len(errors))


def on_source(source: Usable, errors: np.ndarray, delta: float, n_priors: int) -> dict[str, Bound]:
    """`errors` are the values of W on the rows that may be used."""
    (risk, disagreement, *_), n, kl, share = quantities(errors), len(errors), source.kl, delta / n_priors
    vote = _to_quote(source, errors, errors, delta, n_priors) | {
        "factor_two": factor_two(risk, n, kl, share),
        "c_bound": c_bound_2(risk, disagreement, n, kl, share),
    }
    return _named("source", "source {}", seeger(risk, n, kl, share), vote)


def on_domain(known: Usable, target: Usable | None, delta: float, n_priors: int) -> dict[str, Bound]:
    """The target's risks. Its unlabelled rows sharpen the disagreement, as in the semi-supervised C-bound."""
    errors = known.errors[known.unseen]
    (risk, disagreement, *_), n, kl, share = quantities(errors), len(errors), known.kl, delta / n_priors
    wider = max(errors, target.errors[target.unseen] if target and not target.void else errors, key=len)
    vote = _to_quote(known, errors, wider, delta, n_priors) | {
        "factor_two": factor_two(risk, n, kl, share),
        "c_bound": semi_supervised(risk, quantities(wider).disagreement, n, len(wider), kl, share),
        "joint_c_bound": c_bound_2(risk, disagreement, n, kl, share),
    }
    bounds = _named("target", "target {}", seeger(risk, n, kl, share), vote)
    return {name: bound.voided(known.void).assuming(_FIXED) for name, bound in bounds.items()}


def _to_quote(sample: Usable, errors: np.ndarray, wider: np.ndarray, delta: float, n_priors: int) -> dict[str, float]:
    """No search inside the model saw the rows of an exact bound, so that one does not pay for its priors."""
    if sample.is_new:
        return {"error": binomial(_n_wrong(errors), len(errors), delta)}
    measured = quantities(errors).gibbs_risk, quantities(wider).disagreement, len(errors), len(wider)
    return {"sum_bound": sum_bound(*measured, sample.kl, delta / n_priors)}


def on_file(drawn: np.ndarray, pool: np.ndarray, delta: float) -> dict[str, Bound]:
    """From W on some rows of a `pool` that the model may have adapted to. It is its own prior, so the KL is 0."""
    n, N, risk = len(drawn), len(pool), quantities(drawn).gibbs_risk
    highest = transductive(risk, n, N, 0, delta) if n < N else risk
    c_bound = c_bound_of_limits(highest, quantities(pool).disagreement)  # which is known exactly
    vote = {"error": hypergeometric(_n_wrong(drawn), n, N, delta), "factor_two": min(1.0, 2 * highest)}
    bounds = _named("target", f"{{}} {ON_FILE}", highest, vote | {"c_bound": c_bound, "joint_c_bound": c_bound})
    return {name: bound.assuming(_FIXED, _FROM_FILE) for name, bound in bounds.items()}


def _named(domain: str, of: str, gibbs_risk: float, vote: dict[str, float]) -> dict[str, Bound]:
    bounds = {f"{domain}_{name}": Bound(value, of.format("vote risk")) for name, value in vote.items()}
    if "error" in vote:
        bounds[f"{domain}_error"] = bounds[f"{domain}_error"].assuming(_NOT_CHOSEN)
    return {f"{domain}_gibbs_risk": Bound(gibbs_risk, of.format("Gibbs risk")), **bounds}


def neglected_terms(source: Quantities, target: Quantities, beta: float) -> dict[str, float]:
    """What Theorems 7 and 8 leave to assume, as the samples show it. They need e_T ≤ e_S + λ and e_T ≤ β·e_S + η."""
    terms = {"lambda_rho": abs(target.joint_error - source.joint_error)}
    if source.joint_error > 1e-12:
        terms["least_beta"] = target.joint_error / source.joint_error
        terms["least_eta"] = max(0.0, target.joint_error - beta * source.joint_error)
    return terms
