"""Stata's dta files."""

import io
import math
import re
import warnings
from dataclasses import replace
from typing import IO

import pandas as pd
from pandas.io.stata import StataReader

from pacda.io.cells import LabelledNumber, is_missing, is_number
from pacda.io.limits import Allowance
from pacda.io.readers.records import as_text, of_frame
from pacda.io.table import Table

_NO_ANSWER = re.compile(r"refus|declin|n.t know|unknown|^missing|applicable|no (answer|response)|\b(dk|iap)\b", re.I)


def read_stata(origin: str, stream: IO[bytes], allowance: Allowance) -> Table:
    """A value that has a label is spelled as the label, as Stata shows it."""
    notices = []
    with (
        warnings.catch_warnings(action="ignore"),  # of old encodings
        pd.option_context("future.infer_string", False),  # so that a long text is not copied to each cell that uses it
        # Unlike a file's, this stream's `read` allocates only what there is, whatever size the header claims.
        StataReader(io.BytesIO(stream.read())) as reader,
    ):
        frame = reader.read(convert_categoricals=False)  # pandas would refuse two values that share a label
        for name, label_set in zip(frame.columns, reader._lbllist, strict=True):  # which no public call gives
            if labels := reader.value_labels().get(label_set):
                present = set(frame[name].dropna())
                plain = present - labels.keys()
                numbers = plain if len(plain) > len(present - plain) else set()
                cells = {value: _cell(value, as_text(label), numbers) for value, label in labels.items()}
                coded = [cells[value] for value in sorted(present - plain) if isinstance(cells[value], LabelledNumber)]
                if coded and numbers:
                    readings = (
                        f"{cell[:40]!r} as {'missing' if math.isnan(float(cell)) else f'{float(cell):g}'}"
                        for cell in coded[:10]
                    )
                    notices.append(
                        f"{origin}, column {name!r}: where it is used as a number, read {', '.join(readings)}."
                    )
                frame[name] = pd.Series([cells.get(value, value) for value in frame[name]], dtype=object)
            allowance.spend(sum(len(cell) for cell in frame[name] if isinstance(cell, str)))
    table = of_frame(origin, frame)
    return replace(table, notices=(*table.notices, *notices))


def _cell(value: int, label: str, plain: set[float]) -> str:
    """A code for no answer says so, or lies apart from the `plain` values, which have no label, and names no number."""
    if is_number(label) or is_missing(label):
        return label
    is_apart = bool(plain) and not min(plain) - 1 <= value <= max(plain) + 1 and not re.search(r"\d", label)
    return LabelledNumber(label, math.nan if is_apart or _NO_ANSWER.search(label) else value)
