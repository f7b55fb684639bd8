"""Time DALC's reverse validation against baselines that fit cell by cell with SciPy's L-BFGS-B.

All run on one core, on the same folds and grid, with the same start, tolerances and `max_iter`.
The dense baselines are slow, so they run a random sample of the cells. Their totals are the sparse
baseline's total, times their ratio to it on that sample.
"""

import argparse
import time

import numpy as np
from common import amazon_pair, machine
from scipy_dalc import AuthorsFit, Baseline, LeanDenseFit, SparseFit
from sklearn.model_selection import ParameterGrid
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from pacda import DALC
from pacda.datasets.task import Task
from pacda.selection.fitting import Cell
from pacda.selection.folds import make_folds
from pacda.selection.validation import validate

MAX_ITER = 100
N_FOLDS = 5
GOOD_ERROR = 0.3
SPARSE = "SciPy, sparse"
BASELINES = {
    SPARSE: SparseFit,
    "SciPy, dense Gram, as the authors": AuthorsFit,
    "SciPy, dense Gram, lean": LeanDenseFit,
}


def measure(task: Task, cells: list[Cell], sample: np.ndarray) -> dict[str, np.ndarray]:
    """Each method's seconds, reverse risk and target error by cell, as means over folds. NaN if not run."""
    X, y = task.source
    DALC(max_iter=3).fit(X, y, task.target)  # compiles the loops
    found = {name: np.full((N_FOLDS, 3, len(cells)), np.nan) for name in ("pacda", *BASELINES)}
    # Taking turns on each fold spreads any change in the machine's load over all methods.
    for k, fold in enumerate(make_folds(y, task.target.shape[0], N_FOLDS, random_state=0)):
        start = time.perf_counter()
        ours = validate(DALC(max_iter=MAX_ITER), cells, "reverse_cv", fold, X, y, task.target, task.evaluation.X)
        seconds = np.full(len(cells), (time.perf_counter() - start) / len(cells))
        found["pacda"][k] = seconds, ours.risk, task.error(ours.predictions)
        for name, fit in BASELINES.items():
            baseline = Baseline(fit, task, fold, MAX_ITER)
            for cell in range(len(cells)) if name == SPARSE else sample:
                found[name][k, :, cell] = baseline.validate(cells[cell])
    return {name: values.mean(axis=0) for name, values in found.items()}


def error_difference(a: np.ndarray, b: np.ndarray) -> str:
    good = np.minimum(a, b) < GOOD_ERROR
    return f"{np.abs(a - b)[good].mean():.4f} over {good.sum()} cells" if good.any() else "no such cell"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pair", default="books->electronics")
    parser.add_argument("--side", type=int, default=10, help="values on each axis of the grid")
    parser.add_argument("--sample", type=int, default=10, help="cells for the dense baselines")
    options = parser.parse_args()

    axes = {"B": np.logspace(0, 8, options.side), "C": np.logspace(-2, 6, options.side)}
    cells = list(ParameterGrid(axes))
    sample = np.random.default_rng(0).permutation(len(cells))[: options.sample]
    found = measure(amazon_pair(options.pair), cells, sample)

    (our_seconds, _, our_errors), (sparse_seconds, _, sparse_errors) = found["pacda"], found[SPARSE]
    rows = [["pacda", len(cells), f"{N_FOLDS * our_seconds.sum():.1f}"]]
    for name in BASELINES:
        seconds, _, errors = found[name]
        ran = ~np.isnan(seconds)
        total = sparse_seconds.sum() * seconds[ran].sum() / sparse_seconds[ran].sum()
        ratio = f"{total / our_seconds.sum():.1f}"
        control = "" if name == SPARSE else error_difference(sparse_errors, errors)
        rows.append([name, ran.sum(), f"{N_FOLDS * total:.1f}", ratio, error_difference(our_errors, errors), control])

    print(f"DALC's reverse validation on {options.pair}: {N_FOLDS} folds, max_iter = {MAX_ITER}")
    print(f"One core of {machine()}\n")
    header = ["Method", "Cells run", "Seconds", "Times pacda's", "Errors against pacda", "Against sparse SciPy"]
    print(tabulate(rows, header, disable_numparse=True))
    print(f"\nErrors: mean absolute difference, where either target error is under {GOOD_ERROR}.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
