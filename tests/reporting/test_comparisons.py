"""Metrics, tests, joins and exports, against scikit-learn and SciPy on the stored scores."""

import io
import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.stats import rankdata, wilcoxon
from sklearn import metrics

from pacda import load_results
from pacda.experiment.records import PLAN_FILE, Plan, Record, Scores, read, record_name, write
from pacda.reporting.figures.results import critical_difference, draw_curve, draw_ranks
from pacda.reporting.paired import compare_columns, holm, signed_rank_p
from pacda.reporting.request import one_table
from pacda.reporting.table import View

ROOT = Path(__file__).parents[2]
ROWS = [f"t{k}" for k in range(7)]
SKILLS = {"A": 0.3, "B": 1.0, "C": 2.0}


def store(name="e", skills=SKILLS, rows=ROWS, n_classes=2, repeats=1, redrawn=False, n=80, sweep=None, **changes):
    """A run in which each column's scores are its skill at the true class, plus noise. Rounding makes ties."""
    keys = []
    for row, repeat, (label, skill) in ((r, k, c) for r in rows for k in range(repeats) for c in skills.items()):
        draw = f"{row}{repeat * redrawn}"
        y = np.random.default_rng(list(draw.encode())).integers(0, 2 * n_classes - 1, n) // 2
        noise = np.random.default_rng(list(f"{draw}{label}{name}".encode())).normal(size=(n, n_classes))
        scores = (skill * np.eye(n_classes)[y] + noise).round(1)
        predicted, values = scores.argmax(axis=1), scores if n_classes > 2 else scores[:, 1] - scores[:, 0]
        keys.append(f"{name}{row}{label}{repeat}")
        fields = {"key": keys[-1], "experiment": name, "task": row, "algorithm": label, "repeat": repeat}
        fields |= {"error": np.mean(y != predicted), "scores": Scores.of(y, predicted, values), "n_scored": n}
        fields |= {"select": "none", "scored_on": "test", "config": {"task": {"name": "toy"}}, "versions": {}}
        record = Record(**fields | {"checksums": {"target": row, "inputs": draw}} | changes)
        write(Path(name, record_name(record)), record)
    columns = dict.fromkeys(skills, "none")
    plan = Plan(name=name, task="toy", rows=rows, columns=columns, repeats=repeats, keys=keys, sweep=sweep or {})
    write(Path(name, PLAN_FILE), plan)


def stored(row, label, repeat=0):
    record = read(Path(f"e/{row}.{label}.{repeat}.json"), Record)
    return record.scores.unpacked(record.n_scored)


def reference(metric, y, predicted, scores):
    if metric == "auc":
        return metrics.roc_auc_score(y if scores.ndim == 1 else np.eye(scores.shape[1])[y], scores)
    if metric == "f1":
        return metrics.f1_score(y, predicted, average="binary" if scores.ndim == 1 else "macro")
    return 1 - (metrics.accuracy_score if metric == "error" else metrics.balanced_accuracy_score)(y, predicted)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("metric", ["error", "balanced_error", "f1", "auc"])
def test_metrics_and_tests_agree_with_scikit_learn_and_scipy(pacda, table, metric, n_classes):
    store(n_classes=n_classes)
    found = table("e", "--metric", metric)["e"]
    expected = pd.DataFrame({label: {row: reference(metric, *stored(row, label)) for row in ROWS} for label in SKILLS})
    assert found["metric"] == metric
    np.testing.assert_allclose(pd.DataFrame(found["errors"]).T, expected)
    losses = expected.round(10) * (-1 if metric in ("f1", "auc") else 1)
    assert found["mean_ranks"] == pytest.approx(dict(losses.rank(axis=1).mean()))
    for test, gap in zip(found["wilcoxon"], found["differences"], strict=True):
        a, b = test["a"], test["b"]
        assert test["wins"] == (losses[a] < losses[b]).sum()
        assert gap["interval"] == pytest.approx(stats.ttest_rel(expected[a], expected[b]).confidence_interval())
    assert f"**{expected['C'].mean():.3f}**" in pacda("table", "e", "--metric", metric).stdout


def test_friedmans_test_allows_for_ties(table):
    store(skills=dict.fromkeys("ABCD", 1.0), n=8)
    found = table("e")["e"]
    errors = pd.DataFrame(found["errors"])
    assert (errors.nunique() < 4).any()
    test = found["friedman"]
    assert (test["statistic"], test["p_value"]) == pytest.approx(tuple(stats.friedmanchisquare(*errors.to_numpy())))


@pytest.mark.parametrize("repeats", [1, 3])
def test_each_task_has_mcnemars_test_and_identical_repeats_add_nothing(table, repeats):
    store(repeats=repeats, rows=ROWS[:2])
    tests = table("e")["e"]["mcnemar"]
    assert len(tests) == 6
    for test in tests:
        a, b = (np.not_equal(*stored(test["task"], test[key])[:2]) for key in "ab")
        assert (test["only_a_wrong"], test["only_b_wrong"]) == ((a > b).sum(), (b > a).sum())
        assert test["p_value"] == pytest.approx(stats.binomtest((a > b).sum(), (a != b).sum()).pvalue)
        assert test["interval"] == pytest.approx(stats.ttest_rel(1.0 * a, 1.0 * b).confidence_interval())


@pytest.mark.parametrize(("metric", "n_classes"), [("auc", 2), ("f1", 3), ("balanced_error", 2)])
def test_an_interval_over_rows_is_as_wide_as_the_jackknifes(table, metric, n_classes):
    store(rows=["t0"], n_classes=n_classes, n=100)
    low, high = table("e", "--metric", metric)["e"]["mcnemar"][0]["interval"]
    a, b = (
        np.array([reference(metric, *(np.delete(part, k, axis=0) for part in parts)) for k in range(100)])
        for parts in (stored("t0", "A"), stored("t0", "B"))
    )
    assert high - low == pytest.approx(2 * stats.t.ppf(0.975, 99) * np.sqrt(99 * np.var(a - b)), rel=0.05)


def test_against_corrects_over_its_own_tests_alone(table):
    store(skills={**SKILLS, "D": 3.0})
    found = table("e", "--against", "B", "--columns", "C,A")["e"]
    assert list(found["average"]) == ["C", "A", "B"]
    assert [(test["a"], test["b"]) for test in found["wilcoxon"]] == [("B", "C"), ("B", "A")]
    assert min(test["p_holm"] for test in found["wilcoxon"]) == 2 * min(test["p_value"] for test in found["wilcoxon"])


def test_runs_join_on_some_rows_with_old_records_and_equal_labels_stay_apart(table):
    store(scores=None)
    store("mine", {"A": 1.0, "D": 1.0}, ROWS[:3], repeats=2)
    found, alone = table("e", "mine")["e + mine"], table("mine")["mine"]
    assert list(found["average"]) == ["A (e)", "B", "C", "A (mine)", "D"]
    assert (found["averaged_over"], found["average"]["A (mine)"]) == (ROWS[:3], alone["average"]["A"])
    by_auc = table("e", "mine", "--metric", "auc")["e + mine"]
    assert list(by_auc["average"]) == ["A (mine)", "D"]
    assert any(note.startswith("No AUC for A (e), B, C: the records give only the error") for note in by_auc["notes"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scored_on": "target"}, "scored_on is test in the first and target"),
        ({"n": 70}, "scores 80 rows and the second 70"),
        ({"checksums": {"target": "x"}}, "target files have different checksums"),
        ({"checksums": {"inputs": "x"}, "config": {"task": {"name": "toy", "noise": 2}}}, "noise is off in the first"),
        ({"config": {"task": {"name": "toy"}, "seed": 1, "algorithm": {"labels": "both"}}}, "seed is None"),
        ({"n_classes": 3}, "labels that were scored on differ"),
        ({"repeats": 2, "redrawn": True}, "1 repeats and the second 2"),
        ({"rows": ["other"]}, "no task in common"),
    ],
)
def test_a_join_of_unlike_runs_names_the_difference(pacda, change, message):
    store(rows=ROWS[:1])
    store("mine", {"D": 1.0}, **change)
    assert message in pacda("table", "e", "mine", status=2).stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("table e --against b", "did you mean 'B'"),
        ("table e --columns A,Z", "unknown column 'Z'"),
        ("table old --metric f1", "give only the error"),
        ("table cut --metric f1", "damaged at scores"),
        ("table . e", "each folder must hold one experiment"),
        ("plot ranks . -o x.png", "several experiments"),
        ("plot ranks e --columns A -o x.png", "two columns"),
        ("plot curve e -o x.png", "has no sweep"),
    ],
)
def test_mistakes_are_named(pacda, command, message):
    store(rows=ROWS[:2])
    store("old", rows=ROWS[:1], scores=None)
    store("cut", rows=ROWS[:1], n_scored=81)
    assert message in pacda(*command.split(), status=2).stderr


def test_tidy_and_the_loader_give_a_row_for_each_result(pacda):
    store(skills={"=A": 1.0, "B": 2.0}, n_classes=3, repeats=2, sweep={row: {"size": 5} for row in ROWS})
    results, printed = load_results("e"), pd.read_csv(io.StringIO(pacda("table", "e", "--format", "tidy").stdout))
    assert (list(printed), len(printed), set(printed.algorithm)) == (list(results), 28, {"'=A", "B"})
    np.testing.assert_allclose(printed[["error", "auc", "size"]], results[["error", "auc", "size"]])
    rows = load_results("e", per_row=True).query("task == 't6' and algorithm == 'B' and repeat == 1")
    scores = rows[["score_0", "score_1", "score_2"]].to_numpy()
    assert results.auc.iloc[-1] == pytest.approx(reference("auc", rows.label, rows.prediction, scores))


def test_the_rank_diagram_joins_what_nemenyis_test_cannot_part():
    assert critical_difference(4, 14) == pytest.approx(2.569 * np.sqrt(20 / 84), abs=1e-3)  # Demšar's Table 5
    store(skills={"A": 0.0, "B": 1.5, "C": 9.0})  # ranks 3, 2 and 1, with a critical difference of 1.25
    lines = draw_ranks(one_table([Path("e")], View())).axes[0].lines
    assert [list(line.get_xdata()) for line in lines if line.get_gid()] == [[1, 2], [2, 3]]


def test_a_curve_has_a_panel_for_each_pair_and_intervals_over_redrawn_repeats(pacda):
    sweep = {f"{pair}, n={n}": {"n": n} for pair in ("x", "$y^$") for n in (100, 10)}
    store(skills={"_$A^$": 1.0}, rows=list(sweep), repeats=4, redrawn=True, sweep=sweep)
    panels = draw_curve(one_table([Path("e")], View())).axes
    assert [axes.get_title() for axes in panels] == ["x", "$y^$"]
    errors = load_results("e").query("task == 'x, n=10'").error
    line, _, [bars] = panels[0].containers[0]
    assert list(line.get_xydata()[0]) == pytest.approx([10, errors.mean()])
    assert bars.get_segments()[0][:, 1] == pytest.approx(stats.ttest_1samp(errors, 0).confidence_interval())
    pacda("report", "e", "-o", "report.html")
    assert Path("report.html").read_text("utf-8").count("<img") == 1


def test_the_sample_of_version_2_gives_its_error_from_its_scores():
    shutil.copytree(ROOT / "tests/formats/v2", "v2")
    rows, record = load_results("v2", per_row=True), json.loads(Path("v2/30.DALC.0.json").read_text("utf-8"))
    assert np.mean(rows.label != rows.prediction) == np.mean(rows.label != (rows.score > 0)) == record["error"]


@given(st.lists(st.integers(-4, 4), min_size=1, max_size=9))
def test_p_is_the_share_of_sign_flips_at_least_as_extreme(thousandths):
    signed = np.array([value for value in thousandths if value])
    ranks = rankdata(np.abs(signed))
    flips = [abs(ranks @ signs) >= abs(ranks @ np.sign(signed)) for signs in product([-1, 1], repeat=len(signed))]
    base = np.linspace(0.1, 0.9, len(thousandths))
    assert signed_rank_p(base + np.array(thousandths) / 1000 - base) == pytest.approx(np.mean(flips))


def test_p_matches_scipy_without_ties():
    a, b = np.random.default_rng(0).random((2, 40))
    assert signed_rank_p(a - b) == pytest.approx(wilcoxon(a, b, method="exact").pvalue)


def test_differences_that_floats_split_are_a_tie():
    assert 0.825 - 0.775 != 0.375 - 0.325
    # The ranks are 1.5, −1.5, 3 and 4. Ranks 1 and 2 would give 0.25 one way round and 0.375 the other.
    assert signed_rank_p(np.subtract([0.825, 0.325, 0.5, 0.6], [0.775, 0.375, 0.4, 0.4])) == 0.375
    assert signed_rank_p(np.subtract([0.775, 0.375, 0.5, 0.6], [0.825, 0.325, 0.4, 0.4])) == 0.375


def test_identical_columns_give_p_of_one():
    column = {str(task): 0.2 for task in range(20)}
    assert compare_columns({"a": column, "b": column}) == [("a", "b", 20, 0, 0, 1, 1, 0, (0, 0))]


def test_holms_correction():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert holm([0.6, 0.7]) == [1, 1]


def test_tasks_picks_the_rows_that_are_averaged_and_tested(pacda, table):
    store()
    whole, found = table("e")["e"]["errors"], table("e", "--tasks", "t3,t1")["e"]
    assert list(found["errors"]) == ["t3", "t1"]
    assert found["average"]["A"] == pytest.approx((whole["t3"]["A"] + whole["t1"]["A"]) / 2)
    assert "unknown task 't9'" in pacda("table", "e", "--tasks", "t9", status=2).stderr
    few, enough = (pacda("table", "e", "--tasks", ",".join(ROWS[:n])).stdout for n in (2, 6))
    assert ("signed-rank" in few, "Friedman" in few, "signed-rank" in enough, "Friedman" in enough) == (0, 0, 1, 1)


@pytest.mark.parametrize("repeats", [1, 2])
def test_one_repeat_is_said_to_compare_models(table, repeats):
    store(repeats=repeats, rows=ROWS[:1])
    assert any("two fitted models" in note for note in table("e")["e"]["notes"]) == (repeats == 1)


@pytest.mark.parametrize(
    ("values", "chosen", "noted"),
    [([3, 9, 1], 9, "highest C in 2 of 2"), ([3, 9, 1], 1, "lowest C"), ([3, 9, 1], 3, ""), ([0, 1, 2], 0, "")],
)
def test_a_choice_at_the_edge_of_a_grid_is_noted(table, values, chosen, noted):
    config = {"task": {"name": "toy"}, "algorithm": {"grid": {"C": values, "kernel": list("abc")}}}
    store(rows=ROWS[:2], config=config, selected={"C": chosen, "kernel": "a"})
    found = "".join(note for note in table("e")["e"]["notes"] if "edge" in note)
    assert noted in found
    assert (bool(found), "kernel" in found) == (bool(noted), False)


def test_no_error_bar_goes_below_zero():
    store(skills={"A": 3.0}, rows=ROWS[:2], sweep={"t0": {"n": 1}, "t1": {"n": 2}})
    wrong = [np.not_equal(*stored(row, "A")[:2]) * 1.0 for row in ROWS[:2]]
    assert min(stats.ttest_1samp(each, 0).confidence_interval().low for each in wrong if each.any()) < 0
    _, _, [bars] = draw_curve(one_table([Path("e")], View())).axes[0].containers[0]
    assert min(segment[:, 1].min() for segment in bars.get_segments()) == 0


def certificate(value, guarantee=True):
    bound = {"value": value, "guarantee": guarantee, "vacuous": value >= 1, "assumes": ["<i>luck</i> & 100%"]}
    bounds = {"source_sum_bound": bound, "source_c_bound": bound | {"value": 0.9}}
    return {"delta": 0.05, "quantities": {}, "bounds": bounds, "notes": []}


def test_a_bound_is_rounded_up_and_comes_with_its_name_and_conditions(pacda):
    store(rows=ROWS[:2], certificate=certificate(0.4321), error=0.2125)
    pacda("report", "e", "-o", "e.html")
    pacda("plot", "certificates", "e", "-o", "e.svg")
    texts = [pacda("table", "e", "--metric", "bound", "--format", style).stdout for style in ("latex", "markdown")]
    for text in (*texts, Path("e.html").read_text("utf-8")):
        assert all(part in text.replace("\\", "") for part in ("0.433", "source_sum_bound", "luck", "0.213"))
        assert not any(part in text for part in ("0.432", "0.212", "<i>"))
    for text in (Path("e.svg").read_text("utf-8"), pacda("table", "e", "--metric=bound", "--format=csv").stdout):
        assert all(part in text for part in ("source_sum_bound", "luck"))
    assert "0.900" in pacda("table", "e", "--bound", "source_c_bound").stdout
    assert "unknown bound" in pacda("table", "e", "--bound", "c", status=2).stderr


@pytest.mark.parametrize("stored", [certificate(1.0), certificate(0.4321, guarantee=False)])
def test_the_report_leaves_out_certificates_that_say_nothing(pacda, stored):
    store(rows=ROWS[:1], certificate=stored)
    pacda("report", "e", "-o", "e.html")
    assert "Certificates" not in Path("e.html").read_text("utf-8")
