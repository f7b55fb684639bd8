"""What can be guaranteed of a fitted model, and on what conditions."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import column_or_1d
from tabulate import tabulate

from pacda.bounds import Quantities, checks, quantities, target_limits
from pacda.bounds.adaptation import check_shift
from pacda.bounds.calculator import Bound, TwoSamples
from pacda.bounds.describe import describe_bounds, paragraph, rounded_up
from pacda.core.arguments import split_weights
from pacda.core.errors import UserError
from pacda.core.rows import n_rows, stack
from pacda.core.types import Rows
from pacda.guarantees import direct
from pacda.guarantees.headline import Headline, Wording, headline
from pacda.guarantees.measuring import Parts, measure
from pacda.guarantees.provenance import Preprocessed, Unwrapped, Usable
from pacda.guarantees.weights import Weighting
from pacda.io.sheets import Sheet
from pacda.shift.density_ratio import estimate_beta

_BETAS = (1, 1.5, 2, 3, 5, 10)
_CONDITIONS = (
    "each sample was drawn i.i.d. from its domain",
    "the features were defined without these rows, apart from what the model records",
)
_ESTIMATE_HOLDS = "the estimate of β_∞ is not too low, and one rule labels both domains"
_ESTIMATED = (
    "β_∞ = {:g} is an estimate, from a model of the density ratio on unlabelled rows. It is no bound, "
    "it tends to be too low with many features, and it is blind to a change in how rows are labelled."
)
_SEVERAL_SOURCES = "The model has several sources. Here, the source is the domain of the labelled rows that were given."
_ALL_PRIOR = (
    "The model is a weighted vote, whose Gibbs classifier draws a class from the vote's probabilities. The whole of it "
    "depends on its training rows, so it counts as the prior: the KL is 0, and only other rows can be used."
)
_NOT_WHOLE = "rows of {} are blank or deleted, or were added, so its labelled rows are no random sample"
_SEVERAL_DRAWS = (
    "The labels come from several draws. If you added one after seeing a result, these bounds do not hold, and those "
    "of `pacda audit` do."
)
_ON_FILE = (
    "The model may have adapted to the labelled rows, without their labels. So the bounds from them are on the "
    "target's given rows, and not on new ones."
)
_NEGLECTED = (
    "lambda_rho is the term that Theorem 7 leaves to assume. Theorem 8 needs a β_∞ of least_beta if η = 0, or an η of "
    "least_eta at the β_∞ assumed. These three are estimates from the labelled rows, and no bounds."
)


@dataclass(frozen=True)
class Certificate:
    """Print it for the plain-words version."""

    delta: float
    quantities: dict[str, float]
    """What was measured."""
    bounds: dict[str, Bound]
    by_beta: dict[float, tuple[float, float]]
    """For several values of β_∞: `target_gibbs_risk` and `target_joint_c_bound`."""
    notes: tuple[str, ...]
    wording: Wording = field(default_factory=Wording)

    @property
    def headlines(self) -> dict[str, Headline]:
        """For the source and the target: the name of the `bound` to quote, if any, and a sentence."""
        domains = "source", "target"
        return {name: headline(name, self.bounds, self.quantities, self.delta, self.wording) for name in domains}

    def voided(self, reason: str, names: str = "") -> "Certificate":
        """A copy in which the bounds whose names start with `names`, or all of them, are no guarantee."""
        bounds = {
            name: bound.voided(reason) if name.startswith(names) else bound for name, bound in self.bounds.items()
        }
        return replace(self, bounds=bounds, notes=tuple(dict.fromkeys([*self.notes, f"No guarantee: {reason}."])))

    def noting(self, note: str) -> "Certificate":
        return replace(self, notes=(*self.notes, note))

    def as_dict(self) -> dict[str, object]:
        """The certificate as plain JSON values."""
        return {
            "delta": self.delta,
            "headlines": {name: each._asdict() for name, each in self.headlines.items()},
            "quantities": self.quantities,
            "bounds": {
                name: {
                    "value": bound.value,
                    "guarantee": bound.guarantee,
                    "vacuous": bound.vacuous,
                    "assumes": [*bound.assumes],
                }
                for name, bound in self.bounds.items()
            },
            "by_beta": [[beta, *values] for beta, values in self.by_beta.items()],
            "notes": [*self.notes],
        }

    def __str__(self) -> str:
        measured = [
            [name, value if isinstance(value, int) else f"{value:.4f}"] for name, value in self.quantities.items()
        ]
        leads = {name: each.text for name, each in self.headlines.items()}
        parts = [
            "\n".join(paragraph(text, f"{name.title():8}") for name, text in leads.items()),
            tabulate(measured, ["Measured", ""], disable_numparse=True),
            describe_bounds(self.bounds, self.delta, _CONDITIONS),
        ]
        if self.by_beta and self.bounds["target_gibbs_risk"].guarantee:
            rows = [
                [f"{beta:g}", *("vacuous" if v >= 1 else rounded_up(v) for v in values)]
                for beta, values in self.by_beta.items()
            ]
            parts += [
                paragraph("λ, β and η are assumptions: no unlabelled sample can measure them. With other values of β:"),
                tabulate(rows, ["β_∞", "target_gibbs_risk", "target_joint_c_bound"], disable_numparse=True),
            ]
        return "\n\n".join([*parts, *(paragraph(note) for note in self.notes if note not in leads.values())])


def certify(
    model: BaseEstimator,
    X: Rows,
    y: ArrayLike,
    X_target: Rows | None = None,
    *,
    delta: float = 0.05,
    beta: float | str = 1.0,
    eta: float = 0.0,
    lambda_rho: float = 0.0,
    n_priors: int = 1,
    fresh: bool = False,
    positive: object = None,
    sample_weight: ArrayLike | None = None,
    labelled_target: tuple[Rows, ArrayLike] | None = None,
) -> Certificate:
    """Bound a fitted model's risks on the source and, from its labels or under stated assumptions, on the target.

    The samples may be those that the model was trained on. Rows that its prior or its preprocessing was fitted
    on are left out. Where that cannot be done without biasing the sample, the bounds are marked as no guarantee.

    Parameters
    ----------
    model : AutoAdapt, PBGD3, PBDA, DALC, BoundSearch, or scikit-learn's AdaBoost, bagging or forest
        It may be inside a Pipeline or a grid search, or in a `Model` from `pacda fit`.
    X, y : the labelled source
    X_target : the unlabelled target, optional
    delta : float, default=0.05
        The chance that a bound may fail.
    beta, eta, lambda_rho : float, default=1.0, 0.0, 0.0
        The assumed β_∞, η and λ_ρ. The defaults are the most hopeful values, and mean that there is no shift.
        `beta="estimate"` assumes the value that `estimate_beta` gives on these rows.
    n_priors : int, default=1
        How many kernels or preprocessings you compared by hand. Those that a search compared are counted for you.
    fresh : bool, default=False
        Your word that nothing in the model was fitted on these rows.
    positive : label, optional
        With more than two classes, the one to certify against the rest.
    sample_weight : array of shape (n_rows,), optional
        The source rows' weights, for bounds on the weighted risk. A `Model` reads them from its `--weight` column.
    labelled_target : (rows, labels), optional
        Random rows of the target. Its risks are then bounded directly, and only Theorems 7 and 8 assume a shift.
    """
    if labelled_target is not None and (not isinstance(labelled_target, tuple | list) or len(labelled_target) != 2):
        raise UserError("labelled_target must be a pair: some rows of the target, and their labels")
    sheet = model.sheet(labelled_target[0]) if labelled_target and isinstance(model, Preprocessed) else None
    certificate = certify_parts(
        model,
        [(X, column_or_1d(y))],
        None if X_target is None else [(X_target, None)],
        labelled_target and [(labelled_target[0], column_or_1d(labelled_target[1]))],
        delta=delta,
        beta=beta,
        eta=eta,
        lambda_rho=lambda_rho,
        n_priors=n_priors,
        fresh=fresh,
        positive=positive,
        sample_weight=sample_weight,
    )
    return from_sheet(certificate, sheet, n_rows(labelled_target[1])) if sheet and labelled_target else certificate


def certify_parts(
    model: BaseEstimator,
    source_parts: Parts,
    target_parts: Parts | None,
    labelled_parts: Parts | None,
    *,
    delta: float = 0.05,
    beta: float | str = 1.0,
    eta: float = 0.0,
    lambda_rho: float = 0.0,
    n_priors: int = 1,
    fresh: bool = False,
    positive: object = None,
    sample_weight: ArrayLike | None = None,
) -> Certificate:
    """`certify` on samples that come in parts. It keeps their rows only to estimate β."""
    checks.confidence(0, delta, n_priors=n_priors)
    checks.within(0, 1, lambda_rho=lambda_rho)
    if (estimated := isinstance(beta, str)) and (beta != "estimate" or target_parts is None):
        raise UserError(f'beta must be a number or, if there is a target, "estimate"; not {beta!r}')
    found = Unwrapped.of(model)
    rows, weighting, features = measure(model, source_parts, positive, is_source=True, keep_features=estimated)
    unlabelled = measure(model, target_parts, positive, keep_features=estimated) if target_parts else None
    if estimated and unlabelled:
        beta = f"{estimate_beta(stack(features), stack(unlabelled.features)):.3g}"
    check_shift(beta := float(beta), eta)
    if (weights := split_weights(sample_weight, len(rows.errors))) is not None:
        weighting = Weighting.by(weights)
    source = found.usable("source", rows, fresh, weighting.weights)
    target = found.usable("target", unlabelled.rows, fresh) if unlabelled else None

    by_hand, n_priors, kl = delta / n_priors, n_priors * found.n_priors, source.kl
    if not (used := source.unseen & weighting.draw(len(rows.errors))).any():
        used, source = source.unseen, source._replace(void="no row is left after drawing the rows by their weights")
    share, n = delta / n_priors, int(used.sum())
    on_source = quantities(source.errors[used])
    risk, disagreement = on_source.gibbs_risk, on_source.disagreement
    measured = {"n_source": n, "kl": kl, **{f"source_{name}": value for name, value in on_source._asdict().items()}}
    bounds = direct.on_source(source, source.errors[used], by_hand, found.n_priors)
    by_beta = {}
    if target:
        m, spread = int(target.unseen.sum()), quantities(target.errors[target.unseen]).disagreement
        measured |= {"n_target": m, "target_disagreement": spread, "domain_disagreement": abs(disagreement - spread)}
        samples = TwoSamples(risk, disagreement, spread, n, m, kl)
        on_target = samples.given_beta(share, beta, eta) | samples.given_lambda(share, lambda_rho)
        bounds |= {f"target_{name.removeprefix('target_')}": bound for name, bound in on_target.items()}
        for other in sorted({*_BETAS, beta} - {math.inf}):
            limits = target_limits(spread, on_source.joint_error, n, m, kl, share, beta=other, eta=eta)
            by_beta[other] = limits.gibbs_risk, limits.joint_c_bound

    conditions = [*_CONDITIONS, *["nothing in the model was fitted on these rows"] * fresh]
    conditions += ["the pipeline's steps were fitted together with its learner"] * bool(found.fitted_steps)
    bounds = {name: bound.assuming(*conditions, *weighting.assumes) for name, bound in bounds.items()}
    notes = (*weighting.notes, *_notes(source, target, n_priors, beta, eta))
    if len(found.preprocessed) > 2:
        notes = (_SEVERAL_SOURCES, *notes)
    if estimated:
        measured["beta_estimate"], notes = beta, (*notes, _ESTIMATED.format(beta))
        bounds = {
            name: bound.assuming(_ESTIMATE_HOLDS) if "β" in "".join(bound.assumes) else bound
            for name, bound in bounds.items()
        }
    if getattr(found.learner, "is_all_prior", False):
        notes = (_ALL_PRIOR, *notes)
    scope = f" in telling {positive} from the other classes" * (len(model.classes_) > 2)
    if scope:
        notes = (f"These bounds are for telling {positive} from the other classes, not for the whole model.", *notes)
    shift = f"β_∞ ≤ {beta:g}{' (an estimate)' * estimated} and η ≤ {eta:g}" if target and (beta > 1 or eta) else None
    wording = Wording(scope, weighting.weights is not None, shift)
    certificate = Certificate(delta, measured, bounds, by_beta, notes, wording)
    if weighting.void:
        certificate = certificate.voided(weighting.void)
    for usable, names in ((source, ""), (target, "target")):
        if usable and usable.void:
            certificate = certificate.voided(usable.void, names)
    if labelled_parts is None:
        return certificate

    labelled = measure(model, labelled_parts, positive).rows
    known, whole = found.usable("labelled target", labelled, fresh), unlabelled.rows if unlabelled else None
    if whole and not (known.void or fresh) and found.rounded_from(labelled, whole):
        known = known._replace(void="the labelled rows look like the target's own, rounded differently")
    if known.void and whole and found.drawn_from(labelled, whole) and (new := found.had_no_label(labelled)).any():
        drawn, pool = known.errors[new], whole.errors[found.had_no_label(whole)]
        on_target, measured["n_target_rows"] = direct.on_file(drawn, pool, by_hand), len(pool)
        if n_learned := len(whole.errors) - len(pool):
            certificate = certificate.noting(f"The target's rows leave out {n_learned:,} whose labels the model had.")
    else:
        on_target = direct.on_domain(known, target, by_hand, found.n_priors)
        on_target = {name: bound.assuming(*conditions) for name, bound in on_target.items()}
    return _with_labels(certificate, known, on_target, measured, on_source, beta)


def from_sheet(certificate: Certificate, sheet: Sheet, n_labels: int) -> Certificate:
    """With what follows from how the target's labels were drawn."""
    if n_labels != sum(stamp.n_rows for stamp in sheet.stamps):
        return certificate.voided(_NOT_WHOLE.format(sheet.cells.origin), "target")
    return certificate.noting(_SEVERAL_DRAWS) if sum(stamp.n_draws for stamp in sheet.stamps) > 1 else certificate


def _with_labels(
    certificate: Certificate,
    known: Usable,
    bounds: dict[str, Bound],
    measured: dict[str, float],
    on_source: Quantities,
    beta: float,
) -> Certificate:
    """With `bounds` from the target's labels in place of those of the same names, which assumed a shift."""
    on_target, n = quantities(known.errors[known.unseen]), int(known.unseen.sum())
    own = {f"target_{name}": getattr(on_target, name) for name in ("gibbs_risk", "joint_error", "vote_risk")}
    measured = {**measured, "n_target_labels": n, **own, **direct.neglected_terms(on_source, on_target, beta)}
    about_source = certificate.headlines["source"].text
    notes = [
        note.replace("No guarantee:", "No guarantee from Theorems 7 and 8:") if note != about_source else note
        for note in certificate.notes
    ]
    if "n_target_rows" in measured:
        notes.append(_ON_FILE)
    else:
        notes += [f"No guarantee: {known.void}."] if known.void else _left_out("labelled target", known)
    kept = {name: bound for name, bound in certificate.bounds.items() if name not in bounds}
    theorems = {name: kept.pop(name) for name in list(kept) if name.startswith("target")}
    return replace(
        certificate, quantities=measured, bounds=kept | bounds | theorems, by_beta={}, notes=(*notes, _NEGLECTED)
    )


def _left_out(name: str, usable: Usable) -> tuple[str, ...]:
    notes = []
    if left_out := np.count_nonzero(~usable.unseen):
        notes.append(f"{left_out} {name} rows were left out, because the prior or the preprocessing saw them.")
    if usable.n_repeats:
        notes.append(
            f"{usable.n_repeats} {name} rows equal an earlier one. They count as independent draws, so the "
            "bounds do not hold if they are copies."
        )
    return tuple(notes)


def _notes(source: Usable, target: Usable | None, n_priors: int, beta: float, eta: float) -> tuple[str, ...]:
    notes = [*_left_out("source", source), *(_left_out("target", target) if target else ())]
    if n_priors > 1:
        notes.append(
            f"The model was chosen among {n_priors} priors, so each PAC-Bayesian bound is computed at δ/{n_priors}."
        )
    if target and beta == 1 and eta == 0:
        notes.append(
            "β_∞ = 1 with η = 0 would mean that the domains are the same, so the bounds that assume it are a best case."
        )
    return tuple(notes)
