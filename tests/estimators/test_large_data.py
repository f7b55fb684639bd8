"""What changes on large data. The limits are lowered here, so that small samples pass them."""

import logging

import numpy as np
import pytest
import reference
from samples import reviews, shifted
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from pacda import CODA, DALC, DASVM, PBDA, PBGD3, SVM, certify, load, save
from pacda.core.ledger import row_hashes

X, y, X_TARGET, _ = shifted(m=300, n=200, d=2)
LEARNERS = [PBGD3(omega=3), PBDA(omega=3, A=0.05), DALC(B=8, C=2)]


@pytest.fixture
def approximate(monkeypatch):
    """From the call on, kernels on more than 100 rows get this many landmarks."""

    def lower_the_limits(n_landmarks):
        monkeypatch.setattr("pacda.optim.spaces.MOST_GRAM_ROWS", 100)
        for name in ("_FEWEST_LANDMARKS", "_MOST_LANDMARKS"):
            monkeypatch.setattr(f"pacda.estimators.nystroem.{name}", n_landmarks)

    return lower_the_limits


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("params", [{"kernel": "rbf", "gamma": 0.1}, {"kernel": "poly", "fit_intercept": True}])
@pytest.mark.parametrize("solver", [{"solver": "paper", "max_iter": 8}, {"solver": "converged"}])
@pytest.mark.parametrize("model", LEARNERS)
def test_enough_landmarks_give_the_exact_kernels_model(approximate, model, solver, params, form):
    model = clone(model).set_params(**solver, **params)
    exact = clone(model).fit(X, y, X_TARGET)
    approximate(90)
    model.fit(form(X), y, form(X_TARGET))
    assert model.X_fit_.shape == (90, 2)
    np.testing.assert_allclose(model.decision_function(X_TARGET), exact.decision_function(X_TARGET), atol=0.02)
    assert model.objective_ == pytest.approx(exact.objective_, rel=1e-3)


@pytest.mark.parametrize(("name", "kernel"), [("rbf", rbf_kernel), ("poly", polynomial_kernel)])
@pytest.mark.parametrize("model", LEARNERS)
def test_few_landmarks_give_the_best_model_in_their_span(approximate, model, name, kernel):
    approximate(6)
    model = clone(model).set_params(kernel=name, solver="converged").fit(X, y, X_TARGET)
    rows, alpha = X if isinstance(model, PBGD3) else np.r_[X, X_TARGET], model.dual_coef_[0]
    K = kernel(model.X_fit_, gamma=1)
    normalised = kernel(rows, model.X_fit_, gamma=1) / np.sqrt(kernel(rows, gamma=1).diagonal())[:, None]
    assert model.kl_ == pytest.approx(alpha @ K @ alpha / 2)
    assert model.objective_ == pytest.approx(reference.loss(model, normalised @ alpha, y) + model.kl_)
    np.testing.assert_allclose(K @ alpha, -reference.slopes(model, normalised @ alpha, y) @ normalised, rtol=1e-3)


@pytest.mark.parametrize("model", [SVM(kernel="rbf", gamma=0.3), DASVM(kernel="rbf", gamma=0.3)])
def test_svms_on_landmarks_predict_as_on_the_exact_kernel(approximate, model):
    exact = clone(model).fit(X, y, X_TARGET).predict(X_TARGET)
    approximate(60)
    assert np.mean(model.fit(X, y, X_TARGET).predict(X_TARGET) == exact) > 0.95
    assert model.machine_.basis.shape == (60, 2)


@pytest.mark.parametrize("kind", [DALC, SVM, DASVM])
@pytest.mark.filterwarnings("ignore:DASVM puts the whole target")
def test_the_switch_is_announced_once_repeats_and_can_be_stored(approximate, caplog, monkeypatch, kind):
    monkeypatch.setattr(logging.getLogger("pacda"), "propagate", True)
    caplog.set_level(logging.INFO, "pacda")
    approximate(20)
    kind(kernel="rbf").fit(X[:50], y[:50], X_TARGET[:50])
    kind().fit(X, y, X_TARGET)
    assert not caplog.messages
    save(kind(kernel="rbf").fit(X, y, X_TARGET), "model.pacda")
    assert caplog.messages == ["Past 100 rows a kernel is approximated: Nyström features on 20 of them"]
    again = kind(kernel="rbf").fit(X, y, X_TARGET)
    np.testing.assert_array_equal(load("model.pacda").decision_function(X), again.decision_function(X))


def test_a_model_on_landmarks_can_be_certified(approximate):
    approximate(20)
    model = PBGD3(kernel="rbf").fit(X, y)
    risk = reference.Phi(y * (rbf_kernel(X, model.X_fit_, gamma=1) @ model.dual_coef_[0])).mean()
    assert risk < certify(model, X, y).as_dict()["bounds"]["source_gibbs_risk"]["value"] < 0.5


def test_landmarks_refuse_an_indefinite_kernel(approximate):
    approximate(20)
    with pytest.raises(ValueError, match="not positive semi-definite"):
        DALC(kernel=lambda U, V: np.tanh(U @ V.T)).fit(X, y, X_TARGET)


def test_wide_dense_rows_give_the_same_model_without_their_gram_matrix(approximate):
    data = shifted(d=200)[:3]
    expected = DALC(max_iter=8).fit(*data).coef_
    approximate(1)
    np.testing.assert_allclose(DALC(max_iter=8).fit(*data).coef_, expected, atol=1e-9)


@pytest.mark.parametrize("solver", ["paper", "converged"])
def test_a_grid_solved_a_few_cells_at_a_time_gives_the_same_models(monkeypatch, solver):
    source, labels, target, _ = reviews(m=40, d=200)
    grid = [{"B": B} for B in range(1, 8)], source, np.tile(labels, (7, 1)), target
    expected = DALC(solver=solver).fit_batch(*grid).classifiers.coefficients
    monkeypatch.setattr("pacda.estimators.training._GROUP_VARIABLES", 500)
    np.testing.assert_array_equal(DALC(solver=solver).fit_batch(*grid).classifiers.coefficients, expected)


def test_rows_hashed_a_few_at_a_time_are_remembered_alike(monkeypatch):
    rows = reviews(m=80, d=200)[0]
    expected = row_hashes(rows.toarray())
    monkeypatch.setattr("pacda.core.ledger._CHUNK_ENTRIES", 50)
    np.testing.assert_array_equal(row_hashes(rows), expected)


def test_coda_trains_on_the_columns_in_use():
    def spread(rows, stride):
        rows = sparse.csr_array(rows)
        return sparse.csr_array((rows.data, rows.indices * stride, rows.indptr), (rows.shape[0], 5 * stride))

    source, labels, target, _ = shifted()
    narrow, wide = (CODA(max_iter=3).fit(spread(source, k), labels, spread(target, k)) for k in (1, 10**5))
    np.testing.assert_array_equal(wide.views_[:, :: 10**5], narrow.views_)
    np.testing.assert_array_equal(wide.predict(spread(target, 10**5)), narrow.predict(target))


def test_a_record_says_that_its_kernel_was_approximated(approximate, pacda):
    approximate(20)
    result = pacda("run", "moons", "--set=repeats=1", "--set=task.angles=10")
    assert "Warning: DALC on 10°: Past 100 rows a kernel is approximated" in result.stderr
