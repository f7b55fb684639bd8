"""The formats in which public data comes: archives, ARFF, Stata and MATLAB."""

import bz2
import gzip
import lzma
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dresses import DRESSES, customers
from matlab_files import mat_73
from scipy import io as scipy_io
from scipy import sparse

from pacda.core.errors import UserError
from pacda.io.readers import read_table

X = np.array([[6.213, 0], [0, 2], [3, 4]])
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


def read(content, **options):
    Path("t").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(Path("t"), **options)


def zipped(members):
    with zipfile.ZipFile("z", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return Path("z").read_bytes()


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
    assert "p is a Git LFS pointer, not the file itself; run `git lfs pull`" in pacda(*command.split(), status=2).stderr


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


def test_stata_values_may_share_a_label_or_have_none():
    frame = pd.DataFrame({"answer": [1, 2, 3, np.nan]})
    frame.to_stata("t", write_index=False, value_labels={"answer": {1: "no", 2: "no"}})
    assert read_table(Path("t")).categories(0) == ["no", "no", "3", ""]


def mat_4(**variables):
    scipy_io.savemat("m.mat", variables, format="4")
    return Path("m.mat").read_bytes()


@pytest.mark.parametrize("save", [mat_4, mat_73])
@pytest.mark.parametrize("features", [X, X[:2], X.T])
def test_matlab_matrices_are_the_right_way_up(save, features):
    y = np.arange(len(features), dtype=float)
    dense = read(save(fts=features, note="made up", whatever=y))
    np.testing.assert_array_equal(np.transpose([dense.numbers(k) for k in range(len(dense.names))]), np.c_[features, y])
    table = read(save(X=sparse.csc_array(features), y=y))
    np.testing.assert_array_equal(np.c_[table.matrix.toarray(), table.numbers(table.label)], np.c_[features, y])


def test_matlab_73_labels_may_be_a_cell_array_beside_a_struct():
    content = mat_73(lambda file: file.create_group("options"), X=X, y=["café", "tea", np.array(2.0)])
    assert read(content).texts(2) == ["café", "tea", "2.0"]


@pytest.mark.parametrize(("module", "content"), [("arff", ARFF), ("h5py", b"MATLAB 7.3")])
def test_a_missing_library_is_named(monkeypatch, module, content):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "pacda.io.readers.matlab_hdf5", raising=False)
    with pytest.raises(UserError, match=rf"needs {module}; .*\[files\]"):
        read(content)
