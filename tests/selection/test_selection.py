import numpy as np
import pandas as pd
import pytest
from doubles import Moody
from samples import shifted
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from pacda import DALC, PBDA, PBGD3, BoundSearch, ReverseSearchCV
from pacda.core.protocols import learner_of
from pacda.selection.validation import Search, make_folds

X, y, X_TARGET, _ = shifted()
GRID = {"B": [0.1, 10], "C": [0.01, 1]}


def risks(estimator, grid, *data, **options):
    search = ReverseSearchCV(estimator, grid, **options).fit(*(data or (X, y, X_TARGET)))
    return search.cv_results_["reverse_risk"]


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (DALC(), GRID),
        (PBDA(kernel="rbf", max_iter=10), {"gamma": [0.1, 1], "omega": [1, 30]}),
        (LogisticRegression(), {"C": [0.1, 100]}),
    ],
)
def test_reverse_risk_follows_the_papers_three_steps(estimator, grid):
    def fit(cell, rows, labels, unlabelled):
        model = clone(estimator).set_params(**cell)
        return model.fit(rows, labels, *([] if isinstance(model, LogisticRegression) else [unlabelled]))

    search = ReverseSearchCV(estimator, grid, cv=3, random_state=4).fit(X, y, X_target=X_TARGET)
    expected = np.zeros(len(search.cv_results_["params"]))
    for k, cell in enumerate(search.cv_results_["params"]):
        for kept, held_out, target, *_ in make_folds(y, 45, 3, 4):
            forward = fit(cell, X[kept], y[kept], X_TARGET[target])
            reverse = fit(cell, X_TARGET[target], forward.predict(X_TARGET[target]), X[kept])
            expected[k] += (1 - reverse.score(X[held_out], y[held_out])) / 3
    np.testing.assert_allclose(search.cv_results_["reverse_risk"], expected)
    assert search.best_index_ == np.argmin(expected.round(9))
    refitted = fit(search.best_params_, X, y, X_TARGET)
    np.testing.assert_array_equal(search.decision_function(X), refitted.decision_function(X))


@pytest.mark.parametrize(("select", "target"), [("cv", X_TARGET), ("reverse_cv", None)])
def test_cross_validation_matches_scikit_learn(select, target):
    grid = {"omega": [0.01, 1, 1e4]}
    ours = ReverseSearchCV(PBGD3(), grid, select=select).fit(X, y, target)
    theirs = GridSearchCV(PBGD3(), grid, cv=StratifiedKFold(5, shuffle=True, random_state=0)).fit(X, y)
    np.testing.assert_allclose(ours.cv_results_["cv_risk"], 1 - theirs.cv_results_["mean_test_score"])


def test_folds_of_a_sorted_source_are_stratified_and_shuffled_from_the_seed():
    labels = np.repeat([0, 1], [40, 20])
    folds = make_folds(labels, 25, 5, 0)
    assert all(np.bincount(labels[fold.held_out]).tolist() == [8, 4] for fold in folds)
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(60))
    assert np.bincount(np.concatenate([fold.target for fold in folds])).tolist() == [4] * 25
    assert folds[0].held_out[:8].tolist() != list(range(8))
    assert folds[0].held_out.tolist() == make_folds(labels, 25, 5, 0)[0].held_out.tolist()
    assert folds[0].held_out.tolist() != make_folds(labels, 25, 5, 1)[0].held_out.tolist()


@pytest.mark.parametrize(
    ("estimator", "grid", "cause"),
    [
        (Moody(), {"mood": ["raises", "fine"]}, "out of sorts"),
        (Moody(), {"mood": ["nan", "fine"]}, "NaN"),
        (DALC(), {"B": [-1, 1]}, "B must be"),
        (PBGD3(), {"omega": [1e308, 1]}, "overflowed"),
    ],
)
def test_a_failed_cell_is_recorded_and_never_wins(estimator, grid, cause):
    with pytest.warns(UserWarning, match="1 of 2 cells failed"):
        search = ReverseSearchCV(estimator, grid).fit(X, y, X_TARGET)
    assert search.best_index_ == 1
    assert np.isnan(search.cv_results_["reverse_risk"][0])
    assert cause in search.cv_results_["failure"][0]
    with pytest.raises(ValueError, match=f"every cell of the grid failed.*{cause}"):
        risks(estimator, {name: values[:1] for name, values in grid.items()})


@pytest.mark.filterwarnings("ignore:.*target in the class")
def test_a_collapsed_cell_gets_the_worst_risk():
    collapsed, fine = risks(Moody(), {"mood": ["collapses", "fine"]})
    assert (collapsed, fine < 0.3) == (1, True)
    with pytest.warns(UserWarning, match="no cell kept more than one class"):
        assert risks(DALC(), GRID, X, y, X_TARGET + 50).tolist() == [1] * 4


def test_one_collapsed_fold_is_enough_and_ties_go_to_the_first_cell():
    folds = np.array([[0, 0, 1], [0.1, 0.2, 0.3], [0.3, 0.2, 0.1]])
    search = Search(folds, folds == 1, folds, folds, np.full((3, 3), ""))
    assert search.risks.tolist() == [1, 0.2, 0.2]
    assert search.best() == 1


@pytest.mark.slow
def test_results_do_not_depend_on_workers_or_on_how_the_target_is_given():
    expected = risks(DALC(), GRID)
    np.testing.assert_array_equal(risks(DALC(), GRID, n_jobs=2), expected)
    stacked = pd.DataFrame(np.r_[X, X_TARGET]), np.r_[y, np.zeros(45)], None, np.r_[np.ones(60), -np.ones(45)]
    np.testing.assert_array_equal(risks(DALC(), GRID, *stacked), expected)
    words = np.where(y > 0, "yes", "no")
    np.testing.assert_array_equal(risks(DALC(), GRID, X.tolist(), words, X_TARGET.tolist()), expected)


def test_a_pipeline_gets_the_target_through_sample_domain():
    pipeline = make_pipeline(FunctionTransformer(np.tanh), DALC())
    through = risks(pipeline, {f"dalc__{name}": values for name, values in GRID.items()})
    np.testing.assert_array_equal(through, risks(DALC(), GRID, np.tanh(X), y, np.tanh(X_TARGET)))


def test_a_supervised_step_sees_only_the_source():
    noise = np.random.default_rng(0).standard_normal((105, 1)) + np.repeat([0, 9], [60, 45])[:, None]
    pipeline = make_pipeline(SelectKBest(k=5), StandardScaler(), DALC())
    search = ReverseSearchCV(pipeline, {"dalc__B": [10]}).fit(np.c_[X, noise[:60]], y, np.c_[X_TARGET, noise[60:]])
    selector, scaler, _ = search.best_estimator_
    assert selector.get_support().tolist() == [True] * 5 + [False]
    np.testing.assert_allclose(scaler.mean_, np.r_[X, X_TARGET].mean(axis=0))


def test_a_subclass_with_its_own_fit_is_not_batched_past_it():
    class Refuses(DALC):
        def fit(self, X, y, X_target=None):
            raise RuntimeError("my own fit")

    with pytest.raises(ValueError, match="my own fit"):
        risks(Refuses(), GRID)


@pytest.mark.parametrize(
    ("grid", "cv", "message"),
    [({"gama": [1]}, 5, "did you mean 'gamma'"), (GRID, 1, "cv must be"), (GRID, 31, "one has 30")],
)
def test_mistakes_are_named(grid, cv, message):
    with pytest.raises(ValueError, match=message):
        risks(DALC(), grid, cv=cv)


def test_one_function_finds_the_learner_of_any_search():
    learner, grid = PBGD3(), {"omega": [1]}
    searches = ReverseSearchCV(learner, grid), GridSearchCV(learner, grid), BoundSearch(learner, prior_share=0)
    assert all(learner_of(each) is learner for each in (learner, *searches))
    *refitting, by_bound = (each.fit(X, y) for each in searches)
    assert all(learner_of(each) is each.best_estimator_ for each in refitting)
    assert all(learner_of(each) is each for each in (by_bound, BaggingClassifier(learner)))
