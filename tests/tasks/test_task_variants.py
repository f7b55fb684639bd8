from pathlib import Path

import numpy as np
import pytest
from samples import blobs, records, write_svmlight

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
