"""Time DALC's reverse validation against baselines that fit cell by cell with SciPy's L-BFGS-B.

All run on one core, on the same folds and grid, with the same start, tolerances and `max_iter`.
The dense baselines are slow, so they run a random sample of the cells. Their totals are the sparse
baseline's total, times their ratio to it on that sample.
The learner of docs/losses.md then searches a grid of the same size.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
from common import amazon_pair, machine, verdict
from scipy_dalc import AuthorsFit, Baseline, ConvergedFit, LeanDenseFit, SparseFit
from sklearn.model_selection import ParameterGrid
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from pacda import DALC
from pacda.optim.solvers import SOLVERS
from pacda.selection.fitting import Cell
from pacda.selection.validation import Fold, Step, make_folds
from pacda.tasks.task import Task

N_FOLDS, N_TURNS = 5, 3
GOOD_ERROR = 0.3
SPARSE = "SciPy, sparse"
TARGETS, TUTORIAL_TARGET = {"paper": 20, "converged": 15}, 0.5
DENSE = {"SciPy, dense Gram, as the authors": AuthorsFit, "SciPy, dense Gram, lean": LeanDenseFit}
BASELINES = {"paper": {SPARSE: SparseFit, **DENSE}, "converged": {SPARSE: ConvergedFit}}


def measure(task: Task, solver: str, cells: list[Cell], folds: list[Fold], sample: np.ndarray) -> dict[str, np.ndarray]:
    """Each method's figures by cell, in the order of `Baseline.validate`, as means over folds. NaN if not run."""
    baselines = BASELINES[solver]
    Step(DALC(solver=solver, max_iter=3), cells[:2], "reverse_cv", folds[0]).validate(task.problem)  # compiles
    found = {name: np.full((len(folds), 4, len(cells)), np.nan) for name in ("pacda", *baselines)}
    for k, fold in enumerate(folds):
        theirs = {name: Baseline(fit, task, fold, max_iter=SOLVERS[solver][1]) for name, fit in baselines.items()}
        # pacda runs the whole grid in each turn and the baselines a part, so both meet the machine's slow spells.
        turns = []
        for part in np.array_split(range(len(cells)), N_TURNS):
            start = time.process_time()
            ours = Step(DALC(solver=solver), cells, "reverse_cv", fold).validate(task.problem, task.evaluation.X)
            turns.append(time.process_time() - start)
            for name, baseline in theirs.items():
                for cell in part if name == SPARSE else np.intersect1d(part, sample):
                    found[name][k, :, cell] = baseline.validate(cells[cell])
        seconds = np.full(len(cells), np.mean(turns) / len(cells))
        found["pacda"][k] = seconds, ours.n_iter, task.error(ours.predictions), ours.risk
    return {name: values.mean(axis=0) for name, values in found.items()}


def tutorial_speed(task: Task, solver: str, cells: list[Cell], fold: Fold) -> float:
    """DALC's least time over that of the tutorial's learner, which gets the same weights for its two terms."""
    page, names = (Path(__file__).parent.parent / "docs/losses.md").read_text("utf-8"), {"__name__": __name__}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    searches = (DALC, cells), (names["TSVM"], [{"C": cell["B"], "C_target": cell["C"]} for cell in cells])
    seconds = np.full(2, np.inf)
    for k, (learner, grid) in [*enumerate(searches)] * N_TURNS:
        Step(learner(solver=solver, max_iter=3), grid[:2], "reverse_cv", fold).validate(task.problem)  # compiles
        start = time.process_time()
        Step(learner(solver=solver), grid, "reverse_cv", fold).validate(task.problem)
        seconds[k] = min(seconds[k], time.process_time() - start)
    return seconds[0] / seconds[1]


def error_difference(a: np.ndarray, b: np.ndarray) -> str:
    good = np.minimum(a, b) < GOOD_ERROR
    return f"{np.abs(a - b)[good].mean():.4f} over {good.sum()} cells" if good.any() else "no such cell"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--solver", choices=BASELINES, default="paper")
    parser.add_argument("--pair", default="books->electronics")
    parser.add_argument("--side", type=int, default=10, help="values on each axis of the grid")
    parser.add_argument(
        "--folds", type=int, choices=range(1, N_FOLDS + 1), default=1, help="how many of the folds to run"
    )
    parser.add_argument("--sample", type=int, default=4, help="cells for the dense baselines")
    options = parser.parse_args()

    task = amazon_pair(options.pair)
    cells = list(ParameterGrid({"B": np.logspace(0, 8, options.side), "C": np.logspace(-2, 6, options.side)}))
    folds = make_folds(task.source.y, task.target.shape[0], N_FOLDS, random_state=0)[: options.folds]
    sample = np.random.default_rng(0).permutation(len(cells))[: options.sample]
    found = measure(task, options.solver, cells, folds, sample)

    our_seconds, sparse_seconds = found["pacda"][0], found[SPARSE][0]
    rows = []
    for name, (seconds, n_iter, errors, _) in found.items():
        ran = ~np.isnan(seconds)
        total = sparse_seconds.sum() * seconds[ran].sum() / sparse_seconds[ran].sum()
        rows.append([name, ran.sum(), f"{n_iter[ran].mean():.0f}", f"{total:.1f}", f"{total / our_seconds.sum():.1f}"])
        rows[-1] += ["" if name == other else error_difference(found[other][2], errors) for other in ("pacda", SPARSE)]

    print(f"DALC's reverse validation on {options.pair}: solver {options.solver}, {len(folds)} of {N_FOLDS} folds")
    print(f"One core of {machine()}\n")
    header = ["Method", "Cells", "Iterations", "Seconds", "Times pacda's", "Errors against pacda", "Against SciPy"]
    print(tabulate(rows, header, disable_numparse=True))
    print("\nIterations: the mean of a forward fit. Seconds: processor time for the whole grid on one fold.")
    print(f"Errors: mean absolute difference, where either target error is under {GOOD_ERROR}.")
    gain, target = sparse_seconds.sum() / our_seconds.sum(), TARGETS[options.solver]
    print(f"pacda is {gain:.1f} times as fast as sparse SciPy {verdict(gain >= target, f'at least {target}')}")
    speed = tutorial_speed(task, options.solver, cells, folds[0])
    met = verdict(speed >= TUTORIAL_TARGET, f"at least {TUTORIAL_TARGET}")
    print(f"The tutorial's learner searches {speed:.2f} times as fast as DALC {met}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
