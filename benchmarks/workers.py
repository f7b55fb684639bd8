"""Time `pacda run` on part of Table 1, from start to exit, with one worker and with two."""

import argparse
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from common import machine, verdict


def pacda(*arguments: str) -> str:
    done = subprocess.run([sys.executable, "-m", "pacda", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def run(pair: str, algorithms: str, jobs: int) -> tuple[float, str]:
    """The seconds of a run with an empty cache, and its table."""
    settings = ["--set", f"task.pairs=[{pair}]", "--set", f"algorithms=[{algorithms}]"]
    with TemporaryDirectory() as out:
        start = time.perf_counter()
        pacda("run", "amazon", *settings, "--jobs", str(jobs), "--out", out)
        return time.perf_counter() - start, pacda("table", out, "--format", "json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pair", default="books->electronics")
    parser.add_argument("--algorithms", default="PBDA,DALC", help="columns, with commas between them")
    options = parser.parse_args()

    run(options.pair, "{name: DALC, grid: {B: [1, 2, 3, 4, 5]}, params: {max_iter: 2}}", 1)  # compiles the loops
    (one, table), (two, other_table) = (run(options.pair, options.algorithms, jobs) for jobs in (1, 2))
    print(f"pacda run: {options.algorithms} on {options.pair}, on {machine()}\n")
    print(f"One worker  {one:6.1f} s\nTwo workers {two:6.1f} s")
    print(f"Two are {one / two:.2f} times as fast {verdict(one / two >= 1.7, 'at least 1.7')}")
    print(f"The tables are {'the same' if table == other_table else 'DIFFERENT'}")


if __name__ == "__main__":
    main()
