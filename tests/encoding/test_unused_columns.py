"""Columns that are left out, and faults that matter only in a column that is used."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dresses import as_csv, as_xlsx
from pyarrow import parquet

from pacda.core.errors import UserError
from pacda.encoding.columns import fit_encoder
from pacda.io.readers import read_parts, read_table
from pacda.io.readers.in_memory import as_table
from pacda.io.samples import read_samples

X = [k * 37 % 41 / 4 for k in range(40)]
FRAME = pd.DataFrame({"x": X, "label": ["yes" if x > 5 else "no" for x in X]})


def encoder(source, target=None, **options):
    return fit_encoder(read_samples([source], source if target is None else target, **options))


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
