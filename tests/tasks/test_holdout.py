"""`holdout`: what it hides, and the bounds that it gives, against SciPy and against known risks."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from pacda import PBGD3, load_results, load_task
from pacda.core.ledger import row_hashes
from pacda.tasks.task import Holdout

TASK = {"name": "files", "source": "a.csv", "target": "b.csv", "label": "y", "holdout": 0.3}
TREE = "{name: sklearn.tree.DecisionTreeClassifier, label: Tree}"


def frame(n, seed):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, n))
    y = np.where(x + random.normal(size=n) > 0, "yes", "no")
    return pd.DataFrame({"x": x, "z": z, "kind": random.choice(list("pqr"), n), "y": y})


@pytest.fixture(autouse=True)
def files(isolated):
    frame(200, 0).to_csv("a.csv", index=False)
    frame(100, 1).to_csv("b.csv", index=False)


def run(pacda, *columns, status=0, **task):
    Path("e.yaml").write_text(f"task: {json.dumps(TASK | task)}\nalgorithms: [{', '.join(columns)}]")
    return pacda("run", "e.yaml", status=status)


def test_no_held_out_row_can_change_what_the_learner_gets(monkeypatch):
    drawn, marks = [], Holdout.marks
    monkeypatch.setattr(Holdout, "marks", lambda *arguments: drawn.append(marks(*arguments)) or drawn[-1])
    before = load_task(TASK, "a->b")
    for name, hidden in zip(("a.csv", "b.csv"), np.split(drawn[0], [200]), strict=True):
        rows = pd.read_csv(name)
        rows.loc[hidden, ["x", "z"]] *= 1000
        rows.loc[hidden, "kind"] = "new"
        rows.to_csv(name, index=False)
    after = load_task(TASK, "a->b")
    assert list(map(len, after.held_out.parts)) == [60, 30]
    np.testing.assert_allclose(after.problem.rows, before.problem.rows, atol=1e-6)
    assert not np.allclose(after.held_out.rows, before.held_out.rows)
    assert len(after.evaluation.y) == 100


def test_the_bounds_and_risks_are_those_of_scipy(pacda, table):
    columns = "sklearn.linear_model.LogisticRegression", "{name: PBGD3, select: none}"
    run(pacda, *columns, positive="no")
    task, found = load_task("e.yaml", "a->b"), load_results("results")
    for model, (_, row) in zip((LogisticRegression(), PBGD3()), found.iterrows(), strict=True):
        wrong = (model.fit(*task.source).predict(task.held_out.X) != task.held_out.y).sum()
        assert wrong < 30
        assert (row.bound_name, row.measured_source_error) == ("source_error", pytest.approx(wrong / 60))
        assert row.bound == pytest.approx(stats.beta.ppf(0.95, wrong + 1, 60 - wrong))
    X, y = task.evaluation
    voters = model.coef_ + np.random.default_rng(0).normal(size=(20_000, X.shape[1]))
    assert row.gibbs_risk == pytest.approx(np.mean((voters @ X.T > 0) != y), abs=0.003)
    assert table("results", "--metric", "bound")["e"]["errors"]["a->b"]["PBGD3"] == row.bound


@pytest.mark.slow
def test_a_learner_that_memorises_stays_under_its_bound(pacda):
    """The target is a large sample of the source's own domain, so its error is the true one."""
    Path("same.py").write_text(
        "from test_holdout import frame\n"
        "def tables(seed):\n"
        "    a, b = frame(200, seed), frame(3000, seed + 1)\n"
        "    return a.drop(columns='y'), a.y, b.drop(columns='y'), b.y\n"
    )
    Path("e.yaml").write_text(f"repeats: 40\ntask: {{name: same.tables, holdout: 0.3}}\nalgorithm: {TREE}")
    pacda("run", "e.yaml")
    found = load_results("results")
    assert (found.error <= found.bound).sum() >= 35  # 38 are expected, and fewer than 35 with a chance of 1.4%
    assert (found.bound - found.error).mean() < 0.15


def test_groups_are_held_out_whole():
    frame(200, 0).assign(who=np.arange(200) // 4).to_csv("a.csv", index=False)
    frame(100, 1).assign(who=40 + np.arange(100) // 4).to_csv("b.csv", index=False)
    task = load_task(TASK | {"group": "who"}, "a->b")
    assert len(task.held_out.y) == 60
    assert not set(task.problem.groups) & set(task.held_out.groups)


def certificate(label):
    [path] = Path("results/e").glob(f"*.{label}.0.json")
    return json.loads(path.read_text("utf-8"))["certificate"]


def matrices(seed, coarse=False):
    X, X_target = np.random.default_rng(seed).normal(size=(2, 200, 4))
    y = np.arange(200) % 2
    return (X.round(), y, X_target.round() + 9, y) if coarse else (np.r_[X, X[:20]], np.r_[y, y[:20]], X_target, y)


@pytest.mark.parametrize("task", [TASK, {"name": "test_holdout.matrices", "holdout": 0.5}])
def test_copies_stay_on_one_side_and_count_once(task):
    pd.concat([frame(200, 0), frame(200, 0)[:40]]).assign(id=range(240)).to_csv("a.csv", index=False)
    frame(100, 1).assign(id=range(300, 400)).to_csv("b.csv", index=False)
    [found] = load_task(task).values()
    shown, held_out = (row_hashes(each.X).tolist() for each in (found.problem, found.held_out))
    assert not set(shown) & set(held_out)
    assert len(set(shown)) + len(held_out) == 200


def test_rows_that_are_equal_by_chance_all_count():
    found = load_task({"name": "test_holdout.matrices", "holdout": 0.5, "coarse": True}, "matrices")
    assert len(found.problem.y) == len(found.held_out.y) == 100 > len(set(row_hashes(found.held_out.X)))


def test_a_table_with_copies_has_a_bound(pacda):
    pd.concat([frame(100, 0)] * 2).to_csv("a.csv", index=False)
    run(pacda, TREE)
    assert load_results("results").bound[0] > 0.3
    assert certificate("Tree")["quantities"]["n_source"] < 40


def test_a_dropped_column_is_still_the_group():
    for name, n in (("a", 200), ("b", 100)):
        frame(n, n).assign(who=[f"{name}{k // 4}" for k in range(n)]).to_csv(f"{name}.csv", index=False)
    named, dropped = (load_task(TASK | {key: "who"}, "a->b") for key in ("group", "drop"))
    np.testing.assert_array_equal(dropped.held_out.groups, named.held_out.groups)


@pytest.mark.parametrize("holdout", [None, 0.3])
def test_the_targets_labels_give_no_bound_on_the_source(pacda, holdout):
    task = {"name": "gaussians", "n_samples": 60, "n_test": 100, "target_labels": 40, "holdout": holdout}
    Path("e.yaml").write_text(f"task: {json.dumps(task)}\nalgorithm: {{name: PBGD3, select: none, labels: target}}")
    pacda("run", "e.yaml")
    assert {bound["guarantee"] for bound in certificate("PBGD3")["bounds"].values()} == {False}
    [path] = Path("results/e").glob("*.0.json")
    path.write_text(path.read_text("utf-8").replace('"guarantee":false', '"guarantee":true'), "utf-8")  # as of old
    assert "the target's labels" in pacda("table", "results", "--metric", "bound", status=2).stderr


def test_an_oracle_without_a_kl_pays_for_every_cell(pacda):
    run(pacda, "{name: SpectralDALC, label: Top, select: oracle, assume: {beta: 1}}")
    assert any("δ/4" in note for note in certificate("Top")["notes"])
    notes = " ".join(pacda("table", "results", "--metric", "bound").stdout.split())
    assert "(Top (oracle)) bounds" in notes
    assert "the domains are the same" in notes


def test_a_bound_is_in_doubt_if_another_with_its_assumptions_fails(pacda, table):
    run(pacda, "{name: PBGD3, select: none, assume: {beta: 2}}")
    [path] = Path("results/e").glob("*.0.json")
    record = json.loads(path.read_text("utf-8"))
    record["certificate"]["bounds"]["target_gibbs_risk"]["value"] = 0.01
    path.write_text(json.dumps(record))
    on_target, on_source = (" ".join(table("results", "--bound", each)["e"]["notes"]) for each in ("target", "source"))
    assert "In 1 of 1 results the measured Gibbs risk is above target_gibbs_risk" in on_target
    assert "doubt" not in on_source
    assert "domains are the same" not in on_target
    assert "--metric auc" in pacda("table", "results", "--bound", "source", "--metric", "auc", status=2).stderr


def test_three_classes_are_named_as_the_reason_for_no_bound_on_the_target(pacda):
    run(pacda, TREE, "{name: PBGD3, select: none, assume: {beta: 2}}", label="kind")
    assert "on two classes" in pacda("table", "results", "--bound", "target", status=2).stderr


def test_without_holdout_a_table_has_no_bound_and_says_why(pacda):
    run(pacda, "{name: PBGD3, select: none}", holdout=None)
    assert "`holdout`" in pacda("table", "results", "--metric", "bound", status=2).stderr
    pacda("report", "results", "-o", "r.html")
    assert "Certificates" not in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("task", "message"),
    [({"holdout": 0.001}, "on each side"), ({"resplit": 0.5}, "one of the two"), ({"holdout": 1}, "holdout")],
)
def test_a_holdout_that_cannot_work_is_refused(pacda, task, message):
    assert message in run(pacda, TREE, status=2, **task).stderr


def test_preprocessing_that_saw_every_row_cannot_be_mended_afterwards():
    with pytest.raises(ValueError, match="preprocessing came from all rows"):
        load_task("suite", tasks=[TASK | {"holdout": None}], holdout=0.3)
