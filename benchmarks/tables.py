"""`pacda.fit` on a large table, against scikit-learn's boosted trees: processor time, peak memory and target error.

The source is the first 100,000 rows of weatherAUS, and the target the other 42,193. Each side has one thread and a
process of its own, which holds the DataFrame too, and first fits a few rows to import and to load compiled loops.
"""

import argparse
import os
import re
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import data_paths, machine, verdict
from sklearn.ensemble import HistGradientBoostingClassifier
from tabulate import tabulate

import pacda

N_ROWS, LABEL, LEAK = 100_000, "RainTomorrow", "RISK_MM"  # the last is tomorrow's rainfall
MOST_TIMES, MOST_GIB = 8, 0.8
Predict = Callable[[pd.DataFrame], Any]


def fit_pacda(source: pd.DataFrame, target: pd.DataFrame) -> Predict:
    return pacda.fit(source, target, label=LABEL).predict


def fit_boosting(source: pd.DataFrame, target: pd.DataFrame) -> Predict:
    """With its defaults, and its own fast handling of categories and missing values. It cannot read the date."""
    X = source.drop(columns=["Date", LABEL])
    kinds = dict.fromkeys(X.select_dtypes(exclude="number"), "category")
    model = HistGradientBoostingClassifier(random_state=0).fit(X.astype(kinds), source[LABEL])
    return lambda rows: model.predict(rows[X.columns].astype(kinds))


def measure(fit: Callable[[pd.DataFrame, pd.DataFrame], Predict], path: Path) -> tuple[float, float, float]:
    """The fit's processor seconds, the process's peak in GiB, and the error on the target."""
    warnings.simplefilter("ignore", pacda.AdaptationWarning)
    frame = pd.read_csv(path).drop(columns=LEAK)
    source, target, labels = frame[:N_ROWS], frame[N_ROWS:].drop(columns=LABEL), frame[LABEL][N_ROWS:]
    fit(source[::200], target[::200])
    started = time.process_time()
    predict = fit(source, target)
    seconds = time.process_time() - started
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 2**20
    return seconds, peak, float(np.mean(predict(target) != labels.to_numpy()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="The two sides take turns, and medians are shown.")
    repeats = parser.parse_args().repeats
    (path,) = data_paths("shifts", ["weatherAUS.csv.zip"])
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        found = list(pool.map(measure, [fit_boosting, fit_pacda] * repeats, [path] * 2 * repeats))
    theirs, ours = np.median(found[::2], axis=0), np.median(found[1::2], axis=0)
    rows = [["HistGradientBoostingClassifier", *theirs], ["pacda.fit", *ours]]
    print(f"On one core of {machine()}\n")
    print(tabulate(rows, ["", "Seconds", "Peak GiB", "Target error"], floatfmt=["", ".1f", ".2f", ".4f"]))
    ratio = ours[0] / theirs[0]
    print(f"\npacda.fit takes {ratio:.1f} times as long", verdict(ratio <= MOST_TIMES, f"at most {MOST_TIMES}"))
    print(f"Its peak is {ours[1]:.2f} GiB", verdict(ours[1] <= MOST_GIB, f"at most {MOST_GIB}"))


if __name__ == "__main__":
    main()
