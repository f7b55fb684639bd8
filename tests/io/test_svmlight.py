import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import dump_svmlight_file

from pacda.core.errors import UserError
from pacda.tasks.user_files import task_of_files

CLEAN = "1 1:0.5 3:2\n-1 2:-1\n"


def read(*contents):
    paths = [Path(f"{k}.svm") for k in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return task_of_files(paths)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "# a title\n\n+1 qid:7 3:2 1:.5 # note: 9:9\n  -1.0\t2:−1e0  ",
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("utf-16"),
        f"# café\n{CLEAN}".encode("cp1252"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_any_dress_gives_the_same_rows(content):
    sample = read(content, CLEAN).source
    assert sample.X.toarray().tolist() == [[0.5, 0, 2], [0, -1, 0]]
    assert sample.y.tolist() == [1, 0]
    assert sample.X.has_canonical_format
    assert sample.X.indices.dtype == sample.X.indptr.dtype == np.int32


def test_files_share_one_base_and_one_width():
    task = read("1 0:1 1:2\n0\n", "1:3 3:4\n", "0 1:1\n1 2:1\n")
    assert task.source.X.toarray().tolist() == [[1, 2, 0, 0], [0, 0, 0, 0]]
    assert task.target.toarray().tolist() == [[0, 3, 0, 4]]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(arrays(float, (4, 6), elements=st.just(0.0) | st.floats(-1e9, 1e9)), st.booleans())
def test_what_scikit_learn_writes_is_read_back(X, zero_based):
    X[0, [0, -1]] = 1
    dump_svmlight_file(X, [0, 1, 2, 3], "dumped.svm", zero_based=zero_based, comment="hello", query_id=[1] * 4)
    np.testing.assert_allclose(task_of_files([Path("dumped.svm")] * 2).source.X.toarray(), X, rtol=1e-14)


@pytest.mark.parametrize(("low", "high"), [("-1", "+1"), ("0", "1"), ("2", "10"), ("no", "Yes"), ("False", "True")])
def test_any_two_labels_work(low, high):
    task = read(f"{high} 1:1\n{low} 1:2\n", f"{low} 1:1\n{high.upper()} 1:2\n")
    assert (task.source.y.tolist(), task.evaluation.y.tolist()) == ([1, 0], [0, 1])


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("1 1:1\n\n-1 1:0,5", CLEAN, "0.svm, line 3: expected index:value .* not '1:0,5'"),
        ("1 1:1 2", CLEAN, "line 1: .* not '2'"),
        ("1 1:1:2", CLEAN, "not '1:1:2'"),
        ("1 -1:1", CLEAN, "not '-1:1'"),
        ("1 2:1 2:3", CLEAN, "feature 2 is given twice"),
        ("1 2:nan", CLEAN, "feature 2 is not a finite number"),
        ("1 1000000000000:1", CLEAN, "above the limit"),
        ("# nothing\n", CLEAN, "is empty"),
        ("a,b\n1,2\n", CLEAN, "no row has a feature"),
        (b"PK\0\0", CLEAN, "not a text file"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], CLEAN, "0.svm: Compressed file ended"),
        ("1:1\n2:1", CLEAN, "Are the files swapped"),
        ("1 1:1\n1 2:1", CLEAN, "only the class '1'"),
        (CLEAN, "1 1:1\n0 1:2", "1.svm, line 2: the source has no label '0', only -1, 1"),
        (CLEAN, "1:1", "no labels to score on"),
    ],
)
def test_bad_files_are_explained(source, target, message):
    with pytest.raises(UserError, match=message):
        read(source, target)
