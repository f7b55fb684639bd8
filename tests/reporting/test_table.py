import csv
import io
import json
import shutil
from pathlib import Path

import pytest

from pacda.experiment.records import PLAN_FILE, Plan, Record, read, record_name, write
from pacda.tasks.public import Amazon

PAIRS = Amazon.all_pairs()
ERRORS = {"A": [0.3, 0.2, 0.1], "B": [0.2, 0.2, 0.4], "C": [0.4, 0.5, 0.3]}
FORMATS = Path(__file__).parents[1] / "formats"
ROOT = Path(__file__).parents[2]


def store(errors, rows=PAIRS[:3], tested=()):
    """Records with these errors by column and row. A list stands for repeats, and None for a gap."""
    keys, repeats = [], 1
    for label, column in errors.items():
        for row, entry in zip(rows, column, strict=True):
            for repeat, error in enumerate(entry if isinstance(entry, list) else [entry]):
                keys.append(f"{label}{row}{repeat}")
                repeats = max(repeats, repeat + 1)
                fields = {"key": keys[-1], "task": row, "algorithm": label, "repeat": repeat, "error": error}
                fields |= {"scored_on": "test" if row in tested else "target", "n_scored": 10, "select": "cv"}
                record = Record(
                    experiment="e", config={"task": {"name": "amazon"}}, checksums={}, versions={}, **fields
                )
                if error is not None:
                    write(Path("results/e") / record_name(record), record)
    columns = {label: "cv" if label == "A" else "reverse_cv" for label in errors}
    write(
        Path("results/e", PLAN_FILE),
        Plan(name="e", task="amazon", rows=rows, columns=columns, repeats=repeats, keys=keys),
    )


def lines(pacda, style):
    return [" ".join(line.split()) for line in pacda("table", "results", "--format", style).stdout.splitlines()]


def test_the_best_is_bold_and_the_second_italic(pacda):
    store(ERRORS)
    assert {"CV RCV RCV", "books->dvd _0.300_ **0.200** 0.400"} < set(lines(pacda, "text"))
    assert {
        "| Task | A <sup>CV</sup> | B <sup>RCV</sup> | C <sup>RCV</sup> |",
        "| books->electronics | **0.200** | **0.200** | *0.500* |",
        "| Average | **0.200** | *0.267* | 0.400 |",
    } < set(lines(pacda, "markdown"))
    assert r"books$\rightarrow$dvd & \textit{0.300} & \textbf{0.200} & 0.400 \\" in lines(pacda, "latex")
    assert {"e,books->dvd,target,0.3,0.2,0.4,,,", "e,pacda,A,C,3,3,0,0.25,0.75"} < set(lines(pacda, "csv"))


@pytest.mark.parametrize("style", ["text", "markdown", "latex", "csv", "json"])
def test_every_format_gives_the_caveats(pacda, style):
    store({**ERRORS, "C": [0.4, 0.5, None]})
    text = " ".join(lines(pacda, style))
    assert all(part in text for part in ("hidden labels", "Partial run: 1 of 9", "cannot reach significance at 5"))


def test_a_partial_run_averages_only_shared_tasks(pacda, table):
    store({"A": [0.3, 0.2, 0.1], "B": [0.2, 0.4, None], "C": [None] * 3})
    found = table()["e"]
    assert found["average"] == pytest.approx({"A": 0.25, "B": 0.3})
    assert (found["averaged_over"], len(found["missing"]), found["wilcoxon"][0]["n"]) == (PAIRS[:2], 4, 2)
    assert {"Average (2 of 3 tasks) **0.250** _0.300_ –", "books->kitchen 0.100 – –"} < set(lines(pacda, "text"))


def test_repeats_give_a_mean_and_a_deviation(pacda):
    store({"A": [[0.1, 0.2, 0.3], [0.3, 0.2, 0.1], [0.5, None, 0.5]]})
    expected = {"books->dvd 0.200 ± 0.100", "books->kitchen –", "Average (2 of 3 tasks) 0.200"}
    assert expected < set(lines(pacda, "text"))


def test_repeats_that_change_nothing_are_not_shown_as_a_sample(pacda):
    store({"A": [[0.1] * 3, [0.2] * 3, [0.3] * 3]})
    text = pacda("table", "results").stdout
    assert "Every repeat gave the same figures for A." in text
    assert "±" not in text
    assert "3 repeats" not in text


def test_the_committed_results_are_the_paper(pacda, table):
    assert list(table(ROOT / "results")) == ["amazon", "gaussians", "moons"]
    assert len(pacda("table", ROOT / "results").stdout.splitlines()) < 150


def test_wide_tables_are_split_to_fit_and_lose_nothing(pacda):
    errors = {f"Column {k} " + "long " * k: [k / 100 + 0.001, k / 100 + 0.302] for k in range(14)}
    store(errors, rows=["short", "a long name " * 12])
    text = pacda("table", "results", "--against", list(errors)[-1]).stdout
    assert max(map(len, text.splitlines())) <= 100
    assert all(f"{error:.3f}" in text for column in errors.values() for error in column)


def test_mixed_scoring_is_said(table):
    store(ERRORS, tested=PAIRS[:1])
    assert table()["e"]["scored_on"] == "mixed"
    assert "separate test sets for books->dvd" in table()["e"]["notes"][0]


def test_published_figures_stay_apart_and_give_the_papers_p(pacda, table):
    store({"DALC": [0.5] * 12}, rows=PAIRS)
    found = table("results", "--published")["e"]
    assert (found["average"], found["published"]["average"]["DALC"]) == ({"DALC": 0.5}, 0.2)
    [test] = [test for test in found["published"]["wilcoxon"] if (test["a"], test["b"]) == ("PBDA", "DALC")]
    assert (round(test["p_value"], 5), test["wins"], test["losses"]) == (0.10498, 4, 8)
    assert "0.10498" in pacda("table", "results", "--published").stdout
    store({"DALC": [0.5] * 2}, rows=PAIRS[:2])
    assert table("results", "--published")["e"]["published"]["average"]["DALC"] == pytest.approx(0.195)


def test_labels_stay_text(pacda, table):
    labels = ["<b>a&b_c</b>", "=1+1", "../x|y"]
    store(dict(zip(labels, ERRORS.values(), strict=True)))
    assert list(table()["e"]["average"]) == labels
    assert r"| Column | &lt;b>a&amp;b\_c&lt;/b> | =1+1 | ../x\|y |" in lines(pacda, "markdown")
    assert r"\textless{}b\textgreater{}a\&b\_c" in " ".join(lines(pacda, "latex"))
    rows = list(csv.reader(io.StringIO(pacda("table", "results", "--format", "csv").stdout)))
    assert rows[0][3:6] == ["<b>a&b_c</b>", "'=1+1", "../x|y"]
    assert not any(cell.startswith("=") for row in rows for cell in row)


def test_records_open_without_their_plan_and_beside_other_json(table):
    store(ERRORS)
    expected = table()["e"]["errors"]
    Path("results/e", PLAN_FILE).unlink()
    Path("results/e/notes.json").write_text("not even JSON")
    shutil.copytree("results/e", "results/copy")
    assert {name: found["errors"] for name, found in table().items()} == {"copy": expected, "e": expected}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"version": ', '"version": 99', "needs a newer pacda"), ("\n}", "", "damaged JSON"), ("0.3", '"x"', "at error")],
)
def test_an_unreadable_record_is_named(pacda, old, new, message):
    store(ERRORS)
    path = Path("results/e/books-dvd.A.0.json")
    path.write_text(path.read_text().replace(old, new))
    stderr = pacda("table", "results", status=2).stderr
    assert path.name in stderr
    assert message in stderr


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_every_version_opens_whole(table, version):
    for path in (FORMATS / version).iterdir():
        content = read(path, Plan if path.name == PLAN_FILE else Record)
        assert json.loads(path.read_text("utf-8")).items() <= content.model_dump().items()
    [stored] = (json.loads(path.read_text("utf-8")) for path in (FORMATS / version).glob("*.DALC.*"))
    assert table(FORMATS / version, "--columns=DALC")[version]["errors"] == {stored["task"]: {"DALC": stored["error"]}}


@pytest.mark.parametrize("style", ["text", "markdown", "latex", "csv", "json"])
def test_every_format_names_what_is_left_out(pacda, table, style):
    store(ERRORS)
    expected = table()["e"]["errors"]
    text = Path("results/e/books-dvd.A.0.json").read_text().replace("0.3", "0.9")
    Path("results/e/a-copy.json").write_text(text)
    Path("results/e/stranger.json").write_text(text.replace("Abooks", "other"))
    Path("results/e/cut.json").write_text(text[:50])
    printed = " ".join(lines(pacda, style))
    assert all(part in printed for part in ("another: a-copy.json", "not list: stranger.json", "read: cut.json"))
    assert table()["e"]["errors"] == expected


def test_an_entry_that_lacks_a_repeat_is_named(table):
    store({"A": [[0.1, 0.2], [0.3, 0.2], [0.5, None]]})
    assert "Left out, for lack of a repeat: A on books->kitchen." in table()["e"]["notes"]


@pytest.mark.parametrize(
    "change",
    [
        {"scored_on": "test"},
        {"n_scored": 11},
        {"checksums": {"inputs": "other"}},
        {"checksums": {"target": "other labels"}},
        {"config": {"task": {"name": "amazon5k"}}},
        {"config": {"task": {"name": "amazon", "target_share": 0.8}}},
    ],
)
def test_without_a_plan_only_like_is_compared_with_like(table, change):
    store(ERRORS)
    Path("results/e", PLAN_FILE).unlink()
    for path in Path("results/e").glob("*.C.0.json"):
        write(path, read(path, Record).model_copy(update=change))
    found = {tuple(each["average"]): each for each in table().values()}
    assert {labels: len(each["wilcoxon"]) for labels, each in found.items()} == {("A", "B"): 1, ("C",): 0}
    assert found["A", "B"]["scored_on"] == "target"
    assert found["C",]["scored_on"] == change.get("scored_on", "target")


@pytest.mark.parametrize("folder", ["results/amazon", "studies/suite", "studies/target_labels"])
def test_one_runs_records_make_one_table_under_any_names(table, folder):
    name = Path(folder).name
    Path(".replaced").mkdir()
    for path in (ROOT / folder).glob("*.*.json"):
        shutil.copy(path, f".replaced/{path.stem}.{read(path, Record).key[:8]}.json")
    assert {key: each["errors"] for key, each in table(".replaced").items()} == {
        name: table(ROOT / folder)[name]["errors"]
    }
