import numpy as np
import pytest
from samples import blobs, shifted
from scipy.optimize import minimize
from scipy.special import ndtr
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

from pacda import DALC, PBDA, PBGD3, SVM, BoundSearch, ReverseSearchCV, certify, load, save

X, y, X_TARGET, Y_TARGET = shifted()
OLD, OLD_Y, _, _ = shifted(seed=1)
W0 = np.array([1.0, -2, 0.5, 0, 3])


def test_the_minimum_is_scipys():
    def objective(w):
        source, target = (rows @ w / np.linalg.norm(rows, axis=1) for rows in (X, X_TARGET))
        return (
            2 * np.sum(ndtr(-y * source) ** 2)
            + 0.1 * np.sum(2 * ndtr(target) * ndtr(-target))
            + np.sum((w - W0) ** 2) / 2
        )

    model, expected = DALC(2, 0.1, prior=W0, solver="converged").fit(X, y, X_TARGET), minimize(objective, W0)
    np.testing.assert_allclose(model.coef_[0], expected.x, atol=1e-4)
    assert model.objective_ == pytest.approx(expected.fun)
    assert model.kl_ == pytest.approx(np.sum((model.coef_ - W0) ** 2) / 2)


@pytest.mark.parametrize(
    "teacher", [PBGD3(fit_intercept=True), LogisticRegression(), SVM(), ReverseSearchCV(PBDA(), {"A": [1]})]
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_with_no_weight_on_the_data_the_model_is_its_prior(teacher, n_classes):
    rows, labels = blobs([1 / n_classes] * n_classes, seed=0, n=90)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    teacher = clone(teacher).fit(rows, labels)
    model = PBGD3(1e-9, prior=teacher, fit_intercept=True, solver="converged").fit(rows[:40], labels[:40])
    np.testing.assert_array_equal(model.predict(rows), teacher.predict(rows))


def test_a_kernels_prior_adds_its_own_rows():
    teacher = PBGD3(kernel="rbf", gamma=0.2).fit(OLD, OLD_Y)
    model = PBGD3(kernel="rbf", gamma=0.2, prior=teacher).fit(X, y)
    shift = model.dual_coef_[0, len(OLD) :]
    expected = teacher.decision_function(X_TARGET) + rbf_kernel(X_TARGET, X, 0.2) @ shift
    np.testing.assert_allclose(model.decision_function(X_TARGET), expected)
    assert model.kl_ == pytest.approx(shift @ rbf_kernel(X, X, 0.2) @ shift / 2)


def test_a_prior_survives_a_search_and_a_file():
    teacher = PBGD3().fit(OLD, OLD_Y)
    fixed = ReverseSearchCV(DALC(prior=teacher), {"B": [1, 10]}).fit(X, y, X_TARGET)
    searched = ReverseSearchCV(DALC(), {"B": [1, 10], "prior": [teacher]}).fit(X, y, X_TARGET)
    np.testing.assert_array_equal(fixed.cv_results_["reverse_risk"], searched.cv_results_["reverse_risk"])
    save(fixed, "m")
    np.testing.assert_array_equal(load("m").decision_function(X), searched.decision_function(X))


def test_priors_can_be_searched_and_are_paid_for():
    search = ReverseSearchCV(PBGD3(0.01), {"prior": [-np.ones(5), np.ones(5)]}).fit(X, y)
    assert search.best_index_ == 1
    assert "among 2 priors" in str(certify(search, X, y, fresh=True))


def test_a_certificate_leaves_out_the_rows_behind_a_prior():
    def source_bound(prior, **options):
        found = certify(PBGD3(prior=prior).fit(X, y), X, y, **options)
        return found.bounds["source_gibbs_risk"].guarantee, found.quantities["n_source"]

    early = PBGD3().fit(X[:20], y[:20])
    assert [source_bound(PBGD3().fit(OLD, OLD_Y), fresh=fresh)[0] for fresh in (False, True)] == [False, True]
    assert not source_bound(early, fresh=True)[0]
    assert not source_bound(PBGD3(prior=early).fit(OLD, OLD_Y), fresh=True)[0]
    assert source_bound(PBGD3().fit(X, y)) == (False, 60)
    assert source_bound(W0) == (False, 60)
    assert source_bound(W0, fresh=True) == (True, 60)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (PBGD3(prior=np.ones(3)), r"1 × 5 finite weights"),
        (PBGD3(prior=np.ones(6)), "set fit_intercept=True"),
        (PBGD3(prior=PBGD3()), "fitted already"),
        (PBGD3(prior="zero"), "weights or a fitted linear model"),
        (PBGD3(prior=PBGD3().fit(X, y + 5)), r"classes \[4, 6\]"),
        (PBGD3(prior=W0, kernel="rbf"), "same kernel"),
        (BoundSearch(PBGD3(prior=W0)), "its own prior"),
    ],
)
def test_a_prior_that_does_not_fit_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
