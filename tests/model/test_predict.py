"""`pacda predict`: probabilities, thresholds and reasons."""

import io

import numpy as np
import pandas as pd
import pytest
from samples import reviews, write_svmlight
from sklearn import metrics
from tables import QUICK, fit, orders

import pacda as library

SOURCE, LATER = orders(300, 0), orders(150, 1)


@pytest.fixture(scope="module")
def fitted():
    return fit(SOURCE, LATER, text="note")


@pytest.fixture
def model(fitted):
    library.save(fitted, "m")
    return fitted


@pytest.fixture
def predict(pacda):
    LATER.to_csv("t", index=False)
    return lambda *flags: pd.read_csv(io.StringIO(pacda("predict", "m", "t", *flags).stdout), keep_default_na=False)


def test_score_and_threshold_are_about_the_positive_class(model, predict):
    yes = model.predict_proba(LATER)[:, 1]
    np.testing.assert_array_equal(predict("--threshold=0.2").prediction == "yes", yes >= 0.2)
    found = predict("--threshold=0.2", "--positive=NO", "--probabilities")
    np.testing.assert_array_equal(found.prediction == "no", 1 - yes >= 0.2)
    np.testing.assert_allclose(found.probability_yes, yes, atol=1e-6)
    np.testing.assert_allclose(found.score, -predict().score)


def test_three_classes_need_a_positive_one_for_a_threshold(pacda, predict):
    source, later = (frame.assign(label=frame.label.where(frame.plan != "plus", "maybe")) for frame in (SOURCE, LATER))
    library.save(model := fit(source, later, **QUICK), "m")
    assert library.score(model, later).f1 == pytest.approx(
        metrics.f1_score(later.label, model.predict(later), average="macro")
    )
    assert "--positive" in pacda("predict", "m", "t", "--threshold=0.3", status=2).stderr
    found = predict("--threshold=0.3", "--positive=no", "--probabilities", "--explain=1")
    np.testing.assert_array_equal(found.prediction == "no", found.probability_no >= 0.3)
    assert found.reason_1[found.prediction == "maybe"].str.startswith("plan = plus").mean() > 0.9


def test_a_columns_push_is_the_fall_in_the_score_without_it(predict):
    library.save(model := fit(SOURCE[["amount", "wait", "label"]].dropna(), LATER, **QUICK), "m")
    usual = model.decision_function(LATER)
    falls = pd.DataFrame(
        {name: usual - model.decision_function(LATER.assign(**{name: None})) for name in ("amount", "wait")}
    )
    falls = falls.mul(np.sign(usual), axis=0)
    found, pushed = predict("--explain=1").reason_1.str.extract(r"(\w+) = .*\((.*)\)"), falls.max(axis=1) > 1e-6
    assert found[0][pushed].tolist() == falls.idxmax(axis=1)[pushed].tolist()
    np.testing.assert_allclose(found[1].astype(float), falls.max(axis=1).where(pushed), rtol=0.06)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"params": {"B": 1, "C": 1}},
        {"algorithm": "SVM", "params": {"C": 10, "kernel": "rbf", "gamma": 0.02}},
        {"algorithm": "CODA", "params": {"gamma": 1e-4}},
        {"algorithm": "PBGD3", "select": "bound"},
    ],
    ids=["AutoAdapt", "DALC", "kernel", "CODA", "bound"],
)
def test_every_kind_of_model_names_the_word_once(predict, options):
    library.save(fit(SOURCE, LATER, text="note", **options), "m")
    found = predict("--explain=3")
    mentions = found.filter(like="reason").map(lambda reason: reason.startswith("note: awful (")).sum(axis=1)
    angry = LATER.note.str.contains("awful")
    assert mentions[angry & (found.prediction == "yes")].mean() > 0.8
    assert (mentions <= angry).all()


def test_a_words_push_is_the_fall_in_the_score_without_it(model, predict):
    found = predict("--explain=1").query("reason_1.str.startswith('note: awful')")
    calm = model.decision_function(LATER.assign(note=LATER.note.str.replace("awful", "")))[found.index]
    assert len(found) > 10
    np.testing.assert_allclose(found.reason_1.str.extract(r"\((.*)\)")[0].astype(float), found.score - calm, rtol=0.06)


def test_a_sparse_files_reasons_are_its_own_indices(pacda, predict):
    X, y, _, _ = reviews(m=60, d=200)
    write_svmlight("t", X.toarray(), y)
    pacda("fit", "t", "t", "-o", "m", "--algorithm=PBGD3", "--set=omega=10")
    indices = predict("--explain=1").reason_1.str.extract(r"feature (\d+)")[0].astype(int)
    assert X[np.arange(60), indices.to_numpy() - 1].all()


def test_a_learner_without_probabilities_says_so(pacda, predict):
    library.save(fit(SOURCE, LATER, algorithm="SVM", params={"C": 0.1}), "m")
    assert "gives no probabilities" in pacda("predict", "m", "t", "--probabilities", status=2).stderr


def test_fit_says_what_adapting_changed(fitted):
    changed = np.mean(fitted.predict(LATER) != fitted.classes_[fitted.baseline.predict(fitted.transform(LATER))])
    assert f"{changed:.1%}" in fitted.report_ or not changed
    assert f"cross-validated error of {fitted.baseline.error:.3f}" in fitted.report_
    assert "Adapted   no" in fit(SOURCE, LATER, **QUICK).report_
