"""The trees in AutoAdapt's vote, and their export from scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from samples import blobs
from scipy import sparse
from scipy.special import softmax
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

from pacda import AutoAdapt, load, save
from pacda.auto.thresholds import LEAST_PROBABILITY
from pacda.auto.trees import Trees, checked_trees, ensembles, tree_rows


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
    logits = checked_trees([fitted, fitted], columns, X).logits(sparse.csr_array(rows))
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
    assert model.score(X_target, y_target) > 0.95
    assert np.mean(model.baseline_.predict(X_target) != y_target) > 0.3
    save(model, "m")
    np.testing.assert_array_equal(load("m").predict_proba(X_target), model.predict_proba(X_target))


@pytest.fixture
def small_is_large(monkeypatch):
    for name in ("thresholds.ROWS_TO_CHOOSE", "thresholds.ROWS_A_FIT", "trees.ROWS_A_FIT", "trees.ROWS_A_TREE"):
        monkeypatch.setattr(f"pacda.auto.{name}", 500)


def test_a_large_sources_trees_keep_the_indicators_that_matter_only_together(small_is_large):
    random = np.random.default_rng(0)
    X = np.c_[random.normal(size=2400), random.random((2400, 30)) < 0.5]
    y = (X[:, 0] > 0.5) ^ (X[:, 7] == 1)
    model = AutoAdapt(curved=False).fit(X[:1800], y[:1800], X[1800:], sample_weight=random.uniform(1, 2, 1800))
    columns = model.vote_.members["forest"].columns
    assert {0, 7} <= set(columns)
    assert len(columns) < 20
    assert model.score(X[1800:], y[1800:]) > 0.97


def test_a_kernel_that_a_sample_chose_is_fitted_on_all_rows(small_is_large):
    X, y = steps(0, n=1800)
    model = AutoAdapt(trees=False).fit(X[:1200], y[:1200], X[1200:])
    assert model.landmarks_ is not None
    assert model.score(X[1200:], y[1200:]) > 0.85


def test_a_class_that_a_fold_lacks_is_still_learned_from_a_large_source(small_is_large):
    X, y = steps(0, n=1800)
    y = np.r_[2, 2, 2, y[3:]]
    assert AutoAdapt(curved=False).fit(X, y, groups=np.r_[0, 0, 1:1799]).predict_proba(X).shape == (1800, 3)


@pytest.mark.slow
def test_trees_lose_their_vote_beyond_the_sources_range():
    weights = [AutoAdapt(curved=False).fit(*steps(0, 300), steps(1, 300, low)[0]).vote_.weights for low in (0, 0.4, 2)]
    inside, partly, outside = (each["boosting"] + each["forest"] for each in weights)
    assert inside > partly > outside == 0


def rename_the_predictors(monkeypatch):
    """Boosting keeps its trees under another name, and predicts as before."""
    predict = HistGradientBoostingClassifier.predict_proba

    def predict_proba(self, X):
        self._predictors = self._trees
        found = predict(self, X)
        del self._predictors
        return found

    def fit(self, X, y, fit=HistGradientBoostingClassifier.fit):
        fit(self, X, y)
        self._trees = vars(self).pop("_predictors")
        return self

    monkeypatch.setattr(HistGradientBoostingClassifier, "fit", fit)
    monkeypatch.setattr(HistGradientBoostingClassifier, "predict_proba", predict_proba)


def shrink_the_leaves_when_predicting(monkeypatch):
    raw = HistGradientBoostingClassifier._raw_predict
    monkeypatch.setattr(HistGradientBoostingClassifier, "_raw_predict", lambda *given: 0.9 * raw(*given))


def compare_other_values(monkeypatch):
    predict = ExtraTreesClassifier.predict_proba
    monkeypatch.setattr(ExtraTreesClassifier, "predict_proba", lambda self, X: predict(self, X + 0.01))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (rename_the_predictors, "could not be read"),
        (shrink_the_leaves_when_predicting, "did not predict as scikit-learn"),
        (compare_other_values, "did not predict as scikit-learn"),
    ],
)
def test_a_change_inside_scikit_learn_only_costs_the_trees(monkeypatch, change, reason):
    (X, y), (X_target, _) = blobs([0.5, 0.5], 0, n=150), blobs([0.5, 0.5], 1, n=20)
    change(monkeypatch)
    model, without = (AutoAdapt(curved=False, trees=trees).fit(X, y, X_target) for trees in (True, False))
    assert model.notes_[0].startswith("Went on without trees")
    assert reason in model.notes_[0]
    np.testing.assert_array_equal(model.predict_proba(X_target), without.predict_proba(X_target))
