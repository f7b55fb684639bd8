"""How far AutoAdapt leaves the source-only model, and how it uses what the user knows."""

import numpy as np
import pytest
from samples import blobs, topical
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from pacda import DALC, PBDA, AdaptationWarning, AutoAdapt, save
from pacda.core.errors import UserError


def error(model, X, y):
    return np.mean(model.predict(X) != y)


def test_a_users_classifier_gets_the_weight_that_it_earns():
    random = np.random.default_rng(0)
    y = random.integers(0, 2, 800)
    X = random.standard_normal((800, 3)) * (1 + 3 * y[:, None])  # the classes differ in spread alone
    members = [GaussianNB(), GaussianNB(priors=[1e-9, 1 - 1e-9])]
    model = AutoAdapt(members=members, trees=False, curved=False).fit(X[:400], y[:400], X[400:])
    assert model.vote_.weights["GaussianNB 1"] > 0.5 > 0.01 > model.vote_.weights["GaussianNB 2"]
    assert error(model, X[400:], y[400:]) < 0.12
    assert not hasattr(members[0], "classes_")
    with pytest.raises(UserError, match=r"GaussianNB.* in it cannot be saved"):
        save(model, "m")
    with pytest.raises(UserError, match="predict_proba"):
        AutoAdapt(members=[LinearSVC()]).fit(X, y)


@pytest.mark.slow
def test_small_tables_with_a_slight_shift_come_to_no_harm():
    losses = []
    for random in map(np.random.default_rng, range(4)):
        mixing, w = random.standard_normal((6, 6)), random.standard_normal(6) / 2
        X, X_target = random.standard_normal((200, 6)) @ mixing, (random.standard_normal((1000, 6)) + 0.2) @ mixing
        y, y_target = (rows @ w + random.logistic(size=len(rows)) > 0 for rows in (X, X_target))
        models = AutoAdapt(curved=False).fit(X, y, X_target), LogisticRegression().fit(X, y)
        losses.append(np.subtract(*(error(each, X_target, y_target) for each in models)))
    assert max(losses) < 0.02


@pytest.mark.slow
def test_a_weak_model_does_not_send_the_whole_target_to_one_class():
    (X, y), (X_target, y_target) = blobs([0.9, 0.1], 0, n=2000, apart=0.4), blobs([0.9, 0.1], 1, apart=0.4)
    X_target += [1, 0.5, 0, 0.5, 0]
    careful, careless = (AutoAdapt(curved=False, cautious=each).fit(X, y, X_target) for each in (True, False))
    assert error(careful, X_target, y_target) < 0.2 < 0.5 < error(careless, X_target, y_target)


@pytest.mark.parametrize("seed", range(3))
def test_a_move_along_a_weak_signal_is_not_taken_for_other_shares(seed):
    random = np.random.default_rng(seed)
    X, X_target = random.standard_normal((2000, 3)), random.standard_normal((3000, 3)) + np.array([0.35, 0.35, 0])
    y, y_target = (0.5 * (rows[:, 0] + rows[:, 1]) + random.logistic(size=len(rows)) > 0.3 for rows in (X, X_target))
    model = AutoAdapt(curved=False, trees=False).fit(X, y, X_target)
    assert error(model, X_target, y_target) < error(model.baseline_, X_target, y_target) + 0.02


@pytest.mark.slow
def test_other_shares_of_separate_classes_leave_the_boundary_in_its_gap():
    (X, y), (X_target, y_target) = blobs([0.5, 0.5], 0, apart=2.5), blobs([0.93, 0.07], 1, apart=2.5)
    model = AutoAdapt().fit(np.exp(X / 2), y, np.exp(X_target / 2))
    assert error(model, np.exp(X_target / 2), y_target) < 0.02


def test_a_gap_between_discrete_values_is_no_gap_between_classes():
    random = np.random.default_rng(0)
    X, X_target = (1.0 * (random.random((1000, 2)) < share) for share in (0.5, 0.8))
    y = (X[:, 0] > 0) ^ (random.random(1000) < 0.2)
    assert "self_training" not in AutoAdapt().fit(X, y, X_target).vote_.weights


@pytest.mark.parametrize("learner", [DALC(), PBDA(A=100)])
def test_a_bare_learner_says_when_it_collapses(learner):
    X, X_target = np.random.default_rng(0).standard_normal((2, 300, 5))
    with pytest.warns(AdaptationWarning, match="target in the class"):
        learner.fit(X, X[:, 0] > 0, X_target + np.array([4, 3, 3, 0, 0]))


def test_a_rare_class_in_text_keeps_its_ranking():
    def sample(domain, seed):
        X, y = topical(domain, seed, n=600)
        kept = np.flatnonzero((y == 0) | (np.arange(600) < 40))
        return X[kept], y[kept]

    (X, y), (X_target, y_target) = sample(0, 0), sample(1, 1)
    models = AutoAdapt().fit(X, y, X_target), LogisticRegression().fit(X, y)
    adapted, plain = (roc_auc_score(y_target, each.decision_function(X_target)) for each in models)
    assert adapted > plain - 0.01


def test_a_telling_number_beside_a_text_does_not_stop_self_training():
    (X, y), (X_target, y_target) = topical(0, 0), topical(1, 1)
    X, X_target = (
        sparse.hstack([rows, np.random.default_rng(0).normal(0.6 * labels)[:, None]], format="csr")
        for rows, labels in ((X, y), (X_target, y_target))
    )
    model = AutoAdapt().fit(X, y, X_target)
    assert error(model, X_target, y_target) < error(model.baseline_, X_target, y_target) - 0.04


@pytest.mark.slow
def test_pixels_on_another_scale_are_recognised():
    X, y = load_digits(return_X_y=True)
    X, y, X_target, y_target = X[0:1200:2], y[0:1200:2], 0.3 * X[1:1200:2], y[1:1200:2]
    model = AutoAdapt(curved=False).fit(X, y, X_target)
    on_unit_rows = LogisticRegression(C=100, max_iter=1000).fit(normalize(X), y)
    assert error(model, X_target, y_target) < error(on_unit_rows, normalize(X_target), y_target) + 0.02
    assert error(model.baseline_, X_target, y_target) > error(model, X_target, y_target) + 0.05


def test_stated_shares_move_the_probabilities_of_a_vote_with_trees():
    (X, y), (X_target, y_target) = blobs([0.5, 0.5], 0), blobs([0.8, 0.2], 1)
    model = AutoAdapt([0.8, 0.2], curved=False).fit(X, y, X_target + 0.3)
    assert model.vote_.weights["boosting"] > 0
    assert model.predict_proba(X_target + 0.3)[:, 1].mean() == pytest.approx(0.2, abs=0.02)
    assert error(model, X_target + 0.3, y_target) < error(model.baseline_, X_target + 0.3, y_target) - 0.05


def test_target_labels_move_the_probabilities():
    (X, y), (X_target, y_target) = blobs([0.5, 0.5], 0), blobs([0.8, 0.2], 1)
    X_target += [2, 0, 0, 0, 0]
    model = AutoAdapt(curved=False).fit(X, y, X_target[100:], labelled_target=(X_target[:100], y_target[:100]))
    assert model.predict_proba(X_target)[:, 1].mean() == pytest.approx(y_target[:100].mean(), abs=0.04)


def test_class_weights_multiply_the_odds():
    (X, y), (X_target, y_target) = blobs([0.9, 0.1], 0, apart=0.6), blobs([0.9, 0.1], 1, apart=0.6)
    plain, costly, balanced = (
        AutoAdapt(class_weight=each, curved=False, trees=False).fit(X, y, X_target)
        for each in (None, {1: 5}, "balanced")
    )
    np.testing.assert_allclose(costly.decision_function(X_target), plain.decision_function(X_target) + np.log(5))
    before, after = (balanced_accuracy_score(y_target, each.predict(X_target)) for each in (plain, balanced))
    assert after > before + 0.05
