import os
import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import pytest
from runs import one_worker, only
from samples import records, shifted
from sklearn import config_context
from sklearn.linear_model import LogisticRegression

from pacda import ReverseSearchCV

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_worked_example_runs_on_workers(pacda, table):
    with one_worker():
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


def own_search():
    return ReverseSearchCV(LogisticRegression(), {"C": [1e-9, 1]}, cv=2, select="cv")


def test_a_search_of_the_users_own_is_one_fit(pacda, config):
    pacda("run", config, only("{name: test_own_column.own_search, label: S}"))
    [record] = records("results/own").values()
    assert (record["selected"], record["error"] < 0.3) == ({}, True)


def test_a_classifier_that_needs_dense_rows_gets_them_if_they_fit(pacda, table, config, monkeypatch):
    column = "--set=algorithm={name: sklearn.naive_bayes.GaussianNB, label: NB, grid: {var_smoothing: [1e-9, 1]}}"
    pacda("run", config, column)
    assert table()["own"]["average"]["NB"] < 0.3
    monkeypatch.setattr("pacda.experiment.units._MOST_DENSE_BYTES", 10)
    assert "refuses sparse rows" in pacda("run", config, column, "--force", status=1).stderr


@pytest.mark.slow
def test_skadas_methods_and_adapters_are_columns(pacda, config):
    columns = [
        "{name: skada.CORAL, grid: {reg: [0.1, 0.9]}}",
        "{name: skada.CORALAdapter, grid: {C: [0.1, 1]}}",
        "{name: skada.SubspaceAlignment, params: {n_components: 2}}",
        "skada.DensityReweightAdapter",
    ]
    # Importing skada turns this setting on, as it must do in the worker. Here it is put back afterwards.
    with config_context(enable_metadata_routing=True), one_worker():
        pacda("run", config, only(*columns), "--jobs", 2)
    found = {record["algorithm"]: record for record in records("results/own").values()}
    assert [record["error"] < 0.3 for record in found.values()] == [True] * 4
    assert found["skada.CORAL"]["select"] == "reverse_cv"
    assert list(found["skada.CORAL"]["selected"]) == ["coraladapter__reg"]


FAULTY = """\
import numpy as np
from sklearn.base import BaseEstimator
def fail(now):
    if now: np.ones(2).reshape(3)
class Mine(BaseEstimator):
    def __init__(self, at="nothing"):
        if at == "init": raise KeyError(at)
        self.at = at
    def fit(self, X, y):
        fail(self.at == "fit")
        return self
    def predict(self, X):
        if self.at == "predict": np.linalg.inv(np.zeros((2, 2)))
        return np.zeros(X.shape[0], int)
def make(): return 1 / 0
"""


@pytest.fixture
def faulty():
    Path("faulty.py").write_text(FAULTY)
    Path("unimportable.py").write_text("import os\nos.nothing")
    yield
    sys.modules.pop("faulty", None)


@pytest.mark.parametrize(
    "backend",
    [["--jobs", 1], *(pytest.param(each, marks=pytest.mark.slow) for each in (["--jobs", 2], ["--backend=dask"]))],
)
def test_a_failure_names_the_users_line(pacda, config, faulty, backend):
    settings = {"a": "params: {at: fit}", "b": "params: {at: predict}", "c": "folds: 2, grid: {at: [fit, nothing]}"}
    columns = [f"{{name: faulty.Mine, label: {label}, {text}}}" for label, text in settings.items()]
    with mock.patch.dict(os.environ), one_worker():  # Dask's nannies set variables in their own process
        said = pacda("run", config, only(*columns), *backend, status=1).stderr
    found = re.findall(r"(\w) on source->target: .* \(at (.*), line (\d+)\)", said)
    path = str(Path("faulty.py").resolve())
    assert sorted(found) == [("a", path, "4"), ("b", path, "13"), ("c", path, "4")]


@pytest.mark.parametrize(
    ("column", "place"),
    [
        ("unimportable.Mine", "unimportable.py, line 2"),
        ("faulty.make", "faulty.py, line 15"),
        ("{name: faulty.Mine, params: {at: init}}", "faulty.py, line 7"),
    ],
)
def test_an_error_at_import_or_construction_names_the_users_line(pacda, config, faulty, column, place):
    assert place in pacda("run", config, only(column), status=2).stderr
