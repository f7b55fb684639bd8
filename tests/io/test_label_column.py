"""Which column is the label, and what can be no label."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dresses import as_csv, read

from pacda.core.errors import UserError
from pacda.encoding.columns import fit_encoder, with_groups
from pacda.io.labels import Classes
from pacda.io.matching import find_label
from pacda.io.readers import read_table
from pacda.io.samples import read_samples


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


X = [k * 37 % 41 / 4 for k in range(40)]
FRAME = pd.DataFrame({"x": X, "label": ["yes" if x > 5 else "no" for x in X]})


def encoder(source, target=None, **options):
    return fit_encoder(read_samples([source], source if target is None else target, **options))


@pytest.mark.parametrize("null", ["\\N", "(null)", "<null>", "[NULL]", "#NULL!"])
def test_a_databases_null_is_no_number_and_no_label(null):
    rows = [["x", "label"], *FRAME.to_numpy().tolist(), [null, "no"], [1, null]]
    samples = read_samples([as_csv(rows, "s")], as_csv([rows[0], *([x, null] for x in X)]))
    assert (samples.classes.names, len(samples.sources[0]), samples.target.is_empty(1)) == (["no", "yes"], 41, True)
    np.testing.assert_array_equal(samples.sources[0].numbers(0), [*X, np.nan])


def test_a_databases_null_is_no_class_and_no_group():
    source = FRAME.assign(who=[f"c{k // 2}" if k < 20 else "\\N" for k in range(40)])
    known = source.assign(label=source.label.mask(source.index < 2, "\\N"))
    samples = with_groups(read_samples([source], source, "label", target_labels=[known], group="who"))
    assert (samples.classes.names, len(set(samples.problem.first_in_group[:40]))) == (["no", "yes"], 30)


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


def json_lines(rows):
    Path("t").write_text("\n".join(map(json.dumps, rows)))


def parquet_rows(rows):
    pd.DataFrame(rows, dtype=object).to_parquet("t")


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


@pytest.mark.parametrize("save", [json_lines, parquet_rows])
def test_a_typed_infinity_is_no_class(save):
    save([{"label": label} for label in (0.0, 1.0, -np.inf)])
    with pytest.raises(UserError, match="row 3, column 'label': the label is infinite"):
        Classes.of(read_table(Path("t")), 0)
