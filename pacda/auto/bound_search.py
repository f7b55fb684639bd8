"""Selection by the bound itself, around a prior that is learned on a separate part of the source."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pacda.auto.estimator import AutoAdapt
from pacda.bounds.adaptation import check_shift
from pacda.bounds.checks import confidence
from pacda.bounds.divergences import kl_radius, kl_upper
from pacda.bounds.empirical import gaussian_errors
from pacda.core.arguments import two_classes
from pacda.core.errors import UserError
from pacda.core.groups import independent_rows, split_groups
from pacda.core.ledger import LABELLED_TARGET, SOURCE, TARGET, SeenBy, TrainingSample
from pacda.core.problem import FeatureInfo, Problem
from pacda.core.protocols import learner_of
from pacda.core.rows import check_rows, stack
from pacda.core.stored import stored
from pacda.core.types import Cell, Grid, Matrix, Rows, Seed
from pacda.core.words import describe_params
from pacda.estimators.base import PACBayesClassifier, gibbs_vote
from pacda.estimators.checks import check_choice, check_number, check_seed
from pacda.estimators.classifier import Classifier
from pacda.estimators.kernels import Classifiers
from pacda.estimators.learners import PBGD3
from pacda.selection.fitting import configured, fit_one, grid_cells, make_blocks
from pacda.selection.search import ReverseSearchCV

_PRIOR_PARAMS = ("kernel", "gamma", "degree", "coef0", "fit_intercept")
"""These define the voters, and so the prior. The learners' other parameters only pick a posterior."""
_PRIOR_GRID = {"omega": [0.1, 1, 10, 100, 1000]}
_DISTANCES = np.r_[0, np.geomspace(0.25, 256, 21)]  # the lengths that are tried for w − w₀


def count_priors(cells: Sequence[Cell], free: Collection[str]) -> int:
    """How many priors a choice among these cells has to pay for, if the parameters `free` only pick a posterior."""
    return len({frozenset((name, _identity(v)) for name, v in cell.items() if name not in free) for cell in cells})


def _identity(value: object) -> Hashable:
    """Equal only for values that surely give one prior. Models and functions may print alike and still differ."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_identity, value))
    return repr(value) if value is None or isinstance(value, str | int | float) else id(value)


@stored("Posterior", "prior prior_scale shift stretch kl")
@dataclass(frozen=True)
class Posterior:
    """N(w₀ + stretch·v, I), where w₀ = prior_scale·`prior` and v is `shift`. Its KL is ½‖stretch·v‖²."""

    prior: Classifiers | None
    prior_scale: float
    shift: Classifiers
    stretch: float
    kl: float

    def margins(self, X: Matrix) -> np.ndarray:
        centre = self.prior_scale * self.prior.margins(X)[0] if self.prior else 0.0
        return centre + self.stretch * self.shift.margins(X)[0]


class CellPosterior(NamedTuple):
    """A cell's best posterior, or why it has none."""

    bound: float = np.nan
    posterior: Posterior | None = None
    n_iter: int = 0
    stop_reason: str = "failed"
    failure: str | None = None


class _SignedRows(NamedTuple):
    X: Matrix
    signs: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "_SignedRows":
        return _SignedRows(self.X[rows], self.signs[rows])


@stored("BoundSearch", "posterior_ kl_ bound_ best_params_ best_index_ results_ n_priors_ trained_on_")
@dataclass(eq=False, repr=False)
class BoundSearch(Classifier):
    """Tunes PBGD3, PBDA or DALC for the lowest bound, so that `certify` gives one that is not vacuous.

    A random share of the source trains a source-only w₀. For each scale of w₀ and each cell, the learner is
    fitted on the other rows with ½‖w − w₀‖² as its regulariser, and w − w₀ is then rescaled. Cells and that
    rescaling are free, since a bound holds for all posteriors at once. G scales of w₀ cost δ/G.

    If `fit` is given `labelled_target`, those rows take the place of the other rows, and the bound is on the target,
    with no assumption about the shift. w₀ then learns from the whole source, and from the unlabelled target as
    `AutoAdapt` labels it. `prior_share`, `minimise` and `beta` play no part.

    Parameters
    ----------
    estimator : PBGD3, PBDA or DALC
    param_grid : dict or list of dicts, optional
    prior_share : float, default=0.5
        The share of the source that goes to the prior. 0 gives the paper's prior, N(0, I).
    prior_scales : sequence of float, default=(0, 1, 2, 4, 8, 16, 64)
        The root mean square of w₀'s normalised margins on its own rows.
    minimise : {"source", "target"}, default="source"
        Which Gibbs risk's bound. The target's rests on the assumption `beta`.
    beta, delta : float, default=1.0, 0.05
    random_state : int, RandomState or None, default=0
        Seeds the split.

    Attributes
    ----------
    best_params_, best_index_
    bound_ : float
        The lowest bound. `certify` states its conditions.
    results_ : dict
        With an entry per cell: `params`, `bound`, `prior_scale`, `kl` and `failure`.
    posterior_, kl_, n_priors_
    coef_, intercept_
        For the linear kernel.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from pacda import PBGD3
    >>> X, y = make_blobs(400, centers=[[-1, -1], [1, 1]], random_state=0)
    >>> search = BoundSearch(PBGD3(), {"omega": [1, 10]}).fit(X, y)
    >>> round(search.bound_, 1)  # on the Gibbs risk
    0.2
    """

    estimator: BaseEstimator
    param_grid: Grid | None = None
    _: KW_ONLY
    prior_share: float = 0.5
    prior_scales: Sequence[float] = (0, 1, 2, 4, 8, 16, 64)
    minimise: str = "source"
    beta: float = 1.0
    delta: float = 0.05
    random_state: Seed = 0

    def check_params(self) -> None:
        if not isinstance(self.estimator, PACBayesClassifier):
            raise UserError(f"only PBGD3, PBDA and DALC have a bound to select by, not {type(self.estimator).__name__}")
        if self.estimator.prior is not None:
            raise UserError("BoundSearch learns its own prior, so its estimator must have none")
        check_number("prior_share", self.prior_share, zero=True)
        if self.prior_share >= 1:
            raise UserError(f"prior_share must be below 1, not {self.prior_share!r}")
        if np.ndim(self.prior_scales) != 1 or not len(self.prior_scales):
            raise UserError("prior_scales must be a list of at least one number")
        for scale in self.prior_scales:
            check_number("prior_scales", scale, zero=True)
        check_choice("minimise", self.minimise, ("source", "target"))
        check_number("beta", self.beta)
        check_shift(self.beta, 0)
        confidence(0, self.delta)
        check_seed(self.random_state)

    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        X_target: Rows | None = None,
        sample_domain: ArrayLike | None = None,
        labelled_target: tuple[Rows, ArrayLike] | None = None,
        feature_info: FeatureInfo | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """The arguments are those of `AutoAdapt.fit`. The rows of `labelled_target` must not be in `X_target`."""
        self.search(Problem.of(X, y, X_target, sample_domain, None, labelled_target, feature_info, groups))
        return self

    def search(self, problem: Problem) -> list[CellPosterior]:
        """Fit, and return every cell's best posterior."""
        self.check_params()
        problem = problem.checked(self)
        self.classes_ = two_classes(problem.y)
        hashed, target = problem.hashed(), problem.X_target
        labelled = _SignedRows(problem.X, np.where(problem.y == self.classes_[1], 1, -1))
        if problem.n_target_labels:
            if len(set(problem.y[problem.labelled_target])) < 2:
                raise UserError("the target's labels are all of one class; label more rows")
            seen_by: dict[str, Any] = {SOURCE: SeenBy.PRIOR, TARGET: SeenBy.PRIOR}
            for_prior = self._with_pseudo_labels(problem, labelled.take(problem.source))
            for_bound = labelled.take(problem.labelled_target)
        else:
            if target is None and self.minimise == "target":
                raise UserError("a bound on the target needs X_target")
            groups = np.zeros(len(problem.y)) if problem.groups is None else problem.groups[problem.source]
            share, others = split_groups(groups, self.prior_share, self.random_state)
            seen_by = {SOURCE: np.full(len(groups), SeenBy.POSTERIOR)}
            seen_by[SOURCE][share] = SeenBy.PRIOR if any(self.prior_scales) else SeenBy.POSTERIOR
            if not len(others := others[independent_rows(hashed[SOURCE])[others]]):
                raise UserError("the groups are too few or too uneven to leave a row for the bound")
            for_prior, for_bound = labelled.take(share), labelled.take(others)
        self.trained_on_ = [TrainingSample.of(k, rows, seen_by.get(k, SeenBy.POSTERIOR)) for k, rows in hashed.items()]
        return self._search(for_prior, for_bound, target, self.minimise == "target" and not problem.n_target_labels)

    def _with_pseudo_labels(self, problem: Problem, source: _SignedRows) -> _SignedRows:
        """The source, and the unlabelled target as AutoAdapt labels it without seeing any target label."""
        if (target := problem.X_target) is None or not any(self.prior_scales):
            return source
        teacher = fit_one(AutoAdapt(random_state=self.random_state), problem.take(np.arange(len(source.signs))))
        guessed = np.where(teacher.predict(target) == self.classes_[1], 1, -1)
        return _SignedRows(stack([source.X, target]), np.r_[source.signs, guessed])

    def _search(
        self, for_prior: _SignedRows, for_bound: _SignedRows, target: Matrix | None, on_target: bool
    ) -> list[CellPosterior]:
        """The bound is on the domain of `for_bound`, or if `on_target` it is the adaptation bound from there."""
        cells = grid_cells(self.estimator, {} if self.param_grid is None else self.param_grid)
        scales = list(dict.fromkeys(self.prior_scales)) if len(for_prior.signs) else [0]
        self.n_priors_ = len(scales) * count_priors(cells, self.estimator.free_params)

        candidates, batched = [CellPosterior()] * len(cells), self.estimator.batch_params
        for block in make_blocks(self.estimator, cells):
            learner = configured(self.estimator, {k: v for k, v in cells[block[0]].items() if k not in batched})
            settings = [{k: v for k, v in cells[position].items() if k in batched} for position in block]
            prior = _learn_prior(learner, for_prior) if any(scales) else None
            for scale in scales:
                found = self._candidates(learner, settings, prior, scale, for_bound, target, on_target)
                for position, candidate in zip(block, found, strict=True):
                    if candidates[position].posterior is None or candidate.bound < candidates[position].bound:
                        candidates[position] = candidate
        self._keep_best(cells, candidates)
        return candidates

    def _candidates(
        self,
        learner: PACBayesClassifier,
        settings: Sequence[Cell],
        prior: Classifiers | None,
        scale: float,
        source: _SignedRows,
        target: Matrix | None,
        on_target: bool,
    ) -> list[CellPosterior]:
        """Fit a block of cells around one prior, and stretch each w − w₀ to the length with the lowest bound."""
        samples = [source.X] if target is None else [source.X, target]
        centres = [scale * prior.margins(X)[0] if prior else np.zeros(X.shape[0]) for X in samples]
        labels = np.tile(source.signs, (len(settings), 1))
        batch = learner.fit_batch(settings, source.X, labels, target, prior_margins=np.concatenate(centres))
        norms = np.sqrt(batch.classifiers.squared_norms())
        shifts = [batch.classifiers.margins(X) for X in samples[: 2 if on_target else 1]]

        candidates = []
        for k, failure in enumerate(batch.failures):
            if failure:
                candidates.append(CellPosterior(failure=failure))
                continue
            distances = np.r_[_DISTANCES, norms[k]] if norms[k] > 0 else np.zeros(1)
            stretches = distances / (norms[k] or 1)
            margins = [centre + np.outer(stretches, shift[k]) for centre, shift in zip(centres, shifts, strict=False)]
            bounds = self._bounds(margins, source.signs, distances**2 / 2)
            best = int(np.argmin(bounds))
            shift = replace(batch.classifiers, coefficients=batch.classifiers.coefficients[[k]])
            posterior = Posterior(prior, scale, shift, float(stretches[best]), float(distances[best] ** 2 / 2))
            candidates.append(CellPosterior(float(bounds[best]), posterior, batch.n_iter[k], batch.stop_reason[k]))
        return candidates

    def _bounds(self, margins: list[np.ndarray], signs: np.ndarray, kls: np.ndarray) -> np.ndarray:
        """Seeger's bound, or with the target's margins too `TargetLimits.gibbs_risk`. It is not cut off at 1."""
        errors, delta = gaussian_errors(margins[0], signs), self.delta / self.n_priors_
        if len(margins) == 1:
            return kl_upper(errors.mean(axis=1), kl_radius(len(signs), kls, delta))
        votes = gaussian_errors(margins[1])
        joint_error, disagreement = (
            kl_upper(values.mean(axis=1), kl_radius(values.shape[1], 2 * kls, delta / 2))
            for values in (errors**2, 2 * votes * (1 - votes))
        )
        return np.minimum(disagreement, 0.5) / 2 + self.beta * joint_error

    def _keep_best(self, cells: list[Cell], candidates: list[CellPosterior]) -> None:
        bounds, posteriors = np.array([each.bound for each in candidates]), [each.posterior for each in candidates]
        if np.isnan(bounds).all():
            raise UserError(f"every cell of the grid failed, the first with: {candidates[0].failure}")
        self.best_index_ = best = int(np.nanargmin(bounds))
        posterior = posteriors[best]
        assert posterior is not None
        self.posterior_, self.kl_ = posterior, posterior.kl
        self.best_params_, self.bound_ = cells[best], min(1.0, float(bounds[best]))
        self.n_iter_, self.stop_reason_ = candidates[best].n_iter, candidates[best].stop_reason
        self.results_ = {
            "params": cells,
            "bound": np.minimum(bounds, 1),
            **{name: [getattr(each, name, None) for each in posteriors] for name in ("prior_scale", "kl")},
            "failure": [each.failure for each in candidates],
        }

    def decision_function(self, X: Rows) -> np.ndarray:
        """The normalised margin of the chosen posterior's mean."""
        check_is_fitted(self, "posterior_")
        return self.posterior_.margins(check_rows(self, X))

    def predict_proba(self, X: Rows) -> np.ndarray:
        """The Gibbs vote, as for the learners."""
        return gibbs_vote(self.decision_function(X))

    @property
    def free_params(self) -> list[str]:
        return [f"estimator__{name}" for name in self.estimator.free_params]

    def votes(self, X: Rows, positive: int) -> tuple[np.ndarray, float]:
        return ndtr(self.decision_function(X)), self.kl_

    def summary(self) -> str:
        chosen = f"{type(self.estimator).__name__} with {describe_params(self.best_params_)}"
        has_labels = any(each.role == LABELLED_TARGET for each in self.trained_on_)
        on = "target, from its own labels" if has_labels else self.minimise
        return f"{chosen}, for the lowest bound on the {on}; see `pacda certify`"

    @property
    def coef_(self) -> np.ndarray:
        return self._weights(0)

    @property
    def intercept_(self) -> np.ndarray:
        return self._weights(1)

    def _weights(self, part: int) -> np.ndarray:
        posterior = self.posterior_
        if not posterior.shift.kernel.is_linear:
            raise AttributeError("weights exist only with a linear kernel")
        terms = (posterior.prior_scale, posterior.prior), (posterior.stretch, posterior.shift)
        return np.sum([factor * each.weights(self.n_features_in_)[part] for factor, each in terms if each], axis=0)


def _learn_prior(learner: BaseEstimator, rows: _SignedRows) -> Classifiers:
    """A source-only classifier with the learner's kernel, scaled so that its margins have a mean square of 1."""
    fewest = min(np.count_nonzero(rows.signs == sign) for sign in (1, -1))
    if fewest < 2:
        raise UserError("the prior's share of the source needs two rows of each class; raise prior_share or make it 0")
    model = PBGD3(**{name: getattr(learner, name) for name in _PRIOR_PARAMS})
    search = ReverseSearchCV(model, _PRIOR_GRID, cv=min(5, int(fewest)), select="cv")
    found = learner_of(search.fit(*rows)).classifiers_
    size = np.sqrt(np.mean(found.margins(rows.X) ** 2))
    return replace(found, coefficients=found.coefficients / (size or 1))
