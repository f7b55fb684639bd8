import inspect
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import shifted
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from pacda import (
    CODA,
    DALC,
    DASVM,
    PBDA,
    PBGD3,
    SVM,
    AutoAdapt,
    BoundSearch,
    DomainFeatures,
    ReverseSearchCV,
    SelfTraining,
    certify,
    load,
    save,
)
from pacda.core.errors import UserError
from pacda.core.stored import STORED
from pacda.model.storage import VERSION

X, y, X_TARGET, _ = shifted()
FORMATS = Path(__file__).parents[1] / "formats"
MODELS = [
    PBGD3(class_weight={"no": 2}),
    PBDA(kernel="rbf", fit_intercept=True),
    SVM(kernel="poly"),
    DASVM(C=10),
    CODA(max_iter=2),
    ReverseSearchCV(DALC(), {"B": np.array([1.0, 10])}),
    BoundSearch(DALC(), prior_scales=(0, 4)),
]


@pytest.mark.filterwarnings("ignore:.*target in the class")
def test_saved_models_predict_the_same_in_a_new_process():
    labels, expected = pd.Series(np.where(y > 0, "yes", "no"), dtype=object), []
    for k, model in enumerate(MODELS):
        save(model.fit(sparse.csr_array(X), labels, X_TARGET), f"{k}.pacda")
        expected.append([model.predict(X).tolist(), model.decision_function(X).tolist()])
        assert repr(load(f"{k}.pacda")) == repr(model)
    np.save("X.npy", X)
    program = (
        "import json, numpy, pacda; X = numpy.load('X.npy');"
        f"models = [pacda.load(f'{{k}}.pacda') for k in range({len(MODELS)})];"
        "print(json.dumps([[m.predict(X).tolist(), m.decision_function(X).tolist()] for m in models]))"
    )
    assert (
        json.loads(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout) == expected
    )
    assert certify(load("6.pacda"), X, labels) == certify(MODELS[6], X, labels)


def test_feature_names_are_kept():
    frame = pd.DataFrame(X, columns=list("abcde"))
    save(ReverseSearchCV(DALC(), {"B": [1]}).fit(frame, y, frame + 0.1), "m")
    assert load("m").feature_names_in_.tolist() == list("abcde")
    with pytest.raises(ValueError, match="feature names"):
        load("m").predict(frame[list("edcba")])


def rewrite(old, new):
    with zipfile.ZipFile("m") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("m", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("m").write_bytes(Path("m").read_bytes()[:-40]), "cut short"),
        (lambda: Path("m").write_bytes(b""), "is empty"),
        (lambda: pd.to_pickle([1], "m"), "not a pacda model"),
        (lambda: rewrite(b'"version": ', b'"version": 9'), "upgrade pacda"),
        (lambda: rewrite(b'"class": "Kernel"', b'"class": "os.system"'), "damaged"),
        (lambda: rewrite(b'"n_iter_"', b'"predict"'), "damaged"),
        (lambda: rewrite(b"'<f8'", b"'|O' "), "pickle"),
    ],
)
def test_a_bad_file_gets_a_message(pacda, damage, message):
    save(DALC().fit(X, y), "m")
    damage()
    assert message in pacda("predict", "m", "m", status=2).stderr


@pytest.mark.parametrize("model", [make_pipeline(DALC()), DALC(kernel=lambda U, V: U @ V.T)])
def test_what_would_need_a_pickle_is_refused_and_nothing_is_lost(model):
    Path("m").write_text("old")
    with pytest.raises(UserError, match="without a pickle"):
        save(model.fit(X, y), "m")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def stored_states(path):
    """Each class's name and keys, as often as the file has them."""
    found = []
    with zipfile.ZipFile(path) as archive:
        json.loads(archive.read("model.json"), object_hook=lambda entry: found.append(entry) or entry)
    return [(entry["class"], set(entry["state"])) for entry in found if "class" in entry]


def test_there_is_a_sample_of_every_stored_class():
    load(FORMATS / "model-v1" / "auto.pacda")
    sampled = {name for path in FORMATS.glob("model-v*/*.pacda") for name, _ in stored_states(path)}
    concrete = {each.name for cls, each in STORED.items() if not inspect.isabstract(cls)}
    assert concrete == sampled - {"Memory"}


@pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
@pytest.mark.parametrize("model", [*MODELS, AutoAdapt(), SelfTraining(), DomainFeatures(), DALC(beta=2)])
def test_all_that_a_fit_learns_is_declared_as_state(model):
    save(model := clone(model).fit(pd.DataFrame(X, columns=list("abcde")), np.where(y > 0, "yes", "no")), "m")
    assert vars(load("m")).keys() == vars(model).keys()


def test_an_attribute_can_be_renamed_without_changing_the_file(monkeypatch):
    save(SVM().fit(X, y), "m")
    monkeypatch.setitem(STORED[SVM].attributes, "machine_", "renamed_")
    assert load("m").renamed_.coefficients.shape == (1, 5)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_version_opens_whole(version):
    expected = {}
    for earlier in range(1, version + 1):  # a version has the scores of what it added, beside the earlier ones
        scores = json.loads((FORMATS / f"model-v{earlier}" / "scores.json").read_text())
        expected |= {name: (data and FORMATS / f"model-v{earlier}" / data, own) for name, (data, own) in scores.items()}
    paths = list(FORMATS.glob(f"model-v{version}/*.pacda"))
    assert {path.stem for path in paths} >= scores.keys()
    for path in paths:
        data, scores = expected[path.stem]
        save(load(path), "again")
        for model in map(load, (path, "again")):
            np.testing.assert_allclose(model.decision_function(data or np.eye(5)), scores, atol=1e-9)


def test_an_older_model_gets_a_true_bound_or_none():
    def headline(path, rows):
        return certify(FORMATS / path, FORMATS / rows).headlines["source"].text

    assert "of 10 groups" in headline("model-v3/grouped.pacda", "model-v2/customers.csv")
    assert "only partly held out" in headline("model-v2/customers.pacda", "model-v2/customers.csv")
    for name in ("repeating", "weighted"):  # version 1 has no held-out positions
        assert headline(f"model-v1/{name}.pacda", f"model-v1/{name}.csv").startswith("No guarantee")
