import re
from pathlib import Path

import numpy as np
import pytest
import reference
from samples import blobs, records, shifted
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler, normalize

from pacda import DALC, PBDA, PBGD3, SVM, AutoAdapt, BoundSearch, ReverseSearchCV, bounds, certify
from pacda.core.errors import UserError
from pacda.core.groups import split_groups
from pacda.core.ledger import HashedRows, TrainingSample, row_hashes
from pacda.reporting.figures.toys import bound_curves, stumps
from pacda.tasks.toys import read_labelled_csv

X, y, X_TARGET, Y_TARGET = shifted(m=600, n=400)
NEW, NEW_Y, NEW_TARGET, _ = shifted(m=300, n=200, seed=1)


def guarantees(certificate):
    return certificate.bounds["source_gibbs_risk"].guarantee, certificate.bounds["target_gibbs_risk"].guarantee


def test_a_certificate_measures_the_posterior_by_sampling_its_voters():
    model = DALC().fit(X, np.where(y > 0, "yes", "no"), X_TARGET)
    found = certify(model, X, np.where(y > 0, "yes", "no"), X_TARGET, delta=0.1, beta=2)
    first, second = model.coef_ + np.random.default_rng(0).standard_normal((2, 20_000, 5))
    measured = found.quantities
    assert measured["source_gibbs_risk"] == pytest.approx(np.mean(first @ X.T * y < 0), abs=2e-3)
    assert measured["target_disagreement"] == pytest.approx(
        np.mean((first @ X_TARGET.T) * (second @ X_TARGET.T) < 0), abs=2e-3
    )
    assert measured["kl"] == pytest.approx(np.sum(model.coef_**2) / 2)
    assert found.bounds["source_gibbs_risk"].value == bounds.seeger(
        measured["source_gibbs_risk"], 600, measured["kl"], 0.1
    )
    assert guarantees(found) == (True, True)


def test_it_says_what_is_assumed_and_what_is_vacuous():
    found = certify(DALC().fit(X, y, X_TARGET), X, y, X_TARGET, beta=2.5)
    assert any("β_∞ ≤ 2.5" in text for text in found.bounds["target_gibbs_risk"].assumes)
    assert not any("β" in text for text in found.bounds["source_gibbs_risk"].assumes)
    assert found.by_beta[1][0] < found.by_beta[2.5][0] == found.bounds["target_gibbs_risk"].value < found.by_beta[5][0]
    assert "vacuous" in str(certify(PBGD3(omega=1e7, kernel="rbf").fit(X, y), X, y)).split("Each bound")[0]


def test_kernels_that_a_search_compared_are_paid_for_and_weights_are_free():
    search = ReverseSearchCV(DALC(kernel="rbf"), {"gamma": [0.05, 0.1, 0.2], "B": [1, 2]}, cv=2).fit(
        NEW, NEW_Y, NEW_TARGET
    )
    found, by_hand = certify(search, NEW, NEW_Y), certify(search.best_estimator_, NEW, NEW_Y, delta=0.05 / 3)
    assert found.bounds == by_hand.bounds == certify(search.best_estimator_, NEW, NEW_Y, n_priors=3).bounds


def fit_after(step):
    pipeline = make_pipeline(step, DALC())
    return pipeline.fit(np.r_[X, X_TARGET], np.r_[y, Y_TARGET], dalc__sample_domain=np.repeat([1, -1], [600, 400]))


def test_rows_that_the_preprocessing_saw_get_a_reason_and_no_table():
    model = fit_after(StandardScaler())
    assert guarantees(found := certify(model, X, y, X_TARGET, beta=2, fresh=True)) == (False, False)
    assert ("fitted on these very source rows" in str(found), "gibbs_risk" in str(found)) == (True, False)
    assert guarantees(certify(model, NEW, NEW_Y, X_TARGET, beta=2, fresh=True)) == (True, False)
    assert guarantees(certify(fit_after(Normalizer()), X, y, X_TARGET, beta=2)) == (True, True)


@pytest.mark.parametrize(
    "model",
    [
        fit_after(PCA(2, svd_solver="randomized", iterated_power=0, n_oversamples=1, random_state=0)),
        make_pipeline(FrozenEstimator(StandardScaler().fit(NEW)), PBGD3()).fit(X, y),
        RandomForestClassifier(5, random_state=0).fit(X, y),
        DALC().fit(X[:99], y[:99], X_TARGET),
    ],
)
def test_where_it_cannot_tell_what_was_seen_it_needs_the_users_word(model):
    assert not guarantees(certify(model, X, y, X_TARGET, beta=2))[0]
    assert not guarantees(certify(model, NEW, NEW_Y, NEW_TARGET, beta=2))[0]
    assert guarantees(certify(model, NEW, NEW_Y, NEW_TARGET, beta=2, fresh=True)) == (True, True)


@pytest.mark.parametrize(
    "model", [AdaBoostClassifier(), BaggingClassifier(max_features=3), RandomForestClassifier(), ExtraTreesClassifier()]
)
def test_an_ensembles_vote_is_its_prediction(model):
    model.set_params(n_estimators=11, random_state=0).fit(X, np.where(y > 0, 4, 1))
    votes, rho = bounds.ensemble_votes(model, NEW)
    np.testing.assert_array_equal(votes @ rho > 0, model.predict(NEW) == 4)


def test_a_sample_is_recognised_in_any_container_and_order_but_only_whole():
    rows = np.array([[1.0, 0], [0, 1], [1, 0], [0, 0], [1, -0.0]])
    sample = TrainingSample.of("target", HashedRows(row_hashes(sparse.csr_array(rows.astype(np.float32)))), range(5))
    found = [sample.recognised(HashedRows(row_hashes(rows[k]))) for k in ([3, 4, 1, 0, 2], [0, 1, 1, 3, 4], [0, 1, 2])]
    assert (found[0].tolist(), *found[1:]) == ([3, 0, 1, 2, 4], None, None)


@pytest.mark.parametrize("model", [PBGD3(), BoundSearch(PBGD3()), make_pipeline(StandardScaler(), PBGD3())])
def test_nothing_but_the_whole_training_sample_is_vouched_for(model):
    model.fit(X, y)
    for rows, labels in ((X.round(4), y), (X[1:], y[1:]), (X, -y), (NEW, NEW_Y), (np.r_[X, NEW], np.r_[y, NEW_Y])):
        assert "say so with --fresh" in certify(model, rows, labels).headlines["source"].text
    assert "if these rows are new" in certify(model, NEW, NEW_Y, fresh=True).headlines["source"].text
    insisted = certify(model, X, y, fresh=True)
    assert "source_error" not in insisted.bounds or not insisted.bounds["source_error"].guarantee


def test_new_rows_are_not_dropped_for_equalling_old_ones():
    blank, new_blank = (rows * (np.arange(len(rows)) % 5 > 1)[:, None] for rows in (X, NEW))
    model = BoundSearch(PBGD3()).fit(blank, y)
    found = certify(model, new_blank, NEW_Y, fresh=True)
    assert (found.bounds["source_error"].guarantee, found.quantities["n_source"]) == (True, 300)
    assert certify(model, blank, y).bounds["source_gibbs_risk"].value == pytest.approx(model.bound_)


@pytest.mark.parametrize("model", [AutoAdapt(), PBGD3(), SVM(), RandomForestClassifier(5, min_samples_leaf=9)])
@pytest.mark.parametrize("positive", [None, 2])
def test_with_many_classes_every_bound_on_the_error_is_about_the_predictions(model, positive):
    (rows, labels), (new, truth) = (
        blobs([0.3, 0.25, 0.2, 0.15, 0.1], seed, n, 0.2) for seed, n in ((0, 300), (1, 3000))
    )
    predicted = model.fit(rows, labels).predict(new)
    wrong = predicted != truth if positive is None else (predicted == 2) != (truth == 2)
    found = certify(model, new, truth, fresh=True, positive=positive)
    assert found.bounds["source_error"].value == bounds.binomial(wrong.sum(), 3000)
    assert ("source_factor_two" in found.bounds) == (isinstance(model, AutoAdapt) and positive is not None)
    if "source_factor_two" in found.bounds:
        np.testing.assert_array_equal(model.votes(new, 2)[0] > 0.5, predicted == 2)
    assert certify(model, rows, labels, positive=positive).headlines["source"].bound is None


@pytest.mark.parametrize(
    ("stated", "names"),
    [
        ({}, set()),
        ({"lambda_rho": 0}, {"theorem_7"}),
        ({"beta": 1}, {"gibbs_risk", "factor_two", "c_bound", "joint_c_bound", "theorem_8"}),
    ],
)
def test_a_bound_that_rests_on_an_assumption_is_given_only_if_that_is_stated(stated, names):
    found = certify(DALC().fit(X, y, X_TARGET), X, y, X_TARGET, **stated)
    assert {name.removeprefix("target_") for name in found.bounds if name.startswith("target")} == names
    assert bool(found.by_beta) == bool(found.headlines["target"].bound) == ("beta" in stated)


def test_a_search_over_the_priors_split_is_paid_for():
    grid = {"random_state": [0, 1, 2], "estimator__omega": [1, 2]}
    search = GridSearchCV(BoundSearch(PBGD3(), prior_scales=[4]), grid, cv=2).fit(NEW[:60], NEW_Y[:60])
    assert "δ/3." in str(certify(search, NEW[:60], NEW_Y[:60]))


@pytest.mark.parametrize("minimise", ["source", "target"])
@pytest.mark.parametrize("learner", [PBGD3(fit_intercept=True), PBDA(), DALC(kernel="rbf", gamma=0.1)])
def test_the_searched_bound_is_the_certified_one(learner, minimise):
    grid = {learner.batch_params[0]: [0.1, 10]}
    search = BoundSearch(learner, grid, minimise=minimise, beta=1.5, prior_scales=[0, 2, 8]).fit(X, y, X_TARGET)
    found = certify(search, X[::-1], y[::-1], X_TARGET, beta=1.5)
    assert found.bounds[f"{minimise}_gibbs_risk"].value == pytest.approx(search.bound_) == min(search.results_["bound"])
    assert (found.quantities["n_source"], guarantees(found)) == (300, (True, True))
    assert "δ/3" in str(found)


def test_the_kl_is_half_the_squared_distance_from_the_prior():
    linear = BoundSearch(PBGD3(), prior_share=0.02, prior_scales=[1]).fit(X, y)
    centre = linear.posterior_.prior.coefficients
    assert linear.kl_ == pytest.approx(np.sum((linear.coef_ - centre) ** 2) / 2)
    assert linear.kl_ > 0.1
    np.testing.assert_allclose(linear.decision_function(NEW), normalize(NEW) @ linear.coef_[0])
    rbf = BoundSearch(PBGD3(kernel="rbf", gamma=0.1), prior_share=0.02, prior_scales=[1]).fit(X, y)
    alpha = rbf.posterior_.stretch * rbf.posterior_.shift.coefficients[0]
    assert rbf.kl_ == pytest.approx(alpha @ rbf_kernel(rbf.posterior_.shift.basis, gamma=0.1) @ alpha / 2)


@pytest.mark.parametrize("solver", ["paper", "converged"])
def test_a_learner_regularises_towards_its_prior(solver):
    rows, centre, model = (
        normalize(np.r_[X, X_TARGET]),
        np.array([3.0, -2, 0, 1, 1]),
        DALC(B=0.1, C=0.05, solver=solver),
    )
    [shift] = model.fit_batch([{}], X, y[None], X_TARGET, rows @ centre).classifiers.coefficients
    np.testing.assert_allclose(shift, -reference.slopes(model, rows @ (centre + shift), y) @ rows, atol=1e-3)


def test_the_prior_depends_only_on_the_rows_that_are_left_out():
    search = BoundSearch(PBGD3()).fit(X, y)
    for_prior = np.isin(np.arange(600), split_groups(np.zeros(600), 0.5, 0)[0])
    again = BoundSearch(PBGD3()).fit(np.where(for_prior[:, None], X, 2 - X), y)
    np.testing.assert_array_equal(again.posterior_.prior.coefficients, search.posterior_.prior.coefficients)
    assert not certify(search, X[for_prior], y[for_prior], fresh=True).bounds["source_gibbs_risk"].guarantee


def test_a_learned_prior_beats_the_papers_in_many_dimensions():
    rows, labels, _, _ = shifted(m=400, d=300)
    rows = rows - 0.55 * labels[:, None]
    learned, plain = (BoundSearch(PBGD3(), prior_share=share).fit(rows, labels).bound_ for share in (0.5, 0))
    assert learned < plain - 0.1


def test_mistakes_are_named():
    with pytest.raises(UserError, match="η bounds nothing without β"):
        certify(PBGD3().fit(X, y), X, y, X_TARGET, eta=0.1)
    with pytest.raises(UserError, match="y has the label 0"):
        certify(PBGD3().fit(X, y), X, (y + 1) // 2)


@pytest.mark.slow
def test_the_runner_selects_by_bound_and_stores_certificates(pacda, table, config):
    assert "only PBGD3" in pacda("run", config, "--set=algorithm={name: SVM, select: bound}", status=2).stderr
    keys = "select=bound", "bound.prior_scales=[1, 4]", "assume={beta: 2, lambda_rho: 0}"
    pacda("run", config, *(f"--set=algorithms.DALC.{key}" for key in keys))
    searched, validated = records("results/own").values()
    assert searched["certificate"]["bounds"]["source_gibbs_risk"]["value"] == pytest.approx(
        min(searched["cells"]["risk"])
    )
    assert searched["error"] == pytest.approx(searched["cells"]["oracle"][searched["selected_cell"]])
    assert [record["certificate"]["quantities"]["n_source"] for record in (searched, validated)] == [30, 60]
    assert ["target_theorem_7" in record["certificate"]["bounds"] for record in (searched, validated)] == [True, False]
    assert table()["own"]["selection"]["DALC"] == "bound"
    pacda("report", "results", "-o", "report.html")
    assert "target_factor_two" not in Path("report.html").read_text("utf-8")  # it is vacuous here
    shown = " ".join(pacda("table", "results", "--metric=bound").stdout.split())
    assert re.search(r"target_factor_two.*It assumes: .*β", shown)


def test_stumps_come_from_the_design_rows_alone():
    columns = [np.array([1.0, 1, 5, 0]), np.array(["a", "a", "b", "a"])]
    assert stumps(columns, np.array([0, 1])).tolist() == [
        [-1, 1, 1, -1],
        [-1, 1, 1, -1],
        [1, -1, -1, 1],
        [-1, 1, 1, -1],
    ]


@pytest.mark.parametrize("dress", ["class,a,b\n{}", "{}", "A title\n\nClass;A;B\n{}"])
@pytest.mark.slow
def test_the_bounds_stay_above_the_risk_over_the_rounds(pacda, dress):
    text = "".join(
        f"{'ep'[int(label > 0)]},{row[0]:.2f},{'xy'[int(row[1] > 0)]}\n" for row, label in zip(X, y, strict=True)
    )
    Path("t.csv").write_text(dress.format(text.replace(",", ";").replace(".", ",") if ";" in dress else text))
    data = read_labelled_csv(Path("t.csv"))
    np.testing.assert_array_equal(np.c_[data.y, data.features[0]], np.c_[y, X[:, 0].round(2)])
    *upper, gibbs, risk = np.array(list(bound_curves(data)[0].values()))
    assert (np.array(upper) >= risk - 1e-12).all()
    assert risk[-1] < 0.3 < gibbs[-1]
    pacda("plot", "bounds", "t.csv", "-o", "bounds.svg")
    assert "C-bound 2" in Path("bounds.svg").read_text("utf-8")
