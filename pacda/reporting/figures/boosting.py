"""The bounds over AdaBoost's rounds, on stumps that were fixed without the labelled sample."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from pacda import bounds
from pacda.core.words import one_line
from pacda.reporting.figures.canvas import BLUE, DASH_DOTS, GREEN, GREY, ORANGE, PINK, RED, WIDTH
from pacda.tasks.toys import LabelledColumns

_LINES: list[dict[str, Any]] = [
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
_DESIGN_SHARE, _LABELLED_SHARE = 0.1, 0.45


def draw_bounds(data: LabelledColumns) -> Figure:
    """Bounds on the majority vote's risk over AdaBoost's rounds."""
    found = bound_curves(data)
    figure = Figure(figsize=(WIDTH, 3.8))
    axes = figure.subplots()
    for k, ((name, values), line) in enumerate(zip(found.curves.items(), _LINES, strict=True)):
        axes.plot(range(1, len(values) + 1), values, label=name, markersize=3.5, markevery=(2 * k, 10), **line)
    axes.set(xlabel="Round of AdaBoost", ylabel="Risk, or bound on the vote's risk (δ = 0.05)", ylim=(-0.01, 1.02))
    sizes = f"{found.n_labelled:,} labelled rows, {found.n_unlabelled:,} test rows, {found.n_stumps:,} stumps"
    axes.set_title(f"{one_line(data.name)}: {sizes}", parse_math=False)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=3.4)
    return figure


class BoundCurves(NamedTuple):
    """Each curve has a value per round."""

    n_labelled: int
    n_unlabelled: int
    n_stumps: int
    curves: dict[str, list[float]]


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


def bound_curves(data: LabelledColumns, delta: float = 0.05) -> BoundCurves:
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
    return BoundCurves(n, len(test), votes.shape[1], curves)
