"""The time and the peak memory of `pacda check`, beside those of `pacda predict`."""

import tempfile
from pathlib import Path

from common import machine, verdict
from streaming import COMMAND, measure, write

SIZES = 1000, 80_000, 240_000


def main(folder: Path) -> None:
    print(f"On {machine()}\n\nformat     rows  check's MiB, and its CPU time over predict's")
    for suffix in ("csv", "svm"):
        tiny, model = write(folder / f"tiny.{suffix}", 200), folder / "model"
        measure(COMMAND, "fit", tiny, tiny, "-o", model, "--algorithm=PBGD3", "--set=omega=1")
        for n_rows in SIZES:
            file = write(folder / f"batch.{suffix}", n_rows)
            (memory, ours), (_, theirs) = (
                measure(COMMAND, name, model, file, "-o", folder / "out") for name in ("check", "predict")
            )
            print(f"{suffix:6}{n_rows:9,}{memory:6.0f}{ours / theirs:6.2f}", verdict(ours <= 2 * theirs, "at most 2"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
