"""What a cell means: numbers in any convention, categories, dates, and cells that were stored as numbers."""

import json
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dresses import as_xlsx, read
from hypothesis import given
from hypothesis import strategies as st

from pacda.core.errors import UserError
from pacda.io.cells import category, to_date, to_number, to_seconds
from pacda.io.labels import Classes
from pacda.io.matching import Schema
from pacda.io.readers import read_parts, read_table


@given(st.floats(-1e15, 1e15).map(lambda value: round(value, 2)))
def test_numbers_are_read_in_any_convention(value):
    english = f"{value:,.2f}"
    assert to_number(english) == to_number(english.translate(str.maketrans(",.", ".,")), ",") == value
    assert to_number(english.translate(str.maketrans(",.-", "\u202f,−")), ",") == value


@pytest.mark.parametrize(
    ("text", "value"),
    [("(1.5)", -1.5), ("2-", -2), ("$3", 3), ("50 %", 0.5), ("１２", 12), ("1,23", None), ("1_0", None), ("1-2", None)],
)
def test_what_counts_as_a_number(text, value):
    assert to_number(text) == value


def test_spellings_of_one_category():
    assert len({category(text) for text in ("1", "+1", "1.0", "1,0", " 1e0", "TRUE")}) == 1
    assert category("12345678901234567") != category("12345678901234568")


def test_a_doubtful_number_is_read_as_the_source_wrote_it():
    schema = Schema.of(read("a;b\n5.200,50;x\n"), None)
    Path("later").write_text("a;b\n5.200;x\n")
    assert schema.read(Path("later")).numbers(0).tolist() == [5200]


def test_an_option_settles_the_decimal_mark():
    assert [read("a;b\n1,234;x\n", decimal=mark).numbers(0)[0] for mark in ".,"] == [1234, 1.234]


LONG_CODES = [2**60 + 1, 2**60 + 2]


def xlsx(rows):
    as_xlsx([list(rows[0]), *(list(row.values()) for row in rows)])


def json_lines(rows):
    Path("t").write_text("\n".join(map(json.dumps, rows)))


def parquet_rows(rows):
    pd.DataFrame(rows, dtype=object).to_parquet("t")


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("save", [xlsx, json_lines, parquet_rows])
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
    parquet_rows([{"d": Decimal("6.213"), "s": {"x": 6.213}, "e": [6.213], "price": "1,5"}])
    table = read_table(Path("t"), decimal=",")
    assert [table.numbers(k)[0] for k in range(4)] == [6.213, 6.213, 6.213, 1.5]


@pytest.mark.parametrize("save", [json_lines, parquet_rows])
def test_long_codes_keep_every_digit_beside_a_missing_one(save):
    save([{"code": code, "s": {"code": code}, "e": [code, None]} for code in (*LONG_CODES, None)])
    table = read_table(Path("t"))
    for name in ("code", "s.code", "e[0]"):
        assert table.texts(table.find(name)) == table.categories(table.find(name)) == [*map(str, LONG_CODES), ""]
    assert Classes.of(table, 0).values.tolist() == LONG_CODES


def test_a_long_code_is_one_category_however_it_is_stored():
    parquet_rows([{"whole": 10**15 + 1, "float": 1e15 + 1, "decimal": Decimal("1000000000000001.00")}])
    table = read_table(Path("t"))
    assert {table.categories(k)[0] for k in range(3)} == {table.texts(1)[0]} == {"1000000000000001"}
    np.save("t.npy", np.c_[LONG_CODES])
    assert read_table(Path("t.npy")).texts(0) == list(map(str, LONG_CODES))


DATES = """2021-03-04 17:05|2021-03-04T17:05:00Z|2021-03-04T17:05:00.000+09:00|2021/3/4 17:05|2021.03.04 17:05
04/03/2021 17:05|4.3.21 17:05|4. 3. 2021 17:05|04-03-2021, 5:05 PM|17:05 04/03/2021|4 March 2021 at 5:05pm
Thursday, March 4th, 2021 17:05|04-MAR-21 17:05|Thu Mar  4 17:05:00 2021|Thu, 04 Mar 2021 17:05:00 GMT|20210304T170500
04/Mar/2021:17:05:00 +0100|2021-03-04 17:05:00 EST|2021年3月4日 17:05|2021년 3월 4일 17:05|2021-Mar-04 17:05"""
DURATIONS = """26:30|26:30:00|1 day, 2:30:00|1 days 02:30:00.000|1.02:30:00|P1DT2H30M|PT26.5H|P0DT26H30M0S|1d 2h 30m
26h30min|1 day, 2 hours and 30 minutes|1590 mins|26,5 h|95400s"""


@pytest.mark.parametrize("text", DATES.replace("\n", "|").split("|"))
def test_spellings_of_a_date(text):
    assert to_date(text) == datetime(2021, 3, 4, 17, 5)


@pytest.mark.parametrize("text", ["2021-03", "2021/03", "03/2021", "March 2021", "20210301", "01Mar2021", "1/3/21"])
def test_spellings_of_a_month(text):
    assert to_date(text) == datetime(2021, 3, 1)


@pytest.mark.parametrize(
    "text", ["May", "May 5", "market 2021", "2021", "2021.03", "18-35", "10.0.0.1", "2021-02-30", "12:30", "555-12-34"]
)
def test_what_is_no_date(text):
    assert to_date(text) is to_date(text, day_first=False) is None


@pytest.mark.parametrize("text", DURATIONS.replace("\n", "|").split("|"))
def test_spellings_of_a_duration(text):
    assert to_seconds(text) == 26.5 * 3600


def test_signs_clocks_and_what_is_no_duration():
    assert set(map(to_seconds, ["-1:30", "-1 days +22:30:00", "-PT90M", "-1h 30m"])) == {-5400}
    assert list(map(to_seconds, ["12:30 AM", "12:30 PM", "2:30 pm"])) == [1800, 45_000, 52_200]
    assert set(map(to_seconds, ["12", "3 apples", "P1M", "p", "2 months", "1:2"])) == {None}
