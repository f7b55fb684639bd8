"""Empirical quantities of a posterior. All follow from W, the chance that a drawn voter errs on a row."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ndtr, rel_entr

from pacda.bounds import checks
from pacda.core.errors import UserError
from pacda.core.types import Rows


class Quantities(NamedTuple):
    """Means over a sample or a domain. They satisfy gibbs_risk = disagreement/2 + joint_error."""

    gibbs_risk: float
    disagreement: float
    joint_error: float
    vote_risk: float


def quantities(errors: ArrayLike, masses: ArrayLike | None = None) -> Quantities:
    """The means of W, 2W(1 − W), W² and [W ≥ ½], weighted by `masses` if given. A tie counts as an error."""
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
    """W = Φ(y·t) under the posterior N(w, I), from normalised margins t and ±1 labels."""
    return ndtr(-signs(y, "labels") * np.asarray(margins, dtype=float))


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
    return np.clip((1 - signs(y, "labels") * (signs(votes, "votes") @ _distribution(rho, "rho"))) / 2, 0, 1)


def vote_kl(rho: ArrayLike, prior: ArrayLike | None = None) -> float:
    """Σ_j ρ_j·ln(ρ_j/π_j), for a uniform prior unless one is given."""
    rho = _distribution(rho, "rho")
    return max(0.0, float(rel_entr(rho, 1 / len(rho) if prior is None else _distribution(prior, "prior")).sum()))


def c_bound(risk: float, disagreement: float) -> float:
    """The vote's risk is at most 1 − (1 − 2r)²/(1 − 2d) if the Gibbs risk r is below ½."""
    checks.compatible(risk, disagreement)
    return 1.0 if risk >= 0.5 or disagreement == 0.5 else max(0.0, 1 - (1 - 2 * risk) ** 2 / (1 - 2 * disagreement))


def signs(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    if not ((array == 1) | (array == -1)).all():
        raise UserError(f"{name} must be −1 or +1")
    return array.astype(float)


def _distribution(weights: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(weights, dtype=float)
    if not (array >= 0).all() or not abs(array.sum() - 1) <= 1e-6:
        raise UserError(f"{name} must be weights ≥ 0 that sum to 1")
    return array
