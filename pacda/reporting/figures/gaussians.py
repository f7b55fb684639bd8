"""Figure 2: what PBDA and DALC trade off, on the two Gaussians."""

import numpy as np
from matplotlib.figure import Figure

from pacda.optim.losses import Loss
from pacda.reporting.figures import parts
from pacda.reporting.figures.canvas import DASH_DOTS, GREY, ORANGE, WIDTH
from pacda.reporting.figures.toys import angle_curves, gaussian_samples


def draw() -> Figure:
    figure = Figure(figsize=(WIDTH, 5))
    top, bottom = figure.subfigures(2, 1, squeeze=False).flat
    (losses, samples), axes = top.subplots(1, 2), bottom.subplots()
    source, target = gaussian_samples()
    parts.loss_curves(losses, list(parts.LINES))
    parts.classes(samples, source, "Source")
    parts.classes(samples, target, "Target", hollow=True)
    parts.linear_boundary(samples, np.pi / 4, "(b) Both samples, and w at θ = π/4")

    curves = angle_curves(source, target, norm=2)
    for values, label, line in (
        (curves.gibbs_risk, "Source Gibbs risk", parts.LINES[Loss.GIBBS_RISK]),
        (curves.convex_risk, "Source convex risk (PBDA)", parts.LINES[Loss.CONVEX_RISK]),
        (curves.domain_disagreement, "Domain disagreement (PBDA)", {"color": ORANGE, "linestyle": DASH_DOTS}),
        (curves.joint_error, "Source joint error (DALC)", parts.LINES[Loss.JOINT_ERROR]),
        (curves.target_disagreement, "Target disagreement (DALC)", parts.LINES[Loss.DISAGREEMENT]),
        (curves.target_error, "Target error", {"color": "black", "linewidth": 0.7}),
    ):
        axes.plot(curves.angles, values, label=label, **line)
    axes.axvline(np.pi / 4, color=GREY, linewidth=0.5)
    axes.text(np.pi / 4, 0.95, " π/4", color=GREY)
    axes.set(title="(c) Against the direction of w, at ‖w‖ = 2", ylabel="Sample mean", ylim=(0, None))
    parts.angle_axis(axes)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
