"""Bounds on the majority vote's risk over AdaBoost's rounds."""

from typing import Any

from matplotlib.figure import Figure

from pacda.core.words import one_line
from pacda.reporting.figures.boosting import boosting_course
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


def draw(data: LabelledColumns) -> Figure:
    course = boosting_course(data)
    figure = Figure(figsize=(WIDTH, 3.8))
    axes = figure.subplots()
    for k, ((name, values), line) in enumerate(zip(course.curves.items(), _LINES, strict=True)):
        axes.plot(range(1, len(values) + 1), values, label=name, markersize=3.5, markevery=(2 * k, 10), **line)
    axes.set(xlabel="Round of AdaBoost", ylabel="Risk, or bound on the vote's risk (δ = 0.05)", ylim=(-0.01, 1.02))
    sizes = f"{course.n_labelled:,} labelled rows, {course.n_unlabelled:,} test rows, {course.n_stumps:,} stumps"
    axes.set_title(f"{one_line(data.name)}: {sizes}", parse_math=False)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=3.4)
    return figure
