"""The intervals for precision, recall and cost, and the promise of --max-error, where every label is known."""

import json
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, hypergeom
from sklearn.metrics import precision_score, recall_score
from tables import filled, fit, vendor

import pacda as library
from pacda.core.errors import UserError
from pacda.evidence import review as reviews
from pacda.evidence import strata
from pacda.evidence.draws import Draws

ROWS = vendor(1500, 1)
TARGET = ROWS.drop(columns="label")


@pytest.fixture(scope="module")
def model():
    return library.wrap(vendor(500, 0), prediction="said", probability="risk", cost={"yes": 4})


def true_metrics(y, predicted, costs, positive):
    wrong, ours = y != predicted, predicted == positive
    rates = {"precision": np.mean(y[ours] == positive), "recall": ours[y == positive].mean()}
    return {"error": wrong.mean(), "cost": np.mean(wrong * costs[y])} | rates


def test_the_bound_on_a_count_is_scipys():
    for k, n, N in [(0, 10, 50), (3, 20, 20), (7, 100, 5000), (5, 5, 9)]:
        expected = [np.flatnonzero(hypergeom.cdf(k, N, np.arange(N + 1), n) > level).max() for level in (0.3, 0.001)]
        assert strata.most_marked(k, n, N, 1, (0.3, 0.001)).tolist() == expected


def test_recall_is_its_range_over_fishers_region():
    predicted, drawn = np.repeat([1, 0], [40, 200]), np.r_[np.arange(40) < 15, np.arange(200) < 35]
    labels = np.where(drawn, np.r_[np.arange(40) < 9, np.arange(200) < 3], -1)
    found = strata.LabelledStrata(predicted, drawn, [50], predicted, labels, np.ones(2)).recall(1, 0.2)
    hits, misses = np.ogrid[9:35, 3:169]
    product_of_p = hypergeom.sf(8, 40, hits, 15) * hypergeom.cdf(3, 200, misses, 35)
    inside = product_of_p * (1 - np.log(product_of_p + 1e-300)) > 0.2 / 4
    assert 0 <= (hits / (hits + misses))[inside].min() - found.interval[0] < 0.01
    assert found.value == pytest.approx(24 / (24 + 200 * 3 / 35))


def misses(n_classes, sizes, blanks, delta, n_runs=150):
    """How often each metric's interval is false. The blanks fall on errors, where they could flatter the model most."""
    random, costs = np.random.default_rng(0), np.array([1.0, 5, 2])[:n_classes]
    y = random.choice(n_classes, 600, p=[0.85, 0.15] if n_classes == 2 else [0.6, 0.2, 0.2])
    predicted = np.where(random.random(600) < 0.25, random.choice(y, 600), y)
    truth, found = true_metrics(y, predicted, costs, 1), []
    for _ in range(n_runs):
        drawn = np.zeros(600, bool)
        for side, n in ((True, 30), (False, 70)):
            drawn[random.choice(np.flatnonzero((predicted == 1) == side), n, replace=False)] = True
        labels = np.where(drawn & ~((y != predicted) & (random.random(600) < blanks)), y, -1)
        metrics = strata.LabelledStrata(1 * (predicted == 1), drawn, sizes, predicted, labels, costs).metrics(1, delta)
        found.append({name: not each.interval[0] <= truth[name] <= each.interval[1] for name, each in metrics.items()})
    return pd.DataFrame(found).sum()


@pytest.mark.parametrize(("n_classes", "sizes", "blanks"), [(2, [100], 0), (3, [100], 0), (2, [100], 0.5), (3, (), 0)])
def test_each_interval_is_false_in_at_most_its_share_of_delta(n_classes, sizes, blanks):
    assert misses(n_classes, sizes, blanks, 0.4).max() <= binom.ppf(0.995, 150, 0.2 if sizes else 0.05)


def test_that_simulation_fails_for_intervals_that_are_too_short(monkeypatch):
    monkeypatch.setattr(strata, "spent", lambda *arguments: 0.7)
    assert misses(2, [100], 0, 0.4).min() > binom.ppf(0.995, 150, 0.2)


@pytest.mark.slow
def test_a_user_who_adds_sheets_of_any_kind_until_an_interval_is_false_keeps_the_confidence(model):
    rows = ROWS[:400]
    truth = true_metrics(1 * (rows.label == "yes").to_numpy(), 1 * (model.predict(rows) == "yes"), np.array([1, 4]), 1)
    n_false = dict.fromkeys(truth, 0)
    for seed in range(25):
        sheets, wrong = [], set()
        for metric in ("recall", "recall", "cost", "error"):
            sheets.append(filled(library.audit(model, rows, rows=50, metric=metric, seed=seed, labels=sheets), rows))
            found = library.audit(model, rows, labels=sheets, delta=0.3).metrics
            wrong |= {name for name, each in found.items() if not each.interval[0] <= truth[name] <= each.interval[1]}
        n_false = {name: count + (name in wrong) for name, count in n_false.items()}
    assert max(n_false.values()) <= binom.ppf(0.99, 25, 0.3)


@pytest.mark.parametrize("metric", ["error", "precision", "recall", "cost"])
def test_a_census_gives_the_true_figures_in_each_segment(model, metric):
    rows = ROWS[:120]
    sheet = filled(library.audit(model, rows.drop(columns="label"), rows=500, metric=metric), rows)
    assert not {"said", "risk"} & set(sheet)
    found = library.audit(model, rows, labels=sheet.sample(frac=1, random_state=0), by="region")
    for part, metrics in [(rows, found.metrics), (rows[rows.region == "North"], found.segments["North"].metrics)]:
        y, predicted = part.label == "yes", part.risk * 4 > 1 - part.risk
        expected = precision_score(y, predicted), recall_score(y, predicted), np.mean((y != predicted) * (1 + 3 * y))
        for name, value in zip(["precision", "recall", "cost"], expected, strict=True):
            assert [metrics[name].value, *metrics[name].interval] == pytest.approx([value] * 3)


def test_a_draw_for_precision_narrows_it(model):
    sheets = (filled(library.audit(model, TARGET, rows=100, metric=each), ROWS) for each in ("precision", "error"))
    stratified, uniform = (library.audit(model, TARGET, labels=each) for each in sheets)
    assert np.ptp(stratified.metrics["precision"].interval) < np.ptp(uniform.metrics["precision"].interval) / 2
    assert (stratified.upper_bound, stratified.metrics["recall"].value, stratified.shares) == (None, None, {})


def test_a_stratified_sheet_passes_for_no_uniform_one(model):
    sheet = filled(library.audit(model, TARGET, rows=50, metric="recall"), ROWS)
    for use in (
        lambda: fit(vendor(100, 0), TARGET, target_labels=sheet),
        lambda: library.score(model, sheet),
        lambda: library.certify(model, ROWS, None, TARGET, target_labels=sheet),
    ):
        with pytest.raises(UserError, match="stratified"):
            use()
    with pytest.raises(UserError, match="uniform sheet"):
        library.audit(model, TARGET, labels=sheet, max_error=0.1)


def test_a_stratified_sheet_of_the_second_version_gives_what_it_gave():
    folder = Path(__file__).parents[1] / "formats" / "sheet-v2"
    found = library.audit(folder / "model.pacda", folder / "target.csv", labels=folder / "sheet.csv")
    assert (found.guarantee, found.n, found.n_blank) == (True, 40, 0)
    assert list(found.metrics["recall"].interval) == pytest.approx(json.loads((folder / "recall.json").read_text()))


def test_a_model_that_finds_no_positive_is_said_to(model):
    sheet = filled(library.audit(model, TARGET, rows=100, threshold=1), ROWS)
    found = library.audit(model, TARGET, labels=sheet, threshold=1)
    assert found.metrics["recall"] == (0, (0, 0))
    assert "found none of the" in str(found)
    assert "--threshold" in library.audit(model, TARGET, labels=sheet).refusal


def test_so_is_one_that_predicts_a_few_and_none_of_them_is_drawn(model):
    options = {"threshold": TARGET.risk.max()}
    found = library.audit(
        model, TARGET, labels=filled(library.audit(model, TARGET, rows=100, **options), ROWS), **options
    )
    assert (found.metrics["precision"].value, found.metrics["recall"].value) == (None, 0)
    assert "Recall    0.000" in str(found)
    assert "found none of the" in str(found)


def test_with_many_classes_the_text_stays_short():
    rows = pd.DataFrame({"said": np.arange(2000) % 40, "label": np.arange(2000) % 40}).map("c{}".format)
    model = library.wrap(rows, prediction="said")
    found = library.audit(model, rows, labels=filled(library.audit(model, rows, rows=100), rows))
    assert len(found.shares) == 40
    assert len(str(found).splitlines()) < 20
    sheet = filled(library.audit(model, rows, rows=20, metric="precision", positive="c7"), rows)
    assert set(sheet.label) == {"c7"}
    with pytest.raises(UserError, match="drawn for the class 'c7'"):
        library.audit(model, rows, labels=sheet)


def test_the_chance_that_the_limits_fail_is_that_of_all_draws():
    counts, limits = np.array([0, 1, 3]), np.array([2, 5, 8])
    failing = [
        any(np.sum(np.array(draw) <= u) <= k for k, u in zip(counts, limits, strict=True))
        for draw in combinations(range(12), 5)
    ]
    assert reviews._chance_of_failing(counts, limits, 5, 12) == pytest.approx(np.mean(failing))


@pytest.mark.parametrize(("where", "blanks"), list(product(["even", "rising", "first"], [0, 0.5])))
def test_the_promise_is_false_in_at_most_delta_of_the_draws(where, blanks):
    """The error is just too high above most cuts, and the user labels a second sheet if the first promises nothing."""
    random, N, ranks = np.random.default_rng(0), 1000, np.arange(1000)
    wrong = {"even": ranks % 8 == 0, "rising": random.random(N) < 0.05 + 0.2 * ranks / N, "first": ranks < 125}[where]
    n_false = 0
    for _ in range(300):
        drawn, blank = np.zeros(N, bool), wrong & (random.random(N) < blanks)
        for k in (1, 2):
            drawn |= random.permutation(N) < 100
            draws = Draws(np.ones(N, bool), drawn, [100] * k)
            if (accepted := reviews._accepted(draws, -ranks, wrong, blank, 0.1, 0.2)).any():
                n_false += wrong[accepted].mean() > 0.1
                break
    assert n_false <= binom.ppf(0.995, 300, 0.2)
    assert n_false > 0 or blanks or where == "first"  # so the case is a close one


def test_the_decisions_keep_their_promise_and_predict_marks_the_same_rows(pacda):
    ROWS.to_csv("r", index=False), TARGET.to_csv("t", index=False)
    pacda("wrap", "r", "--prediction=said", "--probability=risk", "-o", "m")
    filled(library.audit("m", "t", rows=300), ROWS).to_csv("s", index=False)
    found = json.loads(pacda("audit", "m", "t", "--labels=s", "--max-error=0.05", "-o", "d", "--format=json").stdout)
    decisions = pd.read_csv("d")
    assert decisions.x.equals(TARGET.x)
    assert found["accepted_share"] == pytest.approx(1 - decisions.review.mean())
    assert 0.5 < found["accepted_share"] < 1
    assert np.mean((decisions.prediction != ROWS.label)[~decisions.review]) <= 0.05
    pacda("predict", "m", "t", "--min-confidence", found["min_confidence"], "-o", "p")
    known_wrong = (decisions.prediction != ROWS.label) & (ROWS.index + 1).isin(pd.read_csv("s").row)
    assert (pd.read_csv("p").review | known_wrong).equals(decisions.review)


def test_without_a_promise_it_says_how_many_labels_it_would_take(pacda):
    ROWS.assign(label=ROWS.said).to_csv("t", index=False)
    pacda("wrap", "t", "--prediction=said", "--probability=risk", "-o", "m")
    filled(library.audit("m", "t", rows=20), rows := pd.read_csv("t")).to_csv("s", index=False)
    found = json.loads(pacda("audit", "m", "t", "--labels=s", "--max-error=0.05", "--format=json", status=1).stdout)
    assert (found["guarantee"], found["accepted_share"]) == (False, 0)
    more = filled(library.audit("m", "t", rows=found["labels_needed"], labels="s"), rows)
    assert 60 < found["labels_needed"] < 300
    assert library.audit("m", "t", labels=["s", more], max_error=0.05).accepted_share == 1
