"""Tables of any library, labels of any type, and scikit-learn's and skada's conventions."""

import pickle
import warnings
from functools import cache
from importlib import import_module

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from samples import shifted, topical
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, OneHotEncoder, StandardScaler

from pacda import (
    CODA,
    DALC,
    DASVM,
    PBGD3,
    AdaptationWarning,
    AutoAdapt,
    DomainFeatures,
    ReverseSearchCV,
    estimate_beta,
    estimate_shares,
    load,
    save,
)

X, SIGNS, X_TARGET, TARGET_SIGNS = shifted()
y, y_target = (SIGNS > 0).astype(int), (TARGET_SIGNS > 0).astype(int)
SOURCE, TARGET = (pd.DataFrame(rows, columns=list("abcde")) for rows in (X, X_TARGET))
BOTH, DOMAINS = np.r_[X, X_TARGET], np.repeat([1, -2], [60, 45])
LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.table, pa.record_batch]


@pytest.fixture
def skada():
    with sklearn.config_context(enable_metadata_routing=True):  # which importing it would leave on for other tests
        yield import_module("skada")


def search(*steps, **options):
    return ReverseSearchCV(make_pipeline(*steps, DALC()), {"dalc__B": [1, 100]}, cv=3, **options)


ROUNDED = SOURCE.assign(a=SOURCE.a.round().astype(int))  # whole numbers, where the target has fractions


@cache
def scores_from_arrays():
    model = search(StandardScaler()).fit(ROUNDED.values, y, X_TARGET, labelled_target=(X_TARGET[:9], y_target[:9]))
    return model.decision_function(X_TARGET)


@pytest.mark.parametrize("other", LIBRARIES)
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_search_matches_tables_by_name(library, other):
    flipped = TARGET[list("edcba")]
    named = search(StandardScaler()).fit(
        library(ROUNDED), y, other(flipped), labelled_target=(other(flipped[:9]), y_target[:9])
    )
    np.testing.assert_allclose(named.decision_function(other(TARGET)), scores_from_arrays(), atol=1e-4)
    with pytest.raises(ValueError, match="feature names"):
        named.predict(other(flipped))


@pytest.mark.parametrize("library", LIBRARIES)
def test_other_columns_are_never_matched_by_position(library):
    source, flipped = library(SOURCE), library(TARGET[list("edcba")])
    assert estimate_beta(source, flipped) == pytest.approx(estimate_beta(X, X_TARGET))
    for learner in (DALC(), AutoAdapt(), DASVM()):
        with pytest.raises(ValueError, match="feature names"):
            learner.fit(source, y, flipped)
    with pytest.raises(ValueError, match=r"only one of them has \['e', 'z'\]"):
        search(StandardScaler()).fit(source, y, library(TARGET.rename(columns={"e": "z"})))


@pytest.mark.slow
@pytest.mark.parametrize("select", ["reverse_cv", "vote"])
def test_a_search_around_skada_does_not_depend_on_the_labels_type(skada, select):
    def fitted(labels):
        grid = {"coraladapter__reg": [0.1, 0.9]}
        return ReverseSearchCV(skada.CORAL(), grid, cv=3, select=select).fit(X, labels, X_TARGET)

    expected = fitted(y)
    for classes in map(np.array, [[False, True], [-1, 1], ["no", "yes"], [2, 4], np.array([0, 1], np.uint8)]):
        found = pickle.loads(pickle.dumps(fitted(classes[y])))
        np.testing.assert_array_equal(found.cv_results_["reverse_risk"], expected.cv_results_["reverse_risk"])
        for model in (found, found.best_estimator_):
            np.testing.assert_array_equal(model.predict(X_TARGET), classes[expected.predict(X_TARGET)])
            np.testing.assert_allclose(model.decision_function(X_TARGET), expected.decision_function(X_TARGET))
        assert found.classes_.tolist() == classes.tolist()


@pytest.mark.slow  # for importing skada
@pytest.mark.parametrize("learner", [PBGD3, DALC])
def test_skadas_weights_count_on_the_source_and_leave_the_target_whole(skada, learner):
    masked = np.r_[y, [-1] * 45]
    pipeline = skada.make_da_pipeline(skada.DensityReweightAdapter(), learner().set_fit_request(sample_weight=True))
    pipeline.fit(BOTH, masked, sample_domain=DOMAINS)
    weights = skada.DensityReweightAdapter().fit_transform(BOTH, masked, sample_domain=DOMAINS)[1]["sample_weight"]
    expected = learner().fit(X, y, X_TARGET, sample_weight=weights[:60])
    np.testing.assert_allclose(pipeline[-1].get_estimator().coef_, expected.coef_)


@pytest.mark.parametrize(
    ("step", "form"),
    [
        (StandardScaler(), np.asarray),
        (StandardScaler().set_output(transform="pandas"), lambda rows: pd.DataFrame(rows, columns=list("abcde"))),
        (StandardScaler(with_mean=False), sparse.csr_array),
        (MinMaxScaler(), np.asarray),
        (Normalizer(), sparse.csr_matrix),
    ],
)
@pytest.mark.filterwarnings("ignore:.*target in the class")
def test_a_target_that_a_pipeline_left_unscaled_is_warned_of(step, form):
    source, target = (form(rows * [1, 1, 1, 1, 40]) for rows in (X, X_TARGET))
    with pytest.warns(AdaptationWarning, match="X looks scaled, but X_target does not"):
        make_pipeline(step, DALC()).fit(source, y, dalc__X_target=target)
    make_pipeline("passthrough", DALC()).fit(source, y, dalc__X_target=target)

    with sklearn.config_context(enable_metadata_routing=True):
        learner = DALC().set_fit_request(X_target=True)
        make_pipeline(step, learner, transform_input=["X_target"]).fit(source, y, X_target=target)
    np.testing.assert_array_equal(learner.coef_, DALC().fit(step.transform(source), y, step.transform(target)).coef_)


@pytest.mark.filterwarnings("ignore:.*target in the class")
def test_a_shift_alone_is_not_taken_for_a_missing_scaler():
    DALC().fit(X, y, 10 * X_TARGET)
    DALC().fit(np.eye(20)[np.arange(60) % 20], y, np.ones((45, 20)))  # indicators, of which the target has more


def risks(model, *data):
    return model.fit(*data).cv_results_["cv_risk"]


@pytest.mark.slow
def test_importance_weights_come_after_a_pipelines_own_steps():
    source, target = (rows.assign(e=np.where(rows.e > 0, "up", "down")) for rows in (SOURCE, TARGET))
    encoder = make_column_transformer((OneHotEncoder(), ["e"]), remainder="passthrough").fit(source)
    expected = risks(search(select="importance"), encoder.transform(source), y, encoder.transform(target))
    np.testing.assert_allclose(risks(search(encoder, select="importance"), source, y, target), expected)
    assert not np.allclose(expected, risks(search(encoder, select="cv"), source, y, target))

    gaps = SOURCE.mask(SOURCE > 2), y, TARGET.mask(TARGET > 2)
    expected = risks(search(select="importance"), gaps[0].fillna(0), y, gaps[2].fillna(0))
    np.testing.assert_allclose(risks(search(SimpleImputer(strategy="constant"), select="importance"), *gaps), expected)
    trees = ReverseSearchCV(HistGradientBoostingClassifier(min_samples_leaf=3), {"max_iter": [5]}, select="importance")
    assert risks(trees, *gaps) < 0.4

    texts = [[f"{'good' if label else 'bad'} {noun}" for label in labels] for labels, noun in ((y, "book"), (y, "pan"))]
    assert risks(search(CountVectorizer(), select="importance"), texts[0], y, texts[1]).tolist() == [0, 0]


@pytest.mark.parametrize("cv", [KFold(3), ShuffleSplit(1, random_state=0), GroupKFold(4), list(KFold(2).split(X))])
def test_a_splitter_splits_the_source_as_in_scikit_learn(cv):
    grid, groups = {"omega": [0.01, 1e4]}, np.arange(105) // 5 if isinstance(cv, GroupKFold) else None
    ours = ReverseSearchCV(PBGD3(), grid, cv=cv, select="cv")
    ours.fit(BOTH, np.r_[y, y_target], sample_domain=DOMAINS, groups=groups)
    theirs = GridSearchCV(PBGD3(), grid, cv=cv).fit(X, y, groups=None if groups is None else groups[:60])
    np.testing.assert_allclose(ours.cv_results_["cv_risk"], 1 - theirs.cv_results_["mean_test_score"])
    save(ours, "m")
    np.testing.assert_array_equal(load("m").decision_function(X), ours.decision_function(X))


def test_a_splitter_serves_reverse_validation_too():
    found, expected = (
        ReverseSearchCV(DALC(), {"B": [1, 100]}, cv=cv).fit(X, y, X_TARGET).cv_results_["fold_risks"]
        for cv in (StratifiedKFold(3, shuffle=True, random_state=0), 3)
    )
    np.testing.assert_array_equal(found, expected)


def test_set_output_names_the_features_and_survives_a_file():
    features = DomainFeatures().set_output(transform="pandas").fit(SOURCE.assign(c=1))
    save(features, "m")
    expected = SOURCE.drop(columns="c").pipe(lambda rows: (rows - rows.mean()) / rows.std(ddof=0) / 2)
    pd.testing.assert_frame_equal(load("m").transform(SOURCE), expected)
    counts = DomainFeatures(n_topics=2).fit(rows := topical(0, 0, n=100)[0])
    names = counts.get_feature_names_out()
    assert (len(names), names[-3:].tolist()) == (counts.transform(rows).shape[1], ["x499", "topic0", "topic1"])


@pytest.mark.slow
def test_scikit_learns_output_setting_changes_no_result():
    def results():
        (words, labels), other = topical(0, 0, n=100), topical(1, 1, n=100)[0]
        return np.r_[
            AutoAdapt().fit(X, y, X_TARGET).decision_function(X),
            AutoAdapt().fit(words, labels, other).decision_function(other),
            estimate_shares(X, y, X_TARGET),
            estimate_beta(X, X_TARGET),
            risks(search(StandardScaler(), select="importance"), SOURCE, y, TARGET),
        ]

    with warnings.catch_warnings(action="ignore", category=AdaptationWarning):
        expected = results()
        with sklearn.config_context(transform_output="pandas"):
            np.testing.assert_allclose(results(), expected)


@pytest.mark.parametrize("labels", [y == 1, y, y * 1.0])
@pytest.mark.parametrize("model", [DALC(), AutoAdapt(), ReverseSearchCV(DALC(), {"B": [1]})])
def test_labels_of_object_type_are_their_values(model, labels):
    objects = pd.Series(labels, dtype=object)
    expected = model.fit(X, labels, X_TARGET).score(X, labels)
    assert model.fit(X, objects, X_TARGET).score(X, objects) == expected
    assert model.predict(X).dtype == labels.dtype
    with pytest.raises(ValueError, match="infinity"):
        model.fit(X, pd.Series([np.inf, *labels[1:]], dtype=object))


@pytest.mark.parametrize("learner", [DASVM(), CODA(max_iter=3)])
def test_a_target_in_one_class_is_warned_of_and_no_other(learner):
    outcomes = []
    for target in (X, X_TARGET + 50, *(shifted(seed=seed)[2] for seed in range(4))):
        with warnings.catch_warnings(record=True, action="always") as said:
            collapsed = len(set(learner.fit(X, y, target).predict(target))) == 1
        assert collapsed == any("whole target" in str(each.message) for each in said)
        outcomes.append(collapsed)
    assert set(outcomes) == {False, True}


def test_a_pandas_index_in_an_arrow_table_is_no_feature():
    model = DALC().fit(pa.table(SOURCE.sample(frac=1, random_state=0)), y)
    assert model.feature_names_in_.tolist() == list("abcde")
