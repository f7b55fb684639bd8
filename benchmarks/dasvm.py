"""Time one DASVM fit on an Amazon pair, beside skada's DASVMClassifier on the same unit rows, on one core.

skada's takes dense rows only, and moves a few of them a round. It gets the same liblinear SVM, which is far
quicker than its default SVC, and is cut short, so its time here is less than that of a whole fit.
"""

import argparse
import time

import numpy as np
from common import amazon_pair, machine
from skada import DASVMClassifier
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from pacda import DASVM, SVM
from pacda.core.problem import Problem
from pacda.core.rows import stack
from pacda.selection.fitting import fit_one


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pair", default="books->electronics")
    parser.add_argument("--rounds", type=int, default=13, help="skada's max_iter; its default is 1,000")
    options = parser.parse_args()
    task = amazon_pair(options.pair)
    X, y = task.source

    start = time.process_time()
    ours = DASVM().fit(X, y, task.target)
    our_seconds = time.process_time() - start

    source, target = np.vsplit(normalize(stack([X, task.target])).toarray(), [len(y)])
    start = time.process_time()
    theirs = fit_one(
        DASVMClassifier(SVM().solver(), max_iter=options.rounds, save_indices=True), Problem.of(source, y, target)
    )
    their_seconds = time.process_time() - start

    print(f"One DASVM fit on {options.pair}, on one core of {machine()}\n")
    print(f"pacda {our_seconds:6.2f} s for a whole fit of {ours.n_iter_} rounds")
    moved = theirs.indices_target_added[-2].sum()
    print(f"skada {their_seconds:6.2f} s for at most {options.rounds} rounds, which labelled {moved} target rows")
    print(f"pacda is at least {their_seconds / our_seconds:.0f} times as fast")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
