"""The order of the classes, their scores, and classes that only the target's labels have."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import blobs, shifted
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, log_loss, roc_auc_score
from tables import LINEAR, QUICK, fit, measurements, said

import pacda as library
from pacda import PBGD3, SVM, AutoAdapt, ReverseSearchCV
from pacda.core.errors import UserError
from pacda.experiment.units import _scores


def table(names, shares, seed, n=300):
    X, y = blobs(shares, seed, n, apart=1.5)
    return pd.DataFrame(X, columns=list("abcde")).assign(label=np.array(names, object)[y])


@pytest.mark.parametrize("names", [["no", "Yes"], ["9", "10"], ["low", "Mid", "HIGH"], [10, 9, -1]])
def test_classes_and_their_columns_are_in_scikit_learns_order(names):
    source, target = (table(names, np.ones(len(names)) / len(names), seed) for seed in (0, 1))
    model, X, y = fit(source, target), target.drop(columns="label"), np.array(target.label.tolist())
    assert model.classes_.tolist() == sorted(names)
    assert log_loss(y, model.predict_proba(X)) < 0.4
    assert get_scorer("roc_auc" if len(names) == 2 else "roc_auc_ovr")(model, X, y) > 0.95
    scores = model.decision_function(X)
    np.testing.assert_array_equal(model.classes_[scores.argmax(1) if names[2:] else 1 * (scores > 0)], model.predict(X))


def test_the_commands_positive_class_is_still_yes(pacda):
    library.save(fit(rows := table(["no", "Yes"], [0.5, 0.5], 0), rows, **QUICK), "m")
    rows.to_csv("t", index=False)
    found = json.loads(pacda("score", "m", "t", "--format=json").stdout)
    assert (found["positive"], found["auc"] > 0.95) == ("Yes", True)


@pytest.mark.parametrize(("learner", "name"), [(PBGD3(), "omega"), (SVM(), "C")])
def test_a_vote_ranks_as_its_members_do_and_predicts_as_their_majority(learner, name):
    X, y, X_target, truth = shifted(m=100, n=600)
    search = ReverseSearchCV(learner, {name: np.logspace(-2, 1, 6)}, select="vote").fit(X, y, X_target)
    members, scores = search.best_estimator_.estimators_, search.decision_function(X_target)
    assert roc_auc_score(truth, scores) > min(roc_auc_score(truth, m.decision_function(X_target)) for m in members)
    np.testing.assert_array_equal(np.sign(scores), np.sign(sum(each.predict(X_target) for each in members)))


@pytest.mark.parametrize("options", [{}, {"holdout": 0.3}, {"algorithm": "PBGD3", "params": {"omega": [1, 100]}}])
@pytest.mark.slow
def test_target_labels_may_bring_a_class(options):
    source, target = table(["a", "b"], [0.5, 0.5], 0, 600), table(["a", "b", "new"], [0.35, 0.35, 0.3], 1, 900)
    model = fit(source, target[100:], target_labels=target[:100], **options)
    assert ("new class" in said(model), "give a few of its labels" in said(model)) == (True, False)
    assert model.classes_.tolist() == ["a", "b", "new"]
    assert options or np.mean(model.predict(target[target.label == "new"]) == "new") > 0.7
    assert options or model.score(target[100:]) > 0.85
    assert library.check(model, target).n == 900


@pytest.mark.slow
def test_from_arrays_too_but_a_slip_is_no_class():
    (X, y), (X_target, truth) = blobs([0.5, 0.5], 0, apart=1.5), blobs([0.35, 0.35, 0.3], 1, apart=1.5)
    model = AutoAdapt().fit(X, y, X_target[100:], labelled_target=(X_target[:100], truth[:100]))
    assert model.score(X_target, truth) > 0.85
    for labels in ([0, 1, 0, 7], [7, 7, 8, 8]):
        with pytest.raises(UserError, match="two rows or more"):
            AutoAdapt().fit(X, y, X_target, labelled_target=(X_target[:4], labels))


@pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
def test_the_auc_of_three_classes_is_scikit_learns():
    source, target = (measurements(seed, shares=(0.3, 0.3, 0.4)) for seed in (0, 1))
    X = target.drop(columns="label")
    plain = LogisticRegression().fit(source[X.columns], source.label)
    np.testing.assert_allclose(np.exp(_scores(plain, X, 3)), plain.predict_proba(X))
    model = library.fit(source.to_dict("records"), X, params=LINEAR)
    target.to_csv("t.csv", index=False)
    expected = roc_auc_score(target.label, model.predict_proba(X), multi_class="ovr")
    assert library.score(model, Path("t.csv")).auc == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
def test_a_class_that_only_the_target_has_is_among_the_rest(caplog):
    rows = pd.concat(
        [
            measurements(0, 60).assign(city="a"),
            measurements(1, 60, (0.3, 0.3, 0.4)).assign(city="b"),
            measurements(2, 5),
        ]
    )
    rows.to_csv("f.csv", index=False)
    with caplog.at_level("INFO", "pacda"):
        task = library.load_task("domains", "a->b", file="f.csv", domain="city", label="label", positive=1)
    assert np.bincount(task.evaluation.y).tolist() == np.bincount(rows.label[rows.city == "b"] == 1).tolist()
    assert "5 rows have no 'city'" in caplog.text
