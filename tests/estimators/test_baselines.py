from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from samples import reviews, shifted
from scipy import sparse
from scipy.optimize import approx_fprime, minimize
from scipy.special import logit
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from pacda import CODA, DASVM, SVM, AdaptationWarning
from pacda.estimators.coda import Correlations
from pacda.estimators.coda_solver import DesignMatrix, ViewPair, expansion_shortfall, solve
from pacda.reporting.figures.toys import moon_samples

X, y, X_TARGET, Y_TARGET = reviews(m=200, d=600)


@pytest.fixture
def rounds(monkeypatch):
    """Each DASVM round's labels (0 for a row not in use), costs, and resulting scores."""
    seen, fit = [], DASVM._fit_svm

    def spy(self, svm, features, labels, costs):
        seen.append((labels.copy(), costs.copy(), fit(self, svm, features, labels, costs)))
        return seen[-1][2]

    monkeypatch.setattr(DASVM, "_fit_svm", spy)
    return seen


def test_dasvm_starts_as_the_source_svm_and_ends_without_the_source(rounds):
    model = DASVM(C=2).fit(X, y, X_TARGET)
    np.testing.assert_allclose(rounds[0][2][200:], SVM(C=2).fit(X, y).decision_function(X_TARGET), atol=1e-9)
    assert (model.stop_reason_, model.history_[-1].n_source) == ("stable", 0)
    np.testing.assert_allclose(model.decision_function(X_TARGET), rounds[-1][2][200:])


def test_dasvm_follows_both_cost_schedules(rounds):
    DASVM(C=2, C_star=0.1, tau=0.4, n_steps=5).fit(X, y, X_TARGET)
    ages = np.zeros(200)
    for i, (labels, costs, _) in enumerate(rounds):
        ages = np.where(labels[200:], ages + 1, 0)
        np.testing.assert_allclose(costs[:200], max(2 - 1.9 * i**2 / 25, 0.1))
        np.testing.assert_allclose(costs[200:][ages > 0], 0.1 + 0.7 * (np.minimum(ages[ages > 0], 5) - 1) ** 2 / 16)
    assert ages.max() > 5


def test_dasvm_gives_its_costs_to_the_svm(rounds):
    rows = normalize(sparse.vstack([X, X_TARGET])).toarray()
    DASVM(C=2, kernel="rbf", max_iter=4).fit(rows[:200], y, rows[200:])
    labels, costs, scores = rounds[-1]
    used = labels != 0
    expected = SVC(C=1, gamma=1).fit(rows[used], labels[used], sample_weight=costs[used])
    np.testing.assert_allclose(scores, expected.decision_function(rows), atol=5e-3)


def test_dasvm_moves_the_rows_that_the_method_names(rounds):
    with pytest.warns(AdaptationWarning):
        model = DASVM().fit(X, y, X_TARGET)
    assert sum(step.returned for step in model.history_) > 0
    for (before, _, f), (after, _, _) in pairwise(rounds):
        source, target = np.arange(200), np.arange(200, 400)
        flipped = [k for k in target if before[k] * f[k] < 0]
        picks = {
            s: sorted((k for k in target if not before[k] and 0 < s * f[k] <= 1), key=lambda k: -abs(f[k]))[:10]
            for s in (1, -1)
        }
        expected = before.copy()
        expected[flipped] = 0
        for side, picked in picks.items():
            expected[picked] = side
            farthest = sorted((k for k in source if before[k] and side * f[k] > 0), key=lambda k: -abs(f[k]))
            expected[farthest[: len(picked) if picks[1] or picks[-1] else 10]] = 0
        np.testing.assert_array_equal(after, expected)


def test_dasvm_builds_one_gram_matrix_and_adapts_on_the_moons():
    source, target = moon_samples(30)
    calls = []

    def kernel(U, V):
        calls.append(len(U))
        return np.exp(-((U[:, None] - V) ** 2).sum(axis=2))

    model = DASVM(C=10, kernel=kernel).fit(*source, target.X)
    assert (calls, model.n_iter_ > 5) == ([600], True)
    assert model.score(*target) > SVM(C=10, kernel="rbf").fit(*source).score(*target)


def test_dasvm_says_why_it_stopped():
    dense, labels, target, _ = shifted()
    assert DASVM().fit(dense, labels).stop_reason_ == "no_target"
    assert DASVM(max_iter=2).fit(dense, labels, target).stop_reason_ == "max_iter"
    with pytest.warns(AdaptationWarning, match="whole target in the class 1"):
        lopsided = DASVM().fit(dense, labels, target + 50)
    assert lopsided.stop_reason_ == "one_class"
    assert np.isfinite(lopsided.decision_function(target)).all()


@pytest.fixture(scope="module")
def coda():
    return CODA(gamma=1e-3).fit(X, y, X_TARGET)


def test_codas_views_are_disjoint_and_each_can_classify(coda):
    u, v = coda.views_
    assert not (u * v).any()
    assert coda.history_[-1].overlap < 1e-4 * (u @ u) * (v @ v)
    np.testing.assert_array_equal(coda.coef_[0], u + v)
    assert all(np.mean(np.sign(X @ view) == y) > 0.7 for view in (u, v))


def test_codas_features_grow_and_come_to_include_the_targets_own():
    def with_own_words(rows, labels, present):
        words = np.random.default_rng(0).random((200, 20)) < 0.3 * present * (labels[:, None] == np.resize([1, -1], 20))
        return sparse.hstack([rows, sparse.csr_array(words / 8)], format="csr")

    data = with_own_words(X, y, False), y, with_own_words(X_TARGET, Y_TARGET, True)
    first, whole = CODA(gamma=1e-3, max_iter=1).fit(*data), CODA(gamma=1e-3).fit(*data)
    assert whole.history_[-1].n_features > 1.2 * whole.history_[0].n_features
    assert not first.coef_[0, -20:].any()
    agreement = whole.coef_[0, -20:] * np.resize([1, -1], 20)
    assert (agreement >= 0).all()
    assert np.count_nonzero(agreement) > 10


def test_coda_labels_the_most_confident_rows_and_never_revises_them(coda):
    first, second = (CODA(gamma=1e-3, max_iter=k, fit_intercept=False).fit(X, y, X_TARGET) for k in (1, 2))
    margins = normalize(X_TARGET) @ first.views_.T
    surer = margins[np.arange(200), np.abs(margins).argmax(axis=1)]
    assert set(np.flatnonzero(second.self_labels_ > 0)) == set(np.argsort(surer)[-5:])
    assert set(np.flatnonzero(second.self_labels_ < 0)) == set(np.argsort(surer)[:5])
    early = CODA(gamma=1e-3, max_iter=4).fit(X, y, X_TARGET).self_labels_
    np.testing.assert_array_equal(coda.self_labels_[early != 0], early[early != 0])
    assert sum(step.added for step in coda.history_) == np.count_nonzero(coda.self_labels_)


def test_the_expansion_constraint_binds_when_epsilon_is_large():
    def shortfall(epsilon):
        views = CODA(epsilon=epsilon, max_iter=1, fit_intercept=False).fit(X, y, X_TARGET).views_
        return expansion_shortfall(views @ normalize(X_TARGET).T, logit(0.8), 20)[0]

    assert shortfall(0) > 1
    assert shortfall(20) < shortfall(0) / 5


def test_expansion_counts_confident_views_and_has_the_right_gradient():
    sure = np.array([[9.0, -9, 9, 0, 0, 0], [-9, 9, 0, 0, 0, 0]])
    assert expansion_shortfall(sure, 4.0, 3.0)[0] == pytest.approx((3 * 2 - 1) / 6, abs=1e-6)
    labels = np.resize([1.0, 0, -1, 0], 12)
    views = ViewPair(DesignMatrix(np.eye(12)), np.zeros((2, 12)), labels, threshold=1.0, epsilon=30.0, scale=1.0)
    for spread in (0.8, 3):
        margins = np.random.default_rng(0).normal(0, spread, (2, 12))
        numeric = approx_fprime(margins.ravel(), lambda m: views.smooth_part(m.reshape(2, 12))[0], 1e-7)
        np.testing.assert_allclose(views.smooth_part(margins)[1].ravel(), numeric, rtol=1e-4, atol=1e-5)


def test_the_views_minimise_the_objective_on_their_features(monkeypatch):
    monkeypatch.setattr("pacda.estimators.coda_solver._TOLERANCE", 1e-8)
    rows, labels, _, _ = shifted(d=4)
    split, costs = np.array([[1.0, 0, 1, 0], [0, 1, 0, 1]]), np.array([0.01, 0.02, 0.03, 0.04])
    views = ViewPair(design := DesignMatrix(rows), split, labels.astype(float), threshold=1.0, epsilon=0.5, scale=1e6)
    views.costs = costs
    solve(design, [views], 500)

    def objective(w):
        losses = np.log1p(np.exp(-labels * ((split * w) @ rows.T))).mean(axis=1)
        return np.logaddexp(*losses) + costs @ w

    np.testing.assert_allclose(
        views.weights, split * minimize(objective, np.ones(4), bounds=[(0, None)] * 4).x, atol=2e-3
    )


@pytest.mark.filterwarnings("ignore:CODA puts the whole target")
def test_codas_fitted_together_are_those_fitted_alone(monkeypatch):
    settings, labels = [{"gamma": 1e-3}, {"gamma": 1e-2}, {"gamma": 3e-4}], np.array([y, -y, y])
    model, together = CODA(share=0.4, max_iter=5), []
    monkeypatch.setattr("pacda.estimators.coda.deepcopy", lambda variant: together.append(variant) or variant)
    batch = model.fit_batch(settings, X, labels, X_TARGET)
    for setting, own, found, predictions in zip(settings, labels, together, batch.predict(X), strict=True):
        np.testing.assert_array_equal(found.views_, model.set_params(**setting).fit(X, own, X_TARGET).views_)
        np.testing.assert_array_equal(predictions, model.predict(X))
    assert len(set(batch.n_iter)) > 1


def test_correlations_are_pearsons():
    rows = np.c_[X[:, :30].toarray(), np.full(200, 0.3), np.zeros(200)]
    among = np.arange(200) % 3 > 0
    expected = [np.corrcoef(column, y[among])[0, 1] if np.ptp(column) else 0 for column in rows[among].T]
    for matrix in (rows, sparse.csr_array(rows)):
        np.testing.assert_allclose(Correlations(matrix)(y, among), expected, atol=1e-12)


@cache
def target_scores(model, **params):
    data = shifted(m=20, n=300, d=9)[:3]
    return model(**params).fit(*data).decision_function(data[2])


@pytest.mark.parametrize(
    ("model", "name", "value"),
    [
        *[
            (DASVM, *pair)
            for pair in {"C": 5, "C_star": 0.4, "tau": 0.1, "n_steps": 30, "rho": 0.2, "max_iter": 3}.items()
        ],
        *[(DASVM, *pair) for pair in {"kernel": "rbf", "fit_intercept": False, "beta": 0.001}.items()],
        *[(CODA, *pair) for pair in {"gamma": 1e-3, "decay": 1, "tau": 0.99, "epsilon": 20, "share": 0.3}.items()],
        *[(CODA, *pair) for pair in {"fit_intercept": False, "max_iter": 2, "max_steps": 3, "random_state": 1}.items()],
    ],
)
@pytest.mark.filterwarnings("ignore:DASVM puts the whole target")
def test_every_hyperparameter_changes_the_fit(model, name, value):
    assert np.abs(target_scores(model) - target_scores(model, **{name: value})).max() > 1e-6


@pytest.mark.parametrize("model", [DASVM(max_iter=5), CODA(gamma=1e-3, max_iter=2, max_steps=5)])
def test_dense_and_sparse_rows_give_one_model(model):
    on_sparse = model.fit(X, np.where(y > 0, "yes", "no"), X_TARGET).decision_function(X)
    np.testing.assert_allclose(model.fit(X.toarray(), y, X_TARGET.toarray()).decision_function(X), on_sparse, atol=1e-6)
