"""Panels that several of the paper's figures have."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from pacda.optim.losses import Loss, loss_values
from pacda.reporting.figures.canvas import BLUE, GREEN, GREY, ORANGE, PINK, RED
from pacda.tasks.task import Labelled

LINES: dict[Loss, dict[str, Any]] = {
    Loss.GIBBS_RISK: {"color": BLUE, "linestyle": "-"},
    Loss.CONVEX_RISK: {"color": RED, "linestyle": "--"},
    Loss.DISAGREEMENT: {"color": GREEN, "linestyle": "-."},
    Loss.JOINT_ERROR: {"color": PINK, "linestyle": ":"},
}
_SYMBOLS = {
    Loss.GIBBS_RISK: r"$\Phi$",
    Loss.CONVEX_RISK: r"$\widetilde{\Phi}$",
    Loss.DISAGREEMENT: r"$\Phi_d$",
    Loss.JOINT_ERROR: r"$\Phi_e$",
}


def loss_curves(axes: Axes, losses: Sequence[Loss]) -> None:
    margins = np.linspace(-3, 3, 301)
    for loss in losses:
        axes.plot(margins, loss_values(loss, margins), label=_SYMBOLS[loss], **LINES[loss])
    axes.set(xlabel="Normalised margin", ylabel="Loss", title="(a) Losses")
    axes.legend(loc="upper right")


def angle_axis(axes: Axes) -> None:
    axes.set_xticks(np.pi * np.linspace(-1, 1, 5), ["−π", "−π/2", "0", "π/2", "π"])
    axes.set(xlabel="θ", xlim=(-np.pi, np.pi))


def classes(axes: Axes, sample: Labelled, name: str = "", hollow: bool = False) -> None:
    for label, sign, colour, marker in ((1, "+", BLUE, "^"), (0, "−", ORANGE, "o")):
        x, y = sample.X[sample.y == label].T
        face = "none" if hollow else colour
        axes.scatter(
            x, y, s=7, marker=marker, facecolors=face, edgecolors=colour, linewidths=0.5, label=f"{name} {sign}"
        )


def unlabelled(axes: Axes, X: np.ndarray, name: str) -> None:
    axes.scatter(X[:, 0], X[:, 1], s=5, marker="x", color=GREY, linewidths=0.4, label=name)


def linear_boundary(axes: Axes, angle: float, title: str) -> None:
    cos, sin = np.cos(angle), np.sin(angle)
    axes.axline((0, 0), (-sin, cos), color="black", linewidth=1)
    axes.annotate("", (2 * cos, 2 * sin), (0, 0), arrowprops={"arrowstyle": "-|>", "color": "black", "shrinkA": 0})
    axes.set(xlim=(-4, 4), ylim=(-4, 4), aspect="equal", title=title)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1, markerscale=1.6)


def moons_boundary(axes: Axes, model: BaseEstimator) -> None:
    x, y = np.meshgrid(np.linspace(-1.3, 2.3, 120), np.linspace(-1.2, 1.7, 100))
    margins = model.decision_function(np.c_[x.ravel(), y.ravel()]).reshape(x.shape)
    axes.contourf(x, y, margins, [-np.inf, 0, np.inf], colors=[ORANGE, BLUE], alpha=0.1, zorder=0)
    axes.contour(x, y, margins, [0], colors="black", linewidths=1)
    axes.set(xticks=[], yticks=[], aspect="equal")
    axes.spines[:].set_visible(False)
