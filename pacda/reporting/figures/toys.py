"""The figures that need no results: the paper's four, on its toy samples, and the bounds over AdaBoost's rounds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator
from sklearn.preprocessing import normalize

from pacda import bounds
from pacda.core.words import one_line
from pacda.estimators.learners import DALC, PBDA
from pacda.optim.losses import ConvexRisk, Disagreement, GibbsRisk, JointError, Loss, loss_values
from pacda.reporting.figures import BLUE, DASH_DOTS, GREEN, GREY, ORANGE, PINK, RED, WIDTH
from pacda.reporting.table import three_places
from pacda.selection.validation import make_folds
from pacda.tasks.task import Labelled
from pacda.tasks.toys import (
    SOURCE_NEGATIVES,
    TARGET_NEGATIVES,
    LabelledColumns,
    Moons,
    digits,
    read_labelled_csv,
    rotated_moons,
    two_gaussians,
)

_LINES: dict[Loss, dict[str, Any]] = {
    GibbsRisk(): {"color": BLUE, "linestyle": "-"},
    ConvexRisk(): {"color": RED, "linestyle": "--"},
    Disagreement(): {"color": GREEN, "linestyle": "-."},
    JointError(): {"color": PINK, "linestyle": ":"},
}
_SYMBOLS = {
    GibbsRisk(): r"$\Phi$",
    ConvexRisk(): r"$\widetilde{\Phi}$",
    Disagreement(): r"$\Phi_d$",
    JointError(): r"$\Phi_e$",
}
_BOUND_LINES: list[dict[str, Any]] = [
    {"color": RED, "linestyle": "-", "marker": "s"},
    {"color": ORANGE, "linestyle": "--", "marker": "^"},
    {"color": GREEN, "linestyle": "-.", "marker": "v"},
    {"color": PINK, "linestyle": DASH_DOTS, "marker": "D"},
    {"color": BLUE, "linestyle": "-", "marker": "o"},
    {"color": GREY, "linestyle": "--"},
    {"color": "black", "linestyle": ":"},
    {"color": "black", "linestyle": "-"},
]
_ROUNDS = 60
_DESIGN_SHARE, _LABELLED_SHARE = 0.1, 0.45  # of the rows: those that fix the stumps, and those that train the vote


def draw_losses() -> Figure:
    """Figure 1: the probit loss and its convex surrogate, on the source's Gaussians."""
    figure = Figure(figsize=(WIDTH, 4.6))
    top, bottom = figure.subfigures(2, 1, height_ratios=[1.1, 1], squeeze=False).flat
    losses, sample = top.subplots(1, 2)
    source, target = gaussian_samples()
    _loss_curves(losses, [GibbsRisk(), ConvexRisk()])
    _scatter_classes(sample, source, "Source")
    _linear_boundary(sample, 0, "(b) The source sample, and w at θ = 0")

    panels = bottom.subplots(1, 3, sharey=True)
    for axes, letter, norm in zip(panels, "cde", (1, 2, 5), strict=True):
        curves = angle_curves(source, target, norm)
        axes.plot(curves.angles, curves.error, color="black", linewidth=0.7, label="0-1 risk")
        axes.plot(curves.angles, curves.gibbs_risk, label="Gibbs risk", **_LINES[GibbsRisk()])
        axes.plot(curves.angles, curves.convex_risk, label="Convex risk", **_LINES[ConvexRisk()])
        axes.set(title=f"({letter}) Source risks at ‖w‖ = {norm}", ylim=(0, 1.75))
        _angle_axis(axes)
    panels[0].set_ylabel("Risk")
    panels[0].legend(loc="upper center")
    return figure


def draw_gaussians() -> Figure:
    """Figure 2: what PBDA and DALC trade off, on the two Gaussians."""
    figure = Figure(figsize=(WIDTH, 5))
    top, bottom = figure.subfigures(2, 1, squeeze=False).flat
    (losses, samples), axes = top.subplots(1, 2), bottom.subplots()
    source, target = gaussian_samples()
    _loss_curves(losses, list(_LINES))
    _scatter_classes(samples, source, "Source")
    _scatter_classes(samples, target, "Target", hollow=True)
    _linear_boundary(samples, np.pi / 4, "(b) Both samples, and w at θ = π/4")

    curves = angle_curves(source, target, norm=2)
    for values, label, line in (
        (curves.gibbs_risk, "Source Gibbs risk", _LINES[GibbsRisk()]),
        (curves.convex_risk, "Source convex risk (PBDA)", _LINES[ConvexRisk()]),
        (curves.domain_disagreement, "Domain disagreement (PBDA)", {"color": ORANGE, "linestyle": DASH_DOTS}),
        (curves.joint_error, "Source joint error (DALC)", _LINES[JointError()]),
        (curves.target_disagreement, "Target disagreement (DALC)", _LINES[Disagreement()]),
        (curves.target_error, "Target error", {"color": "black", "linewidth": 0.7}),
    ):
        axes.plot(curves.angles, values, label=label, **line)
    axes.axvline(np.pi / 4, color=GREY, linewidth=0.5)
    axes.text(np.pi / 4, 0.95, " π/4", color=GREY)
    axes.set(title="(c) Against the direction of w, at ‖w‖ = 2", ylabel="Sample mean", ylim=(0, None))
    _angle_axis(axes)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def draw_reverse_validation() -> Figure:
    """Figure 3: the three steps of reverse validation, on one fold of the moons at 30°."""
    source, target = moon_samples(30)
    fold = make_folds(source.y, len(target.X), 5, random_state=0)[0]
    kept, held_out = (Labelled(source.X[rows], source.y[rows]) for rows in (fold.source, fold.held_out))
    X_target = target.X[fold.target]
    forward = DALC(kernel="rbf").fit(*kept, X_target)
    self_labelled = Labelled(X_target, forward.predict(X_target))
    reverse = DALC(kernel="rbf").fit(*self_labelled, kept.X)

    figure = Figure(figsize=(WIDTH, 2.8))
    first, second, third = figure.subplots(1, 3)

    _scatter_classes(first, kept, "Label")
    _scatter_unlabelled(first, self_labelled.X, "Unlabelled")
    _moons_boundary(first, forward)
    first.set_title("1. Learn from the source's labels,\nwith the target unlabelled")

    _scatter_classes(second, self_labelled, "Predicted", hollow=True)
    _scatter_unlabelled(second, kept.X, "")
    _moons_boundary(second, reverse)
    second.set_title("2. Learn back from the predictions,\nwith the source unlabelled")

    _scatter_classes(third, held_out, "_")
    _moons_boundary(third, reverse)
    errors = (reverse.predict(held_out.X) != held_out.y).sum()
    third.set_title(f"3. Count that model's errors on the\nheld-out source: {errors} of {len(held_out.y)}")
    figure.legend(loc="outside lower center", ncols=5, markerscale=2, handlelength=1)
    return figure


def draw_moons() -> Figure:
    """Figure 4: PBDA's and DALC's boundaries on the rotated moons."""
    figure = Figure(figsize=(WIDTH, 4.45))
    for column, degrees in zip(figure.subplots(2, 3).T, (10, 30, 50), strict=True):
        source, target = moon_samples(degrees)
        for axes, learner in zip(column, (PBDA, DALC), strict=True):
            model = learner(kernel="rbf").fit(*source, target.X)
            _scatter_classes(axes, source, "Source")
            _scatter_unlabelled(axes, target.X, "Target, unlabelled")
            _moons_boundary(axes, model)
            axes.set_title(f"{learner.__name__} at {degrees}°: target error {three_places(1 - model.score(*target))}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, markerscale=2)
    return figure


def gaussian_samples(seed: int = 0) -> tuple[Labelled, Labelled]:
    random = np.random.RandomState(seed)
    return two_gaussians(200, SOURCE_NEGATIVES, random), two_gaussians(200, TARGET_NEGATIVES, random)


def moon_samples(degrees: float, seed: int = 0) -> tuple[Labelled, Labelled]:
    random, moons = np.random.RandomState(seed), Moons(name="moons")
    source, target = (rotated_moons(moons.n_samples, moons.noise, angle, random) for angle in (0, degrees))
    return source, target


class AngleCurves(NamedTuple):
    """Sample means for w = norm·(cos θ, sin θ). They are the source's unless named otherwise."""

    angles: np.ndarray
    error: np.ndarray
    gibbs_risk: np.ndarray
    convex_risk: np.ndarray
    joint_error: np.ndarray
    domain_disagreement: np.ndarray
    target_disagreement: np.ndarray
    target_error: np.ndarray


def angle_curves(source: Labelled, target: Labelled, norm: float) -> AngleCurves:
    angles = np.linspace(-np.pi, np.pi, 721)
    weights = norm * np.c_[np.cos(angles), np.sin(angles)]
    on_source, on_target = (weights @ normalize(X).T * (2 * y - 1) for X, y in (source, target))

    def mean(loss: Loss, margins: np.ndarray) -> np.ndarray:
        return loss_values(loss, margins).mean(axis=1)

    target_disagreement = mean(Disagreement(), on_target)
    return AngleCurves(
        angles,
        error=(on_source <= 0).mean(axis=1),
        gibbs_risk=mean(GibbsRisk(), on_source),
        convex_risk=mean(ConvexRisk(), on_source),
        joint_error=mean(JointError(), on_source),
        domain_disagreement=np.abs(mean(Disagreement(), on_source) - target_disagreement),
        target_disagreement=target_disagreement,
        target_error=(on_target <= 0).mean(axis=1),
    )


def _loss_curves(axes: Axes, losses: Sequence[Loss]) -> None:
    margins = np.linspace(-3, 3, 301)
    for loss in losses:
        axes.plot(margins, loss_values(loss, margins), label=_SYMBOLS[loss], **_LINES[loss])
    axes.set(xlabel="Normalised margin", ylabel="Loss", title="(a) Losses")
    axes.legend(loc="upper right")


def _angle_axis(axes: Axes) -> None:
    axes.set_xticks(np.pi * np.linspace(-1, 1, 5), ["−π", "−π/2", "0", "π/2", "π"])
    axes.set(xlabel="θ", xlim=(-np.pi, np.pi))


def _scatter_classes(axes: Axes, sample: Labelled, name: str = "", hollow: bool = False) -> None:
    for label, sign, colour, marker in ((1, "+", BLUE, "^"), (0, "−", ORANGE, "o")):
        x, y = sample.X[sample.y == label].T
        face, text = "none" if hollow else colour, f"{name} {sign}"
        axes.scatter(x, y, s=7, marker=marker, facecolors=face, edgecolors=colour, linewidths=0.5, label=text)


def _scatter_unlabelled(axes: Axes, X: np.ndarray, name: str) -> None:
    axes.scatter(X[:, 0], X[:, 1], s=5, marker="x", color=GREY, linewidths=0.4, label=name)


def _linear_boundary(axes: Axes, angle: float, title: str) -> None:
    cos, sin = np.cos(angle), np.sin(angle)
    axes.axline((0, 0), (-sin, cos), color="black", linewidth=1)
    axes.annotate("", (2 * cos, 2 * sin), (0, 0), arrowprops={"arrowstyle": "-|>", "color": "black", "shrinkA": 0})
    axes.set(xlim=(-4, 4), ylim=(-4, 4), aspect="equal", title=title)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1, markerscale=1.6)


def _moons_boundary(axes: Axes, model: BaseEstimator) -> None:
    x, y = np.meshgrid(np.linspace(-1.3, 2.3, 120), np.linspace(-1.2, 1.7, 100))
    margins = model.decision_function(np.c_[x.ravel(), y.ravel()]).reshape(x.shape)
    axes.contourf(x, y, margins, [-np.inf, 0, np.inf], colors=[ORANGE, BLUE], alpha=0.1, zorder=0)
    axes.contour(x, y, margins, [0], colors="black", linewidths=1)
    axes.set(xticks=[], yticks=[], aspect="equal")
    axes.spines[:].set_visible(False)


def draw_bounds(path: Path | None = None) -> Figure:
    """Bounds on the majority vote's risk over AdaBoost's rounds, on a labelled table or else on the digits."""
    data = read_labelled_csv(path) if path else digits()
    curves, sizes = bound_curves(data)
    figure = Figure(figsize=(WIDTH, 3.8))
    axes = figure.subplots()
    for k, ((name, values), line) in enumerate(zip(curves.items(), _BOUND_LINES, strict=True)):
        axes.plot(range(1, len(values) + 1), values, label=name, markersize=3.5, markevery=(2 * k, 10), **line)
    axes.set(xlabel="Round of AdaBoost", ylabel="Risk, or bound on the vote's risk (δ = 0.05)", ylim=(-0.01, 1.02))
    axes.set_title(f"{one_line(data.name)}: {sizes}", parse_math=False)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=3.4)
    return figure


def stumps(columns: list[np.ndarray], design: np.ndarray) -> np.ndarray:
    """±1 votes of stumps and their opposites. Categories and thresholds come from the `design` rows alone."""
    tests = []
    for column in columns:
        if column.dtype.kind == "f":
            known = column[design][~np.isnan(column[design])]
            thresholds = np.unique(np.quantile(known, np.arange(1, 10) / 10)) if len(known) else known
            tests += [column > threshold for threshold in thresholds]
        else:
            tests += [column == category for category in np.unique(column[design])]
    votes = np.where(np.transpose(tests), 1, -1).astype(np.int8)
    return np.c_[votes, -votes]


def adaboost(votes: np.ndarray, y: np.ndarray, n_rounds: int) -> list[np.ndarray]:
    """The posterior over the voters after each round. scikit-learn's AdaBoost cannot take a fixed set of them."""
    agreements, weights, posteriors = votes * y[:, None].astype(float), np.zeros(votes.shape[1]), []
    for _ in range(n_rounds):
        margins = agreements @ weights
        masses = np.exp(margins.min() - margins)
        edges = masses @ agreements / masses.sum()
        weights[edges.argmax()] += np.arctanh(np.clip(edges.max(), 1e-9, 1 - 1e-9))
        posteriors.append(weights / weights.sum())
    return posteriors


def bound_curves(data: LabelledColumns, delta: float = 0.05) -> tuple[dict[str, list[float]], str]:
    """Each curve's value in each round, and the sizes in words. The stumps are fixed without the labelled sample."""
    order = np.random.default_rng(0).permutation(len(data.y))
    cuts = np.ceil(np.cumsum([_DESIGN_SHARE, _LABELLED_SHARE]) * len(order)).astype(int)
    design, labelled, test = np.split(order, cuts)
    votes, n, N = stumps(data.features, design), len(labelled), len(labelled) + len(test)

    curves: dict[str, list[float]] = {}
    for rho in adaboost(votes[labelled], data.y[labelled], _ROUNDS):
        errors, kl = bounds.vote_errors(votes, rho, data.y), bounds.vote_kl(rho)
        (r, d, _, _), on_test = bounds.quantities(errors[labelled]), bounds.quantities(errors[test])
        pooled = bounds.disagreement(errors[np.r_[labelled, test]])
        for name, value in {
            "Factor 2": bounds.factor_two(r, n, kl, delta),
            "C-bound 1": bounds.c_bound_1(r, d, n, kl, delta),
            "Semi-supervised": bounds.semi_supervised(r, pooled, n, N, kl, delta),
            "Transductive": bounds.transductive_c_bound(r, pooled, n, N, kl, delta),
            "C-bound 2": bounds.c_bound_2(r, d, n, kl, delta),
            "C-bound (test)": bounds.c_bound(on_test.gibbs_risk, on_test.disagreement),
            "Gibbs risk (test)": on_test.gibbs_risk,
            "Vote's risk (test)": on_test.vote_risk,
        }.items():
            curves.setdefault(name, []).append(value)
    return curves, f"{n:,} labelled rows, {len(test):,} test rows, {votes.shape[1]:,} stumps"
