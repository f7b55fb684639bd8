"""Stata's dta files."""

import io
import warnings
from typing import IO

import pandas as pd
from pandas.io.stata import StataReader

from pacda.io.cells import LabelledNumber, is_no_number, is_number
from pacda.io.limits import Allowance
from pacda.io.readers.records import as_text, of_frame
from pacda.io.table import Table


def read_stata(origin: str, stream: IO[bytes], allowance: Allowance) -> Table:
    """A value that has a label is spelled as the label, as Stata shows it."""
    with (
        warnings.catch_warnings(action="ignore"),  # of old encodings
        pd.option_context("future.infer_string", False),  # so that a long text is not copied to each cell that uses it
        # Unlike a file's, this stream's `read` allocates only what there is, whatever size the header claims.
        StataReader(io.BytesIO(stream.read())) as reader,
    ):
        frame = reader.read(convert_categoricals=False)  # pandas would refuse two values that share a label
        for name, label_set in zip(frame.columns, reader._lbllist, strict=True):  # which no public call gives
            if labels := reader.value_labels().get(label_set):
                cells = {value: _cell(value, as_text(label)) for value, label in labels.items()}
                frame[name] = pd.Series([cells.get(value, value) for value in frame[name]], dtype=object)
            allowance.spend(sum(len(cell) for cell in frame[name] if isinstance(cell, str)))
    return of_frame(origin, frame)


def _cell(value: int, label: str) -> str:
    return label if is_number(label) or is_no_number(label) else LabelledNumber(label, value)
