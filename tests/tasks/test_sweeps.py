"""Lists in place of values, keys that draw rows, tasks in Python, and `load_task`."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import write_svmlight

from pacda import load_task
from pacda.core.errors import UserError
from pacda.experiment import shipped_configs
from pacda.experiment.config import load_config
from pacda.experiment.planning import make_trials
from pacda.tasks.store import Store
from pacda.tasks.toys import Moons

ROOT = Path(__file__).parents[2]
BAYES = "algorithm: sklearn.naive_bayes.GaussianNB"
FILES = {"name": "files", "source": "s.svm", "target": "t.svm"}


@pytest.fixture(autouse=True)
def numbered_rows():
    """The one feature is the row's number. A quarter of the rows are positive."""
    for name in ("s.svm", "t.svm"):
        write_svmlight(name, np.arange(1.0, 101)[:, None], np.resize([1, -1, -1, -1], 100))


def numbers(rows):
    return set(rows.toarray().sum(axis=1))


def planned(pacda, task):
    Path("c.yaml").write_text(f"task: {task}\n{BAYES}")
    pacda("run", "c.yaml")
    return json.loads(Path("results/c/experiment.json").read_text("utf-8"))


def test_the_plan_has_each_rows_values(pacda):
    plan = planned(pacda, "{name: moons, angles: [10, 20], noise: [0.1, 0.25], n_samples: [20]}")
    assert list(plan["sweep"].items()) == [
        (f"{angle}°, noise={noise}, n_samples=20", {"angle": angle, "noise": noise, "n_samples": 20})
        for angle in (10, 20)
        for noise in (0.1, 0.25)
    ]
    assert plan["rows"] == list(plan["sweep"])
    assert planned(pacda, "{name: moons, angles: 10}")["sweep"] == {"10°": {"angle": 10}}


def test_a_swept_row_is_the_task_of_its_value_alone_and_python_gets_the_same():
    Path("c.yaml").write_text(f"seed: 3\nrepeats: 2\ntask: {{name: gaussians, target_labels: [0, 9]}}\n{BAYES}")
    trial = make_trials(load_config("c.yaml", ["algorithm.labels=both"]), Store())[-1]
    alone = load_task("gaussians", "gaussians", target_labels=9, seed=3, repeat=1)
    for task in (alone, load_task("c.yaml", "gaussians, target_labels=9", repeat=1)):
        assert (task.inputs_with("both").digest, task.problem.n_target_labels) == (trial.inputs.digest, 9)
    with pytest.raises(UserError, match=r"target_labels=0.*hands out none"):
        make_trials(load_config("c.yaml", ["algorithm.labels=target"]), Store())


def test_sweeps_work_in_and_over_a_suite():
    task = {"name": "suite", "tasks": {"name": "gaussians", "title": "G", "n_test": [5, 6]}, "n_samples": [10]}
    sizes = {row: (len(each.target), len(each.evaluation.y)) for row, each in load_task(task).items()}
    assert sizes == {f"G gaussians, n_test={n}, n_samples=10": (10, n) for n in (5, 6)}


def test_samples_are_nested_keep_the_shares_and_leave_the_scored_rows():
    small, large = load_task(FILES, n_samples=[8, 40]).values()
    assert [(len(task.source.y), task.source.y.sum(), task.target.shape[0]) for task in (small, large)] == [
        (8, 2, 8),
        (40, 10, 40),
    ]
    assert numbers(small.source.X) < numbers(large.source.X)
    assert numbers(small.target) < numbers(large.target) < numbers(small.evaluation.X) == set(range(1, 101))


def test_repeats_resample_and_resplit():
    first, second = (load_task(FILES, "s->t", resample=0.6, repeat=repeat) for repeat in (0, 1))
    assert len(numbers(first.source.X)) == len(numbers(first.target)) == 60
    assert numbers(first.source.X) != numbers(second.source.X)
    first, second = (load_task(FILES, "s->t", resplit=0.3, repeat=repeat) for repeat in (0, 1))
    assert (len(first.evaluation.y), first.scored_on) == (30, "test")
    assert numbers(first.target) == set(range(1, 101)) - numbers(first.evaluation.X) != numbers(second.target)
    np.testing.assert_array_equal(first.evaluation.y, first.evaluation.X.toarray().sum(axis=1) % 4 == 1)


def test_the_documented_function_runs(pacda):
    [code] = re.findall(r"```python\n(# drift.py.*?)```", (ROOT / "docs/experiments.md").read_text("utf-8"), re.DOTALL)
    Path("drift.py").write_text(code)
    try:
        plan = planned(pacda, "{name: drift.blobs, shift: [0, 9]}")
    finally:
        sys.modules.pop("drift", None)
    assert plan["sweep"] == {"blobs, shift=0": {"shift": 0}, "blobs, shift=9": {"shift": 9}}
    near, far = (json.loads(path.read_text())["error"] for path in sorted(Path("results/c").glob("blobs*")))
    assert near < 0.06  # Bayes' error is 0.017
    assert far > 0.4


def frames(colours: list[str], n_target=40):
    X, y = pd.DataFrame({"colour": np.repeat(colours, 20)}), np.repeat(["b", "a"], 20)
    return X, y, X[:n_target], y


def clashing(rows=3):
    return rows


class Quarter(Moons):
    def rows(self):
        return ["90°"]


def test_a_function_may_give_frames_and_a_family_may_be_imported():
    task = load_task({"name": "test_sweeps.frames", "colours": ["red", "blue"]}, "frames")
    red = task.target[:, task.problem.feature_info.names.index("colour is red")]
    assert (red.tolist(), task.classes) == (task.evaluation.y.tolist(), ["a", "b"])
    assert np.count_nonzero(np.diff(red)) > 10
    assert list(load_task({"name": "test_sweeps.Quarter", "noise": [0, 1]})) == ["90°, noise=0", "90°, noise=1"]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"name": "moons", "noise": [0, -1]}, "task.noise: .*greater than or equal to 0"),
        ({"name": "moons", "n_test": list(range(101)), "n_samples": list(range(100))}, "10,100 combinations"),
        ({"name": "moons", "resplit": 0.5}, "10°: .*has one already"),
        (FILES | {"n_samples": 101}, "s->t: .*only 100 rows"),
        (FILES | {"resplit": 0.001}, "on each side"),
        (FILES | {"resample": 0.001}, "too few to hold"),
        ({"name": "suite", "tasks": ["moons", {"name": "moons", "noise": -1}]}, "task.tasks.1.noise"),
        ({"name": "no_such.task"}, "No module named 'no_such'"),
        ({"name": "test_sweeps.clashing"}, "its own `rows`"),
        ({"name": "test_sweeps.frames"}, "task.colours: this key is required"),
        ({"name": "test_sweeps.frames", "colours": ["r", "b"], "n_target": 5}, "5 rows and 40 labels"),
        ({"name": "test_sweeps.frames", "colours": ["r", "b"], "n_target": "x"}, r"TypeError.*test_sweeps.py, line"),
    ],
)
def test_mistakes_name_the_place_and_the_cause(task, message):
    with pytest.raises(UserError, match=message):
        load_task(task)


@pytest.mark.parametrize("name", shipped_configs())
def test_every_shipped_config_describes_itself_in_a_line(name):
    assert 0 < len(load_config(name).description) < 100
