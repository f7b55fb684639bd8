"""AutoAdapt on vectors in which the classes are clusters, as an image encoder's are."""

import numpy as np
import pandas as pd
import pytest

import pacda
from pacda import AutoAdapt
from pacda.auto.embeddings import _lean_and_offset
from pacda.core.problem import FeatureInfo, Kind, Problem

WIDTH, EVEN = 128, [50] * 5
CENTRES, TURNS = np.random.default_rng(0).standard_normal((2, 5, WIDTH))


def source(counts=(30,) * 5):
    y = np.repeat(np.arange(len(counts)), counts)
    return CENTRES[y] + np.random.default_rng(1).standard_normal((len(y), WIDTH)), y


def target(counts=EVEN, seed=2):
    """The clusters have turned away from the source's, and all have moved towards the first class."""
    y = np.repeat(np.arange(len(counts)), counts)
    centres = 0.25 * CENTRES + 0.7 * TURNS + 0.13 * np.sign(CENTRES[0])
    return centres[y] + np.random.default_rng(seed).standard_normal((len(y), WIDTH)), y


def error(model, X, y):
    return np.mean(model.predict(X) != y)


def used_neighbours(model):
    return any("near rows shared their labels" in note for note in model.notes_)


@pytest.mark.parametrize("counts", [EVEN, [10, 100, 10, 100, 100], [0, 60, 60, 60, 60]], ids=["even", "rare", "absent"])
def test_clusters_are_followed_at_any_class_shares_and_new_rows_gain_too(counts):
    model, new = AutoAdapt(curved=False).fit(*source(), target(counts)[0]), target(counts, seed=3)
    assert used_neighbours(model)
    assert error(model, *new) < 0.04 < 0.1 < error(model.baseline_, *new)


@pytest.mark.filterwarnings("ignore:Nothing seems to transfer")
@pytest.mark.parametrize("counts", [[0, 150], [0, 140, 15]])
def test_a_target_with_few_classes_is_not_split_among_all(counts):
    X, y = target(counts)
    model = AutoAdapt(curved=False).fit(*source(), X)
    assert error(model, X, y) <= error(model.baseline_, X, y)


def test_an_offset_is_told_from_a_target_with_one_class():
    y = np.resize([0, 1], 100)
    logits = 5 * np.eye(2)[y] - 2.5 + np.random.default_rng(0).normal(0, 0.5, (100, 2))
    for moved, expected in (logits, (0, 0)), (logits[y == 0], (1, 0)), (logits + np.array([4, -4]), (0, 1)):
        problem = Problem.of(logits, y, moved)
        assert _lean_and_offset(problem, problem.rows) == expected


def test_vectors_in_a_table_are_recognised_and_the_model_can_be_saved():
    (X, y), (X_target, y_target) = source(), target()
    table, target_table = (pd.DataFrame(rows).add_prefix("e") for rows in (X, X_target))
    pacda.save(pacda.fit(table.assign(label=y), target_table, label="label"), "m")
    model = pacda.load("m")
    assert used_neighbours(model.estimator)
    assert error(model, target_table, y_target) < 0.04


def test_target_labels_and_several_sources_are_taken():
    (X, y), (X_target, y_target) = source(), target()
    known = X_target[::10], y_target[::10]
    model = AutoAdapt(curved=False).fit(X, y, X_target, sample_domain=np.arange(len(y)) % 2, labelled_target=known)
    assert used_neighbours(model)
    assert error(model, *target(seed=3)) < 0.04


@pytest.mark.parametrize(("n_terms", "is_used"), [(0, True), (2, False)])
def test_an_embedding_beside_words_is_left_to_self_training(n_terms, is_used):
    X, y = source()
    kinds = np.repeat([Kind.EMBEDDING, Kind.TERM], [WIDTH, n_terms])
    X, X_target = (np.c_[rows, rows[:, :n_terms] > 0] for rows in (X, target()[0]))
    info = FeatureInfo([f"x{k}" for k in range(len(kinds))], kinds)
    assert used_neighbours(AutoAdapt(curved=False).fit(X, y, X_target, feature_info=info)) == is_used


def test_many_columns_that_span_few_directions_are_no_embedding():
    mixing = np.random.default_rng(0).standard_normal((4, WIDTH))
    (X, y), (X_target, _) = source(), target()
    model = AutoAdapt(curved=False, cautious=False).fit(X[:, :4] @ mixing, y, X_target[:, :4] @ mixing)
    assert not used_neighbours(model)


@pytest.mark.parametrize(("share", "offset"), [(0.2, 0), (0.85, 0), (0.5, 1.2)])
def test_embeddings_without_clusters_stand_other_class_shares_and_an_offset(share, offset):
    """As with reviews, the class is spread thinly over all columns, and each column moves with the domain."""
    random = np.random.default_rng(0)
    direction, move = np.sign(CENTRES[0]) / np.sqrt(WIDTH), 0.5 * TURNS[0]
    move += (offset - move @ direction) * direction

    def draw(share, move):
        y = (np.arange(1500) < 1500 * share).astype(int)
        return 1.8 * np.outer(2 * y - 1, direction) + move + random.standard_normal((len(y), WIDTH)), y

    X_target, y_target = draw(share, move)
    model = AutoAdapt(curved=False).fit(*draw(0.5, 0), X_target)
    assert model.target_shares_[1] == pytest.approx(share, abs=0.04)
    assert error(model, X_target, y_target) < 0.055  # Bayes's rule has 0.036 at even shares
