"""Figure 3: the three steps of reverse validation, on one fold of the moons at 30°."""

from matplotlib.figure import Figure

from pacda.estimators.dalc import DALC
from pacda.reporting.figures import parts
from pacda.reporting.figures.canvas import WIDTH
from pacda.reporting.figures.toys import moon_samples
from pacda.selection.folds import make_folds
from pacda.tasks.task import Labelled


def draw() -> Figure:
    source, target = moon_samples(30)
    fold = make_folds(source.y, len(target.X), 5, random_state=0)[0]
    kept, held_out = (Labelled(source.X[rows], source.y[rows]) for rows in (fold.source, fold.held_out))
    X_target = target.X[fold.target]
    forward = DALC(kernel="rbf").fit(*kept, X_target)
    self_labelled = Labelled(X_target, forward.predict(X_target))
    reverse = DALC(kernel="rbf").fit(*self_labelled, kept.X)

    figure = Figure(figsize=(WIDTH, 2.8))
    first, second, third = figure.subplots(1, 3)

    parts.classes(first, kept, "Label")
    parts.unlabelled(first, self_labelled.X, "Unlabelled")
    parts.moons_boundary(first, forward)
    first.set_title("1. Learn from the source's labels,\nwith the target unlabelled")

    parts.classes(second, self_labelled, "Predicted", hollow=True)
    parts.unlabelled(second, kept.X, "")
    parts.moons_boundary(second, reverse)
    second.set_title("2. Learn back from the predictions,\nwith the source unlabelled")

    parts.classes(third, held_out, "_")
    parts.moons_boundary(third, reverse)
    errors = (reverse.predict(held_out.X) != held_out.y).sum()
    third.set_title(f"3. Count that model's errors on the\nheld-out source: {errors} of {len(held_out.y)}")
    figure.legend(loc="outside lower center", ncols=5, markerscale=2, handlelength=1)
    return figure
