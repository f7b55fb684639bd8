"""Each limit of docs/limits.md. The allowance is lowered to 1 MiB, so that the files are quick to make."""

import bz2
import csv
import gzip
import io
import json
import lzma
import shutil
import struct
import tarfile
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from dresses import mat_73, written, zipped
from pyarrow import parquet
from scipy import io as scipy_io
from scipy import sparse

from pacda import load
from pacda.io.readers import read_table

FORMATS = Path(__file__).parents[1] / "formats"
MODEL = FORMATS / "model-v1" / "matrix.pacda"
ZEROS = np.zeros((1000, 1000))
LAUGHS = "[&a0 [x, x], " + ", ".join(f"&a{k + 1} [*a{k}, *a{k}]" for k in range(40)) + "]"
MERGES = "[&a0 {x: 1}, " + ", ".join(f"&a{k + 1} {{<<: [*a{k}, *a{k}]}}" for k in range(22)) + "]"
CHAIN = "[&a0 x, " + ", ".join(f"&a{k + 1} [*a{k}]" for k in range(60)) + "]"
WIDE = "{log: [1, 9, 1000]}"


@pytest.fixture(autouse=True)
def small_allowance(monkeypatch):
    monkeypatch.setenv("PACDA_UNPACK_MIB", "1")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("algorithm", f"{{name: DALC, grid: {{B: {WIDE}, C: {WIDE}, gamma: {WIDE}}}}}", "1,000,000,000 cells"),
        ("algorithm", "{name: DALC, grid: {B: {log: [1, 9, 1000000000]}}}", "1 to 100,000 values"),
        ("algorithm", "{name: DALC, folds: 1000000000}", "folds: this is more than the limit of 1,000"),
        ("repeats", "1000000000", "5,000,000,000 results"),
        ("repeats", "15000", "150,000,000 validations"),
        ("task", "{name: moons, n_samples: 1000000000000}", "less than or equal to 10000000"),
        ("task", f"{{name: moons, n_samples: 10000000, angles: {list(range(50))}}}", "60 GiB of generated"),
        ("task", f"{{name: suite, tasks: {{name: moons, n_samples: 10000000, angles: {list(range(9))}}}}}", "11 GiB"),
        ("seed", LAUGHS, "aliases expand this"),
        ("seed", MERGES, "aliases expand this"),
        ("seed", "&a [1, *a]", "*a is inside the value"),
        ("seed", "&a {<<: *a}", "*a is inside the value"),
        ("seed", "[" * 900, "nested deeper than the limit of 50"),
        ("seed", CHAIN, "nested deeper than the limit of 50"),
        ("seed", "1" + ":59" * 5000, "longer than the limit of 100 digits"),
    ],
    ids=lambda text: text[:30],
)
def test_a_config_past_a_limit_is_refused(pacda, key, value, message):
    usual = {"task": "moons", "algorithm": "DALC"}
    for settings, flags in ((usual | {key: value}, []), (usual, [f"--set={key}={value}"])):
        Path("c.yaml").write_text("".join(f"{name}: {text}\n" for name, text in settings.items()))
        assert message in pacda("run", "c.yaml", *flags, status=2).stderr
    assert not Path("results").exists()


def test_other_ways_to_oversized_settings(pacda):
    Path("c.yaml").write_text("# a\n" * 2**19)
    assert "limit of 1 MiB for a config" in pacda("run", "c.yaml", status=2).stderr
    assert "key is nested deeper" in pacda("run", "moons", f"--set={'a.' * 5000}a=1", status=2).stderr
    axes = [f"--set={name}={list(range(1, 101))}" for name in ("B", "C", "gamma")]
    assert "1,000,000 cells" in pacda("fit", "s", "t", "-o", "m", *axes, status=2).stderr


def npy_claiming(shape, dtype="<f8"):
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    return written(np.lib.format.write_array_header_1_0, header) + bytes(64)


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def understated(members, name):
    """An archive whose directory gives the size and checksum of `name` without the megabytes that follow it."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for other, content in members.items():
            archive.writestr(other, content + b" " * 2**22 * (other == name))
        member = archive.getinfo(name)
        member.file_size, member.CRC = len(members[name]), zipfile.crc32(members[name])
    return buffer.getvalue()


def workbook(cells, old=b"", new=b""):
    book = openpyxl.Workbook()
    for place, value in {"A1": "a", "A2": 1, **cells}.items():
        book.active[place] = value
    members, sheet = members_of(written(book.save)), "xl/worksheets/sheet1.xml"
    return zipped(members | {sheet: members[sheet].replace(old, new)})


def parquet_of(column, **options):
    return written(lambda file: parquet.write_table(pa.table({"a": column}), file, store_schema=False, **options))


def repeated_text():
    return pa.DictionaryArray.from_arrays(np.zeros(1000, np.int32), ["x" * 10_000])


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.add(MODEL, "model")
    return buffer.getvalue()


def cells_claiming(n):
    cells = np.array([["a"] * 7], dtype=object)
    return written(scipy_io.savemat, {"y": cells}).replace(struct.pack("=ii", 1, 7), struct.pack("=ii", 1, n))


def sparse_npz(shape, column=0):
    return written(np.savez, format="coo", shape=shape, data=[1.0], row=[0], col=[column])


def stata(column, **options):
    return written(pd.DataFrame({"a": column}).to_stata, write_index=False, version=118, **options)


def hdf5_dataset(*arguments, **options):
    return mat_73(lambda file: file.create_dataset("X", *arguments, **options))


def long_chunk(file):
    file.create_dataset("X", (2, 2), float, compression="gzip").id.write_direct_chunk(
        (0, 0), zlib.compress(bytes(2**22))
    )


def virtual(file):
    layout = h5py.VirtualLayout((2, 2), float)
    layout[:] = h5py.VirtualSource("other", "X", (2, 2))
    file.create_virtual_dataset("X", layout)


def linked_values(file):
    del file["X/data"]
    file["X/data"] = h5py.ExternalLink("other", "X")


def cells_of_one_matrix(file):
    file.create_dataset("y", data=[[file["X"].ref] * 100], dtype=h5py.ref_dtype)


DELTAS = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
UNPACKS = "unpacks to more than"
FILES = {
    "gzip": (lambda: gzip.compress(b"1,2\n" * 2**20), UNPACKS),
    "gzip in gzip": (lambda: gzip.compress(gzip.compress(bytes(2**22))), "not a text file"),
    "bzip2": (lambda: bz2.compress(b"1,2\n" * 2**19), UNPACKS),
    "xz": (lambda: lzma.compress(b"1,2\n" * 2**19), UNPACKS),
    "zip": (lambda: zipped({"a": b"1,2\n" * 2**19}), UNPACKS),
    "zip understated": (lambda: understated({"a": b"1,2\n"}, "a"), "damaged"),
    "xz in zip": (lambda: zipped({"a": lzma.compress(b"1,2\n" * 2**19)}), UNPACKS),
    "npz in zip": (lambda: zipped({"a": written(np.savez_compressed, X=ZEROS)}), UNPACKS),
    "zip in zip": (lambda: zipped({"a": zipped({"b": b"1,2\n"})}), "an archive inside an archive"),
    "ARFF zeros": (
        lambda: (
            b"@relation r\n" + b"".join(b"@attribute a%d real\n" % k for k in range(2000)) + b"@data" + b"\n{}" * 2000
        ),
        UNPACKS,
    ),
    "Stata rows": (lambda: stata([1.5]).replace(b"<N>\1\0\0\0\0\0", b"<N>\1\0\0\0\0\1"), "damaged"),
    "Stata text": (lambda: stata(["x" * 10_000] * 1000, convert_strl=["a"]), UNPACKS),
    "Stata labels": (lambda: stata(pd.Categorical(["x" * 10_000] * 1000)), UNPACKS),
    "mat 4 shape": (lambda: struct.pack("<5i", 0, 10**6, 10**6, 0, 2) + b"X\0" + bytes(64), "damaged"),
    "mat 4 rows": (lambda: written(scipy_io.savemat, {"X": sparse.coo_array((2 * 10**9, 2))}, format="4"), UNPACKS),
    "mat 7.3 shape": (lambda: hdf5_dataset((10**6, 10**6), float, chunks=True), UNPACKS),
    "mat 7.3 chunk": (lambda: hdf5_dataset((2, 2), float, chunks=(10**4, 10**4), maxshape=(None, None)), UNPACKS),
    "mat 7.3 long chunk": (lambda: mat_73(long_chunk), "not of the size that it claims"),
    "mat 7.3 filter": (lambda: hdf5_dataset(data=np.eye(2), compression="lzf"), "MATLAB's own compression"),
    "mat 7.3 rows": (lambda: mat_73(X=sparse.csc_array((2 * 10**9, 2))), UNPACKS),
    "mat 7.3 cells": (lambda: mat_73(cells_of_one_matrix, X=ZEROS[:10]), UNPACKS),
    "mat 7.3 link": (lambda: mat_73(lambda file: file.update(X=h5py.ExternalLink("other", "X"))), "outside the file"),
    "mat 7.3 inner link": (lambda: mat_73(linked_values, X=sparse.eye_array(2)), "outside the file"),
    "mat 7.3 storage": (lambda: hdf5_dataset((2, 2), float, external=[("other", 0, 32)]), "outside the file"),
    "mat 7.3 virtual": (lambda: mat_73(virtual), "outside the file"),
    "tar": (tarred, "a tar archive; unpack it"),
    "npy shape": (lambda: npy_claiming((10**6, 10**6)), "claims the shape"),
    "npy of empty strings": (lambda: npy_claiming((10**6, 10**6), "<U0"), "claims the shape"),
    "npy without columns": (lambda: npy_claiming((10**12, 0)), "has no columns"),
    "npz": (lambda: written(np.savez_compressed, X=ZEROS), UNPACKS),
    "npz shape": (lambda: zipped({"X.npy": npy_claiming((10**6, 10**6))}), "claims the shape"),
    "npz understated": (lambda: understated({"X.npy": written(np.save, np.eye(2))}, "X.npy"), "damaged"),
    "npz by bzip2": (lambda: zipped({"X.npy": bytes(100)}, zipfile.ZIP_BZIP2), "usual compression"),
    "npz rows": (lambda: sparse_npz((10**12, 2)), UNPACKS),
    "npz columns": (lambda: sparse_npz((2, 10**12)), "above the limit of 2,147,483,647"),
    "npz index": (
        lambda: written(np.savez, format="csr", shape=(1, 2), data=[1.0], indices=[10**9], indptr=[0, 1]),
        "damaged",
    ),
    "npz row starts": (
        lambda: written(np.savez, format="csr", shape=(2, 2), data=[1.0], indices=[0], indptr=[0, 10**9, 0]),
        "out of order",
    ),
    "mat": (lambda: written(scipy_io.savemat, {"X": ZEROS}, do_compression=True), UNPACKS),
    "mat cells": (lambda: cells_claiming(2 * 10**9), "claims the shape"),
    "mat values": (
        lambda: written(scipy_io.savemat, {"X": np.eye(2)}).replace(
            struct.pack("=ii", 9, 32), struct.pack("=ii", 14, 32)
        ),
        "lacks its values",
    ),
    "mat rows": (lambda: written(scipy_io.savemat, {"X": sparse.csc_array((2 * 10**9, 2))}), UNPACKS),
    "xlsx": (lambda: workbook({}, b"<sheetData>", b"<sheetData>" + b" " * 2**22), UNPACKS),
    "xlsx gaps": (lambda: workbook({f"XFD{k}": 1 for k in range(1, 30)}), UNPACKS),
    "xlsx far cell": (lambda: workbook({"XFD1": 1} | {f"A{k}": 1 for k in range(2, 1300)}), "nearly all empty"),
    "xlsx far row": (lambda: workbook({}, b'<row r="2"', b'<row r="2000000000"'), "above Excel's limit"),
    "Parquet run": (lambda: parquet_of(np.zeros(2**22, np.int8)), UNPACKS),
    "Parquet text": (lambda: parquet_of(repeated_text()), UNPACKS),
    "Parquet differences": (lambda: parquet_of(["x" * 10_000] * 1000, **DELTAS), UNPACKS),
    "Parquet nested text": (lambda: parquet_of(pa.ListArray.from_arrays([0, 1000], repeated_text())), UNPACKS),
    "svmlight index": (lambda: b"1 1:1\n0 1000000000000:1\n", "line 2: feature index 1000000000000 is above the limit"),
    "svmlight digits": (lambda: b"1 " + b"9" * 5000 + b":1\n", "is above the limit"),
    "JSON depth": (lambda: b'{"a":' * 60 + b"1" + b"}" * 60, "nested deeper than the limit of 50"),
    "JSON recursion": (lambda: b'{"a":' + b"[" * 10**5, "nested too deeply"),
    "JSON name": (lambda: json.dumps({"a" * 2000: [1, 2]}).encode(), "longer than the limit of 1,000"),
    "JSON fields": (lambda: b"".join(b'{"%d": 1}\n' % k for k in range(5000)), "nearly all empty"),
    "CSV header": (lambda: b",".join(b"c%d" % k for k in range(5000)) + b"\n1,2" * 5000, "nearly all empty"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_file_past_a_limit_is_refused(pacda, monkeypatch, case):
    monkeypatch.setattr("pacda.io.readers.excel_and_stata._EXCEL_ROWS", 2000)
    make, message = FILES[case]
    Path("t").write_bytes(make())
    assert message in pacda("fit", "t", "t", "-o", "m", status=2).stderr


def test_a_cell_without_end_is_refused(pacda, monkeypatch):
    monkeypatch.setattr("pacda.io.readers.delimited._LONGEST_CELL", 100)
    Path("t").write_text('a,b\n1,"' + "x" * 200)
    usual = csv.field_size_limit(100)
    try:
        assert "longer than the limit of 100" in pacda("predict", MODEL, "t", status=2).stderr
    finally:
        csv.field_size_limit(usual)


def test_the_allowance_can_be_raised(pacda, monkeypatch):
    np.savez_compressed("t.npz", X=ZEROS)
    monkeypatch.setenv("PACDA_UNPACK_MIB", "8")
    assert len(read_table(Path("t.npz"))) == 1000
    monkeypatch.setenv("PACDA_UNPACK_MIB", "lots")
    assert "must be a whole number" in pacda("predict", MODEL, "t.npz", status=2).stderr


def test_parquet_texts_stored_as_differences_are_read():
    Path("t").write_bytes(parquet_of(["abc", "abd"], **DELTAS))
    assert read_table(Path("t")).texts(0) == ["abc", "abd"]


def test_a_merged_range_costs_nothing():
    Path("t").write_bytes(
        workbook({}, b"</sheetData>", b'</sheetData><mergeCells><mergeCell ref="B1:XFD1048576"/></mergeCells>')
    )
    assert read_table(Path("t")).texts(0) == ["1"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda members: zipped(members | {"0.npy": written(np.save, ZEROS)}), UNPACKS),
        (lambda members: zipped(members | {"0.npy": npy_claiming((10**12,))}), "claims the shape"),
        (lambda members: zipped(members | {"model.json": b"[" * 10**4}), "damaged"),
        (lambda members: understated(members, "model.json"), "damaged"),
        (
            lambda members: zipped(
                members | {"model.json": members["model.json"].replace(b'"width": ', b'"width": 9999999')}
            ),
            "damaged",
        ),
    ],
)
def test_a_model_file_past_a_limit_is_refused(pacda, make, message):
    Path("m").write_bytes(make(members_of(MODEL.read_bytes())))
    assert message in pacda("predict", "m", FORMATS / "model-v1" / "rows.svm", status=2).stderr


def test_a_record_nested_without_end_is_refused(pacda):
    shutil.copytree(FORMATS / "v1", "results")
    Path("results/experiment.json").write_text("[" * 10**5)
    assert "line 1: damaged JSON (recursion limit" in pacda("table", "results", status=2).stderr


def test_a_huge_index_is_only_a_name(pacda):
    random = np.random.default_rng(0)
    rows = [(k % 2, random.integers(1, 30), 30 + k % 2 * 10 + random.integers(10)) for k in range(60)]
    for name, step in (("narrow", 1), ("wide", 40_000_000)):
        Path(name).write_text("".join(f"{y} {first * step}:1 {second * step}:2\n" for y, first, second in rows))
        pacda("fit", name, name, "-o", f"{name}.pacda", "--algorithm=SVM", "--set=C=1")
    assert load("wide.pacda").transform("wide").shape[1] < 50
    assert pacda("predict", "wide.pacda", "wide").stdout == pacda("predict", "narrow.pacda", "narrow").stdout
    Path("unseen").write_text("0 2147483646:1 40000001:1\n")
    assert load("wide.pacda").transform("unseen").nnz == 0


@pytest.mark.parametrize(
    ("key", "value"),
    [("error", 1e308), ("scored_on", "x"), ("config", {}), ("selected_cell", 10**6), ("task", "\ud800")],
)
def test_a_record_that_no_run_writes_is_refused(pacda, key, value):
    shutil.copytree(FORMATS / "v1", "results")
    path = Path("results/gaussians.DALC.0.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: value}))
    assert "damaged" in pacda("table", "results", status=2).stderr
