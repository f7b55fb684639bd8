"""Features that must also be right together: sheets with certificates, and check with what `fit` was told."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import pacda
from pacda.core.errors import UserError
from pacda.experiment.units import _scores

pytestmark = pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
QUICK = {"curved": False, "trees": False}


def table(seed, n=300, shares=(0.5, 0.5), offset=0.0):
    random = np.random.default_rng(seed)
    y = random.choice(len(shares), n, p=shares)
    return pd.DataFrame(random.normal(0.9 * y[:, None] + offset, 1, (n, 4)), columns=list("abcd")).assign(label=y)


def filled(sheet, target):
    return sheet.assign(label=target.label.to_numpy()[sheet.row - 1])


def test_a_sheet_certifies_only_the_rows_that_it_was_drawn_among():
    source, target = table(0), table(1)
    unlabelled = target.drop(columns="label")
    hard = target.loc[np.abs(unlabelled.sum(axis=1) - 1.8).nsmallest(100).index]
    model = pacda.fit(source, unlabelled, target_labels=hard, params=QUICK)
    pacda.save(model, "m")
    rows = filled(pacda.audit("m", unlabelled, rows=200), target)
    found = pacda.certify(model, source, source.label, unlabelled, labelled_target=(rows, rows.label))
    assert found.quantities["n_target_rows"] == 200
    assert found.bounds["target_error"].value == pytest.approx(1 - model.score(rows))


def test_python_refuses_a_sheet_that_is_no_random_sample():
    source, target = table(0), table(1, shares=(0.15, 0.85))
    model = pacda.fit(source, unlabelled := target.drop(columns="label"), params=QUICK)
    sheet = filled(pacda.audit(model, unlabelled, rows=10, compare=True), target)
    with pytest.raises(UserError, match="no random sample"):
        pacda.certify(model, source, source.label, unlabelled, labelled_target=(sheet, sheet.label))
    with pytest.raises(UserError, match="no random sample"):
        model.score(sheet)
    later = table(2)
    sheet = filled(pacda.audit(model, later, rows=50), later)
    whole, part = (pacda.certify(model, source, None, later, target_labels=rows) for rows in (sheet, sheet[:40]))
    assert whole.bounds["target_error"].value < part.bounds["target_error"].value
    assert "Give that as well" in pacda.certify(model, source, target_labels=sheet).headlines["target"].text


@pytest.mark.parametrize("told", [{"target_shares": {1: 0.9}}, {"weight": "w"}])
def test_check_allows_for_stated_shares_and_for_weights(told):
    source, target = table(0, 1500), table(1, 1000, (0.1, 0.9))
    source = source.assign(w=1 + 8 * source.label) if "weight" in told else source
    model = pacda.fit(source, target.drop(columns="label"), label="label", params=QUICK, **told)
    found = pacda.check(model, target)
    assert found.verdict == "ok"
    assert found.estimated_error == pytest.approx(1 - model.score(target), abs=0.04)


@pytest.mark.parametrize("spoil", [lambda when: when.astype("int64").astype(str), lambda when: when.dt.normalize()])
def test_check_notices_dates_that_are_unreadable_or_lost_their_time(spoil):
    def timed(seed):
        rows = table(seed)
        hours = np.random.default_rng(seed).integers(0, 12, len(rows)) + 12 * rows.label
        return rows.assign(when=pd.Timestamp("2024-03-01") + pd.to_timedelta(hours + 24 * (rows.index % 20), "h"))

    model, batch = pacda.fit(timed(0), timed(1).drop(columns="label"), params=QUICK), timed(2)
    assert pacda.check(model, batch).verdict == "ok"
    found = pacda.check(model, batch.assign(when=spoil(batch.when).where(batch.index >= 10, batch.when)))
    assert found.verdict != "ok"
    assert found.columns[0].name == "when"


def test_the_auc_of_three_classes_is_scikit_learns():
    source, target = (table(seed, shares=(0.3, 0.3, 0.4)) for seed in (0, 1))
    X = target.drop(columns="label")
    plain = LogisticRegression().fit(source[X.columns], source.label)
    np.testing.assert_allclose(np.exp(_scores(plain, X, 3)), plain.predict_proba(X))
    model = pacda.fit(source.to_dict("records"), X, params=QUICK)
    target.to_csv("t.csv", index=False)
    expected = roc_auc_score(target.label, model.predict_proba(X), multi_class="ovr")
    assert pacda.score(model, Path("t.csv")).auc == pytest.approx(expected)


def test_a_class_that_only_the_target_has_is_among_the_rest(caplog):
    rows = pd.concat([table(0, 60).assign(city="a"), table(1, 60, (0.3, 0.3, 0.4)).assign(city="b"), table(2, 5)])
    rows.to_csv("f.csv", index=False)
    with caplog.at_level("INFO", "pacda"):
        task = pacda.load_task("domains", "a->b", file="f.csv", domain="city", label="label", positive=1)
    assert np.bincount(task.evaluation.y).tolist() == np.bincount(rows.label[rows.city == "b"] == 1).tolist()
    assert "5 rows have no 'city'" in caplog.text
