"""What the layout promises: one plan of a search, learners that describe themselves, and paths that keep working."""

import pickle
import re
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from dresses import customers
from samples import shifted, topical
from sklearn.preprocessing import normalize

import pacda as library
from pacda import DomainFeatures
from pacda.core.problem import FeatureInfo, Kind
from pacda.core.stored import STORED
from pacda.estimators.registry import LEARNERS

ROOT = Path(__file__).parent.parent


def test_the_worked_example_of_a_learner_runs_everywhere(pacda, table, config, monkeypatch):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text("utf-8"), re.DOTALL)
    Path("centroids.py").write_text(code, "utf-8")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(LEARNERS, "Centroids", "centroids")  # the one line of the registry
    try:
        X, y, X_target, _ = shifted()
        model = library.Centroids(pull=1.0).fit(X, y, X_target)
        means = np.array([X[y == label].mean(axis=0) for label in (-1, 1)]) + X_target.mean(axis=0) - X.mean(axis=0)
        nearest = np.linalg.norm(X_target[:, None] - means, axis=2).argmin(axis=1)
        np.testing.assert_array_equal(model.predict(X_target), 2 * nearest - 1)

        pacda("run", config, "--set=algorithms=[centroids]")
        assert table()["own"]["selection"] == {"Centroids": "RCV"}
        assert "the best of 3" in pacda("fit", "source.svm", "target.svm", "--algorithm=Centroids", "-o", "m").stdout
        assert library.load("m").estimator.best_estimator_.means_.shape == (2, 5)
    finally:
        STORED.pop(sys.modules.pop("centroids").Centroids)


def test_terms_are_not_weighted_again_and_numbers_do_not_become_counts():
    terms = normalize(topical(0, 0, n=200)[0].toarray())
    rating = np.resize([1.0, 2, 5], 200)  # a third of it is at its floor, as a count would be
    info = FeatureInfo([""] * 501, np.array([Kind.TERM] * 500 + [Kind.NUMBER]))
    features = DomainFeatures(n_topics=0).fit(np.c_[terms, rating], feature_info=info)
    expected = np.c_[terms[:, terms.any(axis=0)], (rating - rating.mean()) / rating.std()]
    np.testing.assert_allclose(features.transform(np.c_[terms, rating]).toarray(), expected, atol=1e-12)
    assert not len(DomainFeatures().fit(np.c_[terms, rating]).numbers_)


@pytest.mark.parametrize("flags", [[], ["--set=n_rounds=[0,1]"], ["--set=n_rounds=[0,1]", "--select=vote"]])
def test_kinds_and_names_reach_autoadapt_from_the_files(pacda, flags):
    customers(80, 0).to_csv("s", index=False)
    customers(60, 1).to_csv("t", index=False)
    pacda("fit", "s", "t", "--label=outcome", "--text=note", "--algorithm=AutoAdapt", "-o", "m", *flags)
    learner = getattr((model := library.load("m")).estimator, "best_estimator_", model.estimator)
    features, names = (
        getattr(learner, "estimators_", [learner])[0].features_,
        np.array(model.encoder.feature_info.names),
    )
    assert sorted(names[features.numbers_]) == ["price", "size"]
    assert {name.split()[0] for name in names[features.counts_[~features.damped_]]} == {"note:"}
    assert "colour is red" in names[features.counts_[features.damped_]]


@pytest.mark.parametrize(
    ("old", "name"),
    [
        ("pacda.domains", "stack"),
        ("pacda.errors", "UserError"),
        ("pacda.workflows.toys", "gaussian_samples"),
        ("pacda.workflows.model", "Model"),
        ("pacda.datasets.readers.parts", "joined"),
        ("pacda.datasets.store", "Store"),
    ],
)
def test_earlier_paths_give_the_same_objects(old, name):
    found = getattr(import_module(old), name)
    assert found.__module__ != old
    assert found is getattr(sys.modules[found.__module__], name) is pickle.loads(f"c{old}\n{name}\n.".encode())
