"""Each format other than CSV: archives, ARFF, Stata, MATLAB, NumPy, Parquet and svmlight."""

import bz2
import gzip
import io
import lzma
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dresses import DRESSES, customers, mat_73, read, written, zipped
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pyarrow import parquet
from scipy import io as scipy_io
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from pacda.core.errors import UserError
from pacda.encoding.columns import holds_dates, holds_numbers
from pacda.io.readers import read_table
from pacda.tasks.user_files import task_of_files

MATRIX = np.array([[6.213, 0], [0, 2], [3, 4]])
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 123456\n"
ARFF = """\
% A comment, with commas
  % and another

@RELATION\tmade up
@attribute\t'the size'\tREAL % in cm
@attribute code integer
@attribute "a kind" { 'x, y' , z }
@attribute note string
@attribute day date "yyyy-MM-dd"
@attribute grade{1.125,2.25}
@DATA
6.213, 1152921504606846977, z, '50% isn\\'t', 2021-03-01, 2.25 % a remark
% between rows
?,1.5,'x, y',"1,5",?,?
{1 7, 3 word, 4 ?}
"""


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress, lambda content: zipped({"a/b": content})])
@pytest.mark.parametrize("dress", ["Parquet", "xlsx", "ARFF", "Stata"])
def test_any_format_may_be_packed(dress, pack):
    DRESSES[dress](frame := customers(9, 0), "plain")
    assert read(pack(Path("plain").read_bytes())).numbers(0).tolist() == frame["size"].tolist()


def test_a_zipped_file_keeps_its_name_and_may_be_gzipped():
    assert read(zipped({"rows.svm.gz": gzip.compress(b"1\n0\n1 2:5\n")})).matrix.sum() == 5


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"train.csv": "", "test.csv": "", "__MACOSX/._a": ""}, "holds 2 files, 'train.csv', 'test.csv'; unpack"),
        ({"folder/": ""}, "holds no file"),
        ({}, "holds no file"),
        ({"rows.csv": POINTER}, "Git LFS pointer"),
    ],
)
def test_an_archive_without_one_data_file_is_described(members, message):
    with pytest.raises(UserError, match=message):
        read(zipped(members))


@pytest.mark.parametrize("dress", ["bzip2", "xz", "zip", "Stata"])
def test_a_download_that_was_cut_short_is_refused(dress):
    DRESSES[dress](customers(200, 0), "whole")
    content = Path("whole").read_bytes()
    with pytest.raises(UserError, match=r"ended before|cut short"):
        read(content[: len(content) // 2])


@pytest.mark.parametrize("command", ["fit p p -o m", "predict p p", "run p"])
def test_a_git_lfs_pointer_is_named(pacda, command):
    Path("p").write_text(POINTER)
    assert "p is a Git LFS pointer; run `git lfs pull`" in pacda(*command.split(), status=2).stderr


def test_arff():
    table = read(ARFF, decimal=",")
    assert {name: table.texts(k) for k, name in enumerate(table.names)} == {
        "the size": ["6.213", "", "0"],
        "code": ["1152921504606846977", "1.5", "7"],
        "a kind": ["z", "x, y", "x, y"],  # a sparse row's omitted value is the first one declared
        "note": ["50% isn't", "1,5", "word"],
        "day": ["2021-03-01", "", ""],
        "grade": ["2.25", "", "1.125"],
    }
    assert (table.numbers(0)[0], table.numbers(5)[2], table.lines.tolist()) == (6.213, 1.125, [12, 14, 15])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("integer", "relational", "line 6: .*numeric, string, date"),
        ("1.125,", "a," * 60 + "b c,", "line 10: .*quotes around"),
        (" z, '50", " w, '50", "line 12: .*not among those"),
        (", 2021-03-01", "", "line 12: .*one value for each"),
        ("{1 7", "{9 7", "line 15: .*one value for each"),
        ("\n6.213", "\nsix", "line 12, column 'the size': 'six' is not a number"),
    ],
)
def test_a_fault_in_arff_names_its_line(old, new, message):
    with pytest.raises(UserError, match=message):
        read(ARFF.replace(old, new)).numbers(0)


@pytest.mark.parametrize(("version", "order"), [(114, "<"), (114, ">"), (117, "<"), (119, "<")])
def test_stata(version, order):
    frame = pd.DataFrame({"x": [6.213, np.nan], "price": ["1,5", ""], "won": pd.Categorical(["yes", "no"])})
    frame.to_stata("t", write_index=False, version=version, byteorder=order)
    table = read_table(Path("t"))
    assert (table.names, table.texts(2)) == (["x", "price", "won"], ["yes", "no"])
    np.testing.assert_array_equal([table.numbers(0), table.numbers(1)], [[6.213, np.nan], [1.5, np.nan]])


@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_a_stata_column_gets_the_set_of_labels_that_it_names(version):
    frame, labels = pd.DataFrame({"n": [1], "aaa": [1], "bbb": [1]}), {"aaa": {1: "first"}, "bbb": {1: "second"}}
    content = written(frame.to_stata, write_index=False, version=version, value_labels=labels)
    # A name occurs three times: as a column's, as that of the set which the column uses, and over the set itself.
    for old, new in ((b"aaa", b"BBB"), (b"bbb", b"aaa")):
        pieces = content.split(old)
        content = pieces[0] + old + pieces[1] + new + old.join(pieces[2:])
    table = read(content.replace(b"BBB", b"bbb"))
    assert [table.texts(k) for k in range(3)] == [["1"], ["second"], ["first"]]


def test_stata_values_may_share_a_label_or_have_none():
    frame = pd.DataFrame({"answer": [1, 2, 3, np.nan]})
    frame.to_stata("t", write_index=False, value_labels={"answer": {1: "no", 2: "no"}})
    assert read_table(Path("t")).categories(0) == ["no", "no", "3", ""]


def mat_4(**variables):
    return written(scipy_io.savemat, variables, format="4")


@pytest.mark.parametrize("save", [mat_4, mat_73])
@pytest.mark.parametrize("features", [MATRIX, MATRIX[:2], MATRIX.T])
def test_matlab_matrices_are_the_right_way_up(save, features):
    y = np.arange(len(features), dtype=float)
    dense = read(save(fts=features, note="made up", whatever=y))
    np.testing.assert_array_equal(np.transpose([dense.numbers(k) for k in range(len(dense.names))]), np.c_[features, y])
    table = read(save(X=sparse.csc_array(features), y=y))
    np.testing.assert_array_equal(np.c_[table.matrix.toarray(), table.numbers(table.label)], np.c_[features, y])


def test_matlab_73_labels_may_be_a_cell_array_beside_a_struct():
    content = mat_73(lambda file: file.create_group("options"), X=MATRIX, y=["café", "tea", np.array(2.0)])
    assert read(content).texts(2) == ["café", "tea", "2.0"]


@pytest.mark.parametrize(
    ("module", "content"),
    [("arff", ARFF), ("h5py", b"MATLAB 7.3"), ("openpyxl", zipped({"xl/workbook.xml": ""}))],
    ids=["ARFF", "mat", "xlsx"],
)
def test_a_missing_library_is_named(monkeypatch, module, content):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "pacda.io.readers.matlab_hdf5", raising=False)
    with pytest.raises(UserError, match=rf"needs {module}; .*\[files\]"):
        read(content)


def test_sparks_far_dates():
    dates = [datetime(1, 1, 1), datetime(2024, 1, 2, 3), datetime(9999, 12, 31, 23, 59, 59, 999999)]
    rows = pa.table({"until": pa.array(dates, pa.timestamp("us"))})
    parquet.write_table(rows, "t", use_deprecated_int96_timestamps=True, store_schema=False)
    table = read_table(Path("t"))
    assert table.texts(0) == list(map(str, dates))
    assert holds_dates([(table, 0)])


def stata(values, labels):
    pd.DataFrame({"a": np.array(values, "int8")}).to_stata("t", write_index=False, value_labels={"a": labels})
    return read_table(Path("t"))


def test_a_stata_number_keeps_its_labelled_values():
    table = stata([18, 30, 89, 89, -9], {89: "89 or older", -9: "Refused"})
    assert holds_numbers([(table, 0)])
    np.testing.assert_array_equal(table.numbers(0), [18, 30, 89, 89, np.nan])
    assert table.categories(0)[2] == "89 or older"  # which a model that took it for a category has learnt
    table = stata([0, 1, 2, 3, 4, 99], {0: "No missing teeth", 99: "Not ascertained"})
    np.testing.assert_array_equal(table.numbers(0), [0, 1, 2, 3, 4, np.nan])
    assert "'Not ascertained' as missing" in table.notices[-1]
    assert stata([89], {89: "89 or older"}).numbers(0).tolist() == [89]
    assert not holds_numbers([(stata([1, 2, 3, 9], {1: "north", 2: "south", 3: "east"}), 0)])


in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)


@in_one_folder
@given(
    st.sampled_from([b"", b"\x93NUMPY", b"PK\3\4", b"PAR1\x15", b"MATLAB 5.0", b"\x1f\x8b", b'{"'])
    | st.sampled_from([b"MATLAB 7.3", b"BZh91AY&SY", b"\xfd7zXZ\0", b"<stata_dta>", b"r\2\1", b"@relation r\n"]),
    st.binary(max_size=60) | st.text('1,.;:"\n a#', max_size=60).map(str.encode),
)
def test_any_bytes_give_a_table_or_a_message(start, content):
    try:
        table = read(start + content)
    except UserError as error:
        assert str(error).startswith("t")  # noqa: PT017
    else:
        assert all(len(column) == len(table) > 0 for column in table.columns)
        assert len(table.names) == len(table.columns)


def test_a_pickle_in_an_array_file_is_not_loaded():
    np.save(buffer := io.BytesIO(), np.array([[{}]], dtype=object))
    with pytest.raises(UserError, match="pickle"):
        read(buffer.getvalue())


SVMLIGHT = "1 1:0.5 3:2\n-1 2:-1\n"


def svmlight_task(*contents):
    paths = [Path(f"{k}.svm") for k in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return task_of_files(paths)


@pytest.mark.parametrize(
    "content",
    [
        SVMLIGHT,
        "# a title\n\n+1 qid:7 3:2 1:.5 # note: 9:9\n  -1.0\t2:−1e0  ",
        SVMLIGHT.replace("\n", "\r\n").encode("utf-8-sig"),
        SVMLIGHT.replace("\n", "\r").encode("utf-16"),
        f"# café\n{SVMLIGHT}".encode("cp1252"),
        gzip.compress(SVMLIGHT.encode(), mtime=0),
    ],
)
def test_svmlight_in_any_dress_gives_the_same_rows(content):
    sample = svmlight_task(content, SVMLIGHT).source
    assert sample.X.toarray().tolist() == [[0.5, 0, 2], [0, -1, 0]]
    assert sample.y.tolist() == [1, 0]
    assert sample.X.has_canonical_format
    assert sample.X.indices.dtype == sample.X.indptr.dtype == np.int32


def test_svmlight_files_share_one_base_and_one_width():
    task = svmlight_task("1 0:1 1:2\n0\n", "1:3 3:4\n", "0 1:1\n1 2:1\n")
    assert task.source.X.toarray().tolist() == [[1, 2, 0, 0], [0, 0, 0, 0]]
    assert task.target.toarray().tolist() == [[0, 3, 0, 4]]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(arrays(float, (4, 6), elements=st.just(0.0) | st.floats(-1e9, 1e9)), st.booleans())
def test_what_scikit_learn_writes_is_read_back(X, zero_based):
    X[0, [0, -1]] = 1
    dump_svmlight_file(X, [0, 1, 2, 3], "dumped.svm", zero_based=zero_based, comment="hello", query_id=[1] * 4)
    np.testing.assert_allclose(task_of_files([Path("dumped.svm")] * 2).source.X.toarray(), X, rtol=1e-14)


@pytest.mark.parametrize(("low", "high"), [("-1", "+1"), ("0", "1"), ("2", "10"), ("no", "Yes"), ("False", "True")])
def test_any_two_labels_work_in_svmlight(low, high):
    task = svmlight_task(f"{high} 1:1\n{low} 1:2\n", f"{low} 1:1\n{high.upper()} 1:2\n")
    assert (task.source.y.tolist(), task.evaluation.y.tolist()) == ([1, 0], [0, 1])


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("1 1:1\n\n-1 1:0,5", SVMLIGHT, "0.svm, line 3: expected index:value .* not '1:0,5'"),
        ("1 1:1 2", SVMLIGHT, "line 1: .* not '2'"),
        ("1 1:1:2", SVMLIGHT, "not '1:1:2'"),
        ("1 -1:1", SVMLIGHT, "not '-1:1'"),
        ("1 2:1 2:3", SVMLIGHT, "feature 2 is given twice"),
        ("1 2:nan", SVMLIGHT, "a finite number for each, not '2:nan'"),
        ("1 1000000000000:1", SVMLIGHT, "above the limit"),
        ("# nothing\n", SVMLIGHT, "no row has a feature"),
        ("a,b\n1,2\n", SVMLIGHT, "no row has a feature"),
        (b"PK\0\0", SVMLIGHT, "not a text file"),
        (gzip.compress(SVMLIGHT.encode(), mtime=0)[:-9], SVMLIGHT, "0.svm: Compressed file ended"),
        ("1:1\n2:1", SVMLIGHT, "Are the files swapped"),
        ("1 1:1\n1 2:1", SVMLIGHT, "only the class '1'"),
        (SVMLIGHT, "1 1:1\n0 1:2", "1.svm, line 2: the source has no label '0', only -1, 1"),
        (SVMLIGHT, "1:1", "no labels to score on"),
    ],
)
def test_bad_svmlight_files_are_explained(source, target, message):
    with pytest.raises(UserError, match=message):
        svmlight_task(source, target)


def test_a_blank_line_among_unlabelled_sparse_rows_is_mentioned():
    for text, n_notices in (("1:1\n\n2:1\n", 1), ("1 1:1\n\n0 2:1\n", 0), ("1:1\n2:1\n\n", 0)):
        Path("u").write_text(text)
        assert len(read_table(Path("u")).notices) == n_notices
