"""`pacda update`, the history, and `pacda check` over many batches."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import blobs, topical
from scipy.optimize import minimize
from scipy.special import log_expit
from scipy.stats import binom
from tables import LINEAR, QUICK, filled, fit, vendor

import pacda as library
from pacda.auto.lifelong import Filters
from pacda.core.errors import UserError
from pacda.evidence.history import BatchRecord, mean_error_bound


def batch(seed, n=600, turn=0.0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(n, 3)).round(5), columns=list("abc")).assign(shop="old")
    margins = 4 * (np.cos(turn) * rows.a + np.sin(turn) * rows.b)
    return rows.assign(label=np.where(margins + random.logistic(size=n) > 0, "yes", "no"))


@pytest.fixture(scope="module")
def model():
    return fit(batch(0, 1500), batch(1), params=LINEAR)


def updated(model, rows, n=100, **options):
    unlabelled = rows.drop(columns="label")
    return library.update(model, unlabelled, filled(library.audit(model, unlabelled, rows=n, **options), rows))


def test_a_filters_mean_is_the_mode_of_its_posterior():
    random = np.random.default_rng(0)
    design, labels = np.c_[np.ones(40), random.normal(size=(40, 3))][None], random.random((1, 40)) < 0.3
    first = Filters.start(1, 2).updated(design[:, :20], labels[:, :20])
    second, k = first.updated(design[:, 20:], labels[:, 20:]), 6
    rho, rows, signs = first.persistence[k], design[0, 20:], 2 * labels[0, 20:] - 1
    covariance = rho**2 * first.covariances[k, 0] + (1 - rho**2) * np.diag(first.prior[k, 0])

    def loss(theta):
        gap = theta - rho * first.means[k, 0]
        return gap @ np.linalg.solve(covariance, gap) / 2 - log_expit(signs * (rows[:, 1] + rows @ theta)).sum()

    np.testing.assert_allclose(second.means[k, 0], minimize(loss, np.zeros(4)).x, atol=5e-3)


def test_without_drift_twenty_updates_lose_nothing_and_the_file_does_not_grow(model, monkeypatch):
    monkeypatch.setattr("pacda.model.updating._MOST_REMEMBERED", 200)
    new, test = model, batch(99, 20000)
    for seed in range(2, 22):
        new = updated(new, batch(seed, 200))
        if seed in (3, 21):
            library.save(new, f"m{seed}")
    assert library.load("m21").score(test) > model.score(test) - 0.005
    assert (
        Path("m21").stat().st_size < Path("m3").stat().st_size + 18 * 500
    )  # a line of history, and less compressible digits
    assert (len(new.history), model.history) == (20, [])


def test_it_recovers_from_a_reversal_and_from_the_way_back(model):
    for seed, turn in enumerate([0, 0, 0, np.pi, np.pi, 0, 0], 2):
        model = updated(model, batch(seed, turn=turn))
        if seed in (6, 8):
            assert model.score(batch(99, 3000, turn)) > 0.85
    assert [each.was_a_surprise for each in model.history[3::2]] == [True, True]


def test_it_learns_from_a_column_that_was_constant(model):
    def later(seed):
        rows = batch(seed)
        return rows.assign(
            shop=np.where(rows.index % 3, "old", "new"), label=rows.label.where(rows.index % 3 > 0, "yes")
        )

    assert updated(updated(model, later(2)), later(3)).score(later(4)) > model.score(later(4)) + 0.08


def classes(seed, order):
    X, y = blobs([0.25] * 4, seed, 400, apart=2)
    return pd.DataFrame(X, columns=list("abcde")).assign(label=np.array(order)[y])


def texts(seed, order):
    counts, y = topical(0, seed, 400)
    words = [" ".join(f"w{k}" for k in row.nonzero()[0]) for row in counts.toarray()]
    return pd.DataFrame({"text": words, "label": np.array(order)[y]})


@pytest.mark.parametrize(
    ("rows", "before", "after", "options"),
    [
        (classes, list("pqrs"), list("pqsr"), {"params": LINEAR}),
        (classes, list("pqrs"), list("qrsp"), {"params": LINEAR}),
        (texts, ["no", "yes"], ["yes", "no"], {"text": "text", **QUICK}),
        (texts, ["no", "yes"], ["yes", "no"], {"text": "text", "algorithm": "SVM", "params": {"C": 1}}),
    ],
)
def test_it_works_for_many_classes_and_on_text(rows, before, after, options):
    model = fit(rows(0, before), rows(1, before), **options)
    library.save(updated(updated(model, rows(2, after)), rows(3, after)), "m")
    assert library.load("m").score(rows(4, after)) > model.score(rows(4, before)) - 0.12


@pytest.mark.parametrize("probability", ["risk", None])
def test_a_wrapped_model_learns_what_its_classifier_misses(probability):
    def later(seed):
        rows = vendor(600, seed)
        return rows.assign(label=rows.label.where(rows.region != "North", "yes"))

    model = library.wrap(vendor(600, 0), prediction="said", probability=probability)
    library.save(updated(updated(model, later(1)), later(2), metric="recall"), "m")
    assert library.load("m").score(later(3)) > model.score(later(3)) + 0.25
    assert [bool(each.draws) for each in library.load("m").history] == [True, False]


@pytest.mark.parametrize("probability", ["risk", None])
def test_a_wrapped_classifier_keeps_its_own_threshold_and_its_calibration(probability):
    def rows(seed):
        frame = vendor(2000, seed)
        return frame.assign(said=np.where(frame.risk > 0.1, "yes", "no"), risk=frame.risk**2)

    model = library.wrap(
        rows(0).drop(columns=[] if probability else "risk"), prediction="said", probability=probability
    )
    new = updated(model, rows(1), 20)
    assert library.score(new, rows(2)).recall == pytest.approx(library.score(model, rows(2)).recall, abs=0.1)
    assert library.score(new, rows(2), positive="no").error == library.score(new, rows(2)).error
    assert library.check(new, rows(2)).estimated_error == pytest.approx(1 - new.score(rows(2)), abs=0.07)


def test_batches_with_few_values_are_told_apart_and_need_the_references_columns():
    model = library.wrap(vendor(100, 0)[["said", "label"]], prediction="said")
    for month in range(3):
        model = updated(model, vendor(100, 1)[["said", "label"]].assign(id=range(100 * month, 100 * month + 100)), 30)
    assert [each.n_labels for each in model.history] == [30] * 3
    with pytest.raises(UserError, match="lacks columns that the model needs: x"):
        updated(library.wrap(vendor(100, 0), prediction="said"), vendor(100, 1).drop(columns="x"))


def test_the_same_labels_never_count_twice(model):
    rows = batch(2)
    sheet = filled(library.audit(model, rows, rows=100), rows)
    new = library.update(model, rows, [sheet, sheet.copy()])
    assert new.history[0].n_labels == 100
    for data, labels, message in [
        (rows[::-1], sheet, "already"),
        (batch(3), sheet, "another file"),
        (batch(3), rows.iloc[sheet.row - 1], "already"),
    ]:
        with pytest.raises(UserError, match=message):
            library.update(new, data, labels)
    assert library.update(model, rows, [rows[:100], rows[:150]]).history[0].n_labels == 150
    grown = pd.concat([rows, batch(3)], ignore_index=True)
    assert not set(library.audit(new, grown, rows=1000).row) & set(sheet.row)
    assert library.update(new, grown, rows).history[1].n_labels == 500


def test_the_history_has_the_audit_of_the_model_as_it_was(pacda, model):
    library.save(model, "m0")
    (rows := batch(2, turn=1)).drop(columns="label").to_csv("may.csv", index=False)
    filled(library.audit(model, "may.csv", rows=100), rows).to_csv("s", index=False)
    before, audit = Path("m0").read_bytes(), library.audit(model, "may.csv", labels="s")
    assert "input" in pacda("update", "m0", "may.csv", "--labels=s", "-o", "m0", status=2).stderr
    [line] = json.loads(pacda("update", "m0", "may.csv", "--labels=s", "-o", "m1", "--format=json").stdout)["history"]
    assert (line["name"], line["error"], line["interval"]) == (
        "may.csv",
        audit.error,
        [*audit.metrics["error"].interval],
    )
    assert line["estimated_error"] == library.check(model, rows).estimated_error
    assert Path("m0").read_bytes() == before
    assert not library.audit("m1", "may.csv", labels="s").guarantee


def test_check_has_a_row_for_each_batch_and_advice(pacda, model):
    names = ["a.csv", "<b>.csv", "c.csv"]
    for name, rows in zip(names, [first := batch(2, turn=2), batch(3), batch(4).assign(a=None)], strict=True):
        rows.to_csv(name, index=False)
    library.save(updated(model, first), "m")
    found = json.loads(
        pacda("check", "m", *names, "--format=json", "--fail-on=doubtful", "-o", "page", status=1).stdout
    )
    assert [(each["file"], bool(each["audited"])) for each in found] == list(
        zip(names, [True, False, False], strict=True)
    )
    assert [each["action"] for each in found] == ["keep", "label", "fit again"]
    assert found[1] == json.loads(pacda("check", "m", names[1], "--format=json").stdout)
    assert "mean error over the 1 audited batch is at most" in pacda("check", "m", *names).stdout.replace("\n", " ")
    page = Path("page").read_text("utf-8")
    assert page.index("batch 1") < page.index("&lt;b&gt;.csv") < page.index("c.csv")
    assert "<b>" not in page


def false_guarantees(delta, factor=1, n_runs=150):
    """The error drifts in answer to the labels so far, the sheets vary in size, and the user stops at a false bound."""
    random, n_false = np.random.default_rng(0), 0
    for _ in range(n_runs):
        history, errors, k, n = [], [], 0, 50
        for _ in range(10):
            errors.append(n_wrong := 20 + 80 * (k / n < 0.05))
            n = 30 if k % 2 else 100
            k = random.hypergeometric(n_wrong, 1000 - n_wrong, n)
            history.append(BatchRecord("", 1000, None, None, n, k / n, None, [(k, n)], (0, 0)))
            if factor * mean_error_bound(history, delta) < np.mean(errors) / 1000:
                n_false += 1
                break
    return n_false


@pytest.mark.slow
def test_the_running_guarantee_holds_under_drift_and_any_stopping():
    assert false_guarantees(0.3) <= binom.ppf(0.995, 150, 0.3)
    assert false_guarantees(0.3, factor=0.6) > binom.ppf(0.995, 150, 0.3)  # so the simulation can tell
    history = [BatchRecord("", 1000, None, None, 100, 0.2, None, [(20, 100)], (0, 0))] * 12
    assert 0.2 < mean_error_bound(history, 0.05) < 0.26
