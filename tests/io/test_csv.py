"""Text files: their encodings, separators, headers and notes, and the agreement of the two parsers."""

import csv
import io
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from dresses import as_csv, as_xlsx, read
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pacda.core.errors import UserError
from pacda.io.files import text_lines
from pacda.io.readers import read_parts, read_table

WESTERN = ["é", "café", "Größe", "„Spaß“", "€5", "±½°", "naïve — “so”", "ÀÉÎÕÜ", "ÿ", "™©®", "São João", "x\xa0y"]
WORDS = [
    *WESTERN,
    *("plain", "Привет", "Ελλάδα", "שלום", "مرحبا", "上海马上"),
    *("こんにちは", "한국어", "ไทย", "हिन्दी", "ગુજરાતી"),
    *("Łódź", "“一”", "😊😀🎉", "∑∫√≈⊕", "│┌─┐▓", "aЖ中ع☃", "\u200b\ue000\ufffd", "Ã©", "\x1b[1m", "#$%^&*"),
]
WIDE = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


def decoded(content):
    return list(text_lines(io.BytesIO(content), "t"))


def texts(word):
    yield from (f"a,b\n1,{word}\n", f"{word},{word}\n{word},1", f'[{{"a": "{word}"}}]', f"{word}\n{word}\n")
    yield "id;text\n" + "".join(f"{k};{word}\n" for k in range(400))
    yield "text,y\n" + f"{word * 300},1\n" * 3


def lines_or_fault(content):
    try:
        return decoded(content)
    except UserError as error:
        return str(error)


@pytest.mark.parametrize(
    ("encoding", "mark"), [("cp1252", ""), ("utf-8", ""), *((name, "\ufeff") for name in ["utf-8", *WIDE])]
)
def test_any_script_is_read_in_any_encoding_that_has_it(encoding, mark):
    for text in itertools.chain.from_iterable(map(texts, WESTERN if encoding == "cp1252" else WORDS)):
        assert decoded((mark + text).encode(encoding)) == text.split("\n")


@pytest.mark.parametrize("encoding", WIDE)
@pytest.mark.parametrize("text", ["a,b\n1,2\n", "a,b\n1,é\n"])
def test_a_wide_encoding_needs_its_mark(text, encoding):
    with pytest.raises(UserError, match=r"t, line 1: there is a NUL.*without a byte order mark"):
        decoded(text.encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("text", ["", "1", "é", "€\n", "a\n", "é,è"])
def test_tiny_files(text, encoding):
    assert decoded(text.encode(encoding)) == text.split("\n")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("n_ascii", range(2**21 - 2, 2**21 + 1))
def test_a_first_accent_after_megabytes(encoding, n_ascii):
    assert decoded(("x" * n_ascii + "€é\nü").encode(encoding))[-2:] == ["x" * n_ascii + "€é", "ü"]


@pytest.mark.parametrize("block", [5, 2**18])
@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("a\né, or so\nb\n".encode() + "é\n".encode("cp1252"), 4),
        ("a\né, or so\nb\n".encode("cp1252") + "Łódź\n".encode(), 4),
        ("a\né, or so,".encode() + "é\n".encode("cp1252"), 2),
        ("a,b\n1,2\n".encode("utf-16") + b"3,45\n", 3),
        (b"a\n\x81\n", 2),
    ],
)
def test_mixed_encodings_name_the_line(monkeypatch, block, content, line):
    monkeypatch.setattr("pacda.io.files._BLOCK", block)
    assert lines_or_fault(content).startswith(f"t, line {line}: the file mixes encodings")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("n_rows", [1, 2, 30, 3000])
def test_a_nul_names_its_line(encoding, n_rows):
    for fault in ("2,x\0y\n", "2,x\0\n", "2,\0x\0y\n", "\0" * 8, "\0" * 5000):
        content = ("name,é\n" * n_rows + fault).encode(encoding)
        assert str(lines_or_fault(content)).startswith(f"t, line {n_rows + 1}: there is a NUL"), fault[:9]


in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)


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


RANDOM = np.random.default_rng(0)
LINES = ["x,code,id,day,label"] + [
    f"{x:.{k % 18}{'fe'[k % 2]}},{k % 9:03},{10**17 + k},{k % 28 + 1}/03/2021, {'yes' if x > 0 else 'no'}"
    for k, x in enumerate(RANDOM.standard_normal(1200))
]
# For each, the lines to insert and where, and whether the file is then still tidy.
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


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("pacda.io.readers.parts._PART_BYTES", 1)


def bytes_or_fault(function, *arguments):
    try:
        values = np.asarray(function(*arguments))
        return np.where(np.isnan(values), np.nan, values).tobytes()  # a NaN's sign means nothing
    except UserError as error:
        return str(error)


def whole_content(path, **options):
    try:
        table = read_table(Path(path), **options)
    except UserError as error:
        return str(error), False
    columns = [(table.texts(k), bytes_or_fault(table.numbers, k), table.day_first(k)) for k in range(len(table.names))]
    found = table.names, table.lines.tolist(), table.notices, table.evident_decimal, columns
    return found, table.raw_lines is not None


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.usefixtures("small_parts")
def test_numpys_parse_equals_the_general_one(change):
    at, inserted, is_tidy = CHANGES[change]
    Path("f").write_text("\n".join([*LINES[:at], *inserted, *LINES[at:]]), "utf-8")
    assert whole_content("f", quick=True) == (whole_content("f")[0], is_tidy)


@pytest.mark.parametrize(
    ("separator", "first", "decimal"), [("\t", 0, None), (",", 1, None), (";", 0, None), (",", 0, ",")]
)
@pytest.mark.usefixtures("small_parts")
def test_numpy_parses_other_separators_and_files_without_a_header(separator, first, decimal):
    Path("f").write_text("\r\n".join(LINES[first:]).replace(",", separator))
    is_tidy = separator != ";" and not decimal
    assert whole_content("f", decimal=decimal, quick=True) == (whole_content("f", decimal=decimal)[0], is_tidy)
    parts = list(read_parts(Path("f"), decimal=decimal))
    assert [part.columns[0].dtype == float for part in parts] == [is_tidy] * 3
    assert parts[1].take(np.array([3])).texts(1) == [f"{503 % 9:03}"]
