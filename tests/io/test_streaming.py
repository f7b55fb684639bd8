"""A file that is read in parts gives what it gives whole."""

import gzip
import json
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dresses import DRESSES, customers
from samples import reviews, write_svmlight
from tables import QUICK, fit, orders

import pacda as library
from pacda.io.readers import read_parts, read_table

TARGET = customers(40, 1).drop(columns="outcome")


def fitted(source, target, texts=()):
    return library.fit(source, target, text=texts, algorithm="PBGD3", params={"omega": 1})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    customers(60, 0).to_csv(folder / "s", index=False)
    TARGET.to_csv(folder / "t", index=False)
    library.save(fitted(folder / "s", folder / "t", ["note"]), folder / "m")
    return folder / "m"


@pytest.fixture
def in_parts(monkeypatch):
    """From the call on, a part is seven rows, and a block of the file five bytes."""

    def shrink():
        monkeypatch.setattr("pacda.io.readers.parts._PART_BYTES", 0)
        monkeypatch.setattr("pacda.io.readers.parts._FEWEST_ROWS", 7)
        monkeypatch.setattr("pacda.io.files._BLOCK", 5)

    return shrink


@pytest.mark.parametrize("dress", DRESSES)
def test_parts_give_the_output_of_the_whole(pacda, model, in_parts, dress):
    DRESSES[dress](TARGET, "t")
    whole = pacda("predict", model, "t", "--keep", "note").stdout
    in_parts()
    assert [len(part) for part in read_parts(Path("t"))] == ([40] if dress == "Stata" else [7] * 5 + [5])
    assert pacda("predict", model, "t", "--keep", "note").stdout == whole


def test_svmlight_parts_of_different_widths(pacda, in_parts):
    X, y, X_target, _ = reviews(m=30, d=200)
    write_svmlight("s", X.toarray(), y)
    write_svmlight("t", np.r_[np.zeros((7, 200)), X_target.toarray()], [0] * (7 + X_target.shape[0]))
    Path("t.svm.gz").write_bytes(gzip.compress(Path("t").read_bytes()))
    library.save(fitted(Path("s"), Path("s")), "m")
    whole, matrix = pacda("predict", "m", "t").stdout, read_table(Path("t")).matrix
    in_parts()
    assert pacda("predict", "m", "t.svm.gz").stdout == whole
    assert (read_table(Path("t")).matrix != matrix).nnz == 0


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("a;b\n" + "1.234;x\n" * 9 + "0,5;y\n", [1234] * 9 + [0.5]),
        ("a;b\n" + "1,234;7\n" * 9 + "5;2,25\n", [1.234] * 9 + [5]),
        ("a,b\n" + "1,5\n" * 7 + "a,b\n2,6\nTotal,9\nA note\n", [1] * 7 + [2]),
        ('{"b": 1}\n' * 8 + '{"A": 2,\n "b": 1}\n{"a": 3}', [np.nan] * 8 + [2, 3]),
    ],
)
def test_the_last_rows_decide_how_the_first_are_read(in_parts, content, values):
    Path("t").write_text(content)
    in_parts()
    for parts in (read_parts(Path("t")), [read_table(Path("t"))]):
        np.testing.assert_array_equal(np.concatenate([part.numbers(part.find("a")) for part in parts]), values)


def test_parquet_batches_keep_the_index_and_whole_numbers(in_parts):
    frame = pd.DataFrame({"code": pd.array([2**60 + 1] * 9 + [None]), "e": [[1.0]] * 9 + [[1.0, 2.0]]})
    frame.set_axis(pd.RangeIndex(5, 25, 2, name="id")).to_parquet("t", row_group_size=4)
    in_parts()
    parts = list(read_parts(Path("t")))
    assert [part.names for part in parts] == [["id", "code", "e[0]", "e[1]"]] * 2
    assert [parts[1].texts(k) for k in (0, 1, 3)] == [["19", "21", "23"], [str(2**60 + 1)] * 2 + [""], ["", "", "2.0"]]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("oops,1,red,fine", "t, line 44, column 'size': 'oops' is not a number"),
        ("1,1,red", "t, line 44: 3 cells"),
        ("1,1,r\0d,fine", "t, line 44: there is a NUL character"),
        ('1,1,red,"open\n1,1,red,fine', "t, line 44: a quote is not closed"),
    ],
)
def test_a_late_fault_names_its_line_and_nothing_is_written(pacda, model, in_parts, last, message):
    Path("t").write_text(f'{TARGET.to_csv(index=False)}1,1,red,"two\nlines"\n{last}\n')
    Path("out").write_text("the old predictions")
    in_parts()
    assert message in pacda("predict", model, "t", "-o", "out", status=2).stderr
    assert pacda("predict", model, "t", status=2).stdout == ""
    assert {path.name for path in Path().iterdir()} == {"out", "t"}
    assert Path("out").read_text() == "the old predictions"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_like_a_file(pacda, model):
    TARGET.to_csv("t", index=False)
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[gzip.compress(Path("t").read_bytes())], daemon=True).start()
    assert pacda("predict", model, "pipe").stdout == pacda("predict", model, "t").stdout


@pytest.fixture
def predicted(pacda):
    Path("s").write_text("x,note,label\n" + "".join(f"{k % 7},a{k % 3},{k % 7 > 3}\n" for k in range(40)))
    pacda("fit", "s", "s", "--label=label", "--algorithm=SVM", "--set=C=1", "-o", "m")

    def run(text, *flags):
        Path("t").write_text(text, encoding="utf-8")
        return pacda("predict", "m", "t", *flags)

    return run


def test_no_row_goes_missing_in_silence(predicted):
    assert len(predicted('x\tnote\n1\t"Big\n2\ta1\n3\tpipe 5"\n4\ta0\n').stdout.splitlines()) == 5
    assert len(predicted('x\tnote\n1\t"two\nlines"\n4\ta0\n').stdout.splitlines()) == 3
    assert len(predicted("\ufeffx,note\n1,a1\n2,a1\n" * 2).stdout.splitlines()) == 5
    assert "were skipped, the first on line 3" in predicted("x,note\n1,a1\n,\n2,a1\n").stderr


def test_an_output_stays_the_link_or_the_pipe_that_it_was(predicted):
    expected = predicted("x,note\n1,a1\n").stdout
    Path("real").touch(0o600)
    Path("link").symlink_to("real")
    predicted("x,note\n1,a1\n", "-o", "link")
    assert (Path("link").is_symlink(), Path("real").read_text(), Path("real").stat().st_mode & 0o777) == (
        True,
        expected,
        0o600,
    )
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    predicted("x,note\n1,a1\n", "-o", "pipe")
    assert os.read(reader, 1000).decode() == expected
    os.close(reader)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("pacda.io.readers.parts._PART_BYTES", 1)


@pytest.mark.usefixtures("small_parts")
def test_certify_joins_the_weights_of_a_files_parts(pacda):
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


@pytest.mark.usefixtures("small_parts")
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


def coded(n_rows, seed):
    """Every column is numeric, so NumPy parses a long file. The label comes first, and follows a code."""
    random = np.random.default_rng(seed)
    x, code = random.normal(size=n_rows).round(3), random.integers(4, size=n_rows)
    return pd.DataFrame(
        {"label": (code % 2) ^ (x > 1.5), "x": x, "code": code, "other": random.integers(9, size=n_rows)}
    )


@pytest.mark.parametrize("n_rows", [100, 1100])
@pytest.mark.usefixtures("small_parts")
def test_a_sheet_and_its_target_may_both_be_parsed_quickly(pacda, n_rows):
    source, target = coded(300, 0), coded(1500, 1)
    source.to_csv("s", index=False)
    target.drop(columns="label").to_csv("t", index=False)
    pacda("fit", "s", "t", "--label=label", "--categorical=code", "--algorithm=PBGD3", "--set=omega=10", "-o", "m")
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
        library.fit(
            "s",
            "t",
            label="label",
            categorical="code",
            target_labels=each,
            algorithm="PBGD3",
            params={"omega": [1, 10]},
        )
        for each in ("sheet.csv", rows.sort_index())
    )
    np.testing.assert_allclose(by_sheet.decision_function("t"), by_rows.decision_function("t"))


@pytest.mark.usefixtures("small_parts")
def test_a_part_with_no_readable_date_is_judged_with_the_rest_of_its_file(pacda):
    rows = coded(1300, 0).assign(day=pd.date_range("2020-01-01", periods=1300).strftime("%Y-%m-%d"))
    library.save(fit(rows, rows, **QUICK), "m")
    rows.loc[400:, "day"] = None
    rows.assign(day=rows.day.where(rows.index < 1299, "pending")).to_csv("t", index=False)
    assert "'pending' is not a date like the others. Taken as missing" in pacda("score", "m", "t").stderr
    rows.assign(day="pending").to_csv("t", index=False)
    assert "'pending' is not a date" in pacda("score", "m", "t", status=2).stderr


@pytest.mark.usefixtures("small_parts")
def test_certify_names_the_line_of_a_new_label_in_a_later_part(pacda):
    library.save(fit(rows := coded(501, 0), rows, **QUICK), "m")
    rows.assign(label=rows.label.where(rows.index < 500, 7)).to_csv("t", index=False)
    assert "line 502: this label is none" in pacda("certify", "m", "t", status=2).stderr
