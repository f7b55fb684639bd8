import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from runs import fits, moody, once, one_worker, only
from samples import records, shifted, write_svmlight

from pacda import DALC, AutoAdapt, ReverseSearchCV
from pacda.experiment.config import load_config
from pacda.experiment.planning import make_trials
from pacda.experiment.units import code_fingerprint
from pacda.experiment.workers import LokyWorkers
from pacda.tasks.store import Store
from pacda.tasks.task import DataLocations

X, y, X_TARGET, Y_TARGET = shifted()


def test_a_record_holds_what_the_estimators_give(pacda, config):
    pacda("run", config)
    record = records("results/own")["source-target.DALC.0.json"]
    cells, trial = record["cells"], make_trials(load_config(config), Store())[1]
    assert record["selected_cell"] == np.argmin(cells["risk"])
    assert record["error"] == pytest.approx(
        1 - DALC(**record["selected"]).fit(X, y, X_TARGET).score(X_TARGET, Y_TARGET)
    )
    assert (record["scored_on"], record["n_scored"]) == ("target", 45)
    for k, oracle in enumerate(cells["oracle"]):
        model = DALC(B=cells["params"]["B"][k], C=cells["params"]["C"][k])
        folds = [unit.step.fold for unit in trial.validation_units]
        scores = [model.fit(X[s], y[s], X_TARGET[t]).score(X_TARGET, Y_TARGET) for s, _, t, *_ in folds]
        assert oracle == pytest.approx(1 - np.mean(scores))


def test_shuffled_target_labels_change_only_the_scores(pacda, config):
    pacda("run", config, "--out", "true")
    write_svmlight("target.svm", X_TARGET, np.random.default_rng(0).permutation(Y_TARGET))
    pacda("run", config, "--out", "shuffled")
    for true, shuffled in zip(records("true/own").values(), records("shuffled/own").values(), strict=True):
        assert true["selected"] == shuffled["selected"]
        assert true["cells"]["risk"] == shuffled["cells"]["risk"]
        assert true["error"] < shuffled["error"]
    for path in Path("true/.cache").glob("*.npz"):
        with np.load(path) as true, np.load(Path("shuffled/.cache") / path.name) as shuffled:
            np.testing.assert_array_equal(true["predictions"], shuffled["predictions"])


def test_a_test_file_is_scored_and_the_target_needs_no_labels(pacda, table, config):
    write_svmlight("target.svm", X_TARGET, [""] * 45)
    write_svmlight("test.svm", X[:20], -y[:20])
    Path("elsewhere").mkdir()
    config = config.rename("elsewhere/own.yaml")
    pacda("run", config, *[f"--set=task.{part}=../{part}.svm" for part in ("source", "target", "test")])
    assert table()["own"]["scored_on"] == "test"
    assert table()["own"]["average"]["DALC"] > 0.8


@pytest.mark.slow
def test_results_do_not_depend_on_jobs_or_on_other_tasks(pacda):
    settings = ["--set=repeats=2", "--set=task.n_samples=120", "--set=algorithms.DALC.select=reverse_cv"]
    settings.append("--set=algorithms.DALC.grid={B: [1, 100], C: [0.1, 1]}")
    pacda("run", "moons", *settings, "--set=task.angles=[20, 40]", "--out", "one")
    pacda("run", "moons", *settings, "--set=task.angles=[20, 40]", "--out", "two", "--jobs", 2)
    pacda("run", "moons", *settings, "--set=task.angles=40", "--out", "alone")
    one = records("one/moons")
    assert len(one) == 12
    assert one == records("two/moons")
    assert one["40.DALC.1.json"]["cells"] == records("alone/moons")["40.DALC.1.json"]["cells"]
    assert one["40.DALC.1.json"]["cells"] != one["40.DALC.0.json"]["cells"]


def test_a_worker_gets_each_tasks_data_once_and_again_if_it_is_replaced(pacda, monkeypatch):
    sent, kept = [], bytearray()

    class Pool(ThreadPoolExecutor):
        def submit(self, function, unit, data):
            sent.append(data is not None)
            if len(sent) == 2:
                kept.clear()  # as in a new process
            return super().submit(function, unit, data)

    monkeypatch.setattr("pacda.experiment.workers._kept", kept)
    monkeypatch.setattr(LokyWorkers, "_new_pool", lambda self: Pool(1))
    arguments = ["run", "moons", only(moody("fine")), "--set=task.angles=[10, 50]", "--set=repeats=1"]
    pacda(*arguments, "--out", "one")
    with one_worker():
        pacda(*arguments, "--jobs", 2)
    assert sent == [True, False, True, False, True, False, False]  # two folds and a refit a task, and one repeat
    assert records("results/moons") == records("one/moons")


def test_adapting_halves_the_error_on_the_moons(pacda, table):
    pacda("run", "moons", "--set=task.angles=[30, 40]", "--set=repeats=2")
    for errors in table()["moons"]["errors"].values():
        assert max(errors["PBDA"], errors["DALC"]) < errors["PBGD3"] / 2


def test_the_toy_targets_are_where_the_paper_puts_them():
    locations = DataLocations(Store(), Path())
    moons = load_config("moons", ["task.noise=0"]).task.load("90°", 0, locations)
    assert np.abs(moons.source.X - [1, 0]).sum(axis=1).min() < 1e-9
    assert np.abs(moons.target - [0.75, 0.75]).sum(axis=1).min() < 1e-9
    gaussians = load_config("gaussians", ["task.n_samples=4000"]).task.load("gaussians", 0, locations)
    means = [
        rows[labels == k].mean(axis=0) for rows, labels in (gaussians.source, gaussians.evaluation) for k in (0, 1)
    ]
    np.testing.assert_allclose(means, [[-1, 1], [1, 1], [-1, -1], [1, 1]], atol=0.1)


def test_a_second_run_does_only_what_is_missing(pacda, config):
    assert "8 work units to run" in pacda("run", config, "--dry-run").stdout
    assert not Path("results").exists()
    pacda("run", config)
    first, units = records("results/own"), sorted(Path("results/.cache").glob("*.npz"))
    stamps = [unit.stat().st_mtime_ns for unit in units]
    units[0].write_bytes(units[0].read_bytes()[:-30])
    pacda("run", config)
    assert [unit.stat().st_mtime_ns == stamp for unit, stamp in zip(units, stamps, strict=True)] == [False] + [True] * 7
    assert records("results/own") == first
    assert ": 0 work units to run" in pacda("run", config).stderr
    pacda("run", config, "--force")
    assert all(unit.stat().st_mtime_ns != stamp for unit, stamp in zip(units, stamps, strict=True))


def test_the_cache_covers_data_parameters_and_seed(pacda, config):
    pacda("run", config)
    assert "4 cached" in pacda("run", config, "--dry-run", "--set=algorithms.DALC.params.max_iter=5").stdout
    assert " 0 cached" in pacda("run", config, "--dry-run", "--set=seed=1").stdout
    write_svmlight("target.svm", X_TARGET * 2, Y_TARGET)
    assert " 0 cached" in pacda("run", config, "--dry-run").stdout


def test_the_cache_covers_the_estimators_code(pacda, config):
    Path("mine.py").write_text("import sklearn.svm, helper\ndef Mine(): return sklearn.svm.SVC(C=helper.C)")
    for C, cached in ((1, 0), (1, 1), (20, 0)):
        Path("helper.py").write_text(f"C = {C}")
        said = pacda("run", config, "--set=algorithm=mine.Mine").stderr
        del sys.modules["mine"], sys.modules["helper"]  # as in a new process
        assert f"{cached} cached" in said


def test_the_cache_covers_every_file_of_the_package(monkeypatch):
    Path("package/new").mkdir(parents=True)
    monkeypatch.setattr("pacda.__file__", str(Path("package/__init__.py").resolve()))
    found = []
    for text in ("a = 1", "a = 2", "a = 1"):
        Path("package/new/module.py").write_text(text)
        found.append(code_fingerprint.__wrapped__())
    assert found[0] == found[2] != found[1]


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_a_unit_that_trials_share_is_counted_and_computed_once(pacda, table, config, flags):
    # The last grid is another search, which ends in a refit that has been done by then.
    grids = {"a": "[1, 2]", "b": "[1, 2]", "c": "[1, 3]"}
    columns = [
        f"{{name: doubles.Moody, label: {k}, select: cv, folds: 2, grid: {{tag: {v}}}}}" for k, v in grids.items()
    ]
    assert (
        "3 work units to run (up to 5 fits), 0 cached" in pacda("run", config, "--dry-run", only(*columns[:2])).stdout
    )
    Path("fits").touch()
    pacda("run", config, only(*columns), *flags)
    assert len(fits()) == 2 * 4 + 1
    assert list(table()["own"]["average"]) == list(grids)
    assert "0 work units to run (up to 0 fits), 5 cached" in pacda("run", config, "--dry-run", only(*columns)).stdout


def test_a_shared_unit_that_fails_is_computed_once_and_fails_each_trial(pacda, config):
    Path("fits").touch()
    result = pacda("run", config, only(once("raises", label="a"), once("raises", label="b")), status=1)
    assert (fits(), result.stderr.count("out of sorts")) == (["raises"], 2)


def test_failed_cells_are_recorded_and_a_failed_column_stops_no_other(pacda, table, config):
    result = pacda("run", config, f"--set=algorithms=[{moody('raises')}, {moody('nan', 'fine')}]", status=1)
    assert "every cell of the grid failed, the first with RuntimeError: out of sorts" in result.stderr
    assert "1 of 2 cells failed" in result.stderr
    record = records("results/own")["source-target.nan.0.json"]
    assert (record["selected"], record["cells"]["risk"][0]) == ({"mood": "fine"}, None)
    assert table()["own"]["missing"] == [{"task": "source->target", "algorithm": "raises"}]


def test_failures_are_not_cached(pacda, config):
    Path("broken").touch()
    pacda("run", config, f"--set=algorithm={moody('flaky')}", status=1)
    Path("broken").unlink()
    pacda("run", config, f"--set=algorithm={moody('flaky')}")
    assert records("results/own")["source-target.flaky.0.json"]["error"] < 0.3


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_units_run_on_one_thread(pacda, config, jobs, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    # Some libraries heed only a variable, which only a new process can be given.
    columns = [once("counts threads"), once("reads variables")][:jobs]
    with one_worker():
        pacda("run", config, only(*columns), "--jobs", jobs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set=task.source=nowhere.svm"], "nowhere.svm: No such file"),
        (["--set=algorithms.DALC.folds=40"], "DALC on source->target: 40 folds need"),
        (["--set=algorithms.DALC.params.gama=1"], "did you mean 'gamma'"),
        (["--out", "source.svm/out"], "Not a directory"),
    ],
)
def test_mistakes_exit_with_2_before_any_work(pacda, config, arguments, message):
    assert message in pacda("run", config, *arguments, status=2).stderr
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run", "Missing argument 'CONFIG'"),
        ("run moons results", "A folder needs --out"),
        ("run results", "results is a folder, and CONFIG is"),
        ("table", "Missing argument 'DIR...'"),
        ("table moons", f"did you mean {Path('results/moons')}?"),
        ("report results page.html", "Missing option '-o'"),
        ("plot -o x.png", "Missing argument 'FIGURE'"),
        ("plot moons results -o x.png", "moons takes no PATH"),
        ("plot grid a b -o x.png", "grid takes no second PATH"),
        ("plot ranks --key n -o x.png", "ranks takes no --key, which is for curve"),
        ("data amazon fetch", "`fetch NAME`"),
        ("data fetch", "Missing argument 'NAME'"),
    ],
)
def test_a_missing_or_misplaced_argument_is_named(pacda, command, message):
    Path("results/moons").mkdir(parents=True)
    assert message in pacda(*command.split(), status=2).stderr


def test_help_and_table_do_not_load_the_heavy_libraries(pacda, config):
    pacda("run", config)
    for arguments in (["--help"], ["table", "results"]):
        command = [sys.executable, "-X", "importtime", "-m", "pacda", *arguments]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        assert "click" in imported
        assert not imported & {"numba", "sklearn", "matplotlib"}


def test_placeholder_labels_are_warned_of(pacda, config):
    write_svmlight("target.svm", X_TARGET, [1] * 45)
    assert "If that is a placeholder" in pacda("run", config).stderr


@pytest.mark.parametrize(("learner", "grid"), [(AutoAdapt, {"n_rounds": [0, 2]}), (DALC, {"B": [1, 30]})])
@pytest.mark.parametrize("select", ["reverse_cv", "vote"])
@pytest.mark.slow
def test_the_runner_and_the_search_give_one_model(learner, grid, select):
    for name, seed in (("a", 0), ("b", 1), ("t", 2)):
        X, y, X_target, y_target = shifted(m=70, n=90, seed=seed)
        rows, labels = (X, y) if name == "a" else (X_target, y_target)
        pd.DataFrame(rows).add_prefix("x").assign(label=labels).to_csv(name, index=False)
    Path("c.yaml").write_text(
        "task: {name: files, source: [a, b], target: t, target_labels: 12}\n"
        f"algorithm: {{name: {learner.__name__}, labels: both, folds: 2, select: {select}, grid: {grid}}}"
    )
    [trial] = make_trials(load_config("c.yaml"), Store())
    validations = [unit.compute() for unit in trial.validation_units]
    final, task = trial.final_unit(validations).compute(), trial.task

    search = ReverseSearchCV(learner(random_state=trial.seed), grid, cv=2, random_state=trial.seed, select=select)
    known = task.problem.X[160:], task.problem.y[160:]
    search.fit(*task.source, task.target, np.repeat([0, 1], [70, 90]), labelled_target=known)
    np.testing.assert_allclose(np.transpose([each.risk for each in validations]), search.cv_results_["fold_risks"])
    np.testing.assert_array_equal(final.predictions, search.predict(task.evaluation.X))
    if learner is AutoAdapt:  # which is told its sources and the target's labels apart, in both
        refitted = getattr(search.best_estimator_, "estimators_", [search.best_estimator_])[0]
        assert (len(refitted.source_weights_), len(refitted.trained_on_[1])) == (2, 12)
