"""Every bound that applies to some given figures, each with what it bounds and assumes, and how they are printed."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tabulate import tabulate

from pacda.bounds import checks, induction
from pacda.bounds.adaptation import target_limits, theorem7, theorem8
from pacda.bounds.divergences import LARGEST_N, transductive
from pacda.bounds.induction import best_on_grid

CONSTANTS = tuple(2.0**k for k in range(-9, 3))
"""Catoni's constants, fixed in advance. By the union bound, each of the 12 is used at δ/12."""
_PAIRS = [(x, y) for x in CONSTANTS for y in CONSTANTS]


@dataclass(frozen=True)
class Bound:
    """A bound's value, with what it bounds and the conditions on which it holds."""

    value: float
    of: str
    """What it is an upper bound on."""
    assumes: tuple[str, ...] = ()
    void: str | None = None
    """A condition of the theorem that is known to fail, in words."""

    @property
    def guarantee(self) -> bool:
        return self.void is None

    @property
    def vacuous(self) -> bool:
        return self.value >= 1

    def voided(self, reason: str | None) -> "Bound":
        return replace(self, void=self.void or reason) if reason else self

    def assuming(self, *conditions: str) -> "Bound":
        return replace(self, assumes=(*self.assumes, *conditions))


def all_bounds(risk: float, n: int, kl: float, delta: float, **given: Any) -> dict[str, Bound]:
    """Every bound that the figures allow. `given` has the other options of `pacda bound`, or None for each."""
    bounds, disagreement = gibbs_bounds(risk, n, kl, delta, given["c"], given["lambda_"]), given["disagreement"]
    if disagreement is not None:
        bounds |= disagreement_bounds(risk, disagreement, n, kl, delta)
    if given["n_unlabelled"]:
        bounds |= unlabelled_bounds(risk, n, given["n_unlabelled"], given["pooled_disagreement"], kl, delta)
    if given["n_target"]:
        samples = TwoSamples(risk, disagreement, given["target_disagreement"], n, given["n_target"], kl)
        if given["beta"] is not None:
            q = math.inf if given["q"] is None else given["q"]
            bounds |= samples.given_beta(delta, given["beta"], given["eta"] or 0.0, q)
        if given["lambda_rho"] is not None:
            bounds |= samples.given_lambda(delta, given["lambda_rho"])
    return bounds


def gibbs_bounds(
    risk: float, n: int, kl: float, delta: float, c: float | None = None, lambda_: float | None = None
) -> dict[str, Bound]:
    """Without a constant `c` or `lambda_`, the best on a fixed grid is taken, with a union bound over the grid."""
    cs, lambdas = CONSTANTS if c is None else [c], [n * x for x in CONSTANTS] if lambda_ is None else [lambda_]
    checks.sample(risk, n, kl, delta)  # before δ is shared out, so that a message quotes the one given
    best_catoni = best_on_grid(lambda x, share: induction.catoni(risk, n, kl, share, c=x), cs, delta)
    best_alquier = best_on_grid(lambda x, share: induction.alquier(risk, n, kl, share, lambda_=x), lambdas, delta)
    gibbs, before = "Gibbs risk", "{} = {:g} was chosen before seeing the sample"
    return {
        "seeger": Bound(induction.seeger(risk, n, kl, delta), gibbs),
        "mcallester": Bound(induction.mcallester(risk, n, kl, delta), gibbs),
        "catoni": Bound(best_catoni, gibbs, () if c is None else (before.format("c", c),)),
        "alquier": Bound(best_alquier, gibbs, () if lambda_ is None else (before.format("λ", lambda_),)),
        "factor_two": Bound(induction.factor_two(risk, n, kl, delta), "vote risk"),
    }


def disagreement_bounds(risk: float, disagreement: float, n: int, kl: float, delta: float) -> dict[str, Bound]:
    """Those that also need the disagreement on the labelled examples."""
    checks.compatible(risk, disagreement)
    joint_error = max(0.0, risk - disagreement / 2)
    return {
        "c_bound_1": Bound(induction.c_bound_1(risk, disagreement, n, kl, delta), "vote risk"),
        "c_bound_2": Bound(induction.c_bound_2(risk, disagreement, n, kl, delta), "vote risk"),
        "disagreement": Bound(induction.disagreement_interval(disagreement, n, kl, delta)[1], "disagreement"),
        "joint_error": Bound(induction.joint_error_interval(joint_error, n, kl, delta)[1], "joint error"),
    }


def unlabelled_bounds(
    risk: float, n: int, n_unlabelled: int, pooled_disagreement: float | None, kl: float, delta: float
) -> dict[str, Bound]:
    """With more examples from the same domain, unlabelled. `pooled_disagreement` is measured on all examples."""
    N = n + n_unlabelled
    drawn = ("the labelled examples were drawn uniformly, without replacement, from the whole set",)
    bounds, d = {}, pooled_disagreement
    if d is not None:
        checks.within(0, (2 * risk * (1 - risk) * n + n_unlabelled / 2) / N + checks.ROUNDING, pooled_disagreement=d)
        bounds["semi_supervised"] = Bound(induction.semi_supervised(risk, d, n, N, kl, delta), "vote risk")
    if N <= LARGEST_N or min(n, n_unlabelled) >= 20:
        whole = transductive(risk, n, N, kl, delta, shortcut=N > LARGEST_N)
        bounds["transductive"] = Bound(whole, "Gibbs risk on the whole set", drawn)
        if d is not None:
            vote = induction.c_bound_of_limits(whole, d)
            bounds["transductive_c_bound"] = Bound(vote, "vote risk on the whole set", drawn)
    return bounds


@dataclass(frozen=True)
class TwoSamples:
    """What is measured on a labelled source and an unlabelled target."""

    source_risk: float
    source_disagreement: float
    target_disagreement: float
    m_source: int
    m_target: int
    kl: float

    def __post_init__(self) -> None:
        checks.compatible(self.source_risk, self.source_disagreement)
        checks.disagreements(target_disagreement=self.target_disagreement)

    def given_lambda(self, delta: float, lambda_rho: float) -> dict[str, Bound]:
        """Theorem 7 at its best constants, for an assumed λ_ρ."""
        gap = abs(self.source_disagreement - self.target_disagreement)
        measured = self.source_risk, gap, self.m_source, self.m_target, self.kl, delta / len(CONSTANTS)
        # Each constant is in only one of the theorem's two parts, so the union bound is over 12 values, not 144.
        value = min(theorem7(*measured, omega=x, a=y, lambda_rho=lambda_rho, sharp=True) for x, y in _PAIRS)
        assumed = f"λ ≤ {lambda_rho:g}: this model's joint error changes by no more than that between the domains"
        return {"theorem_7": Bound(value, "target Gibbs risk", (assumed,))}

    def given_beta(self, delta: float, beta: float, eta: float, q: float = math.inf) -> dict[str, Bound]:
        """The bounds that follow from Theorem 5, for an assumed β_q and η."""
        joint_error = max(0.0, self.source_risk - self.source_disagreement / 2)
        measured = self.target_disagreement, joint_error, self.m_source, self.m_target, self.kl
        limits = target_limits(*measured, delta, beta=beta, eta=eta, q=q)
        ratio = (
            f"β_∞ ≤ {beta:g}: no labelled example is more than {beta:g} times as likely in the target as in the source"
        )
        assumed = (
            ratio if q == math.inf else f"β_{q:g} ≤ {beta:g}, the q-norm of the target's density over the source's",
            f"η ≤ {eta:g}: at most that share of the target lies where the source has no mass",
        )
        bounds = {
            "target_gibbs_risk": Bound(limits.gibbs_risk, "target Gibbs risk", assumed),
            "target_factor_two": Bound(limits.factor_two, "target vote risk", assumed),
            "target_c_bound": Bound(limits.c_bound, "target vote risk", assumed),
            "target_joint_c_bound": Bound(limits.joint_c_bound, "target vote risk", assumed),
        }
        if q == math.inf:
            share = delta / len(CONSTANTS)
            value = min(theorem8(*measured, share, b=x, c=y, beta=beta, eta=eta, sharp=True) for x, y in _PAIRS)
            bounds["theorem_8"] = Bound(value, "target Gibbs risk", assumed)
        return bounds


def rounded_up(value: float, decimals: int = 4) -> str:
    """Rounded up, so that the printed figure is still a bound."""
    return f"{math.ceil(value * 10**decimals - 1e-9) / 10**decimals:.{decimals}f}"


def confidence(delta: float) -> str:
    return f"{100 * (1 - delta):.12g}% confidence"


def paragraph(text: str, first: str = "") -> str:
    return textwrap.fill(text, 100, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False)


def describe_bounds(bounds: Mapping[str, Bound], delta: float, conditions: Sequence[str] = ()) -> str:
    """A table of the bounds, with their assumptions as numbered notes. `conditions` are common to all."""
    notes = list(dict.fromkeys(text for bound in bounds.values() for text in bound.assumes if text not in conditions))
    rows = []
    for name, bound in bounds.items():
        numbers = ", ".join(str(notes.index(text) + 1) for text in bound.assumes if text in notes)
        rows.append([name, bound.of, rounded_up(bound.value), numbers, _verdict(bound)])
    promise = (
        f"Each bound holds on its own with probability at least 1 − {delta:g}"
        f"{', if ' + ' and '.join(conditions) if conditions else ''}. "
        "Choose which to quote beforehand: the least of G bounds needs δ/G."
    )
    parts = [tabulate(rows, ["Bound", "On", "At most", "Notes", ""], disable_numparse=True), paragraph(promise)]
    if notes:
        parts.append("\n".join(paragraph(f"Assumes that {text}.", f"{k}. ") for k, text in enumerate(notes, start=1)))
    return "\n\n".join(parts)


def _verdict(bound: Bound) -> str:
    chance = bound.value >= 0.5 and "risk" in bound.of
    return "vacuous" if bound.vacuous else "no better than chance" if chance else ""
