"""`pacda.fit` from Python, and its model among scikit-learn's tools."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import blobs
from sklearn.inspection import permutation_importance
from sklearn.metrics import balanced_accuracy_score, recall_score
from sklearn.model_selection import FixedThresholdClassifier
from tables import QUICK, fit, orders, said

import pacda as library
from pacda import DALC, SVM, AdaptationWarning, AutoAdapt

SOURCE, LATER = orders(200, 0), orders(150, 1)
TARGET = LATER.drop(columns="label")


@pytest.fixture(scope="module")
def model():
    return fit(SOURCE, TARGET, text="note")


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.table, lambda frame: frame.convert_dtypes(dtype_backend="pyarrow")]
)
def test_every_library_gives_one_model(model, convert):
    with warnings.catch_warnings(action="ignore", category=AdaptationWarning):
        other = library.fit(convert(SOURCE), convert(TARGET), text="note")
    reordered = convert(TARGET[TARGET.columns[::-1]])
    np.testing.assert_allclose(other.predict_proba(reordered), model.predict_proba(TARGET), atol=1e-6)


@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_excel, pd.DataFrame.to_parquet])
def test_the_command_gives_the_same_probabilities(pacda, model, write):
    write(SOURCE, "s.xlsx", index=False)  # the content decides the format
    write(TARGET, "t.xlsx", index=False)
    pacda("fit", "s.xlsx", "t.xlsx", "--text=note", "-o", "m")
    pacda("predict", "m", "t.xlsx", "--probabilities", "-o", "p")
    found = pd.read_csv("p")[["probability_no", "probability_yes"]]
    np.testing.assert_allclose(found, model.predict_proba(TARGET), atol=1e-5)


def test_it_scores_names_and_survives_saving(model):
    assert model.score(LATER) == model.score(TARGET, LATER.label) == np.mean(model.predict(TARGET) == LATER.label) > 0.8
    assert (list(model.feature_names_in_), model.n_features_in_) == (list(TARGET), 7)
    assert len(model.get_feature_names_out()) == model.transform(TARGET).shape[1]
    library.save(model, "m")
    for copy in (library.load("m"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(TARGET.to_dict("records")), model.predict_proba(TARGET))
        assert copy.notes_ == model.notes_


def test_scikit_learn_inspects_it_and_moves_its_threshold(model):
    found = permutation_importance(model, TARGET, LATER.label, scoring="roc_auc", n_repeats=1, random_state=0)
    assert set(TARGET.columns[np.argsort(found.importances_mean)[-3:]]) == {"amount", "day", "note"}
    eager = FixedThresholdClassifier(model, threshold=0.2).fit(TARGET, LATER.label)
    np.testing.assert_array_equal(eager.predict(TARGET) == "yes", model.predict_proba(TARGET)[:, 1] >= 0.2)


@pytest.mark.parametrize("labels", [[False, True], [3, 10], ["1", "2"], ["nein", "ja"]])
def test_labels_keep_their_type(labels):
    source = SOURCE.assign(label=np.array(labels)[(SOURCE.label == "yes") * 1])
    assert fit(source, TARGET, **QUICK).classes_.tolist() == sorted(labels)


def test_labels_are_a_column_and_not_an_argument():
    with pytest.raises(ValueError, match="by its name or its number, and not as a Series"):
        library.fit(TARGET, TARGET, label=LATER.label)


@pytest.mark.slow
def test_autoadapt_takes_strings_gaps_and_dates():
    source, target = (frame.drop(columns="note") for frame in (SOURCE, TARGET))
    with warnings.catch_warnings(action="ignore", category=AdaptationWarning):
        auto = AutoAdapt().fit(source.drop(columns="label"), source.label, pl.from_pandas(target))
    library.save(auto, "m")
    np.testing.assert_allclose(
        library.load("m").decision_function(target),
        fit(source, target).estimator.decision_function(auto.checked_rows(target)),
    )


@pytest.mark.parametrize("learner", [DALC, SVM])
@pytest.mark.parametrize(("column", "fault"), [("plan", "strings"), ("day", "dates"), ("amount", "missing values")])
def test_a_bare_learner_names_the_column(learner, column, fault):
    with pytest.raises(ValueError, match=rf"the column '{column}' \w+ {fault}.*pacda\.fit"):
        learner().fit(SOURCE[["gift", column]], SOURCE.label, TARGET[["gift", column]])


@pytest.mark.slow
def test_class_weight_trades_one_error_for_the_other():
    (X, y), (X_target, y_target) = (blobs([0.9, 0.1], seed, apart=0.6) for seed in (0, 1))
    with warnings.catch_warnings(action="ignore", category=AdaptationWarning):
        plain, weighted, balanced = (
            AutoAdapt(class_weight=weights).fit(X, y, X_target).predict(X_target)
            for weights in (None, {1: 9}, "balanced")
        )
    assert recall_score(y_target, weighted) > recall_score(y_target, plain) + 0.2
    assert balanced_accuracy_score(y_target, balanced) > balanced_accuracy_score(y_target, plain) + 0.05


@pytest.mark.slow
def test_shares_that_a_class_weight_moved_are_no_warning():
    model = fit(SOURCE, TARGET, params={"class_weight": {"yes": 100}})
    assert np.mean(model.predict(TARGET) == "yes") > np.mean(SOURCE.label == "yes") + 0.2
    assert "far from the source's" not in said(model)
