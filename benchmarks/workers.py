"""Time `pacda run amazon`, from start to exit, with one worker and with two. It takes about half an hour."""

import argparse
import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory
from typing import NamedTuple

from common import machine, verdict

TARGET = 1.85


class Run(NamedTuple):
    seconds: float
    processor_seconds: float
    """Of the run's own process and of its workers."""
    table: str


def pacda(*arguments: str) -> str:
    done = subprocess.run([sys.executable, "-m", "pacda", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def run(pairs: str | None, algorithms: str | None, jobs: int) -> Run:
    """With an empty cache."""
    given = {"task.pairs": pairs, "algorithms": algorithms}
    settings = [f"--set={key}=[{value}]" for key, value in given.items() if value]
    with TemporaryDirectory() as out:
        before, start = os.times(), time.perf_counter()
        pacda("run", "amazon", *settings, "--jobs", str(jobs), "--out", out)
        after, seconds = os.times(), time.perf_counter() - start
        used = after.children_user + after.children_system - before.children_user - before.children_system
        return Run(seconds, used, pacda("table", out, "--format", "json"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", help="such as 'books->dvd,dvd->books' (default: all twelve)")
    parser.add_argument("--algorithms", help="such as PBDA,DALC (default: all six)")
    options = parser.parse_args()

    # numba compiles each loop on its first use, which would count against the first run.
    quick = ["PBGD3", *(f"{{name: {name}, select: none}}" for name in ("SVM", "DASVM", "CODA"))]
    quick += [f"{{name: {name}, folds: 2, params: {{max_iter: 2}}}}" for name in ("PBDA", "DALC")]
    run((options.pairs or "books->dvd").split(",")[0], ", ".join(quick), 1)
    one, two = (run(options.pairs, options.algorithms, jobs) for jobs in (1, 2))

    print(
        f"pacda run amazon: {options.algorithms or 'all columns'} on {options.pairs or 'all pairs'}, on {machine()}\n"
    )
    print("Workers   Clock  Processor  Cores busy")
    for jobs, (seconds, used, _) in enumerate((one, two), 1):
        print(f"{jobs:7} {seconds:5.0f} s {used:8.0f} s {used / seconds / jobs:11.1%}")
    gain = one.seconds / two.seconds
    print(f"\nTwo are {gain:.2f} times as fast {verdict(gain >= TARGET, f'at least {TARGET}')}")
    print(f"They take {two.processor_seconds / one.processor_seconds:.3f} times the processor time of one")
    print("The gain is 2, times the ratio of the busy shares, over that of the processor times.")
    print("A low share means a serial stretch, or another program. More processor time means repeated work,")
    print("or cores that slow each other through their memory, cache or clock.")
    print(f"The tables are {'the same' if one.table == two.table else 'DIFFERENT'}")


if __name__ == "__main__":
    main()
