"""What the layout promises: one plan of a search, learners that describe themselves, and paths that keep working."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dresses import customers
from samples import shifted, topical
from sklearn.preprocessing import normalize

import pacda as library
from pacda import DALC, AutoAdapt, DomainFeatures, ReverseSearchCV
from pacda.core.problem import FeatureInfo, Kind
from pacda.core.stored import STORED
from pacda.estimators.registry import LEARNERS
from pacda.experiment.config import load_config
from pacda.experiment.planning import make_trials
from pacda.tasks.store import Store

ROOT = Path(__file__).parents[2]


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


@pytest.mark.parametrize(("learner", "grid"), [(AutoAdapt, {"n_rounds": [0, 2]}), (DALC, {"B": [1, 30]})])
@pytest.mark.parametrize("select", ["reverse_cv", "vote"])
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
