from pathlib import Path

import numpy as np
import pytest
import reference
from samples import records, shifted
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler, normalize

from pacda import DALC, PBDA, PBGD3, SVM, BoundSearch, ReverseSearchCV, bounds, certify
from pacda.core.errors import UserError
from pacda.core.memory import Memory
from pacda.reporting.figures.boosting import boosting_course, stumps
from pacda.tasks.labelled_csv import read_labelled_csv

X, y, X_TARGET, Y_TARGET = shifted(m=600, n=400)
NEW, NEW_Y, NEW_TARGET, _ = shifted(m=300, n=200, seed=1)


def guarantees(certificate):
    return certificate.bounds["source_gibbs_risk"].guarantee, certificate.bounds["target_gibbs_risk"].guarantee


def test_a_certificate_measures_the_posterior_by_sampling_its_voters():
    model = DALC().fit(X, np.where(y > 0, "yes", "no"), X_TARGET)
    found = certify(model, X, np.where(y > 0, "yes", "no"), X_TARGET, delta=0.1)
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


def test_rows_that_the_preprocessing_saw_are_left_out_or_void_the_bound():
    model = fit_after(StandardScaler())
    assert guarantees(certify(model, X, y, X_TARGET)) == (False, False)
    assert "NO GUARANTEE" in str(certify(model, X, y, X_TARGET))
    assert guarantees(certify(model, NEW, NEW_Y, X_TARGET)) == (True, False)
    mixed = certify(model, np.r_[X[:50], NEW], np.r_[y[:50], NEW_Y], np.r_[NEW_TARGET, X_TARGET])
    assert mixed.bounds == certify(model, NEW, NEW_Y, NEW_TARGET).bounds
    assert guarantees(mixed) == guarantees(certify(fit_after(Normalizer()), X, y, X_TARGET)) == (True, True)


@pytest.mark.parametrize(
    "model",
    [
        fit_after(PCA(2, svd_solver="randomized", iterated_power=0, n_oversamples=1, random_state=0)),
        make_pipeline(FrozenEstimator(StandardScaler().fit(NEW)), PBGD3()).fit(X, y),
        RandomForestClassifier(5, random_state=0).fit(X, y),
    ],
)
def test_where_it_cannot_tell_what_was_seen_it_needs_the_users_word(model):
    assert not guarantees(certify(model, X, y, X_TARGET))[0]
    assert not guarantees(certify(model, NEW, NEW_Y, NEW_TARGET))[0]
    assert guarantees(certify(model, NEW, NEW_Y, NEW_TARGET, fresh=True)) == (True, True)


@pytest.mark.parametrize(
    "model", [AdaBoostClassifier(), BaggingClassifier(max_features=3), RandomForestClassifier(), ExtraTreesClassifier()]
)
def test_an_ensembles_vote_is_its_prediction(model):
    model.set_params(n_estimators=11, random_state=0).fit(X, np.where(y > 0, 4, 1))
    votes, rho = bounds.ensemble_votes(model, NEW)
    np.testing.assert_array_equal(votes @ rho > 0, model.predict(NEW) == 4)


def test_a_sample_is_recognised_in_any_container_and_order_but_only_whole():
    rows = np.array([[1.0, 0], [0, 1], [1, 0], [0, 0], [1, -0.0]])
    memory = Memory.of(sparse.csr_array(rows.astype(np.float32)))
    assert memory.positions(Memory.of(rows[[3, 4, 1, 0, 2]])).tolist() == [3, 0, 1, 2, 4]
    assert memory.positions(Memory.of(rows[[0, 1, 1, 3, 4]])) is memory.positions(Memory.of(rows[:4])) is None


@pytest.mark.parametrize("model", [BoundSearch(PBGD3()), make_pipeline(StandardScaler(), PBGD3())])
def test_rounded_training_rows_do_not_pass_as_new(model):
    model.fit(X, y)
    assert "rounded differently" in " ".join(certify(model, X.round(4), y).notes)
    assert certify(model, NEW, NEW_Y).bounds["source_gibbs_risk"].guarantee
    insisted = certify(model, X, y, fresh=True)
    assert insisted.quantities["n_source"] == 300 or not insisted.bounds["source_gibbs_risk"].guarantee


def test_new_rows_are_not_dropped_for_equalling_old_ones():
    blank, new_blank = (rows * (np.arange(len(rows)) % 5 > 1)[:, None] for rows in (X, NEW))
    model = BoundSearch(PBGD3()).fit(blank, y)
    assert not certify(model, new_blank, NEW_Y).bounds["source_gibbs_risk"].guarantee
    assert certify(model, new_blank, NEW_Y, fresh=True).quantities["n_source"] == 300
    assert certify(model, blank, y).bounds["source_gibbs_risk"].value == pytest.approx(model.bound_)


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
    for_prior = search.prior_rows_.seen
    again = BoundSearch(PBGD3()).fit(np.where(for_prior[:, None], X, 2 - X), y)
    np.testing.assert_array_equal(again.posterior_.prior.coefficients, search.posterior_.prior.coefficients)
    assert not certify(search, X[for_prior], y[for_prior]).bounds["source_gibbs_risk"].guarantee


def test_a_learned_prior_beats_the_papers_in_many_dimensions():
    rows, labels, _, _ = shifted(m=400, d=300)
    rows = rows - 0.55 * labels[:, None]
    learned, plain = (BoundSearch(PBGD3(), prior_share=share).fit(rows, labels).bound_ for share in (0.5, 0))
    assert learned < plain - 0.1


def test_mistakes_are_named():
    with pytest.raises(UserError, match="SVM has no posterior"):
        certify(SVM().fit(X, y), X, y)
    with pytest.raises(UserError, match="y has the label 0"):
        certify(PBGD3().fit(X, y), X, (y + 1) // 2)


def test_the_runner_selects_by_bound_and_stores_certificates(pacda, table, config):
    assert "only PBGD3" in pacda("run", config, "--set=algorithm={name: SVM, select: bound}", status=2).stderr
    pacda("run", config, "--set=algorithms.DALC.select=bound", "--set=algorithms.DALC.bound.prior_scales=[1, 4]")
    searched, validated = records("results/own").values()
    assert searched["certificate"]["bounds"]["source_gibbs_risk"]["value"] == pytest.approx(
        min(searched["cells"]["risk"])
    )
    assert searched["error"] == pytest.approx(searched["cells"]["oracle"][searched["selected_cell"]])
    assert [record["certificate"]["quantities"]["n_source"] for record in (searched, validated)] == [30, 60]
    assert table()["own"]["selection"]["DALC"] == "bound"
    pacda("report", "results", "-o", "report.html")
    assert "Assumed for “r_T at most, if β”" in Path("report.html").read_text("utf-8")


def test_stumps_come_from_the_design_rows_alone():
    columns = [np.array([1.0, 1, 5, 0]), np.array(["a", "a", "b", "a"])]
    assert stumps(columns, np.array([0, 1])).tolist() == [
        [-1, 1, 1, -1],
        [-1, 1, 1, -1],
        [1, -1, -1, 1],
        [-1, 1, 1, -1],
    ]


@pytest.mark.parametrize("dress", ["class,a,b\n{}", "{}", "A title\n\nClass;A;B\n{}"])
def test_the_bounds_stay_above_the_risk_over_the_rounds(pacda, dress):
    text = "".join(
        f"{'ep'[int(label > 0)]},{row[0]:.2f},{'xy'[int(row[1] > 0)]}\n" for row, label in zip(X, y, strict=True)
    )
    Path("t.csv").write_text(dress.format(text.replace(",", ";").replace(".", ",") if ";" in dress else text))
    data = read_labelled_csv(Path("t.csv"))
    np.testing.assert_array_equal(np.c_[data.y, data.features[0]], np.c_[y, X[:, 0].round(2)])
    *upper, gibbs, risk = np.array(list(boosting_course(data).curves.values()))
    assert (np.array(upper) >= risk - 1e-12).all()
    assert risk[-1] < 0.3 < gibbs[-1]
    pacda("plot", "bounds", "t.csv", "-o", "bounds.svg")
    assert "C-bound 2" in Path("bounds.svg").read_text("utf-8")
