"""AutoAdapt's trees and other members, and how far it leaves the source-only model."""

from dataclasses import replace

import numpy as np
import pytest
from samples import blobs, topical
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from pacda import DALC, PBDA, AdaptationWarning, AutoAdapt, load, save
from pacda.auto.trees import LEAST_PROBABILITY, Trees, ensembles, tree_rows
from pacda.core.errors import UserError
from pacda.core.problem import Problem
from pacda.shift.calibration import offsets_for_shares
from pacda.shift.shares import shrunk


def error(model, X, y):
    return np.mean(model.predict(X) != y)


def steps(seed, n=800, low=0):
    """A class that is set by thresholds, which no line follows."""
    X = np.random.default_rng(seed).uniform(low, low + 1, (n, 4))
    return X, (np.abs(X[:, 0] - low - 0.5) > 0.25) ^ (X[:, 1] > low + 0.8)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", ["boosting", "forest"])
def test_stored_trees_predict_as_scikit_learns_do(kind, n_classes):
    (X, y), (new, _) = (blobs([1 / n_classes] * n_classes, seed, n=300) for seed in (0, 1))
    columns = np.array([0, 2, 3])
    fitted = ensembles(300, n_classes, 0)[kind].fit(tree_rows(X, columns), y)
    rows = np.r_[X, new]
    logits = Trees.of([fitted, fitted], columns).logits(sparse.csr_array(rows))
    found = np.exp(logits) - LEAST_PROBABILITY if kind == "forest" else softmax(logits, axis=1)
    np.testing.assert_allclose(found, fitted.predict_proba(tree_rows(rows, columns)), atol=1e-6)


@pytest.mark.parametrize(("name", "factor"), [("children", 0), ("children", 10**5), ("features", 9), ("roots", -1)])
def test_trees_that_would_loop_or_read_out_of_bounds_are_refused(name, factor):
    X, y = blobs([0.5, 0.5], 0, n=100)
    trees = Trees.of([ensembles(100, 2, 0)["forest"].fit(X, y)], np.arange(5))
    with pytest.raises(ValueError, match="do not fit together"):
        replace(trees, **{name: getattr(trees, name) * factor})


def test_trees_learn_what_no_line_can_and_are_saved():
    (X, y), (X_target, y_target) = steps(0), steps(1)
    model = AutoAdapt(curved=False).fit(X, y, X_target)
    assert error(model, X_target, y_target) < 0.05
    assert error(model.baseline_, X_target, y_target) > 0.3
    save(model, "m")
    np.testing.assert_array_equal(load("m").predict_proba(X_target), model.predict_proba(X_target))


def test_trees_lose_their_vote_beyond_the_sources_range():
    weights = [AutoAdapt(curved=False).fit(*steps(0, 300), steps(1, 300, low)[0]).vote_.weights for low in (0, 0.4, 2)]
    inside, partly, outside = (each["boosting"] + each["forest"] for each in weights)
    assert inside > partly > outside == 0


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


def test_small_tables_with_a_slight_shift_come_to_no_harm():
    losses = []
    for random in map(np.random.default_rng, range(4)):
        mixing, w = random.standard_normal((6, 6)), random.standard_normal(6) / 2
        X, X_target = random.standard_normal((200, 6)) @ mixing, (random.standard_normal((1000, 6)) + 0.2) @ mixing
        y, y_target = (rows @ w + random.logistic(size=len(rows)) > 0 for rows in (X, X_target))
        models = AutoAdapt(curved=False).fit(X, y, X_target), LogisticRegression().fit(X, y)
        losses.append(np.subtract(*(error(each, X_target, y_target) for each in models)))
    assert max(losses) < 0.02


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


@pytest.mark.parametrize("apart", [0.1, 0.5, 3])
def test_estimated_shares_count_by_the_variance_that_the_classifier_explains(apart):
    X, y = blobs([0.5, 0.5], 0, n=20_000, apart=apart)
    chances = expit(apart * (X.sum(axis=1) - 2.5 * apart))
    found = shrunk(Problem.of(X, y), np.log(np.c_[1 - chances, chances] + 1e-300), np.array([0.1, 0.9]))
    explained = np.corrcoef(chances, y)[0, 1] ** 2
    assert found[1] == pytest.approx(0.5 + 0.4 / (1 + (1 / explained - 1) ** 2 / 2), abs=0.01)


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


def test_offsets_reach_the_shares_from_far_away():
    logits, shares = np.random.default_rng(0).normal([30, 0, -5], 2, (100_000, 3)), np.array([0.1, 0.3, 0.6])
    np.testing.assert_allclose(softmax(logits + offsets_for_shares(logits, shares), axis=1).mean(0), shares, atol=1e-3)


def test_class_weights_multiply_the_odds():
    (X, y), (X_target, y_target) = blobs([0.9, 0.1], 0, apart=0.6), blobs([0.9, 0.1], 1, apart=0.6)
    plain, costly, balanced = (
        AutoAdapt(class_weight=each, curved=False).fit(X, y, X_target) for each in (None, {1: 5}, "balanced")
    )
    np.testing.assert_allclose(costly.decision_function(X_target), plain.decision_function(X_target) + np.log(5))
    before, after = (balanced_accuracy_score(y_target, each.predict(X_target)) for each in (plain, balanced))
    assert after > before + 0.05
