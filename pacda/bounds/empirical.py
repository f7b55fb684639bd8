"""Empirical quantities of a posterior, and distances between domains.

Every quantity of a posterior follows from W, the chance that a voter drawn from it errs on a row. The discrepancy
gives the paper's Theorems 1 and 2, which bound one voter of a finite set and need the target's labels. The paper's
own distance, β_q = (E_S[(T/S)^q])^(1/q), can be computed where the densities are known.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logsumexp, ndtr, rel_entr

from pacda.bounds import checks
from pacda.core.errors import UserError
from pacda.core.types import Matrix, Rows


class Quantities(NamedTuple):
    """Means over a sample or a domain. They satisfy gibbs_risk = disagreement/2 + joint_error."""

    gibbs_risk: float
    disagreement: float
    joint_error: float
    vote_risk: float


def quantities(errors: ArrayLike, masses: ArrayLike | None = None) -> Quantities:
    """The means of W, 2W(1 − W), W² and [W ≥ ½], weighted by `masses` if given. A tie counts as an error.

    Examples
    --------
    >>> quantities([0.0, 0.0, 0.5, 1.0])
    Quantities(gibbs_risk=0.375, disagreement=0.125, joint_error=0.3125, vote_risk=0.5)
    """
    W = np.asarray(errors, dtype=float)
    if W.ndim != 1 or not len(W) or not ((W >= 0) & (W <= 1)).all():
        raise UserError("errors must be a list of at least one probability")
    weights = None if masses is None else np.asarray(masses)
    terms = (W, 2 * W * (1 - W), W * W, W >= 0.5 - 1e-12)
    gibbs_risk, disagreement, joint_error, vote_risk = (min(1.0, np.average(term, weights=weights)) for term in terms)
    return Quantities(*map(float, (gibbs_risk, min(disagreement, 0.5), joint_error, vote_risk)))


def disagreement(errors: ArrayLike) -> float:
    """The expected disagreement d of two voters. It does not depend on the labels used for `errors`."""
    return quantities(errors).disagreement


def domain_disagreement(source: Quantities, target: Quantities) -> float:
    """The domain disagreement, dis = |d_S − d_T|."""
    return abs(source.disagreement - target.disagreement)


def lambda_rho(source: Quantities, target: Quantities) -> float:
    """λ_ρ = |e_T − e_S|. It needs target labels."""
    return abs(target.joint_error - source.joint_error)


def gaussian_errors(margins: ArrayLike, y: ArrayLike = 1) -> np.ndarray:
    """W = Φ(y·t) under the posterior N(w, I), from normalised margins t and ±1 labels.

    Examples
    --------
    >>> gaussian_errors(linear_margins([[3, 4], [1, 0]], w=[1, 1]), y=[1, -1]).round(3).tolist()
    [0.081, 0.841]
    """
    return ndtr(-_signs(y, "labels") * np.asarray(margins, dtype=float))


def linear_margins(X: Rows, w: ArrayLike) -> np.ndarray:
    """t = w·x/‖x‖, and 0 for an empty row."""
    rows = sparse.csr_array(X, dtype=float) if sparse.issparse(X) else np.asarray(X, dtype=float)
    return _normalised(rows @ np.ravel(w), (rows * rows).sum(axis=1))


def kernel_margins(gram: ArrayLike, diagonal: ArrayLike, alpha: ArrayLike) -> np.ndarray:
    """t = Σ_j α_j·k(x_j, x)/√k(x, x). `gram` has a row per x and a column per x_j, and `diagonal` is k(x, x)."""
    return _normalised(np.asarray(gram) @ np.ravel(alpha), np.asarray(diagonal, dtype=float))


def _normalised(outputs: np.ndarray, squared_norms: np.ndarray) -> np.ndarray:
    return np.divide(outputs, np.sqrt(squared_norms), out=np.zeros(len(outputs)), where=squared_norms > 0)


def gaussian_kl(w: ArrayLike, prior: ArrayLike = 0.0, gram: ArrayLike | None = None) -> float:
    """KL(N(w, I) ‖ N(prior, I)) = ½‖w − prior‖². With `gram`, both are dual coefficients, and it is ½αᵀKα."""
    shift = np.ravel(w) - np.ravel(prior)
    return max(0.0, float(shift @ (shift if gram is None else np.asarray(gram) @ shift)) / 2)


def vote_errors(votes: ArrayLike, rho: ArrayLike, y: ArrayLike = 1) -> np.ndarray:
    """W = (1 − y·Σ_j ρ_j·h_j(x))/2, from ±1 `votes` with a row per example and a column per voter."""
    return np.clip((1 - _signs(y, "labels") * (_signs(votes, "votes") @ _distribution(rho, "rho"))) / 2, 0, 1)


def vote_kl(rho: ArrayLike, prior: ArrayLike | None = None) -> float:
    """Σ_j ρ_j·ln(ρ_j/π_j), for a uniform prior unless one is given."""
    rho = _distribution(rho, "rho")
    return max(0.0, float(rel_entr(rho, 1 / len(rho) if prior is None else _distribution(prior, "prior")).sum()))


def ensemble_votes(model: Any, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The votes on X of a two-class AdaBoost, bagging or forest, with +1 for `classes_[1]`, and its members' weights ρ.

    Bagging and forests predict by averaging probabilities. The vote here is of the members' labels, which is the
    same when each member is sure, as fully grown trees are.
    """
    # Gradient boosting and stacking are not votes, and can be told by having no `estimator_`.
    is_vote = hasattr(model, "estimator_") and hasattr(model, "estimators_")
    if not is_vote or len(getattr(model, "classes_", ())) != 2:
        raise UserError("expected a fitted AdaBoost, bagging or forest classifier with two classes")
    model.predict(X[:1])  # checks the columns and their names
    X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    members, boosted = model.estimators_, hasattr(model, "estimator_weights_")
    features = getattr(model, "estimators_features_", [slice(None)] * len(members))
    positive = model.classes_[1] if boosted else 1  # the others fit their members on class numbers
    votes = [member.predict(X[:, used]) == positive for member, used in zip(members, features, strict=True)]
    weights = model.estimator_weights_[: len(members)] if boosted else np.ones(len(members))
    return np.where(np.transpose(votes), 1, -1), weights / weights.sum()


def c_bound(risk: float, disagreement: float) -> float:
    """The vote's risk is at most 1 − (1 − 2r)²/(1 − 2d) if the Gibbs risk r is below ½.

    Examples
    --------
    >>> round(c_bound(risk=0.2, disagreement=0.3), 3)
    0.1
    """
    checks.compatible(risk, disagreement)
    return 1.0 if risk >= 0.5 or disagreement == 0.5 else max(0.0, 1 - (1 - 2 * risk) ** 2 / (1 - 2 * disagreement))


def c_bound_of_limits(highest_risk: float, lowest_disagreement: float) -> float:
    """C(r⁺, d⁻). If no posterior could meet both limits, one of them is wrong, and this gives 2r⁺."""
    if lowest_disagreement > 2 * highest_risk * (1 - highest_risk):
        return min(1.0, 2 * highest_risk)
    return c_bound(highest_risk, lowest_disagreement)


def _signs(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    if not ((array == 1) | (array == -1)).all():
        raise UserError(f"{name} must be −1 or +1")
    return array.astype(float)


def _distribution(weights: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(weights, dtype=float)
    if not (array >= 0).all() or not abs(array.sum() - 1) <= 1e-6:
        raise UserError(f"{name} must be weights ≥ 0 that sum to 1")
    return array


class Domain(NamedTuple):
    """±1 votes with a row per point and a column per voter, ±1 labels, and the points' masses if unequal.

    Given samples, the theorems bound the voter's error on the target sample only.
    """

    votes: ArrayLike
    y: ArrayLike
    masses: ArrayLike | None = None

    def errors(self) -> np.ndarray:
        """The error rate of each voter."""
        wrong = _signs(self.votes, "votes") != _signs(self.y, "labels")[:, None]
        return np.average(wrong, axis=0, weights=None if self.masses is None else np.asarray(self.masses))

    def differences(self) -> np.ndarray:
        """The disagreement rate of each pair of voters."""
        votes = _signs(self.votes, "votes")
        masses = np.ones(len(votes)) if self.masses is None else np.asarray(self.masses, dtype=float)
        return np.clip((1 - (votes.T * masses) @ votes / masses.sum()) / 2, 0, 1)


def discrepancy(source: Domain, target: Domain) -> float:
    """Half the HΔH distance: the largest change in two voters' disagreement rate between the domains."""
    return float(np.abs(target.differences() - source.differences()).max())


def mu(source: Domain, target: Domain) -> float:
    """The least sum of one voter's errors on both domains."""
    return float((source.errors() + target.errors()).min())


def nu(source: Domain, target: Domain) -> float:
    """The disagreement rate, on the source, of the source's best voter and the target's."""
    return float(source.differences()[source.errors().argmin(), target.errors().argmin()])


def theorem1(source: Domain, target: Domain, voter: int) -> float:
    """R_T(h) ≤ R_S(h) + disc + μ."""
    return min(1.0, float(source.errors()[voter]) + discrepancy(source, target) + mu(source, target))


def theorem2(source: Domain, target: Domain, voter: int) -> float:
    """R_T(h) ≤ R_T(h_T) + P_S(h_S, h) + disc + ν, where h_S and h_T are the domains' best voters."""
    apart = source.differences()[source.errors().argmin(), voter]
    return min(1.0, float(target.errors().min() + apart) + discrepancy(source, target) + nu(source, target))


def _masses(source: ArrayLike, target: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    S, T = _distribution(source, "source"), _distribution(target, "target")
    if S.shape != T.shape:
        raise UserError("the domains must be masses on the same points")
    return S, T


def beta_q(source: ArrayLike, target: ArrayLike, q: float = math.inf) -> float:
    """β_q for masses on the same finite set of labelled points. β_∞ is the largest ratio on the source's support."""
    checks.within(1, math.inf, q=q)
    S, T = _masses(source, target)
    shared = (S > 0) & (T > 0)
    ratios = T[shared] / S[shared]
    if q == math.inf or not shared.any():
        return float(ratios.max(initial=0))
    return math.exp(logsumexp(q * np.log(ratios), b=S[shared]) / q)


def mass_outside(source: ArrayLike, target: ArrayLike) -> float:
    """The target's mass where the source has none, which is a safe value for η."""
    S, T = _masses(source, target)
    return min(1.0, float(T[S == 0].sum()))


def gaussian_beta_q(mean: ArrayLike, variance: float, q: float = math.inf) -> float:
    """β_q from the source N(0, I) to the target N(mean, variance·I), when one rule labels both."""
    checks.within(1, math.inf, q=q)
    checks.positive(variance=variance)
    distance, dimensions = float(np.square(mean).sum()), np.size(mean)
    if distance == 0 and variance == 1:
        return 1.0
    spread = variance / q + 1 - variance
    if spread <= 0:
        return math.inf
    log_scale = (1 / q - 1) * math.log(variance) - (0 if q == math.inf else math.log(q * spread) / q)
    with np.errstate(over="ignore"):
        return float(np.exp(dimensions * log_scale / 2 + (1 - 1 / q) * distance / (2 * spread)))
