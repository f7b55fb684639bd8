"""The peak memory of `pacda predict` as its file grows, and of reading a large svmlight file for `fit`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import machine

N_ROWS, N_FEATURES, PER_ROW = 500_000, 100_000, 40
# A child's ru_maxrss starts from its parent's, so the peak is read from Linux's own count.
REPORT = (
    "import atexit, re, time; started = 0; atexit.register(lambda: print("
    r"re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1], time.process_time() - started))"
)
COMMAND = "from pacda.cli import main; main()"
READ = "import sys, pathlib; from pacda.io.readers import read_table; read_table(pathlib.Path(sys.argv[1]))"


def measure(program: str, *arguments: str | Path) -> np.ndarray:
    """A new process's peak in MiB, and its CPU seconds since it set `started`, if it did."""
    done = subprocess.run([sys.executable, "-c", f"{REPORT}; {program}", *arguments], capture_output=True, check=True)
    return np.array(done.stdout.split()[-2:], dtype=float) / [1024, 1]


def write(path: Path, n_rows: int) -> Path:
    random, labels = np.random.default_rng(0), np.arange(n_rows) % 2
    if path.suffix == ".svm":
        stride = N_FEATURES // PER_ROW
        indices = 1 + stride * np.arange(PER_ROW) + random.integers(stride, size=(1000, PER_ROW))
        rows = [" ".join(f"{index}:{random.random():.4f}" for index in row) for row in indices]
        with path.open("w") as file:
            file.writelines(f"{label} {rows[k % len(rows)]}\n" for k, label in enumerate(labels))
        return path
    frame = pd.DataFrame(random.normal(labels[:, None], size=(n_rows, 5)).round(5), columns=list("abcde"))
    frame = frame.assign(colour=random.choice(["red", "green", "blue"], n_rows), label=labels)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_parquet(path)
    return path


def main(folder: Path) -> None:
    print(f"On {machine()}\n\npredict: peak MiB at {N_ROWS // 5:,} and {N_ROWS:,} rows, their ratio, and CPU seconds")
    for suffix in ("csv", "jsonl", "parquet", "svm"):
        tiny, small, large = (write(folder / f"{n}.{suffix}", n) for n in (200, N_ROWS // 5, N_ROWS))
        measure(COMMAND, "fit", tiny, tiny, "-o", folder / "model", "--algorithm=PBGD3", "--set=omega=1")
        (low, _), (high, seconds) = (
            measure(COMMAND, "predict", folder / "model", file, "-o", folder / "out") for file in (small, large)
        )
        print(f"  {suffix:8}{low:5.0f}{high:5.0f}{high / low:6.2f}{seconds:6.1f}")
    memory, seconds = measure(READ, large) - measure(READ, tiny)
    matrix = 12 * N_ROWS * PER_ROW / 2**20
    print(
        f"\nsvmlight, whole: {N_ROWS * PER_ROW:,} non-zeros in {seconds:.1f} CPU seconds and {memory:.0f} MiB, "
        f"{memory / matrix:.1f} times the matrix"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
