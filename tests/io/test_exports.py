"""Tables as databases, survey tools, Spark and Stata export them."""

import csv
import io
import json
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from pacda.core.errors import UserError
from pacda.encoding.columns import fit_encoder, holds_dates, holds_numbers
from pacda.encoding.groups import with_groups
from pacda.io.readers import read_parts, read_table
from pacda.io.readers.in_memory import as_table
from pacda.io.samples import read_samples

X = [k * 37 % 41 / 4 for k in range(40)]
FRAME = pd.DataFrame({"x": X, "label": ["yes" if x > 5 else "no" for x in X]})
ANSWERS = [[5000 + k, ["Often", "Never"][k % 2], ["Red", ""][k % 3 > 0], ["Blue", ""][k % 4 > 0]] for k in range(40)]
QUESTIONS = ["Response ID", "Do you smoke?", "Which colours\ndo you like? - Red", "Which colours do you like? - Blue"]
CODES, IMPORTS = ["ID", "Q1", "Q2_1", "Q2_2"], [json.dumps({"ImportId": f"QID{k}"}) for k in range(4)]
SURVEYS = {
    "Qualtrics": ([CODES, QUESTIONS, IMPORTS], CODES),
    "Qualtrics for Excel": ([CODES, QUESTIONS], CODES),
    "SurveyMonkey": (
        [["ID", "Smoke?", "Colours", ""], ["", "Response", "Red", "Blue"]],
        ["ID", "Smoke?", "Colours", "Colours: Blue"],
    ),
    "SurveyMonkey without options": ([CODES, ["", "Response", "Response", "Open-Ended Response"]], CODES),
}


def as_csv(rows, path="t"):
    csv.writer(text := io.StringIO()).writerows(rows)
    Path(path).write_text(text.getvalue(), newline="")
    return Path(path)


def as_xlsx(rows, path="t"):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return Path(path)


def encoder(source, target=None, **options):
    return fit_encoder(read_samples([source], source if target is None else target, **options))


@pytest.mark.parametrize("null", ["\\N", "(null)", "<null>", "[NULL]", "#NULL!"])
def test_a_databases_null_is_no_number_and_no_label(null):
    rows = [["x", "label"], *FRAME.to_numpy().tolist(), [null, "no"], [1, null]]
    samples = read_samples([as_csv(rows, "s")], as_csv([rows[0], *([x, null] for x in X)]))
    assert (samples.classes.names, len(samples.sources[0]), samples.target.is_empty(1)) == (["no", "yes"], 41, True)
    np.testing.assert_array_equal(samples.sources[0].numbers(0), [*X, np.nan])


@pytest.mark.parametrize("n_rows", [3, 40])
@pytest.mark.parametrize("known", [0, 4])
@pytest.mark.parametrize("save", [as_csv, as_xlsx])
@pytest.mark.parametrize("survey", SURVEYS)
def test_a_surveys_headings_are_no_rows(survey, save, known, n_rows):
    headings, names = SURVEYS[survey]
    path = save(headings + ANSWERS[:n_rows])
    for table in (read_table(path, names[:known]), *read_parts(path, names[:known])):
        assert (table.names, table.numbers(0).tolist()) == (names, list(range(5000, 5000 + n_rows)))
        assert sum("is not data" in notice for notice in table.notices) == len(headings) - 1


@pytest.mark.parametrize("survey", SURVEYS)
def test_joined_surveys_repeat_all_their_headings(survey):
    assert len(read_table(as_csv(2 * (SURVEYS[survey][0] + ANSWERS)))) == 80


def test_a_model_that_numbered_an_option_still_finds_it():
    assert read_table(as_csv(SURVEYS["SurveyMonkey"][0] + ANSWERS), ["ID", "column 4"]).names[3] == "column 4"


@pytest.mark.parametrize(
    "first", [["oops", "Often", "", ""], [4999, "Response", "Green", "Why?"], ["", "Rarely", "Green", ""]]
)
def test_an_odd_first_answer_is_kept(first):
    assert len(read_table(as_csv([CODES, first, *ANSWERS]), CODES)) == 41


@pytest.mark.parametrize(
    ("header", "first", "usual"),
    [
        ("remark,city,,label", ",Paris,x,yes", ",Rome,y,no"),
        ("subject,type,n", "hello,Response,", "hi {},Question,{}"),
        ("id,email,phone,channel,backup,n", "u,,,email,phone,", "u{},a,b,post,post,{}"),
        ("age,sex", "unknown,M", "{},M"),
    ],
)
def test_a_first_row_that_only_resembles_a_heading_is_kept(header, first, usual):
    Path("t").write_text("\n".join([header, first, *(usual.format(k, k) for k in range(30))]))
    assert len(read_table(Path("t"), header.split(","))) == 31


def test_a_databases_null_is_no_class_and_no_group():
    source = FRAME.assign(who=[f"c{k // 2}" if k < 20 else "\\N" for k in range(40)])
    known = source.assign(label=source.label.mask(source.index < 2, "\\N"))
    samples = with_groups(read_samples([source], source, "label", target_labels=[known], group="who"))
    assert (samples.classes.names, len(set(samples.problem.first_in_group[:40]))) == (["no", "yes"], 30)


def test_pairs_of_questions_are_data():
    assert len(read_table(as_csv([["a", "b"], *([f"Why {k}?", f"How {k}?"] for k in range(9))]), ["a", "b"])) == 9


@pytest.mark.parametrize("stray", [",", ",,", ",,,,,,", ";;;", " , ,", '"",""', "\t\t"])
@pytest.mark.parametrize("lines", [["a,b,c", "1,x,2", "3,y,4"], ["a;b;c", "1;x;2,5", "3;y;4,5"], ["a", "1", "3"]])
def test_stray_separators_are_no_rows(lines, stray):
    Path("t").write_text(f"\n{stray}\n{stray}\n".join(["", *lines, ""]))
    for table in (read_table(Path("t")), *read_parts(Path("t"))):
        assert (table.names[0], table.numbers(0).tolist()) == ("a", [1, 3])


def test_an_empty_last_row_is_noticed():
    assert "the first on line 4" in read_table(as_csv([["a", "b"], [1, 2], [3, 4], ["", ""]])).notices[0]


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


@pytest.mark.parametrize("remarks", [["ask at desk 1", "ask at desk 2", "17"], ["5 min", "call", "write"], ["x", "1"]])
def test_a_mostly_empty_column_of_remarks_is_no_number(remarks):
    frame = pd.concat([FRAME] * 10, ignore_index=True).assign(remarks=[*remarks, *[""] * (400 - len(remarks))])
    assert encoder(frame).describe() == "numbers: x"


@pytest.mark.parametrize("drop", [[], ["Note"], ["3", "4"]])
def test_columns_that_share_a_name_are_left_out(drop):
    path = as_csv([["x", "label", "Note", "note"], *([*row, "u", k] for k, row in enumerate(FRAME.to_numpy()))])
    assert encoder(path, drop=drop).describe() == "numbers: x"
    assert "columns 3 and 4 are both called" in read_table(path).notices[0]
    assert next(read_parts(path)).texts(3)[:2] == ["0", "1"]


def test_a_column_in_use_needs_a_name_of_its_own():
    with pytest.raises(UserError, match="columns 2 and 3 are both called 'label'"):
        encoder(FRAME[["x", "label", "label"]], FRAME[["x"]])
    with pytest.raises(UserError, match="needs: x"):
        encoder(FRAME).encode(as_table(FRAME[["x", "x"]]))


def json_with_one_name_twice():
    Path("t").write_text("\n".join(json.dumps({"x": x, "bad": 1, "Bad": 2}) for x in X))


def parquet_with_impossible_dates():
    bad = {"bad": pa.array([2**30] * 40, pa.date32()), "worse": pa.array([2**62] * 40, pa.timestamp("us", "UTC"))}
    parquet.write_table(pa.table({"x": X, **bad}), "t")


UNUSED = {
    "formulas": lambda: as_xlsx([["x", "bad"], *([x, "=A2+1"] for x in X)]),
    "infinities": lambda: as_csv([["x", "bad"], *([x, "inf"] for x in X)]),
    "JSON": json_with_one_name_twice,
    "Parquet": parquet_with_impossible_dates,
}


@pytest.mark.parametrize("fault", UNUSED)
def test_a_fault_in_an_unused_column_blocks_nothing(fault):
    UNUSED[fault]()
    fitted = encoder(FRAME, Path("t"))
    for table in (read_table(Path("t")), *read_parts(Path("t"))):
        np.testing.assert_array_equal(fitted.encode(table), fitted.encode(as_table(FRAME)))


def test_a_formula_without_a_value_is_refused_once_it_is_used():
    UNUSED["formulas"]()
    with pytest.raises(UserError, match="row 2, column 'bad': the formula has no stored value"):
        encoder(FRAME.assign(bad=X), Path("t"))


@pytest.mark.parametrize("given", [None, "tags"])
@pytest.mark.parametrize("save", ["to_json", "to_parquet", None])
@pytest.mark.parametrize("pair", [["a", "b"], [0, 1], [{"name": "a"}, {"name": "b"}]])
def test_a_list_is_no_label(pair, save, given):
    source = FRAME[["x"]].assign(tags=[pair if k % 9 == 8 else [pair[k % 2]] for k in range(40)])
    if save:
        getattr(source, save)("s", **({"orient": "records"} if save == "to_json" else {}))
    with pytest.raises(UserError, match="column 'tags': the label is a list"):
        read_samples([Path("s") if save else source], FRAME[["x"]], given)


@pytest.mark.parametrize("label", [{"a", "b"}, frozenset("ab"), ("a", "b"), "['a', 'b']", "{a,b}"])
def test_nor_is_a_set_or_a_written_list(label):
    with pytest.raises(UserError, match="row 40, column 'label': the label is a list"):
        encoder(FRAME.assign(label=[*FRAME.label[:-1], label]))


@pytest.mark.parametrize("labels", [[["a"], ["b"]], ["(0, 5]", "[5, 9)"]])
def test_a_list_of_one_or_an_interval_is_a_class(labels):
    assert len(read_samples([FRAME.assign(label=labels * 20)], FRAME).classes.names) == 2
