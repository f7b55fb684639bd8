"""A cell that is stored as a number keeps its value, and a label is never infinite."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pacda.core.errors import UserError
from pacda.io.labels import Classes
from pacda.io.readers import read_parts, read_table

CODES = [2**60 + 1, 2**60 + 2]


def xlsx(rows):
    book = openpyxl.Workbook()
    for row in [list(rows[0]), *(list(row.values()) for row in rows)]:
        book.active.append(row)
    book.save("t")


def json_lines(rows):
    Path("t").write_text("\n".join(map(json.dumps, rows)))


def parquet(rows):
    pd.DataFrame(rows, dtype=object).to_parquet("t")


def stata(rows):
    pd.DataFrame(rows).to_stata("t", write_index=False)


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("save", [xlsx, json_lines, parquet])
def test_a_typed_number_is_not_read_with_a_decimal_comma(save, decimal):
    save([{"x": 6.213, "price": "1,5"}, {"x": 1.5, "price": "2,25"}, {"x": 7.0, "price": "1.234"}])
    for table in (read_table(Path("t"), decimal=decimal), *read_parts(Path("t"), decimal=decimal)):
        assert table.numbers(0).tolist() == [6.213, 1.5, 7]
        assert table.numbers(1).tolist() == [1.5, 2.25, 1234]
        assert table.categories(0) == ["6.213", "1.5", "7"]


@pytest.mark.parametrize("save", [xlsx, json_lines])
def test_numbers_and_text_in_one_column_are_each_read_in_their_own_way(save):
    save([{"x": x, "n": 1} for x in (6.213, "6.213", "2,5", 0.5, 1.5, "n/a")])
    np.testing.assert_array_equal(read_table(Path("t")).numbers(0), [6.213, 6213, 2.5, 0.5, 1.5, np.nan])


@pytest.mark.parametrize("save", [xlsx, json_lines])
def test_a_typed_number_says_nothing_of_how_text_is_written(save):
    save([{"x": x, "n": 0.5} for x in (1.5, 2.25, "1,234")])
    with pytest.raises(UserError, match=r"'1,234' could be 1234 or 1\.234"):
        read_table(Path("t")).numbers(0)


def test_decimals_and_nested_numbers_are_typed():
    parquet([{"d": Decimal("6.213"), "s": {"x": 6.213}, "e": [6.213], "price": "1,5"}])
    table = read_table(Path("t"), decimal=",")
    assert [table.numbers(k)[0] for k in range(4)] == [6.213, 6.213, 6.213, 1.5]


@pytest.mark.parametrize("save", [json_lines, parquet])
def test_long_codes_keep_every_digit_beside_a_missing_one(save):
    save([{"code": code, "s": {"code": code}, "e": [code, None]} for code in (*CODES, None)])
    table = read_table(Path("t"))
    for name in ("code", "s.code", "e[0]"):
        assert table.texts(table.find(name)) == table.categories(table.find(name)) == [*map(str, CODES), ""]
    assert Classes.of(table, 0).values.tolist() == CODES


def test_a_long_code_is_one_category_however_it_is_stored():
    parquet([{"whole": 10**15 + 1, "float": 1e15 + 1, "decimal": Decimal("1000000000000001.00")}])
    table = read_table(Path("t"))
    assert {table.categories(k)[0] for k in range(3)} == {table.texts(1)[0]} == {"1000000000000001"}
    np.save("t.npy", np.c_[CODES])
    assert read_table(Path("t.npy")).texts(0) == list(map(str, CODES))


@pytest.mark.parametrize("word", ["inf", "-Inf", "+INFINITY", "∞", "1e999"])
def test_an_infinite_label_is_refused_wherever_labels_are_read(pacda, word):
    rows = "x,label\n" + "".join(f"{k % 7}.5,{k % 2}\n" for k in range(30))
    Path("good").write_text(rows)
    Path("bad").write_text(f"{rows}1.5,{word}\n", encoding="utf-8")
    fit = ["fit", "-o", "m", "--algorithm=PBGD3", "--set=omega=1"]
    pacda(*fit, "good", "good")
    for command in (
        [*fit, "bad", "good"],
        [*fit, "good", "bad", "good"],
        [*fit, "good", "good", "--target-labels=bad"],
        ["score", "m", "bad"],
        ["certify", "m", "bad"],
    ):
        assert "bad, line 32, column 'label': the label is infinite" in pacda(*command, status=2).stderr


@pytest.mark.parametrize("save", [json_lines, parquet])
def test_a_typed_infinity_is_no_class(save):
    save([{"label": label} for label in (0.0, 1.0, -np.inf)])
    with pytest.raises(UserError, match="row 3, column 'label': the label is infinite"):
        Classes.of(read_table(Path("t")), 0)
