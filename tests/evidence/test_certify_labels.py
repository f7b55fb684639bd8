"""A certificate's headlines, and its bounds from the target's labels."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from samples import shifted
from scipy.stats import binom
from tables import LINEAR, filled, measurements

import pacda as library
from pacda import DALC, PBGD3, AutoAdapt, BoundSearch, bounds, certify
from pacda.core.errors import UserError
from pacda.io.matching import Schema, fingerprint
from pacda.io.readers.in_memory import as_table

X, y, X_TARGET, Y_TARGET = shifted(m=200, n=300)
NEW, NEW_Y, NEW_TARGET, NEW_Y_TARGET = shifted(m=500, n=150, seed=1)
DELTA = 0.1
SELF_CERTIFIED = ["--label=y", "--select=bound", "--algorithm=PBGD3", "--set=omega=[10]", "--target-labels=a.csv"]


@cache
def adapted():
    return AutoAdapt().fit(X, y, X_TARGET)


def customers(n, seed, turn):
    """The labelling rule turns, which no unlabelled row shows."""
    random = np.random.default_rng(seed)
    rows = random.standard_normal((n, 3)).round(4)
    labels = rows[:, 0] + turn * rows[:, 1] + 0.3 * random.standard_normal(n) > 0
    return pd.DataFrame(rows, columns=list("abc")).assign(y=np.where(labels, "yes", "no"))


@pytest.mark.parametrize("model", [AutoAdapt(), DALC(), BoundSearch(PBGD3())])
def test_on_rows_that_a_model_never_saw_the_headline_is_the_exact_bound(model):
    found = certify(model.fit(X, y, X_TARGET), NEW, NEW_Y, NEW_TARGET, fresh=True)
    bound, n_wrong = found.bounds["source_error"].value, np.sum(model.predict(NEW) != NEW_Y)
    assert binom.cdf(n_wrong, 500, bound) == pytest.approx(0.05)
    assert str(found).startswith(f"Source  With 95% confidence, the error is at most {np.ceil(bound * 1e3) / 1e3:.3f},")
    assert certify(model, X, y, fresh=True).headlines["source"].bound != "source_error"


def test_the_targets_headline_says_what_was_assumed():
    model = DALC().fit(X, y, X_TARGET)
    headlines = certify(model, X, y, X_TARGET).as_dict()["headlines"]
    assert (headlines["source"]["bound"], headlines["target"]["bound"]) == ("source_sum_bound", None)
    assert "if β_∞ ≤ 2 and η ≤ 0" in certify(model, X, y, X_TARGET, beta=2).headlines["target"].text
    assert certify(adapted(), X, y).headlines["source"].text.startswith("No guarantee: the model was fitted")


def test_the_sum_bound_holds_for_any_voters_and_is_tight_when_they_agree():
    random = np.random.default_rng(0)
    for shape in [0.01, 0.1, 1, 100]:
        risk, disagreement, _, vote_risk = bounds.quantities(random.beta(shape, 1.2 * shape, 1000))
        bound = bounds.sum_bound(risk, disagreement, 10**9, 10**9, 0)
        assert vote_risk <= bound <= (vote_risk + 0.02 if shape == 0.01 else 2 * risk + 1e-3)


def test_new_target_labels_bound_the_target_and_measure_what_the_theorems_neglect():
    model, stated = DALC().fit(X, y, X_TARGET), {"beta": 1, "lambda_rho": 0}
    found = certify(model, X, y, X_TARGET, labelled_target=(NEW_TARGET, NEW_Y_TARGET), fresh=True, **stated)
    source, target = (
        np.choose(labels < 0, model.predict_proba(rows).T) for rows, labels in ((X, y), (NEW_TARGET, NEW_Y_TARGET))
    )
    assert found.quantities["lambda_rho"] == pytest.approx(abs(np.mean(target**2) - np.mean(source**2)))
    assert found.quantities["least_beta"] == pytest.approx(np.mean(target**2) / np.mean(source**2))
    assert found.bounds["target_gibbs_risk"].value == pytest.approx(bounds.seeger(target.mean(), 150, model.kl_))
    assert binom.cdf(np.sum(target > 0.5), 150, found.bounds["target_error"].value) == pytest.approx(0.05)
    conditional = {name for name, bound in found.bounds.items() if {"β", "λ"} & set("".join(bound.assumes))}
    assert conditional == {"target_theorem_7", "target_theorem_8"}
    assert found.bounds.keys() >= certify(model, X, y, X_TARGET, **stated).bounds.keys()


def test_labelled_rows_that_pacda_did_not_draw_need_to_be_new():
    known, new = (X_TARGET[:100], Y_TARGET[:100]), (NEW_TARGET, NEW_Y_TARGET)
    taught = AutoAdapt().fit(X, y, X_TARGET, labelled_target=new)
    for model, labelled, fresh in (
        (adapted(), new, False),
        (adapted(), (known[0].round(4), known[1]), False),
        (adapted(), known, True),
        (adapted(), (X[:100], y[:100]), True),
        (taught, new, True),
        (taught, (NEW_TARGET[95:], NEW_Y_TARGET[95:]), True),
    ):
        assert certify(model, X, y, X_TARGET, labelled_target=labelled, fresh=fresh).headlines["target"].bound is None


def test_new_rows_with_blank_labels_may_be_the_easy_ones():
    source, new = customers(100, 1, turn=0), customers(200, 3, turn=1)
    model = library.fit(source, customers(100, 2, turn=1), label="y", algorithm="PBGD3", params={"omega": 1})
    found = certify(model, source, target_labels=[new[:80], new[80:]], fresh=True)
    assert (found.headlines["target"].bound, found.quantities["n_target_labels"]) == ("target_error", 200)
    found = certify(model, source, target_labels=new.assign(y=new.y.where(new.a.abs() > 0.5)), fresh=True)
    assert "may be the easy ones" in found.headlines["target"].text


@pytest.mark.slow
def test_a_model_that_learns_from_a_sheet_is_certified_by_it(pacda):
    domain, misses, found = customers(20_000, 0, turn=3), [], []
    (source := customers(100, 1, turn=0)).to_csv("s.csv", index=False)
    for seed in range(2, 8):
        (target := customers(400, seed, turn=3)).to_csv("t.csv", index=False)
        first = library.fit(source, target, label="y", algorithm="PBGD3", params={"omega": 1})
        sheet = library.audit(first, target, rows=200)
        (sheet := sheet.assign(y=target.y.to_numpy()[sheet.row - 1]).round(1)).to_csv("a.csv", index=False)
        pacda("fit", "s.csv", "t.csv", *SELF_CERTIFIED, "-o", "m")
        command = ["certify", "m", "s.csv", "t.csv", "--target-labels=a.csv", "--delta", DELTA, "--format=json"]
        certificate, model = json.loads(pacda(*command).stdout), library.load("m")
        truth = bounds.quantities(np.choose(domain.y.to_numpy() == "no", model.predict_proba(domain).T))
        values = {name: bound["value"] for name, bound in certificate["bounds"].items() if bound["guarantee"]}
        misses.append([values["target_gibbs_risk"] < truth.gibbs_risk])
        misses[-1] += [values[f"target_{kind}_bound"] < truth.vote_risk for kind in ("sum", "c", "joint_c")]
        found.append([values["target_gibbs_risk"], 1 - first.score(domain)])
        assert (certificate["quantities"]["n_target_labels"], "target_error" in values) == (200, False)
    assert (np.mean(misses, axis=0) <= DELTA).all()
    assert np.less(*np.mean(found, axis=0))  # the bound is below the error of the model without labels

    sheet[1:].to_csv("a.csv", index=False)
    assert "another model" in json.loads(pacda(*command).stdout)["headlines"]["target"]["text"]
    pacda("fit", "s.csv", "t.csv", *SELF_CERTIFIED, "-o", "m")
    for flags, reason in (([], "cannot verify"), (["--fresh"], "have no label")):
        assert reason in json.loads(pacda(*command, *flags).stdout)["headlines"]["target"]["text"]


@pytest.mark.slow
def test_neither_the_prior_nor_the_preprocessing_depends_on_the_labelled_rows():
    def fit(target, labels):
        options = {"label": "y", "select": "bound", "algorithm": "PBGD3", "params": {"omega": [10]}}
        return library.fit(source, target, target_labels=labels, **options)

    source, target = customers(100, 1, turn=0), customers(150, 2, turn=1)
    sheet = library.audit(library.fit(source, target, label="y"), target, rows=50)
    sheet["y"], changed = target.y.to_numpy()[sheet.row - 1], target.copy()
    changed.iloc[sheet.row - 1] = customers(50, 3, turn=-1)
    stamps = (fingerprint(as_table(each), Schema.of(as_table(source), 3)) for each in (target, changed))
    same_rows = changed.iloc[sheet.row - 1].assign(
        row=sheet.row.to_numpy(), audit_sheet=sheet.audit_sheet[0].replace(*stamps)
    )
    models = fit(target, sheet), fit(changed, same_rows)
    np.testing.assert_array_equal(*(each.estimator.posterior_.prior.margins(each.transform(source)) for each in models))
    found = certify(models[0], source, source.y, target, labelled_target=(sheet, sheet.y))
    assert found.bounds["target_gibbs_risk"].value == pytest.approx(models[0].estimator.bound_)
    assert all(bound.guarantee for bound in found.bounds.values())

    for labels, with_word in ((target[::3], None), (customers(50, 4, turn=1), "target_sum_bound")):
        found = [certify(fit(target, labels), source, None, target, target_labels=labels, fresh=k) for k in (0, 1)]
        assert [each.headlines["target"].bound for each in found] == [None, with_word]


@pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
def test_a_sheet_certifies_only_the_rows_that_it_was_drawn_among():
    source, target = measurements(0), measurements(1)
    unlabelled = target.drop(columns="label")
    hard = target.loc[np.abs(unlabelled.sum(axis=1) - 1.8).nsmallest(100).index]
    model = library.fit(source, unlabelled, target_labels=hard, params=LINEAR)
    library.save(model, "m")
    rows = filled(library.audit("m", unlabelled, rows=200), target)
    found = library.certify(model, source, source.label, unlabelled, labelled_target=(rows, rows.label))
    assert found.quantities["n_target_rows"] == 200
    assert found.bounds["target_error"].value == pytest.approx(1 - model.score(rows))


@pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
def test_python_refuses_a_sheet_that_is_no_random_sample():
    source, target = measurements(0), measurements(1, shares=(0.15, 0.85))
    model = library.fit(source, unlabelled := target.drop(columns="label"), params=LINEAR)
    sheet = filled(library.audit(model, unlabelled, rows=10, compare=True), target)
    with pytest.raises(UserError, match="no random sample"):
        library.certify(model, source, source.label, unlabelled, labelled_target=(sheet, sheet.label))
    with pytest.raises(UserError, match="no random sample"):
        model.score(sheet)
    later = measurements(2)
    sheet = filled(library.audit(model, later, rows=50), later)
    whole, part = (library.certify(model, source, None, later, target_labels=rows) for rows in (sheet, sheet[:40]))
    assert whole.bounds["target_error"].value < part.bounds["target_error"].value
    assert "Give that as well" in library.certify(model, source, target_labels=sheet).headlines["target"].text
