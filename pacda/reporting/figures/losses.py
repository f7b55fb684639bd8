"""Figure 1: the probit loss and its convex surrogate, on the source's Gaussians."""

from matplotlib.figure import Figure

from pacda.optim.losses import Loss
from pacda.reporting.figures import parts
from pacda.reporting.figures.canvas import WIDTH
from pacda.reporting.figures.toys import angle_curves, gaussian_samples


def draw() -> Figure:
    figure = Figure(figsize=(WIDTH, 4.6))
    top, bottom = figure.subfigures(2, 1, height_ratios=[1.1, 1], squeeze=False).flat
    losses, sample = top.subplots(1, 2)
    source, target = gaussian_samples()
    parts.loss_curves(losses, [Loss.GIBBS_RISK, Loss.CONVEX_RISK])
    parts.classes(sample, source, "Source")
    parts.linear_boundary(sample, 0, "(b) The source sample, and w at θ = 0")

    panels = bottom.subplots(1, 3, sharey=True)
    for axes, letter, norm in zip(panels, "cde", (1, 2, 5), strict=True):
        curves = angle_curves(source, target, norm)
        axes.plot(curves.angles, curves.error, color="black", linewidth=0.7, label="0-1 risk")
        axes.plot(curves.angles, curves.gibbs_risk, label="Gibbs risk", **parts.LINES[Loss.GIBBS_RISK])
        axes.plot(curves.angles, curves.convex_risk, label="Convex risk", **parts.LINES[Loss.CONVEX_RISK])
        axes.set(title=f"({letter}) Source risks at ‖w‖ = {norm}", ylim=(0, 1.75))
        parts.angle_axis(axes)
    panels[0].set_ylabel("Risk")
    panels[0].legend(loc="upper center")
    return figure
