import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from samples import records, shifted
from sklearn.linear_model import LogisticRegression

ROOT = Path(__file__).parent.parent


def test_the_worked_example_runs_on_workers(pacda, table):
    pacda("run", ROOT / "examples/own_column.yaml", "--jobs", 2, "--set=repeats=1")
    found = table()["own_column"]
    assert found["selection"] == {"Logistic": "CV", "Self-training": "RCV", "DALC": None}
    assert max(found["average"].values()) < 0.3


def test_the_readmes_example_adapts(capsys):
    Path("readme.py").write_text((ROOT / "README.md").read_text("utf-8").split("```python")[1].split("```")[0])
    assert runpy.run_path("readme.py")["search"].best_risk_ < 0.1
    assert float(capsys.readouterr().out.split()[-1]) > 0.95


def test_a_plain_classifier_gives_its_own_error(pacda, table, config):
    X, y, X_target, y_target = shifted()
    pacda("run", config, "--set=algorithm={name: sklearn.linear_model.LogisticRegression, label: L, params: {C: 0.1}}")
    expected = 1 - LogisticRegression(C=0.1).fit(X, y).score(X_target, y_target)
    assert table()["own"]["average"]["L"] == pytest.approx(expected)


def test_a_classifier_that_needs_dense_rows_gets_them_if_they_fit(pacda, table, config, monkeypatch):
    column = "--set=algorithm={name: sklearn.naive_bayes.GaussianNB, label: NB, grid: {var_smoothing: [1e-9, 1]}}"
    pacda("run", config, column)
    assert table()["own"]["average"]["NB"] < 0.3
    monkeypatch.setattr("pacda.experiment.units._MOST_DENSE_BYTES", 10)
    assert "refuses sparse rows" in pacda("run", config, column, "--force", status=1).stderr


def test_skadas_methods_and_adapters_are_columns(config):
    columns = [
        "{name: skada.CORAL, grid: {reg: [0.1, 0.9]}}",
        "{name: skada.CORALAdapter, grid: {C: [0.1, 1]}}",
        "{name: skada.SubspaceAlignment, params: {n_components: 2}}",
        "skada.DensityReweightAdapter",
    ]
    # In a process of its own, because importing skada changes scikit-learn's global settings.
    command = [sys.executable, "-m", "pacda", "run", config, "--jobs=2", f"--set=algorithms=[{', '.join(columns)}]"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    found = {record["algorithm"]: record for record in records("results/own").values()}
    assert [record["error"] < 0.3 for record in found.values()] == [True] * 4
    assert found["skada.CORAL"]["select"] == "reverse_cv"
    assert list(found["skada.CORAL"]["selected"]) == ["coraladapter__reg"]
