"""Processor time and peak memory of `pacda fit`, `score` and `certify` as files grow, each in a process of its own."""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from common import machine
from streaming import COMMAND, measure
from tabulate import tabulate

WIDTH, WORDS, WORDS_A_ROW = 768, 20_000, 30


def embeddings(path: Path, n_rows: int, seed: int) -> None:
    """Rows of float32 near a subspace of 50 dimensions, in which the label is linear."""
    random, basis = np.random.default_rng(seed), np.random.default_rng(9).standard_normal((50, WIDTH), np.float32)
    hidden = random.standard_normal((n_rows, 50), np.float32) + np.float32(0.1 * seed)
    X = hidden @ basis + 3 * random.standard_normal((n_rows, WIDTH), np.float32)
    with path.open("wb") as file:
        np.savez(file, X=X, y=hidden[:, 0] + random.normal(0, 0.3, n_rows) > 0)


def table(path: Path, n_rows: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(0.1 * seed, 1, (n_rows, 20)).round(5)).add_prefix("x")
    label = np.where(frame.x0 + frame.x1 + random.normal(0, 0.5, n_rows) > 0, "yes", "no")
    frame.assign(colour=random.choice(["red", "green", "blue"], n_rows), label=label).to_csv(path, index=False)


def text(path: Path, n_rows: int, seed: int) -> None:
    """Words with Zipf's frequencies, which shift between the domains, and labels from a hidden linear rule."""
    random, rule, offset = np.random.default_rng(seed), np.random.default_rng(9).standard_normal(WORDS), 5 + 5 * seed
    words = (offset * (WORDS / offset) ** random.random((n_rows, WORDS_A_ROW)) - 5).astype(int)
    texts = [" ".join(map("w{}".format, row)) for row in words.tolist()]
    pd.DataFrame({"text": texts, "label": rule[words].sum(axis=1) > 0}).to_csv(path, index=False)


CASES: dict[str, tuple[Callable[[Path, int, int], None], int, list[str]]] = {
    "embeddings": (embeddings, 20_000, []),
    "table": (table, 50_000, ["--label=label"]),
    "text": (text, 20_000, ["--label=label", "--text=text"]),
}


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--against", metavar="CHECKOUT", help="Another version, to run on the larger files too.")
    given, (source, target, model) = parser.parse_args(), (folder / name for name in ("source", "target", "model"))
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    rows = []
    for name in given.cases:
        write, most, flags = CASES[name]
        fit = "fit", source, target, "-o", model, *flags
        # The smallest files show what starting costs, once a run on them has filled numba's cache.
        runs = [(200, ""), (200, ""), (most // 10, ""), (most, "")]
        runs += [(200, given.against), (most, given.against)] * bool(given.against)
        for n_rows, checkout in runs:
            write(source, n_rows, 0)
            write(target, n_rows, 1)
            program = f"import sys; sys.path.insert(0, {checkout!r}); " * bool(checkout) + COMMAND
            commands = [fit, ("score", model, target), ("certify", model, source, target)][: 3 if n_rows == most else 1]
            for command in commands:
                peak, seconds = measure(program, *command)
                rows.append([name, f"{n_rows:,}", command[0], checkout or "this", f"{seconds:.1f}", f"{peak:.0f}"])
    print(f"On one core of {machine()}\n")
    print(tabulate(rows, ["Files", "Rows in each", "Command", "Version", "Seconds", "Peak MiB"], disable_numparse=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
