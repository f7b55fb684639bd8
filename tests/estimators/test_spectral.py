"""SpectralDALC, against its objective written out with an explicit covariance."""

import numpy as np
import pytest
from samples import blobs, shifted, topical
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import ndtr
from scipy.stats import binom
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import fit, measurements

from pacda import SpectralDALC, certify, load, save
from pacda.estimators.spectral import principal_directions

(WORDS, y), (TARGET_WORDS, y_target) = topical(0, 0, 300), topical(1, 1, 300)


def test_it_finds_a_minimum_of_the_stated_objective():
    X, y, X_target, _ = shifted()
    model = SpectralDALC(B=2, C=0.5, weighting="none").fit(X, y, X_target)
    covariance = np.pad(model.factor_ @ model.factor_.T, (0, 1))
    covariance[-1, -1] = 1  # the intercept's
    rows = np.c_[np.r_[X, X_target] - X.mean(axis=0), np.ones(105)]

    def objective(w):
        t = rows @ w / np.sqrt(np.sum(rows * (rows @ covariance), axis=1))
        risks = 2 * np.sum(ndtr(-y * t[:60]) ** 2) + 0.5 * np.sum(2 * ndtr(t[60:]) * ndtr(-t[60:]))
        return risks + w @ np.linalg.solve(covariance, w) / 2

    w = np.r_[model.factor_ @ model.dalc_.coef_[0], model.dalc_.intercept_]
    np.testing.assert_allclose(model.coef_[0], w[:-1])
    assert objective(w) == pytest.approx(model.dalc_.objective_)
    assert np.abs(approx_fprime(w, objective)).max() < 1e-3


def test_the_prior_is_the_harmonic_mean_of_the_covariances():
    random = np.random.default_rng(0)
    X, X_target = random.normal(size=(20000, 3)) * [1, 1, 3], random.normal(size=(20000, 3)) * [1, 3, 3]
    factor = (
        SpectralDALC(C=0, weighting="none")
        .fit(X, X[:, 0] > 0, X_target - X_target.mean(axis=0) + X.mean(axis=0))
        .factor_
    )
    np.testing.assert_allclose(np.diag(factor @ factor.T) / (factor[0] @ factor[0]), [1, 1.8, 9], rtol=0.05)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_directions_are_those_of_an_svd(container):
    X = np.random.default_rng(0).normal(size=(80, 30)) * 0.3 ** np.arange(30) + 1
    basis, coordinates = principal_directions(container(X), 3, 0)
    exact = np.linalg.svd(X - X.mean(axis=0))[2][:3]
    np.testing.assert_allclose(basis @ basis.T, exact.T @ exact, atol=0.02)
    np.testing.assert_allclose(coordinates, X @ basis, atol=1e-4)


def test_the_target_term_helps_and_neither_column_order_nor_container_matters():
    model = SpectralDALC(n_components=40).fit(WORDS, y, TARGET_WORDS)
    without = SpectralDALC(C=0, n_components=40).fit(WORDS, y, TARGET_WORDS)
    assert model.score(TARGET_WORDS, y_target) > without.score(TARGET_WORDS, y_target) + 0.02
    X, X_target = (each.toarray()[:, ::-1] for each in (WORDS, TARGET_WORDS))
    other = SpectralDALC(n_components=40, weighting="idf").fit(X, y, X_target)
    model.set_params(weighting="idf").fit(WORDS, y, TARGET_WORDS)
    np.testing.assert_allclose(other.decision_function(X_target), model.decision_function(TARGET_WORDS), atol=1e-3)
    save(model, "m")
    np.testing.assert_array_equal(load("m").predict_proba(WORDS), model.predict_proba(WORDS))


def test_a_number_beside_words_neither_swamps_them_nor_is_lost():
    random = np.random.default_rng(0)

    def accuracy(extra):
        X, X_target = (
            sparse.hstack([words, extra(labels)[:, None]]) for words, labels in [(WORDS, y), (TARGET_WORDS, y_target)]
        )
        return SpectralDALC(n_components=40).fit(X, y, X_target).score(X_target, y_target)

    alone = accuracy(lambda labels: 0.0 * labels)
    assert accuracy(lambda labels: random.normal(0, 100, len(labels))) > alone - 0.03
    assert accuracy(lambda labels: 5 + 3 * labels + random.random(len(labels))) > 0.97


def test_its_coefficients_are_its_classifier_whatever_the_columns_units():
    X, y, X_target, _ = shifted()
    X, X_target, model = (
        X * [1, 30, 1, 1, 1e-3] + 10,
        X_target * [1, 30, 1, 1, 1e-3] + 10,
        SpectralDALC().fit(X, y, X_target),
    )
    scaled = SpectralDALC().fit(X, y, X_target)
    np.testing.assert_allclose(scaled.decision_function(X), model.decision_function(shifted()[0]), atol=1e-4)
    np.testing.assert_array_equal(np.sign(X @ scaled.coef_[0] + scaled.intercept_), scaled.predict(X))
    with pytest.raises(ValueError, match="all rows are the same"):
        SpectralDALC(n_components=2).fit(np.ones((4, 3)), [0, 1, 0, 1])


def test_a_batch_equals_single_fits():
    settings, labels = [{"B": 1, "C": 0.3}, {"B": 3, "C": 0}], np.array([y, np.roll(y, 1)])
    batch = SpectralDALC(n_components=20).fit_batch(settings, WORDS, labels, TARGET_WORDS)
    for setting, own, found in zip(settings, labels, batch.predict(WORDS), strict=True):
        np.testing.assert_array_equal(
            SpectralDALC(n_components=20, **setting).fit(WORDS, own, TARGET_WORDS).predict(WORDS), found
        )


@pytest.mark.parametrize("shares", [([0.5, 0.5], [0.85, 0.15]), ([0.85, 0.15], [0.85, 0.15]), ([0.4, 0.3, 0.3],) * 2])
def test_other_class_shares_are_no_offset(shares):
    (X, y), (X_target, y_target) = (blobs(each, seed, apart=1.5) for seed, each in enumerate(shares))
    model = SpectralDALC().fit(X, y, X_target)
    assert model.score(X_target, y_target) > 0.85
    assert set(model.predict(X_target)) == set(y)


def test_only_rows_that_the_prior_never_saw_certify():
    (X, y, X_target, _), (new, new_y, *_) = shifted(), shifted(m=400, seed=1)
    model = SpectralDALC().fit(X, y, X_target)
    assert not any(each.guarantee for each in certify(model, X, y, fresh=True).bounds.values())
    bound = certify(model, new, new_y, fresh=True).bounds["source_error"]
    assert bound.guarantee
    assert binom.cdf(np.sum(model.predict(new) != new_y), 400, bound.value) == pytest.approx(0.05)
    source = measurements(0)
    found = certify(fit(source, measurements(1), algorithm="SpectralDALC", holdout=0.4), source)
    assert (found.bounds["source_gibbs_risk"].guarantee, found.quantities["n_source"]) == (True, 120)


@parametrize_with_checks([SpectralDALC()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
