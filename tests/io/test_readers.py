import csv
import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pacda.core.errors import UserError
from pacda.io.cells import category, to_number
from pacda.io.matching import Schema, find_label
from pacda.io.readers import read_table

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)


def read(content, **options):
    Path("t").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(Path("t"), **options)


@in_one_folder
@given(
    st.lists(
        st.tuples(st.floats(-1e12, 1e12), st.text('ab ,;|"\n\té', max_size=8), st.integers(-99, 99)),
        min_size=3,
        max_size=12,
    ),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "A title\n\n"]),
)
def test_what_is_written_is_read_back(rows, marks, encoding, ending, title):
    text, rows = io.StringIO(), [(0.5, "first", 7), *rows]
    writer = csv.writer(text, delimiter=marks[0], lineterminator=ending)
    writer.writerows([("x", "words", "n"), *((repr(x).replace(".", marks[1]), words, n) for x, words, n in rows)])
    table = read((title + text.getvalue()).encode(encoding))
    assert table.names == ["x", "words", "n"]
    found = zip(table.numbers(0), map(str.strip, table.texts(1)), table.numbers(2), strict=True)
    assert list(found) == [(x, words.strip(), n) for x, words, n in rows]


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


@pytest.mark.parametrize(
    ("content", "names", "first"),
    [
        ("1,2,a\n3,4,b\n5,6,a\n7,8,b\n", ["column 1", "column 2", "column 3"], "1"),
        ("0,1,label\n1.5,2,a\n3,4,b\n5,6,a\n7,8,b\n", ["0", "1", "label"], "1.5"),
        ("0,1,2,label\n1.5,2,3,0\n3,4,1,1\n5,6,1,0\n", ["0", "1", "2", "label"], "1.5"),
        ("2022,2023,plan\n" + "7,1,a\n8,2,b\n" * 6, ["2022", "2023", "plan"], "7"),
        ("0,1,pro\n30,1.2,pro\n", ["column 1", "column 2", "column 3"], "0"),
        ("1,5;2,5\n3,5;4,5\n", ["column 1", "column 2"], "1,5"),
        ("# a b\n1.0 2.0\n3.0  4.0\n", ["a", "b"], "1.0"),
        ('"x","y"\n"r1",1,2\n"r2",3,4\n', ["column 1", "x", "y"], "r1"),
        ("Body,\nmass,height\nkg,cm\n1,2\n3,4\n5,6\nTotal,12\n", ["mass", "height"], "1"),
        ("e,x\np,y\ne,y\np,x\ne,x\np,y\n", ["column 1", "column 2"], "e"),
        ("review\nGood, really good\nNot for me\nA fine book\n", ["review"], "Good, really good"),
        ('text\tn\n"Open quote\t1\nshut" up\t2\n', ["text", "n"], '"Open quote'),
        ('{"a": {"b": 1}, "e": [1, 2]}\n\n{"E": [3, 4]}', ["a.b", "e[0]", "e[1]"], "1"),
    ],
)
def test_headers_are_found(content, names, first):
    table = read(content)
    assert (table.names, table.texts(0)[0]) == (names, first)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells, where most rows have 2"),
        ('a,b\n1,2\n3,"x\n4,5\n6,7\n', "line 3: a quote is not closed"),
        ("a;b\n1,234;x\n5,678;y\n", r"line 2, column 'a': '1,234' could be 1234 or 1.234; .*--decimal"),
        ("a,b\n1,x\n-inf,y\n", "line 3, column 'a': the value is infinite"),
        ("a,b\n1,x\n2,x\n3,y\n4,y\n5,x\nca. 3,y\n", "line 7, column 'a': 'ca. 3' is not a number"),
        ('{"a": 1}\n{"a": 2,}\n', "line 2: this is not valid JSON"),
        ('a,b\n1,"two\nlines"\n2,x\0y\n', "line 4: there is a NUL character"),
        (b"MATLAB 7.3 MAT-file", "may be damaged"),
    ],
)
def test_faults_are_named(content, message):
    with pytest.raises(UserError, match=message):
        read(content).numbers(0)


@pytest.mark.parametrize(
    ("content", "names", "n_rows"),
    [
        ("Not bad\nit broke on the first day\n", None, 2),
        ("review\nreview\ngood\n", ["review"], 2),
        ("review\nawful product\n10\n5\n1\n", ["review"], 4),
        ("plan,age\npro,30\naverage,40\n", (), 2),
        ("name,age,plan\nAnn,30,a\nBo,40,b\nTotal,70,\nAverage,35,\nTotal 2024,70,\n", (), 2),
    ],
)
def test_no_row_is_lost_or_gained(content, names, n_rows):
    assert len(read(content, names=names)) == n_rows


@pytest.mark.parametrize(
    "layout",
    [
        "a,b\n---,---\n{},{}\n{},{}\n",
        "a;b\n-;-\n{};{}\n{};{}\n",
        "a\tb\n===\t===\n{}\t{}\n{}\t{}\n",
        "a,b\n--------\n{},{}\n{},{}\n",
        "A title\n-------\na,b\n---,---\n{},{}\n{},{}\n",
        "| a | b |\n|---|---|\n| {} | {} |\n| {} | {} |\n",
        "# Results\n\n| a | b |\n| :-: | --: |\n| {} | {} |\n| {} | {} |\n",
        "|a|b|\n|-|-|\n|{}|{}|\n|{}|{}|\n",
        "a | b\n--- | ---\n{} | {}\n{} | {}\n",
        " a | b \n---+---\n {} | {}\n {} | {}\n(2 rows)\n",
        "+---+---+\n| a | b |\n+---+---+\n| {} | {} |\n| {} | {} |\n+---+---+\n",
    ],
)
@pytest.mark.parametrize("cells", [["1.5", "2", "3", "4"], ["1", "x", "2", "y"], ["p", "x", "q", "y"]])
@pytest.mark.parametrize("names", [(), ["a"]])
def test_a_rule_under_the_header_is_no_row(layout, cells, names):
    table = read(layout.format(*cells), names=names)
    assert (table.names, table.categories(0), table.categories(1)) == (["a", "b"], cells[::2], cells[1::2])


def test_dashes_among_the_rows_are_data():
    assert read("1,2\n-,-\n3,4\n").texts(0) == ["1", "-", "3"]
    assert len(read('n,note\n1,"a table:\n| a | b |\n|---|---|\n"\n2,none\n')) == 2


def test_a_doubtful_number_is_read_as_the_source_wrote_it():
    schema = Schema.of(read("a;b\n5.200,50;x\n"), None)
    Path("later").write_text("a;b\n5.200;x\n")
    assert schema.read(Path("later")).numbers(0).tolist() == [5200]


def test_an_option_settles_the_decimal_mark():
    assert [read("a;b\n1,234;x\n", decimal=mark).numbers(0)[0] for mark in ".,"] == [1234, 1.234]


def test_a_pickle_in_an_array_file_is_not_loaded():
    np.save(buffer := io.BytesIO(), np.array([[{}]], dtype=object))
    with pytest.raises(UserError, match="pickle"):
        read(buffer.getvalue())


@pytest.mark.parametrize(
    ("source", "target", "label"),
    [
        ("x,won", "x", 1),
        ("won,x", "won,x", None),
        ("Class,x", "class,x", 0),
        ("x,won,lost", "x", None),
        ("x,won,label", "x", 2),
        ("x,won,label", "x,label", None),
        ("x,y,won", "x,y", 2),
    ],
)
def test_the_label_is_inferred_only_where_that_is_safe(source, target, label):
    def table(header):
        rows = (",".join(str(k + 0.5 if name in "xy" else k % 2) for name in header.split(",")) for k in range(2, 9))
        return read("\n".join([header, *rows]))

    if label is None:
        with pytest.raises(UserError, match="--label"):
            find_label(table(source), table(target), None)
    else:
        assert find_label(table(source), table(target), None) == label
