"""The quick and small ways through large files give what the careful ones do."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from samples import blobs
from scipy import sparse
from tables import QUICK, fit, orders

import pacda as library
from pacda.core.errors import UserError
from pacda.core.ledger import row_hashes
from pacda.core.rows import times
from pacda.io.readers import read_parts, read_table
from pacda.io.readers.in_memory import as_table

RANDOM = np.random.default_rng(0)
LINES = ["x,code,id,day,label"] + [
    f"{x:.{k % 18}{'fe'[k % 2]}},{k % 9:03},{10**17 + k},{k % 28 + 1}/03/2021, {'yes' if x > 0 else 'no'}"
    for k, x in enumerate(RANDOM.standard_normal(1200))
]
# For each, the lines to insert and where, and whether the file is then still regular.
CHANGES = {
    "none": (0, [], True),
    "missing values": (550, [",NA,1,,no", "", "-0,nan,2,,no"], True),
    "the NaN of C": (550, ["-nan,+nan,1,,no"], True),
    "a percentage": (550, ["5%,1,1,,no"], True),
    "a word": (550, ["oops,1,1,,no"], True),
    "an infinity": (550, ["inf,1,1,,no"], True),
    "Python's spelling": (550, ["1_0,0x1,1,,no"], True),
    "a title": (0, ["Sales,,,,"], False),
    "units": (1, ["kg,,,,"], False),
    "an empty row": (550, [",,,,"], False),
    "a second header": (550, ["\ufeff" + LINES[0]], False),
    "a ragged row": (550, ["1,2,3,,no,extra"], False),
    "quotes": (550, ['"1,5",1,1,,no'], False),
    "a total": (1201, ["Total,9,,,"], False),
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("pacda.io.readers.parts._PART_BYTES", 1)


def attempt(function, *arguments):
    try:
        values = np.asarray(function(*arguments))
        return np.where(np.isnan(values), np.nan, values).tobytes()  # a NaN's sign means nothing
    except UserError as error:
        return str(error)


def content(path, **options):
    try:
        table = read_table(Path(path), **options)
    except UserError as error:
        return str(error), False
    columns = [(table.texts(k), attempt(table.numbers, k), table.day_first(k)) for k in range(len(table.names))]
    found = table.names, table.lines.tolist(), table.notices, table.evident_decimal, columns
    return found, table.spelled is not None


@pytest.mark.parametrize("change", CHANGES)
def test_the_librarys_parse_equals_the_careful_one(change):
    at, inserted, is_regular = CHANGES[change]
    Path("f").write_text("\n".join([*LINES[:at], *inserted, *LINES[at:]]), "utf-8")
    assert content("f", quick=True) == (content("f")[0], is_regular)


@pytest.mark.parametrize(
    ("separator", "first", "decimal"), [("\t", 0, None), (",", 1, None), (";", 0, None), (",", 0, ",")]
)
def test_it_does_so_with_other_separators_and_without_a_header(separator, first, decimal):
    Path("f").write_text("\r\n".join(LINES[first:]).replace(",", separator))
    is_regular = separator != ";" and not decimal
    assert content("f", decimal=decimal, quick=True) == (content("f", decimal=decimal)[0], is_regular)
    parts = list(read_parts(Path("f"), decimal=decimal))
    assert [part.columns[0].dtype == float for part in parts] == [is_regular] * 3
    assert parts[1].take(np.array([3])).texts(1) == [f"{503 % 9:03}"]


@pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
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
def test_a_column_of_embeddings_is_read_at_once_unless_they_differ(convert, last):
    rows = pa.table({"e": pa.array([[1.5, 2]] * 600 + [last], pa.list_(pa.float32()))})
    rows.to_pandas().to_parquet("f")
    for table in (as_table(convert(rows)), read_table(Path("f"))):
        found = np.transpose([table.numbers(table.find(name)) for name in ("e[0]", "e[1]")])
        np.testing.assert_array_equal(found[-2:], np.array([[1.5, 2], [*(last or []), None, None][:2]], float))
        assert last != [5, 6] or table.columns[0].dtype == np.float32


def test_certify_joins_the_weights_of_a_files_parts(pacda, monkeypatch):
    monkeypatch.setattr("pacda.io.readers.parts._PART_BYTES", 1)
    source, later = (orders(n, n).drop(columns=["note", "wait"]) for n in (200, 1000))
    model = fit(source.assign(w=1 + source.index % 2), source, weight="w", **QUICK)
    library.save(model, "m")
    later["w"] = np.repeat([1, 3], 500)  # the same throughout each part
    later.to_csv("t", index=False)
    found = json.loads(pacda("certify", "m", "t", "--fresh", "--format=json").stdout)
    assert found["quantities"] == pytest.approx(library.certify(model, later, later.label, fresh=True).quantities)
    assert found["quantities"]["n_source"] == pytest.approx(500 / 3 + 500, abs=40)
    later.assign(w=later.w.where(later.index >= 500)).to_csv("t", index=False)
    assert "500 labelled rows have no 'w'" in pacda("certify", "m", "t", status=2).stderr


def test_score_and_certify_in_parts_equal_the_whole(pacda):
    source, later = (orders(n, n).drop(columns="note").astype({"wait": str}) for n in (200, 1300))
    library.save(model := fit(source, later, **QUICK), "m")
    later.assign(label=later.label.where(later.index > 600)).to_csv("t", index=False)
    known, result = later[601:], pacda("score", "m", "t", "--format=json")
    assert json.loads(result.stdout)["error"] == pytest.approx(1 - model.score(known))
    assert "601 of the 1300 rows of t have no label" in result.stderr
    found = json.loads(pacda("certify", "m", "t", "t", "--format=json").stdout)
    assert found["quantities"] == pytest.approx(library.certify(model, known, known.label, later).quantities)
    later.assign(label=np.where(later.index > 600, "odd", None)).to_csv("t", index=False)
    assert "has the labels odd" in pacda("score", "m", "t", status=2).stderr
    pd.read_csv("t").drop(columns="label").to_csv("t", index=False)
    assert "has no labels" in pacda("score", "m", "t", status=2).stderr


@pytest.mark.parametrize("shape", [(0, 3), (5, 3), (3000, 700), (3, 2**20 + 1)])
def test_float32_rows_are_multiplied_in_double_precision(shape):
    random = np.random.default_rng(0)
    X, weights = random.standard_normal(shape, np.float32), random.standard_normal((shape[1], 2))
    np.testing.assert_allclose(times(X, weights), X.astype(float) @ weights, rtol=0, atol=1e-9)


def coded(n_rows, seed):
    """Every column is numeric, so NumPy parses a long file. The label comes first, and follows a code."""
    random = np.random.default_rng(seed)
    x, code = random.normal(size=n_rows).round(3), random.integers(4, size=n_rows)
    return pd.DataFrame(
        {"label": (code % 2) ^ (x > 1.5), "x": x, "code": code, "other": random.integers(9, size=n_rows)}
    )


@pytest.mark.parametrize("n_rows", [100, 1100])
def test_a_sheet_and_its_target_may_both_be_parsed_quickly(pacda, n_rows):
    source, target = coded(300, 0), coded(1500, 1)
    source.to_csv("s", index=False)
    target.drop(columns="label").to_csv("t", index=False)
    pacda("fit", "s", "t", "--label=label", "--categorical=code", "-o", "m")
    pacda("audit", "m", "t", f"--rows={n_rows}", "-o", "sheet.csv")
    sheet = pd.read_csv("sheet.csv")
    rows = target.iloc[sheet.row - 1]
    sheet.assign(label=rows.label.to_numpy()).to_csv("sheet.csv", index=False)
    error = pytest.approx(1 - library.load("m").score(rows))
    assert json.loads(pacda("audit", "m", "t", "--labels", "sheet.csv", "--format=json").stdout)["error"] == error
    assert json.loads(pacda("score", "m", "sheet.csv", "--format=json").stdout)["error"] == error
    found = json.loads(pacda("certify", "m", "s", "t", "--target-labels=sheet.csv", "--format=json").stdout)
    assert found["quantities"]["target_vote_risk"] == error
    by_sheet, by_rows = (
        library.fit("s", "t", label="label", categorical="code", target_labels=each)
        for each in ("sheet.csv", rows.sort_index())
    )
    np.testing.assert_allclose(by_sheet.decision_function("t"), by_rows.decision_function("t"))


def test_a_part_with_no_readable_date_is_judged_with_the_rest_of_its_file(pacda):
    rows = coded(1300, 0).assign(day=pd.date_range("2020-01-01", periods=1300).strftime("%Y-%m-%d"))
    library.save(fit(rows, rows, **QUICK), "m")
    rows.loc[400:, "day"] = None
    rows.assign(day=rows.day.where(rows.index < 1299, "pending")).to_csv("t", index=False)
    assert "'pending' is not a date like the others. Taken as missing" in pacda("score", "m", "t").stderr
    rows.assign(day="pending").to_csv("t", index=False)
    assert "'pending' is not a date" in pacda("score", "m", "t", status=2).stderr


def test_certify_names_the_line_of_a_new_label_in_a_later_part(pacda):
    library.save(fit(rows := coded(501, 0), rows, **QUICK), "m")
    rows.assign(label=rows.label.where(rows.index < 500, 7)).to_csv("t", index=False)
    assert "line 502: this label is none" in pacda("certify", "m", "t", status=2).stderr
