"""Tables of every library are matched by name, and read as pandas' are. Single precision is kept."""

import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dresses import customers
from pyarrow import parquet
from samples import blobs
from scipy import sparse

import pacda as library
from pacda.core.errors import UserError
from pacda.core.ledger import row_hashes
from pacda.core.rows import times
from pacda.io.readers import read_table
from pacda.io.readers.in_memory import as_table

TABLES = {
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "Arrow": pa.table,
    "batch": pa.record_batch,
    "batches": lambda columns: pa.table(columns).to_reader(),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "structured": lambda columns: pd.DataFrame(columns, dtype=object).to_records(index=False),
}


def cells(table):
    return {name: table.texts(k) for k, name in enumerate(table.names) if not table.is_empty(k)}


def test_columns_are_matched_by_name():
    customers(60, 0).to_csv("s", index=False)
    (target := customers(40, 1).drop(columns="outcome")).to_csv("t", index=False)
    model = library.fit("s", "t", text="note", algorithm="PBGD3", params={"omega": 1})
    expected, columns = model.decision_function("t"), target.iloc[:, ::-1].to_dict("list")
    for kind, make in TABLES.items():
        np.testing.assert_array_equal(model.decision_function(make(columns)), expected, kind)
    np.testing.assert_array_equal(model.decision_function(target.to_numpy().tolist()), expected)


@pytest.mark.parametrize("kind", TABLES)
def test_each_type_of_cell(kind):
    values = {
        "code": (2**60 + 1, "1152921504606846977"),
        "x": (6.213, "6.213"),
        "d": (Decimal("6.213"), "6.213"),
        "flag": (True, "True"),
        "word": ("é", "é"),
        "day": (date(2021, 3, 1), "2021-03-01"),
        "time": (datetime(2021, 3, 1, 12), "2021-03-01 12:00:00"),
        "wait": (timedelta(minutes=15), "0 days 00:15:00"),
    }
    columns = {name: [value, None] for name, (value, _) in values.items()} | {"e": [[1], None], "s": [{"a": 2}, None]}
    table = as_table(TABLES[kind](columns), ",")
    expected = {name: [text, ""] for name, (_, text) in values.items()} | {"e[0]": ["1", ""], "s.a": ["2", ""]}
    assert cells(table) == expected
    assert table.numbers(1)[0] == table.numbers(2)[0] == 6.213


def test_a_pandas_category_of_numbers_is_a_category():
    rows = pd.DataFrame({"zone": [1, 2, 3] * 20, "label": ["a", "b", "a"] * 20})
    target = rows[["zone"]]  # the source's type decides
    model = library.fit(rows.astype("category"), target, algorithm="PBGD3", params={"omega": 100})
    assert model.predict(target).tolist() == rows.label.tolist()  # which no line through 1, 2 and 3 could give


def test_a_list_keeps_its_numbers_beside_text():
    table = as_table([[6.213, "1,5"]])
    assert (table.has_header, table.numbers(0)[0], table.numbers(1)[0]) == (False, 6.213, 1.5)


def test_a_structured_field_may_be_a_vector():
    array = np.array([([1.5, 2.5], b"a")], dtype=[("e", ">f8", 2), ("word", "S1")])
    assert cells(as_table(array)) == {"e[0]": ["1.5"], "e[1]": ["2.5"], "word": ["a"]}


@pytest.mark.slow
def test_polars_needs_no_pyarrow():
    program = (
        "import sys; sys.modules['pyarrow'] = None; import polars as pl;"
        "from pacda.io.readers.in_memory import as_table;"
        "print(as_table(pl.LazyFrame({'x': [0.5], 'word': pl.Series(['a'], dtype=pl.Categorical)})).texts(1))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "['a']\n"


@pytest.mark.parametrize(("key", "a", "b"), [(pa.string(), "a", "b"), (pa.int32(), 7, 9)])
def test_a_map_has_a_column_for_each_key(key, a, b):
    rows = pa.table({"m": pa.array([[(a, 1.5), (b, 2.5)], [(b, 3.5)], [], None], pa.map_(key, pa.float64()))})
    parquet.write_table(rows, "t")
    tables = [read_table(Path("t")), as_table(rows), *([as_table(pd.read_parquet("t"))] if a == "a" else [])]
    for table in tables:
        assert cells(table) == {f"m.{a}": ["1.5", "", "", ""], f"m.{b}": ["2.5", "3.5", "", ""]}


def test_a_map_with_a_repeated_key_is_refused_once_it_is_used():
    table = as_table(pa.table({"m": pa.array([[("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int8())), "x": [3]}))
    assert table.numbers(1).tolist() == [3]
    with pytest.raises(UserError, match=r"column 'm': .*duplicate key"):
        table.numbers(0)


def test_parquet_that_pandas_wrote_from_arrow_columns():
    columns = {"e": [[1.5, 2.5]], "s": [{"a": 1}], "d": [Decimal("1.25")], "word": ["a"], "n": [3]}
    TABLES["pandas on Arrow"](columns).assign(
        kind=pd.array(["b"], pd.ArrowDtype(pa.dictionary("int8", "str")))
    ).to_parquet("t")
    expected = {"e[0]": "1.5", "e[1]": "2.5", "s.a": "1", "d": "1.25", "word": "a", "n": "3", "kind": "b"}
    assert cells(read_table(Path("t"))) == {name: [text] for name, text in expected.items()}


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("pacda.io.readers.parts._PART_BYTES", 1)


@pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
@pytest.mark.slow
def test_float32_stays_float32_and_predicts_alike():
    (X, y), (X_target, _) = blobs([0.5, 0.5], 0), blobs([0.5, 0.5], 1)
    X, X_target, found = X.astype(np.float32), X_target.astype(np.float32), []
    for dtype in (np.float32, float):
        np.savez("s.npz", X=X.astype(dtype), y=y)
        model = library.fit("s.npz", X_target.astype(dtype))
        assert model.transform(X_target.astype(dtype)).dtype == dtype
        found.append(model.predict_proba(X_target))
    np.testing.assert_allclose(*found, atol=1e-4)
    assert row_hashes(X).tolist() == row_hashes(sparse.csr_array(X.astype(float))).tolist()


@pytest.mark.parametrize("convert", [lambda rows: rows.to_pandas(), pl.from_arrow, lambda rows: rows])
@pytest.mark.parametrize("last", [[5, 6], [5], [5, None], None])
@pytest.mark.usefixtures("small_parts")
def test_a_column_of_embeddings_is_read_at_once_unless_they_differ(convert, last):
    rows = pa.table({"e": pa.array([[1.5, 2]] * 600 + [last], pa.list_(pa.float32()))})
    rows.to_pandas().to_parquet("f")
    for table in (as_table(convert(rows)), read_table(Path("f"))):
        found = np.transpose([table.numbers(table.find(name)) for name in ("e[0]", "e[1]")])
        np.testing.assert_array_equal(found[-2:], np.array([[1.5, 2], [*(last or []), None, None][:2]], float))
        assert last != [5, 6] or table.columns[0].dtype == np.float32


@pytest.mark.parametrize("shape", [(0, 3), (5, 3), (3000, 700), (3, 2**20 + 1)])
def test_float32_rows_are_multiplied_in_double_precision(shape):
    random = np.random.default_rng(0)
    X, weights = random.standard_normal(shape, np.float32), random.standard_normal((shape[1], 2))
    np.testing.assert_allclose(times(X, weights), X.astype(float) @ weights, rtol=0, atol=1e-9)
