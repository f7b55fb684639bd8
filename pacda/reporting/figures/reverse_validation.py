"""Figure 3: the three steps of reverse validation, on one fold of the moons at 30°."""

from matplotlib.figure import Figure

from pacda.reporting.figures import parts
from pacda.reporting.figures.canvas import WIDTH
from pacda.reporting.figures.toys import moon_samples, reverse_steps


def draw() -> Figure:
    source, target = moon_samples(30)
    steps = reverse_steps(source, target.X)
    figure = Figure(figsize=(WIDTH, 2.8))
    first, second, third = figure.subplots(1, 3)

    parts.classes(first, steps.source, "Label")
    parts.unlabelled(first, steps.self_labelled.X, "Unlabelled")
    parts.moons_boundary(first, steps.forward)
    first.set_title("1. Learn from the source's labels,\nwith the target unlabelled")

    parts.classes(second, steps.self_labelled, "Predicted", hollow=True)
    parts.unlabelled(second, steps.source.X, "")
    parts.moons_boundary(second, steps.reverse)
    second.set_title("2. Learn back from the predictions,\nwith the source unlabelled")

    parts.classes(third, steps.held_out, "_")
    parts.moons_boundary(third, steps.reverse)
    errors = (steps.reverse.predict(steps.held_out.X) != steps.held_out.y).sum()
    third.set_title(f"3. Count that model's errors on the\nheld-out source: {errors} of {len(steps.held_out.y)}")
    figure.legend(loc="outside lower center", ncols=5, markerscale=2, handlelength=1)
    return figure
