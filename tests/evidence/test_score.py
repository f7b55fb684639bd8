"""The figures of `pacda score`."""

import json

import pandas as pd
import pytest
from sklearn import metrics
from tables import QUICK, fit, orders, source_only_error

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
def score(pacda):
    def run(rows, *flags):
        rows.to_csv("rows", index=False)
        result = pacda("score", "m", "rows", "--format=json", *flags)
        return json.loads(result.stdout) | {"said": result.stderr}

    return run


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_the_figures_match_scikit_learn(score, positive):
    library.save(model := fit(SOURCE, LATER, positive=positive, **QUICK), "m")
    found, truth, predicted = score(LATER), LATER.label == positive, model.predict(LATER) == positive
    scores = model.decision_function(LATER) * (1 if positive == "yes" else -1)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth, scores))
    for name in ("precision", "recall", "f1"):
        assert found[name] == pytest.approx(getattr(metrics, f"{name}_score")(truth, predicted))
    assert found["majority_error"] == pytest.approx(min(truth.mean(), 1 - truth.mean()))
    assert found["source_only_error"] == pytest.approx(source_only_error(model, LATER))
    assert found["source_only_error"] < found["majority_error"]


def test_undefined_figures_are_null(model, score):
    found = score(LATER[LATER.label == "no"])
    assert (found["auc"], found["recall"], found["majority_error"]) == (None, None, 0)


def test_score_says_how_many_rows_were_trained_on(model, score):
    for rows, n_seen in ((LATER, 0), (SOURCE[::-1], 300), (pd.concat([LATER, SOURCE[:20]]), 20)):
        found = score(rows)
        assert (found["n_trained_on"], "trained on" in found["said"]) == (n_seen, n_seen > 0)


def test_held_out_rows_were_not_trained_on_and_target_labels_were(score):
    library.save(fit(SOURCE, LATER, holdout=0.4, target_labels=LATER[:30]), "m")
    assert (score(SOURCE)["n_trained_on"], score(LATER)["n_trained_on"]) == (180, 30)


def test_new_rows_that_repeat_old_values_were_not_trained_on(score):
    source, later = (frame[["plan", "gift", "label"]] for frame in (SOURCE, LATER))
    library.save(fit(source, later, **QUICK), "m")
    assert (score(source)["n_trained_on"], score(later)["n_trained_on"]) == (300, 0)
