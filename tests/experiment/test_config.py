from pathlib import Path

import numpy as np
import pytest
import yaml
from doubles import Moody
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from pacda.core.errors import UserError
from pacda.experiment.config import load_config
from pacda.experiment.document import parse_setting
from pacda.experiment.planning import make_trials
from pacda.model.fitting import choose_estimator
from pacda.tasks.store import Store


def load(text, *overrides):
    Path("c.yaml").write_text(text)
    return load_config("c.yaml", overrides)


def algorithm(entry):
    return load(f"task: moons\nalgorithm: {entry}").algorithms[0]


def test_the_amazon_config_has_the_papers_protocol():
    config = load_config("amazon")
    columns = {entry.label: entry for entry in config.algorithms}
    assert len(config.task.rows()) == 12
    assert {entry.folds for entry in config.algorithms} == {5}
    assert [columns[name].select for name in ("PBGD3", "SVM", "PBDA", "DALC")] == ["cv", "cv", *["reverse_cv"] * 2]
    for name, axis in (("PBGD3", "omega"), ("PBDA", "omega"), ("DALC", "C")):
        np.testing.assert_allclose(columns[name].grid[axis], np.logspace(-2, 6, 20))
    for name, axis in (("PBDA", "A"), ("DALC", "B")):
        np.testing.assert_allclose(columns[name].grid[axis], np.logspace(0, 8, 20))


def test_what_an_entry_leaves_out_comes_from_the_bare_name():
    assert algorithm("{name: dalc, grid: {B: 3}}").cells == [{"B": 3}]
    assert list(algorithm("{name: DALC, params: {B: 3}}").grid) == ["C"]
    assert algorithm("{name: DALC, params: {B: 3, C: 2}}").select == "none"
    assert algorithm("{name: DALC, select: none}").cells == [{}]
    assert algorithm("{name: sklearn.svm.SVC, grid: {C: [1, 2]}}").select == "cv"


def test_exponents_are_numbers_and_the_shared_loader_is_left_alone():
    entry = algorithm("{name: DALC, params: {max_iter: 1e2}, grid: {B: [1e6, 1.0e6, 1e-3], C: {log: [1, 1e4, 3]}}}")
    assert entry.grid == {"B": [1e6, 1e6, 1e-3], "C": [1, 100, 1e4]}
    assert entry.estimator.max_iter == 100
    assert yaml.safe_load("1e6") == "1e6"


ANCHORED = """
task: {name: Amazon, pairs: Books -> DVD}
algorithms:
  - &first {name: DALC, folds: 3, params: {gamma: 2}}
  - {<<: *first, label: other, folds: 4}
"""


def test_anchors_and_merge_keys_work():
    config = load(ANCHORED)
    assert (config.name, config.task.rows()) == ("c", ["books->dvd"])
    assert [(entry.label, entry.folds) for entry in config.algorithms] == [("DALC", 3), ("other", 4)]


def test_overrides_take_dotted_keys_and_change_one_place():
    config = load(ANCHORED, "task.pairs=[dvd->books]", "algorithms.other.params.gamma=1e-1", "algorithms.0.folds=2")
    assert config.task.rows() == ["dvd->books"]
    assert [(entry.params["gamma"], entry.folds) for entry in config.algorithms] == [(2, 2), (0.1, 4)]
    assert [entry.label for entry in load(ANCHORED, "algorithm=SVM").algorithms] == ["SVM"]
    for key in ("algorithm.grid.B", "algorithms.DALC.grid.B"):
        assert load("task: moons\nalgorithm: DALC", f"{key}=5").algorithms[0].cells == [{"B": 5}]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("name: DALC\n  params:\n    gama: 1", r"line 5: algorithm.params.gama: .*did you mean 'gamma'"),
        ("name: DALC\n  grid:\n    gama: 1", "line 5: .*did you mean 'gamma'"),
        ("name: DALC\n  fold: 3", "line 4: .*did you mean 'folds'"),
        ("name: DALC\n  folds: 3\n  folds: 4", "line 5: 'folds' is given twice, first on line 4"),
        ("name: DALK", "line 3: .*did you mean 'DALC'"),
        ("name: no_such.Thing", "No module named 'no_such'"),
        ("name: pathlib.Path", "not a scikit-learn classifier"),
        ("name: DALC\n  folds: 1", "line 4: .*greater than or equal to 2"),
        ("name: DALC\n  select: reverse", "did you mean 'reverse_cv'"),
        ("name: DALC\n  params:\n    C: 1\n    B: -1", "line 6: .*B must be a finite number > 0"),
        ("name: DALC\n  grid:\n    B: [1, .inf]", "line 5: .*not a finite number"),
        ("name: DALC\n  grid:\n    B: []", "at least one value"),
        ("name: DALC\n  grid:\n    B: {log: [0, 1, 3]}", "positive ends"),
        ("name: DALC\n  grid: {B: &a {log: [1, 9, 100]}, C: *a, gamma: *a}", "1,000,000 cells"),
        ("name: DALC\n  select: none\n  grid: {B: [1, 2]}", "cannot choose among 2"),
        ("name: DALC\n  params: {B: 1}\n  grid: {B: [1, 2]}", "also fixed"),
        ("- DALC\n  - dalc", "line 4: .*two columns"),
        ("name: [DALC", "line 3: expected ','"),
        ("DALC\nname: ../up", "line 4: .*one folder"),
        ("DALC\nrepeats: yes", "line 4: .*expected a number"),
        ("name: DALC\n  grid: {C: [1,000, 10,000]}", "line 4: write 000 without its leading zero"),
        ("{name: sklearn.svm.SVC, params: {C: -1}}", "algorithm.params.C: .*must be"),
        ("DALC\nseeds: 1", "line 4: .*did you mean 'seed'"),
        ("DALC\nalgorithms: SVM", "not both"),
    ],
)
def test_mistakes_name_the_file_the_line_and_the_cause(entry, message):
    with pytest.raises(UserError, match=f"(?s)^c.yaml, (?=line).*{message}"):
        load(f"task: moons\nalgorithm:\n  {entry}")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed", "expected KEY=VALUE"),
        ("task.pairs=[book->dvd]", "did you mean 'books->dvd'"),
        ("task.name=moon", "did you mean 'moons'"),
        ("algorithms.othr.folds=2", "did you mean 'other'"),
        ("repeats=0", "greater than or equal to 1"),
    ],
)
def test_a_bad_override_is_blamed_on_the_command_line(override, message):
    with pytest.raises(UserError, match=f"^--set .*{message}"):
        load(ANCHORED, override)


def test_letter_case_does_not_matter():
    loud = load(
        "Name: c\nTask: {Name: Moons, Angles: 10}\nAlgorithm: {NAME: dalc, Params: {Kernel: RBF, b: 2}}",
        "task.angles=20",
    )
    assert (loud.task.rows(), loud.algorithms[0].params) == (["20°"], {"kernel": "rbf", "B": 2})


@pytest.mark.parametrize("setting", ["labels=both", "Labels=both", "bound.delta=0.1"])
def test_every_key_of_a_lone_entry_can_be_set(setting):
    select = "bound" if "bound" in setting else "none"
    text = f"task: {{name: moons, target_labels: 5}}\nalgorithm: {{name: PBGD3, select: {select}}}"
    [entry] = load(text, f"algorithm.{setting}").algorithms
    assert entry.bound["delta"] == 0.1 if entry.bound else entry.labels == "both"


@pytest.mark.parametrize("word", ["no", "Yes", "ON", "off", "1:30", "1:30.5"])
def test_a_word_is_text_where_text_is_meant(word):
    task = f"{{name: files, source: {word}, target: t, label: {word}, text: [{word}]}}"
    config = load(f"task: {task}\nalgorithm: SVM", f"algorithm.label={word}")
    assert [config.task.source, config.task.label, *config.task.text, config.algorithms[0].label] == [word] * 4


class Own(Moody):
    def __init__(self, needed, flag=False, unknown=None, mode="fast", name: str | None = None, options=None):
        self.needed, self.flag, self.unknown, self.mode, self.name = needed, flag, unknown, mode, name
        self.options = options


def piped():
    return make_pipeline(LinearSVC())


@pytest.mark.parametrize(
    ("name", "given", "meant"),
    [
        ("PBGD3", "fit_intercept: yes, convex: no", {"fit_intercept": True, "convex": False}),
        ("PBGD3", "class_weight: {no: 2}", {"class_weight": {"no": 2}}),
        ("AutoAdapt", "vote: off", {"vote": False}),
        ("sklearn.svm.LinearSVC", "dual: no, verbose: yes", {"dual": False, "verbose": True}),
        ("test_config.piped", "dual: no", {"linearsvc__dual": False}),
        ("test_config.Own", "needed: no, flag: on, unknown: no", {"needed": False, "flag": True, "unknown": False}),
        ("test_config.Own", "needed: 'no', mode: off, name: no", {"needed": "no", "mode": "off", "name": "no"}),
        ("test_config.Own", "needed: [no], options: {on: off}", {"needed": [False], "options": {"on": False}}),
    ],
)
def test_a_word_is_what_the_parameter_takes(name, given, meant):
    entry = algorithm(f"{{name: {name}, params: {{{given}}}}}")
    assert entry.params == meant == {key: entry.estimator.get_params()[key] for key in meant}


def quick_search(name, settings):
    return choose_estimator(name, dict(map(parse_setting, settings)), None, 0)


def test_words_work_in_grids_and_in_fit():
    assert algorithm("{name: PBGD3, grid: {convex: [yes, no]}}").grid == {"convex": [True, False]}
    fixed = quick_search(None, ["vote=off", "pac_bayes=[PBDA]"])
    assert (fixed.vote, fixed.pac_bayes) == (False, ["PBDA"])
    search = quick_search("PBGD3", ["omega=1", "fit_intercept=[yes, no]", "class_weight={no: 2}"])
    assert (search.param_grid, search.estimator.class_weight) == ({"fit_intercept": [True, False]}, {0: 2})


@pytest.mark.parametrize(("classes", "number"), [("no yes", 0), ("0 1", 0), ("maybe no", 1), ("maybe No yes", 1)])
def test_a_class_weight_goes_to_the_class_that_it_names(classes, number):
    Path("s.csv").write_text("x,on\n" + "".join(f"{k / 7},{name}\n" for k, name in enumerate(classes.split() * 6)))
    column = "{name: PBGD3, select: none, params: {class_weight: {no: 2}}}"
    config = load(f"task: {{name: files, source: s.csv, target: s.csv, label: on}}\nalgorithm: {column}")
    assert make_trials(config, Store())[0].algorithm.estimator.class_weight == {number: 2}
