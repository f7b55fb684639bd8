"""Figure 4: PBDA's and DALC's boundaries on the rotated moons."""

from matplotlib.figure import Figure

from pacda.estimators.dalc import DALC
from pacda.estimators.pbda import PBDA
from pacda.reporting.figures import parts
from pacda.reporting.figures.canvas import WIDTH
from pacda.reporting.figures.toys import moon_samples


def draw() -> Figure:
    figure = Figure(figsize=(WIDTH, 4.45))
    for column, degrees in zip(figure.subplots(2, 3).T, (10, 30, 50), strict=True):
        source, target = moon_samples(degrees)
        for axes, learner in zip(column, (PBDA, DALC), strict=True):
            model = learner(kernel="rbf").fit(*source, target.X)
            parts.classes(axes, source, "Source")
            parts.unlabelled(axes, target.X, "Target, unlabelled")
            parts.moons_boundary(axes, model)
            axes.set_title(f"{learner.__name__} at {degrees}°: target error {1 - model.score(*target):.2f}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, markerscale=2)
    return figure
