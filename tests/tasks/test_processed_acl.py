from pathlib import Path

import numpy as np
import pytest
from samples import records

from pacda.core.errors import UserError
from pacda.tasks.amazon_text import ProcessedACL
from pacda.tasks.store import Store
from pacda.tasks.task import DataLocations

FILES = {
    "books/negative": "bad:6 rare:9 #label#:negative",
    "books/positive": "good:7 a_<num>:10 #label#:positive",
    "dvd/negative": "bad:4 #label#:negative",
    "dvd/positive": "good:3 bad:1 #label#:positive\n",
}


def load(files, **settings):
    for name, text in files.items():
        path = Path(f"data/processed_acl/{name}.review")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return ProcessedACL(name="processed_acl", **settings).load("books->dvd", 0, DataLocations(Store(), Path()))


def test_terms_need_ten_occurrences_in_the_training_samples_and_get_tf_idf():
    task = load({**FILES, "dvd/unlabeled": "rare:50 good:2 bad:3 new:99 #label#:positive"})
    weighted = np.array([0, 3 * (1 + np.log(5 / 4)), 2 * (1 + np.log(5 / 3))])  # a_<num>, bad, good
    np.testing.assert_allclose(task.evaluation.X.toarray(), [weighted / np.linalg.norm(weighted)])
    assert (task.scored_on, task.evaluation.y.tolist()) == ("test", [1])


def test_the_targets_order_does_not_give_its_labels_away():
    task = load(FILES)
    swapped = load({**FILES, "dvd/negative": FILES["dvd/positive"], "dvd/positive": FILES["dvd/negative"]})
    assert (task.scored_on, task.inputs_with("source").digest) == ("target", swapped.inputs_with("source").digest)


@pytest.mark.parametrize(
    ("text", "message"),
    [("\nbad:1", "line 2: expected #label#"), ("bad #label#:negative", "not 'bad'"), ("", "no reviews")],
)
def test_a_bad_line_is_named(text, message):
    with pytest.raises(UserError, match=message):
        load({**FILES, "dvd/negative": text})


def test_only_features_that_depend_on_no_other_row_can_be_certified(pacda):
    task = load(FILES, min_count=1, weighting="binary")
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
