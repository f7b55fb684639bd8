"""`pacda check`, on made-up customers whose true labels the tests know."""

import json
import logging
import zipfile
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import ks_2samp
from tables import LINEAR, measurements

import pacda as library
from pacda import DALC, check, fit, load, save
from pacda.core.errors import UserError
from pacda.io.readers.in_memory import as_table
from pacda.io.readers.parts import Reservoir

pytestmark = pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
FORMATS = Path(__file__).parents[1] / "formats"


def customers(n, seed):
    """`spend` decides most, `months` and `plan` a little, and the others nothing."""
    random = np.random.default_rng(seed)
    spend, months, plan = random.normal(size=n), random.normal(size=n), random.choice(["basic", "plus", "family"], n)
    left = 2 * spend - 0.7 * months + (plan == "basic") + random.logistic(size=n) > 0.3
    return pd.DataFrame(
        {
            "spend": (100 + 20 * spend).round(2),
            "months": (30 + 5 * months).round(),
            "shoe": random.normal(40, 3, n).round(1),
            "refund": np.where(random.random(n) < 0.1, random.uniform(5, 50, n), 0).round(2),
            "plan": plan,
            "comment": [" ".join(random.choice(["slow", "fine", "app", "price", "the", "router"], 3)) for _ in left],
            "left": np.where(left, "yes", "no"),
        }
    )


SOURCE, BATCH = customers(1200, 0), customers(1500, 2)


@pytest.fixture(scope="module")
def model():
    return fit(SOURCE, customers(600, 1), label="left", text="comment")


@pytest.fixture
def files(model):
    save(model, "model.pacda")
    BATCH.drop(columns="left").to_csv("batch.csv", index=False)
    BATCH.assign(spend=BATCH.spend * 100).to_csv("cents.csv", index=False)


def test_batches_like_the_source_are_ok_and_their_error_is_estimated(model):
    for seed in range(3, 8):
        found = check(model, batch := customers(1000, seed))
        assert (found.verdict, found.reasons) == ("ok", [])
        assert found.estimated_error == pytest.approx(1 - model.score(batch), abs=0.04)


@pytest.mark.parametrize("options", [{}, {"algorithm": "SVM", "params": {"C": 1}}])
def test_the_estimate_follows_a_drift_that_misleads_the_model(options):
    model = fit(SOURCE, customers(300, 1), label="left", drop="comment", **options)
    found = check(model, drifted := BATCH.assign(spend=BATCH.spend + 45))
    assert (error := 1 - model.score(drifted)) > found.source_error + 0.2
    assert found.estimated_error == pytest.approx(error, abs=0.13)
    assert found.verdict != "ok"


@pytest.mark.slow
def test_the_estimate_follows_classes_that_no_line_separates():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2400, 2)), columns=["a", "b"])
    frame["label"] = frame.a * frame.b > 0
    model = fit(frame[:1200], frame[1200:1500])
    found = check(model, frame[1500:])
    assert found.source_error > 0.3
    assert found.estimated_error == pytest.approx(1 - model.score(frame[1500:]), abs=0.08)


def test_labels_in_the_batch_change_nothing(model):
    assert check(model, BATCH.assign(left="yes")) == check(model, BATCH.drop(columns="left"))


@pytest.mark.slow
def test_target_labels_correct_the_estimate_for_other_class_shares():
    target = customers(1500, 1)
    target.loc[np.random.default_rng(0).random(1500) < 0.8, "left"] = "yes"
    model = fit(SOURCE, target[300:], label="left", drop="comment", target_labels=target[:300])
    assert check(model, target[300:]).estimated_error == pytest.approx(1 - model.score(target[300:]), abs=0.07)


@pytest.mark.parametrize(
    ("column", "values", "finding"),
    [
        ("shoe", BATCH.shoe * 2.54, "about 2.5 times as large"),
        ("refund", BATCH.refund / 100, "times as small"),
        ("months", np.nan, "empty in 100% of the rows, against 0%"),
        ("months", 0, "0 in every row"),
        ("months", -BATCH.months, "100% of its values lie outside"),
        ("plan", BATCH.plan.replace("plus", "gold"), "are new, where 0% is usual: 'gold'"),
        ("comment", "", "empty in 100%"),
        ("comment", BATCH.comment + " teuer langsam", "'langsam', 'teuer'"),
    ],
)
def test_a_broken_column_comes_before_one_that_matters_more_and_has_moved(model, column, values, finding):
    found = check(model, BATCH.assign(spend=BATCH.spend + 12, **{column: values}))
    assert [each.name for each in found.columns[:2]] == [column, "spend"]
    assert finding in found.columns[0].finding
    assert [each.name for each in found.columns if each.broken] == [column]
    assert found.verdict != "ok"


def test_a_column_is_not_broken_if_the_model_ignores_it_or_was_fitted_for_it(model):
    found = check(model, BATCH.assign(shoe=np.nan))
    assert (found.verdict, found.columns[0].name, found.columns[0].broken) == ("ok", "shoe", False)
    assert "no harm is expected" in found.notes[-1]
    gappy = BATCH.assign(months=BATCH.months.where(BATCH.index % 2 == 0))
    fitted = fit(SOURCE, gappy[:700], label="left", drop="comment")
    assert [any(each.broken for each in check(own, gappy[700:]).columns) for own in (model, fitted)] == [True, False]


@pytest.mark.slow
def test_advice_does_not_ask_for_the_labels_that_were_given():
    far = BATCH.assign(spend=BATCH.spend + 28)
    models = (fit(SOURCE, BATCH, label="left", drop="comment", target_labels=each) for each in (None, BATCH[:12]))
    found = [check(each, far) for each in models]
    assert [(each.verdict != "ok", "label 100" in each.advice) for each in found] == [(True, True), (True, False)]


def test_equal_shifts_are_ordered_by_how_much_the_model_relies_on_them():
    target = BATCH.assign(spend=BATCH.spend + 14, months=BATCH.months + 4, shoe=BATCH.shoe + 2.7)
    found = check(model := fit(SOURCE, target, label="left", drop="comment"), target)
    assert [each.name for each in found.columns[:3]] == ["spend", "months", "shoe"]
    for each in found.columns[:3]:
        assert each.shift == pytest.approx(ks_2samp(SOURCE[each.name], target[each.name]).statistic, abs=0.06)
    assert f"Estimate  on the target, an error of about {found.estimated_error:.2f}" in model.report_
    assert f"Verdict   {found.verdict}" in model.report_


def test_a_class_that_is_lost_is_a_reason_and_other_shares_are_a_note(model):
    found = check(model, batch := BATCH[(model.predict(BATCH) == "yes") | (BATCH.index < 150)])
    assert found.class_shares[1].batch == np.mean(model.predict(batch) == "yes")
    assert any(reason.startswith("It predicts 'no' for") for reason in found.reasons)
    found = check(model, BATCH[(BATCH.left == "yes") | (BATCH.index < 450)])
    assert (found.verdict, found.notes[0].startswith("It predicts 'yes' for")) == ("ok", True)


@pytest.mark.slow
def test_a_rare_class_that_vanishes_is_not_ok_though_the_error_hardly_moves():
    source, batch = (rows.assign(left=np.where(rows.spend > 136, "yes", "no")) for rows in (SOURCE, BATCH))
    model, capped = fit(source, batch, label="left", drop="comment"), batch.assign(spend=batch.spend.clip(upper=125))
    assert model.score(capped) > 0.95
    assert [check(model, rows).verdict for rows in (batch, capped)] == ["ok", "doubtful"]


def test_a_single_row_is_too_few(model):
    found = check(model, BATCH[:1])
    assert found.verdict == "doubtful"
    assert "too few rows" in found.reasons[0]


@pytest.mark.parametrize(("form", "name"), [(np.asarray, "column 2"), (sparse.csr_array, "feature 1")])
def test_a_matrix_is_checked_by_its_columns(form, name):
    rows = SOURCE[["spend", "months", "shoe"]].to_numpy()
    lines = (f"{int(y)} 0:{a} 1:{b} 2:{c}" for y, (a, b, c) in zip(SOURCE.left == "yes", rows, strict=True))
    Path("source.svm").write_text("\n".join(lines))
    source = np.c_[rows, SOURCE.left == "yes"] if form is np.asarray else "source.svm"
    model = fit(source, form(rows[:200]), label=4 if form is np.asarray else None)
    assert check(model, form(rows[600:])).verdict == "ok"
    assert check(model, form(rows[600:] * [1, 30, 1])).columns[0].name == name


def test_new_features_of_a_sparse_format_are_named():
    random = np.random.default_rng(0)
    for name, first in (("source", 1), ("same", 1), ("other", 31)):
        rows = np.sort([random.choice(40, 5, replace=False) for _ in range(300)]) + first
        lines = (f"{int(row.mean() > 20)} " + " ".join(f"{k}:1" for k in row) for row in rows)
        Path(f"{name}.svm").write_text("\n".join(lines))
    model = fit("source.svm", "other.svm")
    assert check(model, "same.svm").columns[0].shift < 0.03
    found = check(model, "other.svm").columns[0]
    assert int(found.finding.split("'")[1].removeprefix("feature ")) > 40


@pytest.mark.usefixtures("files")
def test_the_command_gives_what_python_does_and_fails_on_request(pacda, model):
    printed = json.loads(pacda("check", "model.pacda", "batch.csv", "--format=json", "--fail-on=doubtful").stdout)
    assert printed == check(model, BATCH).as_dict() | {"file": "batch.csv"}
    assert {"name", "shift", "finding"} <= printed["columns"][0].keys()
    assert "cannot see a change" in pacda("check", "model.pacda", "cents.csv").stdout
    assert "Verdict   unsafe" in pacda("check", "model.pacda", "cents.csv", "--fail-on=doubtful", status=1).stdout
    BATCH[:5].to_csv("few.csv", index=False)
    pacda("check", "model.pacda", "few.csv", "--fail-on=unsafe")
    pacda("check", "model.pacda", "few.csv", "--fail-on=doubtful", status=1)


@pytest.mark.usefixtures("files")
def test_the_page_needs_no_other_file_and_keeps_a_cell_as_text(pacda):
    BATCH.assign(plan="<img src=x>").to_csv("odd.csv", index=False)
    pacda("check", "model.pacda", "odd.csv", "-o", "page.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(Path("page.html").read_text("utf-8"))
    assert "<img src=x>" in texts
    assert not {"img", "script", "link"} & set(tags)
    assert "odd.csv" in pacda("check", "model.pacda", "odd.csv", "-o", "odd.csv", status=2).stderr


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("pacda.io.readers.parts._PART_BYTES", 1)
    monkeypatch.setattr("pacda.io.readers.parts._FEWEST_SAMPLED", 200)
    monkeypatch.setattr("pacda.io.readers.parts._FEWEST_ROWS", 200)


@pytest.mark.usefixtures("files", "small_parts")
def test_predict_warns_once_of_a_column_that_breaks_far_down_the_file(pacda):
    assert not pacda("predict", "model.pacda", "batch.csv").stderr
    BATCH.assign(months=BATCH.months.where(BATCH.index < 900)).to_csv("late.csv", index=False)
    result = pacda("predict", "model.pacda", "late.csv")
    assert result.stderr.count("late.csv, column 'months': it is empty in") == 1
    assert len(result.stdout.splitlines()) == 1 + len(BATCH)


@pytest.mark.usefixtures("files", "small_parts")
def test_a_long_file_is_sampled_but_all_its_cells_are_read(model):
    found = check(model, "batch.csv")
    assert (found.n, found.n_sampled) == (1500, 200)
    assert found._replace(file=None) == check(model, BATCH)
    unsampled = max(set(range(1500)) - set(Reservoir().add(as_table(BATCH)).rows))
    BATCH.assign(shoe=BATCH.shoe.astype(object).where(BATCH.index != unsampled, "big")).to_csv("bad.csv", index=False)
    with pytest.raises(UserError, match=f"line {unsampled + 2}, column 'shoe'"):
        check(model, "bad.csv")
    BATCH.drop(columns="shoe").to_csv("lacking.csv", index=False)
    with pytest.raises(UserError, match="lacks columns that the model needs: shoe"):
        check(model, "lacking.csv")


def test_the_model_keeps_no_value_that_only_one_row_has(caplog):
    source = SOURCE[:300].copy()
    source.loc[0, ["plan", "comment"]] = "zebulon", "call ezekiel"
    with caplog.at_level(logging.ERROR):
        save(fit(source, BATCH[:100], label="left", text="comment"), "model.pacda")
    with zipfile.ZipFile("model.pacda") as archive:
        document = archive.read("model.json").decode()
    assert "family" in document
    assert "zebulon" not in document
    assert "ezekiel" not in document


def test_an_old_model_or_a_bare_estimator_is_told_what_to_do(pacda):
    old = next(path for path in sorted(FORMATS.glob("model-v1/*.pacda")) if hasattr(load(path), "encoder"))
    BATCH.to_csv("batch.csv", index=False)
    assert "fit it again" in pacda("check", old, "batch.csv", status=2).stderr
    with pytest.raises(UserError, match=r"from pacda\.fit"):
        check(DALC(), BATCH)


@pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
@pytest.mark.parametrize("told", [{"target_shares": {1: 0.9}}, {"weight": "w"}])
def test_check_allows_for_stated_shares_and_for_weights(told):
    source, target = measurements(0, 1500), measurements(1, 1000, (0.1, 0.9))
    source = source.assign(w=1 + 8 * source.label) if "weight" in told else source
    model = library.fit(source, target.drop(columns="label"), label="label", params=LINEAR, **told)
    found = library.check(model, target)
    assert found.verdict == "ok"
    assert found.estimated_error == pytest.approx(1 - model.score(target), abs=0.04)


@pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
@pytest.mark.parametrize("spoil", [lambda when: when.astype("int64").astype(str), lambda when: when.dt.normalize()])
def test_check_notices_dates_that_are_unreadable_or_lost_their_time(spoil):
    def timed(seed):
        rows = measurements(seed)
        hours = np.random.default_rng(seed).integers(0, 12, len(rows)) + 12 * rows.label
        return rows.assign(when=pd.Timestamp("2024-03-01") + pd.to_timedelta(hours + 24 * (rows.index % 20), "h"))

    model, batch = library.fit(timed(0), timed(1).drop(columns="label"), params=LINEAR), timed(2)
    assert library.check(model, batch).verdict == "ok"
    found = library.check(model, batch.assign(when=spoil(batch.when).where(batch.index >= 10, batch.when)))
    assert found.verdict != "ok"
    assert found.columns[0].name == "when"
