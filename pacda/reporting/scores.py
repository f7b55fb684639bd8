"""What `pacda score` prints."""

from collections.abc import Sequence

from tabulate import tabulate

from pacda.core.words import one_line
from pacda.evidence.score import Score


def describe_score(found: Score, classes: Sequence[str], positive: str | None) -> str:
    low, high = found.interval
    source_only = "not kept in this older model; fit it again"
    if found.source_only_error is not None:
        source_only = f"{found.source_only_error:.4f} for a logistic regression that does not adapt"
    lines = {
        "Error": f"{found.error:.4f} on {found.n:,} rows (95% interval: {low:.4f} to {high:.4f})",
        "  source only": source_only,
        "  majority": f"{found.majority_error:.4f} for always guessing these rows' commonest class",
        "Balanced error": f"{found.balanced_error:.4f}",
    }
    about = "mean over the classes" if positive is None else f"for {one_line(positive)}"
    for name, value in (("AUC", found.auc), ("Precision", found.precision), ("Recall", found.recall), ("F1", found.f1)):
        lines[name] = f"{'undefined' if value is None else f'{value:.4f}'} {about}"

    names = [*map(one_line, classes), "(other)"]
    rows = [[name, *counts] for name, counts in zip(names, found.confusion, strict=False)]
    align = ["left", *["right"] * len(classes)]
    confusion = tabulate(rows, ["True \\ predicted", *names[:-1]], disable_numparse=True, colalign=align)
    return "\n".join([*(f"{title:16}{text}" for title, text in lines.items()), "", confusion])
