"""Other people's classifiers, and the one rule that decides for every command."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from samples import blobs, topical
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from tables import LINEAR, filled, fit, orders, vendor

import pacda as library
from pacda.core.errors import UserError

REFERENCE, LATER = vendor(2000, 0), vendor(3000, 1, shift=0.7)


@pytest.fixture
def wrapped(pacda):
    REFERENCE.to_csv("r", index=False), LATER.to_csv("t", index=False)
    return lambda *flags, status=0: pacda("wrap", "r", "--prediction=said", "-o", "m", *flags, status=status)


@pytest.mark.parametrize(
    ("costs", "flags", "cut"),
    [([], [], 0.5), (["--cost=yes=4"], [], 0.2), (["--cost=yes=4"], ["--threshold=0.1"], 0.1)],
)
def test_every_command_uses_one_rule(pacda, wrapped, costs, flags, cut):
    wrapped("--probability=risk", *costs)
    y, decided = LATER.label == "yes", LATER.risk >= cut
    cost = np.mean((y != decided) * (1 + 3 * y * bool(costs)))
    expected = {"precision": y[decided].mean(), "recall": decided[y].mean(), "cost": cost}
    assert (pd.read_csv(io.StringIO(pacda("predict", "m", "t", *flags).stdout)).prediction == "yes").equals(decided)
    pacda("audit", "m", "t", "--rows=3000", "-o", "s", *flags)
    filled(pd.read_csv("s"), LATER).to_csv("s", index=False)
    score, check, audit = (
        json.loads(pacda(command, "m", "t", "--format=json", *flags, *more).stdout)
        for command, *more in (["score"], ["check"], ["audit", "--labels=s"])
    )
    assert check["class_shares"][1]["batch"] == pytest.approx(decided.mean())
    for name, value in expected.items():
        assert [score[name], audit["metrics"][name]["value"]] == pytest.approx([value, value])
        assert check[f"estimated_{name}"] == pytest.approx(value, abs=0.06)


def test_a_fitted_models_costs_are_stored_and_void_the_bounds_on_its_vote():
    source, later = (frame[["x", "z", "label"]] for frame in (REFERENCE[:600], LATER))
    library.save(fit(source, later, cost={"yes": 5}, params=LINEAR, holdout=0.5), "m")
    model = library.load("m")
    np.testing.assert_array_equal(model.predict(later) == "yes", model.predict_proba(later)[:, 1] > 1 / 6)
    assert library.score(model, later).cost < library.score(model, later, threshold=0.5).cost
    assert set(library.certify(model, source).bounds) == {"source_error", "source_gibbs_risk"}
    with pytest.raises(UserError, match="needs probabilities"):
        fit(source, later, cost={"yes": 5}, algorithm="SVM")


def test_miscalibrated_probabilities_are_calibrated_for_the_estimate():
    reference, later = (
        frame.assign(risk=frame.risk**3 / (frame.risk**3 + (1 - frame.risk) ** 3)) for frame in (REFERENCE, LATER)
    )
    found = library.check(library.wrap(reference, prediction="said", probability="risk"), later)
    assert found.estimated_error == pytest.approx(np.mean(later.said != later.label), abs=0.02)
    assert (found.columns[0].name, found.columns[0].reliance) == ("x", None)


def test_a_column_of_predictions_is_enough_to_audit(pacda):
    LATER[["said"]].to_csv("t", index=False)
    pacda("wrap", "t", "--prediction=said", "--cost=yes=4", "-o", "m")
    found = library.audit("m", "t", labels=filled(library.audit("m", "t", rows=3000), LATER))
    assert found.upper_bound == pytest.approx(np.mean(LATER.said != LATER.label))
    assert "no estimate" in pacda("check", "m", "t", "-o", "page.html").stdout
    assert "--probability" in pacda("predict", "m", "t", "--threshold=0.3", status=2).stderr


@pytest.mark.parametrize("command", [["predict"], ["score"], ["check"], ["audit", "--rows=5", "-o", "s"]])
@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [("said", "", "is missing"), ("said", "mabye", "'mabye' is unknown"), ("risk", "1.2", "from 0 to 1")],
)
def test_a_faulty_prediction_is_named_with_its_line(pacda, wrapped, command, column, cell, message):
    wrapped("--probability=risk")
    rows = LATER[:50].astype(str)
    rows.loc[40, column] = cell
    rows.to_csv("t", index=False)
    said = pacda(command[0], "m", "t", *command[1:], status=2).stderr
    assert f"line 42, column {column!r}" in said
    assert message in said


@pytest.mark.parametrize("wrong", [1 - REFERENCE.risk, np.maximum(REFERENCE.risk, 1 - REFERENCE.risk)])
def test_the_probability_of_something_else_is_refused(wrong):
    with pytest.raises(UserError, match="should be that of 'yes'"):
        library.wrap(REFERENCE.assign(risk=wrong), prediction="said", probability="risk")
    model = library.wrap(
        rows := REFERENCE.assign(risk=1 - REFERENCE.risk), prediction="said", probability="risk", positive="no"
    )
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], REFERENCE.risk)


def test_several_classes_have_a_column_each(pacda):
    p = np.random.default_rng(0).dirichlet([1, 1, 1], 60)
    rows = pd.DataFrame(p, columns=["pc", "pa", "pb"]).assign(said=np.array(list("cab"))[p.argmax(axis=1)])
    rows.to_csv("t", index=False)
    assert "CLASS=COLUMN" in pacda("wrap", "t", "--prediction=said", "--probability=pa", "-o", "m", status=2).stderr
    pacda("wrap", "t", "--prediction=said", *(f"--probability={k}=p{k}" for k in "bca"), "--cost=b=3", "-o", "m")
    np.testing.assert_array_equal(library.load("m").predict("t"), np.array(list("cab"))[(p * [1, 1, 3]).argmax(axis=1)])


def test_a_pipeline_gets_its_own_columns_from_frames_and_files():
    source, reference, later = (orders(300, seed).drop(columns="wait") for seed in range(3))
    steps = make_column_transformer(
        (SimpleImputer(), ["amount", "items"]),
        (OneHotEncoder(), ["plan", "gift"]),
        (FunctionTransformer(lambda rows: rows.day.dt.day_of_week.to_frame()), ["day"]),
        (CountVectorizer(), "note"),
    )
    pipeline = make_pipeline(steps, LogisticRegression(max_iter=500)).fit(source.drop(columns="label"), source.label)
    model = library.wrap(pipeline, reference, label="label")
    later.iloc[:, ::-1].to_csv("t", index=False)
    for rows in (later, "t"):
        np.testing.assert_allclose(model.predict_proba(rows), pipeline.predict_proba(later))
    assert library.check(model, later).estimated_error == pytest.approx(
        1 - pipeline.score(later, later.label), abs=0.05
    )
    with pytest.raises(UserError, match="without a pickle"):
        library.save(model, "m")


@pytest.mark.parametrize("data", [lambda seed: blobs([0.5, 0.3, 0.2], seed, 200), lambda seed: topical(0, seed, 200)])
def test_a_bare_estimator_works_on_matrices_and_can_be_saved(data):
    estimator, (X, y) = library.PBGD3(fit_intercept=True).fit(*data(0)), data(2)
    library.save(library.wrap(estimator, data(1)[0], label=data(1)[1]), "m")
    sheet = library.audit(model := library.load("m"), X, rows=200)
    found = library.audit(model, X, labels=sheet.assign(label=y[sheet.row - 1]))
    assert found.error == pytest.approx(1 - estimator.score(X, y)) == 1 - model.score(X, y)
    assert library.check(model, X).estimated_error == pytest.approx(found.error, abs=0.08)


def test_a_pipeline_gets_categories_and_empty_texts_as_they_are():
    def rows(seed):
        frame = vendor(300, seed)
        return frame[["label"]].assign(
            code=pd.Categorical(frame.x.round().astype(int)), note=np.where(frame.z > 0, "a word", "")
        )

    steps = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["code"]), (CountVectorizer(), "note"))
    pipeline = make_pipeline(steps, LogisticRegression()).fit(rows(0).drop(columns="label"), rows(0).label)
    model = library.wrap(pipeline, rows(1))
    np.testing.assert_allclose(model.predict_proba(rows(2)), pipeline.predict_proba(rows(2)))
    assert library.score(model, rows(2)).error == pytest.approx(1 - pipeline.score(rows(2), rows(2).label))
    rows(2).to_csv("t", index=False)
    with pytest.raises(UserError, match="as a DataFrame"):  # a file cannot tell an empty text from a missing one
        model.predict("t")


def test_a_wrapped_estimator_still_knows_its_training_rows():
    (X, y), (new, new_y) = blobs([0.5, 0.5], 0, 200), blobs([0.5, 0.5], 1, 200)
    model = library.wrap(library.PBGD3(kernel="rbf", gamma=300).fit(X, y), new, label=new_y)
    assert not any(each.guarantee for each in library.certify(model, X[:150], y[:150], fresh=True).bounds.values())
    assert library.certify(model, new, new_y, fresh=True).bounds["source_error"].guarantee


def test_new_customers_are_no_broken_column():
    reference, later = (
        rows.assign(who=[f"c{k}_{n // 3}" for n in rows.index]) for k, rows in enumerate([REFERENCE] * 2)
    )
    assert library.check(library.wrap(reference, prediction="said", probability="risk"), later).action == "keep"


def test_fit_prints_json(pacda):
    REFERENCE[:100].to_csv("s", index=False)
    found = json.loads(pacda("fit", "s", "s", "--label=label", "--algorithm=PBGD3", "-o", "m", "--format=json").stdout)
    assert found["check"]["estimated_error"] == library.check("m", "s").estimated_error
