"""An oracle's column, rules by import path, and sweeps over a learner's parameter."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import shifted
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from pacda import DALC, ReverseSearchCV, load_results, load_task
from pacda.experiment.units import Unit, code_fingerprint
from pacda.reporting.figures.results import draw_curve, draw_grid, draw_ranks, find_search
from pacda.reporting.request import one_table
from pacda.reporting.table import View

TASK = "task: {name: moons, angles: [30, 50], n_samples: 40, n_test: 100}"
GAMMAS = [0.5, 1, 4, 100]
COLUMN = f"name: DALC, params: {{kernel: rbf}}, folds: 2, grid: {{gamma: {GAMMAS}}}"
SCORERS = "PredictionEntropyScorer SoftNeighborhoodDensity CircularValidation ImportanceWeightedScorer MixValScorer"


def run(pacda, *columns, status=0):
    Path("e.yaml").write_text(f"{TASK}\nalgorithms: [{', '.join(f'{{{each}}}' for each in columns)}]", "utf-8")
    return pacda("run", "e.yaml", status=status)


def errors_by_hand(row):
    task = load_task("e.yaml", row)
    models = (DALC(kernel="rbf", gamma=gamma).fit(*task.source, task.target) for gamma in GAMMAS)
    return [np.mean(model.predict(task.evaluation.X) != task.evaluation.y) for model in models]


def test_an_oracle_has_the_best_cells_error_and_no_worker_gets_its_labels(pacda, table, monkeypatch):
    units, attempt = [], Unit.attempt
    monkeypatch.setattr(Unit, "attempt", lambda unit: units.append(unit) or attempt(unit))
    run(pacda, f"{COLUMN}, select: oracle")
    assert table()["e"]["errors"] == {row: {"DALC": min(errors_by_hand(row))} for row in ("30°", "50°")}
    assert {len(unit.inputs.problem.y) for unit in units} == {40}
    assert not any(unit.compute().risk.any() for unit in units if hasattr(unit, "step"))
    X, y, X_target, _ = shifted()
    with pytest.raises(ValueError, match="only for a config"):
        ReverseSearchCV(DALC(), {"B": [1, 2]}, select="oracle").fit(X, y, X_target)


@pytest.mark.slow
def test_an_oracle_is_marked_wherever_it_is_named(pacda, table):
    run(pacda, COLUMN, f"{COLUMN}, label: Top, select: oracle")
    for style in ("markdown", "latex", "csv", "tidy"):
        lines = pacda("table", "results", "--format", style, "--against", "Top").stdout.splitlines()
        assert {"oracle" in line for line in lines if "Top" in line} == {True}
    assert table()["e"]["selection"]["Top"] == "oracle"
    assert set(load_results("results", per_row=True).query("algorithm == 'Top'")["select"]) == {"oracle"}
    assert "**" not in pacda("table", "results").stdout  # one column competes
    with pytest.raises(ValueError, match="an oracle does not count"):
        draw_ranks(one_table([Path("results")], View()))
    assert "an oracle chose" in draw_grid(find_search(Path("results"), None, "Top")).get_suptitle()


def test_a_sweep_gives_a_column_for_each_value_and_their_curve(pacda):
    run(pacda, f"name: DALC, select: none, params: {{kernel: rbf}}, sweep: {{gamma: {GAMMAS}}}", "name: SVM, grid: {}")
    results = load_results("results").query("task == '50°' and algorithm != 'SVM'")
    assert list(results.algorithm) == [f"DALC, gamma={gamma}" for gamma in GAMMAS]
    assert (list(results["params.gamma"]), list(results.error)) == (GAMMAS, errors_by_hand("50°"))
    swept, level = draw_curve(one_table([Path("results")], View()), "gamma").axes[1].containers
    np.testing.assert_allclose(swept[0].get_xydata().astype(float), np.c_[GAMMAS, results.error])
    assert len(set(level[0].get_ydata())) == 1


def test_swept_names_are_picked_in_quotes_and_an_oracle_has_no_rank(pacda, table):
    columns = (
        "[{name: SVM, select: none, sweep: {C: [1, 2]}}, {name: SVM, label: Top, select: oracle, grid: {C: [1, 2]}}]"
    )
    Path("e.yaml").write_text(f"{TASK.replace('40', '[20, 40]')}\nalgorithms: {columns}", "utf-8")
    pacda("run", "e.yaml")
    rows = ["50°, n_samples=40", "30°, n_samples=20"]
    found = table("results", "--tasks", ",".join(f'"{row}"' for row in rows), "--columns", 'Top,"SVM, C=1","SVM, C=2"')[
        "e"
    ]
    assert (list(found["errors"]), list(found["average"])) == (rows, ["Top", "SVM, C=1", "SVM, C=2"])
    assert list(found["mean_ranks"]) == ["SVM, C=1", "SVM, C=2"]


def test_editing_a_rule_that_is_an_object_runs_the_search_again(pacda):
    for sign, chosen in ((1, 2), (-1, 1)):
        Path("edited_rule.py").write_text(
            "from functools import partial\n"
            f"rule = partial(lambda model, X, y, sample_domain, sign: sign * model[-1].C, sign={sign})\n"
        )
        sys.modules.pop("edited_rule", None)  # as in a new process
        code_fingerprint.cache_clear()
        run(pacda, "name: SVM, folds: 2, grid: {C: [1, 2]}, select: edited_rule.rule")
        assert set(load_results("results").selected) == {json.dumps({"C": chosen})}


def test_a_swept_parameter_leaves_the_default_grid(pacda):
    Path("e.yaml").write_text(f"{TASK}\nalgorithm: {{name: DALC, sweep: {{C: [0, 1]}}}}", "utf-8")
    assert "DALC, C=0: 20 cells" in pacda("run", "e.yaml", "--dry-run").stdout


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("name: DALC, sweep: {B: [1], C: [1]}", "give one parameter"),
        ("name: DALC, sweep: {D: [1]}", "unknown parameter 'D'"),
        ("name: DALC, sweep: {B: [1, -1]}", "sweep.B"),
        ("name: DALC, sweep: {B: [1]}, grid: {B: [2]}", "also under"),
        ("name: DALC, select: no.such.rule", "cannot use no.such.rule"),
        ("name: DALC, select: math.sqrt", "scorer(model, X, y, sample_domain)"),
        ("name: DALC, select: skada.metrics.SupervisedScorer", "select: oracle"),
        ("name: DALC, select: 'skada.metrics:SupervisedScorer'", "select: oracle"),
    ],
)
def test_mistakes_in_a_column_are_named(pacda, column, message):
    assert message in run(pacda, column, status=2).stderr


def test_ones_own_rule_chooses_and_its_name_stays_text(pacda):
    Path("own_rules.py").write_text(
        "def near_4(model, X, y, sample_domain):\n"
        "    assert list(y[sample_domain < 0]) == [-1] * 20 and len(X) == 40\n"
        "    return -abs(model[-1].gamma - 4) - 2 if model[-1].gamma < 50 else float('nan')\n"
    )
    run(pacda, f"{COLUMN}, select: own_rules.near_4")
    record = json.loads(Path("results/e/30.DALC.0.json").read_text("utf-8"))
    assert (record["selected"], record["cells"]["risk"]) == ({"gamma": 4}, [5.5, 5, 2, None])
    assert "returned nan" in record["cells"]["failure"][3]
    assert "near_4" not in pacda("table", "results", "--format", "latex").stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SCORERS.split(), "DeepEmbeddedValidation", "MaNoScorer"])
def test_skadas_scorers_give_what_they_give_on_skadas_own_pipeline(name):
    X, y, X_target, _ = (each.toarray() if sparse.issparse(each) else each for each in shifted())
    [(_, held_out), _] = splits = list(KFold(2, shuffle=True, random_state=0).split(X))
    with config_context(enable_metadata_routing=True):
        skada = pytest.importorskip("skada")
        search = ReverseSearchCV(LogisticRegression(), {"C": [0.01]}, cv=splits, select=f"skada.metrics.{name}")
        search.fit(sparse.csr_array(X), np.where(y > 0, "yes", "no"), sparse.csr_array(X_target))
        learner = LogisticRegression(C=0.01).set_score_request(sample_weight=True)
        kept, y = splits[0][0], (y > 0).astype(int)
        model = skada.make_da_pipeline(learner).fit(X[kept], y[kept], sample_domain=np.ones(len(kept), int))
        target = X_target[next(KFold(2, shuffle=True, random_state=0).split(X_target))[1]]
        scorer = getattr(skada.metrics, name)(**{"random_state": 0} if name[:3] in ("Mix", "Dee") else {})
        rows, labels = np.r_[X[held_out], target], np.r_[y[held_out], [-1] * len(target)]
        expected = scorer(model, rows, labels, sample_domain=np.where(labels < 0, -2, 1))
    assert search.cv_results_["fold_risks"][0][0] == pytest.approx(-expected, rel=1e-3)
