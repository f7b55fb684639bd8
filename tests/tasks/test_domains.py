"""The `domains` task, and the benchmarks that are made of it or of raw reviews."""

import hashlib
import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pacda import load_task
from pacda.core.errors import UserError
from pacda.experiment.boosting import CommonestColumns
from pacda.experiment.config import load_config
from pacda.experiment.planning import downloads_needed, make_trials
from pacda.io.readers import read_table
from pacda.tasks.store import DataFile, Dataset, Store, catalogue

REGIONS = ["Bern", "Lyon", "New York", "Oslo", "Rome"]
TASK = {"name": "domains", "file": "all.csv", "domain": "region", "label": "left", "drop": ["spend"]}


@pytest.fixture(autouse=True)
def frame():
    """Sorted by label. `x` rises with the row's position, so features can be traced to rows."""
    k = np.arange(200)
    frame = pd.DataFrame(
        {"x": k + 0.5, "code": k % 3, "region": np.resize(REGIONS, 200), "spend": k / 4, "left": "no"}
    ).assign(left=np.where(k < 120, "no", "yes"))
    frame.to_csv("all.csv", index=False)
    return frame


def x_of(task, rows):
    return rows[:, task.problem.feature_info.names.index("x")]


def labels_by_x(task):
    return task.evaluation.y[np.argsort(x_of(task, task.evaluation.X))].tolist()


def test_five_domains_give_twenty_rows_from_one_reading_beside_the_config(pacda, monkeypatch):
    Path("study").mkdir()
    Path("all.csv").rename("study/all.csv")
    Path("study/c.yaml").write_text(f"task: {TASK}\nalgorithm: sklearn.naive_bayes.GaussianNB")
    reads = []
    monkeypatch.setattr("pacda.tasks.task.read_table", lambda *given: reads.append(given) or read_table(*given))
    pacda("run", "study/c.yaml")
    plan = json.loads(Path("results/c/experiment.json").read_text())
    assert plan["rows"] == [f"{a}->{b}" for a, b in permutations(REGIONS, 2)]
    assert len(reads) == 1


def test_a_pair_has_its_own_rows_in_an_order_that_hides_the_labels(frame):
    task = load_task(TASK, "Lyon->New York", categorical="code")
    assert sorted(task.problem.feature_info.names) == ["code is 0", "code is 1", "code is 2", "x"]
    assert labels_by_x(task) == (frame[frame.region == "New York"].left == "yes").tolist()
    assert np.count_nonzero(np.diff(task.evaluation.y)) > 10
    assert len(task.problem.y) == 40


def test_the_targets_labels_do_not_change_what_a_worker_gets(frame):
    before = load_task(TASK, "Lyon->Oslo")
    frame.loc[frame.region == "Oslo", "left"] = np.resize(["yes", "no", "no"], 40)
    frame.to_csv("all.csv", index=False)
    after = load_task(TASK, "Lyon->Oslo")
    assert before.inputs_with("source").digest == after.inputs_with("source").digest
    assert labels_by_x(after) == np.resize([1, 0, 0], 40).tolist()


def test_groups_ranges_rest_and_names():
    domains = {"alps": ["bern", "Lyon"], "north": "Oslo", "south": {"values": "Rome", "rows": [51, 150]}}
    tasks = load_task(TASK, domains=domains, pairs=["rest → North", "alps->south"], row_names={"alps->south": "down"})
    sizes = {row: np.bincount(task.problem.domains + 1).tolist() for row, task in tasks.items()}
    assert sizes == {"rest->north": [40, 80, 20], "down": [20, 80]}


def test_the_positive_class_is_number_one(frame):
    oslo = frame[frame.region == "Oslo"]
    task = load_task(TASK, "Lyon->Oslo", positive="No")
    assert (labels_by_x(task), task.classes) == ((oslo.left == "no").tolist(), ["yes", "no"])
    task = load_task(TASK, "Lyon->Oslo", label="code", positive=0)
    assert (labels_by_x(task), task.classes) == ((oslo.code == 0).tolist(), ["not 0", "0"])
    task = load_task(TASK, "Lyon->Oslo", label="spend", drop="left", positive_above=2)
    assert labels_by_x(task) == (oslo.spend > 2).tolist()


def test_the_files_task_takes_the_same_keys(frame):
    settings = {"label": "left", "drop": ["spend", "region"], "categorical": "code", "positive": "no"}
    task = load_task("files", "all->all", source="all.csv", target="all.csv", **settings)
    assert len(task.problem.feature_info.names) == 4
    assert task.source.y.tolist() == task.evaluation.y.tolist() == (frame.left == "no").tolist()


def test_files_may_disagree_lack_a_header_or_repeat_a_name(frame):
    other = frame.rename(columns={"left": "gone"}).assign(gone=[None, *(frame.left[1:] == "yes").astype(int)])
    other.to_csv("other.csv", index=False)
    files = {"a": "all.csv", "b": {"file": "other.csv", "rename": {"gone": "left"}, "classes": {0: "no", 1: "yes"}}}
    assert labels_by_x(load_task("domains", "a->b", files=files, label="left")) == [0] * 119 + [1] * 80
    for header, keys in ((False, {"names": list(frame)}), (["x", "n", "n", "spend", "left"], {"drop": "n.1"})):
        for name in ("a.csv", "b.csv"):
            frame.to_csv(name, index=False, header=header)
        task = load_task("domains", "a->b", files=["a.csv", "b.csv"], label="left", **keys)
        assert labels_by_x(task) == [0] * 120 + [1] * 80


def test_a_cap_draws_anew_for_each_repeat_and_otherwise_nothing_does():
    def digests(**keys):
        tasks = [load_task(TASK, "Lyon->Oslo", repeat=repeat, **keys) for repeat in (0, 0, 1)]
        return len({task.inputs_with("source").digest for task in tasks}), len(tasks[0].problem.domains)

    assert [digests(max_rows=25), digests(max_rows=40), digests()] == [(2, 50), (1, 80), (1, 80)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"domain": "regoin"}, "all.csv: .*did you mean 'region'"),
        ({"pairs": "Lyon->Olso"}, "task.pairs: .*did you mean 'Lyon->Oslo'"),
        ({"domains": ["Lyon", "Olso"]}, "column 'region': .*did you mean 'Oslo'"),
        ({"domains": {"a": {"rows": [1, 150]}, "b": {"rows": [141, 200]}}}, "a->b: 10 of the target's rows are also"),
        ({"domains": {"a": {"rows": [1, 150]}, "b": {"rows": [151, 201]}}}, "has rows 1 to 200"),
        ({"domains": {"a": {"row": [1, 9]}, "b": "Oslo"}}, "task.domains.a.row: .*did you mean 'rows'"),
        ({"domain": None, "domains": {"a": [1, 9], "b": [10, 20]}}, "task.domains.a: .*a range as"),
        ({"domain": None}, "give `files`"),
        ({"domains": ["Oslo"]}, "from 2 to 300 domains"),
        ({"domain": "left"}, "cannot both be the label"),
        ({"positive": "yse"}, "positive: .*did you mean 'yes'"),
        ({"positive_above": 1}, "line 2, column 'left': 'no' is not a number"),
        ({"names": ["a", "b"]}, "has 5 columns, but `names` lists 2"),
        ({"row_names": {"Lyon->Oslo": "Oslo->Lyon"}}, "two rows would have one name"),
    ],
)
def test_mistakes_name_the_place_and_the_cause(keys, message):
    with pytest.raises(UserError, match=message):
        load_task(TASK | keys)


def test_a_public_set_is_found_in_the_data_folder(monkeypatch):
    checksum = hashlib.sha256(Path("all.csv").read_bytes()).hexdigest()
    file = DataFile("toy", "all.csv", "http://127.0.0.1/", sha256=checksum, address="a/b.csv")
    monkeypatch.setitem(catalogue(), "toy", Dataset("toy", "", {"all.csv": file}))
    task = TASK | {"dataset": "toy", "domains": ["Lyon", "Oslo"]}
    with pytest.raises(UserError, match=r"(?s)could not download.*all.csv \(there a/b.csv\)"):
        load_task(task, data_dir="here")
    Path("here/toy").mkdir(parents=True, exist_ok=True)
    Path("all.csv").rename("here/toy/all.csv")
    assert load_task(task, "Oslo->Lyon", data_dir="here").checksums == {"source": checksum, "target": checksum}
    monkeypatch.delenv("PACDA_MIRROR")
    assert file.url == "http://127.0.0.1/a/b.csv"


def test_the_shipped_benchmarks_need_exactly_their_published_files():
    for name, n_rows in (("shifts", 33), ("amazon_text", 12)):
        config = load_config(name)
        assert len(config.task.rows()) == n_rows
        assert set(downloads_needed(config, Store())) == set(catalogue()[name].files.values())
    chosen = load_config("shifts", ["task.only=[adult, rain Sydney->Perth]"]).task.rows()
    assert chosen == ["adult male->female", "adult private->government", "rain Sydney->Perth"]


def test_raw_reviews_give_only_their_text():
    for domain in ("books", "dvd"):
        Path("data/amazon_text", domain).mkdir(parents=True)
        for label, word in (("negative", "dull"), ("positive", "café")):
            review = "<reviewer>\nAnn\n</reviewer>\n<review_text>\n{}\n\n{} w{}\n</review_text>\n"
            text = "".join(review.format(domain, word, k) for k in range(20))
            Path("data/amazon_text", domain, f"{label}.review").write_text(text, "latin-1")
    task = make_trials(load_config("amazon_text", ["task.pairs=books->dvd"]), Store())[0].task
    names = task.problem.feature_info.names
    assert "text: ann" not in names
    assert (task.target.toarray()[:, names.index("text: café")] > 0).tolist() == task.evaluation.y.tolist()
    assert np.count_nonzero(np.diff(task.evaluation.y)) > 10


def test_boosting_gets_the_commonest_sparse_columns_and_all_dense_ones():
    X = np.array([[9.0, 1, 0, 1], [0, 1, 0, 2], [0, 1, 3, 0]])
    np.testing.assert_array_equal(CommonestColumns(2).fit_transform(sparse.csr_array(X)), X[:, [1, 3]])
    np.testing.assert_array_equal(CommonestColumns(2).fit_transform(X), X)
