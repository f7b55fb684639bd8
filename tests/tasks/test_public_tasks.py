"""The tasks on public data sets, with small stand-ins for their files."""

from pathlib import Path

import numpy as np
import pytest
from samples import blobs, records, write_svmlight

from pacda.core.errors import UserError
from pacda.tasks.amazon_text import ProcessedACL
from pacda.tasks.public import Amazon5k
from pacda.tasks.registry import task_family
from pacda.tasks.store import Store
from pacda.tasks.task import DataLocations

DOMAINS = ("books", "dvd", "electronics", "kitchen")


@pytest.fixture
def load():
    """Stand-ins for the reviews, in which a row's class is its last feature."""
    for seed, stem in enumerate(f"{domain}_{part}" for domain in DOMAINS for part in ("train", "test")):
        X, y = blobs([0.5, 0.5], seed, n=100 if "train" in stem else 150)
        write_svmlight(f"data/amazon5k/{stem}.svmlight", np.c_[np.abs(X), y], y)

    def loaded(**settings):
        family = task_family({"name": "amazon5k", **settings})
        return family.task(family.rows()[0], 0, DataLocations(Store(None), Path()))

    return loaded


def classes_of(X):
    return X.toarray()[:, -1] > 0


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_the_target_and_the_test_set_are_both_resampled(load, share):
    task = load(pairs="books->dvd", target_share=share)
    assert (task.scored_on, len(task.source.y)) == ("test", 100)
    assert [classes_of(task.target).mean(), task.evaluation.y.mean()] == pytest.approx([share, share], abs=0.01)
    np.testing.assert_array_equal(classes_of(task.evaluation.X), task.evaluation.y)


def test_one_domain_is_cut_into_halves(load):
    task = load(pairs="dvd->dvd")
    assert len(np.unique(np.r_[task.source.X.toarray(), task.target.toarray()], axis=0)) == 100
    np.testing.assert_array_equal(classes_of(task.target), task.evaluation.y)


def test_the_test_set_can_be_left_unread(load):
    task = load(pairs="books->dvd", scored_on="target")
    assert (task.scored_on, len(task.evaluation.y), "test" in task.checksums) == ("target", 100, False)


def test_the_other_domains_are_the_sources(load):
    assert np.bincount(load(pairs="rest").problem.domains[:300]).tolist() == [100, 100, 100]


def test_handed_out_labels_are_never_scored_and_reach_only_who_asks(load):
    task = load(pairs="books->dvd", target_labels=20)
    assert len(np.unique(np.r_[task.problem.X[100:].toarray(), task.evaluation.X.toarray()], axis=0)) == 150
    assert [len(task.inputs_with(labels).problem.y) for labels in ("source", "both", "target")] == [100, 120, 20]


def test_a_suite_runs_with_target_labels(pacda, table, load):
    Path("c.yaml").write_text(
        "task: {name: suite, target_labels: 20,\n"
        "  tasks: [gaussians, {name: amazon5k, pairs: rest->dvd, target_share: 0.8}]}\n"
        "algorithms: [{name: AutoAdapt, labels: both}, {name: PBGD3, labels: both, grid: {omega: [1, 10]}}]\n"
    )
    pacda("run", "c.yaml")
    found = table()["c"]
    assert list(found["errors"]) == ["gaussians gaussians", "amazon5k rest->dvd 80:20"]
    assert any("given some target labels" in note for note in found["notes"])
    notes = [
        " ".join(record["notes"]) for record in records("results/c").values() if record["algorithm"] == "AutoAdapt"
    ]
    assert ["20 target labels" in text for text in notes] == [True, True]
    assert sorted("Weighted the sources" in text for text in notes) == [False, True]
    assert "hands out no target labels" in pacda("run", "c.yaml", "--set=task.target_labels=0", status=2).stderr


def test_amazon5k_fits_its_tf_idf_on_the_training_samples_alone():
    for name, counts in (("books_train", [[1, 1], [1, 0]]), ("dvd_train", [[2, 0]]), ("dvd_test", [[0, 5], [3, 4]])):
        write_svmlight(f"data/amazon5k/{name}.svmlight", np.array(counts), [1, -1][: len(counts)], base=0)
    task = Amazon5k(name="amazon5k").load("books->dvd", 0, DataLocations(Store(), Path()))
    weighted = np.array([3, 4 * (1 + np.log(4 / 2))])
    np.testing.assert_allclose(task.evaluation.X.toarray()[1], weighted / np.linalg.norm(weighted))


FILES = {
    "books/negative": "bad:6 rare:9 #label#:negative",
    "books/positive": "good:7 a_<num>:10 #label#:positive",
    "dvd/negative": "bad:4 #label#:negative",
    "dvd/positive": "good:3 bad:1 #label#:positive\n",
}


def load_counts(files, **settings):
    for name, text in files.items():
        path = Path(f"data/processed_acl/{name}.review")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return ProcessedACL(name="processed_acl", **settings).load("books->dvd", 0, DataLocations(Store(), Path()))


def test_terms_need_ten_occurrences_in_the_training_samples_and_get_tf_idf():
    task = load_counts({**FILES, "dvd/unlabeled": "rare:50 good:2 bad:3 new:99 #label#:positive"})
    weighted = np.array([0, 3 * (1 + np.log(5 / 4)), 2 * (1 + np.log(5 / 3))])  # a_<num>, bad, good
    np.testing.assert_allclose(task.evaluation.X.toarray(), [weighted / np.linalg.norm(weighted)])
    assert (task.scored_on, task.evaluation.y.tolist()) == ("test", [1])


def test_the_targets_order_does_not_give_its_labels_away():
    task = load_counts(FILES)
    swapped = load_counts({**FILES, "dvd/negative": FILES["dvd/positive"], "dvd/positive": FILES["dvd/negative"]})
    assert (task.scored_on, task.inputs_with("source").digest) == ("target", swapped.inputs_with("source").digest)


@pytest.mark.parametrize(
    ("text", "message"),
    [("\nbad:1", "line 2: expected #label#"), ("bad #label#:negative", "not 'bad'"), ("", "no reviews")],
)
def test_a_bad_line_is_named(text, message):
    with pytest.raises(UserError, match=message):
        load_counts({**FILES, "dvd/negative": text})


def test_only_features_that_depend_on_no_other_row_can_be_certified(pacda):
    task = load_counts(FILES, min_count=1, weighting="binary")
    assert (task.source.X.data.tolist(), task.fitted_features) == ([1] * 4, None)
    for name, guarantee in (("task.min_count=1", True), ("task.min_count=2", False)):
        pacda(
            "run",
            "bounds",
            "--set=task.pairs=books->dvd",
            f"--set={name}",
            "--set=algorithms={name: DALC, select: none}",
        )
        [record] = records("results/bounds").values()
        assert record["certificate"]["bounds"]["source_gibbs_risk"]["guarantee"] == guarantee
