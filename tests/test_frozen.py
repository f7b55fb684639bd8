"""Scores and selected cells that a change of the code must not move by accident.

After a change that is meant to move them, `python tests/test_frozen.py` writes them anew.
"""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from dresses import customers
from samples import shifted, topical, write_svmlight

import pacda
from pacda.cli import main

FROZEN = Path(__file__).resolve().parent / "frozen.json"
X, y, X_TARGET, _ = shifted(m=90, n=70)
GRIDS = {
    "PBGD3": {"omega": [0.01, 1]},
    "PBDA": {"omega": [0.1, 1], "A": [0.1, 1]},
    "DALC": {"B": [0.1, 3], "C": [0.01, 1]},
    "SVM": {"C": [0.01, 1]},
    "DASVM": {"C": [10, 100]},
    "CODA": {"gamma": [1e-3, 1e-2], "max_iter": [3]},
    "AutoAdapt": {"n_rounds": [0, 4]},
}


def write_table():
    customers(200, 0).to_csv("s", index=False)
    customers(150, 1).drop(columns="outcome").to_csv("t", index=False)
    return []


def write_text():
    for name, domain in (("s", 0), ("t", 1)):
        counts, labels = topical(domain, domain, n=200)
        texts = [" ".join(f"w{k}" for k in np.repeat(np.arange(500), row.astype(int))) for row in counts.toarray()]
        pd.DataFrame({"text": texts, "label": labels}).to_csv(name, index=False)
    return ["--text", "text"]


def write_matrix():
    for name, domain in (("s", 0), ("t", 1)):
        counts, labels = topical(domain, domain, n=200)
        write_svmlight(name, counts.toarray(), labels)
    return []


FILES = {"table": write_table, "text": write_text, "matrix": write_matrix}
CASES = [*GRIDS, *(f"fit {algorithm} {kind}" for kind in FILES for algorithm in ("AutoAdapt", "PBGD3"))]


def outcome(case):
    if case in GRIDS:
        model = search = pacda.ReverseSearchCV(getattr(pacda, case)(), GRIDS[case], cv=3).fit(X, y, X_TARGET)
        rows = X_TARGET
    else:
        _, algorithm, kind = case.split()
        flags = [*FILES[kind](), "--algorithm", algorithm, *["--set=omega=[0.01,1]"] * (algorithm == "PBGD3")]
        assert not CliRunner().invoke(main, ["fit", "s", "t", "-o", "m", *flags], catch_exceptions=False).exit_code
        model, rows = pacda.load("m"), "t"
        search = model.estimator
    return {
        "cell": getattr(search, "best_params_", None),
        "scores": model.decision_function(rows)[:25].round(6).tolist(),
    }


@pytest.mark.parametrize("case", CASES)
def test_results_are_as_frozen(case):
    found, frozen = outcome(case), json.loads(FROZEN.read_text())[case]
    assert found["cell"] == frozen["cell"]
    # Processors round differently, which can move the step at which ridge's conjugate gradients stop on sparse rows.
    tolerance = 0.03 if case in ("fit AutoAdapt text", "fit AutoAdapt matrix") else 2e-3
    np.testing.assert_allclose(found["scores"], frozen["scores"], atol=tolerance, rtol=2e-3)


if __name__ == "__main__":
    os.chdir(tempfile.mkdtemp())
    FROZEN.write_text("{\n" + ",\n".join(f'"{case}": {json.dumps(outcome(case))}' for case in CASES) + "\n}\n")
