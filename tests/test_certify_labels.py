"""A certificate's headlines, and its bounds from the target's labels."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from samples import shifted
from scipy.stats import binom

import pacda as library
from pacda import DALC, PBGD3, AutoAdapt, BoundSearch, bounds, certify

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
    found = certify(model.fit(X, y, X_TARGET), NEW, NEW_Y, NEW_TARGET)
    bound, n_wrong = found.bounds["source_error"].value, np.sum(model.predict(NEW) != NEW_Y)
    assert binom.cdf(n_wrong, 500, bound) == pytest.approx(0.05)
    assert str(found).startswith(f"Source  With 95% confidence, the error is at most {np.ceil(bound * 1e3) / 1e3:.3f};")
    for rows, labels in ((X, y), (np.r_[X[:9], NEW], np.r_[y[:9], NEW_Y])):
        is_exact = "source_error" in certify(model, rows, labels).bounds
        assert is_exact == (isinstance(model, AutoAdapt) and rows is not X)  # which leaves out every row that it saw


def test_equal_domains_are_never_the_targets_headline():
    model = DALC().fit(X, y, X_TARGET)
    headlines = certify(model, X, y, X_TARGET).as_dict()["headlines"]
    assert (headlines["source"]["bound"], headlines["target"]["bound"]) == ("source_sum_bound", None)
    assert "if β_∞ ≤ 2 and η ≤ 0" in certify(model, X, y, X_TARGET, beta=2).headlines["target"].text
    assert certify(adapted(), X, y).headlines["source"].text.startswith("No guarantee: the model's vote was fitted")


def test_the_sum_bound_holds_for_any_voters_and_is_tight_when_they_agree():
    random = np.random.default_rng(0)
    for shape in [0.01, 0.1, 1, 100]:
        risk, disagreement, _, vote_risk = bounds.quantities(random.beta(shape, 1.2 * shape, 1000))
        bound = bounds.sum_bound(risk, disagreement, 10**9, 10**9, 0)
        assert vote_risk <= bound <= (vote_risk + 0.02 if shape == 0.01 else 2 * risk + 1e-3)


def test_new_target_labels_bound_the_target_and_measure_what_the_theorems_neglect():
    model = DALC().fit(X, y, X_TARGET)
    found = certify(model, X, y, X_TARGET, labelled_target=(NEW_TARGET, NEW_Y_TARGET))
    source, target = (
        np.choose(labels < 0, model.predict_proba(rows).T) for rows, labels in ((X, y), (NEW_TARGET, NEW_Y_TARGET))
    )
    assert found.quantities["lambda_rho"] == pytest.approx(abs(np.mean(target**2) - np.mean(source**2)))
    assert found.quantities["least_beta"] == pytest.approx(np.mean(target**2) / np.mean(source**2))
    assert found.bounds["target_gibbs_risk"].value == pytest.approx(bounds.seeger(target.mean(), 150, model.kl_))
    assert binom.cdf(np.sum(target > 0.5), 150, found.bounds["target_error"].value) == pytest.approx(0.05)
    conditional = {name for name, bound in found.bounds.items() if {"β", "λ"} & set("".join(bound.assumes))}
    assert conditional == {"target_theorem_7", "target_theorem_8"}
    assert found.bounds.keys() >= certify(model, X, y, X_TARGET).bounds.keys()


def test_rows_that_the_model_adapted_to_bound_only_their_own_file():
    known, n_wrong = (X_TARGET[:100], Y_TARGET[:100]), np.sum((adapted().predict(X_TARGET) != Y_TARGET)[:100])
    found = certify(adapted(), X, y, X_TARGET, labelled_target=known)
    assert found.bounds["target_error"].value == bounds.hypergeometric(n_wrong, 100, 300)
    assert "error on its 300 rows" in found.headlines["target"].text

    taught = AutoAdapt().fit(X, y, X_TARGET, labelled_target=known)
    for model, target, labelled in (
        (adapted(), None, known),
        (adapted(), X_TARGET, (known[0].round(4), known[1])),
        (adapted(), X, (X[:100], y[:100])),
        (taught, X_TARGET, known),
        (taught, X_TARGET, (X_TARGET[95:], Y_TARGET[95:])),
    ):
        assert certify(model, X, y, target, labelled_target=labelled).headlines["target"].bound is None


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
    assert "blank or deleted" in json.loads(pacda(*command).stdout)["headlines"]["target"]["text"]


def test_neither_the_prior_nor_the_preprocessing_depends_on_the_labelled_rows():
    def fit(target):
        options = {"label": "y", "select": "bound", "algorithm": "PBGD3", "params": {"omega": [10]}}
        return library.fit(source, target, target_labels=target[::3], **options)

    source, target = customers(100, 1, turn=0), customers(150, 2, turn=1)
    changed = target.copy()
    changed.iloc[::3] = customers(50, 3, turn=-1)
    models = fit(target), fit(changed)
    np.testing.assert_array_equal(*(each.estimator.posterior_.prior.margins(each.transform(source)) for each in models))
    found = certify(models[0], source, source.y, target, labelled_target=(target[::3], target.y[::3]))
    assert found.bounds["target_gibbs_risk"].value == pytest.approx(models[0].estimator.bound_)
    assert all(bound.guarantee for bound in found.bounds.values())

    with pytest.warns(library.AdaptationWarning, match="nothing shows whether"):
        model = fit(target := target.round())
    assert (
        not certify(model, source, source.y, target, labelled_target=(target[::3], target.y[::3]))
        .headlines["target"]
        .bound
    )
