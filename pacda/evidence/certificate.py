"""From a classifier's predictions to a certificate: what can be guaranteed, and on what conditions.

Which bound a headline quotes depends on the rows that the model saw and on what was assumed, and never on a bound's
value. So it costs no union bound.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

from pacda import bounds as formulas
from pacda.bounds import Quantities, checks, quantities
from pacda.bounds.adaptation import check_shift
from pacda.bounds.calculator import Bound, TwoSamples, confidence, describe_bounds, paragraph, rounded_up
from pacda.bounds.exact import spent
from pacda.core.ledger import LABELLED_TARGET, SOURCE, TARGET
from pacda.evidence.audit import AuditedFile
from pacda.evidence.grounds import FRESH, Ground, Ledger, ground
from pacda.evidence.predictions import Predictions
from pacda.evidence.voters import Voters
from pacda.io.sheets import Sheet

CONDITIONS = (
    "each sample was drawn i.i.d. from its domain",
    "the features were defined without these rows, apart from what the model records",
)
_BETAS = (1, 1.5, 2, 3, 5, 10)
_NOT_CHOSEN = "the model was not picked for doing well on these rows"
_FIXED = "the target's labelled rows were drawn at random, in a number that was fixed before any label was seen"
_NEEDS_LABELS = (
    "Nothing is guaranteed of the error without labels from the target, or a β that you assume of the shift "
    "(--beta). `pacda audit` picks the rows to label."
)
_NO_VOTE = (
    "this model's predictions are no majority vote of a posterior, so only labelled rows that it never saw can bound "
    "their error. Give new ones with --fresh (fresh=True), or for the target a sheet of `pacda audit`"
)
_ESTIMATED = (
    "β_∞ = {:g} is an estimate from unlabelled rows. It tends to be too low with many features, and is blind to a "
    "change in how rows are labelled. To assume it all the same, state it with --beta"
)
_NO_SHIFT = "β_∞ = 1 with η = 0 would mean that the domains are the same, so the bounds that assume it are a best case."
_ALL_PRIOR = (
    "The whole model depends on its training rows, so it counts as the prior: the KL is 0, and only other rows can be "
    "used. Its Gibbs classifier draws a class from the model's probabilities."
)
_NEGLECTED = (
    "lambda_rho is the term that Theorem 7 leaves to assume. Theorem 8 needs a β_∞ of least_beta if η = 0, or an η of "
    "least_eta at the β_∞ assumed, or else at 1. These three are estimates from the labelled rows, and no bounds."
)


class Headline(NamedTuple):
    bound: str | None
    """The name of the bound on the error that it quotes."""
    text: str

    @classmethod
    def refusing(cls, reason: str) -> "Headline":
        return cls(None, f"No guarantee: {reason}.")


@dataclass(frozen=True)
class Certificate:
    """The bounds that `pacda.certify` finds, with their conditions. Printed, it shows only the guarantees."""

    delta: float
    headlines: dict[str, Headline]
    """For the source and the target: the name of the `bound` to quote, if any, and a sentence."""
    quantities: dict[str, float]
    """What was measured."""
    bounds: dict[str, Bound]
    by_beta: dict[float, tuple[float, float]]
    """For several values of β_∞: `target_gibbs_risk` and `target_joint_c_bound`."""
    notes: tuple[str, ...]

    def voided(self, reason: str) -> "Certificate":
        """A copy in which no bound is a guarantee."""
        headline, bounds = Headline.refusing(reason), {name: each.voided(reason) for name, each in self.bounds.items()}
        headlines, notes = dict.fromkeys(self.headlines, headline), (*self.notes, headline.text)
        return replace(self, headlines=headlines, bounds=bounds, by_beta={}, notes=notes)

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
        leads = {name: each.text for name, each in self.headlines.items()}
        parts = ["\n".join(paragraph(text, f"{name.title():8}") for name, text in leads.items())]
        if not (bounds := {name: bound for name, bound in self.bounds.items() if bound.guarantee}):
            return parts[0]
        refused = [domain for domain in leads if not any(name.startswith(domain) for name in bounds)]
        measured = [
            [name, value if isinstance(value, int) else f"{value:.4f}"]
            for name, value in self.quantities.items()
            if not any(domain in name for domain in refused)
        ]
        parts += [
            tabulate(measured, ["Measured", ""], disable_numparse=True),
            describe_bounds(bounds, self.delta, CONDITIONS),
        ]
        if self.by_beta:
            rows = [
                [f"{beta:g}", *("vacuous" if v >= 1 else rounded_up(v) for v in values)]
                for beta, values in self.by_beta.items()
            ]
            parts += [
                paragraph("β and η are assumptions: no unlabelled sample can measure them. If β_∞ is at most:"),
                tabulate(rows, ["β_∞", "target_gibbs_risk", "target_joint_c_bound"], disable_numparse=True),
            ]
        return "\n\n".join([*parts, *(paragraph(note) for note in self.notes if note not in leads.values())])


class AssumedShift(NamedTuple):
    """What the user assumes of the shift. A bound that needs a term which is None is not given."""

    beta: float | None = None
    eta: float | None = None
    """If β_∞ is given and η is not, η is taken to be 0."""
    lambda_rho: float | None = None
    is_estimate: bool = False


@dataclass
class Certifier:
    """Gathers a certificate: call `on_source`, then `on_shift` and `on_labels` or `on_sheets` as far as they apply."""

    voters: Voters
    ledger: Ledger
    delta: float
    fresh: bool = False
    n_priors: int = 1
    """How many priors the user compared by hand. All bounds pay for these, and PAC-Bayesian ones for a search too."""
    positive: int | None = None
    """The class to tell from the others: the second of two, or one that the user named, or none."""
    against_rest: str | None = None
    """The name of that class, if there are more than two."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        checks.confidence(0, self.delta, n_priors=self.n_priors)
        self.measured: dict[str, float] = {}
        self.bounds: dict[str, Bound] = {}
        self.by_beta: dict[float, tuple[float, float]] = {}
        self.headlines = {SOURCE: Headline(None, ""), TARGET: Headline(None, _NEEDS_LABELS)}
        self._exact_delta = self.delta / self.n_priors
        self._delta = self._exact_delta / self.voters.n_priors
        self._error = "error" + f" in telling {self.against_rest} from the other classes" * bool(self.against_rest)
        self._shift, self._unlabelled = AssumedShift(), np.empty(0)
        self._on_source: Quantities | None = None

    def certificate(self) -> Certificate:
        notes = [_ALL_PRIOR] * self.voters.is_all_prior
        if self.against_rest:
            notes.append(f"These bounds are about the {self._error}, and not about the whole model.")
        if (G := self.n_priors * self.voters.n_priors) > 1 and self._on_source:
            notes.append(f"The model was chosen among {G} priors, so each PAC-Bayesian bound is computed at δ/{G}.")
        refusals = [f"No guarantee: {bound.void}." for bound in self.bounds.values() if bound.void]
        notes = list(dict.fromkeys([*notes, *self.notes, *refusals]))
        return Certificate(self.delta, self.headlines, self.measured, self.bounds, self.by_beta, tuple(notes))

    def on_source(self, source: Predictions) -> None:
        """Adds the bounds on the source."""
        self._source = found = ground(self.ledger, SOURCE, source, self.fresh)
        self.measured["n_source"] = int(found.rows.sum())
        if (errors := self._gibbs_errors(source, found.rows)) is not None:
            self._on_source = quantities(errors)
            self.measured["kl"] = source.kl
            self.measured |= {f"source_{name}": value for name, value in self._on_source._asdict().items()}
        self._on_domain(SOURCE, source, found)

    def on_shift(self, target: Predictions, shift: AssumedShift) -> None:
        """Adds the bounds on the target that rest on the source's labels and on the assumed shift."""
        self._shift, found = shift, ground(self.ledger, TARGET, target, self.fresh)
        if (errors := self._gibbs_errors(target, found.rows)) is None or (source := self._on_source) is None:
            if shift.beta is not None:
                self.headlines[TARGET] = Headline.refusing(_NO_VOTE)
            return
        n, m, spread = int(self.measured["n_source"]), len(errors), quantities(errors).disagreement
        gap = abs(source.disagreement - spread)
        if not found.refusal:
            self._unlabelled = errors
        self.measured |= {"n_target": m, "target_disagreement": spread, "domain_disagreement": gap}
        samples = TwoSamples(source.gibbs_risk, source.disagreement, spread, n, m, target.kl)
        bounds: dict[str, Bound] = {}
        refusal, beta, eta = self._source.refusal or found.refusal, shift.beta, shift.eta or 0.0
        if beta is not None:
            check_shift(beta, eta)
            estimate = _ESTIMATED.format(beta) if shift.is_estimate else None
            self.measured |= {"beta_estimate": beta} if estimate else {}
            bounds |= {name: each.voided(estimate) for name, each in samples.given_beta(self._delta, beta, eta).items()}
            for other in sorted({*_BETAS, beta} - {math.inf}) if self.voters.majority_predicts and not refusal else ():
                measured = spread, source.joint_error, n, m, target.kl, self._delta
                limits = formulas.target_limits(*measured, beta=other, eta=eta)
                self.by_beta[other] = limits.gibbs_risk, limits.joint_c_bound
        if shift.lambda_rho is not None:
            bounds |= samples.given_lambda(self._delta, shift.lambda_rho)
        if bounds:
            self._add(TARGET, bounds, refusal, (*CONDITIONS, *self._source.assumes, *found.assumes))
            self.notes += found.notes
        if beta is not None:
            word = f", and if {FRESH}" * (FRESH in self._source.assumes + found.assumes)
            assumed = f", if β_∞ ≤ {beta:g} and η ≤ {eta:g}, which no unlabelled sample can check{word}."
            self.headlines[TARGET] = self._headline(TARGET, ["factor_two"], refusal, self._error, assumed)
        if beta == 1 and not eta:
            self.notes.append(_NO_SHIFT)

    def on_labels(self, labelled: Predictions) -> None:
        """Adds the bounds from labelled target rows. They replace those of the same names that assume a shift."""
        found = ground(self.ledger, LABELLED_TARGET, labelled, self.fresh)
        if found.refusal and not self.fresh:
            found = found._replace(refusal=f"{found.refusal}. `pacda audit` draws rows that need no such word")
        self._measure_target(labelled, found.rows)
        self._on_domain(TARGET, labelled, found._replace(assumes=(_FIXED, *found.assumes)))

    def on_sheets(self, file: AuditedFile, sheets: Sequence[Sheet]) -> None:
        """Adds the bounds on the target file itself, from its audit."""
        about = self.positive if self.against_rest else None
        audit = file.audit(sheets, self._exact_delta, self.fresh, against_rest=about)
        if audit.upper_bound is None:
            self.refuse_labels(audit.refusal or "the sheets hold no random rows")
            return
        labelled, draws = file.labelled(sheets)
        self._measure_target(labelled, draws.rows)
        self.measured["n_target_rows"] = audit.n_rows
        bounds = {"error": Bound(audit.upper_bound, "error on the target's rows")}
        if audit.new_rows_bound is not None:
            bounds["error_on_new_rows"] = Bound(audit.new_rows_bound, "target error")
        # The model is its own prior, so the KL is 0. Only draws of one size have a δ for every bound alike.
        if (errors := self._gibbs_errors(labelled, draws.rows)) is not None and len(set(draws.sizes)) == 1:
            risk, delta = quantities(errors).gibbs_risk, spent(draws.sizes, audit.n, self._exact_delta)
            risk = formulas.transductive(risk, audit.n, audit.n_rows, 0, delta) if audit.n < audit.n_rows else risk
            c_bound = formulas.c_bound_of_limits(risk, quantities(np.asarray(labelled.votes)[draws.pool]).disagreement)
            votes = {"factor_two": min(1.0, 2 * risk), "c_bound": c_bound, "joint_c_bound": c_bound}
            bounds["gibbs_risk"] = Bound(risk, "Gibbs risk on the target's rows")
            bounds |= {name: Bound(value, "vote risk on the target's rows") for name, value in votes.items()}
        self._add(TARGET, bounds, None, audit.assumes)
        self.notes += audit.notes
        error = f"{self._error} on its {audit.n_rows:,} rows"
        found = f"; the model errs on {audit.error:.3f} of {audit.n:,} rows drawn from them."
        self.headlines[TARGET] = self._headline(TARGET, ["error"], None, error, found)

    def refuse_labels(self, reason: str) -> None:
        self.headlines[TARGET] = Headline.refusing(reason)
        self.notes.append(self.headlines[TARGET].text)

    def _on_domain(self, domain: str, sample: Predictions, found: Ground) -> None:
        """Adds the bounds that labelled rows give on their own domain."""
        wrong, bounds = sample.wrong(self.positive)[found.rows], {}
        n, kl, delta = len(wrong), sample.kl, self._delta
        self.measured[f"{domain}_vote_risk"] = float(wrong.mean())
        if (errors := self._gibbs_errors(sample, found.rows)) is not None:
            (risk, spread, *_), votes = quantities(errors), {}
            # The target's unlabelled rows sharpen its disagreement, as in the semi-supervised C-bound.
            wider = max(errors, self._unlabelled if domain == TARGET else errors, key=len)
            with_wider = risk, quantities(wider).disagreement, n, len(wider), kl, delta
            if not found.is_unseen:
                votes["sum_bound"] = formulas.sum_bound(*with_wider)
            votes["factor_two"] = formulas.factor_two(risk, n, kl, delta)
            if domain == TARGET:
                votes["c_bound"] = formulas.semi_supervised(*with_wider)
            votes["c_bound" if domain == SOURCE else "joint_c_bound"] = formulas.c_bound_2(risk, spread, n, kl, delta)
            bounds["gibbs_risk"] = Bound(formulas.seeger(risk, n, kl, delta), f"{domain} Gibbs risk")
            bounds |= {name: Bound(value, f"{domain} vote risk") for name, value in votes.items()}
        if found.is_unseen:
            exact = formulas.binomial(int(wrong.sum()), n, self._exact_delta)
            bounds = {"error": Bound(exact, f"{domain} error", (_NOT_CHOSEN,)), **bounds}
        self._add(domain, bounds, found.refusal, (*CONDITIONS, *found.assumes))
        self.notes += found.notes

        error = "weighted " * (sample.weights is not None) + self._error
        units = "groups" if sample.groups is not None and sample.groups.any() else "rows"
        if FRESH in found.assumes:
            rest = f", if {FRESH}; the model errs on {wrong.mean():.3f} of {n:,} {units}."
        else:
            seen = "never saw" if found.is_unseen else "may have learned from"
            rest = f"; the model errs on {wrong.mean():.3f} of {n:,} {units} that it {seen}."
        self.headlines[domain] = self._headline(domain, ["error", "sum_bound"], found.refusal, error, rest)

    def _measure_target(self, labelled: Predictions, rows: np.ndarray) -> None:
        """Measures the target's risks, and the least λ, β and η for which e_T ≤ e_S + λ and e_T ≤ β·e_S + η."""
        wrong = labelled.wrong(self.positive)[rows]
        self.measured |= {"n_target_labels": len(wrong), "target_vote_risk": float(wrong.mean())}
        if (errors := self._gibbs_errors(labelled, rows)) is None or self._on_source is None:
            return
        target, on_source = quantities(errors), self._on_source.joint_error
        self.measured |= {"target_gibbs_risk": target.gibbs_risk, "target_joint_error": target.joint_error}
        self.by_beta = {}
        if self._source.refusal:
            return
        self.measured["lambda_rho"] = abs(target.joint_error - on_source)
        if on_source > 1e-12:
            self.measured["least_beta"] = target.joint_error / on_source
            self.measured["least_eta"] = max(0.0, target.joint_error - (self._shift.beta or 1) * on_source)
        self.notes.append(_NEGLECTED)

    def _gibbs_errors(self, sample: Predictions, rows: np.ndarray) -> np.ndarray | None:
        return None if sample.votes is None or self.positive is None else sample.gibbs_errors(self.positive)[rows]

    def _add(self, domain: str, bounds: dict[str, Bound], refusal: str | None, assumes: Sequence[str]) -> None:
        """A bound on the vote is left out where `predict` decides in another way."""
        for name, bound in bounds.items():
            if self.voters.majority_predicts or "vote risk" not in bound.of:
                bound = replace(bound, void=None) if refusal else bound
                self.bounds[f"{domain}_{name.removeprefix('target_')}"] = bound.voided(refusal).assuming(
                    *dict.fromkeys(assumes)
                )

    def _headline(self, domain: str, kinds: Sequence[str], refusal: str | None, error: str, rest: str) -> Headline:
        """It quotes the first of these `kinds` that the certificate has."""
        name = next((name for kind in kinds if (name := f"{domain}_{kind}") in self.bounds), None)
        if refusal := refusal or (self.bounds[name].void if name else _NO_VOTE):
            return Headline.refusing(refusal)
        value = self.bounds[str(name)].value
        text = f"With {confidence(self.delta)}, the {error} is at most {rounded_up(value, 3)}{rest}"
        return Headline(name, text + " That bound is no better than chance." * (value >= 1 - 1 / self._n_outcomes))

    @property
    def _n_outcomes(self) -> int:
        return len(self.voters.learner.classes_) if self.positive is None else 2
