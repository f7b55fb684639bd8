"""Processor time and peak memory of `pacda fit`, `score` and `certify` as files grow, each in a process of its own."""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from common import machine
from streaming import measure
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


def run(checkout: str | None, first: list[str], command: list[str]) -> list[str]:
    """A command's seconds and peak. The same process runs `first` before, to import and to load compiled loops."""
    path = f"import sys; sys.path.insert(0, {checkout!r}); " * bool(checkout)
    program = (
        f"from pacda.cli import main; main({first!r}, standalone_mode=False); started = time.process_time(); main()"
    )
    peak, seconds = measure(path + program, *command)
    return [f"{seconds:.1f}", f"{peak:.0f}"]


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--against", metavar="CHECKOUT", help="Another version, to fit the larger files too.")
    given = parser.parse_args()
    tiny, source, target, model, unused = (
        str(folder / name) for name in ("tiny", "source", "target", "model", "unused")
    )
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    rows = []
    for name in given.cases:
        write, most, flags = CASES[name]
        write(Path(tiny), 100, 0)
        first, fit = ["fit", tiny, tiny, "-o", unused, *flags], ["fit", source, target, "-o", model, *flags]
        for n_rows in (most // 10, most):
            write(Path(source), n_rows, 0)
            write(Path(target), n_rows, 1)
            commands = [fit] + [["score", model, target], ["certify", model, source, target]] * (n_rows == most)
            rows += [[name, f"{n_rows:,}", command[0], *run(None, first, command)] for command in commands]
        if given.against:
            rows.append([name, f"{most:,}", f"fit, by {given.against}", *run(given.against, first, fit)])
    print(f"On one core of {machine()}\n")
    print(tabulate(rows, ["Files", "Rows in each", "Command", "Seconds", "Peak MiB"], disable_numparse=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
