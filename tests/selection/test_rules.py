from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from samples import blobs, records, shifted
from scipy import ndimage
from sklearn.model_selection import ParameterGrid
from sklearn.tree import DecisionTreeClassifier

from pacda import DALC, PBGD3, ReverseSearchCV, load, save
from pacda.selection import RULES, Rule
from pacda.selection.search import SearchPlan, smoothed
from pacda.selection.validation import MEASURES, Search, make_folds
from pacda.tasks.toys import Moons

X, y, X_TARGET, _ = shifted()
GRID = {"B": [0.1, 1, 10, 100], "C": [0.01, 0.1, 1]}


def search(rule):
    return ReverseSearchCV(DALC(), GRID, select=rule).fit(X, y, X_TARGET)


def pick(rule, risks, cells):
    folds = risks[:, None]
    return SearchPlan(DALC(), cells, RULES[rule], []).picks(Search(folds, folds < 0, folds, folds, folds < 0))


def test_smoothing_is_a_mean_over_a_cross():
    risks, cross = np.random.default_rng(0).uniform(0, 0.5, (4, 3)), ndimage.generate_binary_structure(2, 1)
    sums, counts = (ndimage.convolve(values, cross, mode="constant") for values in (risks, np.ones((4, 3))))
    np.testing.assert_allclose(smoothed(risks.ravel(), list(ParameterGrid(GRID))), (sums / counts).ravel())


def test_smoothing_prefers_a_valley_to_a_pinhole_and_never_a_failure():
    cells = [{"B": B, "kernel": "rbf"} for B in range(8)]
    risks = np.array([0.4, 0.1, 0.4, 0.25, 0.2, 0.2, 0.21, np.nan])
    assert (pick("reverse_cv", risks, cells), pick("smoothed", risks, cells)) == ([1], [5])


def test_a_vote_is_the_majority_of_the_best_five():
    found = search("vote")
    best = np.argsort(found.cv_results_["reverse_risk"], kind="stable")[:5]
    votes = sum(DALC(**found.cv_results_["params"][k]).fit(X, y, X_TARGET).predict(X_TARGET) for k in best)
    save(found, "m")
    np.testing.assert_array_equal(load("m").predict(X_TARGET), np.sign(votes))


def test_halving_measures_fewer_cells_but_the_same_risks():
    full, halved = (np.array(search(rule).cv_results_["fold_risks"]) for rule in ("reverse_cv", "halving"))
    measured = ~np.isnan(halved)
    assert measured.sum(axis=0).tolist() == [12, 6, 3, 2, 1]
    np.testing.assert_array_equal(halved[measured], full[measured])
    assert full[measured[:, 1], 0].max() <= full[~measured[:, 1], 0].min()


@pytest.mark.slow
def test_importance_weights_choose_for_where_the_target_is():
    random = np.random.default_rng(0)
    rows, target = random.uniform(-1, 1, (600, 2)), random.uniform([0.6, -1], 1, (600, 2))
    labels = (rows[:, 1] > 0) ^ (rows[:, 0] > 0.5)
    grid = {"prior": [np.array([0, 9.0]), np.array([0, -9.0])]}
    chosen = [
        ReverseSearchCV(PBGD3(1e-6), grid, select=rule).fit(rows, labels, target).best_index_
        for rule in ("cv", "importance")
    ]
    assert chosen == [0, 1]


def test_target_labels_count_in_the_risk_and_in_the_refit():
    (rows, labels), (target, hidden) = blobs([0.5, 0.5], 0, n=100, apart=9), blobs([0.5, 0.5], 1, n=100, apart=9)
    fixed = ReverseSearchCV(PBGD3(1e-9, prior=np.r_[np.ones(5), -22], fit_intercept=True, solver="converged"), {})
    fixed.fit(rows, labels, target, labelled_target=(target[:23], 1 - hidden[:23]))
    assert fixed.best_risk_ == pytest.approx(23 / 123)
    tree = ReverseSearchCV(DecisionTreeClassifier(), {}).fit(rows, labels, labelled_target=(target[:5], 1 - hidden[:5]))
    np.testing.assert_array_equal(tree.predict(target[:5]), 1 - hidden[:5])


def test_a_new_rule_is_an_entry_and_its_measure(monkeypatch):
    monkeypatch.setitem(MEASURES, "worst", lambda forward: 1 - forward.errors(forward.models))
    monkeypatch.setitem(RULES, "worst", Rule("the most errors", "worst"))
    np.testing.assert_allclose(search("worst").cv_results_["cv_risk"], 1 - search("cv").cv_results_["cv_risk"])


def test_a_huge_grid_is_refused_at_once():
    with pytest.raises(ValueError, match="1,000,000,000 cells"):
        ReverseSearchCV(DALC(), dict.fromkeys(["B", "C", "gamma"], range(1, 1001))).fit(X, y)


@pytest.mark.slow
def test_every_rule_runs_from_a_config_and_shares_validations(pacda, table, config):
    columns = "".join(f"  - {{name: DALC, label: {rule}, select: {rule}, grid: {GRID}}}\n" for rule in RULES)
    config.write_text(config.read_text().split("  - ")[0] + columns)
    pacda("run", config)
    found = {record["algorithm"]: record for record in records("results/own").values()}
    assert table()["own"]["average"].keys() == RULES.keys()
    assert found["vote"]["cells"] == found["smoothed"]["cells"] == found["reverse_cv"]["cells"] != found["cv"]["cells"]
    assert (
        found["smoothed"]["selected_cell"]
        == pick("smoothed", np.array(found["vote"]["cells"]["risk"]), list(ParameterGrid(GRID)))[0]
    )
    assert len(list(Path("results/.cache").glob("*.npz"))) <= 3 * 5 + len(RULES)
    pacda("report", "results", "-o", "report.html")


@pytest.mark.parametrize("target_labels", [0, 10])
def test_a_run_halves_on_the_folds_that_the_task_asks_for(pacda, monkeypatch, target_labels):
    load, made = Moons.load, []

    def in_pairs(*arguments):
        task = load(*arguments)
        return replace(task, problem=replace(task.problem, groups=np.arange(len(task.problem.domains)) // 2))

    monkeypatch.setattr(Moons, "load", in_pairs)
    monkeypatch.setattr("pacda.selection.search.make_folds", lambda *given: made.append(make_folds(*given)) or made[-1])
    column = f"{{name: DALC, select: halving, grid: {{B: [1, 10]}}, labels: {'both' if target_labels else 'source'}}}"
    task = f"{{name: moons, angles: [20], n_samples: 60, target_labels: {target_labels}}}"
    Path("c.yaml").write_text(f"task: {task}\nalgorithm: {column}")
    pacda("run", "c.yaml", "--jobs=1")
    planned, halved = ([(fold.held_out.tolist(), fold.target.tolist()) for fold in made[k]] for k in (0, -1))
    assert len(made) > 1
    assert halved == planned
